//! The program's functions, as regions round its calls, like those that a compiler instruments.
//!
//! A stack is known only where a call or a region opens. So, as in the truth, the computation that ends
//! there counts as being in the same functions, and a function is left when a stack no longer has it.

use std::io;

use indexmap::{IndexMap, IndexSet};
use maquette_otf2::{Attribute, Events};

use crate::contexts::SourceFrame;
use crate::trace::record::Definitions;

/// How many records may wait for the next stack.
const MOST_WAITING: usize = 1 << 12;
/// The attributes, by their numbers in the archive.
pub(super) const GUID: u32 = 0;
pub(super) const PARENT_GUID: u32 = 1;
pub(super) const CALL_SITE: u32 = 2;

/// A function's region, and the line that called it.
#[derive(Clone, Copy, PartialEq)]
struct Frame {
    region: u32,
    called_from: Option<u32>,
}

#[derive(Default)]
struct Stack {
    frames: Vec<Frame>,
    /// The line that opens the region.
    line: Option<u32>,
}

/// A function's file, with the first and last of its lines that are in any stack.
pub(super) type Extent = Option<(String, u32, u32)>;

/// What the stacks of a run refer to.
pub(super) struct Sources {
    /// Their regions follow the others.
    pub(super) functions: IndexMap<String, Extent>,
    pub(super) lines: IndexSet<(String, u32)>,
    /// By number, from zero, which is none.
    stacks: Vec<Stack>,
}

impl Sources {
    pub(super) fn new(stacks: Vec<Vec<SourceFrame>>, names: &Definitions) -> Sources {
        let mut all =
            Sources { functions: IndexMap::new(), lines: IndexSet::new(), stacks: vec![Stack::default()] };
        for frames in stacks {
            let mut stack = Stack::default();
            for frame in &frames {
                let line = frame.line();
                if let Some(name) = &frame.function {
                    let entry = all.functions.entry(name.clone());
                    let region = (names.regions.len() + entry.index()) as u32;
                    stack.frames.push(Frame { region, called_from: stack.line });
                    let extent = entry.or_default();
                    if let Some((file, line)) = line {
                        let (own, first, last) = extent.get_or_insert_with(|| (file.to_owned(), line, line));
                        if own == file {
                            (*first, *last) = (line.min(*first), line.max(*last));
                        }
                    }
                }
                stack.line = line.map(|(file, line)| all.lines.insert_full((file.to_owned(), line)).0 as u32);
            }
            all.stacks.push(stack);
        }
        all
    }
}

/// An open region, and the functions that are open directly inside it.
struct Level<'a> {
    /// The functions that were open when it was entered.
    outer: &'a [Frame],
    inner: &'a [Frame],
    /// If it is a task, the function that has its name, which is not shown again.
    namesake: Option<u32>,
}

enum Waiting {
    Enter(u32),
    Leave(u32),
    Metric(u32, f64),
}

/// Writes one location's regions and metrics.
pub(super) struct Paths<'a> {
    events: &'a Events<'a>,
    sources: &'a Sources,
    names: &'a Definitions,
    levels: Vec<Level<'a>>,
    /// Bursts and sleeps since the last stack, with their times.
    waiting: Vec<(u64, Waiting)>,
    is_in_burst: bool,
}

fn shared(one: &[Frame], other: &[Frame]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

impl<'a> Paths<'a> {
    pub(super) fn new(events: &'a Events<'a>, sources: &'a Sources, names: &'a Definitions) -> Self {
        let levels = vec![Level { outer: &[], inner: &[], namesake: None }];
        Paths { events, sources, names, levels, waiting: Vec::new(), is_in_burst: false }
    }

    /// Writes what has waited, and gives the writer for any other record.
    pub(super) fn flush(&mut self) -> io::Result<&'a Events<'a>> {
        for (time, record) in self.waiting.drain(..) {
            match record {
                Waiting::Enter(region) => self.events.enter(time, region, &[]),
                Waiting::Leave(region) => self.events.leave(time, region),
                Waiting::Metric(metric, value) => self.events.metric(time, metric, value),
            }?;
        }
        Ok(self.events)
    }

    /// Leaves and enters functions until `frames` are open, before whatever has waited.
    fn reach(&mut self, frames: &'a [Frame], time: u64) -> io::Result<()> {
        let time = self.waiting.first().map_or(time, |first| first.0);
        let level = self.levels.last_mut().expect("the outermost level stays");
        let has_namesake = frames.first().is_some_and(|first| Some(first.region) == level.namesake);
        let wanted = &frames[shared(frames, level.outer).max(has_namesake.into())..];
        let (kept, open) = (shared(wanted, level.inner), std::mem::replace(&mut level.inner, wanted));
        open[kept..].iter().rev().try_for_each(|frame| self.events.leave(time, frame.region))?;
        for frame in &wanted[kept..] {
            let site = frame.called_from.map(|line| (CALL_SITE, Attribute::Line(line)));
            self.events.enter(time, frame.region, site.as_slice())?;
        }
        self.flush().map(drop)
    }

    /// A burst or a sleep begins.
    pub(super) fn stretch(&mut self, time: u64, region: u32) -> io::Result<()> {
        if self.waiting.len() >= MOST_WAITING {
            self.reach(&[], time)?;
        }
        self.is_in_burst = true;
        self.waiting.push((time, Waiting::Enter(region)));
        Ok(())
    }

    pub(super) fn enter(&mut self, time: u64, region: u32, stack: u32) -> io::Result<()> {
        let Stack { frames, line } = &self.sources.stacks[stack as usize];
        self.reach(frames, time)?;
        self.levels.push(Level { outer: frames, inner: &[], namesake: None });
        self.events.enter(time, region, line.map(|line| (CALL_SITE, Attribute::Line(line))).as_slice())
    }

    /// A phase of a task begins, which has the task's number and its parent's.
    pub(super) fn phase(&mut self, time: u64, region: u32, [task, parent]: [u64; 2]) -> io::Result<()> {
        self.reach(&[], time)?;
        let function = self.sources.functions.get_index_of(&*self.names.regions[region as usize].name);
        let namesake = function.map(|index| (self.names.regions.len() + index) as u32);
        self.levels.push(Level { outer: &[], inner: &[], namesake });
        self.events.enter(
            time,
            region,
            &[(GUID, Attribute::Number(task)), (PARENT_GUID, Attribute::Number(parent))],
        )
    }

    pub(super) fn leave(&mut self, time: u64, region: u32) -> io::Result<()> {
        if std::mem::take(&mut self.is_in_burst) {
            self.waiting.push((time, Waiting::Leave(region)));
            return Ok(());
        }
        self.reach(&[], time)?;
        self.levels.pop();
        self.events.leave(time, region)
    }

    pub(super) fn metric(&mut self, time: u64, metric: u32, value: f64) -> io::Result<()> {
        if (1..2 * MOST_WAITING).contains(&self.waiting.len()) {
            self.waiting.push((time, Waiting::Metric(metric, value)));
            return Ok(());
        }
        self.flush()?.metric(time, metric, value)
    }

    pub(super) fn finish(mut self, time: u64) -> io::Result<()> {
        self.reach(&[], time)
    }
}
