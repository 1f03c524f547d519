//! The registers of the code that a signal interrupted.

use std::ffi::{c_int, c_long, c_void};
use std::hash::Hash;

use libc::{REG_RAX, REG_RDI, REG_RIP, REG_RSI, REG_RSP};

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// The interrupted code goes on with whatever is changed here.
pub(crate) struct Registers<'a>(&'a mut libc::mcontext_t);

/// A system call that the kernel will restart when the handler returns.
pub(crate) struct SystemCall {
    pub(crate) number: c_long,
    /// The first two.
    pub(crate) arguments: [usize; 2],
}

impl SystemCall {
    /// The address of the file's name, if the call opens one.
    pub(crate) fn opened_name(&self) -> Option<usize> {
        match self.number {
            libc::SYS_open => Some(self.arguments[0]),
            libc::SYS_openat => Some(self.arguments[1]),
            _ => None,
        }
    }
}

impl<'a> Registers<'a> {
    /// # Safety
    /// `context` must be the third argument of a handler that is running.
    pub(crate) unsafe fn of(context: *mut c_void) -> Registers<'a> {
        // SAFETY: the caller's promise.
        Registers(unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext })
    }

    fn get(&self, name: c_int) -> usize {
        self.0.gregs[name as usize] as usize
    }

    pub(super) fn set(&mut self, name: c_int, value: usize) {
        self.0.gregs[name as usize] = value as i64;
    }

    pub(crate) fn instruction(&self) -> usize {
        self.get(REG_RIP)
    }

    /// Goes on after the instruction, which is so long.
    pub(crate) fn skip(&mut self, len: usize) {
        self.set(REG_RIP, self.instruction() + len);
    }

    pub(crate) fn jump_to(&mut self, instruction: usize) {
        self.set(REG_RIP, instruction);
    }

    pub(crate) fn stack_pointer(&self) -> usize {
        self.get(REG_RSP)
    }

    /// The values in the general and vector registers, less the instruction pointer and the flags.
    pub(crate) fn values(&self) -> impl Hash {
        // SAFETY: the kernel saved the vector registers.
        (&self.0.gregs[..REG_RIP as usize], unsafe { (*self.0.fpregs)._xmm.map(|xmm| xmm.element) })
    }

    /// Whether the signal seems to have made a system call fail with `EINTR`.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.get(REG_RAX) as i64 == -i64::from(libc::EINTR)
    }

    /// The kernel leaves a call that it will restart at its instruction, with its number and arguments.
    pub(crate) fn system_call(&self) -> Option<SystemCall> {
        self.is_at(&SYSCALL).then(|| SystemCall {
            number: self.get(REG_RAX) as c_long,
            arguments: [self.get(REG_RDI), self.get(REG_RSI)],
        })
    }

    /// Goes back to a system call that trapped before it was made. The kernel has put its number back.
    pub(crate) fn redo_system_call(&mut self) {
        self.set(REG_RIP, self.instruction() - SYSCALL.len());
    }

    fn is_at(&self, instruction: &[u8]) -> bool {
        let next = self.instruction() as *const u8;
        // SAFETY: the instruction is mapped. A byte is read only if those before say that there is one.
        instruction.iter().enumerate().all(|(index, &byte)| unsafe { *next.add(index) } == byte)
    }

    /// Goes back into the instruction that has just made a call, for the unwinder to start from.
    ///
    /// # Safety
    /// It reads the top of the stack.
    pub(crate) unsafe fn undo_call(&mut self) {
        // SAFETY: the caller's promise.
        self.set(REG_RIP, unsafe { *(self.stack_pointer() as *const usize) }.wrapping_sub(1));
        self.set(REG_RSP, self.stack_pointer() + size_of::<usize>());
    }
}
