//! The reductions of traces.

use maquette_replay::action::{Data, Operator, Reduction};

/// Neither format says what combines a reduction's vectors.
pub(crate) fn reduction(data: Data) -> Reduction {
    Reduction { data, operator: Operator::Predefined, in_place: false }
}
