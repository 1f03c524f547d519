//! The library and headers that the binary carries, and the folder they are unpacked into.
//!
//! Each installed `maquette` has one folder in the user's cache, named after the binary's path.
//! An upgrade replaces the files in it, so the paths in built programs and in CMake's caches stay
//! good. It is checked at each use, and mended if need be.

mod cache;
mod folder;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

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

/// The folders that the toolkit is unpacked into, each before those in it.
fn parts() -> Vec<PathBuf> {
    let headers: Vec<_> = HEADERS.iter().map(|(name, _)| Path::new("include").join(name)).collect();
    let nested =
        headers.iter().flat_map(|header| header.ancestors().skip(1)).filter(|it| *it != Path::new(""));
    let all = ["lib", "link", "bin", "fallback", "counters"].map(Path::new).into_iter().chain(nested);
    all.collect::<BTreeSet<_>>().into_iter().map(Path::to_owned).collect()
}

/// An up-to-date folder of libraries, headers and wrappers.
pub(crate) struct Toolkit {
    root: PathBuf,
}

/// Finds the toolkit, unpacking it if this binary has not done so yet or it is damaged.
pub(crate) fn unpack() -> Result<Toolkit> {
    ensure!(!LIBRARY.is_empty(), "this binary was built without its library: build it with `cargo build`");
    let binary = env::current_exe().context("cannot find the maquette binary")?;
    let file = fs::metadata("/proc/self/exe").context("cannot read /proc/self/exe")?;
    let stamp = format!("{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    let mut refusals = String::new();
    for cache in cache::candidates() {
        let toolkit = Toolkit { root: cache.join(fingerprint(binary.as_os_str().as_bytes())) };
        match cache::admit(&cache)
            .and_then(|()| folder::maintain(&toolkit.root, &parts(), &stamp, || toolkit.fill(&binary)))
        {
            Ok(()) => return Ok(toolkit),
            Err(error) => refusals += &format!("\n  {}: {error}", cache.display()),
        }
    }
    anyhow::bail!(
        "cannot unpack the simulation library:{refusals}\nSet MAQUETTE_CACHE to a folder that only you can write in."
    )
}

/// A short name for `bytes` that is the same in every release (FNV-1a).
pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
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

    /// The folder in which built programs should look for the library, unless another user could come to own it.
    pub(crate) fn run_path(&self) -> Option<PathBuf> {
        (!cache::is_transient(self.cache())).then(|| self.library_dir())
    }

    /// Runs `make` in the toolkit's folder `name`, unless that has been done for `stamp` and its files are whole.
    pub(crate) fn once<E: From<io::Error>>(
        &self,
        name: &str,
        stamp: &str,
        make: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<PathBuf, E> {
        let mut path = self.root.clone();
        for step in Path::new(name) {
            path.push(step);
            folder::own(&path)?;
        }
        folder::maintain(&path, &[PathBuf::new()], stamp, || -> Result<(), E> {
            folder::entries(&path).iter().try_for_each(|old| folder::remove(old))?;
            make(&path)?;
            Ok(folder::protect(&path)?)
        })?;
        Ok(path)
    }

    /// Gives the toolkit's own folders their files, and no others.
    fn fill(&self, binary: &Path) -> io::Result<()> {
        let (library, mpi_h, mpif_h) =
            (self.library(), maquette_abi::header(), maquette_fortran_interfaces::mpif_h());
        let generated = [("mpi.h", mpi_h.as_bytes()), ("mpif.h", mpif_h.as_bytes())];
        let headers =
            HEADERS.iter().chain(&generated).map(|&(name, text)| (self.include_dir().join(name), text));
        let files: Vec<_> = headers.chain([(library.clone(), LIBRARY)]).collect();
        let mut links = vec![(self.assembler_dir().join("as"), binary)];
        links.extend(RUN_TIME_NAMES.map(|name| (self.library_dir().join(name), Path::new(SONAME))));
        links.extend(CXX_NAMES.map(|name| (self.fallback_dir().join(name), &*library)));
        links.extend(LINK_TIME_NAMES.map(|name| (self.link_dir().join(format!("lib{name}.so")), &*library)));
        links.extend(WRAPPERS.map(|(name, _)| (self.wrapper_dir().join(name), binary)));
        let parts: Vec<_> = parts().iter().map(|part| self.root.join(part)).collect();
        let ours: BTreeSet<_> =
            files.iter().map(|it| &it.0).chain(links.iter().map(|it| &it.0)).chain(&parts).collect();
        for part in &parts {
            folder::own(part)?;
            folder::entries(part)
                .iter()
                .filter(|it| !ours.contains(it))
                .try_for_each(|it| folder::remove(it))?;
        }
        files.iter().try_for_each(|(path, contents)| folder::put(path, contents))?;
        links.iter().try_for_each(|(path, target)| folder::link(target, path))
    }
}
