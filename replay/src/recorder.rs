//! Writes a recording while the program runs.

mod numbering;
mod writer;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use maquette_smpi::Call;
use maquette_tasks::Runtime;
use maquette_tasks::journal::{self, Stage, Step, Strand};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::Serialize;

use self::numbering::Numbering;
use self::writer::Writer;
use crate::action::{Application, InParts, latest_counts};
use crate::format::{Core, Description, MOST_PARTITIONS, Origin};
use crate::operators::Trend;
use crate::symbols::{Gatherer, Unwinder};
use crate::{Action, Dependence, Particulars, Tasking};

/// Readings of the clock, with no communication between them, that are taken for a loop on it.
const CLOCK_LOOP: u32 = 100;

/// What recording has shown of a program.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    /// What the program did that a recording cannot hold.
    pub refused: Option<String>,
    /// Whether there are any dependences.
    pub timing_dependent: bool,
    /// Why the recording is valid only for the timing of this run.
    pub dependences: BTreeSet<Dependence>,
    /// Whether it read the clock, which it may have done only to report the time.
    pub reads_clock: bool,
    /// Whether it learnt where its ranks run.
    pub reads_host: bool,
    /// Whether it has a reduction whose result may depend on the algorithm, as sums of reals do.
    pub rounds: bool,
    /// A digest of the actions, bursts apart. Runs that took the same path have the same.
    pub path: String,
}

/// What is kept of a rank.
#[derive(Default)]
struct Track {
    /// The strand whose action was written last.
    strand: u64,
    path: u64,
    readings: u32,
    knows_host: bool,
    has_threads: bool,
}

/// Gives a whole recording its name.
type Commit = Box<dyn FnOnce() -> io::Result<()>>;

struct State {
    writer: Writer,
    /// Gone once the recording is finished or given up.
    commit: Option<Commit>,
    stage: Option<Stage>,
    has_tasks: bool,
    tracks: Vec<Track>,
    numbering: Numbering,
    stacks: Gatherer,
    engaged: FxHashSet<Strand>,
    findings: Findings,
    operators: BTreeMap<u32, Trend>,
    /// How many calls have had one of them.
    operator_calls: u64,
}

/// Records one run. Give it to a launcher's `record`.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("barrier.rec");
/// let recorder = maquette_replay::Recorder::create(&path)?;
/// maquette_smpi::Launcher::new(4).record(recorder).run(|world| async move { world.barrier().await })?;
/// assert!(maquette_replay::Recording::is_one(&path));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Recorder(RefCell<State>);

impl Recorder {
    /// For a file that takes the place of any at `path` once the run has succeeded.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Rc<Recorder>> {
        let path = std::path::absolute(path)?;
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.permissions(Permissions::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(&path))?;
        let (file, name) = draft.into_parts();
        Ok(Recorder::new(file, move || Ok(name.persist(path)?), None))
    }

    /// For an empty file. `commit` is called once that is whole. An executable has an `unwinder`.
    pub fn new(
        file: File,
        commit: impl FnOnce() -> io::Result<()> + 'static,
        unwinder: Option<Unwinder>,
    ) -> Rc<Recorder> {
        let mut stacks = Gatherer::default();
        stacks.unwinder = unwinder;
        Rc::new(Recorder(RefCell::new(State {
            writer: Writer::new(file),
            commit: Some(Box::new(commit)),
            stage: None,
            has_tasks: false,
            tracks: Vec::new(),
            numbering: Numbering::default(),
            stacks,
            engaged: FxHashSet::default(),
            findings: Findings::default(),
            operators: BTreeMap::new(),
            operator_calls: 0,
        })))
    }

    /// Whether its file could not be written.
    pub fn has_failed(&self) -> bool {
        self.0.try_borrow().is_ok_and(|state| state.writer.has_failed())
    }

    /// What has been found so far. There is nothing if a crash came in the middle of recording.
    pub fn findings(&self) -> Option<Findings> {
        let state = self.0.try_borrow().ok()?;
        let path = state.tracks.iter().fold(0, |path: u64, track| FxBuildHasher.hash_one((path, track.path)));
        Some(Findings { path: format!("{path:016x}"), ..state.findings.clone() })
    }
}

impl State {
    fn refuse(&mut self, what: String) {
        if self.commit.take().is_some() {
            self.findings.refused = Some(what);
        }
    }

    fn depend(&mut self, dependence: Dependence) {
        self.findings.dependences.insert(dependence);
        self.findings.timing_dependent = true;
    }

