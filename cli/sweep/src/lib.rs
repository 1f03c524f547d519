//! Scaling studies. A study becomes a plan of points; each point runs as a child process, here or
//! under Slurm, and leaves a file; the answers are worked out from those files alone.

#![forbid(unsafe_code)]

mod answers;
mod child;
mod environment;
mod exports;
mod family;
mod formula;
mod inputs;
mod log;
mod options;
mod page;
mod plan;
mod plot;
mod point;
mod pool;
mod probes;
mod reads;
mod reuse;
mod slurm;
mod statistics;
mod stdin;
mod store;
mod study;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use maquette_session::{print, say};
use maquette_text::Bytes;

use crate::answers::Answers;
pub use crate::plan::Builder;
pub use crate::pool::Resumable;
use crate::store::Store;
use crate::study::Study;

/// Of those that are printed.
const MOST_WARNINGS: usize = 20;

const EXAMPLES: &str = "Examples:
  maquette sweep -n 1..64 --vary cluster.bandwidth=10Gbps,100Gbps ./solver input.dat
  maquette sweep -n 8..512 --scaling weak --seeds 5 ./solver --cells '{1000 * ranks}'
  maquette sweep -n 1..64 --option=--max-host-time=60s solver.c    (with an option of `run`)
  maquette sweep --study study.yaml --slurm --sbatch=--partition=short";

/// The command line of `maquette sweep`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    study: study::Flags,
    /// The folder for results and answers
    #[arg(short, long, value_name = "FOLDER", default_value = "sweep")]
    output: PathBuf,
    /// How many points to run at once [default: one for each core; under Slurm, no limit]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    jobs: Option<u32>,
    /// The memory for all running points, such as 16GiB [default: 80% of what is available]
    #[arg(long, value_name = "SIZE", conflicts_with = "slurm")]
    memory: Option<Bytes>,
    /// Run every point again, whatever is saved
    #[arg(long)]
    fresh: bool,
    /// Print each point's command, and run none
    #[arg(long)]
    dry_run: bool,
    /// Run the points as a Slurm job array, and wait for it
    #[arg(long)]
    slurm: bool,
    /// An option for sbatch, such as --sbatch=--time=30
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// The most tasks in the job array; fewer are tried if Slurm refuses so many
    #[arg(long, value_name = "N", requires = "slurm", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    array_size: u32,
    /// Run one task of a job array
    #[arg(long, hide = true, value_name = "FILE")]
    array_task: Option<PathBuf>,
}

/// Runs a study and prints its table. A failed point is an error, once the others have run.
/// Points share Maquette's `cache`.
pub fn run(args: Args, build: Builder<'_>, cache: &Path) -> Result<()> {
    let cache = cache.canonicalize()?;
    if let Some(file) = &args.array_task {
        return slurm::run_task(file, cache);
    }
    let study = Study::new(args.study)?;
    let store = Store::create(&args.output)?;
    let _lock = store.lock()?;
    let mut plan = plan::make(&study, &store, build)?;
    plan.setup.exempt.push(cache);
    if args.dry_run {
        return Ok(print(
            &plan.points.iter().map(|point| plan.setup.shown(point) + "\n").collect::<String>(),
        )?);
    }
    slurm::await_earlier(&store)?;
    if args.fresh {
        plan.points
            .iter()
            .try_for_each(|point| store.forget(point).and_then(|()| reuse::forget(point, &store)))?;
    }
    let stale = plan.stale(&store);
    if let Some((_, why)) = stale.first() {
        say(&format!("maquette: {} saved results cannot be used: {why}\n", stale.len()));
    }
    stale.iter().try_for_each(|(point, _)| store.forget(point))?;
    let missing = plan.missing(&store);
    let points = maquette_text::counted(plan.points.len() as u64, "point");
    say(&format!("maquette: {points}, {} to run\n", missing.len()));
    match args.slurm {
        _ if missing.is_empty() => {}
        true => slurm::submit(&plan.setup, &missing, &store, args.jobs, args.array_size, &args.sbatch)?,
        false => pool::run(&plan.setup, &missing, &store, args.jobs, args.memory.map(Bytes::count))?,
    }
    if let Some((_, why)) = plan.stale(&store).first() {
        say(&format!("maquette: warning: points may not have had the same input: {why}\n"));
    }
    let answers = Answers::of(&study, &plan, &store);
    print(&table::text(&answers))?;
    exports::write(&answers, &store).context("the points are saved, but not the answers")?;
    for warning in answers.warnings.iter().take(MOST_WARNINGS) {
        say(&format!("maquette: {warning}\n"));
    }
    if answers.warnings.len() > MOST_WARNINGS {
        say("maquette: the report has more warnings\n");
    }
    if answers.has_files() {
        say(&format!(
            "maquette: the files that the points wrote are in {}\n",
            args.output.join("files").display()
        ));
    }
    say(&format!("maquette: the report is {}\n", args.output.join("report.html").display()));
    let failed = answers.failures.len();
    ensure!(
        failed == 0,
        "{failed} of {} points failed\nTheir output is in {}. The same command tries them again.",
        plan.points.len(),
        args.output.join("logs").display()
    );
    Ok(())
}
