//! Mutexes, condition variables and their kin. Each keeps its state in the program's own object,
//! for which zeroes are the initial state, as they are for glibc.

use std::ffi::c_int;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, EBUSY, ETIMEDOUT, clockid_t, timespec};
use maquette_loader::fail_with;
use maquette_sim_core::Time;

use super::deadline;
use crate::futex::{self, Word};
use crate::process::me;
use crate::replacements;
use crate::wait::inside;

replacements! {
    "pthread_mutex_lock" => mutex_lock,
    "pthread_mutex_trylock" => mutex_try,
    "pthread_mutex_timedlock" => mutex_timed,
    "pthread_mutex_clocklock" => mutex_clock,
    "pthread_mutex_unlock" => mutex_unlock,
    "pthread_cond_wait" => cond_wait,
    "pthread_cond_timedwait" => cond_timed,
    "pthread_cond_clockwait" => cond_clock,
    "pthread_cond_signal" => cond_wake::<1>,
    "pthread_cond_broadcast" => cond_wake::<{ usize::MAX }>,
    "pthread_rwlock_rdlock" => shared_lock::<false>,
    "pthread_rwlock_wrlock" => shared_lock::<true>,
    "pthread_rwlock_tryrdlock" => shared_try::<false>,
    "pthread_rwlock_trywrlock" => shared_try::<true>,
    "pthread_rwlock_timedrdlock" => shared_timed::<false>,
    "pthread_rwlock_timedwrlock" => shared_timed::<true>,
    "pthread_rwlock_clockrdlock" => shared_clock::<false>,
    "pthread_rwlock_clockwrlock" => shared_clock::<true>,
    "pthread_rwlock_unlock" => shared_unlock,
    "pthread_spin_init" | "pthread_spin_unlock" => spin_unlock,
    "pthread_spin_lock" => spin_lock,
    "pthread_spin_trylock" => spin_try,
    "pthread_barrier_init" => barrier_init,
    "pthread_barrier_wait" => barrier_wait,
    "pthread_barrier_destroy" => barrier_destroy,
    "pthread_once" => once,
    "__cxa_guard_acquire" => guard_acquire,
    "__cxa_guard_release" => guard_end::<1>,
    "__cxa_guard_abort" => guard_end::<0>,
    "sem_post" => semaphore_post,
    "sem_wait" => semaphore_wait,
    "sem_trywait" => semaphore_try,
    "sem_timedwait" => semaphore_timed,
    "sem_clockwait" => semaphore_clock,
}

fn status(has_succeeded: bool, error: c_int) -> c_int {
    if has_succeeded { 0 } else { error }
}

/// `pthread_mutex_t`. Static initialisers fix where the kind lies.
#[repr(C)]
struct Mutex {
    depth: Word,
    _count: Word,
    owner: Word,
    _users: Word,
    kind: Word,
}

impl Mutex {
    fn kind(&self) -> c_int {
        self.kind.get() as c_int & 3
    }

    fn is_own(&self) -> bool {
        self.depth.get() > 0 && self.owner.get() == me().id as u32
    }

    fn lock(&self, deadline: Time) -> c_int {
        const CALL: &str = "pthread_mutex_lock";
        match self.kind() {
            libc::PTHREAD_MUTEX_ERRORCHECK if self.is_own() => libc::EDEADLK,
            libc::PTHREAD_MUTEX_ERRORCHECK | libc::PTHREAD_MUTEX_RECURSIVE => {
                status(futex::lock_again(&self.depth, &self.owner, CALL, deadline), ETIMEDOUT)
            }
            _ => status(futex::lock(&self.depth, CALL, deadline), ETIMEDOUT),
        }
    }
}

extern "C" fn mutex_lock(mutex: &Mutex) -> c_int {
    mutex.lock(Time::NEVER)
}

extern "C" fn mutex_try(mutex: &Mutex) -> c_int {
    status(mutex.lock(Time::ZERO) == 0, EBUSY)
}

