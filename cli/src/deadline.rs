//! `--max-host-time`. The command goes on in a child process, while this one only watches the clock,
//! so the limit holds whatever the child does: compile, loop, block in the kernel or mask its signals.

use std::time::{Duration, Instant};
use std::{fs, process};

use anyhow::{Context, Result};
use maquette_process::{Shield, shell_status};
use maquette_session::{Exceeded, Options, Output, TERMINATED, report, write_bare_summary};
use rustix::process::{self as system, Pid, Signal, WaitOptions, WaitStatus};

/// How long a run that is told to stop has for writing its outputs.
const GRACE: Duration = Duration::from_secs(5);

/// Returns at once if there is no limit, and otherwise only in the child.
pub(crate) fn enforce(options: &mut Options) -> Result<()> {
    let Some((allowed, exceeded)) = options.limits.start_clock() else { return Ok(()) };
    let deadline = Instant::now() + allowed;
    let summary = Output::claim_if(&options.summary)?;
    let parent = system::getpid();
    // Whatever the child leaves running becomes ours to end.
    system::set_child_subreaper(Some(parent))?;
    let mut shield = Shield::raise()?;
    let Some(child) = maquette_process::fork().context("cannot start a process")? else {
        drop(shield);
        maquette_interruption::check()?;
        // Whatever this command inherited, the child must heed its parent.
        maquette_interruption::obey(Signal::TERM.as_raw())?;
        system::set_parent_process_death_signal(Some(Signal::KILL))?;
        anyhow::ensure!(system::getppid() == Some(parent), "the process that keeps --max-host-time has gone");
        return Ok(());
    };
    let status = watch(child, &mut shield, deadline, || conclude(exceeded, summary));
    end_orphans();
    process::exit(status?)
}

/// Gives the child's exit status, or that of `overdue` if it was stopped and could not report so itself.
fn watch(child: Pid, shield: &mut Shield, deadline: Instant, overdue: impl FnOnce() -> i32) -> Result<i32> {
    if let Some(ended) = shield.wait(child, Some(deadline))? {
        return Ok(shell_status(ended));
    }
    system::kill_process(child, Signal::TERM)?;
    let ended = shield.wait(child, Some(deadline + GRACE))?;
    end_orphans();
    Ok(ended.and_then(WaitStatus::exit_status).filter(|&it| it != TERMINATED).unwrap_or_else(overdue))
}

fn conclude(exceeded: Exceeded, summary: Option<Output>) -> i32 {
    report(&exceeded);
    if let Some(Err(error)) = summary.map(|output| write_bare_summary(&output, exceeded)) {
        report(&error);
    }
    exceeded.status().into()
}

/// Ends this process's children, and then theirs, which it inherits.
fn end_orphans() {
    let me = process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let after_name = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        (after_name.split_whitespace().nth(1)? == me).then_some(pid)
    };
    while system::wait(WaitOptions::NOHANG).is_ok() {
        let children = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child);
        let killed: Vec<_> =
            children.filter(|&pid| system::kill_process(pid, Signal::KILL).is_ok()).collect();
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| _ = system::waitpid(Some(pid), WaitOptions::empty()));
    }
}
