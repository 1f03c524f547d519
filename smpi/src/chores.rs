//! The time of what a rank does to data inside the library: reductions, packing and copies.
//!
//! The library's own [`Chore`]s are modelled. The program's reduction operator is timed as a burst. Both
//! take a core and draw on the host's memory, and count as time of the MPI call.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use maquette_counters::{Chore, Compute};
use maquette_data::{Buffer, Op};
use maquette_sim_core::Burst;

use crate::action::{self, Action, Application};
use crate::{Collective, Job, Journal, Rank};

#[derive(Default)]
pub(crate) struct Chores {
    take_time: Cell<bool>,
    /// What the program's operator took, from its return until [`Rank::reduce`] returns.
    operated: Cell<Burst>,
    /// Whether that operator is running. The calls that it makes cannot wait, and are part of its burst.
    is_operating: Cell<bool>,
}

/// The packing of those buffers whose data is scattered, if any are.
#[inline]
pub fn packing(buffers: impl IntoIterator<Item = impl std::borrow::Borrow<Buffer>>) -> Option<Chore> {
    let (mut bytes, mut runs, mut reach) = (0u64, 0u64, 0u64);
    for buffer in buffers {
        let buffer = buffer.borrow();
        if let Some(more) = buffer.scattered_runs() {
            let span = buffer.datatype().span(buffer.count());
            bytes = bytes.saturating_add(buffer.bytes());
            runs = runs.saturating_add(more);
            reach = reach.saturating_add(span.end.abs_diff(span.start).max(buffer.bytes()));
        }
    }
    (runs > 0).then_some(Chore::Pack { bytes, runs, reach })
}

/// The copy of a buffer to contiguous memory, or from it.
pub fn copying(buffer: &Buffer) -> Chore {
    packing([buffer]).unwrap_or(Chore::Copy(buffer.bytes()))
}

/// A built-in reduction of `bytes` into a buffer.
pub(crate) fn reduction(bytes: u64, into: &Buffer) -> Chore {
    Chore::Reduce { bytes, elements: bytes / into.datatype().basic().map_or(1, |basic| basic.size()) }
}

impl Chores {
    fn add_to_operator(&self, more: Burst) {
        let Burst { span, bytes } = self.operated.get();
        self.operated.set(Burst { span: span + more.span, bytes: bytes.saturating_add(more.bytes) });
    }
}

impl Job {
    /// Says whether the library's own chores take time, where the platform's conventions allow that.
    pub fn time_chores(&self, do_take_time: bool) {
        self.0.chores.take_time.set(do_take_time && !self.model().behaviours.free_chores);
    }

    /// What a chore takes on a free core of a rank's host.
    #[inline]
    pub(crate) fn cost_of(&self, rank: u32, chore: impl FnOnce() -> Chore) -> Burst {
        match self.meters().get() {
            Some(meters) if self.0.chores.take_time.get() => meters.cost_of(rank, chore()),
            _ => Burst::ZERO,
        }
    }
}

impl Rank {
    /// Records a chore, and takes its time.
    pub fn chore(&self, chore: Chore) -> impl Future<Output = ()> {
        let (job, mut burst) = (self.job(), self.job().cost_of(self.index(), || chore));
        if self.is_operating() {
            // A stopwatch has seen the work itself, but counters have not.
            let is_counted = job.meters().get().is_some_and(|meters| meters.compute() == Compute::Counted);
            job.0.chores.add_to_operator(if is_counted { burst } else { Burst::ZERO });
            burst = Burst::ZERO;
        } else {
            self.record(|| Action::Chore(chore));
        }
        self.toil(burst)
    }

    /// `MPI_Reduce_local`. The program's own operator is then plain computation.
    pub async fn reduce_locally(&self, op: &Op, input: &Buffer, inout: &Buffer) {
        op.apply(input, inout);
        if op.is_predefined() {
            return self.chore(reduction(inout.bytes(), inout)).await;
        }
        if inout.bytes() > 0 && !self.is_operating() {
            let burst = self.job().0.chores.operated.take();
            self.record(|| Action::burst(burst));
            self.compute_for(burst).await;
        }
    }

