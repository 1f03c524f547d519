//! What a run's counters add to its summary.

use std::fmt;

use serde::Serialize;

use crate::tally::Tally;
use crate::workers::Workers;
use crate::{Compute, EventId, Marks, Measurement};

/// How many of a unit's ranks the text shows. The JSON has them all.
const SHOWN: usize = 64;

/// The counters' part of a summary.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Where the duration of bursts came from.
    pub compute: Compute,
    /// How far measured bursts were corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measurement: Option<Measurement>,
    /// The totals of each unit of `smpi/papi-events`.
    pub units: Vec<UnitTotals>,
    /// What the emulation could not count, and how a fit went.
    pub emulation: Option<maquette_emulation::Report>,
    /// Reasons to doubt a figure.
    pub notes: Vec<String>,
}

/// A unit's events, in the user's order, and their totals.
#[derive(Clone, Debug, Serialize)]
pub struct UnitTotals {
    /// The unit as the user wrote it.
    pub unit: String,
    /// Its events.
    pub events: Vec<EventTotal>,
    /// The workers that no more specific unit claimed.
    pub ranks: Vec<RankTotals>,
}

/// An event of a unit.
#[derive(Clone, Debug, Serialize)]
pub struct EventTotal {
    /// Its name.
    pub name: String,
    /// How its values were obtained.
    pub source: Marks,
    /// Its sum over the unit.
    pub total: u64,
}

/// A worker's totals.
#[derive(Clone, Debug, Serialize)]
pub struct RankTotals {
    /// The rank.
    pub rank: u32,
    /// The worker's number within the rank.
    pub worker: u32,
    /// One for each of the unit's events.
    pub values: Vec<u64>,
}

impl UnitTotals {
    pub(crate) fn new(
        unit: &str,
        ids: &[EventId],
        members: &[u32],
        tally: &Tally,
        workers: &Workers,
    ) -> UnitTotals {
        let event = |&id: &EventId| EventTotal {
            name: tally.event(id).name.clone(),
            source: members
                .iter()
                .map(|&member| tally.marks(id, member))
                .fold(tally.event(id).source.into(), Marks::and),
            total: members.iter().map(|&member| tally.total(id, member)).fold(0, u64::saturating_add),
        };
        let rank = |&member: &u32| {
            let (rank, worker) = workers.locate(member);
            let values = ids.iter().map(|&id| tally.total(id, member)).collect();
            RankTotals { rank, worker, values }
        };
        UnitTotals {
            unit: unit.into(),
            events: ids.iter().map(event).collect(),
            ranks: members.iter().map(rank).collect(),
        }
    }
}

impl fmt::Display for UnitTotals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranks.is_empty() {
            return writeln!(out, "counters of unit {}: more specific units took all its ranks", self.unit);
        }
        writeln!(out, "counters of unit {}", self.unit)?;
        let headings: Vec<String> =
            self.events.iter().map(|event| format!("{} ({})", event.name, event.source)).collect();
        let totals: Vec<String> = self.events.iter().map(|event| event.total.to_string()).collect();
        let mut row = |label: &str, cells: &[String]| {
            write!(out, "  {label:>11}")?;
            for ((cell, heading), total) in cells.iter().zip(&headings).zip(&totals) {
                write!(out, "  {cell:>0$}", heading.len().max(total.len()))?;
            }
            writeln!(out)
        };
        let by_worker = self.ranks.iter().any(|rank| rank.worker > 0);
        row(if by_worker { "rank/worker" } else { "rank" }, &headings)?;
        for RankTotals { rank, worker, values } in self.ranks.iter().take(SHOWN) {
            let label = if by_worker { format!("{rank}/{worker}") } else { rank.to_string() };
            row(&label, &values.iter().map(u64::to_string).collect::<Vec<_>>())?;
        }
        if self.ranks.len() > 1 {
            row("total", &totals)?;
        }
        match self.ranks.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(out, "  the total includes {more} more rows, which `--summary FILE` lists"),
        }
    }
}

/// Whole lines, or nothing if there is nothing to say.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.measurement.iter().try_for_each(|measurement| measurement.fmt(out))?;
        self.units.iter().try_for_each(|unit| unit.fmt(out))?;
        self.emulation.iter().try_for_each(|emulation| emulation.fmt(out))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "note: {note}"))
    }
}
