//! Bursts and copies that draw on their host's memory, and end only when that is done too.

use std::cell::RefCell;
use std::rc::Rc;

use slab::Slab;

use super::{Kernel, Listener, ListenerId};
use crate::dram::Draw;
use crate::{Burst, Dram, HostId, Span};

/// Transfers inside hosts, each of which is also a flow through memory.
pub(super) struct Copies {
    kernel: Kernel,
    /// Whom to tell of each, and whether one of its two parts has ended.
    under_way: RefCell<Slab<(ListenerId, u64, bool)>>,
}

impl Listener for Copies {
    fn done(&self, key: u64) {
        let mut under_way = self.under_way.borrow_mut();
        if std::mem::replace(&mut under_way[key as usize].2, true) {
            let (listener, token, _) = under_way.remove(key as usize);
            drop(under_way);
            self.kernel.notify(self.kernel.target(listener, token));
        }
    }
}

impl Kernel {
    /// Computes a burst on one core of a host, and returns the time for which it then still waited for
    /// memory. Its bytes lie in one `domain` of the host's [`Dram`], or else evenly in all.
    ///
    /// # Panics
    /// If the host has no such domain.
    pub async fn compute_burst(&self, host: HostId, domain: Option<u32>, burst: Burst) -> Span {
        let dram = if burst.bytes > 0 { self.0.topology.dram(host) } else { None };
        let flow = dram.map(|dram| {
            let activity = self.activity();
            self.start_draw(Draw { host, dram, domain, burst }, ListenerId::SIGNAL, activity.signal as u64);
            activity
        });
        self.compute_for(host, burst.span).await;
        let Some(flow) = flow else { return Span::ZERO };
        let computed = self.now();
        self.occupy(flow).await;
        let stalled = self.now() - computed;
        self.0.stalled.set(self.0.stalled.get() + stalled.as_secs_f64());
        stalled
    }

    /// The seconds for which bursts have waited for memory so far, summed over all cores.
    pub fn seconds_stalled(&self) -> f64 {
        self.0.stalled.get()
    }

    fn start_draw(&self, draw: Draw, listener: ListenerId, token: u64) {
        self.0.engine.borrow_mut().hosts.start_draw(self.now(), draw, self.target(listener, token));
    }

    /// Starts the flow through memory of a transfer inside a host, if it has one. Returns whom the
    /// transfer itself must tell.
    #[inline(never)]
    pub(super) fn start_copy(&self, host: HostId, bytes: u64, told: (ListenerId, u64)) -> (ListenerId, u64) {
        let Some(dram) = self.0.topology.dram(host) else { return told };
        let bytes_drawn = dram.drawn_by_copy(bytes);
        if bytes_drawn == 0 {
            return told;
        }
        let Some(span) = self.0.engine.borrow().copy_time(host, bytes) else { return told };
        let (listener, copies) = self.0.copies.take().unwrap_or_else(|| {
            let copies = Rc::new(Copies { kernel: self.clone(), under_way: RefCell::default() });
            (self.listen(copies.clone()), copies)
        });
        let key = copies.under_way.borrow_mut().insert((told.0, told.1, false)) as u64;
        self.0.copies.set(Some((listener, copies)));
        let burst = Burst { span, bytes: bytes_drawn };
        self.start_draw(Draw { host, dram, domain: None, burst }, listener, key);
        (listener, key)
    }
}

impl Dram {
    /// A copy of so few bytes stays in the caches of any core.
    pub const CACHED_COPY: u64 = 32 << 10;

    /// What a copy of `bytes` moves through it: as much of the source and the destination as does not
    /// fit in a core's part of the last cache.
    pub fn drawn_by_copy(&self, bytes: u64) -> u64 {
        bytes.saturating_mul(2).saturating_sub(self.cache_per_core.max(2 * Dram::CACHED_COPY))
    }
}
