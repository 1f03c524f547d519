//! From the simulation's events to the records that a measurement tool would make.
//!
//! Like such a tool, it sees the program's own messages, and those inside collectives only if asked.

use std::io;
use std::rc::Rc;

use maquette_sim_core::{Event, Message, Observer, Place, RegionKind, TaskId, Time};
use rustc_hash::FxHashMap;

use super::lens::{Degradation, Lens, Scope};
use super::record::{Counter, Format, Gathering, Phase, Record, Region, stem};
use crate::clock::picos;

/// The calls whose messages are over when they return.
const BLOCKING: [&str; 8] =
    ["Send", "Bsend", "Ssend", "Rsend", "Recv", "Mrecv", "Sendrecv", "Sendrecv_replace"];

#[derive(Default)]
struct Worker {
    /// The collective that its innermost call takes part in.
    gathering: Option<Gathering>,
    /// Whether that is the last that it began. A call may make others, as means to its own.
    has_just_joined: bool,
    /// Each counter's total, and whether that has yet to be recorded.
    totals: Vec<(u32, f64, bool)>,
}

/// Writes a trace. Attach it through a [`PerWorker`](crate::PerWorker), and that through a
/// [`Located`](super::Located).
pub struct Trace {
    lens: Lens,
    internals: bool,
    workers: Vec<Worker>,
    /// For each kind of region, and for bursts and sleeps, their numbers.
    regions: [FxHashMap<Box<str>, u32>; 4],
    /// For each region, whether it is one of the blocking calls.
    blocking: Vec<bool>,
    counters: FxHashMap<Rc<str>, u32>,
    parents: FxHashMap<TaskId, TaskId>,
    /// The non-blocking requests under way, and whether each is a send.
    requests: FxHashMap<u32, bool>,
}

impl Trace {
    /// A trace of `scope`, in each of the formats. `seed` fixes the degradation's random choices.
    pub fn new(formats: Vec<Box<dyn Format>>, scope: Scope, degradation: Degradation, seed: u64) -> Trace {
        Trace {
            internals: scope.internals,
            lens: Lens::new(formats, scope, degradation, seed),
            workers: Vec::new(),
            regions: Default::default(),
            blocking: Vec::new(),
            counters: FxHashMap::default(),
            parents: FxHashMap::default(),
            requests: FxHashMap::default(),
        }
    }

    /// Closes the regions that are still open, and completes the files. Gives each format's result.
    pub fn finish(&mut self, end: Time) -> Vec<io::Result<()>> {
        for track in 0..self.workers.len() {
            self.record_totals(track, picos(end));
            self.leave_collective(track, picos(end));
        }
        self.lens.finish(picos(end))
    }

    /// Whether one of its formats could not be written.
    pub fn has_failed(&self) -> bool {
        self.lens.has_failed()
    }

    /// With no kind, it is a burst or a sleep.
    fn region(&mut self, name: &str, kind: Option<RegionKind>) -> u32 {
        let known = &mut self.regions[kind.map_or(3, |kind| kind as usize)];
        let (is_stretch, kind) = (kind.is_none(), kind.unwrap_or(RegionKind::User));
        known.get(name).copied().unwrap_or_else(|| {
            let number = self.blocking.len() as u32;
            known.insert(name.into(), number);
            self.blocking.push(kind == RegionKind::Call && BLOCKING.contains(&stem(name)));
            self.lens.names.regions.push(Region { name: name.into(), kind, is_stretch });
            number
        })
    }

    fn counter(&mut self, name: &str, accumulates: bool) -> u32 {
        self.counters.get(name).copied().unwrap_or_else(|| {
            let (number, name) = (self.counters.len() as u32, Rc::<str>::from(name));
            self.counters.insert(name.clone(), number);
            self.lens.names.counters.push(Counter { name, accumulates });
            number
        })
    }

    fn record_totals(&mut self, track: usize, time: u64) {
        for (counter, total, fresh) in &mut self.workers[track].totals {
            if std::mem::take(fresh) {
                self.lens.point(track, time, Record::Value(*counter, *total));
            }
        }
    }

    fn leave_collective(&mut self, track: usize, time: u64) {
        if let Some(gathering) = self.workers[track].gathering.take() {
            self.lens.point(track, time, Record::Part(gathering));
        }
    }

    fn is_blocking(&self, track: usize, place: Place) -> bool {
        place.operation.is_none()
            && self.lens.innermost(track).is_some_and(|call| self.blocking[call as usize])
    }

    /// One-sided messages and those of background operations are no worker's doing.
    fn shows_internal(&self, message: &Message, place: Place) -> bool {
        let is_in_call = message.request.is_some() && place.operation.is_none();
        self.internals && message.internal && is_in_call && self.lens.sees(message.peer)
    }

    fn stretch(&mut self, track: usize, name: &str, since: Time, time: u64) {
        let region = self.region(name, None);
        self.lens.enter(track, picos(since), region, None, 0);
        self.record_totals(track, time);
        self.lens.leave(track, time);
    }

