//! Decides whether a point runs the program or replays an earlier run of it.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::child::Attempt;
use crate::family::{Family, Notices};
use crate::plan::Setup;
use crate::point::Point;
use crate::reads::Reads;
use crate::store::{Measures, Store};
use crate::study::Replay;
use crate::{options, probes};

/// What is known of a family's recording.
#[derive(Serialize, Deserialize)]
enum Verdict {
    /// It cannot be made, or holds only for its own timing.
    Unusable,
    /// The program read the clock, perhaps only to report the time.
    Doubtful { path: String, seconds: f64, uncertainty: Option<f64> },
    /// It holds for runs of up to so many seconds, whose computation is as uncertain as its own.
    Valid { up_to: f64, uncertainty: Option<f64> },
}

fn notices_file(point: &Point) -> String {
    format!("recordings/{}.notices.json", point.kin.run)
}

fn notices(point: &Point, store: &Store) -> Notices {
    store.read(&notices_file(point)).unwrap_or_default()
}

/// The family that a point is in, as far as recordings have shown.
fn family<'a>(point: &'a Point, store: &Store) -> &'a Family {
    point.kin.family(notices(point, store))
}

fn recording(family: &Family, store: &Store) -> PathBuf {
    store.path(&format!("recordings/{}.rec", family.name))
}

fn verdict_file(family: &Family) -> String {
    format!("recordings/{}.json", family.name)
}

/// The verdict and what the program read, unless that has changed or the recording has been deleted.
fn verdict(setup: &Setup, family: &Family, store: &Store) -> Option<(Verdict, Reads)> {
    store.read::<(Verdict, Reads)>(&verdict_file(family)).filter(|(verdict, reads)| {
        let is_there = matches!(verdict, Verdict::Unusable) || recording(family, store).exists();
        is_there && reads.change(&setup.surroundings).is_none()
    })
}

fn decide(family: &Family, store: &Store, verdict: &Verdict, reads: &Reads) -> Result<()> {
    if let Verdict::Unusable = verdict {
        store.remove(&recording(family, store))?;
    }
    store.write(&verdict_file(family), |file| Ok(serde_json::to_writer(file, &(verdict, reads))?))
}

pub(crate) fn forget(point: &Point, store: &Store) -> Result<()> {
    store.remove(&store.path(&verdict_file(family(point, store))))
}

/// The family whose points should wait for this running point's recording, or for its check.
pub(crate) fn awaited<'a>(setup: &Setup, point: &'a Point, store: &Store) -> Option<&'a Family> {
    Some(family(point, store)).filter(|family| match verdict(setup, family, store) {
        None => family.size > 1,
        Some((Verdict::Doubtful { .. }, _)) => is_checked(family),
        _ => false,
    })
}

/// With only one other point, the check would cost as much as it saves.
fn is_checked(family: &Family) -> bool {
    family.size > 2
}

fn record(attempt: &mut Attempt<'_>) -> Result<Measures> {
    let Attempt { setup, point, store, .. } = *attempt;
    let scratch = store.scratch()?;
    let file = scratch.path().join("run.rec");
    let Ok((measures, Some(found))) = attempt.record(&file, &[]) else {
        let measures = attempt.live();
        return decide(family(point, store), store, &Verdict::Unusable, &attempt.reads).and(measures);
    };
    let notices = notices(point, store).with(found.notices());
    let family = point.kin.family(notices);
    let verdict = match found.reads_clock && setup.replay != Replay::Trusted {
        _ if found.is_timing_dependent() => Verdict::Unusable,
        true => Verdict::Doubtful {
            path: found.path,
            seconds: measures.seconds,
            uncertainty: measures.uncertainty,
        },
        false => Verdict::Valid { up_to: f64::MAX, uncertainty: measures.uncertainty },
    };
    // An older verdict must never be found beside this recording.
    store.remove(&store.path(&verdict_file(family)))?;
    std::fs::rename(file, recording(family, store))?;
    decide(family, store, &verdict, &attempt.reads)?;
    store.write(&notices_file(point), |file| Ok(serde_json::to_writer(file, &notices)?))?;
    Ok(measures)
}

/// Runs the program on a slow and erratic machine. If it takes the same path, it did not act on the time.
fn confirm(attempt: &Attempt<'_>, path: &str, seconds: f64, uncertainty: Option<f64>) -> Result<Verdict> {
    let Attempt { setup, point, store, .. } = *attempt;
    let erratic = probes::erratic(&options::source(&point.options)?, point.ranks)?;
    let scratch = store.scratch()?;
    let point = &Point { explained: false, ..point.clone() };
    let mut check = Attempt::new(setup, point, store);
    Ok(match check.record(&scratch.path().join("slow.rec"), &erratic) {
        Ok((slow, Some(found)))
            if !found.is_timing_dependent() && found.path == path && slow.seconds > 2.0 * seconds =>
        {
            Verdict::Valid { up_to: slow.seconds, uncertainty }
        }
        _ => Verdict::Unusable,
    })
}

fn measure(attempt: &mut Attempt<'_>) -> Result<Measures> {
    let Attempt { setup, point, store, .. } = *attempt;
    let family = family(point, store);
    match verdict(setup, family, store) {
        None if family.size > 1 => record(attempt),
        Some((Verdict::Doubtful { path, seconds, uncertainty }, reads)) if is_checked(family) => {
            decide(family, store, &confirm(attempt, &path, seconds, uncertainty)?, &reads)?;
            measure(attempt)
        }
        Some((Verdict::Valid { up_to, uncertainty }, reads)) => {
            match attempt.replay(&recording(family, store)) {
                Ok(measures) if measures.seconds <= up_to => {
                    attempt.reads = reads;
                    Ok(Measures { uncertainty, ..measures })
                }
                _ => attempt.live(),
            }
        }
        _ => attempt.live(),
    }
}

/// Returns the point's peak memory. A point that fails is saved as such, and is no error.
pub(crate) fn run(setup: &Setup, point: &Point, store: &Store) -> Result<u64> {
    let mut attempt = Attempt::new(setup, point, store);
    let result = measure(&mut attempt);
    maquette_interruption::check()?;
    let files = attempt.files.as_ref().map(|(_, parts)| store.keep(point, parts)).transpose()?.flatten();
    let result = result.map(|measures| Measures { files, ..measures });
    store.save(point, result.map_err(|error| format!("{error:#}")), attempt.reads)?;
    Ok(attempt.peak)
}
