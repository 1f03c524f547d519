//! The observer that charges costs to calling contexts.
//!
//! A stack is known only at a call, so what a task spends outside calls stays pending until its next
//! one, and is charged to the computation before that call.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use maquette_sim_core::{Count, Event, Observer, Place, RegionKind, TaskId, Time};
use rustc_hash::FxHashMap;

use super::metric::{COMPUTE, TIME, VISITS, WAITING, positions};
use super::tree::Builder;
use super::{Frame, Kind, PROFILE_VERSION, Profile, RankProfile};
use crate::contexts::{self, Context, Contexts, SharedContexts};

/// The metrics that every rank has. Counters follow them.
const BASIC: [&str; 4] = [TIME, COMPUTE, WAITING, VISITS];

#[derive(Clone, Copy)]
enum Basic {
    Time,
    Compute,
    Waiting,
    Visits,
}

struct Live {
    rank: u32,
    /// The task's own context, and its innermost open one.
    own: Context,
    context: Context,
    /// Since when it has been on a worker without that being counted.
    running: Option<Time>,
    /// By metric.
    pending: Vec<u64>,
}

impl Live {
    fn spend(&mut self, metric: usize, value: u64) {
        if self.pending.len() <= metric {
            self.pending.resize(metric + 1, 0);
        }
        self.pending[metric] = self.pending[metric].saturating_add(value);
    }

    fn advance(&mut self, now: Time) {
        if let Some(since) = self.running.as_mut().map(|since| std::mem::replace(since, now)) {
            self.spend(Basic::Time as usize, (now - since).as_picos());
        }
    }
}

/// Exclusive values, by rank, context and metric.
#[derive(Default)]
struct Costs(FxHashMap<(u32, Context, u32), u64>);

impl Costs {
    fn add(&mut self, rank: u32, context: Context, metric: u32, value: u64) {
        let total = self.0.entry((rank, context, metric)).or_default();
        *total = total.saturating_add(value);
    }

    fn settle(&mut self, task: &mut Live, context: Context) {
        for (value, metric) in task.pending.iter_mut().zip(0..).filter(|(value, _)| **value > 0) {
            self.add(task.rank, context, metric, std::mem::take(value));
        }
    }
}

/// Makes a [`Profile`] of a run. Attach it after its [`Contexts`].
pub struct Profiler {
    contexts: SharedContexts,
    tasks: FxHashMap<TaskId, Live>,
    costs: Costs,
    /// Each counter's name and source.
    counters: Vec<(Rc<str>, &'static str)>,
    /// The counters that each rank measures, as metrics.
    measured: BTreeMap<u32, BTreeSet<u32>>,
}

impl Profiler {
    /// One that has seen nothing.
    pub fn new(contexts: SharedContexts) -> Profiler {
        let (tasks, costs, counters, measured) = Default::default();
        Profiler { contexts, tasks, costs, counters, measured }
    }

    /// The profile of a run that ended at `end`. Unfinished tasks count as far as they got.
    pub fn conclude(&mut self, end: Time) -> Profile {
        for (_, mut task) in std::mem::take(&mut self.tasks) {
            self.stop(&mut task, end);
        }
        let (contexts, numbers) = readable(&self.contexts.borrow());
        let counters = self.counters.iter().map(|(name, source)| match *source {
            "real" => name.to_string(),
            _ => format!("{name} ({source})"),
        });
        let names: Vec<_> = BASIC.map(str::to_owned).into_iter().chain(counters).collect();
        let metrics: Vec<_> = names.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let columns = positions(&names, &metrics).expect("they are the same names");

        let mut values: FxHashMap<u32, Vec<_>> = FxHashMap::default();
        for ((rank, context, metric), value) in std::mem::take(&mut self.costs).0 {
            values.entry(rank).or_default().push((context.0, metric, value));
        }
        let rank = |(&rank, counters): (&u32, &BTreeSet<u32>)| {
            let metrics = (0..BASIC.len() as u32).chain(counters.iter().copied()).collect();
            RankProfile { rank, metrics, values: values.remove(&rank).unwrap_or_default() }
                .renumbered(&numbers, &columns)
        };
        let ranks = self.measured.iter().map(rank).collect();
        Profile { profile_version: PROFILE_VERSION, metrics, contexts, ranks }
    }

