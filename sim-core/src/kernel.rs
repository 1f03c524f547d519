//! The lean interface to a simulation, for layers that keep their own books, and the event loop.

pub mod hints;
mod memory;
#[cfg(test)]
mod recall;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use crate::engine::Engine;
use crate::scheduler::{Role, Scheduler};
use crate::{Dram, Event, Observers, Place};
use crate::{HostId, LinkId, NetworkModel, ProcessId, RunError, ScheduledChange, Span, Time, Topology};

/// How many events pass between two reports of progress.
const EVENTS_PER_REPORT: u32 = 4096;

/// Told when a transfer or timer ends.
pub trait Listener {
    /// Called from the event loop, with the token given at the start. It may use the [`Kernel`].
    fn done(&self, token: u64);

    /// The same for several that end at one instant, in order.
    fn all_done(&self, tokens: &[u64]) {
        tokens.iter().for_each(|&token| self.done(token));
    }
}

/// What [`Kernel::listen`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenerId(u32);

impl ListenerId {
    /// The token is a process to wake.
    const WAKE: ListenerId = ListenerId(u32::MAX);
    /// The token is a key of `Shared::signals`.
    const SIGNAL: ListenerId = ListenerId(u32::MAX - 1);
}

/// Whom to tell that something ended.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    listener: ListenerId,
    background: bool,
    token: u64,
}

/// The state of an activity that a future stands for.
#[derive(Clone, Copy)]
enum Signal {
    Awaited(ProcessId),
    Done,
    Abandoned,
}

struct Shared {
    now: Cell<Time>,
    current: Cell<ProcessId>,
    /// The role of what is running now. A listener has the role of whoever started its activity.
    role: Cell<Role>,
    /// How many timers, transfers and computations are under way, background ones aside.
    under_way: Cell<u64>,
    events_until_report: Cell<u32>,
    /// Whether a sleep or a computation has held up a process since this was last taken.
    occupied: Cell<bool>,
    /// The seconds for which bursts have waited for memory.
    stalled: Cell<f64>,
    copies: Cell<Option<(ListenerId, Rc<memory::Copies>)>>,
    observers: Observers,
    failed: Cell<bool>,
    failure: RefCell<Option<Box<RunError>>>,
    scheduler: RefCell<Scheduler>,
    engine: RefCell<Engine>,
    signals: RefCell<Slab<Signal>>,
    listeners: RefCell<Vec<Rc<dyn Listener>>>,
    topology: Rc<dyn Topology>,
}

/// A handle on a simulation's clock, processes and resources.
///
/// Processes are woken by [`wake`](Self::wake), never through a [`Waker`], and may be polled when
/// they have nothing to do.
///
/// When nothing else can happen before a sleep or a computation ends, its future moves the clock
/// and is ready at once. So await these futures one at a time. To wait for several things, use
/// timers or [`Process`](crate::Process), whose futures can be combined freely.
#[derive(Clone)]
pub struct Kernel(Rc<Shared>);

impl Kernel {
    pub(crate) fn new(topology: Rc<dyn Topology>, model: NetworkModel) -> Self {
        Kernel(Rc::new(Shared {
            now: Cell::new(Time::ZERO),
            current: Cell::new(ProcessId(0)),
            role: Cell::new(Role::Main),
            under_way: Cell::new(0),
            events_until_report: Cell::new(EVENTS_PER_REPORT),
            occupied: Cell::new(false),
            stalled: Cell::new(0.0),
            copies: Cell::new(None),
            observers: Observers::default(),
            failed: Cell::new(false),
            failure: RefCell::new(None),
            scheduler: RefCell::default(),
            engine: RefCell::new(Engine::new(Rc::clone(&topology), model)),
            signals: RefCell::default(),
            listeners: RefCell::default(),
            topology,
        }))
    }

    /// The simulated time.
    #[inline]
    pub fn now(&self) -> Time {
        self.0.now.get()
    }

    /// The machine.
    #[inline]
    pub fn topology(&self) -> &Rc<dyn Topology> {
        &self.0.topology
    }

    /// The tools that watch this simulation.
    #[inline]
    pub fn observers(&self) -> &Observers {
        &self.0.observers
    }

    /// Tells the tools, if there are any, of something that happens now.
    #[inline]
    pub fn emit(&self, place: Place, event: Event<'_>) {
        if self.0.observers.any() {
            self.0.observers.tell(self.now(), place, &event);
        }
    }

    /// Whether [`sleep`](Self::sleep) or [`compute_for`](Self::compute_for) has been pending since
    /// the last call. A task runtime tells by this a task that is busy from one that waits.
    #[inline]
    pub fn take_occupied(&self) -> bool {
        self.0.occupied.take()
    }

