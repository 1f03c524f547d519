//! A simulation, from its setting up to its end.

use std::cell::RefCell;
use std::rc::Rc;

use crate::mailbox::PostOffice;
use crate::{HostId, JoinHandle, Kernel, NetworkModel, Process, RunError, ScheduledChange, Time, Topology};

/// A machine, the processes on it, and a clock. Dropping it drops the processes that are left.
pub struct Simulation {
    kernel: Kernel,
    post: Rc<PostOffice>,
    progress: RefCell<Box<dyn FnMut(Time)>>,
}

impl Simulation {
    /// An empty simulation at time zero.
    pub fn new(topology: Rc<dyn Topology>, network: NetworkModel) -> Self {
        let kernel = Kernel::new(topology, network);
        Simulation { post: PostOffice::open(&kernel), kernel, progress: RefCell::new(Box::new(|_| {})) }
    }

    /// The lean interface.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Has a host or link change at a set time. Changes never keep a run alive.
    pub fn schedule(&self, change: ScheduledChange) {
        self.kernel.schedule(change);
    }

    /// Starts a process on a host.
    pub fn spawn<F>(&self, host: HostId, body: impl FnOnce(Process) -> F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
    {
        Process::new(&self.kernel, &self.post, host).start(body, false)
    }

    /// Starts a process that does not keep the run alive, such as a server.
    pub fn spawn_daemon<F>(&self, host: HostId, body: impl FnOnce(Process) -> F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
    {
        Process::new(&self.kernel, &self.post, host).start(body, true)
    }

    /// Has `report` called with the simulated time, every few thousand events.
    pub fn on_progress(&self, report: impl FnMut(Time) + 'static) {
        *self.progress.borrow_mut() = Box::new(report);
    }

    /// Runs until every process but the daemons has ended, and returns that time.
    pub fn run(&self) -> Result<Time, RunError> {
        self.kernel.run(&mut **self.progress.borrow_mut())
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.kernel.shut_down();
        self.post.close();
    }
}
