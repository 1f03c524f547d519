//! Runs one executable as many separate processes in one address space.
//!
//! The library that holds this crate takes over `__libc_start_main`. Instead of calling `main`,
//! it calls a function that the library exports:
//!
//! ```text
//! #[unsafe(no_mangle)]
//! pub fn maquette_main(program: maquette_loader::Program) -> i32
//! ```
//!
//! That function calls [`Program::prepare`], then polls one [`run`] future for each rank. A rank
//! runs the program's constructors, `main` and exit handlers on a stack of its own, and gives way
//! to the others only inside [`block_on`].
//!
//! Two mechanisms keep ranks apart. `memory` gives each its own copy of the program's writable
//! data. `hooks` replaces the C library's stateful functions, by rebinding the program's
//! references to them: the simulator's own calls to the clock or to `exit` stay real.
//!
//! The crate knows nothing of MPI. It needs Linux and glibc, and `arch` needs x86-64.

#![allow(unsafe_code, reason = "loading programs and switching stacks is this crate's job")]

mod arch;
mod catalog;
pub mod data;
mod elf;
mod hooks;
mod local;
mod memory;
mod rank;
mod sharing;
mod signals;
mod source;
mod stacks;
mod start;
mod sys;
mod thread;
mod tls;
mod unwind;
mod waiting;

pub use arch::float::DefaultFloats;
pub use hooks::calendar::{Calendar, epoch};
pub use hooks::clock::read_clock;
pub use hooks::deadlines::clock_of;
pub use hooks::exit::exit;
pub use hooks::identity::process_id;
pub use hooks::lent::{Lender, lend_memory};
pub use hooks::streams::labels::label_output;
pub use hooks::streams::{erase_line_before_output, lost_output};
pub use hooks::system_calls::system_call;
pub use memory::{is_swapped, is_together, locate, original, resident};
pub use rank::{
    block_on, block_on_deep, block_on_movable, current, end_if_in_callback, fail, flush, live_stack,
    on_other_thread, run, unmeasured, with_rank, within_call,
};
pub use sharing::{Interleaving, Sharers, Timing, Unpaid, share};
pub use source::{describe, source_frames};
pub use start::{Error, Program, Services, Settings, Waiter, Work};
pub use sys::fail_with;
pub use thread::{
    Thread, Threading, compute, destroy_thread_locals, run_thread, thread_id, threading, unwind_thread,
};
pub use unwind::call_stack;
pub use waiting::{Dial, Idling, Nap, note_answer, note_poll, note_reading};
