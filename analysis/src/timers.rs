//! The time of each task and region, by name and by ancestry.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use maquette_sim_core::{Count, Event, Observer, Place, Span, TaskId, Time};
use rustc_hash::FxHashMap;

use crate::names::{Name, Names};

const COUNT_WIDTH: usize = 14;

/// What all the tasks or regions of one name came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timer {
    /// How many have ended.
    pub calls: u64,
    /// How often one was interrupted, by a yield or a suspension.
    pub yields: u64,
    /// Time on a worker, with the regions inside. A region inside one of the same name counts once.
    pub inclusive: Span,
    /// Time on a worker, without the regions inside.
    pub exclusive: Span,
    /// Time between phases.
    pub suspended: Span,
}

impl Timer {
    fn add(&mut self, other: Timer) {
        self.calls += other.calls;
        self.yields += other.yields;
        self.inclusive += other.inclusive;
        self.exclusive += other.exclusive;
        self.suspended += other.suspended;
    }
}

/// What all the tasks or regions of one name counted of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// With the regions inside. A region inside one of the same name counts once.
    pub inclusive: u64,
    /// Without the regions inside.
    pub exclusive: u64,
}

/// Adds to the counts of the event in `column`.
fn add_counts(counts: &mut Vec<Counts>, column: usize, inclusive: u64, exclusive: u64) {
    counts.resize(counts.len().max(column + 1), Counts::default());
    counts[column].inclusive = counts[column].inclusive.saturating_add(inclusive);
    counts[column].exclusive = counts[column].exclusive.saturating_add(exclusive);
}

/// A name under its ancestors' names.
pub(crate) struct Node {
    pub(crate) name: Name,
    pub(crate) parent: Option<usize>,
    pub(crate) timer: Timer,
}

/// A task's own clocks.
#[derive(Clone, Copy, Default)]
struct Clocks {
    active: Span,
    suspended: Span,
    yields: u64,
}

/// A task, or one of its open regions.
struct Frame {
    node: usize,
    at_entry: Clocks,
    inner: Span,
    counts: Vec<Counts>,
}

struct Live {
    frames: Vec<Frame>,
    clocks: Clocks,
    /// When the clocks were last brought up to date.
    since: Time,
    running: bool,
    /// The node and the task name under which it was created.
    parent: Option<(usize, Name)>,
}

/// Keeps a timer for each name, the task tree and the task graph. Memory follows the live tasks and
/// the names, not the finished tasks.
#[derive(Default)]
pub struct Timers {
    pub(crate) names: Names,
    pub(crate) nodes: Vec<Node>,
    /// How many tasks of one name were created by tasks of another.
    pub(crate) edges: BTreeMap<(Name, Name), u64>,
    pub(crate) by_name: BTreeMap<Name, Timer>,
    /// The name and source of each event seen so far.
    events: Vec<(Rc<str>, &'static str)>,
    /// For each name, the counts in the order of `events`.
    counts: FxHashMap<Name, Vec<Counts>>,
    children: FxHashMap<(Option<usize>, Name), usize>,
    live: FxHashMap<TaskId, Live>,
    /// How many frames of a name each task has open.
    depths: FxHashMap<(TaskId, Name), u32>,
}

impl Timers {
    /// Each name's timer, the largest inclusive time first.
    pub fn table(&self) -> Vec<(&str, Timer)> {
        self.sorted().into_iter().map(|(name, timer)| (self.names.text(name), timer)).collect()
    }

