//! Explains a deadlock, and the messages that nobody received.

use std::collections::BTreeMap;
use std::fmt::Write;

use maquette_text::counted;

use crate::Call;
use crate::engine::{Engine, Operation, Pending, Transmission};
use crate::matching::Envelope;
use crate::protocol::is_collective;

/// How many blocked ranks get a line of their own. The rest are grouped by call.
const LISTED: usize = 32;
/// How many items a list inside a line shows.
const SHOWN: usize = 8;

/// One thing that a rank awaits.
#[derive(Clone, Copy)]
struct Await {
    sending: bool,
    peer: Option<u32>,
    envelope: Envelope,
    posted_by: Call,
    /// What the peer has to do to a window, if this is not about a message.
    deed: Option<&'static str>,
}

impl Await {
    fn of(engine: &Engine, pending: &Pending) -> Option<Await> {
        let (sending, peer, envelope) = match pending.operation {
            _ if pending.is_complete() => return None,
            Operation::Send { message, .. } => {
                let message = &engine.messages[message];
                (true, Some(message.to), message.envelope)
            }
            Operation::Receive { pattern, peer, .. } | Operation::Probe { pattern, peer } => {
                (false, peer, pattern)
            }
            Operation::Window { peer, deed } => {
                let (peer, envelope) = (Some(peer), Envelope::new(0, None, None));
                return Some(Await {
                    sending: false,
                    peer,
                    envelope,
                    posted_by: *pending.call,
                    deed: Some(deed),
                });
            }
            Operation::Vacant | Operation::Decided { .. } | Operation::Other => return None,
        };
        Some(Await { sending, peer, envelope, posted_by: *pending.call, deed: None })
    }

    fn describe(&self, engine: &Engine, current: Call) -> String {
        let peer = self.peer.map_or("any rank".to_owned(), |peer| format!("rank {peer}"));
        let mut text = match (is_collective(self.envelope.context()), self.sending) {
            _ if let Some(deed) = self.deed => format!("for {peer} {deed}"),
            (true, _) => format!("for {peer} to take part"),
            (false, true) => format!("to send to {peer}, {}", address(self.envelope)),
            (false, false) => format!("for a message from {peer}, {}", address(self.envelope)),
        };
        if self.posted_by != current && !is_collective(self.envelope.context()) {
            let _ = write!(text, " ({})", engine.warnings.describe(self.posted_by));
        }
        if self.peer.is_some_and(|peer| engine.ranks[peer as usize].ended) {
            let _ = write!(text, ", but {peer} has ended");
        }
        text
    }
}

fn address(envelope: Envelope) -> String {
    let tag = envelope.tag().map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
    match envelope.context() >> 1 {
        0 => tag,
        1 => format!("{tag}, on MPI_COMM_SELF"),
        id => format!("{tag}, on communicator {id}"),
    }
}

/// Such as `0-3, 7`, for ascending ranks.
fn ranges(ranks: &[u32]) -> String {
    let runs: Vec<&[u32]> = ranks.chunk_by(|one, next| one + 1 == *next).collect();
    let shown = runs.iter().take(SHOWN).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    shown.chain((runs.len() > SHOWN).then(|| "...".to_owned())).collect::<Vec<_>>().join(", ")
}

/// Ranks that each await the next, the last awaiting the first.
fn cycle(awaits: &[Vec<Await>]) -> Vec<u32> {
    let next = |rank: u32| awaits[rank as usize].first().and_then(|first| first.peer);
    let mut walk_of = vec![None; awaits.len()];
    for start in 0..awaits.len() as u32 {
        let mut path = Vec::new();
        let mut at = Some(start);
        while let Some(rank) = at.filter(|&rank| walk_of[rank as usize].is_none()) {
            walk_of[rank as usize] = Some(start);
            path.push(rank);
            at = next(rank);
        }
        if let Some(place) = path.iter().position(|&rank| Some(rank) == at) {
            return path.split_off(place);
        }
    }
    Vec::new()
}