extern "C" fn mutex_timed(mutex: &Mutex, time: &timespec) -> c_int {
    mutex_clock(mutex, CLOCK_REALTIME, time)
}

extern "C" fn mutex_clock(mutex: &Mutex, clock: clockid_t, time: &timespec) -> c_int {
    mutex.lock(deadline(clock, time))
}

extern "C" fn mutex_unlock(mutex: &Mutex) -> c_int {
    if [libc::PTHREAD_MUTEX_ERRORCHECK, libc::PTHREAD_MUTEX_RECURSIVE].contains(&mutex.kind())
        && !mutex.is_own()
    {
        return libc::EPERM;
    }
    futex::unlock_once(&mutex.depth);
    0
}

fn wait_for_signal(condition: &Word, mutex: &Mutex, deadline: Time) -> c_int {
    inside(|| match mutex_unlock(mutex) {
        0 => {
            let is_signalled = futex::wait(condition, "pthread_cond_wait", deadline);
            mutex.lock(Time::NEVER);
            status(is_signalled, ETIMEDOUT)
        }
        error => error,
    })
}

extern "C" fn cond_wait(condition: &Word, mutex: &Mutex) -> c_int {
    wait_for_signal(condition, mutex, Time::NEVER)
}

extern "C" fn cond_timed(condition: &Word, mutex: &Mutex, time: &timespec) -> c_int {
    cond_clock(condition, mutex, maquette_loader::clock_of(time), time)
}

extern "C" fn cond_clock(condition: &Word, mutex: &Mutex, clock: clockid_t, time: &timespec) -> c_int {
    wait_for_signal(
        condition,
        mutex,
        deadline(if clock == CLOCK_REALTIME { clock } else { CLOCK_MONOTONIC }, time),
    )
}

extern "C" fn cond_wake<const MOST: usize>(condition: &Word) -> c_int {
    futex::release(condition, || MOST);
    0
}

/// A reader-writer lock holds the number of its readers, or this.
const WRITER: u32 = u32::MAX;

fn take_shared(holders: &Word, is_writer: bool, deadline: Time) -> bool {
    futex::acquire(holders, "pthread_rwlock", deadline, || {
        let is_available = if is_writer { holders.get() == 0 } else { holders.get() != WRITER };
        if is_available {
            holders.update(|readers| if is_writer { WRITER } else { readers + 1 });
        }
        is_available
    })
}

extern "C" fn shared_lock<const WRITES: bool>(holders: &Word) -> c_int {
    status(take_shared(holders, WRITES, Time::NEVER), ETIMEDOUT)
}

extern "C" fn shared_try<const WRITES: bool>(holders: &Word) -> c_int {
    status(take_shared(holders, WRITES, Time::ZERO), EBUSY)
}

extern "C" fn shared_timed<const WRITES: bool>(holders: &Word, time: &timespec) -> c_int {
    shared_clock::<WRITES>(holders, CLOCK_REALTIME, time)
}

extern "C" fn shared_clock<const WRITES: bool>(holders: &Word, clock: clockid_t, time: &timespec) -> c_int {
    status(take_shared(holders, WRITES, deadline(clock, time)), ETIMEDOUT)
}

extern "C" fn shared_unlock(holders: &Word) -> c_int {
    futex::release(holders, || {
        holders.update(|holders| if holders == WRITER { 0 } else { holders.saturating_sub(1) });
        if holders.get() == 0 { usize::MAX } else { 0 }
    });
    0
}

extern "C" fn spin_lock(word: &Word) -> c_int {
    status(futex::lock(word, "pthread_spin_lock", Time::NEVER), EBUSY)
}

extern "C" fn spin_try(word: &Word) -> c_int {
    status(futex::lock(word, "pthread_spin_lock", Time::ZERO), EBUSY)
}

extern "C" fn spin_unlock(word: &Word) -> c_int {
    futex::unlock(word);
    0
}

#[repr(C)]
struct Barrier {
    arrived: Word,
    count: Word,
}

