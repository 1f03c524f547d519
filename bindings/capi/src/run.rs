//! Running a program's ranks, and serving the C library calls that the loader takes over.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Weak;
use std::time::Duration;

use maquette_counters::Meters;
use maquette_loader::Services;
use maquette_sim_core::Span;
use maquette_smpi::action::Action;
use maquette_smpi::{Job, Rank, Topology};

use crate::caller::Phase;
use crate::prelude::*;

/// How long the others go on after a rank fails before `MPI_Finalize`. Real launchers take a moment
/// too, and programs rely on it: one rank prints the usage, and all exit.
const GRACE: Span = Span::from_millis(1);

/// Reports a failure that cannot wait for the simulation to stop, and ends the process. It is given
/// the rank at fault, the exit status and the message.
pub type Fatal = fn(Option<u32>, i32, &str) -> !;

/// What the ranks of the one job in this process share.
pub(crate) struct Runtime {
    job: Job,
    /// The number of ranks, where C can point to it.
    pub(crate) size: i32,
    pub(crate) meters: Meters,
    pub(crate) latest_topology: Cell<Weak<Topology>>,
    callers: OnceCell<Box<[Caller]>>,
    running: Cell<u32>,
    /// The first rank to exit with a status other than zero, and that status.
    failed: Cell<Option<(u32, i32)>>,
    unfinalized: RefCell<Vec<u32>>,
    fatal: Fatal,
}

struct Installed(Cell<Option<&'static Runtime>>, Cell<&'static [Caller]>);

// SAFETY: it is set before the program can start a thread, and what it points to is reached only
// for a rank that the loader names, which it does only on the simulation's thread, or
// to read what changes only in MPI's start and end.
unsafe impl Sync for Installed {}

static INSTALLED: Installed = Installed(Cell::new(None), Cell::new(&[]));

impl Runtime {
    fn get() -> &'static Runtime {
        INSTALLED.0.get().expect("a job is installed before its ranks run")
    }

    pub(crate) fn caller(rank: u32) -> &'static Caller {
        &INSTALLED.1.get()[rank as usize]
    }

    /// The rank that started this thread, if it is not the simulation's. Only its phase and its
    /// thread level may be read.
    pub(crate) fn caller_of_other_thread() -> Option<&'static Caller> {
        INSTALLED.1.get().get(maquette_loader::on_other_thread().then(maquette_loader::resident)? as usize)
    }

    #[inline]
    pub(crate) fn current_caller() -> Option<&'static Caller> {
        INSTALLED.1.get().get(maquette_loader::current()? as usize)
    }
}

/// Makes `job` the one that MPI calls act on. Call it once, before any rank runs.
pub fn install(job: Job, meters: Meters, fatal: Fatal) {
    meters.identify_threads(|| maquette_loader::thread_id().unwrap_or(0) as u64);
    let runtime: &'static Runtime = Box::leak(Box::new(Runtime {
        running: Cell::new(job.size()),
        size: job.size().cast_signed(),
        job,
        meters,
        latest_topology: Cell::default(),
        callers: OnceCell::new(),
        failed: Cell::new(None),
        unfinalized: RefCell::default(),
        fatal,
    }));
    let callers = (0..runtime.job.size()).map(|index| Caller::new(runtime.job.rank(index), runtime));
    INSTALLED.1.set(runtime.callers.get_or_init(|| callers.collect()));
    INSTALLED.0.set(Some(runtime));
}

/// Ends the process because `name` was called where there is no rank to call it.
#[cold]
pub(crate) fn outside_any_rank(name: &str) -> ! {
    let message = match maquette_loader::on_other_thread() {
        true => format!(
            "{name} was called from a real thread, which Maquette does not simulate. Make MPI calls from \
             the main thread; docs/threads.md says which threads are simulated"
        ),
        false => format!(
            "{name} was called before `main`'s own constructors or after its exit, where there is no rank"
        ),
    };
    match INSTALLED.0.get() {
        Some(runtime) => (runtime.fatal)(None, 1, &message),
        None => {
            eprintln!("maquette: error: {message}");
            std::process::exit(1)
        }
    }
}

