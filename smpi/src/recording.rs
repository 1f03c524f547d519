//! Tells the recorder, if there is one, what ranks do.

use std::rc::Rc;

use maquette_tasks::journal::{self, Engagement, Stage, Strand};

use crate::action::{self, Action, Application, Dependence};
use crate::{Call, Collective, Comm, Job, Op, Rank, Request, Role};

/// A recorder of MPI as well as of tasks.
pub trait Journal: journal::Journal {
    /// Adds a strand's next action, in which requests and communicators have the job's numbers.
    fn act(&self, strand: Strand, action: Action);
    /// The strand begins a call, or else the region that `call` opens. Its stack is the one in use.
    fn enter(&self, strand: Strand, call: Call, region: Option<&str>);
    /// A rank has learnt where it runs, and so may divide communicators by that.
    fn note_host(&self, rank: u32);
    /// The result of a reduction may depend on the order of its operations.
    fn note_rounding(&self);
    /// The strand's next collective has the program's operator of that number. Gives the call a number.
    fn begin_operator(&self, strand: Strand, number: u32) -> u64;
    /// That call is over at `rank`.
    fn end_operator(&self, rank: u32, number: u32, call: u64, applications: Vec<Application>);
}

impl Job {
    /// Has `journal` hear of all that the ranks do.
    ///
    /// # Panics
    /// If the job has one already, or has no meters yet. Its tasks must be enabled first too.
    pub fn record(&self, journal: Rc<dyn Journal>) {
        let meters = self.meters().get().expect("`Job::install_meters` comes first").clone();
        let hosts = (0..self.size()).map(|rank| self.host(rank)).collect();
        journal.begin(
            Stage { platform: self.platform().clone(), hosts, meters, mains: self.size() },
            self.runtime(),
        );
        self.runtime().inspect(|runtime| runtime.record(journal.clone()));
        assert!(self.0.journal.set(journal).is_ok(), "a job has one journal");
    }
}

impl Rank {
    /// The job's recorder, if it has one.
    #[inline]
    pub fn journal(&self) -> Option<&dyn Journal> {
        self.job().0.journal.get().map(|journal| &**journal)
    }

    /// The strand of this rank's that is running.
    #[inline]
    pub(crate) fn strand(&self) -> Option<Strand> {
        match self.job().runtime() {
            None => Some(Strand { locality: self.index(), number: 0 }),
            Some(runtime) => runtime.strand().filter(|strand| strand.locality == self.index()),
        }
    }

    /// Records what the program does next.
    #[inline]
    pub fn record(&self, action: impl FnOnce() -> Action) {
        if let Some(journal) = self.journal() {
            self.write(journal, action());
        }
    }

    #[inline(never)]
    fn write(&self, journal: &dyn Journal, action: Action) {
        match self.strand() {
            Some(strand) => journal.act(strand, action),
            // What is dropped outside the program's code only stays until the end of a replay.
            None if matches!(action, Action::Forget(_) | Action::Free(_)) => {}
            None => journal.refuse(format!("a call for rank {} from a task of another", self.index())),
        }
    }

    /// Records that a call begins, or the region that it opens. [`Action::Leave`] ends either.
    #[inline]
    pub fn record_entry(&self, call: Call, region: Option<&str>) {
        if let Some(journal) = self.journal() {
            self.strand().inspect(|&strand| journal.enter(strand, call, region));
        }
    }

    /// Notes that the program may act on something that depends on timing, if it does.
    #[inline]
    pub fn depend(&self, does: bool, dependence: Dependence) {
        if does && let Some(journal) = self.journal() {
            journal.depend(dependence);
        }
    }

    /// Records a collective, which is non-blocking if it has a request. `role` counts only in an intercommunicator.
    #[inline]
    pub fn record_collective(&self, comm: &Comm, call: &Collective, role: Role, request: Option<Request>) {
        let Some(journal) = self.journal() else { return };
        if rounds(call) {
            journal.note_rounding();
        }
        let (operation, request) =
            (Box::new(action::Collective::of(call, comm)), request.map(|request| request.0));
        self.record(|| match comm.remote_group() {
            None => Action::Collective { comm: comm.id(), operation, request },
            Some(_) => Action::Between { comm: comm.id(), operation, role, request },
        });
    }

    /// Says that a program in Rust is in a call, until the result is dropped.
    #[inline]
    pub(crate) fn engage(&self) -> Engagement {
        let engage = |journal: &Rc<dyn Journal>| Some(Engagement::new(journal.clone(), self.strand()?));
        self.job().0.journal.get().and_then(engage).unwrap_or(Engagement::NONE)
    }
}

/// Whether a result may depend on the algorithm's order of operations.
fn rounds(collective: &Collective) -> bool {
    use Collective::*;
    let (Reduce { send, receive, op, .. }
    | Allreduce { send, receive, op }
    | ReduceScatter { send, receive, op, .. }
    | Scan { send, receive, op }
    | Exscan { send, receive, op }) = collective
    else {
        return false;
    };
    let is_integer = || Op::BAND.check(send.as_ref().unwrap_or(receive).datatype()).is_ok();
    !op.is_predefined() || [Op::SUM.name(), Op::PROD.name()].contains(&op.name()) && !is_integer()
}
