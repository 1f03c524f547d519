//! OpenMP and POSIX threads for unmodified programs, on the simulated task runtime.
//!
//! A thread is a task of its rank's locality, with a stack and thread-local storage from the loader.
//! It runs the program's code until it calls one of the functions here, or MPI. That ends its burst,
//! and lets the burst's time pass on its worker, so whatever the call does to a lock or a barrier
//! happens in the order of simulated time. Only one thread ever really runs, so nothing here is atomic.
//!
//! Each replacement has the contract of the function that it replaces, and relies on the program to
//! keep it. The crate knows nothing of MPI.

#![allow(unsafe_code, reason = "its functions are called from C, with C's pointers")]

mod futex;
mod openmp;
mod posix;
mod process;
mod unsupported;
mod wait;

use std::ffi::CStr;

use maquette_loader::{Threading, Work};
use maquette_sim_core::Kernel;
use maquette_tasks::Runtime;

use crate::process::World;

pub use openmp::environment::{BadVariable, OpenMp};

/// Makes the threads that ranks start into tasks of `runtime`. Give the result to the loader.
pub fn install(runtime: Runtime, kernel: Kernel, openmp: OpenMp) -> &'static dyn Threading {
    Box::leak(Box::new(World::new(runtime, kernel, openmp)))
}

impl Threading for World {
    fn replacement(&self, name: &CStr) -> Option<usize> {
        let name = name.to_str().ok()?;
        openmp::replacement(name).or_else(|| posix::replacement(name))
    }

    fn on_exit(&self, rank: u32) {
        process::on_exit(rank);
    }

    fn has_several_workers(&self) -> bool {
        (0..self.runtime.localities()).any(|rank| self.runtime.workers(rank) > 1)
    }

    fn workers(&self) -> u32 {
        process::process().workers()
    }

    fn team_size(&self) -> u32 {
        openmp::team::next_size()
    }

    fn share(&self, threads: u32, work: Work) {
        openmp::team::share(threads, work);
    }
}

/// Whether the caller is the thread with which its rank started.
fn is_main_thread() -> bool {
    maquette_loader::thread_id().is_none()
}

/// Makes a module's `replacement` from lines of `names => function`.
macro_rules! replacements {
    ($($($name:literal)|+ => $function:expr,)*) => {
        pub(crate) fn replacement(name: &str) -> Option<usize> {
            match name {
                $($($name)|+ => Some($function as *const () as usize),)*
                _ => None,
            }
        }
    };
}
use replacements;
