//! `--otf2`, `--perfetto` and `--paje`, and the options that limit and degrade them.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use maquette_analysis::PerWorker;
use maquette_analysis::trace::{
    Degradation, Format, GoogleJson, Located, Otf2, Paje, Perfetto, Scope, Stacks, Trace,
};
use maquette_sim_core::Span;
use maquette_text::{Fraction, Seconds};
use serde::{Deserialize, Serialize};

use super::{Bench, Finisher, Products};
use crate::draft::spool_and_folder;
use crate::output::{cannot_write, tell_of_partial};

/// An OTF2 archive has two files for each rank.
const MOST_OTF2_RANKS: usize = 200_000;
/// What an archive consists of: a folder, the definitions, and the file that readers open.
const ARCHIVE: [&str; 3] = ["traces", "traces.def", "traces.otf2"];

/// Starts a trace in a file of this name.
type Start = fn(fs::File, &Path) -> Box<dyn Format>;

/// Declares the option of each format that is one file.
macro_rules! formats {
    ($($(#[$help:meta])* $option:ident => $start:expr,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
        #[serde(default)]
        struct Files {
            $($(#[$help])* #[arg(long, value_name = "FILE")] $option: Option<PathBuf>,)*
        }

        impl Files {
            fn wanted(&self) -> impl Iterator<Item = (&PathBuf, Start)> {
                [$(self.$option.as_ref().zip(Some::<Start>($start))),*].into_iter().flatten()
            }
        }
    };
}

formats! {
    /// Write a Perfetto trace; Google trace JSON if the name ends in .json
    perfetto => |file, name| if is_json(name) { Box::new(GoogleJson::new(file)) } else { Box::new(Perfetto::new(file)) },
    /// Write a Paje trace
    paje => |file, _| Box::new(Paje::new(file)),
}

fn is_json(name: &Path) -> bool {
    name.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
}

/// Which traces to write, of what, and how faithfully.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Traces")]
#[serde(default)]
pub struct TraceOptions {
    /// Write an OTF2 archive, DIR/traces.otf2
    #[arg(long, value_name = "DIR")]
    otf2: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    files: Files,
    /// Trace only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS", value_delimiter = ',', value_parser = parse_ranks)]
    trace_ranks: Vec<RangeInclusive<u32>>,
    /// Trace only from this simulated time, such as 20ms
    #[arg(long, value_name = "TIME")]
    trace_from: Option<Seconds>,
    /// Trace only until this simulated time
    #[arg(long, value_name = "TIME")]
    trace_until: Option<Seconds>,
    /// Show the messages inside blocking collectives too, except in OTF2
    #[arg(long)]
    trace_internals: bool,
    /// In the trace, put each rank's clock ahead by a random time up to this
    #[arg(long, value_name = "TIME")]
    clock_offset: Option<Seconds>,
    /// In the trace, make each rank's clock fast or slow by up to this, such as 0.01%
    #[arg(long, value_name = "SHARE")]
    clock_drift: Option<Fraction>,
    /// In the trace, make each record delay its worker's later ones by this
    #[arg(long, value_name = "TIME")]
    probe_overhead: Option<Seconds>,
    /// In the trace, show only what a sampler with this period would see
    #[arg(long, value_name = "TIME")]
    sampling_period: Option<Seconds>,
    /// In the trace, let counters miss this share of bursts, and scale up the rest
    #[arg(long, value_name = "SHARE")]
    multiplexing: Option<Fraction>,
    /// In the trace, lose this share of calls and regions
    #[arg(long, value_name = "SHARE")]
    event_loss: Option<Fraction>,
}

fn parse_ranks(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    maquette_text::range(text)
        .filter(|range| !range.is_empty())
        .ok_or("give ranks and rising ranges, such as 0-3,8")
}

fn span(time: Option<Seconds>) -> Span {
    time.map_or(Span::ZERO, Seconds::span)
}

fn share(fraction: Option<Fraction>, option: &str) -> Result<f64> {
    let share = fraction.map_or(0.0, |fraction| fraction.0);
    ensure!(share < 1.0, "{option} must be below 100%");
    Ok(share)
}

impl TraceOptions {
    fn scope(&self, size: u32) -> Result<Scope> {
        let ranks = if self.trace_ranks.is_empty() { vec![0..=size - 1] } else { self.trace_ranks.clone() };
        if let Some(range) = ranks.iter().find(|range| *range.end() >= size) {
            bail!("--trace-ranks names rank {}, but the last is {}", range.end(), size - 1);
        }
        let window = span(self.trace_from)..=self.trace_until.map_or(Span::FOREVER, Seconds::span);
        ensure!(window.start() < window.end(), "--trace-until must be later than --trace-from");
        Ok(Scope { ranks, window, internals: self.trace_internals })
    }

    fn degradation(&self) -> Result<Degradation> {
        Ok(Degradation {
            offset: span(self.clock_offset),
            drift: share(self.clock_drift, "--clock-drift")?,
            overhead: span(self.probe_overhead),
            sampling: span(self.sampling_period),
            multiplexing: share(self.multiplexing, "--multiplexing")?,
            loss: share(self.event_loss, "--event-loss")?,
        })
    }
}

/// Puts a finished trace in its place.
type Commit = Box<dyn FnOnce() -> std::io::Result<()>>;

fn check_replaceable(folder: &Path) -> std::io::Result<()> {
    let is_ours = |file: &Path| file.extension().is_some_and(|end| end == "evt" || end == "def");
    let events = folder.join(ARCHIVE[0]);
    let replaceable = fs::read_dir(&events)
        .map_or(!events.exists(), |mut files| files.all(|file| file.is_ok_and(|file| is_ours(&file.path()))));
    let refusal = || format!("{} is in the way, and is not an earlier trace", events.display());
    if replaceable { Ok(()) } else { Err(std::io::Error::other(refusal())) }
}

/// The archive is made in a hidden folder, and replaces an earlier one only when whole.
fn archive(
    name: &Path,
    bench: &Bench<'_>,
    scope: &Scope,
    stacks: Rc<Stacks>,
) -> Result<(Box<dyn Format>, Commit)> {
    let (job, outputs, name) = (bench.job, bench.outputs.clone(), name.to_owned());
    let traced = (0..job.size()).filter(|rank| scope.ranks.iter().any(|range| range.contains(rank)));
    let ranks: Vec<_> =
        traced.map(|rank| (rank, job.platform().topology.host_name(job.host(rank)))).collect();
    ensure!(
        ranks.len() <= MOST_OTF2_RANKS,
        "OTF2 takes {MOST_OTF2_RANKS} ranks at most: choose some with --trace-ranks"
    );
    Otf2::check_installed()?;
    let folder = std::path::absolute(&name)?;
    check_replaceable(&folder)?;
    let (spool, draft) = spool_and_folder(&folder)?;
    let format = Otf2::new(draft.path().to_owned(), spool, ranks, stacks);
    let commit = move || {
        let spares = outputs.are_partial() && folder.join(ARCHIVE[2]).exists();
        let folder = if spares { folder.join("partial") } else { folder };
        check_replaceable(&folder)?;
        fs::create_dir_all(&folder)?;
        if folder.join(ARCHIVE[0]).exists() {
            fs::rename(folder.join(ARCHIVE[0]), draft.path().join("earlier"))?;
        }
        ARCHIVE.iter().try_for_each(|part| fs::rename(draft.path().join(part), folder.join(part)))?;
        if spares {
            tell_of_partial(&name, &folder);
        }
        Ok(())
    };
    Ok((Box::new(format), Box::new(commit)))
}

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let options = &options.traces;
    if options.otf2.is_none() && options.files.wanted().next().is_none() {
        ensure!(
            *options == TraceOptions::default(),
            "there is no trace to limit or degrade: add --otf2, --perfetto or --paje"
        );
        return Ok(None);
    }
    let (scope, degradation) = (options.scope(bench.job.size())?, options.degradation()?);
    let is_skewed = [degradation.offset, degradation.overhead] != [Span::ZERO; 2] || degradation.drift > 0.0;
    let mut outputs = Vec::new();
    for (name, start) in options.files.wanted() {
        let (file, commit) = bench.outputs.claim(name)?.open()?;
        let format = start(file, name);
        ensure!(
            !(is_skewed && format.has_one_clock()),
            "the format of {} has one clock for all ranks: for offsets, drift or overhead, use --otf2 or --perfetto",
            name.display()
        );
        outputs.push((name.clone(), (format, Box::new(commit) as Commit)));
    }
    let stacks = options.otf2.is_some().then(|| Stacks::new(bench.symbols));
    if let Some((name, stacks)) = options.otf2.as_ref().zip(stacks.clone()) {
        outputs
            .push((name.clone(), archive(name, bench, &scope, stacks).with_context(|| cannot_write(name))?));
    }
    let (formats, places): (Vec<_>, Vec<_>) =
        outputs.into_iter().map(|(name, (format, commit))| (format, (name, commit))).unzip();
    let trace = Trace::new(formats, scope, degradation, bench.job.settings().seed);
    let trace = bench.attach(Located::new(PerWorker::new(trace), stacks));
    bench.watch(&trace, |trace| trace.tool.tool.has_failed());
    Ok(Some(Box::new(move |_, outcome| {
        let written = trace.try_borrow_mut()?.tool.tool.finish(outcome.end).into_iter().zip(places);
        // One that fails does not cost the others.
        let results: Vec<_> = written
            .map(|(result, (name, commit))| {
                result.and_then(|()| commit()).with_context(|| cannot_write(&name))
            })
            .collect();
        results.into_iter().collect()
    })))
}
