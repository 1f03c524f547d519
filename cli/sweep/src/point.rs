//! One simulation of a study.

use serde::{Deserialize, Serialize};

use crate::family::Kin;
use crate::probes::Probe;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) key: String,
    pub(crate) kin: Kin,
    pub(crate) label: String,
    pub(crate) series: usize,
    pub(crate) ranks: u32,
    pub(crate) seed: u32,
    pub(crate) probe: Option<Probe>,
    pub(crate) explained: bool,
    pub(crate) options: Vec<String>,
    pub(crate) arguments: Vec<String>,
}