    /// The process that is running, or that ran last.
    #[inline]
    pub fn current(&self) -> ProcessId {
        self.0.current.get()
    }

    /// Queues a process to be polled at this instant, unless it is queued already.
    #[inline]
    pub fn wake(&self, process: ProcessId) {
        self.0.scheduler.borrow_mut().wake(process);
    }

    /// Ends the run with [`RunError::Stopped`] as soon as the caller yields.
    pub fn stop(&self) {
        self.fail(Box::new(RunError::Stopped));
    }

    #[cold]
    fn fail(&self, error: Box<RunError>) {
        self.0.failed.set(true);
        self.0.failure.borrow_mut().get_or_insert(error);
    }

    /// Starts a process. The run lasts until all such processes have ended.
    pub fn launch(&self, body: impl Future<Output = ()> + 'static) -> ProcessId {
        self.0.scheduler.borrow_mut().add(Box::pin(body), Role::Main)
    }

    /// Starts a process that may serve others, but does not keep the run alive.
    pub fn launch_daemon(&self, body: impl Future<Output = ()> + 'static) -> ProcessId {
        self.0.scheduler.borrow_mut().add(Box::pin(body), Role::Daemon)
    }

    /// Starts a daemon that no other process waits for, such as a source of background traffic.
    /// However busy it is, a deadlock of the others is still found.
    pub fn launch_background(&self, body: impl Future<Output = ()> + 'static) -> ProcessId {
        self.0.scheduler.borrow_mut().add(Box::pin(body), Role::Background)
    }

    /// Registers a listener for the rest of the simulation.
    pub fn listen(&self, listener: Rc<dyn Listener>) -> ListenerId {
        let mut listeners = self.0.listeners.borrow_mut();
        listeners.push(listener);
        ListenerId(listeners.len() as u32 - 1)
    }

    /// Makes the target of something that is about to be under way.
    #[inline]
    fn target(&self, listener: ListenerId, token: u64) -> Target {
        let background = self.0.role.get() == Role::Background;
        self.0.under_way.set(self.0.under_way.get() + u64::from(!background));
        Target { listener, background, token }
    }

    /// Starts moving `bytes` between two hosts. The listener is told when they have arrived, and
    /// never before this call returns. A missing route or a failed resource ends the run.
    #[inline]
    pub fn start_transfer(&self, from: HostId, to: HostId, bytes: u64, listener: ListenerId, token: u64) {
        self.start_transfer_since(self.now(), (from, to), bytes, listener, token);
    }

    /// The same for a transfer that has been waiting out its latency `since` then.
    #[inline]
    pub fn start_transfer_since(
        &self,
        since: Time,
        (from, to): (HostId, HostId),
        bytes: u64,
        listener: ListenerId,
        token: u64,
    ) {
        let may_draw = bytes > Dram::CACHED_COPY && from == to;
        let (listener, token) =
            if may_draw { self.start_copy(from, bytes, (listener, token)) } else { (listener, token) };
        let target = self.target(listener, token);
        if let Err(error) =
            self.0.engine.borrow_mut().start_transfer([since, self.now()], from, to, bytes, target)
        {
            self.fail(error);
        }
    }

    /// Whether every transfer has the same latency, at all times.
    pub fn has_one_latency(&self) -> bool {
        self.0.engine.borrow().has_one_latency()
    }

    /// The latency of an empty transfer between two hosts, or that of one of `bytes` if it is less.
    pub fn least_latency(&self, from: HostId, to: HostId, bytes: u64) -> Span {
        self.0.engine.borrow_mut().least_latency(self.now(), (from, to), bytes)
    }

    /// Has the listener told at `time`, or at this instant if that has passed.
    #[inline]
    pub fn start_timer(&self, time: Time, listener: ListenerId, token: u64) {
        self.0.engine.borrow_mut().start_timer(time.max(self.now()), self.target(listener, token));
    }

    /// Wakes a process at `time`.
    #[inline]
    pub fn wake_at(&self, time: Time, process: ProcessId) {
        self.start_timer(time, ListenerId::WAKE, process.0.into());
    }

    /// When anything next happens, apart from what the caller does: now, if a process is ready.
    #[inline]
    pub fn next_event(&self) -> Option<Time> {
        if !self.0.scheduler.borrow().is_idle() {
            return Some(self.now());
        }
        Some(self.0.engine.borrow_mut().next(self.now())).filter(|time| *time < Time::NEVER)
    }

    /// The payload bytes that have entered a link so far. Only the flow model uses links.
    pub fn link_bytes(&self, link: LinkId) -> u64 {
        self.0.engine.borrow_mut().link_bytes(link)
    }

