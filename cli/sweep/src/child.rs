//! Runs one point as a child process, and reads what it came to.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use maquette_process::supervise;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::family::Notices;
use crate::plan::Setup;
use crate::point::Point;
use crate::reads::{self, Reads};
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
    recording: Option<Findings>,
    tasks: Option<IgnoredAny>,
}

/// What recording has shown of a program.
#[derive(Deserialize)]
pub(crate) struct Findings {
    dependences: Vec<String>,
    pub(crate) reads_clock: bool,
    reads_host: bool,
    rounds: bool,
    /// The same for runs that took the same path.
    pub(crate) path: String,
}

const PLACEMENT: &str = "placement";

impl Findings {
    pub(crate) fn is_timing_dependent(&self) -> bool {
        self.dependences.iter().any(|dependence| dependence != PLACEMENT)
    }

    pub(crate) fn notices(&self) -> Notices {
        Notices {
            layout: self.reads_host || self.dependences.iter().any(|it| it == PLACEMENT),
            rounding: self.rounds,
        }
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let file = File::open(path)
        .with_context(|| format!("it wrote no {}", path.file_name().unwrap_or_default().display()))?;
    Ok(serde_json::from_reader(BufReader::new(file))?)
}

/// Maquette's error near the end of a log, if there is one.
fn complaint(log: &Path) -> Option<String> {
    let (mut file, mut tail) = (File::open(log).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(1 << 16))).ok()?;
    file.read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).rsplit_once("maquette: error: ")?.1.lines().next()?.to_owned())
}

type Simulated = (Measures, Option<Findings>);

/// The children of one point.
pub(crate) struct Attempt<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) point: &'a Point,
    pub(crate) store: &'a Store,
    /// The most memory that one has taken, in bytes.
    pub(crate) peak: u64,
    /// What the program read, on the way to the last result.
    pub(crate) reads: Reads,
}

impl Attempt<'_> {
    /// Runs `maquette VERB`, with the point's options and then `rest`.
    fn simulate(&mut self, verb: &str, rest: impl FnOnce(&mut Command)) -> Result<Simulated> {
        let Attempt { setup, point, store, .. } = *self;
        maquette_interruption::check()?;
        let scratch = store.scratch()?;
        let [summary, efficiency] = ["summary.json", "efficiency.json"].map(|name| scratch.path().join(name));
        let log = File::create(store.log(point))?;
        let mut command = Command::new(&setup.maquette);
        command.arg(verb).args(&point.options).arg("--summary").arg(&summary);
        if point.explained {
            command.arg("--efficiency").arg(&efficiency).arg("--profile").arg(store.profile(point));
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
        let measures = Measures {
            seconds: summary.simulated_seconds,
            compute_seconds: summary.compute_seconds.mean,
            communication_seconds: summary.communication_seconds.mean,
            waiting_seconds: summary.waiting_seconds.mean,
            messages: summary.messages,
            bytes: summary.bytes,
            compute: summary.compute,
            replayed: verb == "replay",
            pop: point.explained.then(|| read(&efficiency)).transpose()?,
        };
        // A rank's workers depend on its host's cores, and on who shares them.
        let has_workers = summary.tasks.is_some();
        Ok((
            measures,
            summary.recording.map(|it| Findings { reads_host: it.reads_host || has_workers, ..it }),
        ))
    }

    fn execute(&mut self, options: &[&OsStr]) -> Result<Simulated> {
        let Attempt { setup, point, store, .. } = *self;
        let report = tempfile::NamedTempFile::new_in(store.path("scratch"))?;
        let simulated = self.simulate("run", |command| {
            command.env(reads::VARIABLE, report.path());
            command.args(options).arg("--").arg(&setup.program).args(&point.arguments);
        })?;
        self.reads = Reads::of(report.path(), &setup.surroundings);
        Ok(simulated)
    }

    pub(crate) fn live(&mut self) -> Result<Measures> {
        Ok(self.execute(&[])?.0)
    }

    pub(crate) fn record(&mut self, file: &Path, changes: &[String]) -> Result<Simulated> {
        let options = changes.iter().map(OsStr::new).chain([OsStr::new("--record"), file.as_os_str()]);
        self.execute(&options.collect::<Vec<_>>())
    }

    pub(crate) fn replay(&mut self, file: &Path) -> Result<Measures> {
        let replayed = self.simulate("replay", |command| {
            command.arg(file);
        });
        Ok(replayed?.0)
    }
}
