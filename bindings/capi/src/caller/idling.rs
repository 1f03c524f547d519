//! Tells the loader of polls, and naps when it has proven that a loop only waits.

use std::any::Any;
use std::cell::Cell;
use std::time::Duration;

use maquette_loader::{Idling, Nap, Services};
use maquette_sim_core::{Span, Time};
use maquette_smpi::action::Action;
use maquette_smpi::{Call, Sought};

use super::Runtime;
use super::services::Simulated;
use crate::prelude::*;

/// A call that polls, as it began. Other threads may make calls before it ends.
pub(crate) struct Poll {
    call: &'static Call,
    from_fortran: bool,
    since: Time,
}

/// What the loader keeps of one that found nothing.
struct Failed(&'static Call, Sought);

/// How many arguments a call that polls has in C.
fn arguments(name: &str) -> usize {
    match name.trim_start_matches("MPI_") {
        "Win_sync" | "Win_flush_all" | "Win_flush_local_all" => 1,
        "Win_test" | "Win_flush" | "Win_flush_local" => 2,
        "Test" | "Request_get_status" | "Parrived" => 3,
        "Testall" => 4,
        "Testany" | "Testsome" | "Iprobe" => 5,
        _ => 6,
    }
}

fn picos(time: Time) -> u64 {
    time.since_start().as_picos()
}

fn time(picos: u64) -> Time {
    Time::ZERO + Span::from_picos(picos)
}

impl Poll {
    #[inline]
    pub(crate) fn begin(me: &Process) -> Poll {
        Poll { call: me.rank().lasting_call(), from_fortran: me.from_fortran.get(), since: me.rank().now() }
    }

    /// Says how it ends. Unless it `has_found` something, it would do the same again until `sought` comes.
    #[inline]
    pub(crate) fn end(self, has_found: bool, sought: impl FnOnce() -> Sought) {
        if has_found {
            return maquette_loader::note_answer();
        }
        maquette_loader::note_poll(picos(self.since), || {
            (
                Box::new(Failed(self.call, sought())),
                arguments(self.call.name) + usize::from(self.from_fortran),
            )
        });
    }
}

fn failed(poll: &dyn Any) -> &Failed {
    poll.downcast_ref().expect("the loader gives back what `Poll::end` gave it")
}

impl Idling for Simulated {
    fn instant(&self, rank: u32) -> u64 {
        picos(Runtime::caller(rank).rank().now())
    }

    fn host(&self, rank: u32) -> u32 {
        Runtime::caller(rank).rank().host().0
    }

    fn is_answered(&self, rank: u32, poll: &dyn Any) -> bool {
        Runtime::caller(rank).rank().finds(&failed(poll).1)
    }

    fn nap(&self, rank: u32, nap: &Nap<'_>) {
        let (me, polls) = (Runtime::caller(rank), nap.polls.iter().map(|&poll| failed(poll)));
        let (rank, since, first) = (me.rank(), me.rank().now(), polls.clone().next());
        // Tools see the nap as one long poll.
        let _visit = first.map(|poll| me.call(*poll.0));
        if first.is_none() && nap.limit.is_none() {
            rank.continue_call(Call { name: "a loop", site: nap.site });
        }
        let found = || polls.clone().map(|poll| &poll.1).find(|sought| rank.finds(sought));
        let ended = Cell::new((since, None));
        let noticed = |now| {
            ended.set((now, found().filter(|sought| !matches!(sought, Sought::News(_)))));
            time((nap.noticed)(picos(now)))
        };
        let is_over = || found().is_some() || (nap.is_disturbed)();
        me.perform(rank.nap(nap.limit.map(time), is_over, noticed, first.is_some()));
        let (end, sought) = ended.get();
        me.record(|| {
            let (span, lag) = ((end - since).as_picos(), (rank.now() - end).as_picos());
            let sought = sought.cloned().unwrap_or(Sought::Nothing);
            Action::Nap(Box::new(maquette_smpi::Nap { sought, span, lag, polls: first.is_some() }))
        });
    }

    fn rouse(&self, rank: u32) {
        Runtime::caller(rank).rank().rouse();
    }

    fn give_way(&self, rank: u32) {
        let threads =
            Runtime::caller(rank).rank().job().runtime().map(|runtime| runtime.locality_stats(rank));
        if threads.is_some_and(|threads| threads.staged + threads.pending > 0) {
            self.sleep(rank, Duration::from_nanos(1));
        }
    }
}
