//! One-sided communication (MPI 4.0, chapter 12).
//!
//! The model is a network that reads and writes remote memory by itself: a target takes no part and
//! need not be in MPI. Every operation is a message through the network model, and takes effect,
//! atomically, when it has arrived and so has everything that its origin sent that target earlier.
//! What it fetches comes back in a second message. Synchronisation uses empty messages:
//!
//! | Call                | Returns when                                                        |
//! |---------------------|---------------------------------------------------------------------|
//! | fence               | its own operations are done, and then a barrier is                  |
//! | post                | at once, having sent each origin a message                          |
//! | start               | the message of each target has arrived                              |
//! | complete            | its buffers are free, having sent each target a message             |
//! | wait                | the message of each origin has arrived, behind its operations       |
//! | lock                | a request has reached the target and a grant has come back          |
//! | lock all            | the same, with the window's rank 0 standing for all                 |
//! | flush               | its operations have arrived and an acknowledgement has come back    |
//! | unlock, unlock all  | as flush; the release travels after it returns                      |

mod access;
mod epoch;
mod gate;
mod lock;
mod network;

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Group, Result, require};
use maquette_sim_core::{Event, Place, Time};
use rustc_hash::FxHashMap;

pub use access::{Access, Deed, Shape, Target};
use epoch::Epoch;
pub use lock::LockKind;
use lock::Locks;
use network::Network;

use crate::engine::{Engine, Operation};
use crate::{Comm, Context, Job, Request, Signature};

/// What each rank tells the others of its memory: an address, a size and a unit.
const DESCRIPTION_BYTES: u64 = 24;

/// One rank's view of a window.
pub struct Window {
    comm: Comm,
    shared: Rc<Shared>,
    /// What this rank may access now.
    epoch: RefCell<Epoch>,
    /// The origins that it has posted to, if it has.
    exposed_to: RefCell<Option<Vec<u32>>>,
}

/// What the ranks of a window share. Ranks are numbered as in its group.
struct Shared {
    job: Job,
    context: Rc<Context>,
    group: Group,
    network: Rc<Network>,
    state: RefCell<State>,
}

struct State {
    members: Vec<Member>,
    /// By origin and target, and only while there is something to remember.
    pairs: FxHashMap<(u32, u32), Pair>,
    locks: Locks,
}

#[derive(Default)]
struct Member {
    memory: Buffer,
    unit: u64,
    /// The start and end of each region that a dynamic window has attached.
    attached: Option<BTreeMap<u64, u64>>,
    /// Its operations on all targets.
    pending: Pending,
    granted: bool,
    /// Until when it is reducing what others have accumulated.
    reduces_until: maquette_sim_core::Time,
    /// What it blocks on.
    waiter: Option<Request>,
}

#[derive(Default, PartialEq)]
struct Pair {
    /// The latest message that has yet to take effect.
    latest: Option<u32>,
    pending: Pending,
    /// Writes that have taken effect, for the next acknowledgement to report.
    unacknowledged: u64,
    /// Posts of the target that the origin has yet to start on.
    posts: u32,
    /// Whether the origin has completed its access, and the target has yet to wait.
    completed: bool,
}

/// An origin's operations that are not complete.
#[derive(Clone, Copy, Default, PartialEq)]
struct Pending {
    /// Those that still use its buffers.
    local: u64,
    /// Those and all others.
    remote: u64,
}

impl State {
    fn member(&mut self, rank: u32) -> &mut Member {
        &mut self.members[rank as usize]
    }

    fn with_pair<R>(&mut self, origin: u32, target: u32, action: impl FnOnce(&mut Pair) -> R) -> R {
        let pair = self.pairs.entry((origin, target)).or_default();
        let result = action(pair);
        if *pair == Pair::default() {
            self.pairs.remove(&(origin, target));
        }
        result
    }
}

impl Shared {
    /// Has a rank look again at what it blocks on or polls for. Until `ready`, it was waiting for a
    /// peer rather than for the network.
    fn wake(&self, state: &mut State, rank: u32, ready: Time) {
        match state.member(rank).waiter.take() {
            Some(request) => self.fulfil(request, ready),
            None => self.job.engine().notify(self.group.member(rank)),
        }
    }

    fn fulfil(&self, request: Request, ready: Time) {
        let mut engine = self.job.engine();
        if engine.is_observed() {
            // The network does this for the request's owner, whatever any task is doing.
            let owner = engine.request(request).owner;
            let place = Place { operation: Some(request.0), ..engine.main_task(owner) };
            engine.kernel.emit(place, Event::Fulfil { request: request.0 });
        }
        engine.request(request).ready = ready;
        engine.complete(request);
    }

    /// Tells observers of something that the network does for a rank.
    fn tell(&self, engine: &Engine, rank: u32, event: impl FnOnce() -> Event<'static>) {
        if engine.is_observed() {
            engine.kernel.emit(engine.main_task(self.group.member(rank)), event());
        }
    }
}

