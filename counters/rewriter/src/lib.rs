//! Rewrites a compiler's x86-64 assembly so that the code counts itself. The whole crate is
//! particular to that architecture.
//!
//! The text is assembled once as it is, so that a decoder can say what each instruction does.
//! Then each basic block gets a counter and a row of constants (`counting`, `tables`), and each
//! function a second copy that also records addresses and runs only on request (`tracing`). No
//! register is reserved and no original instruction changes, so counted and ordinary code mix
//! freely. `maquette_emulation::layout` describes the result.

#![forbid(unsafe_code)]

/// Appends a formatted line to a string.
macro_rules! emit {
    ($out:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        writeln!($out, $($format)*).expect("a string can grow");
    }};
}

mod arithmetic;
mod assembler;
mod counting;
mod decode;
mod flow;
mod loops;
mod output;
mod registers;
mod routines;
mod sharing;
mod source;
mod tables;
mod tracing;

pub use assembler::{Error, REAL_ASSEMBLER, assemble};
