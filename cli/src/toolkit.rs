//! The library and headers that the binary carries, and the folder they are unpacked into.
//!
//! Each installed `maquette` has one folder in the user's cache, named after the binary's path.
//! An upgrade replaces the files in it, so the paths in built programs and in CMake's caches stay
//! good. Files are replaced by renaming, which leaves running simulations alone.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};

static LIBRARY: &[u8] = include!(concat!(env!("OUT_DIR"), "/library.rs"));
static HEADERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

pub(crate) const SONAME: &str = "libmpich.so.12";
/// The other names under which programs built for MPICH ask for it, on Debian and elsewhere.
pub(crate) const RUN_TIME_NAMES: [&str; 3] = ["libmpi.so.12", "libmpichfort.so.12", "libmpifort.so.12"];
pub(crate) const CXX_NAMES: [&str; 2] = ["libmpichcxx.so.12", "libmpicxx.so.12"];
/// What `-l` may ask for. They have their own folder, so that `dlopen` finds the real PAPI.
const LINK_TIME_NAMES: [&str; 6] = ["mpich", "mpi", "mpichfort", "mpifort", "mpichcxx", "papi"];

/// Each name that the binary answers to, with the command it stands for.
pub(crate) const WRAPPERS: [(&str, &str); 11] = [
    ("maquette-cc", "cc"),
    ("maquette-c++", "c++"),
    ("maquette-fc", "fc"),
    ("mpicc", "cc"),
    ("mpicxx", "c++"),
    ("mpic++", "c++"),
    ("mpifort", "fc"),
    ("mpif90", "fc"),
    ("mpif77", "fc"),
    ("mpiexec", "run"),
    ("mpirun", "run"),
];

/// An up-to-date folder of libraries, headers and wrappers.
pub(crate) struct Toolkit {
    root: PathBuf,
}

/// Finds the toolkit, unpacking it if this binary has not done so yet.
pub(crate) fn unpack() -> Result<Toolkit> {
    ensure!(!LIBRARY.is_empty(), "this binary was built without its library: build it with `cargo build`");
    let binary = env::current_exe().context("cannot find the maquette binary")?;
    let file = fs::metadata("/proc/self/exe").context("cannot read /proc/self/exe")?;
    let stamp = format!("{} {} {}.{}\n", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    let mut refusals = String::new();
    for cache in caches() {
        let toolkit = Toolkit { root: cache.join(fingerprint(binary.as_os_str().as_bytes())) };
        match admit(&cache).and_then(|()| toolkit.refresh(&binary, &stamp)) {
            Ok(()) => return Ok(toolkit),
            Err(error) => refusals += &format!("\n  {}: {error}", cache.display()),
        }
    }
    anyhow::bail!(
        "cannot unpack the simulation library:{refusals}\nSet MAQUETTE_CACHE to a folder of your own."
    )
}

/// A short name for `bytes` that is the same in every release (FNV-1a).
pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The folders to try, best first.
fn caches() -> Vec<PathBuf> {
    let folder = |name| env::var_os(name).and_then(|path| std::path::absolute(path).ok());
    if let Some(chosen) = folder("MAQUETTE_CACHE") {
        return vec![chosen];
    }
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let temporary =
        [env::temp_dir(), "/tmp".into()].map(|folder| folder.join(format!("maquette-{}", user())));
    let mut caches: Vec<_> = cache.map(|cache| cache.join("maquette")).into_iter().chain(temporary).collect();
    caches.dedup();
    caches
}

/// Makes `cache` if need be, and checks that code may be loaded from it.
fn admit(cache: &Path) -> io::Result<()> {
    let refuse = |reason| Err(io::Error::other(reason));
    if cache.as_os_str().as_bytes().iter().any(|byte| b" :,;$".contains(byte)) {
        return refuse("the linker cannot take a path with a space or one of `:,;$`");
    }
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    let folder = fs::metadata(cache)?;
    if folder.uid() != user() || fs::symlink_metadata(cache)?.uid() != user() || folder.mode() & 0o002 != 0 {
        return refuse("another user could replace what is in it");
    }
    if rustix::fs::statvfs(cache)?.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC) {
        return refuse("its file system is mounted with noexec");
    }
    Ok(())
}

