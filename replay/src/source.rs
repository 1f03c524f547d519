//! Where a replay gets its actions.

use anyhow::Result;
use maquette_counters::{Compute, Machine, Meters};
use maquette_smpi::Rank;

use crate::{Action, Particulars};

/// The actions of each rank of one program, such as a recording or another tool's trace.
pub trait Source {
    /// How many ranks there are. It is at least one.
    fn ranks(&self) -> u32;

    /// A rank's next action, or nothing at its end. Ranks ask in any order. An error should say
    /// where in which file it is.
    fn next(&mut self, rank: u32) -> Result<Option<Action>>;

    /// Hears the result of the [`Action::Test`] that `rank` was given last.
    fn tested(&mut self, _rank: u32, _complete: bool) {}

    /// By how much to multiply the bursts of `rank`, when `player` plays it.
    fn pace(&self, _rank: u32, _player: &Rank, _meters: &Meters) -> Result<f64> {
        Ok(1.0)
    }

    /// Where the lengths of its bursts came from, if it has any.
    fn compute(&self) -> Option<Compute> {
        None
    }

    /// The machine on which its bursts were measured.
    fn machine(&self) -> Machine {
        Machine::Unknown
    }

    /// Whether it tells enough for the library's reductions, packing and copies to take time, and wants them to.
    fn has_chores(&self) -> bool {
        false
    }

    /// What a recording knows of its program.
    fn particulars(&self) -> Option<&Particulars> {
        None
    }

    /// Whether the program learnt the time, and so may have acted on it.
    fn reads_clock(&self) -> bool {
        false
    }

    /// What a replay takes for granted, as sentences for the user.
    fn assumptions(&self) -> Vec<String> {
        Vec::new()
    }
}
