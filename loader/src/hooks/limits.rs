//! Each rank has its own resource limits. The process's real ones stay as they are.

use std::ffi::c_int;
use std::time::Duration;

use libc::{__rlimit_resource_t as Resource, RLIM_INFINITY, pid_t, rlimit};

use super::clock::store;
use super::{children, hooks, identity, timers};
use crate::local::ByRank;
use crate::{memory, rank, sys};

hooks! {
    c"getrlimit" | c"getrlimit64" => getrlimit;
    c"setrlimit" | c"setrlimit64" => setrlimit;
    c"prlimit" | c"prlimit64" => prlimit;
    c"getdtablesize" => getdtablesize;
}

/// These could only be enforced on all the ranks together, and on the simulator.
const OF_THE_WHOLE: [(Resource, &str); 3] = [
    (libc::RLIMIT_AS, "RLIMIT_AS"),
    (libc::RLIMIT_DATA, "RLIMIT_DATA"),
    (libc::RLIMIT_FSIZE, "RLIMIT_FSIZE"),
];

/// Those that the rank has set.
static LIMITS: ByRank<Vec<(Resource, rlimit)>> = ByRank::new();

/// The limit that the rank has set itself, if it has.
#[inline]
pub(super) fn own(resource: Resource) -> Option<rlimit> {
    LIMITS.if_any(|limits| limits.iter().find(|limit| limit.0 == resource).map(|limit| limit.1))?
}

fn real(resource: Resource) -> Option<rlimit> {
    let mut limit = rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only fills in the limit.
    (unsafe { libc::getrlimit(resource, &raw mut limit) } == 0).then_some(limit)
}

fn set_really(resource: Resource, limit: &rlimit) {
    // SAFETY: the limit is readable.
    unsafe { libc::setrlimit(resource, limit) };
}

/// Ranks share one table of descriptors, so it must be as large as allowed.
pub(super) fn prepare() {
    if let Some(limit) = real(libc::RLIMIT_NOFILE) {
        set_really(libc::RLIMIT_NOFILE, &rlimit { rlim_cur: limit.rlim_max, ..limit });
    }
}

/// Gives a forked child the limits of its parent.
pub(super) fn bequeath() {
    let limits = LIMITS.if_any(std::mem::take).unwrap_or_default();
    // It has the other ranks' descriptors too.
    limits
        .iter()
        .filter(|limit| limit.0 != libc::RLIMIT_NOFILE)
        .for_each(|(resource, limit)| set_really(*resource, limit));
}

/// Starts a process with those of the rank's soft limits in force that cannot harm the simulator meanwhile.
pub(super) fn lending<R>(start: impl FnOnce() -> R) -> R {
    let lend = |resource| {
        let (own, real) = (own(resource)?, real(resource)?);
        set_really(resource, &rlimit { rlim_cur: own.rlim_cur, ..real });
        Some((resource, real))
    };
    let lent = [libc::RLIMIT_STACK, libc::RLIMIT_CORE, libc::RLIMIT_MEMLOCK].map(lend);
    let started = start();
    lent.iter().flatten().for_each(|(resource, real)| set_really(*resource, real));
    started
}

fn change(resource: Resource, old: rlimit, new: rlimit) -> c_int {
    if new.rlim_cur > new.rlim_max {
        return sys::fail_with(libc::EINVAL);
    }
    if new.rlim_max > old.rlim_max {
        return sys::fail_with(libc::EPERM);
    }
    if let Some((_, name)) = OF_THE_WHOLE.iter().find(|whole| whole.0 == resource) {
        let real = real(resource).unwrap_or(old);
        if new.rlim_cur < real.rlim_cur {
            rank::fail(&format!(
                "rank {} lowered {name} with setrlimit, which Maquette cannot enforce on one rank. Leave the call \
                 out, or limit the whole run with ulimit",
                memory::resident()
            ));
        }
        set_really(resource, &rlimit { rlim_cur: new.rlim_cur, ..real });
    }
    if resource == libc::RLIMIT_CPU {
        timers::limit_processor_time(
            (new.rlim_cur != RLIM_INFINITY).then(|| Duration::from_secs(new.rlim_cur)),
        );
    }
    LIMITS.with(|limits| {
        limits.retain(|limit| limit.0 != resource);
        limits.push((resource, new));
    });
    0
}

unsafe extern "C" fn prlimit(
    process: pid_t,
    resource: Resource,
    new: *const rlimit,
    old: *mut rlimit,
) -> c_int {
    // SAFETY: the program's arguments, which may be the same.
    unsafe {
        if children::is_child() || process != 0 && process != identity::process_id() {
            return libc::prlimit(process, resource, new, old);
        }
        let Some(before) = own(resource).or_else(|| real(resource)) else { return -1 };
        let result = new.as_ref().map_or(0, |&new| change(resource, before, new));
        store(old.as_mut().filter(|_| result == 0), before);
        result
    }
}

unsafe extern "C" fn getrlimit(resource: Resource, old: *mut rlimit) -> c_int {
    // SAFETY: the program's argument.
    unsafe { prlimit(0, resource, std::ptr::null(), old) }
}

unsafe extern "C" fn setrlimit(resource: Resource, new: *const rlimit) -> c_int {
    // SAFETY: the program's argument.
    unsafe { prlimit(0, resource, new, std::ptr::null_mut()) }
}

pub(super) extern "C" fn getdtablesize() -> c_int {
    let limit = own(libc::RLIMIT_NOFILE).or_else(|| real(libc::RLIMIT_NOFILE));
    limit.and_then(|limit| limit.rlim_cur.try_into().ok()).unwrap_or(c_int::MAX)
}