impl Toolkit {
    /// The user's cache, which holds the toolkit.
    pub(crate) fn cache(&self) -> &Path {
        self.root.parent().expect("the toolkit is in the cache")
    }

    /// The simulation library.
    pub(crate) fn library(&self) -> PathBuf {
        self.library_dir().join(SONAME)
    }

    /// Where the dynamic linker finds the library, under each of MPICH's names.
    pub(crate) fn library_dir(&self) -> PathBuf {
        self.root.join("lib")
    }

    /// Where the linker finds it.
    pub(crate) fn link_dir(&self) -> PathBuf {
        self.root.join("link")
    }

    /// Where `mpi.h` is.
    pub(crate) fn include_dir(&self) -> PathBuf {
        self.root.join("include")
    }

    /// Holds `mpicc` and the other single-word names.
    pub(crate) fn wrapper_dir(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// Stands in for MPICH's C++ library where that is not installed. It has no `MPI::` classes,
    /// but MPICH's `mpicxx` links it into programs that use none.
    pub(crate) fn fallback_dir(&self) -> PathBuf {
        self.root.join("fallback")
    }

    /// Holds the `as` that adds counters.
    pub(crate) fn assembler_dir(&self) -> PathBuf {
        self.root.join("counters")
    }

    /// Runs `make` in the toolkit's folder `name`, unless that has been done for `stamp`. Of
    /// several processes that ask at once, one does the work and the others wait.
    pub(crate) fn once<E: From<io::Error>>(
        &self,
        name: &str,
        stamp: &str,
        make: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        let folder = self.root.join(name);
        let done = || fs::read(folder.join("stamp")).is_ok_and(|found| found == stamp.as_bytes());
        if !done() {
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("lock"))?;
            lock.lock()?;
            if !done() {
                make(&folder)?;
                put(&folder.join("stamp"), stamp.as_bytes())?;
            }
        }
        Ok(folder)
    }

    fn refresh(&self, binary: &Path, stamp: &str) -> io::Result<()> {
        // Cleaners of caches remove single files.
        if !self.library().exists() {
            fs::remove_file(self.root.join("stamp")).ok();
        }
        self.once("", stamp, |_| self.fill(binary)).map(drop)
    }

    fn fill(&self, binary: &Path) -> io::Result<()> {
        put(&self.library(), LIBRARY)?;
        for name in RUN_TIME_NAMES {
            link(Path::new(SONAME), &self.library_dir().join(name))?;
        }
        for name in CXX_NAMES {
            link(&self.library(), &self.fallback_dir().join(name))?;
        }
        for name in LINK_TIME_NAMES {
            link(&self.library(), &self.link_dir().join(format!("lib{name}.so")))?;
        }
        put(&self.include_dir().join("mpi.h"), maquette_abi::header().as_bytes())?;
        put(&self.include_dir().join("mpif.h"), maquette_fortran_interfaces::mpif_h().as_bytes())?;
        for (name, text) in HEADERS {
            put(&self.include_dir().join(name), text)?;
        }
        for (name, _) in WRAPPERS {
            link(binary, &self.wrapper_dir().join(name))?;
        }
        link(binary, &self.assembler_dir().join("as"))
    }
}

/// Leaves an unchanged file alone, so that an upgrade does not make Make rebuild everything.
fn put(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    replace(path, |partial| fs::write(partial, contents))
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    replace(path, |partial| symlink(target, partial))
}

/// The caller holds the folder's lock, so the partial file is its own.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    fs::create_dir_all(path.parent().expect("the path is in the toolkit"))?;
    fs::remove_file(&partial).ok();
    make(&partial)?;
    fs::rename(partial, path)
}
