//! The clock (MPI 3.1, section 8.6). The C library's clocks read the same one.

use crate::caller::{Runtime, site};
use crate::prelude::*;

/// The loader serves other threads and ends loops that spin. Its reading is in whole nanoseconds, so
/// the picoseconds are put back.
pub(crate) fn mpi_wtime() -> f64 {
    let reading = maquette_loader::read_clock();
    maquette_loader::note_reading(0, reading, &[maquette_loader::Dial::Seconds]);
    let reading = reading.as_secs_f64();
    let Some(me) = Runtime::current_caller() else { return reading };
    site::preset_call_site(0);
    reading.max(me.rank().now().as_secs_f64() - me.rank().job().model().wtime.as_secs_f64())
}

pub(crate) fn mpi_wtick(_: &Process) -> Result<f64> {
    Ok(1e-9)
}
