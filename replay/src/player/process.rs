//! What the strands of one rank share.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};

use maquette_sim_core::ProcessId;
use rustc_hash::FxHashMap;

use crate::Action;

/// One rank's strands.
#[derive(Default)]
pub(super) struct Process {
    /// Whose actions are being read.
    pub(super) reading: Cell<u64>,
    pub(super) read_ahead: RefCell<FxHashMap<u64, VecDeque<Action>>>,
    /// The kernel's processes that carry its threads.
    pub(super) carriers: RefCell<BTreeSet<ProcessId>>,
    pub(super) has_exited: Cell<bool>,
}
