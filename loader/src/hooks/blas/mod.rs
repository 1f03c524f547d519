//! A threaded BLAS uses the rank's simulated cores, and not the host's.
//!
//! Its threads wait for each other by spinning, so they can neither take turns nor be timed on a machine
//! with fewer cores. Each library is therefore kept to one real thread. The time of a routine that it
//! would divide is measured whole, and then shared evenly among as many simulated threads as it would use.

mod library;
mod routines;

use std::ffi::{CStr, c_int};
use std::io;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::library::Threads;
pub(crate) use self::library::{Blas, confine};
use super::{clock, hooks};
use crate::catalog::{self, Object, Role};
use crate::local::ByRank;
use crate::start::prepared;
use crate::{arch, rank};

hooks! {
    c"openblas_set_num_threads" | c"openblas_set_num_threads64_" | c"goto_set_num_threads"
        | c"scipy_openblas_set_num_threads" | c"scipy_openblas_set_num_threads64_" => set_open;
    c"openblas_set_num_threads_" => set_open_from_fortran;
    c"openblas_get_num_threads" | c"openblas_get_num_threads_" | c"openblas_get_num_threads64_"
        | c"scipy_openblas_get_num_threads" | c"scipy_openblas_get_num_threads64_" => get_open;
    c"openblas_get_num_procs" | c"openblas_get_num_procs_" => processors;
    c"bli_thread_set_num_threads" => set_blis;
    c"bli_thread_set_num_threads_" => set_blis_from_fortran;
    c"bli_thread_set_ways" => set_blis_ways;
    c"bli_thread_get_num_threads" => get_blis;
    c"MKL_Set_Num_Threads" => set_mkl;
    c"mkl_set_num_threads" | c"mkl_set_num_threads_" => set_mkl_from_fortran;
    c"MKL_Set_Num_Threads_Local" => exchange_mkl;
    c"MKL_Domain_Set_Num_Threads" => set_mkl_domain;
    c"MKL_Get_Max_Threads" | c"mkl_get_max_threads" | c"mkl_get_max_threads_" | c"MKL_Domain_Get_Max_Threads" => get_mkl;
}

/// The libraries give a thread no less work than about this, in picoseconds.
const GRAIN: u64 = 10_000_000;

/// For each kind of library, once the rank has used it.
static THREADS: ByRank<[Option<Threads>; 3]> = ByRank::new();
/// The value of `rank::calls` at the start of the routine that is running, if one is.
static ENTERED: AtomicU64 = AtomicU64::new(u64::MAX);

/// Whether the program has a BLAS that would start threads.
pub(crate) fn is_threaded() -> bool {
    [Blas::Open, Blas::Blis, Blas::Mkl].into_iter().any(Blas::is_threaded)
}

/// What to call in place of the function `name` at `address`, if that is a routine that is divided.
pub(super) fn replacement(name: &CStr, address: usize) -> Option<usize> {
    prepared().threading.filter(|threading| threading.has_several_workers())?;
    let definer = catalog::holding(address)?;
    // Debian keeps OpenBLAS's interfaces in small libraries of their own.
    let is_front = || {
        [&b"libblas."[..], b"liblapack."].iter().any(|name| definer.elf.soname().starts_with(name))
            && catalog::all()
                .iter()
                .any(|object| object.blas == Some(Blas::Open) && definer.elf.needs(&object.elf))
    };
    let blas = definer
        .blas
        .or_else(|| is_front().then_some(Blas::Open))
        .filter(|&blas| routines::is_divided(blas, name))?;
    routines::wrap(address, blas)
        .or_else(|| rank::fail("the program uses more routines of the BLAS than Maquette can follow"))
}

