//! The largest causes of lost time, in plain words.
//!
//! Waiting is charged to the work that caused it, by the truth's delay costs. Transfers, overheads,
//! sleeps and the time lost to memory are charged to where they happen. So no time is counted in two causes.

use std::collections::BTreeMap;

use maquette_sim_core::Span;
use serde::Serialize;

use super::flame::Flame;
use super::state::State;
use super::text::shorten;
use crate::idling::is_lock;
use crate::truth::{Activity, Delay, Document, Pattern, Wait};

const SHOWN: usize = 3;
/// A smaller share of all workers' time is not worth naming.
const LEAST_SHARE: f64 = 0.005;

#[derive(Serialize)]
pub(super) struct Cause {
    /// Picoseconds, over all workers.
    time: f64,
    title: String,
    detail: String,
    /// A source line, if one is known.
    line: Option<String>,
}

/// The innermost step of a path that is a place in the source, such as `main (ring.c:17)`.
fn line(path: &[String]) -> Option<String> {
    let is_line = |step: &&String| {
        step.trim_end_matches(')').rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
    };
    path.iter().rev().find(is_line).map(|step| shorten(step))
}

fn name(path: &[String]) -> String {
    path.last().map_or("the run".to_owned(), |step| shorten(step))
}

fn exact(truth: &Document, pattern: Pattern) -> impl Iterator<Item = &Wait> {
    truth.exact_waits.iter().filter(move |wait| wait.pattern == pattern)
}

/// Where most is waited for `culprit`, if anywhere.
fn victims(truth: &Document, culprit: u32) -> Option<&[String]> {
    let mut by_path = BTreeMap::<usize, f64>::new();
    let waits = truth
        .exact_waits
        .iter()
        .filter(|wait| ![Pattern::Contention, Pattern::Starvation].contains(&wait.pattern));
    waits
        .filter(|wait| wait.cause_rank == Some(culprit))
        .for_each(|wait| *by_path.entry(wait.path).or_default() += wait.time as f64);
    by_path.iter().max_by(|one, other| one.1.total_cmp(other.1)).map(|(&path, _)| &truth.paths[path][..])
}

/// The waiting that one activity in one place causes, over the ranks that do it, the worst first.
fn delay(truth: &Document, delays: &[&Delay]) -> Cause {
    let (worst, time) = (delays[0], delays.iter().map(|delay| delay.idled as f64).sum::<f64>());
    let (path, alone) = (&truth.paths[worst.path], worst.idled as f64 > 0.8 * time);
    let (place, who) =
        (name(path), if alone { format!("rank {}", worst.rank) } else { "some ranks".to_owned() });
    let waited_in = victims(truth, worst.rank);
    let holds_lock = waited_in.is_some_and(|path| is_lock(&name(path)));
    let title = match worst.activity {
        Activity::Compute if holds_lock => match place.strip_prefix("computation ") {
            Some(before) => format!("Computation under a lock on {who} {before}"),
            None => format!("Computation under a lock on {who} in {place}"),
        },
        Activity::Compute => match place.strip_prefix("computation ") {
            Some(before) => format!("Extra computation on {who} {before}"),
            None => format!("Extra computation on {who} in {place}"),
        },
        Activity::Sleep => format!("Sleeping on {who} holds others up"),
        Activity::Transfer => format!("Messages from {place} hold up a chain of ranks"),
        Activity::Library | Activity::Poll => format!("Time in {place} on {who} holds others up"),
        Activity::Suspended | Activity::Queued => format!("{place} starts late on {who}"),
    };
    let directly = waited_in.map_or(String::new(), |path| {
        format!(
            ", most directly in {}{}",
            name(path),
            line(path).map_or(String::new(), |line| format!(" at {line}"))
        )
    });
    let mut detail = format!("{} wait for it{directly}.", if holds_lock { "Others" } else { "Other ranks" });
    if !alone {
        let share = 100.0 * worst.idled as f64 / time;
        detail +=
            &format!(" {} ranks contribute; rank {} does most, with {share:.1}%.", delays.len(), worst.rank);
    }
    Cause { time, title, detail, line: line(path) }
}

fn transfers(truth: &Document, path: &[String]) -> (String, String) {
    if name(path).starts_with("MPI_File") {
        return (
            format!("File access in {}", name(path)),
            "All ranks share the file system's bandwidth.".to_owned(),
        );
    }
    let from_here = |wait: &&Wait| wait.cause_path.is_some_and(|cause| truth.paths[cause] == path);
    let contention: f64 = exact(truth, Pattern::Contention).map(|wait| wait.time as f64).sum();
    let moving: f64 = truth.ranks.iter().map(|rank| rank.transfer as f64).sum();
    let own = exact(truth, Pattern::Contention)
        .filter(from_here)
        .fold(Span::ZERO, |sum, wait| sum + Span::from_picos(wait.time));
    let mut detail = "Both sides were ready, and the messages were on their way.".to_owned();
    if let Some(link) = truth.links.first().filter(|link| !link.fatpipe && contention > 0.1 * moving) {
        detail += &match own.is_zero() {
            true => " Messages in this run slow each other down.".to_owned(),
            false => format!(" Those sent here lost {own} in all to other traffic."),
        };
        detail +=
            &format!(" The busiest link, {}, is {:.0}% full.", shorten(&link.link), 100.0 * link.utilisation);
    }
    (format!("Moving data in {}", name(path)), detail)
}