/// Runs the program as one rank.
pub async fn run_rank(rank: Rank) -> Result<()> {
    let status = maquette_loader::run(rank.index(), |stack| rank.job().kernel().note_stack(stack)).await;
    // Boxed, so that the ranks do not carry its state all their lives.
    Box::pin(end(Runtime::caller(rank.index()), status)).await;
    Ok(())
}

async fn end(me: &Caller, status: i32) {
    let (rank, runtime) = (me.rank(), me.runtime());
    rank.compute_for(me.pause()).await;
    crate::papi::end_rank(me);
    runtime.running.set(runtime.running.get() - 1);
    if status != 0 && runtime.failed.get().is_none() {
        runtime.failed.set(Some((rank.index(), status)));
    }
    if status == 0 && me.phase.get() == Phase::Running {
        runtime.unfinalized.borrow_mut().push(rank.index());
    }
    let last = runtime.running.get() == 0;
    let early = status != 0 && me.phase.get() != Phase::Finalized;
    if early && !last {
        rank.sleep(GRACE).await;
    }
    match runtime.failed.get() {
        Some((culprit, status)) if last || early => {
            let when = if Runtime::caller(culprit).phase.get() == Phase::Running {
                " before MPI_Finalize"
            } else {
                ""
            };
            Runtime::caller(culprit)
                .rank()
                .abort(status, format!("rank {culprit} exited with status {status}{when}"));
        }
        _ if last => report_omissions(me),
        _ => {}
    }
}

fn report_omissions(me: &Caller) {
    let ranks = me.runtime().unfinalized.take();
    match ranks.iter().min() {
        Some(&first) => {
            me.rank().job().warn(format!("{} exited without MPI_Finalize", some_ranks(first, ranks.len())))
        }
        None => crate::request::report_leaks(me),
    }
}

/// Such as `rank 2` or `rank 2 and 5 others`.
pub(crate) fn some_ranks(first: u32, count: usize) -> String {
    match count {
        ..=1 => format!("rank {first}"),
        2 => format!("rank {first} and 1 other"),
        _ => format!("rank {first} and {} others", count - 1),
    }
}

/// What the loader needs of the simulation.
pub fn services() -> &'static dyn Services {
    &Simulated
}

struct Simulated;

impl Services for Simulated {
    fn begin(&self, rank: u32) {
        Runtime::caller(rank).resume();
    }

    fn end(&self, rank: u32) {
        let me = Runtime::caller(rank);
        let burst = me.pause();
        me.perform(me.rank().compute_for(burst));
    }

    fn unmeasured(&self, rank: u32, work: &mut dyn FnMut()) {
        let _visit = Runtime::caller(rank).visit(None);
        work();
    }

    fn within_call(&self, rank: u32, name: &'static str, work: &mut dyn FnMut()) {
        let _visit = Runtime::caller(rank).visit(Some(maquette_smpi::Call { name, site: 0 }));
        work();
    }

    fn now(&self, rank: u32) -> Duration {
        crate::clock::read(Runtime::caller(rank).visit(None).caller())
    }

    fn sleep(&self, rank: u32, span: Duration) {
        let me = Runtime::caller(rank);
        let _visit = me.visit(None);
        let picos = u64::try_from(span.as_nanos() * 1000).unwrap_or(u64::MAX);
        let has_threads = me.rank().job().runtime().is_some();
        me.record(|| if has_threads { Action::Suspend(picos) } else { Action::Sleep(picos) });
        me.perform(me.rank().sleep_as_thread(Span::from_picos(picos)));
    }

    fn host_name(&self, rank: u32) -> String {
        crate::environment::host_name(Runtime::caller(rank))
    }

    fn warn(&self, message: &str) {
        Runtime::get().job.warn(message.to_owned());
    }

    fn fatal(&self, rank: Option<u32>, status: i32, message: &str) -> ! {
        (Runtime::get().fatal)(rank, status, message)
    }
}
