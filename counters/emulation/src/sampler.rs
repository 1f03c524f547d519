//! Samples where the program spends real time, with a timer signal.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::{arch, shared};

/// Samples kept within one burst: over two minutes of the finest clock. Later ones replace the oldest.
const CAPACITY: usize = 1 << 18;
const SIGNAL_STACK: usize = 1 << 16;

static IN_BURST: AtomicBool = AtomicBool::new(false);
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static ADDRESSES: [AtomicUsize; CAPACITY] = [const { AtomicUsize::new(0) }; CAPACITY];
static CALLERS: [AtomicU32; CAPACITY] = [const { AtomicU32::new(0) }; CAPACITY];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Sample {
    /// The instruction that was interrupted.
    pub(crate) address: usize,
    /// The key of the last block that called out of its file.
    pub(crate) caller: u32,
}

pub(crate) struct Sampler {
    timer: libc::timer_t,
    /// The time that a sample takes from the program, if it has been measured.
    cost: Duration,
    pub(crate) samples: FxHashMap<Sample, u64>,
}

extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    if IN_BURST.load(Relaxed) {
        // SAFETY: with `SA_SIGINFO` the kernel passes the interrupted context.
        let address = arch::instruction(unsafe { &*context.cast() });
        let place = TAKEN.fetch_add(1, Relaxed) % CAPACITY;
        ADDRESSES[place].store(address, Relaxed);
        CALLERS[place].store(shared::last_caller(), Relaxed);
    }
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl Sampler {
    /// Starts sampling this thread. Processor time never interrupts a waiting system call, but
    /// advances only at the kernel's tick, so a `fine` sampler follows real time instead.
    pub(crate) fn start(fine: bool) -> io::Result<Sampler> {
        let (clock, nanos) =
            if fine { (libc::CLOCK_MONOTONIC, 613_000) } else { (libc::CLOCK_THREAD_CPUTIME_ID, 4_000_000) };
        let signal = libc::SIGRTMAX() - 1;
        // SAFETY: all these C structures may be zero, the pointers outlive the calls, the stack
        // is leaked, and the handler touches only atomics.
        unsafe {
            let mut stack: libc::stack_t = zeroed();
            check(libc::sigaltstack(null_mut(), &mut stack))?;
            if stack.ss_flags & libc::SS_DISABLE != 0 {
                let memory = vec![0u8; SIGNAL_STACK].leak().as_mut_ptr().cast();
                stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: SIGNAL_STACK };
                check(libc::sigaltstack(&stack, null_mut()))?;
            }
            let mut action: libc::sigaction = zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            check(libc::sigaction(signal, &action, null_mut()))?;

            let mut event: libc::sigevent = zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = null_mut();
            check(libc::timer_create(clock, &mut event, &mut timer))?;
            let mut sampler = Sampler { timer, cost: Duration::ZERO, samples: FxHashMap::default() };
            let period = libc::timespec { tv_sec: 0, tv_nsec: nanos };
            let setting = libc::itimerspec { it_interval: period, it_value: period };
            check(libc::timer_settime(timer, 0, &setting, null_mut()))?;
            if fine {
                sampler.measure_cost();
            }
            Ok(sampler)
        }
    }

    /// Watches the clock jump as samples are taken. In a virtual machine each costs several percent
    /// of the period, which would otherwise end up in the fit.
    fn measure_cost(&mut self) {
        const SAMPLES: usize = 15;
        const PATIENCE: Duration = Duration::from_millis(200);
        let (start, mut gaps) = (Instant::now(), Vec::with_capacity(SAMPLES));
        let (mut before, mut between) = (start, start);
        self.resume();
        while gaps.len() < SAMPLES && between - start < PATIENCE {
            let (taken, now) = (TAKEN.swap(0, Relaxed), Instant::now());
            if taken > 0 {
                gaps.push(now - before);
            }
            (before, between) = (between, now);
        }
        self.pause();
        self.samples.clear();
        // The long gaps are those in which the machine ran something else.
        gaps.sort();
        self.cost = gaps.get(gaps.len() / 4).copied().unwrap_or_default().min(Duration::from_micros(50));
    }

    #[inline]
    pub(crate) fn resume(&self) {
        IN_BURST.store(true, Relaxed);
    }

    /// Returns the time that sampling took from the burst.
    #[inline]
    pub(crate) fn pause(&mut self) -> Duration {
        IN_BURST.store(false, Relaxed);
        let taken = TAKEN.load(Relaxed);
        if taken == 0 {
            return Duration::ZERO;
        }
        for place in 0..taken.min(CAPACITY) {
            let sample =
                Sample { address: ADDRESSES[place].load(Relaxed), caller: CALLERS[place].load(Relaxed) };
            *self.samples.entry(sample).or_default() += 1;
        }
        TAKEN.store(0, Relaxed);
        self.cost * taken as u32
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: the timer is ours. The handler stays, for a signal that is already pending.
        unsafe { libc::timer_delete(self.timer) };
    }
}

/// The name of the ELF file that holds `address`, or `None` if that is the simulator or unknown.
pub(crate) fn foreign_file(address: usize) -> Option<String> {
    let describe = |address: usize| {
        // SAFETY: the structure may be zero, and `dladdr` only looks the address up.
        unsafe {
            let mut found: libc::Dl_info = zeroed();
            (libc::dladdr(address as *const _, &mut found) != 0 && !found.dli_fname.is_null())
                .then_some(found)
        }
    };
    let (found, ours) = (describe(address)?, describe(on_signal as *const () as usize)?);
    // SAFETY: `dladdr` gave a C string, which lasts while the file is loaded.
    let path = unsafe { CStr::from_ptr(found.dli_fname) }.to_string_lossy();
    let name = path.rsplit('/').next().unwrap_or_default();
    // The kernel's clock routines are how the simulator times bursts.
    (found.dli_fbase != ours.dli_fbase && !name.starts_with("linux-vdso")).then(|| name.to_owned())
}
