//! The arguments of collectives, in all three forms (MPI 4.0, chapter 6 and section 8.6).
use crate::prelude::*;

/// How a collective is to run. The last two say where its request goes.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Blocking,
    NonBlocking(Out<Handle>),
    Persistent(Out<Handle>),
}
