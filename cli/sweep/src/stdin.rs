//! The sweep's standard input, which every point gets from its start.
//!
//! It is read only as far as points take it, so a pipe that never ends holds up no program that leaves it alone.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use maquette_process::is_readable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

const BLOCK: usize = 1 << 16;
/// How often a wait for input looks whether it is still wanted.
const GLANCE: Duration = Duration::from_millis(10);
/// What reading gives if the descriptor is only for writing, as `nohup` leaves it.
const UNREADABLE: i32 = 9;

/// How much of the input a run took.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Taken {
    bytes: u64,
    digest: String,
    /// Whether it may have seen that nothing follows.
    is_all: bool,
}

/// What has been read so far.
#[derive(Default)]
struct Spool {
    file: Option<File>,
    length: u64,
    has_ended: bool,
    /// Of the start, by its length.
    digests: BTreeMap<u64, String>,
}

/// By default it is empty.
#[derive(Default)]
pub(crate) struct Input {
    source: Option<File>,
    spool: Mutex<Spool>,
}

fn goes_on() -> bool {
    maquette_interruption::check().is_ok()
}

impl Input {
    pub(crate) fn of(source: File) -> Input {
        Input { source: Some(source), ..Input::default() }
    }

    /// A terminal counts as empty, since points run unattended.
    pub(crate) fn standard() -> Result<Input> {
        let source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(if source.is_terminal() { Input::default() } else { Input::of(source) })
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads from any offset up to the furthest so far. Gives nothing if the wait is no longer wanted.
    fn read_at(
        &self,
        buffer: &mut [u8],
        offset: u64,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Option<usize>> {
        let Some(mut source) = self.source.as_ref() else { return Ok(Some(0)) };
        loop {
            let mut spool = self.spool();
            if offset < spool.length || spool.has_ended {
                return spool.file.as_ref().map_or(Ok(0), |file| file.read_at(buffer, offset)).map(Some);
            } else if is_readable(source, Duration::ZERO) {
                let length = match source.read(buffer) {
                    Err(error) if error.raw_os_error() == Some(UNREADABLE) => 0,
                    length => length?,
                };
                if length > 0 {
                    let file = spool.file.take().map_or_else(tempfile::tempfile, Ok)?;
                    spool.file.insert(file).write_all_at(&buffer[..length], offset)?;
                }
                (spool.length, spool.has_ended) = (offset + length as u64, length == 0);
                return Ok(Some(length));
            }
            drop(spool);
            if !is_wanted() {
                return Ok(None);
            }
            is_readable(source, GLANCE);
        }
    }

    /// Writes up to `most` bytes from the start. Gives how many, and whether the input ended there.
    fn copy(&self, out: &mut dyn Write, most: u64, is_wanted: impl Fn() -> bool) -> io::Result<(u64, bool)> {
        let (mut buffer, mut copied) = (vec![0; BLOCK], 0);
        while copied < most && is_wanted() {
            let room = (most - copied).min(BLOCK as u64) as usize;
            match self.read_at(&mut buffer[..room], copied, &is_wanted)? {
                Some(length @ 1..) => {
                    out.write_all(&buffer[..length])?;
                    copied += length as u64;
                }
                end => return Ok((copied, end.is_some())),
            }
        }
        Ok((copied, false))
    }

    /// Whether more is still to come, and has not come yet.
    pub(crate) fn is_silent(&self) -> bool {
        self.read_at(&mut [0], 0, || false).is_ok_and(|found| found.is_none())
    }

    /// Writes all of it.
    pub(crate) fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.copy(out, u64::MAX, goes_on).map(drop)
    }

    /// That of the first so many bytes, or of all if there are fewer.
    fn digest(&self, bytes: u64) -> io::Result<String> {
        struct Digester(Xxh3);
        impl Write for Digester {
            fn write(&mut self, block: &[u8]) -> io::Result<usize> {
                self.0.update(block);
                Ok(block.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        if let Some(known) = self.spool().digests.get(&bytes) {
            return Ok(known.clone());
        }
        let mut digester = Digester(Xxh3::new());
        self.copy(&mut digester, bytes, goes_on)?;
        Ok(self.spool().digests.entry(bytes).or_insert(format!("{:032x}", digester.0.digest128())).clone())
    }

    /// Whether a run would take the same now. One that had no input may not have asked for any, so this
    /// waits for none on its account.
    pub(crate) fn still_gives(&self, taken: &Taken) -> bool {
        let ends = || self.read_at(&mut [0], taken.bytes, || taken.bytes > 0 && goes_on());
        self.digest(taken.bytes).is_ok_and(|digest| digest == taken.digest)
            && (!taken.is_all || ends().is_ok_and(|more| more == Some(0)))
    }

    /// Calls `run` with a pipe that carries the input. Also gives what was taken from it, if anything was.
    pub(crate) fn feed<T>(&self, run: impl FnOnce(Stdio) -> T) -> Result<(T, Option<Taken>)> {
        let ((mut reader, writer), is_running) = (io::pipe()?, AtomicBool::new(true));
        let theirs = reader.try_clone()?;
        let fill = |mut writer: PipeWriter| self.copy(&mut writer, u64::MAX, || is_running.load(Relaxed));
        let (result, left, given) = std::thread::scope(|scope| {
            let feeder = scope.spawn(|| fill(writer));
            let result = run(theirs.into());
            is_running.store(false, Relaxed);
            (result, io::copy(&mut reader, &mut io::sink()), feeder.join().expect("copying does not panic"))
        });
        let (left, (given, has_ended)) = (left?, given.context("cannot pass on standard input")?);
        let (bytes, is_all) = (given.saturating_sub(left), has_ended && left == 0);
        let taken = Taken { bytes, digest: self.digest(bytes)?, is_all };
        Ok((result, (bytes > 0 || is_all).then_some(taken)))
    }
}
