//! Tells a recorder what a program asks of the runtime, so that a replay can ask it again.
//!
//! The unit is the *strand*: one body of the program's, whether it runs as a task or inside another.
//! Its [`Step`]s are calls of [`Tasks`] and not their effects, so a replay schedules them anew. Each
//! public method notes one step, and the runtime itself uses private forms that note none.

mod gate;
mod player;
mod step;

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use maquette_counters::Meters;
use maquette_platforms::Platform;
use maquette_sim_core::HostId;
use serde::{Deserialize, Serialize};

pub use gate::Gate;
pub use player::{Counted, Futures};
pub use step::{Step, Waiting};

use crate::{Runtime, Tasks};

/// A body of the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strand {
    /// The locality that it was made for.
    pub locality: u32,
    /// Zero for a locality's first task. Any other is unique in the run.
    pub number: u64,
}

/// A way in which what a program does can depend on timing or placement. Recordings store it by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dependence {
    /// It accepts messages from any source.
    Wildcard,
    /// It looks for a result without blocking.
    Polling,
    /// It goes on with whichever result comes first.
    FirstCompletion,
    /// It reads the clock over and over without communicating.
    ClockLoop,
    /// It divides localities by host, or at all after asking for its host's name.
    Placement,
    /// Workers took tasks from one another, or from a queue that they share.
    WorkStealing,
    /// Threads race for locks, chunks of loops or tasks.
    ThreadOrder,
    /// It reads what other localities may be writing.
    SharedData,
    /// It withdraws operations that may have completed.
    Cancellation,
}

/// The run that is being recorded.
pub struct Stage {
    /// The machine.
    pub platform: Rc<Platform>,
    /// The host of each locality.
    pub hosts: Vec<HostId>,
    /// Its bursts and counters.
    pub meters: Meters,
    /// How many localities start with a task.
    pub mains: u32,
}

/// A recorder.
pub trait Journal {
    /// The run is about to start.
    fn begin(&self, stage: Stage, runtime: Option<&Runtime>);
    /// Adds a strand's next step.
    fn step(&self, strand: Strand, step: Step);
    /// A strand is in a call from now on, or is no longer. A replay makes one call at a time.
    fn engage(&self, strand: Strand, is_engaged: bool);
    /// What the program does next may depend on timing.
    fn depend(&self, dependence: Dependence);
    /// The program has learnt the time.
    fn note_clock(&self);
    /// The program does something that a recording cannot hold.
    fn refuse(&self, what: String);
    /// The run has succeeded. The error says why there is no recording.
    fn finish(&self, runtime: Option<&Runtime>) -> Result<(), String>;
}

/// A strand's stay in a call, until this is dropped.
pub struct Engagement(Option<Box<(Rc<dyn Journal>, Strand)>>);

impl Engagement {
    /// For a run that is not recorded.
    pub const NONE: Engagement = Engagement(None);

    /// Tells the journal of its start and its end.
    pub fn new(journal: Rc<dyn Journal>, strand: Strand) -> Engagement {
        journal.engage(strand, true);
        Engagement(Some(Box::new((journal, strand))))
    }
}

impl Drop for Engagement {
    #[inline]
    fn drop(&mut self) {
        if let Some(engaged) = &self.0 {
            engaged.0.engage(engaged.1, false);
        }
    }
}

/// A runtime's journal, and the numbering of what steps refer to.
pub(crate) struct Notes {
    journal: Rc<dyn Journal>,
    numbers: Cell<u64>,
}

impl Notes {
    fn number(&self) -> u64 {
        self.numbers.replace(self.numbers.get() + 1) + 1
    }

    pub(crate) fn tag(self: &Rc<Self>, is_future: bool) -> Tag {
        let (uses, locality) = Default::default();
        Tag { notes: self.clone(), number: self.number(), is_future, uses, locality }
    }
}

/// The number of a future or a gate. Once that is gone, a replay learns when it can forget it.
pub(crate) struct Tag {
    notes: Rc<Notes>,
    number: u64,
    is_future: bool,
    uses: Cell<u64>,
    /// Where it was used last.
    locality: Cell<u32>,
}