/// Says what each blocked rank awaits, and what would help.
pub(crate) fn deadlock(engine: &Engine, tasks: &[String]) -> String {
    let mut awaits = vec![Vec::new(); engine.ranks.len()];
    let mut requests: Vec<&Pending> =
        engine.requests.iter().filter(|pending| !pending.is_complete()).collect();
    // What a rank is blocked on right now goes first.
    requests.sort_by_key(|pending| {
        pending.waiter.process().is_none() && !matches!(pending.operation, Operation::Probe { .. })
    });
    for pending in requests.into_iter().filter(|pending| !engine.ranks[pending.owner as usize].ended) {
        awaits[pending.owner as usize].extend(Await::of(engine, pending));
    }
    let blocked: Vec<u32> =
        (0..).zip(&engine.ranks).filter(|(_, state)| !state.ended).map(|(rank, _)| rank).collect();
    let mut text = format!(
        "deadlock after {}: {} of {} can never go on",
        engine.kernel.now(),
        blocked.len(),
        counted(engine.ranks.len() as u64, "rank"),
    );

    let cycle = cycle(&awaits);
    if let Some(first) = cycle.first() {
        let shown = cycle.iter().take(SHOWN).map(|rank| format!("rank {rank}"));
        let more = (cycle.len() > SHOWN).then(|| format!("... ({} more)", cycle.len() - SHOWN));
        let steps: Vec<_> = shown.chain(more).collect();
        let _ = write!(text, "\n  cycle: {} -> rank {first}", steps.join(" -> "));
    }

    let mut listed: Vec<u32> = cycle.iter().copied().take(LISTED).collect();
    let others: Vec<u32> = blocked.iter().copied().filter(|rank| !listed.contains(rank)).collect();
    let (named, grouped) = others.split_at(others.len().min(LISTED - listed.len()));
    listed.extend(named);
    listed.sort_unstable();
    for &rank in &listed {
        text += &describe_rank(engine, rank, &awaits[rank as usize]);
    }
    let mut by_call = BTreeMap::<Call, Vec<u32>>::new();
    grouped.iter().for_each(|&rank| by_call.entry(*engine.ranks[rank as usize].call).or_default().push(rank));
    let mut groups: Vec<_> = by_call.into_iter().collect();
    groups.sort_by_key(|(_, ranks)| ranks[0]);
    for (call, ranks) in groups {
        let _ = write!(text, "\n  ranks {} wait in {}", ranges(&ranks), engine.warnings.describe(call));
    }

    tasks.iter().for_each(|task| _ = write!(text, "\n  {task}"));
    for line in unreceived(engine).iter().take(SHOWN) {
        let _ = write!(text, "\n  note: {line}");
    }
    let firsts: Vec<Await> = cycle.iter().map(|&rank| awaits[rank as usize][0]).collect();
    let remedy = if awaits.iter().flatten().any(|item| item.deed.is_some()) {
        "take a window's locks in one order, release them before blocking, and post before you start"
    } else if firsts.iter().any(|first| is_collective(first.envelope.context())) {
        "every rank of a communicator must make the same collective calls in the same order"
    } else if !firsts.is_empty() && firsts.iter().all(|first| first.sending) {
        "a send may block until it is received: use MPI_Sendrecv, or post an MPI_Irecv first"
    } else if !firsts.is_empty() {
        "one of the ranks in the cycle must send first: reorder the calls, or use MPI_Sendrecv"
    } else if !tasks.is_empty() && awaits.iter().all(Vec::is_empty) {
        "no message is awaited, so look for locks taken in different orders, or a signal or result that never comes"
    } else {
        "each receive needs a send, and each collective call all ranks: check peers, tags and loop bounds"
    };
    text + "\n  help: " + remedy
}

fn describe_rank(engine: &Engine, rank: u32, awaits: &[Await]) -> String {
    let state = &engine.ranks[rank as usize];
    let polls = state.polling.as_ref().is_some_and(|polling| polling.nappers > 0);
    let verb = if polls { "polls" } else { "waits" };
    let mut text = format!("\n  rank {rank} {verb} in {}", engine.warnings.describe(*state.call));
    for (place, item) in awaits.iter().take(3).enumerate() {
        text += if place == 0 { " " } else { "\n    and " };
        text += &item.describe(engine, *state.call);
    }
    if awaits.len() > 3 {
        let _ = write!(text, "\n    and {} more", awaits.len() - 3);
    }
    text
}

/// A line for each call that sent messages which were never received.
pub(crate) fn unreceived(engine: &Engine) -> Vec<String> {
    let mut by_call = BTreeMap::<Call, (&Transmission, u64)>::new();
    let is_awaited = |message: &Transmission| {
        message.send.is_some_and(|send| engine.requests[send.0].waiter.process().is_some())
    };
    for message in engine.messages.iter().filter(|message| message.data.is_some() && !is_awaited(message)) {
        let (first, count) = by_call.entry(*message.call).or_insert((message, 0));
        *count += 1;
        if (message.from, message.to) < (first.from, first.to) {
            *first = message;
        }
    }
    let mut groups: Vec<_> = by_call.into_values().collect();
    groups.sort_by_key(|(first, _)| (first.from, first.to));
    let lines = groups.into_iter().map(|(first, count)| {
        let (from, to, call) = (first.from, first.to, engine.warnings.describe(*first.call));
        let more = if count > 1 { format!(" ({count} such messages)") } else { String::new() };
        if is_collective(first.envelope.context()) {
            format!("rank {to} never took its part of the {call} of rank {from}{more}")
        } else {
            let (bytes, address) = (counted(first.bytes, "byte"), address(first.envelope));
            format!("rank {to} never received the message ({bytes}, {address}) that rank {from} sent in {call}{more}")
        }
    });
    lines.collect()
}
