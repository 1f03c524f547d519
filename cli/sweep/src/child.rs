//! Runs one point as a child process, and reads what it came to.

use std::ffi::OsStr;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use maquette_process::{Confinement, Sights, supervise};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tempfile::TempDir;

use crate::family::Notices;
use crate::log::{self, Said};
use crate::plan::Setup;
use crate::point::Point;
use crate::reads::Reads;
use crate::store::{Measures, Store};

#[derive(Deserialize)]
struct Spread {
    mean: f64,
    max: f64,
}

#[derive(Deserialize)]
struct Measurement {
    uncertainty: f64,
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
    measurement: Option<Measurement>,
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
    /// What the last one wrote: a folder, and the parts of it for the working directory and for elsewhere.
    pub(crate) files: Option<(TempDir, [Option<PathBuf>; 2])>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(setup: &'a Setup, point: &'a Point, store: &'a Store) -> Attempt<'a> {
        Attempt { setup, point, store, peak: 0, reads: Reads::default(), files: None }
    }

    /// Runs a command to its end, and gives what it looked at.
    fn confine(&mut self, command: &mut Command) -> Result<(ExitStatus, Option<Sights>)> {
        let Attempt { setup, point, store, .. } = *self;
        let private = store.scratch()?;
        let own = ["scratch", "points", "programs"].map(|name| store.path(name));
        let exempt = [&setup.exempt[..], &own, &[store.log(point)]].concat();
        let mut confinement =
            setup.is_confined.then(|| Confinement::new(private.path(), exempt)).transpose()?;
        setup.surroundings.environment.impose(command);
        let (status, peak) = supervise(command, confinement.as_mut()).context("cannot run it")?;
        let (sights, parts) = confinement.map(Confinement::finish).unzip();
        (self.peak, self.files) = (self.peak.max(peak), parts.map(|parts| (private, parts)));
        Ok((status, sights))
    }

    /// Runs `maquette VERB`, with the point's options and then `rest`.
    fn simulate(
        &mut self,
        verb: &str,
        rest: impl FnOnce(&mut Command),
    ) -> Result<(Simulated, Option<Sights>)> {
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
        let (status, sights) = self.confine(&mut command)?;
        let Said { error, mut warnings } = log::read(&store.log(point));
        if !status.success() {
            bail!(error.unwrap_or_else(|| format!("it ended with {status}")));
        }
        // A replay notes what it assumes, which the sweep has checked.
        warnings.retain(|it| verb == "run" || it.starts_with("warning"));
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
            uncertainty: summary.measurement.map(|it| it.uncertainty),
            // A rank that waits may be waiting for another's computation.
            decisive_seconds: summary
                .compute_seconds
                .max
                .max(summary.compute_seconds.mean + summary.waiting_seconds.mean),
            warnings,
            files: None,
            pop: point.explained.then(|| read(&efficiency)).transpose()?,
        };
        // A rank's workers depend on its host's cores, and on who shares them.
        let has_workers = summary.tasks.is_some();
        let findings =
            summary.recording.map(|it| Findings { reads_host: it.reads_host || has_workers, ..it });
        Ok(((measures, findings), sights))
    }

    fn execute(&mut self, options: &[&OsStr]) -> Result<Simulated> {
        let Attempt { setup, point, .. } = *self;
        let (outcome, taken) = setup.surroundings.input.feed(|input| {
            self.simulate("run", |command| {
                command.stdin(input).args(options).arg("--").arg(&setup.program).args(&point.arguments);
            })
        })?;
        let (simulated, sights) = outcome?;
        self.reads = Reads::of(sights, taken, &setup.surroundings);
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
        Ok(replayed?.0.0)
    }
}
