//! How far a child process has got, in a way that does not depend on this machine's load.
//!
//! A child takes the processor time that it and its descendants use, and the real time for which none of
//! them is ready to run. The time for which they only wait for a processor is left out.

use std::ffi::c_int;
use std::fs;
use std::time::{Duration, Instant};

use libc::pid_t;

use crate::hooks::clock::from_timeval;

/// The unit of times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub(super) computed: Duration,
    pub(super) slept: Duration,
    /// When it was last looked at, and whether it was asleep.
    look: Option<(Instant, bool)>,
}

/// Whether the child has ended, or has other news that `options` ask for, and then its processor time.
/// It is an error if it is no child. The news is left for a later wait.
pub(super) fn news(child: pid_t, options: c_int) -> Result<Option<Duration>, ()> {
    let options = options & (libc::WSTOPPED | libc::WCONTINUED | libc::__WALL)
        | libc::WEXITED
        | libc::WNOHANG
        | libc::WNOWAIT;
    // SAFETY: zeroes are valid for both structures, which the call fills in. Only it reports the usage.
    unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
        if libc::syscall(libc::SYS_waitid, libc::P_PID, child, &raw mut info, options, &raw mut usage) != 0 {
            return Err(());
        }
        Ok((info.si_pid() != 0)
            .then(|| [usage.ru_utime, usage.ru_stime].iter().filter_map(from_timeval).sum()))
    }
}

/// The fields of a `stat` file from the state on. The name before it may hold anything.
fn fields(folder: &str) -> Vec<String> {
    let text = fs::read(format!("{folder}/stat")).unwrap_or_default();
    let after_name = text.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(after_name).split_whitespace().map(str::to_owned).collect()
}

/// The processor time of a process and its descendants so far, and whether all are asleep.
fn survey(root: pid_t) -> (Duration, bool) {
    let (mut ticks, mut are_asleep, mut unseen) = (0u32, true, vec![root.to_string()]);
    while let Some(process) = unseen.pop() {
        // Its user and system time, and those of the children that it has waited for.
        let times = fields(&format!("/proc/{process}")).into_iter().skip(11).take(4);
        ticks += times.filter_map(|time| time.parse::<u32>().ok()).sum::<u32>();
        for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
            let folder = thread.path().display().to_string();
            are_asleep &= fields(&folder).first().is_some_and(|state| state != "R");
            let children = fs::read_to_string(format!("{folder}/children")).unwrap_or_default();
            unseen.extend(children.split_whitespace().map(str::to_owned));
        }
    }
    (TICK * ticks, are_asleep)
}

impl Progress {
    /// Looks at a child, whose processor time is known if it has `ended`.
    pub(super) fn update(&mut self, child: pid_t, ended: Option<Duration>) {
        let (computed, is_asleep) = ended.map_or_else(|| survey(child), |computed| (computed, false));
        if let Some((since, was_asleep)) = self.look.replace((Instant::now(), is_asleep)) {
            self.slept += since.elapsed() * (u32::from(was_asleep) + u32::from(is_asleep)) / 2;
        }
        self.computed = computed;
    }

    /// Nothing is known of what the child does until the next look.
    pub(super) fn look_away(&mut self) {
        self.look = None;
    }
}