    /// Moves the clock to `time` if nothing happens until then.
    #[inline]
    fn skip_to(&self, time: Time) -> bool {
        let events = self.0.events_until_report.get();
        // A daemon must not move the clock past the end of the run, or past a deadlock.
        let alone = events > 0
            && self.0.role.get() == Role::Main
            && !self.0.failed.get()
            && time < self.next_event().unwrap_or(Time::NEVER);
        if alone {
            self.0.events_until_report.set(events - 1);
            self.0.now.set(time);
        }
        alone
    }

    /// Waits for `span`, counted from this call.
    #[inline]
    pub fn sleep(&self, span: Span) -> impl Future<Output = ()> {
        self.sleep_until(self.now() + span)
    }

    /// Waits until `time`.
    #[inline]
    pub fn sleep_until(&self, time: Time) -> impl Future<Output = ()> {
        let mut armed = false;
        poll_fn(move |_| self.poll_sleep(time, &mut armed))
    }

    /// One poll of [`sleep_until`](Self::sleep_until), for a future written by hand. `armed` starts as false.
    #[inline]
    pub fn poll_sleep(&self, time: Time, armed: &mut bool) -> Poll<()> {
        if self.now() >= time || (!*armed && self.skip_to(time)) {
            return Poll::Ready(());
        }
        if !std::mem::replace(armed, true) {
            self.wake_at(time, self.current());
        }
        self.0.occupied.set(true);
        Poll::Pending
    }

    /// How long `flops` take on one free core of a host, at its described speed.
    pub(crate) fn length_of(&self, host: HostId, flops: f64) -> Span {
        Span::from_secs_f64(flops / self.0.topology.host(host).speed)
    }

    /// Computes `flops` on one core of a host.
    pub fn compute(&self, host: HostId, flops: f64) -> impl Future<Output = ()> {
        self.compute_for(host, self.length_of(host, flops))
    }

    /// Computes what takes `length` on one free core of a host, at its described speed.
    #[inline]
    pub async fn compute_for(&self, host: HostId, length: Span) {
        let is_free = || self.0.engine.borrow_mut().hosts.has_free_core(host);
        if !(length.is_zero() || is_free() && self.skip_to(self.now() + length)) {
            self.occupy(self.start_computation(host, length)).await;
        }
    }

