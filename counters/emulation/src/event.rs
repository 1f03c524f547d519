//! The events that can be emulated.

use std::ops::{AddAssign, Index, IndexMut};

macro_rules! events {
    ($($variant:ident $name:literal $description:literal,)*) => {
        /// A PAPI preset that counted code can provide.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Event {
            $(#[doc = $description] $variant,)*
        }

        impl Event {
            /// Every event.
            pub const ALL: [Event; [$($name),*].len()] = [$(Event::$variant),*];

            /// PAPI's name for the event.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What the event counts.
            pub fn description(self) -> &'static str {
                [$($description),*][self as usize]
            }
        }
    };
}

events! {
    TotIns "PAPI_TOT_INS" "Instructions, apart from alignment padding",
    LdIns "PAPI_LD_INS" "Instructions that read memory",
    SrIns "PAPI_SR_INS" "Instructions that write memory",
    LstIns "PAPI_LST_INS" "Loads plus stores",
    BrIns "PAPI_BR_INS" "Jumps, calls and returns",
    BrCn "PAPI_BR_CN" "Conditional jumps",
    FpIns "PAPI_FP_INS" "Floating-point arithmetic instructions",
    FpOps "PAPI_FP_OPS" "Floating-point operations of any precision",
    SpOps "PAPI_SP_OPS" "Single-precision operations",
    DpOps "PAPI_DP_OPS" "Double-precision operations",
    VecIns "PAPI_VEC_INS" "Packed arithmetic instructions, integer or floating-point",
    TotCyc "PAPI_TOT_CYC" "Cycles, as the host's cost model estimates them",
    L1Dcm "PAPI_L1_DCM" "Level 1 data cache misses",
    L2Dcm "PAPI_L2_DCM" "Level 2 data cache misses",
    L3Dcm "PAPI_L3_DCM" "Level 3 data cache misses",
    L2Tcm "PAPI_L2_TCM" "Level 2 cache misses (instruction fetches are not modelled)",
    L3Tcm "PAPI_L3_TCM" "Level 3 cache misses (instruction fetches are not modelled)",
}

impl Event {
    /// The event that PAPI calls `name`.
    pub fn from_name(name: &str) -> Option<Event> {
        Event::ALL.into_iter().find(|event| event.name() == name)
    }

    /// The level of cache, from 1, whose misses the event counts.
    pub fn cache_level(self) -> Option<usize> {
        match self {
            Event::L1Dcm => Some(1),
            Event::L2Dcm | Event::L2Tcm => Some(2),
            Event::L3Dcm | Event::L3Tcm => Some(3),
            _ => None,
        }
    }
}

/// A value for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; Event::ALL.len()]);

impl Index<Event> for Counts {
    type Output = u64;
    #[inline]
    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for Counts {
    #[inline]
    fn index_mut(&mut self, event: Event) -> &mut u64 {
        &mut self.0[event as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count = count.saturating_add(more);
        }
    }
}
