//! What a task was doing when its run failed. Events come when something is over, so none has told of it.

use maquette_sim_core::{Cause, Event, Span, Time};

/// The event that ends at `end` what a task has been doing `since` the last one.
pub(crate) fn unfinished(is_in_call: bool, is_asleep: bool, since: Time, end: Time) -> Event<'static> {
    let nobody = Cause::Request(u32::MAX);
    match (is_in_call, is_asleep) {
        (_, true) => Event::Slept { since },
        (true, _) => Event::Blocked { since, ready: end, late: nobody, last: nobody },
        _ => Event::Computed { since, stalled: Span::ZERO },
    }
}