/// The largest few places at which workers are in `state`.
fn places(flame: &Flame, state: State) -> impl Iterator<Item = (f64, Vec<String>)> {
    let mut nodes: Vec<(usize, f64)> =
        flame.nodes.values().map(|own| own[state as usize]).enumerate().collect();
    nodes.sort_by(|one, other| other.1.total_cmp(&one.1));
    nodes.into_iter().take(SHOWN).map(|(node, time)| (time, flame.path(node)))
}

fn idleness(truth: &Document) -> Vec<Cause> {
    // Workers that idle because their rank waits for another count towards what made that late.
    let total = |pattern| {
        exact(truth, pattern)
            .filter(|wait| wait.cause_rank.is_none())
            .map(|wait| wait.time as f64)
            .sum::<f64>()
    };
    let cause =
        |time, title: &str, detail: String| Cause { time, title: title.to_owned(), detail, line: None };
    let (starved, overhead) = (total(Pattern::Starvation), total(Pattern::TaskOverhead));
    if starved + overhead > 0.0 {
        let chain = truth
            .critical_path
            .profile
            .first()
            .map(|share| name(&truth.paths[share.path]))
            .unwrap_or_default();
        let misdealt = truth.ranks.iter().map(|rank| rank.misdealt as f64).sum::<f64>().min(starved);
        return vec![
            cause(
                misdealt,
                "Tasks are dealt unevenly",
                "Workers idle while tasks are queued for others. A scheduler that steals would even that out.".to_owned(),
            ),
            cause(
                starved - misdealt,
                "Workers have no task to run",
                format!("Too few tasks are ready at once. The critical path spends longest in {chain}."),
            ),
            cause(
                overhead,
                "Creating, switching and stealing tasks",
                "Larger tasks would pay this less often.".to_owned(),
            ),
        ];
    }
    let last = (0..).zip(&truth.ranks).min_by_key(|(_, time)| time.idle).map_or(0, |(rank, _)| rank);
    let idle = truth.ranks.iter().map(|rank| rank.idle as f64).sum();
    vec![cause(
        idle,
        "Ranks end at different times",
        format!("They have nothing left to do while rank {last} goes on."),
    )]
}

pub(super) fn largest(truth: &Document, flame: &Flame) -> Vec<Cause> {
    let mut groups = BTreeMap::<_, Vec<&Delay>>::new();
    truth
        .delay_costs
        .iter()
        .for_each(|delay| groups.entry((delay.path, delay.activity)).or_default().push(delay));
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.iter_mut().for_each(|delays| delays.sort_by_key(|delay| std::cmp::Reverse(delay.idled)));
    groups.sort_by_cached_key(|delays| {
        std::cmp::Reverse(delays.iter().map(|delay| u128::from(delay.idled)).sum::<u128>())
    });
    let mut causes: Vec<Cause> = groups.iter().take(SHOWN).map(|delays| delay(truth, delays)).collect();

    causes.extend(idleness(truth));
    for state in [State::Transfer, State::Library, State::Sleep, State::Memory] {
        for (time, path) in places(flame, state) {
            let (title, detail) = match state {
                State::Transfer => transfers(truth, &path),
                State::Memory => (
                    format!("Memory bandwidth limits {}", name(&path)),
                    "The cores of a host ask for more than its memory can give. Fewer ranks on each host, or \
                     more reuse of data in the caches, would lose less."
                        .to_owned(),
                ),
                State::Sleep => {
                    (format!("Sleeping in {}", name(&path)), "The program asks for this time.".to_owned())
                }
                _ if exact(truth, Pattern::TaskOverhead).next().is_some() => continue,
                _ => (
                    format!("Overhead in {}", name(&path)),
                    "The library's own cost. Fewer, larger calls would pay less.".to_owned(),
                ),
            };
            causes.push(Cause { time, title, detail, line: line(&path) });
        }
    }
    let workers: f64 = truth.ranks.iter().map(|rank| f64::from(rank.workers)).sum();
    causes.retain(|cause| cause.time > LEAST_SHARE * workers * truth.duration as f64);
    causes.sort_by(|one, other| other.time.total_cmp(&one.time));
    causes.truncate(SHOWN);
    causes
}