    fn sorted(&self) -> Vec<(Name, Timer)> {
        let mut rows: Vec<_> = self.by_name.iter().map(|(&name, &timer)| (name, timer)).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.1.inclusive));
        rows
    }

    /// One name's timer.
    pub fn timer(&self, name: &str) -> Option<Timer> {
        self.table().into_iter().find(|row| row.0 == name).map(|row| row.1)
    }

    /// What the tasks or regions of one name counted of an event, if any burst counted it.
    pub fn counts(&self, name: &str, event: &str) -> Option<Counts> {
        let column = self.events.iter().position(|(known, _)| **known == *event)?;
        let name = self.by_name.keys().find(|&&known| self.names.text(known) == name)?;
        Some(self.counts_at(*name, column))
    }

    fn counts_at(&self, name: Name, column: usize) -> Counts {
        self.counts.get(&name).and_then(|counts| counts.get(column)).copied().unwrap_or_default()
    }

    /// Recursion goes back to the ancestor of the same name, which keeps the tree small.
    fn node(&mut self, parent: Option<usize>, name: Name) -> usize {
        *self.children.entry((parent, name)).or_insert_with(|| {
            let mut ancestors = std::iter::successors(parent, |&node| self.nodes[node].parent);
            ancestors.find(|&node| self.nodes[node].name == name).unwrap_or_else(|| {
                self.nodes.push(Node { name, parent, timer: Timer::default() });
                self.nodes.len() - 1
            })
        })
    }

    fn count_frame(&mut self, task: TaskId, name: Name) {
        *self.depths.entry((task, name)).or_default() += 1;
    }

    /// Says whether it was the outermost of its name.
    fn uncount_frame(&mut self, task: TaskId, name: Name) -> bool {
        let left = self.depths.remove(&(task, name)).map_or(0, |depth| depth - 1);
        if left > 0 {
            self.depths.insert((task, name), left);
        }
        left == 0
    }

    fn create(&mut self, creator: TaskId, task: TaskId, name: &str, time: Time) {
        let frames = self.live.get(&creator).map(|creator| &creator.frames);
        let parent =
            frames.and_then(|frames| Some((frames.last()?.node, self.nodes[frames.first()?.node].name)));
        let name = self.names.number(name);
        let frame = Frame {
            node: self.node(parent.map(|parent| parent.0), name),
            at_entry: Clocks::default(),
            inner: Span::ZERO,
            counts: Vec::new(),
        };
        self.count_frame(task, name);
        self.live.insert(
            task,
            Live { frames: vec![frame], clocks: Clocks::default(), since: time, running: false, parent },
        );
    }

    fn close_frame(&mut self, task: TaskId) {
        let Some(live) = self.live.get_mut(&task) else { return };
        let Some(Frame { node, at_entry, inner, counts }) = live.frames.pop() else { return };
        let (now, name) = (live.clocks, self.nodes[node].name);
        let active = now.active - at_entry.active;
        match (live.frames.last_mut(), live.parent) {
            (Some(outer), _) => {
                outer.inner += active;
                (0..)
                    .zip(&counts)
                    .for_each(|(column, it)| add_counts(&mut outer.counts, column, it.inclusive, 0));
            }
            (None, Some((_, parent))) => *self.edges.entry((parent, name)).or_default() += 1,
            (None, None) => {}
        }
        let mut timer = Timer { calls: 1, exclusive: active - inner, ..Timer::default() };
        let is_outermost = self.uncount_frame(task, name);
        for (column, it) in counts.iter().enumerate() {
            let inclusive = if is_outermost { it.inclusive } else { 0 };
            add_counts(self.counts.entry(name).or_default(), column, inclusive, it.exclusive);
        }
        if is_outermost {
            (timer.inclusive, timer.suspended) = (active, now.suspended - at_entry.suspended);
            timer.yields = now.yields - at_entry.yields;
        }
        self.nodes[node].timer.add(timer);
        self.by_name.entry(name).or_default().add(timer);
    }

    fn stop(&mut self, task: TaskId) {
        while self.live.get(&task).is_some_and(|live| !live.frames.is_empty()) {
            self.close_frame(task);
        }
        self.live.remove(&task);
    }

    /// Counts the tasks that never ended, as far as they got by `time`. Call it after a failed run.
    pub fn close(&mut self, time: Time) {
        let mut tasks: Vec<TaskId> = self.live.keys().copied().collect();
        tasks.sort_unstable();
        tasks
            .into_iter()
            .for_each(|task| self.observe(time, Place { task, ..Place::default() }, &Event::Stop));
    }
}

impl Observer for Timers {
    fn observe(&mut self, time: Time, Place { task, .. }: Place, event: &Event<'_>) {
        if let Event::New { child, name, .. } = *event {
            return self.create(task, child, name, time);
        }
        let Some(live) = self.live.get_mut(&task) else { return };
        let passed = time - std::mem::replace(&mut live.since, time);
        if live.running {
            live.clocks.active += passed;
        } else if live.clocks.yields > 0 {
            live.clocks.suspended += passed;
        }
        match *event {
            Event::Start | Event::Resume => live.running = true,
            Event::Yield { .. } => (live.running, live.clocks.yields) = (false, live.clocks.yields + 1),
            Event::Enter { name, .. } => {
                let (outer, at_entry) = (live.frames.last().map(|frame| frame.node), live.clocks);
                let name = self.names.number(name);
                let frame =
                    Frame { node: self.node(outer, name), at_entry, inner: Span::ZERO, counts: Vec::new() };
                self.count_frame(task, name);
                self.live.entry(task).and_modify(|live| live.frames.push(frame));
            }
            Event::Rename { name } => {
                let (parent, old) =
                    (live.parent.map(|parent| parent.0), self.nodes[live.frames[0].node].name);
                let name = self.names.number(name);
                let node = self.node(parent, name);
                self.uncount_frame(task, old);
                self.count_frame(task, name);
                self.live.entry(task).and_modify(|live| live.frames[0].node = node);
            }
            Event::Counted { counts } => {
                let Some(frame) = live.frames.last_mut() else { return };
                for Count { name, source, value } in counts {
                    let column = self.events.iter().position(|known| known.0 == *name && known.1 == *source);
                    let column = column.unwrap_or_else(|| {
                        self.events.push((name.clone(), source));
                        self.events.len() - 1
                    });
                    add_counts(&mut frame.counts, column, *value, *value);
                }
            }
            Event::Leave if live.frames.len() > 1 => self.close_frame(task),
            Event::Stop => self.stop(task),
            _ => {}
        }
    }
}

/// The table, with the names last so that long ones do no harm.
impl fmt::Display for Timers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{:>10} {:>10} {:>10} {:>10} {:>10}",
            "calls", "yields", "inclusive", "exclusive", "suspended"
        )?;
        let headings: Vec<String> =
            self.events.iter().map(|(name, source)| format!("{name} ({source})")).collect();
        let width = |heading: &String| heading.len().max(COUNT_WIDTH);
        for heading in &headings {
            write!(out, "  {heading:>0$} {1:>COUNT_WIDTH$}", width(heading), "exclusive")?;
        }
        writeln!(out, "  name")?;
        for (name, Timer { calls, yields, inclusive, exclusive, suspended }) in self.sorted() {
            write!(out, "{calls:>10} {yields:>10} {inclusive:>10} {exclusive:>10} {suspended:>10}")?;
            for (column, heading) in headings.iter().enumerate() {
                let Counts { inclusive, exclusive } = self.counts_at(name, column);
                write!(out, "  {inclusive:>0$} {exclusive:>COUNT_WIDTH$}", width(heading))?;
            }
            writeln!(out, "  {}", self.names.text(name).replace(char::is_control, " "))?;
        }
        Ok(())
    }
}
