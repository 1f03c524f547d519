//! A rank waits only for its own children, and until they would have ended on its simulated host.
//!
//! A child runs beside its rank from the simulated time at which it was started. What is left of its
//! work when the rank waits for it becomes the rank's computation.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;
use std::time::Duration;

use libc::{WNOHANG, pid_t};

use super::progress::{self, Progress};
use crate::hooks::{clock, handlers, hooks, sleep, timers};
use crate::local::ByRank;
use crate::start::{Work, prepared};
use crate::{memory, rank, sys};

hooks! {
    c"wait" => wait;
    c"waitpid" => waitpid;
    c"wait3" => wait3;
    c"wait4" => wait4;
    c"waitid" => waitid;
}

/// The real pauses between looks at children grow from the first to the second.
const NAPS: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(2));

#[derive(Clone, Copy)]
struct Child {
    id: pid_t,
    /// In simulated time.
    started: Duration,
    progress: Progress,
    has_news: bool,
}

#[derive(Default)]
struct Family {
    children: Vec<Child>,
    /// The simulated processor time of those that have been waited for.
    computed: Duration,
}

static FAMILY: ByRank<Family> = ByRank::new();

/// The running rank, if its children take time.
fn timed_rank() -> Option<u32> {
    clock::simulated_rank().filter(|&rank| prepared().services.scale(rank, Duration::ZERO).is_some())
}

impl Child {
    fn computed(&self, rank: u32) -> Duration {
        prepared().services.scale(rank, self.progress.computed).unwrap_or_default()
    }

    /// The simulated time that it has got to.
    fn reached(&self, rank: u32) -> Duration {
        self.started + self.computed(rank) + self.progress.slept
    }
}

/// Has `start` start a child of the running rank, and give its number. Zero means that this is the child.
pub(super) fn adopt(start: impl FnOnce() -> pid_t) -> pid_t {
    let (services, rank) = (prepared().services, timed_rank());
    let started = rank.map(|rank| services.now(rank)).unwrap_or_default();
    let id = start();
    if id > 0 && !super::is_child() {
        FAMILY.with(|family| {
            family.children.push(Child { id, started, progress: Progress::default(), has_news: false })
        });
        // To fork takes longer the more ranks there are.
        rank.map(|rank| services.withhold(rank));
    }
    id
}

pub(in crate::hooks) fn any_is_running() -> bool {
    let is_running = |child: &Child| progress::news(child.id, 0) == Ok(None);
    FAMILY.if_any(|family| family.children.iter().any(is_running)).unwrap_or(false)
}

/// The processor time of the children that the rank has waited for.
pub(in crate::hooks) fn processor_time() -> Duration {
    FAMILY.if_any(|family| family.computed).unwrap_or_default()
}

/// Follows `children` until the first has news, or all have got to the simulated time `limit`. It gives
/// the time at which that is so, and that child.
fn follow(
    rank: u32,
    children: &mut [Child],
    options: c_int,
    limit: Option<Duration>,
) -> (Duration, Option<Child>) {
    let mut nap = NAPS.0;
    loop {
        for child in children.iter_mut() {
            let news = progress::news(child.id, options).unwrap_or(Some(child.progress.computed));
            child.has_news = news.is_some();
            child.progress.update(child.id, news);
        }
        let first = children.iter().filter(|child| child.has_news).min_by_key(|child| child.reached(rank));
        let first = first.filter(|first| limit.is_none_or(|limit| first.reached(rank) <= limit));
        if let Some(time) = first.map(|first| first.reached(rank)).or(limit)
            && children.iter().all(|child| child.has_news || child.reached(rank) >= time)
        {
            let first = first.copied();
            children.iter_mut().for_each(|child| child.progress.look_away());
            return (time, first);
        }
        std::thread::sleep(nap);
        nap = (nap * 2).min(NAPS.1);
    }
}

/// Lets time pass until one of `children` has news, and gives it. Zero means that none has yet.
fn choose_in_time(rank: u32, mut children: Vec<Child>, options: c_int) -> Result<pid_t, c_int> {
    let services = prepared().services;
    loop {
        let now = services.now(rank);
        let patience =
            if options & WNOHANG == 0 { timers::until_interruption() } else { Some(Duration::ZERO) };
        let mut found = (now, None);
        rank::unmeasured(|| found = follow(rank, &mut children, options, patience.map(|span| now + span)));
        FAMILY.with(|family| {
            for child in &mut family.children {
                *child = children.iter().copied().find(|seen| seen.id == child.id).unwrap_or(*child);
            }
        });
        let (left, first) = (found.0.saturating_sub(now), found.1);
        let computing = first.map_or(Duration::ZERO, |first| first.computed(rank).min(left));
        services.compute(rank, Work::of(computing));
        let interruption = sleep::rest_unless_interrupted(left - computing);
        match first {
            Some(first) => return Ok(first.id),
            None if options & WNOHANG != 0 => return Ok(0),
            None if interruption.is_some_and(|cut| !handlers::restarts(cut.signal)) => {
                return Err(libc::EINTR);
            }
            None => {}
        }
    }
}