impl Window {
    /// Exposes `memory`, which is bytes, to the ranks of an intracommunicator. Their displacements
    /// count `unit` bytes. Collective.
    pub async fn create(comm: &Comm, memory: Buffer, unit: u64) -> Result<Window> {
        Window::join(comm, "win_create", Member { memory, unit, ..Member::default() }).await
    }

    /// A window to which memory is attached later. Displacements count bytes from the start of `bottom`.
    pub async fn create_dynamic(comm: &Comm, bottom: Buffer) -> Result<Window> {
        let member = Member { memory: bottom, unit: 1, attached: Some(BTreeMap::new()), ..Member::default() };
        Window::join(comm, "win_create_dynamic", member).await
    }

    async fn join(comm: &Comm, name: &'static str, member: Member) -> Result<Window> {
        let (exchange, job) = (comm.exchange(Signature::named(name))?, comm.owner().job());
        let shared = exchange.shared(|| {
            let members = (0..comm.size()).map(|_| Member::default()).collect();
            Shared {
                job: job.clone(),
                context: Context::new(job, comm.group().clone()),
                group: comm.group().clone(),
                network: job.service(Network::new),
                state: RefCell::new(State { members, pairs: FxHashMap::default(), locks: Locks::default() }),
            }
        });
        *shared.state.borrow_mut().member(comm.rank()) = member;
        exchange.disseminate(DESCRIPTION_BYTES).await?;
        let comm = comm.with_context(shared.context.clone());
        Ok(Window { comm, shared, epoch: RefCell::new(Epoch::None), exposed_to: RefCell::new(None) })
    }

    /// A number that no communicator or other window has.
    pub fn id(&self) -> u64 {
        self.comm.id()
    }

    /// The ranks that share it.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    fn state(&self) -> RefMut<'_, State> {
        self.shared.state.borrow_mut()
    }

    fn with_attached(&self, action: impl FnOnce(&mut BTreeMap<u64, u64>) -> Result<()>) -> Result<()> {
        let mut state = self.state();
        let attached = &mut state.member(self.comm.rank()).attached;
        require!(attached.is_some(), RmaFlavor, "the window was not made by MPI_Win_create_dynamic");
        attached.as_mut().map_or(Ok(()), action)
    }

    /// Exposes `size` bytes at `start` in a dynamic window.
    pub fn attach(&self, start: u64, size: u64) -> Result<()> {
        self.with_attached(|attached| {
            let end = start.saturating_add(size);
            let overlaps = attached.range(..end).next_back().is_some_and(|(_, &last)| last > start);
            require!(size == 0 || !overlaps, RmaAttach, "the memory overlaps some that is already attached");
            let known = attached.entry(start).or_default();
            *known = end.max(*known);
            Ok(())
        })
    }

    /// Withdraws what was attached at `start`.
    pub fn detach(&self, start: u64) -> Result<()> {
        self.with_attached(|attached| {
            // Empty regions may have been attached at a null pointer any number of times.
            require!(
                attached.remove(&start).is_some() || start == 0,
                Arg,
                "no memory is attached at that address"
            );
            Ok(())
        })
    }

    /// Blocks until `awaited` finds nothing more to wait for. It names a rank, and what that has to do.
    async fn block(&self, mut awaited: impl FnMut(&mut State) -> Option<(u32, &'static str)>) {
        let owner = self.comm.owner();
        loop {
            let Some((peer, deed)) = awaited(&mut self.state()) else { return };
            let request = owner.promise();
            owner.engine().request(request).operation =
                Operation::Window { peer: self.group().member(peer), deed };
            self.state().member(self.comm.rank()).waiter = Some(request);
            owner.wait(request).await;
        }
    }
}

impl Member {
    /// The elements at a displacement, if they all lie in exposed memory.
    fn locate(&self, displacement: i64, count: u64, datatype: Datatype) -> Option<Buffer> {
        let offset = displacement.checked_mul(self.unit.try_into().ok()?)?;
        let exposed = |start: i64, end: i64| {
            let (Some(start), Some(end)) = (offset.checked_add(start), offset.checked_add(end)) else {
                return false;
            };
            start >= 0 && self.exposes(start as u64, end as u64)
        };
        let span = datatype.span(count);
        let mut inside = span.is_empty() || exposed(span.start, span.end);
        if !inside && self.attached.is_some() {
            // The gaps of a datatype need not be attached.
            inside = true;
            datatype.for_each_run(0..count * datatype.size(), |runs| {
                inside = inside
                    && runs.offsets().all(|start| exposed(start, start.saturating_add_unsigned(runs.length)));
            });
        }
        inside.then(|| self.memory.at(offset, count, datatype))
    }

    fn exposes(&self, mut start: u64, end: u64) -> bool {
        let Some(attached) = &self.attached else { return end <= self.memory.bytes() };
        while start < end {
            match attached.range(..=start).rev().find(|(first, last)| first < last) {
                Some((_, &last)) if last > start => start = last,
                _ => return false,
            }
        }
        true
    }
}