/// Has the calls that `object` makes to such routines go through wrappers. LAPACK's calls within OpenBLAS do too.
pub(super) fn install(object: &Object) -> io::Result<()> {
    // MKL starts its OpenMP library at the first routine, even for one thread.
    super::threads::start_runtime(object);
    library::confine_mkl(object);
    if object.role != Role::Program && object.blas != Some(Blas::Open)
        || catalog::all().iter().all(|each| each.blas.is_none())
    {
        return Ok(());
    }
    for relocation in
        object.elf.relocations().filter(|relocation| arch::relocation::is_of_symbol(relocation.kind))
    {
        let is_routine =
            |name: &&CStr| [Blas::Open, Blas::Blis].into_iter().any(|blas| routines::is_divided(blas, name));
        let name = relocation.name().filter(is_routine);
        if let Some(wrapper) = name.and_then(|name| replacement(name, object.import_address(name)?)) {
            object.elf.write(relocation.address, wrapper)?;
        }
    }
    Ok(())
}

/// How many threads the library would use now.
fn threads(blas: Blas) -> u32 {
    let Some(threading) = prepared().threading.filter(|_| rank::current().is_some()) else { return 1 };
    let setting = THREADS.with(|all| all[blas as usize]).unwrap_or_else(|| {
        let mut setting = Threads::Some(1);
        rank::unmeasured(|| setting = blas.initial_threads());
        THREADS.with(|all| *all[blas as usize].insert(setting))
    });
    let wanted = match setting {
        Threads::Some(count) => count,
        Threads::OfOpenMp => threading.team_size(),
    };
    wanted.min(threading.workers())
}

fn divide(blas: Blas, routine: impl FnOnce() -> usize) -> usize {
    let (services, is_outermost) = (prepared().services, ENTERED.load(Relaxed) != rank::calls());
    let running = clock::simulated_rank().filter(|_| is_outermost).zip(prepared().threading);
    let Some((rank, threading)) = running.filter(|_| threads(blas) > 1) else { return routine() };
    rank::unmeasured(|| ());
    ENTERED.store(rank::calls(), Relaxed);
    let result = routine();
    ENTERED.store(u64::MAX, Relaxed);
    let work = services.withhold(rank);
    match u64::from(threads(blas)).min(work.picos / GRAIN) as u32 {
        ..=1 => services.compute(rank, work),
        count => {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                services.warn(&format!(
                    "the time of {} on several threads is modelled: each routine is measured on one, and divided \
                     evenly among the rank's cores",
                    blas.name()
                ));
            });
            threading.share(count, work);
        }
    }
    result
}

/// A count below one asks for what the environment says.
fn set(blas: Blas, count: c_int) {
    rank::unmeasured(|| {
        let setting = u32::try_from(count).ok().filter(|&count| count > 0 && blas.is_threaded());
        THREADS.with(|all| all[blas as usize] = setting.map(Threads::Some));
    });
}

macro_rules! controls {
    ($($blas:ident: $set:ident $set_from_fortran:ident $get:ident;)*) => {$(
        extern "C" fn $set(count: c_int) {
            set(Blas::$blas, count);
        }
        extern "C" fn $set_from_fortran(count: &c_int) {
            set(Blas::$blas, *count);
        }
        extern "C" fn $get() -> i64 {
            threads(Blas::$blas).into()
        }
    )*};
}
controls! {
    Open: set_open set_open_from_fortran get_open;
    Blis: set_blis set_blis_from_fortran get_blis;
    Mkl: set_mkl set_mkl_from_fortran get_mkl;
}

extern "C" fn processors() -> u32 {
    prepared().threading.filter(|_| rank::current().is_some()).map_or(1, |threading| threading.workers())
}

extern "C" fn set_blis_ways(a: c_int, b: c_int, c: c_int, d: c_int, e: c_int) {
    set(Blas::Blis, [a, b, c, d, e].into_iter().fold(1, |product, ways| product.saturating_mul(ways.max(1))));
}

/// Gives the count that was set before, or zero.
extern "C" fn exchange_mkl(count: c_int) -> u32 {
    let before = THREADS.with(|all| all[Blas::Mkl as usize]);
    set(Blas::Mkl, count);
    if let Some(Threads::Some(before)) = before { before } else { 0 }
}

extern "C" fn set_mkl_domain(count: c_int, domain: c_int) -> c_int {
    const ALL_OR_BLAS: [c_int; 2] = [0, 1];
    if ALL_OR_BLAS.contains(&domain) {
        set(Blas::Mkl, count);
    }
    1
}