impl Tag {
    fn mention(&self, strand: Strand) -> u64 {
        self.uses.update(|uses| uses + 1);
        self.locality.set(strand.locality);
        self.number
    }

    pub(crate) fn depend(&self, dependence: Dependence) {
        self.notes.journal.depend(dependence);
    }
}

impl Drop for Tag {
    fn drop(&mut self) {
        if self.uses.get() > 0 {
            let step = Step::Retire { number: self.number, is_future: self.is_future, uses: self.uses.get() };
            self.notes.journal.step(Strand { locality: self.locality.get(), number: 0 }, step);
        }
    }
}

/// What a step is written with.
pub(crate) struct Pen<'a> {
    notes: &'a Rc<Notes>,
    strand: Strand,
}

impl Pen<'_> {
    /// A future's number, which is zero if it was made with its value.
    pub(crate) fn future<T>(&self, future: &crate::Future<T>) -> u64 {
        future.tag(self.notes).map_or(0, |tag| tag.mention(self.strand))
    }

    pub(crate) fn futures<T>(&self, futures: &[crate::Future<T>]) -> Vec<u64> {
        futures.iter().map(|future| self.future(future)).collect()
    }
}

impl Runtime {
    /// Has `journal` hear of all that tasks do. Call it once, before any starts.
    pub fn record(&self, journal: Rc<dyn Journal>) {
        let notes = Rc::new(Notes { journal, numbers: Cell::new(0) });
        assert!(self.0.notes.set(notes).is_ok(), "a runtime has one journal");
    }

    /// Whether it has a journal.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.0.notes.get().is_some()
    }

    /// The strand that is running, if the run is recorded.
    #[inline]
    pub fn strand(&self) -> Option<Strand> {
        self.0.strand.get()
    }

    #[inline]
    pub(crate) fn journal(&self) -> Option<&dyn Journal> {
        self.0.notes.get().map(|notes| &*notes.journal)
    }

    /// Notes that what the program does next may depend on timing.
    #[inline]
    pub fn depend(&self, dependence: Dependence) {
        self.journal().inspect(|journal| journal.depend(dependence));
    }

    #[inline]
    fn pen(&self) -> Option<Pen<'_>> {
        Some(Pen { strand: self.strand()?, notes: self.0.notes.get()? })
    }

    /// Records the running strand's next step, which lasts until the result is dropped.
    #[inline]
    pub(crate) fn note(&self, step: impl FnOnce(&Pen<'_>) -> Step) -> Engagement {
        let Some(pen) = self.pen() else { return Engagement::NONE };
        pen.notes.journal.step(pen.strand, step(&pen));
        Engagement::new(pen.notes.journal.clone(), pen.strand)
    }
}

/// The strand that a body will be, if the run is recorded.
#[derive(Clone, Copy)]
pub(crate) struct Branch(pub(crate) Option<Strand>);

impl Branch {
    pub(crate) fn number(self) -> u64 {
        self.0.map_or(0, |strand| strand.number)
    }
}

impl Tasks {
    #[inline]
    pub(crate) fn branch(&self, locality: Option<u32>) -> Branch {
        let strand = |pen: Pen<'_>| Strand {
            locality: locality.unwrap_or_else(|| self.place().locality),
            number: pen.notes.number(),
        };
        Branch(self.0.pen().map(strand))
    }

    /// Runs a body of the program's as its strand.
    #[inline]
    pub(crate) async fn follow<F: Future>(
        &self,
        Branch(strand): Branch,
        body: impl FnOnce(Tasks) -> F,
    ) -> F::Output {
        let running = &self.0.0.strand;
        let outer = running.replace(strand);
        let mut code = pin!(body(self.clone()));
        running.set(outer);
        poll_fn(|context| {
            let outer = running.replace(strand);
            let polled = code.as_mut().poll(context);
            if polled.is_ready() {
                self.0.note(|_| Step::End);
            }
            running.set(outer);
            polled
        })
        .await
    }
}
