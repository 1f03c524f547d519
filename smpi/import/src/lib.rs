//! Other tools' traces, as sources of actions to replay.

mod otf2;
mod ti;

use maquette_replay::action::{Data, Operator, Reduction};

pub use otf2::Otf2Trace;
pub use ti::TiTrace;

/// Neither format says what combines a reduction's vectors.
fn reduction(data: Data) -> Reduction {
    Reduction { data, operator: Operator::Predefined, in_place: false }
}