    fn hear(&mut self, track: usize, time: u64, place: Place, event: &Event<'_>) {
        match *event {
            Event::Enter { name, kind, site } => {
                self.record_totals(track, time);
                let phase = (kind == RegionKind::Task).then(|| {
                    let parent = self.parents.get(&place.task).map_or(0, |parent| parent.0);
                    Phase { task: place.task.0, parent, created: false }
                });
                let region = self.region(name, Some(kind));
                self.lens.enter(track, time, region, phase, site as u32);
            }
            Event::Leave => {
                self.record_totals(track, time);
                if self.workers[track].gathering.map(|it| it.region) == self.lens.innermost(track) {
                    self.leave_collective(track, time);
                }
                self.lens.leave(track, time);
            }
            Event::Computed { since, .. } => self.stretch(track, "compute", since, time),
            Event::Slept { since } => self.stretch(track, "sleep", since, time),
            Event::Counted { counts } => {
                for count in counts {
                    let counter = self.counter(&format!("{} ({})", count.name, count.source), true);
                    let (seen, totals) = (self.lens.multiplex(count.value), &mut self.workers[track].totals);
                    match totals.iter_mut().find(|total| total.0 == counter) {
                        Some(total) => *total = (counter, total.1 + seen, true),
                        None => totals.push((counter, seen, true)),
                    }
                }
            }
            Event::Sample { name, value } if value.is_finite() => {
                let counter = self.counter(name, false);
                self.lens.point(track, time, Record::Value(counter, value));
            }
            Event::New { child, locality, .. } if self.lens.sees(locality) => {
                self.lens.point(track, time, Record::Create(child.0));
            }
            Event::Send(message) if !message.internal && self.lens.sees(message.peer) => {
                let request = message.request.filter(|_| !self.is_blocking(track, place));
                self.requests.extend(request.map(|request| (request, true)));
                self.lens.point(track, time, Record::Send(Message { request, ..message }));
            }
            Event::Post { request, internal: false } if !self.is_blocking(track, place) => {
                self.requests.insert(request, false);
                self.lens.point(track, time, Record::Post(request));
            }
            Event::Receive(message) if !message.internal && self.lens.sees(message.peer) => {
                let request = message.request.filter(|request| self.requests.remove(request).is_some());
                self.lens.point(track, time, Record::Receive(Message { request, ..message }));
            }
            Event::Finish { request, cancelled } => match self.requests.remove(&request) {
                Some(true) if !cancelled => self.lens.point(track, time, Record::Complete(request)),
                // So too for a receive whose sender is not traced: it must end somehow.
                Some(_) => self.lens.point(track, time, Record::Cancel(request)),
                None => {}
            },
            Event::Volume { sent, received } if std::mem::take(&mut self.workers[track].has_just_joined) => {
                self.workers[track].gathering.iter_mut().for_each(|it| it.volume = Some([sent, received]));
            }
            Event::Send(message) | Event::Receive(message) if self.shows_internal(&message, place) => {
                let record = if let Event::Send(_) = event { Record::Send } else { Record::Receive };
                self.lens.point(track, time, record(Message { request: None, ..message }));
            }
            Event::Collective(part)
                if place.operation.is_none()
                    && self.workers[track].gathering.is_none()
                    && is_marked(part.name) =>
            {
                // A call that is named after its operation blocks until that is over.
                let is_named = |region: &u32| {
                    stem(&self.lens.names.regions[*region as usize].name)
                        .get(..part.name.len())
                        .is_some_and(|name| name.eq_ignore_ascii_case(part.name))
                };
                let is_persistent =
                    |region: &u32| stem(&self.lens.names.regions[*region as usize].name).ends_with("_init");
                if let Some(region) =
                    self.lens.innermost(track).filter(|it| is_named(it) && !is_persistent(it))
                {
                    let bytes = part.bytes.unwrap_or(0);
                    self.workers[track].gathering =
                        Some(Gathering { region, team: part.team, root: part.root, bytes, volume: None });
                    self.workers[track].has_just_joined = true;
                    self.lens.point(track, time, Record::Join);
                }
            }
            Event::Collective(_) => self.workers[track].has_just_joined = false,
            _ => {}
        }
    }
}

/// Of the collectives on windows and files, tools mark those that make or destroy one.
fn is_marked(operation: &str) -> bool {
    let Some(("win" | "file", deed)) = operation.split_once('_') else { return true };
    ["create", "allocate", "free", "open", "close"].iter().any(|known| deed.starts_with(known))
}

impl Observer for Trace {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        match *event {
            Event::Team { id, members, others } => {
                self.lens.names.teams.insert(id, [members.to_vec(), others.to_vec()]);
                return;
            }
            Event::New { .. } if place.task == TaskId::NONE => return,
            Event::New { child, .. } => drop(self.parents.insert(child, place.task)),
            Event::Stop => drop(self.parents.remove(&place.task)),
            Event::Arrive(_) | Event::Match { .. } | Event::Blocked { .. } | Event::Ready => return,
            _ => {}
        }
        if self.lens.sees(place.locality) {
            let is_loose = place.task == TaskId::NONE && matches!(event, Event::Sample { .. });
            let track = self.lens.track(place.locality, (!is_loose).then_some(place.worker));
            if track == self.workers.len() {
                self.workers.push(Worker::default());
            }
            self.hear(track, picos(time), place, event);
        }
    }
}
