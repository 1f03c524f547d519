//! A rank's communicators and requests, by the names that its actions give them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use maquette_smpi::window::Window;
use maquette_smpi::{Buffer, Comm, Context, Group, Message, Partitioned, Rank, Request};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::action::{ALONE, CommId, Incoming, LARGEST_BUFFER, Outgoing, RequestId, WORLD};

/// Room for any message.
pub(super) const ROOM: Buffer = Buffer::phantom(LARGEST_BUFFER);

/// Requests with numbers below this are in a list, which is quicker than a map.
const LISTED: RequestId = 64;

/// Something that a [`CommId`] names.
#[derive(Clone)]
pub(super) enum Object {
    Comm(Comm),
    Window(Rc<Window>),
    Partitioned(Rc<Partitioned>),
    Message(Message),
    Promise(Request),
}

#[derive(Clone, Copy)]
struct Kept {
    request: Request,
    /// Whether a strand waits for it, so that no other may.
    is_claimed: bool,
}

#[derive(Default)]
struct Tables {
    listed: SmallVec<[Option<Kept>; 4]>,
    mapped: FxHashMap<RequestId, Kept>,
    objects: FxHashMap<CommId, Object>,
}

impl Tables {
    #[inline]
    fn kept(&mut self, id: RequestId) -> Option<&mut Kept> {
        if id < LISTED { self.listed.get_mut(id as usize)?.as_mut() } else { self.mapped.get_mut(&id) }
    }
}

/// What all the strands of a rank share.
pub(super) struct Seat {
    /// Its part's.
    pub(super) world: Comm,
    /// By how much its bursts are multiplied.
    pub(super) pace: f64,
    tables: RefCell<Tables>,
}

#[cold]
fn no_request(id: RequestId) -> anyhow::Error {
    anyhow!("there is no request {id}")
}

#[inline(always)]
pub(super) fn check_peer(comm: &Comm, peer: u32) -> Result<()> {
    let size = comm.peers().size();
    ensure!(peer < size, "its peer is {peer}, but the communicator has {size} ranks");
    Ok(())
}

#[inline(always)]
pub(super) fn check_envelope(comm: &Comm, Incoming { source, tag, .. }: Incoming) -> Result<()> {
    ensure!(tag.unwrap_or(0) >= 0, "the tag {} is negative", tag.unwrap_or(0));
    check_peer(comm, source.unwrap_or(0))
}

#[inline]
pub(super) fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= LARGEST_BUFFER, "a message is larger than 1 TiB");
    Ok(())
}

impl Seat {
    pub(super) fn new(rank: Rank, world: &Rc<Context>, pace: f64) -> Seat {
        let world = Comm::join(&rank, world.clone()).expect("it is in its part's world");
        Seat { world, pace, tables: RefCell::default() }
    }

    pub(super) fn object(&self, id: CommId) -> Option<Object> {
        self.tables.borrow().objects.get(&id).cloned()
    }

    pub(super) fn name(&self, id: CommId, object: Object) {
        let former = self.tables.borrow_mut().objects.insert(id, object);
        drop(former);
    }

    pub(super) fn forget(&self, id: CommId) -> Option<Object> {
        self.tables.borrow_mut().objects.remove(&id)
    }

    pub(super) fn adopt(&self, id: CommId, comm: Option<Comm>) {
        comm.into_iter().for_each(|comm| self.name(id, Object::Comm(comm)));
    }

    #[inline(always)]
    pub(super) fn comm(&self, id: CommId) -> Result<Cow<'_, Comm>> {
        if id == WORLD { Ok(Cow::Borrowed(&self.world)) } else { self.other_comm(id).map(Cow::Owned) }
    }

    fn other_comm(&self, id: CommId) -> Result<Comm> {
        match self.object(id) {
            _ if id == ALONE => Ok(self.world.owner().alone()),
            Some(Object::Comm(comm)) => Ok(comm),
            _ => bail!("there is no communicator {id}"),
        }
    }

    pub(super) fn intra(&self, id: CommId) -> Result<Cow<'_, Comm>> {
        Some(self.comm(id)?)
            .filter(|comm| comm.remote_group().is_none())
            .context("it needs an intracommunicator")
    }

    pub(super) fn inter(&self, id: CommId) -> Result<Cow<'_, Comm>> {
        Some(self.comm(id)?)
            .filter(|comm| comm.remote_group().is_some())
            .context("it needs an intercommunicator")
    }

    /// The communicator of a receive whose envelope is valid.
    #[inline(always)]
    pub(super) fn channel(&self, from: Incoming) -> Result<Cow<'_, Comm>> {
        let comm = self.comm(from.comm)?;
        check_envelope(&comm, from).map(|()| comm)
    }

    /// That of a valid send.
    #[inline(always)]
    pub(super) fn destination(&self, send: Outgoing) -> Result<Cow<'_, Comm>> {
        check_size(send.bytes)?;
        self.channel(Incoming { comm: send.comm, source: Some(send.dest), tag: Some(send.tag) })
    }

    /// The job's ranks that play these of the part's.
    pub(super) fn group(&self, members: &[u32]) -> Result<Group> {
        let members: Vec<i32> = members.iter().map(|member| member.cast_signed()).collect();
        Ok(self.world.group().include(&members)?)
    }

    #[inline]
    pub(super) fn keep(&self, id: RequestId, request: Request) -> Result<()> {
        let (tables, kept) = (&mut *self.tables.borrow_mut(), Kept { request, is_claimed: false });
        let former = if id < LISTED {
            if tables.listed.len() <= id as usize {
                tables.listed.resize(id as usize + 1, None);
            }
            tables.listed[id as usize].replace(kept)
        } else {
            tables.mapped.insert(id, kept)
        };
        ensure!(former.is_none(), "request {id} is in use already");
        Ok(())
    }

    /// A request, whether or not a strand waits for it.
    pub(super) fn request(&self, id: RequestId) -> Result<Request> {
        self.tables.borrow_mut().kept(id).map(|kept| kept.request).ok_or_else(|| no_request(id))
    }

    /// A request to wait for. [`Seat::discard`] or [`Seat::put_back`] must follow.
    #[inline]
    pub(super) fn claim(&self, id: RequestId) -> Result<Request> {
        let mut tables = self.tables.borrow_mut();
        let kept = tables.kept(id).ok_or_else(|| no_request(id))?;
        ensure!(!std::mem::replace(&mut kept.is_claimed, true), "request {id} is waited for twice");
        Ok(kept.request)
    }

    #[inline]
    pub(super) fn claim_all(&self, ids: &[RequestId]) -> Result<SmallVec<[Request; 8]>> {
        let mut requests = SmallVec::with_capacity(ids.len());
        for &id in ids {
            requests.push(self.claim(id)?);
        }
        Ok(requests)
    }

    #[inline]
    pub(super) fn put_back(&self, ids: &[RequestId]) {
        let mut tables = self.tables.borrow_mut();
        for &id in ids {
            tables.kept(id).into_iter().for_each(|kept| kept.is_claimed = false);
        }
    }

    #[inline]
    pub(super) fn discard(&self, id: RequestId) {
        let mut tables = self.tables.borrow_mut();
        match tables.listed.get_mut(id as usize) {
            Some(place) => *place = None,
            None => _ = tables.mapped.remove(&id),
        }
    }

    /// A request that has no name from now on.
    pub(super) fn take(&self, id: RequestId) -> Result<Request> {
        self.claim(id).inspect(|_| self.discard(id))
    }
}
