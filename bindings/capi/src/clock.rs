//! The clock (MPI 3.1, section 8.6). The C library's clocks read the same one.

use std::time::Duration;

use maquette_smpi::action::Action;

use crate::prelude::*;
use crate::run::Runtime;

/// The time since the start.
pub(crate) fn read(me: &Caller) -> Duration {
    me.record(|| Action::Clock);
    Duration::from_nanos(me.perform(me.rank().read_clock()).since_start().as_nanos())
}

/// The loader serves other threads and ends loops that spin. Its reading is in whole nanoseconds, so
/// the picoseconds are put back.
pub(crate) fn mpi_wtime() -> f64 {
    let reading = maquette_loader::read_clock().as_secs_f64();
    let Some(me) = Runtime::current_caller() else { return reading };
    crate::entry::preset_call_site(0);
    reading.max(me.rank().now().as_secs_f64() - me.rank().job().model().wtime.as_secs_f64())
}

pub(crate) fn mpi_wtick(_: &Caller) -> Result<f64> {
    Ok(1e-9)
}