    #[inline]
    fn write(&mut self, strand: Strand, action: &Action) -> &[u8] {
        if self.has_tasks
            && std::mem::replace(&mut self.tracks[strand.locality as usize].strand, strand.number)
                != strand.number
        {
            self.writer.add(strand.locality, &Action::Switch(strand.number));
        }
        self.writer.add(strand.locality, action)
    }

    /// Adds to a rank's path. Its tasks take turns in an order that depends on timing, so theirs is a sum.
    #[inline]
    fn trace(&mut self, rank: u32, digest: u64) {
        let path = &mut self.tracks[rank as usize].path;
        *path =
            if self.has_tasks { path.wrapping_add(digest) } else { FxBuildHasher.hash_one((*path, digest)) };
    }

    /// Writes the counts of the burst or the declared work that comes next, and says whether there are any.
    #[inline]
    fn count(&mut self, strand: Strand) -> bool {
        let Some(stage) = self.stage.as_ref().filter(|stage| stage.meters.is_counting()) else {
            return false;
        };
        let counts = latest_counts(&stage.meters);
        !counts.is_empty() && !self.write(strand, &Action::Counted(counts)).is_empty()
    }

    /// Looks for dependences that only a series of actions shows, and for what a replay would refuse.
    #[inline]
    fn watch(&mut self, rank: u32, action: &Action) {
        use Action::*;
        let Track { readings, knows_host, has_threads, .. } = &mut self.tracks[rank as usize];
        match action {
            Clock => {
                *readings = readings.saturating_add(1);
                if *readings == CLOCK_LOOP {
                    self.depend(Dependence::ClockLoop);
                }
                self.findings.reads_clock = true;
            }
            Partitioned(_, call) if matches!(**call, InParts::Init { partitions, .. } if partitions > MOST_PARTITIONS) =>
            {
                self.refuse(format!("an operation of more than {MOST_PARTITIONS} partitions"));
            }
            // A thread that sleeps may be waiting for another to change a variable.
            Suspend(_) if *has_threads => self.depend(Dependence::ThreadOrder),
            Send(_) | Isend(..) | Recv(_) | Irecv(..) | Sendrecv(..) | Imrecv(..) | Partitioned(..) => {
                *readings = 0
            }
            Collective { .. } | Between { .. } | Neighbors { .. } | Window(..) | Transfer { .. } => {
                *readings = 0
            }
            Split { .. } | Create { .. } | CreateGroup { .. } | FromGroup { .. } if *knows_host => {
                self.depend(Dependence::Placement);
            }
            _ => {}
        }
    }

    fn particulars(&self, stage: &Stage, runtime: Option<&Runtime>) -> Particulars {
        let declares = self.stacks.unwinder.is_none();
        let tasking = |runtime: &Runtime| {
            let (workers, scheduler, overheads) = runtime.settings();
            let ranks = if runtime.has_shown_processors() { runtime.localities() } else { 0 };
            Tasking {
                workers,
                scheduler: scheduler.map(str::to_owned),
                overheads: [overheads.spawn, overheads.switch, overheads.steal].map(|span| span.as_picos()),
                mains: stage.mains,
                processors: (0..ranks).map(|rank| runtime.workers(rank)).collect(),
            }
        };
        Particulars {
            events: stage.meters.recorded(),
            declares,
            tasks: runtime.map(tasking),
            table: self.stacks.table(),
            operators: BTreeMap::new(),
        }
    }
}

impl journal::Journal for Recorder {
    fn begin(&self, stage: Stage, runtime: Option<&Runtime>) {
        let (state, ranks) = (&mut *self.0.borrow_mut(), stage.hosts.len());
        if state.stage.replace(stage).is_some() {
            state.commit = None;
            state.findings.refused = Some("a second run: make a `Recorder` for each".into());
        }
        state.has_tasks = runtime.is_some();
        state.writer.begin(ranks);
        state.tracks.resize_with(ranks, Track::default);
        state.numbering = Numbering::new(ranks, state.has_tasks);
    }

    fn step(&self, strand: Strand, step: Step) {
        let state = &mut *self.0.borrow_mut();
        if state.commit.is_none() {
            return;
        }
        match step {
            Step::Retire { .. } => {
                state.writer.add(strand.locality, &Action::Task(Box::new(step)));
                return;
            }
            Step::Spawn { .. } => state.tracks[strand.locality as usize].has_threads = true,
            Step::Burst(0) if !state.count(strand) => return,
            Step::Burst(1..) | Step::MemoryBurst { .. } | Step::Declare(_) => _ = state.count(strand),
            _ => {}
        }
        // The numbers in steps depend on timing, and so does who wakes whom.
        if !matches!(step, Step::Burst(_) | Step::MemoryBurst { .. } | Step::Thread(_)) {
            state.trace(strand.locality, FxBuildHasher.hash_one((1, std::mem::discriminant(&step))));
        }
        state.write(strand, &Action::Task(Box::new(step)));
    }

