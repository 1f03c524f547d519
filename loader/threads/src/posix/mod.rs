//! POSIX threads, and what the C++ library builds on them.

mod locks;
mod system;
pub(crate) mod thread;

use std::time::Duration;

use libc::{clockid_t, timespec};
use maquette_sim_core::{Span, Time};

/// Functions that would take one of our thread numbers for an address, or start a real thread.
const UNSUPPORTED: &[&str] = &[
    "pthread_cancel",
    "pthread_kill",
    "pthread_sigqueue",
    "pthread_getattr_np",
    "pthread_tryjoin_np",
    "pthread_timedjoin_np",
    "pthread_clockjoin_np",
    "pthread_getschedparam",
    "pthread_getname_np",
    "thrd_create",
];

pub(crate) fn replacement(name: &str) -> Option<usize> {
    let supported =
        thread::replacement(name).or_else(|| locks::replacement(name)).or_else(|| system::replacement(name));
    supported.or_else(|| UNSUPPORTED.contains(&name).then(|| crate::unsupported::stub(name)))
}

fn span(time: &timespec) -> Span {
    Span::from_secs(time.tv_sec.max(0) as u64) + Span::from_nanos(time.tv_nsec.max(0) as u64)
}

/// When `clock` will read `time`.
fn deadline(clock: clockid_t, time: &timespec) -> Time {
    let start = if clock == libc::CLOCK_REALTIME { maquette_loader::epoch() } else { Duration::ZERO };
    let since = Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec.clamp(0, 999_999_999) as u32)
        .saturating_sub(start);
    Time::ZERO + Span::from_secs(since.as_secs()) + Span::from_nanos(since.subsec_nanos().into())
}