    /// Runs the program's operator, which is being applied for this rank. `run` says what it took.
    pub fn operate(&self, run: impl FnOnce() -> Burst) {
        let chores = &self.job().0.chores;
        chores.is_operating.set(true);
        let burst = run();
        chores.is_operating.set(false);
        chores.add_to_operator(burst);
    }

    /// Whether [`Rank::operate`] is under way.
    pub fn is_operating(&self) -> bool {
        self.job().0.chores.is_operating.get()
    }

    /// Applies `op` for a collective, and gives what that takes.
    #[inline]
    pub(crate) fn reduce(&self, op: &Op, input: &Buffer, inout: &Buffer) -> Burst {
        op.apply(input, inout);
        match op.is_predefined() {
            true => self.job().cost_of(self.index(), || reduction(input.bytes().min(inout.bytes()), inout)),
            false => self.job().0.chores.operated.take(),
        }
    }

    /// Takes the time of a collective's copy.
    #[inline]
    pub(crate) fn copied(&self, bytes: u64) -> impl Future<Output = ()> {
        self.toil(self.job().cost_of(self.index(), || Chore::Copy(bytes)))
    }

    /// Computes inside the library. The future is small, as every rank may hold one.
    #[inline]
    pub(crate) fn toil(&self, burst: Burst) -> impl Future<Output = ()> {
        let mut work = (!burst.is_zero()).then(|| self.start_toil(burst));
        poll_fn(move |context| work.as_mut().map_or(Poll::Ready(()), |work| work.as_mut().poll(context)))
    }

    #[inline(never)]
    fn start_toil(&self, mut burst: Burst) -> Pin<Box<dyn Future<Output = ()> + '_>> {
        Box::pin(async move {
            let (job, index, host) = (self.job(), self.index(), self.host());
            // It shares the luck of the burst before it, so that the algorithm does not change any other's.
            let number = self.engine().rank(index).bursts;
            burst.span =
                job.platform().perturb(index, host, self.now(), burst.span, job.settings().seed, number);
            let domain = job.meters().get().and_then(|meters| meters.domain(index, 0));
            let since = self.now();
            job.kernel().compute_burst(host, domain, burst).await;
            let mut engine = self.engine();
            let state = engine.rank(index);
            if state.process == Some(job.kernel().current()) {
                state.transfers += self.now() - since;
            }
        })
    }

    /// If the run is recorded, has what the program's operator takes in this call recorded too. The
    /// collective's own action must come next.
    #[inline]
    pub fn record_operator(&self, collective: &mut Collective) {
        if let Some(journal) = self.job().0.journal.get()
            && let Some(op) = collective.op_mut()
            && let (Some(number), Some(strand)) = (op.number(), self.strand())
        {
            let (journal, call) = (journal.clone(), journal.begin_operator(strand, number));
            let log = Log { journal, rank: self.clone(), number, call, applications: RefCell::default() };
            let original = op.clone();
            let logged = move |input: &Buffer, inout: &Buffer| {
                original.apply(input, inout);
                log.add(inout.bytes());
            };
            *op = Op::numbered(number, op.is_commutative(), Rc::new(logged));
        }
    }
}

/// The applications of the program's operator in one call. It is dropped when the call is over.
struct Log {
    journal: Rc<dyn Journal>,
    rank: Rank,
    number: u32,
    call: u64,
    applications: RefCell<Vec<Application>>,
}

impl Log {
    fn add(&self, vector: u64) {
        let job = self.rank.job();
        let Burst { span, bytes } = job.0.chores.operated.get();
        let counts = job.meters().get().map(action::latest_counts).unwrap_or_default();
        self.applications.borrow_mut().push(Application { vector, picos: span.as_picos(), bytes, counts });
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.journal.end_operator(self.rank.index(), self.number, self.call, self.applications.take());
    }
}
