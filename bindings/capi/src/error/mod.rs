//! Error handlers, codes and classes (MPI 4.0, sections 9.3 to 9.5).

pub(crate) mod code;
pub(crate) mod handler;

use crate::prelude::*;

/// Turns what one of the program's callbacks returned into a result.
pub(crate) fn from_callback(code: i32, callback: &str) -> Result<()> {
    match code {
        MPI_SUCCESS => Ok(()),
        _ => Err(numbers::error_with_code(
            code,
            format!("the program's {callback} function returned error {code}"),
        )),
    }
}
