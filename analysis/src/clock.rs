//! Times as files hold them.

use maquette_sim_core::Time;

/// Picoseconds since the start of the run.
pub(crate) fn picos(time: Time) -> u64 {
    time.since_start().as_picos()
}
