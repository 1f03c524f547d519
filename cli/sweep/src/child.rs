//! Runs one point as a child process, and saves what it came to.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use maquette_analysis::truth::Efficiency;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::plan::{Point, Setup};
use crate::store::{Measures, Store};

#[derive(Deserialize)]
struct Spread {
    mean: f64,
}

#[derive(Deserialize)]
struct Summary {
    failure: Option<String>,
    simulated_seconds: f64,
    compute_seconds: Spread,
    communication_seconds: Spread,
    waiting_seconds: Spread,
    messages: u64,
    bytes: u64,
    compute: String,
}

#[derive(Deserialize)]
struct Truth {
    efficiency: Efficiency,
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let file = File::open(path)
        .with_context(|| format!("it wrote no {}", path.file_name().unwrap_or_default().display()))?;
    Ok(serde_json::from_reader(BufReader::new(file))?)
}

/// Runs a command that dies with this thread. Returns how it ended, and its peak memory in bytes.
#[allow(unsafe_code)]
fn supervise(command: &mut Command) -> io::Result<(ExitStatus, u64)> {
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    let process = command.spawn()?.id() as libc::pid_t;
    // SAFETY: `rusage` holds only integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values, and nothing else waits for this child.
    while unsafe { libc::wait4(process, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))
}

/// Maquette's error near the end of a log, if there is one.
fn complaint(log: &Path) -> Option<String> {
    let (mut file, mut tail) = (File::open(log).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(1 << 16))).ok()?;
    file.read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).rsplit_once("maquette: error: ")?.1.lines().next()?.to_owned())
}

struct Attempt<'a> {
    setup: &'a Setup,
    point: &'a Point,
    store: &'a Store,
    peak: u64,
}

impl Attempt<'_> {
    /// Runs `maquette VERB`, with the point's options and then `rest`.
    fn simulate(&mut self, verb: &str, rest: impl FnOnce(&mut Command)) -> Result<Measures> {
        let Attempt { setup, point, store, .. } = *self;
        let scratch = store.scratch()?;
        let [summary, truth] = ["summary.json", "truth.json"].map(|name| scratch.path().join(name));
        let log = File::create(store.log(point))?;
        let mut command = Command::new(&setup.maquette);
        command.arg(verb).args(&point.options).arg("--summary").arg(&summary);
        if point.explained {
            command.arg("--truth").arg(&truth).arg("--profile").arg(store.profile(point));
        }
        rest(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log));
        let (status, peak) = supervise(&mut command).context("cannot start it")?;
        self.peak = self.peak.max(peak);
        if !status.success() {
            bail!(complaint(&store.log(point)).unwrap_or_else(|| format!("it ended with {status}")));
        }
        setup.inputs.check_unchanged()?;
        let summary: Summary = read(&summary)?;
        if let Some(failure) = summary.failure {
            bail!(failure);
        }
        Ok(Measures {
            seconds: summary.simulated_seconds,
            compute_seconds: summary.compute_seconds.mean,
            communication_seconds: summary.communication_seconds.mean,
            waiting_seconds: summary.waiting_seconds.mean,
            messages: summary.messages,
            bytes: summary.bytes,
            compute: summary.compute,
            replayed: verb == "replay",
            pop: point.explained.then(|| read::<Truth>(&truth)).transpose()?.map(|truth| truth.efficiency),
        })
    }

    fn live(&mut self) -> Result<Measures> {
        let Attempt { setup, point, .. } = *self;
        self.simulate("run", |command| {
            command.arg("--").arg(&setup.program).args(&point.arguments);
        })
    }
}

/// Returns the point's peak memory. A point that fails is saved as such, and is no error.
pub(crate) fn run(setup: &Setup, point: &Point, store: &Store) -> Result<u64> {
    let mut attempt = Attempt { setup, point, store, peak: 0 };
    let result = attempt.live();
    store.save(point, result.map_err(|error| format!("{error:#}")))?;
    Ok(attempt.peak)
}
