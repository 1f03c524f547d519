//! The `replay` command.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use maquette_analysis::{SourceFrame, Symbols};
use maquette_counters::{Compute, Program};
use maquette_import::{Otf2Trace, TiTrace};
use maquette_replay::{Part, Recording, Source, symbols};
use maquette_session::{Driver, Language, MOST_RANKS, Options, Session};
use maquette_sim_core::Span;

const EXAMPLES: &str = "Examples:
  maquette run -n 64 --record solver.rec ./solver
  maquette replay solver.rec --platform cluster.yaml --report report.html
  maquette replay solver.rec other.rec --start 0,0.25 --platform cluster.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What `run --record` wrote, the index of a time-independent trace, or an .otf2 file. Several share the platform, their ranks one after another
    #[arg(value_name = "RECORDING", required = true)]
    recordings: Vec<PathBuf>,
    /// When each recording starts, in seconds [default: all at 0]
    #[arg(long, value_name = "SECONDS,...", value_delimiter = ',', value_parser = seconds)]
    start: Vec<Span>,
    #[command(flatten)]
    options: Options,
}

fn seconds(text: &str) -> Result<Span, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=1e7).contains(seconds));
    seconds.map(Span::from_secs_f64).ok_or("give a number of seconds from 0 to 1e7, such as 0.25")
}

fn open(path: &Path) -> Result<Box<dyn Source>> {
    ensure!(
        Language::of(path).is_none() || !path.is_file() || Recording::is_one(path),
        "{} is source code, not a recording\nMake one with `maquette run --record FILE`.",
        path.display()
    );
    Ok(if Otf2Trace::is_named(path) {
        Box::new(Otf2Trace::open(path)?)
    } else if !Recording::is_one(path) && TiTrace::may_be_one(path) {
        Box::new(TiTrace::open(path)?)
    } else {
        Box::new(Recording::open(path)?)
    })
}

/// Fits the options to the recordings, and refuses those that need the program.
fn adapt(options: &mut Options, parts: &[Part]) -> Result<()> {
    let ranks: u64 = parts.iter().map(|part| u64::from(part.source.ranks())).sum();
    ensure!(ranks <= MOST_RANKS.into(), "there are {ranks} ranks, and the most that can run is {MOST_RANKS}");
    let asked = options.ranks.replace(ranks as u32);
    ensure!(asked.is_none_or(|asked| u64::from(asked) == ranks), "{ranks} ranks were recorded: leave out -n");
    ensure!(options.record.is_none(), "a replay cannot be recorded: leave out --record");
    let counters = &mut options.counters;
    let compute = counters.compute.take();
    let agrees = |part: &Part| part.source.compute().zip(compute).is_none_or(|(was, is)| was == is);
    ensure!(
        parts.iter().all(agrees) && counters.fit.is_none() && counters.save_fit.is_none(),
        "bursts are replayed as they were recorded: give --compute, --fit and --save-fit to `run`"
    );
    // Nothing runs that could be measured.
    counters.compute = Some(Compute::None);
    for Part { name, source, .. } in parts {
        if let Some(tasks) = source.particulars().and_then(|it| it.tasks.as_ref()) {
            options.tasks.default_to(tasks).context(name.clone())?;
        }
    }
    Ok(())
}

/// Has the recordings stand in for the program.
fn driver(parts: &[Part]) -> Driver {
    let particulars = || parts.iter().filter_map(|part| part.source.particulars());
    let counted = particulars().flat_map(|it| it.events.clone()).collect::<Vec<_>>().leak();
    let describe = |address| {
        let frames = symbols::frames(address).into_iter();
        frames.map(|(function, position)| SourceFrame { function, position }).collect()
    };
    Driver {
        describe_site: symbols::describe,
        symbols: Symbols { stack: symbols::stack, describe },
        has_tasks: particulars().any(|it| it.tasks.is_some()),
        program: Program::Replayed { counted, declares: particulars().any(|it| it.declares) },
        ..Driver::default()
    }
}

pub(crate) fn run(Args { recordings, mut start, mut options }: Args) -> Result<ExitCode> {
    crate::deadline::enforce(&mut options)?;
    let count = recordings.len();
    ensure!(start.is_empty() || start.len() == count, "--start needs {count} times, one for each recording");
    start.resize(count, Span::ZERO);
    let part = |(path, start): (&PathBuf, Span)| {
        Ok(Part { name: path.display().to_string(), source: open(path)?, start })
    };
    let parts = recordings.iter().zip(start).map(part).collect::<Result<Vec<_>>>()?;
    adapt(&mut options, &parts)?;
    options.subjects = recordings;
    let mut session = Session::prepare(&options, driver(&parts))?;
    session.replayed = parts.iter().find_map(|part| part.source.compute()).or(Some(Compute::Measured));
    session.machine = parts[0].source.machine();
    let job = &session.job;
    let note = |text: String| {
        if !options.quiet {
            maquette_session::say(&format!("maquette: note: {text}\n"));
        }
    };
    let mut shares = Vec::new();
    for Part { name, source, start } in &parts {
        source.assumptions().iter().for_each(|assumption| job.warn(format!("{name}: {assumption}")));
        if source.reads_clock() {
            note(format!("{name}: the program read the clock; it is assumed not to have acted on the time"));
        }
        shares.push((name.clone(), source.ranks(), *start));
    }
    maquette_interruption::Watch::for_good()?;
    let mut outcome = maquette_replay::replay(job, &session.meters, parts)?;
    let status = session.conclude(&mut outcome);
    let mut first = 0;
    for (name, ranks, start) in shares.into_iter().filter(|_| count > 1 && status == 0) {
        let end = (first..first + ranks).map(|rank| job.stats(rank).end.since_start()).max().unwrap_or(start);
        note(format!("{name}, as ranks {first} to {}, took {}", first + ranks - 1, end - start));
        first += ranks;
    }
    Ok(ExitCode::from(status as u8))
}
