//! Says which rank crashed, where, and what to do about it.

use std::ffi::{c_int, c_void};
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, siginfo_t};

use crate::data::traffic;
use crate::hooks::{children, handlers};
use crate::start::prepared;
use crate::unwind::{_Unwind_Backtrace, _Unwind_GetIP};
use crate::{catalog, memory, rank, source, sys};

pub(super) const SIGNALS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];

const MOST_FRAMES: usize = 24;
const FPE_INTDIV: c_int = 1;
/// The code of a fault that has no address, as for a pointer that is not canonical.
const SI_KERNEL: c_int = 0x80;

/// The first fault. Reporting it can fault again, if the program has ruined its stack or the heap.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static CODE: AtomicI32 = AtomicI32::new(0);
static ADDRESS: AtomicUsize = AtomicUsize::new(0);
static STACK_POINTER: AtomicUsize = AtomicUsize::new(0);
static FRAMES: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];
static FRAME_COUNT: AtomicUsize = AtomicUsize::new(0);
static IS_UNWINDING: AtomicBool = AtomicBool::new(false);

pub(crate) extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel describes the signal.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    if signal == SIGSEGV && code > 0 && traffic::on_fault(address, context) {
        return;
    }
    if signal == SIGILL
        && let Some(detour) = crate::sharing::after_trap(super::instruction(context))
    {
        return super::registers(context).jump_to(detour);
    }
    if IS_UNWINDING.swap(false, Relaxed) {
        report();
    }
    if SIGNAL.load(Relaxed) != 0 {
        give_up();
    }
    if handlers::deliver(signal, info, context) && signal != SIGABRT {
        return;
    }
    if children::is_child() || super::has_stood_down() {
        super::die_by_default(signal);
    }
    if let Some(origin) = crate::sharing::origin(super::instruction(context)) {
        super::registers(context).jump_to(origin);
    }
    SIGNAL.store(signal, Relaxed);
    CODE.store(code, Relaxed);
    ADDRESS.store(address, Relaxed);
    // The heap's lock may be held by the code that crashed.
    super::handle(libc::SIGALRM, on_timeout, libc::SA_ONSTACK).ok();
    // SAFETY: replaces no alarm of a rank's, since those are simulated.
    unsafe { libc::alarm(20) };

    let mut registers = super::registers(context);
    STACK_POINTER.store(registers.stack_pointer(), Relaxed);
    IS_UNWINDING.store(true, Relaxed);
    if signal == SIGSEGV && address == registers.instruction() {
        // A call through a bad pointer: there is no code here, so start from the caller.
        // SAFETY: if the stack is unreadable, the handler is entered again and reports what it has.
        unsafe { registers.undo_call() };
    }
    // Like the frames above it, it is recorded as the address that follows the instruction's start.
    record(registers.instruction() + 1);
    // SAFETY: as above.
    unsafe { _Unwind_Backtrace(visit, registers.instruction()) };
    IS_UNWINDING.store(false, Relaxed);
    report();
}

extern "C" fn on_timeout(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
    give_up();
}

fn record(address: usize) -> bool {
    FRAMES.get(FRAME_COUNT.fetch_add(1, Relaxed)).map(|frame| frame.store(address, Relaxed)).is_some()
}

/// Skips the handler's own frames, up to the one at `fault`, and records the rest.
extern "C" fn visit(frame: *mut c_void, fault: usize) -> c_int {
    static HAS_PASSED_FAULT: AtomicBool = AtomicBool::new(false);
    // SAFETY: the unwinder passes a frame.
    let address = unsafe { _Unwind_GetIP(frame) };
    if !HAS_PASSED_FAULT.load(Relaxed) {
        HAS_PASSED_FAULT.store(address == fault, Relaxed);
        return 0;
    }
    c_int::from(address == 0 || !record(address))
}

/// Says the least, with no allocation, when the full report has failed.
fn give_up() -> ! {
    use std::io::Write;
    static IS_REPEATED: AtomicBool = AtomicBool::new(false);
    let signal = SIGNAL.load(Relaxed);
    if !IS_REPEATED.swap(true, Relaxed) {
        let mut text = std::io::Cursor::new([0; 256]);
        let rank = memory::resident();
        let _ = writeln!(
            text,
            "maquette: rank {rank} crashed with signal {signal}, and memory is too damaged to say more. Some \
             rank has probably written past the end of an allocation: valgrind can find where."
        );
        sys::write_error(&text.get_ref()[..text.position() as usize]);
        // SAFETY: flushes every open file. If that faults too, the next entry only exits.
        unsafe { libc::fflush(std::ptr::null_mut()) };
    }
    // SAFETY: ends the process.
    unsafe { libc::_exit(128 + signal) }
}

