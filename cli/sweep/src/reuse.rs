//! Decides whether a point runs the program or replays an earlier run of it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::child::{Attempt, Findings};
use crate::plan::{self, Point};
use crate::probes;
use crate::store::{Measures, Store};
use crate::study::Replay;

/// What is known of a run's recording.
#[derive(Serialize, Deserialize)]
enum Verdict {
    /// It cannot be made, or holds only for its own timing.
    Unusable,
    /// The program read the clock, perhaps only to report the time.
    Doubtful { path: String, seconds: f64 },
    /// It holds for runs of up to so many seconds.
    Valid { up_to: f64 },
}

fn recording(point: &Point, store: &Store) -> PathBuf {
    store.path(&format!("recordings/{}.rec", point.run))
}

fn verdict_file(point: &Point) -> String {
    format!("recordings/{}.json", point.run)
}

fn verdict(point: &Point, store: &Store) -> Option<Verdict> {
    serde_json::from_slice(&std::fs::read(store.path(&verdict_file(point))).ok()?).ok()
}

fn decide(point: &Point, store: &Store, verdict: &Verdict) -> Result<()> {
    if let Verdict::Unusable = verdict {
        store.remove(&recording(point, store))?;
    }
    store.write(&verdict_file(point), |file| Ok(serde_json::to_writer(file, verdict)?))
}

pub(crate) fn forget(point: &Point, store: &Store) -> Result<()> {
    store.remove(&store.path(&verdict_file(point)))
}

/// Whether other points of the same run should wait for this one's recording.
pub(crate) fn is_awaited(point: &Point, store: &Store) -> bool {
    point.sharers > 1 && matches!(verdict(point, store), None | Some(Verdict::Doubtful { .. }))
}

fn record(attempt: &mut Attempt<'_>) -> Result<Measures> {
    let Attempt { setup, point, store, .. } = *attempt;
    let Ok((measures, Some(findings))) = attempt.record(&recording(point, store), &[]) else {
        decide(point, store, &Verdict::Unusable)?;
        return attempt.live();
    };
    let verdict = match findings {
        Findings { timing_dependent: true, .. } => Verdict::Unusable,
        Findings { reads_clock: true, path, .. } if setup.replay != Replay::Trusted => {
            Verdict::Doubtful { path, seconds: measures.seconds }
        }
        _ => Verdict::Valid { up_to: f64::MAX },
    };
    decide(point, store, &verdict).map(|()| measures)
}

/// Runs the program on a much slower machine. If it takes the same path, it did not act on the time.
fn confirm(attempt: &Attempt<'_>, path: &str, seconds: f64) -> Result<Verdict> {
    let point = Point { explained: false, ..attempt.point.clone() };
    let slower = probes::slower(&plan::source(&point.options)?, point.ranks)?;
    let scratch = attempt.store.scratch()?;
    Ok(match (Attempt { point: &point, ..*attempt }).record(&scratch.path().join("slow.rec"), &slower) {
        Ok((slow, Some(found)))
            if !found.timing_dependent && found.path == path && slow.seconds > 2.0 * seconds =>
        {
            Verdict::Valid { up_to: slow.seconds }
        }
        _ => Verdict::Unusable,
    })
}

fn measure(attempt: &mut Attempt<'_>) -> Result<Measures> {
    let Attempt { point, store, .. } = *attempt;
    match verdict(point, store) {
        None if point.sharers > 1 => record(attempt),
        // A recording has no stacks, and so no call paths.
        _ if point.explained => attempt.live(),
        // With only one other point, the check would cost as much as it saves.
        Some(Verdict::Doubtful { path, seconds }) if point.sharers > 2 => {
            decide(point, store, &confirm(attempt, &path, seconds)?)?;
            measure(attempt)
        }
        Some(Verdict::Valid { up_to }) => match attempt.replay(&recording(point, store)) {
            Ok(measures) if measures.seconds <= up_to => Ok(measures),
            _ => attempt.live(),
        },
        _ => attempt.live(),
    }
}

/// Returns the point's peak memory. A point that fails is saved as such, and is no error.
pub(crate) fn run(setup: &plan::Setup, point: &Point, store: &Store) -> Result<u64> {
    let mut attempt = Attempt { setup, point, store, peak: 0 };
    let result = measure(&mut attempt);
    store.save(point, result.map_err(|error| format!("{error:#}")))?;
    Ok(attempt.peak)
}
