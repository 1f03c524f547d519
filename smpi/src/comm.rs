//! Communicators (MPI 3.1, chapter 6): what their members share, and one rank's view.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use maquette_data::Group;
use maquette_sim_core::{Event, Place};

use crate::exchange::Calls;
use crate::{Job, Rank};

/// What all the ranks of a communicator share.
pub struct Context {
    id: u64,
    /// The second group is there in an intercommunicator.
    groups: (Group, Option<Group>),
    /// Each side of an intercommunicator by itself, made when first needed.
    sides: [OnceCell<Rc<Context>>; 2],
    pub(crate) calls: RefCell<Calls>,
}

impl Context {
    /// How many numbers the world and `MPI_COMM_SELF` take. Every rank's own can have the same
    /// one, because their messages never meet.
    pub(crate) const PREDEFINED: u64 = 2;

    fn numbered(id: u64, first: Group, second: Option<Group>) -> Rc<Context> {
        Rc::new(Context { id, groups: (first, second), sides: Default::default(), calls: RefCell::default() })
    }

    fn found(job: &Job, first: Group, second: Option<Group>) -> Rc<Context> {
        let id = job.next_context();
        if job.kernel().observers().any() {
            let members: Vec<u32> = first.members().collect();
            let others: Vec<u32> = second.iter().flat_map(Group::members).collect();
            job.kernel().emit(Place::default(), Event::Team { id, members: &members, others: &others });
        }
        Context::numbered(id, first, second)
    }

    pub(crate) fn world(group: Group) -> Rc<Context> {
        Context::numbered(0, group, None)
    }

    pub(crate) fn alone(group: Group) -> Rc<Context> {
        Context::numbered(1, group, None)
    }

    /// A new communicator. One rank makes it, and every member must be given the same `Rc`.
    pub fn new(job: &Job, group: Group) -> Rc<Context> {
        Context::found(job, group, None)
    }

    /// A new intercommunicator between two disjoint groups.
    pub(crate) fn between(job: &Job, first: Group, second: Group) -> Rc<Context> {
        Context::found(job, first, Some(second))
    }

    /// Another with the same groups.
    pub(crate) fn duplicate(&self, job: &Job) -> Rc<Context> {
        Context::found(job, self.groups.0.clone(), self.groups.1.clone())
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// How many ranks there are, on both sides.
    pub(crate) fn size(&self) -> u32 {
        self.groups.0.size() + self.groups.1.as_ref().map_or(0, Group::size)
    }

    #[inline]
    fn group(&self, side: u8) -> &Group {
        match &self.groups {
            (_, Some(second)) if side == 1 => second,
            (first, _) => first,
        }
    }
}

/// One rank's view of a communicator.
#[derive(Clone)]
pub struct Comm {
    owner: Rank,
    context: Rc<Context>,
    rank: u32,
    side: u8,
}

impl Comm {
    pub(crate) fn new(owner: Rank, context: Rc<Context>, side: u8, rank: u32) -> Comm {
        Comm { owner, context, rank, side }
    }

    /// A rank's view of a communicator, if it is a member. Joining takes no time.
    pub fn join(owner: &Rank, context: Rc<Context>) -> Option<Comm> {
        let (side, rank) =
            (0..2).find_map(|side| Some((side, context.group(side).rank_of(owner.index())?)))?;
        Some(Comm::new(owner.clone(), context, side, rank))
    }

    /// The same rank's view of a communicator with the same groups.
    pub(crate) fn with_context(&self, context: Rc<Context>) -> Comm {
        Comm::new(self.owner.clone(), context, self.side, self.rank)
    }

    /// The rank whose view this is.
    #[inline]
    pub fn owner(&self) -> &Rank {
        &self.owner
    }

    /// Its number in the local group.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        self.context.group(self.side)
    }

    /// The other group of an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.context.groups.1.is_some().then(|| self.peers())
    }

    /// The group that sources and destinations refer to: the remote one, if there is one.
    #[inline]
    pub fn peers(&self) -> &Group {
        self.context.group(1 - self.side)
    }

    /// Zero on an intercommunicator's first side, and one on its second.
    pub(crate) fn side(&self) -> usize {
        self.side.into()
    }

    /// A private communicator over an intercommunicator's local group.
    pub(crate) fn local(&self) -> Comm {
        let side = &self.context.sides[self.side()];
        let context = side.get_or_init(|| Context::new(self.owner.job(), self.group().clone()));
        Comm::new(self.owner.clone(), context.clone(), 0, self.rank)
    }

    /// A number that no other communicator of this rank has. The world's is zero.
    #[inline]
    pub fn id(&self) -> u64 {
        self.context.id
    }

    /// What the members share.
    #[inline]
    pub fn context(&self) -> &Rc<Context> {
        &self.context
    }

    /// This rank's place among the ranks of both sides.
    pub(crate) fn position(&self) -> u32 {
        if self.side == 0 { self.rank } else { self.peers().size() + self.rank }
    }
}