extern "C" fn barrier_init(barrier: &Barrier, _attributes: usize, count: u32) -> c_int {
    barrier.arrived.set(0);
    barrier.count.set(count);
    status(count > 0, libc::EINVAL)
}

extern "C" fn barrier_wait(barrier: &Barrier) -> c_int {
    inside(|| {
        barrier.arrived.update(|arrived| (arrived + 1) % barrier.count.get());
        if barrier.arrived.get() != 0 {
            futex::signal(&barrier.arrived);
            futex::wait(&barrier.arrived, "pthread_barrier_wait", Time::NEVER);
            return 0;
        }
        futex::pass(&barrier.arrived);
        futex::wake(&barrier.arrived, usize::MAX);
        libc::PTHREAD_BARRIER_SERIAL_THREAD
    })
}

extern "C" fn barrier_destroy(barrier: &Barrier) -> c_int {
    status(barrier.arrived.get() == 0, EBUSY)
}

/// The states of a one-time initialisation that has been begun, as glibc numbers them.
const UNDER_WAY: u32 = 1;
const DONE: u32 = 2;

/// Says whether the caller is the one to initialise, once nobody else is doing so.
fn claim(state: &Word, is_done: impl Fn() -> bool, call: &'static str) -> bool {
    let mut is_claimed = false;
    let attempt = || {
        is_claimed = !is_done() && state.replace(UNDER_WAY) != UNDER_WAY;
        is_claimed || is_done()
    };
    !is_done() && futex::acquire(state, call, Time::NEVER, attempt) && is_claimed
}

fn conclude(state: &Word, change: impl FnOnce()) {
    futex::release(state, || {
        change();
        usize::MAX
    });
}

extern "C-unwind" fn once(state: &Word, initialise: extern "C-unwind" fn()) -> c_int {
    /// If the function throws, another caller gets its turn.
    struct Attempt<'a>(&'a Word, u32);
    impl Drop for Attempt<'_> {
        fn drop(&mut self) {
            conclude(self.0, || self.0.set(self.1));
        }
    }
    if claim(state, || state.get() == DONE, "pthread_once") {
        let mut attempt = Attempt(state, 0);
        initialise();
        attempt.1 = DONE;
    }
    0
}

/// Guards a C++ static variable. Compiled code reads the first byte, to skip the call.
#[repr(C)]
struct Guard {
    is_done: Word,
    state: Word,
}

extern "C" fn guard_acquire(guard: &Guard) -> c_int {
    claim(&guard.state, || guard.is_done.get() != 0, "the initialisation of a static variable").into()
}

extern "C" fn guard_end<const IS_DONE: u32>(guard: &Guard) {
    conclude(&guard.state, || {
        guard.is_done.set(IS_DONE);
        guard.state.set(0);
    });
}

/// A semaphore's value is its first word for glibc too, which therefore initialises and reads it.
fn take_unit(value: &Word, deadline: Time, error: c_int) -> c_int {
    let attempt = || value.replace(value.get().saturating_sub(1)) > 0;
    if futex::acquire(value, "sem_wait", deadline, attempt) { 0 } else { fail_with(error) }
}

extern "C" fn semaphore_wait(value: &Word) -> c_int {
    take_unit(value, Time::NEVER, ETIMEDOUT)
}

extern "C" fn semaphore_try(value: &Word) -> c_int {
    take_unit(value, Time::ZERO, libc::EAGAIN)
}

extern "C" fn semaphore_timed(value: &Word, time: &timespec) -> c_int {
    semaphore_clock(value, CLOCK_REALTIME, time)
}

extern "C" fn semaphore_clock(value: &Word, clock: clockid_t, time: &timespec) -> c_int {
    take_unit(value, deadline(clock, time), ETIMEDOUT)
}

extern "C" fn semaphore_post(value: &Word) -> c_int {
    futex::release(value, || {
        value.update(|value| value + 1);
        1
    });
    0
}
