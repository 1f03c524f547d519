//! Begins each line that a rank prints with a label, as `mpiexec -l` does.
//!
//! The standard outputs are then files in memory, so that nothing that writes to them is missed. Whenever
//! a rank is switched in or out, what has come since is passed on.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use super::{ANY_OWN, LOSS, OUTPUTS, duplicate, point};
use crate::start::prepared;

struct Output {
    index: usize,
    real: File,
    caught: File,
    /// How much of that has been passed on.
    passed: u64,
    /// The rank whose line is unfinished.
    writer: Option<u32>,
}

static LABELLED: OnceLock<(String, Mutex<[Output; 2]>)> = OnceLock::new();

/// Has each line begin with `pattern`, in which `%r` is the rank, `%h` its host, `%s` the stream and `%%` a
/// percent sign. Call it once, before the program is prepared.
pub fn label_output(pattern: &str) -> io::Result<()> {
    let owned = |descriptor| match descriptor {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        _ => Ok(unsafe { File::from_raw_fd(descriptor) }),
    };
    let [out, error] = OUTPUTS.map(|index| {
        // SAFETY: the name is a string.
        let caught = owned(unsafe { libc::memfd_create(c"output".as_ptr(), libc::MFD_CLOEXEC) })?;
        let caught =
            File::options().read(true).append(true).open(format!("/proc/self/fd/{}", caught.as_raw_fd()))?;
        io::Result::Ok(Output {
            index,
            real: owned(duplicate(index as i32))?,
            caught,
            passed: 0,
            writer: None,
        })
    });
    let outputs = [out?, error?];
    outputs.iter().for_each(|output| point(output.index, output.caught.as_raw_fd()));
    LABELLED.get_or_init(|| (pattern.to_owned(), Mutex::new(outputs)));
    ANY_OWN.store(true, Relaxed);
    Ok(())
}

pub(super) fn are_wanted() -> bool {
    LABELLED.get().is_some()
}

fn label(pattern: &str, rank: u32, index: usize) -> String {
    let expand = |part: &str| {
        let part = part.replace("%r", &rank.to_string()).replace("%s", ["stdout", "stderr"][index - 1]);
        if part.contains("%h") { part.replace("%h", &prepared().services.host_name(rank)) } else { part }
    };
    pattern.split("%%").map(expand).collect::<Vec<_>>().join("%")
}

impl Output {
    fn pass_on(&mut self, pattern: &str, rank: Option<u32>) -> io::Result<()> {
        let length = self.caught.metadata()?.len();
        // Opening `/dev/stdout` may have emptied it.
        self.passed = if length < self.passed { 0 } else { self.passed };
        if length == self.passed {
            return Ok(());
        }
        let (mut text, mut labelled) = (vec![0; (length - self.passed) as usize], Vec::new());
        self.caught.read_exact_at(&mut text, self.passed)?;
        self.passed = length;
        let (file, hole) = (self.caught.as_raw_fd(), libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE);
        // SAFETY: it frees the memory of what has been read.
        unsafe { libc::fallocate(file, hole, 0, length.cast_signed()) };
        let label = rank.map(|rank| label(pattern, rank, self.index)).unwrap_or_default();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            labelled.extend(label.bytes().filter(|_| self.writer != rank).chain(line.iter().copied()));
            self.writer = rank.filter(|_| !line.ends_with(b"\n"));
        }
        self.real.write_all(&labelled)
    }
}

/// Passes on what has been written since the last call, by a `rank` or else by the simulator.
pub(super) fn pass_on(rank: Option<u32>) {
    let Some((pattern, Ok(mut outputs))) = LABELLED.get().map(|it| (&it.0, it.1.try_lock())) else { return };
    for output in outputs.iter_mut() {
        if let (Err(error), 1) = (output.pass_on(pattern, rank), output.index) {
            LOSS.store(error.raw_os_error().unwrap_or(libc::EIO), Relaxed);
        }
    }
}

/// Gives the process its real outputs back.
pub(crate) fn finish() {
    pass_on(None);
    if let Some(Ok(outputs)) = LABELLED.get().map(|it| it.1.try_lock()) {
        outputs.iter().for_each(|output| point(output.index, output.real.as_raw_fd()));
    }
}
