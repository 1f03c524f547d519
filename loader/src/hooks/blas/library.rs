//! The threaded BLAS libraries: how to know each, how many threads it would use, and how to keep it to one.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::catalog::{self, Object};
use crate::elf::Elf;
use crate::start::try_prepared;
use crate::{arch, sys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blas {
    Open,
    Blis,
    Mkl,
}

/// How many threads a library uses unless the program calls it to say otherwise.
#[derive(Clone, Copy)]
pub(super) enum Threads {
    Some(u32),
    /// As many as a parallel region would have.
    OfOpenMp,
}

/// BLIS multiplies these, which divide its loops, if any is set.
const BLIS_WAYS: [&str; 5] = ["BLIS_JC_NT", "BLIS_PC_NT", "BLIS_IC_NT", "BLIS_JR_NT", "BLIS_IR_NT"];

/// The count that a variable of the running rank starts with.
fn variable(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
}

impl Blas {
    pub(crate) fn of(elf: &Elf) -> Option<Blas> {
        let is_named = |start: &str| elf.soname().starts_with(start.as_bytes());
        // Debian has a BLIS that is called libblas, and that exports nothing else.
        let holds = |text: &str| {
            let mut readable = elf.segments().filter(|segment| segment.p_flags == libc::PF_R);
            readable.any(|segment| memchr::memmem::find(elf.bytes(segment), text.as_bytes()).is_some())
        };
        if is_named("libopenblas") || is_named("libscipy_openblas") {
            Some(Blas::Open)
        } else if is_named("libblis") || is_named("libblas.") && holds(BLIS_WAYS[0]) {
            Some(Blas::Blis)
        } else {
            is_named("libmkl_").then_some(Blas::Mkl)
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Blas::Open => "OpenBLAS",
            Blas::Blis => "BLIS",
            Blas::Mkl => "MKL",
        }
    }

    /// Whether any part of it that is loaded imports `name`.
    fn imports(self, name: &CStr) -> bool {
        let mut parts = catalog::all().into_iter().filter(|object| object.blas == Some(self));
        parts.any(|object| object.elf.relocations().any(|relocation| relocation.import() == Some(name)))
    }

    fn uses_openmp(self) -> bool {
        self.imports(c"GOMP_parallel") || self.imports(c"__kmpc_fork_call")
    }

    /// Whether the build that is loaded has threads at all.
    pub(super) fn is_threaded(self) -> bool {
        if self != Blas::Mkl {
            return self.uses_openmp() || self.imports(c"pthread_create");
        }
        let layers =
            ["rt.", "intel_thread.", "gnu_thread.", "tbb_thread."].map(|layer| format!("libmkl_{layer}"));
        catalog::all()
            .iter()
            .any(|object| layers.iter().any(|layer| object.elf.soname().starts_with(layer.as_bytes())))
            && !std::env::var("MKL_THREADING_LAYER")
                .is_ok_and(|layer| layer.eq_ignore_ascii_case("sequential"))
    }

    /// What the running rank's environment asks for.
    pub(super) fn initial_threads(self) -> Threads {
        let first = |names: &[&str]| names.iter().find_map(|name| variable(name));
        let count = match self {
            _ if !self.is_threaded() => Some(1),
            Blas::Open if self.uses_openmp() => None,
            Blas::Open => {
                first(&["OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"]).or(Some(u32::MAX))
            }
            Blas::Blis => {
                let ways = BLIS_WAYS.into_iter().filter_map(variable).reduce(u32::saturating_mul);
                ways.or_else(|| first(&["BLIS_NUM_THREADS", "OMP_NUM_THREADS"])).or(Some(1))
            }
            Blas::Mkl => variable("MKL_NUM_THREADS"),
        };
        count.map_or(Threads::OfOpenMp, Threads::Some)
    }
}

/// Tells a library that every count of threads is one.
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the library's argument.
    unsafe {
        let text = CStr::from_ptr(name).to_bytes();
        let is_count = text.ends_with(b"_NUM_THREADS") || BLIS_WAYS.iter().any(|way| way.as_bytes() == text);
        if is_count { c"1".as_ptr() } else { libc::getenv(name) }
    }
}

extern "C" fn one() -> c_int {
    1
}

fn is_mkl_dispatcher(library: &Elf) -> bool {
    library.soname().starts_with(b"libmkl_rt.")
}

/// The parts that MKL opens need each other, so its first cannot load if every symbol is bound at once. The
/// dynamic linker reads that setting only when the process starts. If this returns, MKL will say what is wrong.
fn restart_binding_late() {
    let (Ok(line), Ok(program)) = (std::fs::read("/proc/self/cmdline"), std::env::current_exe()) else {
        return;
    };
    let mut words =
        line.strip_suffix(b"\0").unwrap_or_default().split(|&byte| byte == 0).map(OsStr::from_bytes);
    let _ = Command::new(program)
        .arg0(words.next().unwrap_or_default())
        .args(words)
        .env_remove("LD_BIND_NOW")
        .exec();
}

/// Keeps a library from starting real threads. Its constructors may, so they should not have run yet.
pub(crate) fn confine(library: &Elf) -> io::Result<()> {
    if is_mkl_dispatcher(library) && try_prepared().is_none() && std::env::var_os("LD_BIND_NOW").is_some() {
        restart_binding_late();
    }
    for relocation in
        library.relocations().filter(|relocation| arch::relocation::is_of_symbol(relocation.kind))
    {
        let replacement = match relocation.import().map(CStr::to_bytes) {
            Some(b"getenv") => getenv as *const (),
            Some(b"omp_get_max_threads") => one as *const (),
            _ => continue,
        };
        library.write(relocation.address, replacement as usize)?;
    }
    Ok(())
}

/// MKL loads its other parts by itself, so it has to be asked.
pub(super) fn confine_mkl(library: &Object) {
    const SEQUENTIAL: c_int = 1;
    if is_mkl_dispatcher(&library.elf)
        && let Some(choose) = sys::lookup(library.elf.handle(), c"MKL_Set_Threading_Layer")
    {
        // SAFETY: MKL gives the function this signature.
        unsafe { std::mem::transmute::<usize, extern "C" fn(c_int) -> c_int>(choose)(SEQUENTIAL) };
    }
}
