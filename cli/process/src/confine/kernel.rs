//! Linux's filters of system calls, and its interface for debuggers.
#![allow(unsafe_code, reason = "Rust has no safe `ptrace` or `seccomp`")]

use std::ffi::{c_int, c_long, c_uint};
use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::process::Pid;

use super::x86_64::{ARCHITECTURE, CALLS, FIRST_FOREIGN, Registers};

/// What the filter attaches to a call of another ABI, whose number means something else.
const FOREIGN: u32 = 1;

fn checked(result: c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A program for the kernel that stops a thread at each of [`CALLS`].
fn filter() -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let answer = |verdict| step(BPF_RET, verdict, 0, 0);
    let mut steps = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        step(BPF_JMP | BPF_JEQ, ARCHITECTURE, 0, 2),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        step(BPF_JMP | BPF_JGE, FIRST_FOREIGN, 0, 1),
        answer(libc::SECCOMP_RET_TRACE | FOREIGN),
    ];
    for &(number, _) in CALLS {
        steps.extend([step(BPF_JMP | BPF_JEQ, number as u32, 0, 1), answer(libc::SECCOMP_RET_TRACE)]);
    }
    steps.push(answer(libc::SECCOMP_RET_ALLOW));
    steps
}

/// Has the parent trace this process, and all that it starts.
pub(super) fn submit_to_parent() -> io::Result<()> {
    let mut steps = filter();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the calls read only the program, which outlives them.
    unsafe {
        checked(libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize))?;
        // The filter's stops fail until the parent has asked for them.
        libc::raise(libc::SIGSTOP);
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64).into())?;
        // Without the flag, some kernels slow a filtered process's computation.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program))
    }
}

/// A thread that has stopped for its tracer.
#[derive(Clone, Copy)]
pub(super) struct Stopped(pub(super) Pid);

impl Stopped {
    /// # Safety
    /// `data` must be what the request calls for.
    unsafe fn ask(self, request: c_uint, data: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        checked(unsafe { libc::ptrace(request, self.0.as_raw_pid(), 0_usize, data) })
    }

    /// Asks for the filter's stops, for the threads and children too, and for their deaths with the tracer's.
    pub(super) fn adopt(self) -> io::Result<()> {
        let children = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let stops = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
        // SAFETY: the data is a number.
        unsafe { self.ask(libc::PTRACE_SETOPTIONS, (children | stops | libc::PTRACE_O_EXITKILL) as usize) }
    }

    /// Lets it go on, with a signal unless that is zero.
    pub(super) fn resume(self, signal: c_int) -> io::Result<()> {
        // SAFETY: the data is a number.
        unsafe { self.ask(libc::PTRACE_CONT, signal as usize) }
    }

    /// Lets it go on to the end of its system call.
    pub(super) fn finish_call(self) -> io::Result<()> {
        // SAFETY: it takes no data.
        unsafe { self.ask(libc::PTRACE_SYSCALL, 0) }
    }

    /// The number that comes with an event.
    fn message(self) -> io::Result<u64> {
        let mut message = 0_u64;
        // SAFETY: the kernel writes one word.
        unsafe { self.ask(libc::PTRACE_GETEVENTMSG, &raw mut message as usize) }.map(|()| message)
    }

    pub(super) fn is_in_foreign_call(self) -> io::Result<bool> {
        Ok(self.message()? == FOREIGN.into())
    }

    /// After `exec`, the number that the thread had before.
    pub(super) fn former_self(self) -> io::Result<Option<Pid>> {
        Ok(Pid::from_raw(self.message()? as i32))
    }

    pub(super) fn registers(self) -> io::Result<Registers> {
        // SAFETY: the structure holds only integers, and the kernel fills it in.
        unsafe {
            let mut registers = Registers(std::mem::zeroed());
            self.ask(libc::PTRACE_GETREGS, &raw mut registers.0 as usize).map(|()| registers)
        }
    }

    pub(super) fn set_registers(self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the kernel reads the structure.
        unsafe { self.ask(libc::PTRACE_SETREGS, &raw const registers.0 as usize) }
    }
}