    fn engage(&self, strand: Strand, is_engaged: bool) {
        let state = &mut *self.0.borrow_mut();
        if !is_engaged {
            state.engaged.remove(&strand);
        } else if !state.engaged.insert(strand) {
            state.refuse("a task that awaits several calls at once, as with `join` or `select`".into());
        }
    }

    fn depend(&self, dependence: Dependence) {
        self.0.borrow_mut().depend(dependence);
    }

    fn note_clock(&self) {
        self.0.borrow_mut().findings.reads_clock = true;
    }

    fn refuse(&self, what: String) {
        self.0.borrow_mut().refuse(what);
    }

    fn finish(&self, runtime: Option<&Runtime>) -> Result<(), String> {
        let state = &mut *self.0.borrow_mut();
        if let Some(what) = &state.findings.refused {
            return Err(format!("a recording cannot hold {what}; run the program on each platform instead"));
        }
        if runtime.is_some_and(Runtime::has_raced) {
            state.depend(Dependence::WorkStealing);
        }
        let (Some(commit), Some(stage)) = (state.commit.take(), &state.stage) else { return Ok(()) };
        let Findings { dependences, reads_clock, .. } = state.findings.clone();
        let Stage { platform, hosts, meters, .. } = stage;
        let (compute, firsts) = (meters.compute(), state.writer.close_chains());
        let origin = Origin::of(platform, compute);
        let core = |rank: u32| Core::of(platform, hosts[rank as usize], meters, rank, compute, Some(origin));
        let ranks = (0..).zip(firsts).map(|(rank, first)| (first, core(rank))).collect();
        let description = (
            Description { compute, dependences, reads_clock, ranks },
            state.particulars(stage, runtime),
            origin,
            &state.operators,
        );
        let description = postcard::to_stdvec(&description).expect("it can be written to memory");
        state.writer.finish(&description).and_then(|()| commit()).map_err(|error| error.to_string())
    }
}

impl maquette_smpi::Journal for Recorder {
    fn act(&self, strand: Strand, mut action: Action) {
        let (state, rank) = (&mut *self.0.borrow_mut(), strand.locality);
        if state.commit.is_none() {
            return;
        }
        match action {
            Action::Burst(_) | Action::MemoryBurst { .. } => {
                if state.count(strand) || !matches!(action, Action::Burst(0)) {
                    state.write(strand, &action);
                }
                return;
            }
            Action::Leave | Action::Sample(..) => {
                state.write(strand, &action);
                return;
            }
            Action::Work(_) | Action::Execute(_) => _ = state.count(strand),
            _ => {}
        }
        if state.numbering.renumber(rank, &mut action).is_none() {
            return state.refuse("a request or a communicator of a kind that is not recorded".into());
        }
        state.watch(rank, &action);
        let digest = FxBuildHasher.hash_one(state.write(strand, &action));
        // When the last use of something ends may depend on timing.
        if !matches!(action, Action::Forget(_)) {
            state.trace(rank, digest);
        }
    }

    fn enter(&self, strand: Strand, call: Call, region: Option<&str>) {
        let state = &mut *self.0.borrow_mut();
        if state.commit.is_none() {
            return;
        }
        let stack = state.stacks.number(call);
        match region {
            None => _ = state.write(strand, &Action::Enter(stack)),
            Some(name) => {
                state.trace(strand.locality, FxBuildHasher.hash_one(name));
                state.write(strand, &Action::EnterRegion(name.into(), stack));
            }
        }
    }

    fn note_host(&self, rank: u32) {
        let state = &mut *self.0.borrow_mut();
        (state.tracks[rank as usize].knows_host, state.findings.reads_host) = (true, true);
    }

    fn begin_operator(&self, strand: Strand, number: u32) -> u64 {
        let state = &mut *self.0.borrow_mut();
        state.operator_calls += 1;
        if state.commit.is_some() {
            state.write(
                strand,
                &Action::Operator { number, call: state.operator_calls, applications: Vec::new() },
            );
        }
        state.operator_calls
    }

    fn end_operator(&self, rank: u32, number: u32, call: u64, applications: Vec<Application>) {
        let state = &mut *self.0.borrow_mut();
        if state.commit.is_some() {
            applications
                .iter()
                .for_each(|application| state.operators.entry(number).or_default().add(application));
            state.writer.add(rank, &Action::Applied { call, applications });
        }
    }

    fn note_rounding(&self) {
        self.0.borrow_mut().findings.rounds = true;
    }
}