/// Ends the run because a rank was found to have overflowed its stack without a fault.
#[cold]
pub(crate) fn report_overflow(rank: u32) -> ! {
    let message = format!("rank {rank} crashed: stack overflow\n{}", prepared().stacks.remedy());
    rank::fail_with_status(Some(rank), 128 + SIGSEGV, &message)
}

fn report() -> ! {
    crate::arch::float::reset();
    crate::flush();
    let (signal, code, address) = (SIGNAL.load(Relaxed), CODE.load(Relaxed), ADDRESS.load(Relaxed));
    let rank = rank::current().or(rank::on_other_thread().then(memory::resident));
    let has_overflowed = rank::current().is_some_and(|rank| {
        let (limit, pointer) = (rank::stack(rank).start, STACK_POINTER.load(Relaxed));
        pointer < limit + sys::PAGE && address < limit + sys::PAGE && address + sys::PAGE >= pointer
    });
    const POINTERS: &str = "Check the pointers and array bounds used there.";
    let (cause, remedy) = match signal {
        SIGSEGV | SIGBUS if has_overflowed => ("stack overflow".to_owned(), prepared().stacks.remedy()),
        SIGSEGV if code == SI_KERNEL || code <= 0 => ("segmentation fault".to_owned(), POINTERS.to_owned()),
        SIGSEGV if address < sys::PAGE => {
            (format!("segmentation fault at {address:#x}, through a null pointer"), POINTERS.to_owned())
        }
        SIGSEGV | SIGBUS => (format!("{} at {address:#x}", super::signal_name(signal)), POINTERS.to_owned()),
        SIGFPE if code == FPE_INTDIV => {
            ("integer division by zero".to_owned(), "Check the divisor.".to_owned())
        }
        SIGFPE => {
            (super::signal_name(signal), "Check the operands: the program asked for this trap.".to_owned())
        }
        SIGILL => (
            super::signal_name(signal),
            "Check that the program was compiled for this processor, and that functions return their values."
                .to_owned(),
        ),
        _ => ("it aborted".to_owned(), "A message above may say why.".to_owned()),
    };
    let who = rank.map_or("the simulator".to_owned(), |rank| format!("rank {rank}"));
    let (trace, has_lines) = backtrace(rank.is_some());
    let mut message = format!("{who} crashed: {cause}\n{trace}");
    if rank.is_none() {
        message += "A buffer that the program gave to MPI may be too short, or freed while it was in use.";
    } else {
        message += &remedy;
        if !has_lines {
            message += " Compile with -g to see source lines.";
        }
    }
    // SAFETY: cancels the alarm: writing the run's outputs may take long.
    unsafe { libc::alarm(0) };
    rank::fail_with_status(rank, 128 + signal, &message)
}

/// The frames, one a line, and whether any has a source line.
fn backtrace(only_program: bool) -> (String, bool) {
    let frames = FRAMES.iter().take(FRAME_COUNT.load(Relaxed)).map(|frame| frame.load(Relaxed) - 1);
    let mut frames: Vec<_> = frames.collect();
    // The unwinder goes on through the simulator's stack, to the executable's entry point.
    // SAFETY: a query.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
    frames.pop_if(|frame| (entry..entry + 64).contains(frame));
    if only_program && let Some(outermost) = frames.iter().rposition(|&frame| catalog::in_program(frame)) {
        frames.truncate(outermost + 1);
        // Of the library frames under the program's, the one that it called says the most.
        let innermost = frames.iter().position(|&frame| catalog::in_program(frame)).unwrap_or(0);
        frames.drain(..innermost.saturating_sub(1));
        frames.dedup_by(|a, b| catalog::in_simulator(*a) && catalog::in_simulator(*b));
    }
    let (mut text, mut has_lines) = (String::new(), false);
    let runs: Vec<_> = frames.chunk_by(|a, b| a == b).collect();
    for run in runs.iter().take(MOST_FRAMES) {
        if only_program && catalog::in_simulator(run[0]) {
            text += "  in the simulator\n";
            continue;
        }
        for place in source::places(run[0]) {
            has_lines |= place.has_line();
            let _ = writeln!(text, "  in {}", place.in_full());
        }
        if run.len() > 1 {
            let bound = if FRAME_COUNT.load(Relaxed) > FRAMES.len() { "at least " } else { "" };
            let _ = writeln!(text, "     ({bound}{} times over)", run.len());
        }
    }
    if runs.len() > MOST_FRAMES {
        text += "  ...\n";
    }
    (text, has_lines)
}
