//! Numbers the place in the program at which a burst starts.
//!
//! One call site may serve many parts of a program, as a wrapper round a timer does, and the C library's
//! calls give none. So a place is the last two sites, the visits since, and the depth of the stack.

use std::cell::Cell;

/// After so many visits with no call between them, the last of those numbers come round again.
const VISITS: (u8, u8) = (12, 6);

#[derive(Default)]
pub(super) struct Place {
    /// Sixteen bits for each of the last two calls.
    calls: Cell<u32>,
    visits: Cell<u8>,
}

impl Place {
    #[inline]
    pub(super) fn note_call(&self, site: usize) {
        let site = maquette_loader::original(site) as u32;
        self.calls.set(self.calls.get() << 16 | (site ^ site >> 16) & 0xffff);
        self.visits.set(0);
    }

    #[inline(always)]
    pub(super) fn number(&self) -> u64 {
        let visits = self.visits.get() + 1;
        self.visits.set(if visits == VISITS.0 { VISITS.0 - VISITS.1 } else { visits });
        let depth = maquette_loader::live_stack().map_or(0, |stack| stack.len() as u64);
        u64::from(self.calls.get()) << 32 | (depth & 0xff_ffff) << 8 | u64::from(visits)
    }
}