    /// Awaits an activity that keeps the process busy.
    #[inline]
    fn occupy(&self, mut activity: Activity) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            let state = std::pin::Pin::new(&mut activity).poll(context);
            self.0.occupied.set(state.is_pending());
            state
        })
    }

    pub(crate) fn start_computation(&self, host: HostId, length: Span) -> Activity {
        let activity = self.activity();
        let target = self.target(ListenerId::SIGNAL, activity.signal as u64);
        if let Err(error) = self.0.engine.borrow_mut().start_computation(self.now(), host, length, target) {
            self.fail(error);
        }
        activity
    }

    /// Starts moving `bytes` between two hosts, as [`start_transfer`](Self::start_transfer) does.
    pub fn transfer(&self, from: HostId, to: HostId, bytes: u64) -> Activity {
        let activity = self.activity();
        self.start_transfer(from, to, bytes, ListenerId::SIGNAL, activity.signal as u64);
        activity
    }

    pub(crate) fn timer(&self, time: Time) -> Activity {
        let activity = self.activity();
        self.start_timer(time, ListenerId::SIGNAL, activity.signal as u64);
        activity
    }

    fn activity(&self) -> Activity {
        let signal = self.0.signals.borrow_mut().insert(Signal::Awaited(self.current()));
        Activity { kernel: self.clone(), signal }
    }

    pub(crate) fn schedule(&self, change: ScheduledChange) {
        self.0.engine.borrow_mut().schedule(self.now(), change);
    }

    /// The event loop. At each instant, everything that ends then is announced before any process
    /// runs; processes then run in the order in which they were woken.
    pub(crate) fn run(&self, progress: &mut dyn FnMut(Time)) -> Result<Time, RunError> {
        let shared = &*self.0;
        let (mut done, mut tokens) = (Vec::new(), Vec::new());
        // Changes scheduled for the start apply before anything runs.
        let mut starting = shared.engine.borrow_mut().next(self.now()) == self.now();
        loop {
            if !std::mem::take(&mut starting) {
                self.run_ready_processes(progress);
                if shared.failed.replace(false) {
                    return Err(shared.failure.take().map_or(RunError::Stopped, |error| *error));
                }
                let scheduler = shared.scheduler.borrow();
                if scheduler.unfinished == 0 {
                    return Ok(self.now());
                }
                if shared.under_way.get() == 0 {
                    return Err(RunError::Deadlock { at: self.now(), blocked: scheduler.blocked() });
                }
            }
            let mut now = self.now();
            let outcome = shared.engine.borrow_mut().step(&mut now, &mut done);
            shared.now.set(now);
            outcome.map_err(|error| *error)?;
            self.count_event(progress);
            match done[..] {
                [only] => self.notify(only),
                _ => self.notify_all(&done, &mut tokens),
            }
            done.clear();
        }
    }

    #[inline]
    fn count_event(&self, progress: &mut dyn FnMut(Time)) {
        let left = self.0.events_until_report.get().checked_sub(1).unwrap_or_else(|| {
            progress(self.now());
            EVENTS_PER_REPORT
        });
        self.0.events_until_report.set(left);
    }

    #[inline]
    fn run_ready_processes(&self, progress: &mut dyn FnMut(Time)) {
        let shared = &*self.0;
        let mut context = Context::from_waker(Waker::noop());
        while !shared.failed.get() {
            let Some((id, role, mut body)) = shared.scheduler.borrow_mut().take() else { break };
            shared.current.set(id);
            shared.role.set(role);
            if body.as_mut().poll(&mut context).is_pending() {
                shared.scheduler.borrow_mut().suspend(id, body);
            } else {
                drop(body);
                shared.scheduler.borrow_mut().end(id);
            }
            self.count_event(progress);
        }
        shared.role.set(Role::Main);
    }

    #[inline(never)]
    fn notify_all(&self, targets: &[Target], tokens: &mut Vec<u64>) {
        let together =
            |one: &Target, next: &Target| (one.listener, one.background) == (next.listener, next.background);
        for targets in targets.chunk_by(together) {
            match targets[0].listener {
                ListenerId::WAKE | ListenerId::SIGNAL => {
                    for (index, &target) in targets.iter().enumerate() {
                        if let Some(later) =
                            targets.get(index + 8).filter(|it| it.listener == ListenerId::WAKE)
                        {
                            self.0.scheduler.borrow().prepare_to_wake(ProcessId(later.token as u32));
                        }
                        self.notify(target);
                    }
                }
                _ => {
                    tokens.clear();
                    tokens.extend(targets.iter().map(|target| target.token));
                    self.count_off(targets[0], targets.len() as u64);
                    self.act_for(targets[0]).all_done(tokens);
                }
            }
        }
    }

    #[inline]
    fn count_off(&self, target: Target, count: u64) {
        self.0.under_way.set(self.0.under_way.get() - if target.background { 0 } else { count });
    }

    /// The listener of a target, whose role it takes.
    #[inline]
    fn act_for(&self, target: Target) -> Rc<dyn Listener> {
        self.0.role.set(if target.background { Role::Background } else { Role::Main });
        Rc::clone(&self.0.listeners.borrow()[target.listener.0 as usize])
    }

    #[inline(always)]
    fn notify(&self, target: Target) {
        let shared = &*self.0;
        self.count_off(target, 1);
        match target.listener {
            ListenerId::WAKE => self.wake(ProcessId(target.token as u32)),
            ListenerId::SIGNAL => {
                let mut signals = shared.signals.borrow_mut();
                match std::mem::replace(&mut signals[target.token as usize], Signal::Done) {
                    Signal::Awaited(process) => self.wake(process),
                    Signal::Abandoned | Signal::Done => _ = signals.remove(target.token as usize),
                }
            }
            _ => self.act_for(target).done(target.token),
        }
    }

    /// Drops the processes and listeners, which hold handles on this kernel.
    pub(crate) fn shut_down(&self) {
        let bodies = self.0.scheduler.borrow_mut().take_all();
        drop((bodies, self.0.listeners.take(), self.0.copies.take()));
    }
}

/// A transfer, computation or sleep that has started. It goes on whether or not it is awaited.
pub struct Activity {
    kernel: Kernel,
    signal: usize,
}

impl Activity {
    /// Whether it has ended.
    pub fn is_done(&self) -> bool {
        matches!(self.kernel.0.signals.borrow()[self.signal], Signal::Done)
    }
}

impl Future for Activity {
    type Output = ();

    #[inline]
    fn poll(self: std::pin::Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        match &mut self.kernel.0.signals.borrow_mut()[self.signal] {
            Signal::Done => Poll::Ready(()),
            signal => {
                *signal = Signal::Awaited(self.kernel.current());
                Poll::Pending
            }
        }
    }
}

impl Drop for Activity {
    #[inline]
    fn drop(&mut self) {
        let mut signals = self.kernel.0.signals.borrow_mut();
        if let Signal::Done = std::mem::replace(&mut signals[self.signal], Signal::Abandoned) {
            signals.remove(self.signal);
        }
    }
}
