//! Runs points on this machine's cores, within a budget of memory.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use maquette_interruption::{self as interruption, Interrupted, Watch};
use maquette_session::{available_memory, say};
use maquette_sim_core::Span;

use crate::plan::Setup;
use crate::point::Point;
use crate::reuse;
use crate::store::Store;

/// How often a request to stop is looked for.
const GLANCE: Duration = Duration::from_millis(50);

/// A signal has stopped the sweep.
#[derive(Debug)]
pub struct Resumable(pub Interrupted);

impl std::fmt::Display for Resumable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "{}\nFinished points are saved. To run the rest, give the same command, without --fresh.",
            self.0
        )
    }
}

impl std::error::Error for Resumable {}

/// The most memory that a point has taken, by ranks.
#[derive(Default)]
struct Peaks(BTreeMap<u32, u64>);

impl Peaks {
    /// Takes memory to grow in proportion to the ranks. Until one point has ended, nothing is known.
    fn estimate(&self, ranks: u32) -> Option<u64> {
        let (&known, &peak) = self.0.range(..=ranks).next_back().or(self.0.first_key_value())?;
        Some(peak.saturating_mul(ranks.max(known).into()) / u64::from(known))
    }

    fn fit<'a>(&self, mut points: impl Iterator<Item = &'a Point>, budget: u64) -> bool {
        points.try_fold(budget, |left, point| left.checked_sub(self.estimate(point.ranks)?)).is_some()
    }
}

/// A point may always run alone, so one that needs more than the budget still gets its turn.
pub(crate) fn run(
    setup: &Setup,
    points: &[Point],
    store: &Store,
    jobs: Option<u32>,
    memory: Option<u64>,
) -> Result<()> {
    let jobs = jobs
        .map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), |jobs| jobs as usize);
    let budget = memory.or_else(|| Some(available_memory()? / 5 * 4)).unwrap_or(0);
    let (mut waiting, mut running): (Vec<&Point>, Vec<&Point>) = (points.iter().collect(), Vec::new());
    let (mut peaks, start, (sender, receiver)) = (Peaks::default(), Instant::now(), mpsc::channel());
    let watch = Watch::begin()?;
    let outcome = std::thread::scope(|scope| {
        for done in 1..=points.len() {
            while running.len() < jobs {
                let awaited: Vec<_> =
                    running.iter().filter_map(|point| reuse::awaited(setup, point, store)).collect();
                let is_free = |point: &&Point| !awaited.iter().any(|family| point.kin.is_of(family));
                let Some(next) = waiting.iter().position(is_free) else { break };
                if !running.is_empty() && !peaks.fit(running.iter().copied().chain([waiting[next]]), budget) {
                    break;
                }
                let (point, sender) = (waiting.remove(next), sender.clone());
                running.push(point);
                scope.spawn(move || sender.send((point, reuse::run(setup, point, store))).ok());
            }
            let (point, peak) = loop {
                if interruption::check().is_err() {
                    maquette_process::end_supervised();
                }
                let Ok((point, peak)) = receiver.recv_timeout(GLANCE) else { continue };
                running.retain(|other| other.key != point.key);
                if interruption::check().is_ok() || running.is_empty() {
                    break (point, peak);
                }
            };
            interruption::check()?;
            let most = peaks.0.entry(point.ranks).or_default();
            *most = peak?.max(*most);
            let outcome = match store.load(point) {
                Ok(result) if result.replayed => {
                    format!("{} (replayed)", Span::from_secs_f64(result.seconds))
                }
                Ok(result) => Span::from_secs_f64(result.seconds).to_string(),
                Err(why) => format!("failed: {why}"),
            };
            let clock = match std::io::stderr().is_terminal() {
                true => format!(", {} s", start.elapsed().as_secs()),
                false => String::new(),
            };
            say(&format!("[{done}/{}{clock}] {}: {outcome}\n", points.len(), point.label));
        }
        Ok(())
    });
    drop(watch);
    interruption::check().map_err(Resumable)?;
    outcome
}
