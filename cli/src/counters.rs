//! The `counters` command: what really counts on this machine, and why the rest does not.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::process::ExitCode;

use anyhow::{Result, bail};
use maquette_counters::{Availability, FAMILIES, Survey};

const EXAMPLES: &str = "Examples:
  maquette counters
  maquette counters L1_DCM      (whether it works here, and if not, why)
  maquette counters /threads";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Show only the events and paths whose names contain this, whether they work or not
    #[arg(value_name = "TEXT")]
    filter: Option<String>,
    /// Show every event that does not work, with the reason
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A kind of counter that `--print-counter` takes.
#[derive(serde::Serialize)]
struct Path {
    path: String,
    unit: &'static str,
    help: &'static str,
}

fn paths() -> impl Iterator<Item = Path> {
    let plain = |path: &str, help| Path { path: path.into(), unit: "", help };
    let families = maquette_smpi::counter_families().chain(FAMILIES);
    [plain("/papi{locality#*/worker-thread#*}/EVENT", "Any event above; `total` sums a rank's workers")]
        .into_iter()
        .chain(families.map(|family| Path { path: family.skeleton(), unit: family.unit, help: family.help }))
        .chain([
            plain(
                "/arithmetics/OP@PATH,PATH",
                "OP: add subtract multiply divide mean variance median min max count",
            ),
            plain("/statistics{PATH}/OP@INTERVAL,RESET", "OP: average stddev median min max"),
            plain("/statistics{PATH}/rolling_OP@INTERVAL,WINDOW,RESET", "The same, over the latest samples"),
        ])
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let filter = args.filter.as_deref().unwrap_or_default().to_lowercase();
    let wanted = |name: &str| name.to_lowercase().contains(&filter);
    let survey = Survey::take(wanted);
    let paths: Vec<Path> = paths().filter(|path| wanted(&path.path)).collect();
    if survey.events.is_empty() && paths.is_empty() {
        let near = maquette_text::nearest(&filter, maquette_counters::presets());
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        let obstacles: String =
            survey.obstacles.iter().map(|obstacle| format!("\n  note: {obstacle}")).collect();
        bail!("no event or path has `{filter}` in its name{hint}{obstacles}");
    }
    let text = if args.json {
        let mut all = serde_json::to_value(&survey)?;
        all["paths"] = serde_json::to_value(&paths)?;
        format!("{all:#}\n")
    } else {
        describe(&survey, &paths, args.all || args.filter.is_some())
    };
    maquette_session::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(survey: &Survey, paths: &[Path], in_full: bool) -> String {
    let mut out = String::new();
    let mut section = |title: &str, rows: Vec<(&str, String)>| {
        let width = rows.iter().map(|(name, _)| name.len()).max()?;
        writeln!(out, "{title}").ok()?;
        rows.iter().try_for_each(|(name, text)| writeln!(out, "  {name:width$}  {text}")).ok()?;
        writeln!(out).ok()
    };
    let listed = |keep: fn(&Availability) -> bool| {
        let events = survey.events.iter().filter(|event| keep(event));
        events.map(|event| (event.name.as_str(), event.description.clone())).collect()
    };
    section(
        "Emulated events (in code built with --counters, on any machine)",
        listed(|event| event.emulated),
    );
    let papi = survey.papi.as_deref().unwrap_or_default();
    section(
        &format!("Real events (each has just been started and read, through PAPI {papi})"),
        listed(|event| event.real),
    );

    let failed = survey.events.iter().filter_map(|event| Some((event.name.as_str(), event.reason.clone()?)));
    if in_full {
        section("Events that this machine cannot count", failed.collect());
    } else {
        let mut by_reason: BTreeMap<String, (&str, usize)> = BTreeMap::new();
        failed.for_each(|(name, reason)| by_reason.entry(reason).or_insert((name, 0)).1 += 1);
        let rows = by_reason
            .into_iter()
            .map(|(reason, (name, count))| (name, format!("and {} more: {reason}", count - 1)));
        section("Events that this machine cannot count (--all lists them)", rows.collect());
    }
    section("Why", survey.obstacles.iter().map(|obstacle| ("-", obstacle.clone())).collect());

    let unit = |path: &Path| if path.unit.is_empty() { String::new() } else { format!(" [{}]", path.unit) };
    let rows = paths.iter().map(|path| (path.path.as_str(), format!("{}{}", path.help, unit(path))));
    section("Paths for --print-counter", rows.collect());
    out.pop();
    out
}