    fn stop(&mut self, task: &mut Live, now: Time) {
        task.advance(now);
        self.costs.settle(task, task.context);
        self.costs.add(task.rank, task.own, Basic::Visits as u32, 1);
    }
}

/// A counter's number as a metric.
fn metric(counters: &mut Vec<(Rc<str>, &'static str)>, count: &Count) -> usize {
    let known = counters.iter().position(|(name, source)| *name == count.name && *source == count.source);
    BASIC.len()
        + known.unwrap_or_else(|| {
            counters.push((count.name.clone(), count.source));
            counters.len() - 1
        })
}

impl Observer for Profiler {
    fn observe(&mut self, now: Time, place: Place, event: &Event<'_>) {
        match *event {
            Event::New { child, locality: rank, .. } => {
                let own = self.contexts.borrow().current(child);
                self.tasks
                    .insert(child, Live { rank, own, context: own, running: None, pending: Vec::new() });
                self.measured.entry(rank).or_default();
                return;
            }
            // What goes on in the background takes none of the task's time.
            _ if place.operation.is_some() => return,
            Event::Stop => {
                return self
                    .tasks
                    .remove(&place.task)
                    .into_iter()
                    .for_each(|mut task| self.stop(&mut task, now));
            }
            _ => {}
        }
        let Some(task) = self.tasks.get_mut(&place.task) else { return };
        match *event {
            Event::Start | Event::Resume => task.running = Some(now),
            Event::Yield { .. } => {
                task.advance(now);
                task.running = None;
            }
            Event::Enter { kind, .. } => {
                let mut contexts = self.contexts.borrow_mut();
                let entered = contexts.current(place.task);
                task.advance(now);
                if task.pending.iter().any(|&value| value > 0) {
                    let in_call =
                        matches!(contexts.nodes[task.context.0 as usize].1, contexts::Frame::Call(_));
                    let spent = if kind == RegionKind::Call && !in_call {
                        contexts.before(entered)
                    } else {
                        task.context
                    };
                    self.costs.settle(task, spent);
                }
                self.costs.add(task.rank, entered, Basic::Visits as u32, 1);
                task.context = entered;
            }
            Event::Leave => {
                task.advance(now);
                self.costs.settle(task, task.context);
                task.context = self.contexts.borrow().current(place.task);
            }
            Event::Rename { .. } => {
                let contexts = self.contexts.borrow();
                (task.own, task.context) = (contexts.own(place.task), contexts.current(place.task));
            }
            Event::Computed { since, .. } => task.spend(Basic::Compute as usize, (now - since).as_picos()),
            Event::Blocked { since, ready, .. } => {
                task.spend(Basic::Waiting as usize, (ready - since).as_picos())
            }
            Event::Counted { counts } => {
                let measured = self.measured.entry(task.rank).or_default();
                for count in counts {
                    let metric = metric(&mut self.counters, count);
                    measured.insert(metric as u32);
                    task.spend(metric, count.value);
                }
            }
            _ => {}
        }
    }
}

/// Turns addresses into functions, each under the line that calls it. Returns each context's new number.
fn readable(contexts: &Contexts) -> (super::Tree, Vec<u32>) {
    let (mut builder, mut described) = (Builder::default(), FxHashMap::default());
    // For each context, its node and the line from which its children are called.
    let mut places = vec![(0, String::new())];
    for &(parent, frame) in &contexts.nodes[1..] {
        let (mut node, mut line) = places[parent.0 as usize].clone();
        let mut step = |kind, name: &str, position| {
            node = builder.child(node, &Frame { position, kind, name: name.to_owned() });
        };
        let text = |name| contexts.names.text(name);
        match frame {
            contexts::Frame::Root => {}
            contexts::Frame::Task(name) => step(Kind::Task, text(name), String::new()),
            contexts::Frame::Region(name) => step(Kind::Region, text(name), String::new()),
            contexts::Frame::Call(name) => step(Kind::Call, text(name), std::mem::take(&mut line)),
            contexts::Frame::Before(name) => {
                step(
                    Kind::Computation,
                    &format!("computation before {}", text(name)),
                    std::mem::take(&mut line),
                );
            }
            contexts::Frame::Address(address) => {
                for source in described.entry(address).or_insert_with(|| contexts.describe(address)).iter() {
                    let called_at = std::mem::replace(&mut line, source.position.clone());
                    step(Kind::Function, source.function.as_ref().unwrap_or(&source.position), called_at);
                }
            }
        }
        places.push((node, line));
    }
    let (tree, numbers) = builder.finish();
    (tree, places.into_iter().map(|(node, _)| numbers[node as usize]).collect())
}
