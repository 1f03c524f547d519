//! The few routines that a counted file's added code shares.
//!
//! Added code may run in the middle of a function, whose 128 bytes below the stack pointer are in
//! use. So a caller steps over them, and the routine steps back as it returns. Routines change no
//! register but the flags, apart from the [`Spare`] ones that are their business.

use std::collections::BTreeSet;
use std::mem::offset_of;

use maquette_emulation::layout::{Row, SYMBOL, Shared, Slot};

use crate::registers::Gpr;

pub(crate) const SKIP_RED_ZONE: &str = "lea -128(%rsp), %rsp";
pub(crate) const BACK_TO_RED_ZONE: &str = "lea 128(%rsp), %rsp";

/// The two registers that a tracing copy borrows. The program's values wait in memory meanwhile.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spare {
    pub(crate) cursor: Gpr,
    pub(crate) scratch: Gpr,
}

#[derive(Clone, Copy)]
pub(crate) enum Routine {
    /// Puts a block in the dirty list.
    Link { block: usize },
    /// Borrows the spare registers and sets ZF if tracing is on; otherwise links the block.
    Enter { block: usize, spare: Spare },
    /// Gives the spare registers back. It keeps even the flags.
    Leave(Spare),
    /// Has the trace emptied.
    Drain(Spare),
}

impl Routine {
    fn label(self) -> String {
        let (name, Spare { cursor, scratch }) = match self {
            Routine::Link { .. } => return ".Lmq_link".to_owned(),
            Routine::Enter { spare, .. } => ("enter", spare),
            Routine::Leave(spare) => ("leave", spare),
            Routine::Drain(spare) => ("drain", spare),
        };
        format!(".Lmq_{name}_{}_{}", cursor.0, scratch.0)
    }

    pub(crate) fn call(self, out: &mut String) {
        emit!(out, "{SKIP_RED_ZONE}\ncall {}", self.label());
        if let Routine::Link { block } | Routine::Enter { block, .. } = self {
            // A long `nop` carries the row to the routine, in its displacement.
            emit!(out, ".byte 0x0f, 0x1f, 0x80\n.long .Lmq_row{block} - .");
        }
    }
}

#[derive(Default)]
pub(crate) struct Routines(BTreeSet<Spare>);

impl Routines {
    pub(crate) fn need(&mut self, spare: Spare) {
        self.0.insert(spare);
    }

    pub(crate) fn write(&self, out: &mut String) {
        const { assert!(offset_of!(Row, slot) == 0) };
        let (dirty, thread) = (offset_of!(Shared, dirty), offset_of!(Shared, thread));
        let (tracer, shared_cursor) = (offset_of!(Shared, tracer), offset_of!(Shared, cursor));
        let (drain, strangers) = (offset_of!(Shared, drain), offset_of!(Shared, strangers));
        let next = offset_of!(Slot, next);
        let start = format!(
            "push %rax; push %rcx; push %rdx
             mov {SYMBOL}@GOTPCREL(%rip), %rax; test %rax, %rax; jz .Lmq_linked"
        );
        let finish = "pop %rdx; pop %rcx; pop %rax; ret $128";
        emit!(
            out,
            ".type maquette.routines, @function; maquette.routines:
             .Lmq_routines:
             .Lmq_link: {start}
             .Lmq_link_shared:
                 mov {thread}(%rax), %rcx; jrcxz .Lmq_link_row
                 cmp %fs:0, %rcx; je .Lmq_link_row
                 movl $1, {strangers}(%rax); jmp .Lmq_linked
             .Lmq_link_row:
                 mov 24(%rsp), %rcx; movslq 3(%rcx), %rdx; lea 3(%rcx,%rdx), %rcx
                 movslq (%rcx), %rdx; add %rcx, %rdx
                 cmpq $0, {next}(%rdx); jne .Lmq_linked
                 push {dirty}(%rax); pop {next}(%rdx); mov %rcx, {dirty}(%rax)
             .Lmq_linked:
                 or $1, %eax; {finish}"
        );
        for &spare in &self.0 {
            let Spare { cursor, scratch } = spare;
            let publish =
                format!("mov {SYMBOL}@GOTPCREL(%rip), {scratch}; mov {cursor}, {shared_cursor}({scratch})");
            // Once `tracer` is set again a signal handler may overwrite the saved registers, so
            // `Leave` moves them to the stack first.
            emit!(
                out,
                "{}: {start}
                     mov %fs:0, %rcx; cmp %rcx, {tracer}(%rax); jne .Lmq_link_shared
                     movq $0, {tracer}(%rax)
                     mov {cursor}, .Lmq_saved_cursor(%rip); mov {scratch}, .Lmq_saved_scratch(%rip)
                     mov {shared_cursor}(%rax), {cursor}; {finish}
                 {}: push .Lmq_saved_cursor(%rip); push .Lmq_saved_scratch(%rip)
                     {publish}; mov %fs:0, {cursor}; mov {cursor}, {tracer}({scratch})
                     pop {scratch}; pop {cursor}; ret $128
                 {}: {publish}; call *{drain}({scratch})
                     mov {shared_cursor}({scratch}), {cursor}; ret $128",
                Routine::Enter { block: 0, spare }.label(),
                Routine::Leave(spare).label(),
                Routine::Drain(spare).label(),
            );
        }
        emit!(out, ".Lmq_routines_end:\n.size maquette.routines, . - maquette.routines");
    }
}
