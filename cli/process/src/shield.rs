//! Waiting for a child process, in a parent that must outlive a request to stop.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use maquette_interruption::{self as interruption, Interrupted, Watch};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, waitpid};
use signal_hook::SigId;
use signal_hook::low_level::{pipe, unregister};

/// While it lasts, requests to stop reach the child and do not end this process.
pub struct Shield {
    _watch: Watch,
    /// Has a byte to read after a request, or when a child has ended.
    bell: UnixStream,
    ringers: Vec<SigId>,
}

impl Shield {
    /// Raise it before the child is started.
    pub fn raise() -> io::Result<Shield> {
        let (_watch, (bell, rope)) = (Watch::begin()?, UnixStream::pair()?);
        let signals = interruption::heeded().chain([libc::SIGCHLD]);
        let ringers = signals.map(|signal| pipe::register(signal, rope.try_clone()?));
        Ok(Shield { _watch, bell, ringers: ringers.collect::<io::Result<_>>()? })
    }

    /// Runs a command to its end, and gives its status as a shell would.
    pub fn status(&mut self, command: &mut Command) -> io::Result<i32> {
        Ok(self.wait(Pid::from_child(&command.spawn()?), None)?.map_or(1, shell_status))
    }

    /// Runs a command to its end, and says whether it succeeded.
    pub fn run(&mut self, command: &mut Command) -> io::Result<Result<bool, Interrupted>> {
        let succeeded = self.status(command)? == 0;
        Ok(interruption::check().map(|()| succeeded))
    }

    /// Waits until the child ends or the time comes.
    pub fn wait(&mut self, child: Pid, until: Option<Instant>) -> io::Result<Option<WaitStatus>> {
        loop {
            if let Some((_, status)) = waitpid(Some(child), WaitOptions::NOHANG)? {
                return Ok(Some(status));
            }
            if let Some(signal) = interruption::take_private().and_then(Signal::from_named_raw) {
                kill_process(child, signal)?;
            }
            // The process may have inherited a mask that keeps the bell from ringing.
            let left = until.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                return Ok(None);
            }
            self.bell.set_read_timeout(Some(left.min(Duration::from_secs(1))))?;
            let _ = self.bell.read(&mut [0; 16]);
        }
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        self.ringers.drain(..).for_each(|ringer| _ = unregister(ringer));
    }
}

/// The exit status of a process, or 128 plus the signal that ended it.
pub fn shell_status(ended: WaitStatus) -> i32 {
    ended.exit_status().or(ended.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}
