//! The stream as tools with a stack of timers for each thread need it, such as TAU and Score-P.

use maquette_sim_core::{Event, Observer, Place, RegionKind, TaskId, Time};
use rustc_hash::FxHashMap;

use crate::names::{Name, Names};

#[derive(Clone, Copy)]
struct Open {
    name: Name,
    kind: RegionKind,
    site: usize,
}

/// Makes each worker's `Enter` and `Leave` events nest perfectly.
///
/// Every phase becomes a region of kind [`RegionKind::Task`]. When a phase ends, the task's open
/// regions close, innermost first, before its `Yield`. They open again, outermost first, after its
/// `Resume`. All other events pass unchanged.
pub struct PerWorker<O> {
    /// The tool.
    pub tool: O,
    names: Names,
    /// Each live task's name, then its open regions.
    stacks: FxHashMap<TaskId, Vec<Open>>,
}

impl<O: Observer> PerWorker<O> {
    /// Adapts the stream for `tool`.
    pub fn new(tool: O) -> Self {
        PerWorker { tool, names: Names::default(), stacks: FxHashMap::default() }
    }

    fn open_all(&mut self, time: Time, place: Place) {
        for &Open { name, kind, site } in self.stacks.get(&place.task).into_iter().flatten() {
            self.tool.observe(time, place, &Event::Enter { name: self.names.text(name), kind, site });
        }
    }

    fn close_all(&mut self, time: Time, place: Place) {
        for _ in self.stacks.get(&place.task).into_iter().flatten() {
            self.tool.observe(time, place, &Event::Leave);
        }
    }
}

impl<O: Observer> Observer for PerWorker<O> {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        if let Event::Yield { .. } | Event::Stop | Event::Rename { .. } = event {
            self.close_all(time, place);
        }
        self.tool.observe(time, place, event);
        match *event {
            Event::New { child, name, .. } => {
                self.stacks.insert(
                    child,
                    vec![Open { name: self.names.number(name), kind: RegionKind::Task, site: 0 }],
                );
            }
            Event::Start | Event::Resume => self.open_all(time, place),
            Event::Rename { name } => {
                if let Some(stack) = self.stacks.get_mut(&place.task) {
                    stack[0].name = self.names.number(name);
                }
                self.open_all(time, place);
            }
            Event::Enter { name, kind, site } => {
                self.stacks.entry(place.task).or_default().push(Open {
                    name: self.names.number(name),
                    kind,
                    site,
                });
            }
            Event::Leave => drop(self.stacks.get_mut(&place.task).and_then(Vec::pop)),
            Event::Stop => drop(self.stacks.remove(&place.task)),
            _ => {}
        }
    }
}