/// The same where children take no time. It allocates nothing, since handlers of `SIGCHLD` call it.
fn choose_at_once(is_wanted: impl Fn(&Child) -> bool, options: c_int) -> pid_t {
    let has_news = |child: &&Child| is_wanted(child) && progress::news(child.id, options) != Ok(None);
    let mut nap = NAPS.0;
    loop {
        match FAMILY.if_any(|family| family.children.iter().find(has_news).map(|child| child.id)).flatten() {
            Some(child) => return child,
            None if options & WNOHANG != 0 => return 0,
            None => std::thread::sleep(nap),
        }
        nap = (nap * 2).min(NAPS.1);
    }
}

/// Finds which child a wait is for, given a number as `waitpid` reads it, and has `collect` make that wait.
fn await_child(wanted: pid_t, options: c_int, collect: impl FnOnce(pid_t) -> c_int) -> c_int {
    // SAFETY: asks for the groups of processes.
    let is_wanted = |child: &Child| unsafe {
        match wanted {
            1.. => child.id == wanted,
            -1 => true,
            0 => libc::getpgid(child.id) == libc::getpgid(0),
            _ => libc::getpgid(child.id) == wanted.wrapping_neg(),
        }
    };
    if super::is_child() || FAMILY.if_any(|family| family.children.iter().any(is_wanted)) != Some(true) {
        let is_unambiguous = super::is_child() || wanted > 0 || prepared().ranks == 1;
        return if is_unambiguous { collect(wanted) } else { sys::fail_with(libc::ECHILD) };
    }
    let chosen = match (timed_rank(), clock::simulated_rank()) {
        _ if handlers::is_handling_child() => Ok(choose_at_once(is_wanted, options)),
        (Some(rank), _) => {
            let children = FAMILY.with(|family| family.children.iter().copied().filter(is_wanted).collect());
            choose_in_time(rank, children, options)
        }
        (None, rank) => {
            static WARNING: Once = Once::new();
            if rank.is_some() && prepared().services.counts_time() {
                WARNING.call_once(|| prepared().services.warn(
                    "the program waited for a child process, whose work cannot be counted and so takes no simulated \
                     time. With `--compute measured` it does",
                ));
            }
            Ok(choose_at_once(is_wanted, options))
        }
    };
    match chosen {
        Ok(0) => 0,
        Ok(id) => {
            let result = collect(id);
            if sys::keeping_errno(|| progress::news(id, 0)).is_err() {
                let child =
                    FAMILY.with(|family| family.children.extract_if(.., |child| child.id == id).next());
                let computed = child.map(|child| child.computed(memory::resident())).unwrap_or_default();
                FAMILY.with(|family| family.computed += computed);
            }
            result
        }
        Err(error) => sys::fail_with(error),
    }
}

unsafe extern "C" fn wait4(wanted: pid_t, status: *mut c_int, options: c_int, usage: *mut c_void) -> pid_t {
    // SAFETY: the program's arguments.
    await_child(wanted, options, |child| unsafe { libc::wait4(child, status, options, usage.cast()) })
}

unsafe extern "C" fn wait3(status: *mut c_int, options: c_int, usage: *mut c_void) -> pid_t {
    // SAFETY: the program's arguments.
    unsafe { wait4(-1, status, options, usage) }
}

unsafe extern "C" fn waitpid(wanted: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: the program's arguments.
    unsafe { wait4(wanted, status, options, null_mut()) }
}

unsafe extern "C" fn wait(status: *mut c_int) -> pid_t {
    // SAFETY: the program's argument.
    unsafe { waitpid(-1, status, 0) }
}

unsafe extern "C" fn waitid(
    kind: libc::idtype_t,
    id: libc::id_t,
    info: *mut libc::siginfo_t,
    options: c_int,
) -> c_int {
    // SAFETY: the program's arguments. Zeroes say that no child has news.
    unsafe {
        let wanted = match kind {
            libc::P_PID => id.cast_signed(),
            libc::P_PGID => id.cast_signed().wrapping_neg(),
            libc::P_ALL => -1,
            _ => return libc::waitid(kind, id, info, options),
        };
        info.as_mut().into_iter().for_each(|info| *info = std::mem::zeroed());
        await_child(wanted, options, |child| match child {
            1.. => libc::waitid(libc::P_PID, child.cast_unsigned(), info, options),
            _ => libc::waitid(kind, id, info, options),
        })
    }
}

/// Waits for one child to end, whatever signals come, and gives its status or -1.
pub(super) fn status_of(child: pid_t) -> c_int {
    let mut status = -1;
    // SAFETY: the status is writable.
    while unsafe { waitpid(child, &raw mut status, 0) } < 0 && sys::last_error() == libc::EINTR {}
    status
}
