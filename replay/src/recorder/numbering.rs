//! The job's numbers for requests and communicators depend on timing, so each rank gets its own.

use maquette_smpi::Sought;
use rustc_hash::FxHashMap;

use crate::Action;
use crate::action::{ALONE, CommId, InParts, OneSided, RequestId};

#[derive(Default)]
struct Own {
    requests: RequestId,
    free_requests: Vec<RequestId>,
    comms: CommId,
}

#[derive(Default)]
pub(super) struct Numbering {
    ranks: Vec<Own>,
    /// By the job's number, or zero.
    requests: Vec<RequestId>,
    comms: FxHashMap<(u32, CommId), CommId>,
    /// Tasks may take their turns in another order, so with them a number is not used again.
    has_tasks: bool,
}

impl Numbering {
    pub(super) fn new(ranks: usize, has_tasks: bool) -> Numbering {
        Numbering { ranks: (0..ranks).map(|_| Own::default()).collect(), has_tasks, ..Numbering::default() }
    }

    #[inline]
    fn known(&self, rank: u32, comm: &mut CommId) -> Option<()> {
        if *comm > ALONE {
            *comm = *self.comms.get(&(rank, *comm))?;
        }
        Some(())
    }

    fn make(&mut self, rank: u32, new: &mut CommId) {
        if *new > ALONE {
            let own = &mut self.ranks[rank as usize];
            own.comms += 1;
            self.comms.insert((rank, std::mem::replace(new, ALONE + own.comms)), ALONE + own.comms);
        }
    }

    fn forget(&mut self, rank: u32, comm: &mut CommId) -> Option<()> {
        self.comms.remove(&(rank, *comm)).map(|own| *comm = own)
    }

    #[inline]
    fn start(&mut self, rank: u32, request: &mut RequestId) {
        let own = &mut self.ranks[rank as usize];
        let number = own.free_requests.pop().unwrap_or_else(|| {
            own.requests = own.requests.checked_add(1).unwrap_or(1);
            own.requests
        });
        let place = std::mem::replace(request, number) as usize;
        self.requests.resize(self.requests.len().max(place + 1), 0);
        self.requests[place] = number;
    }

    #[inline]
    fn find(&self, request: &mut RequestId) -> Option<()> {
        self.requests.get(*request as usize).filter(|&&own| own != 0).map(|&own| *request = own)
    }

    #[inline]
    fn finish(&mut self, rank: u32, request: &mut RequestId) -> Option<()> {
        let place = *request as usize;
        self.find(request)?;
        // With tasks, another may yet cancel the request that this one is about to wait for.
        if !self.has_tasks {
            self.requests[place] = 0;
            self.ranks[rank as usize].free_requests.push(*request);
        }
        Some(())
    }

    /// Fails if the action uses something that no action has made.
    #[inline]
    pub(super) fn renumber(&mut self, rank: u32, action: &mut Action) -> Option<()> {
        use Action::*;
        match action {
            Send(send) | Isend(send, _) => self.known(rank, &mut send.comm)?,
            Recv(from) | Irecv(from, _) | Probe(from) | Mprobe(from, _) => {
                self.known(rank, &mut from.comm)?
            }
            Sendrecv(send, from) => self.known(rank, &mut send.comm).and(self.known(rank, &mut from.comm))?,
            Forget(comm) | Window(comm, OneSided::Free) | Imrecv(comm, _) | Fulfil(comm) => {
                self.forget(rank, comm)?
            }
            Collective { comm, .. }
            | Between { comm, .. }
            | Neighbors { comm, .. }
            | Rendezvous { comm, .. }
            | Dup { comm, .. }
            | Idup { comm, .. }
            | Copy { comm, .. }
            | Split { comm, .. }
            | Create { comm, .. }
            | CreateGroup { comm, .. }
            | Connect { comm, .. }
            | Merge { comm, .. }
            | Disconnect(comm)
            | Expose { comm, .. }
            | Window(comm, _)
            | Open { comm, .. }
            | Transfer { file: comm, .. } => self.known(rank, comm)?,
            Partitioned(own, call) => match &mut **call {
                InParts::Init { comm, .. } => self.known(rank, comm).map(|()| self.make(rank, own))?,
                InParts::Start(request) => self.known(rank, own).map(|()| self.start(rank, request))?,
                _ => self.known(rank, own)?,
            },
            Wait(request) | Free(request) => self.finish(rank, request)?,
            Both { send, receive, .. } => self.finish(rank, send).and(self.finish(rank, receive))?,
            WaitAll(requests) => requests.iter_mut().try_for_each(|request| self.finish(rank, request))?,
            AwaitAll(requests) | AwaitAny(requests) => {
                requests.iter_mut().try_for_each(|it| self.find(it))?
            }
            Nap(nap) => match &mut nap.sought {
                Sought::Any(requests) | Sought::All(requests) => {
                    requests.iter_mut().try_for_each(|it| self.find(it))?
                }
                Sought::Message(from) => self.known(rank, &mut from.comm)?,
                Sought::Nothing | Sought::News(_) => {}
            },
            Cancel(request) => self.find(request)?,
            _ => {}
        }
        if let Dup { new, .. }
        | Idup { new, .. }
        | Copy { new, .. }
        | Split { new, .. }
        | Create { new, .. }
        | CreateGroup { new, .. }
        | FromGroup { new, .. }
        | Connect { new, .. }
        | Merge { new, .. }
        | Expose { new, .. }
        | Open { new, .. }
        | Mprobe(_, new)
        | Promise(new, _) = action
        {
            self.make(rank, new);
        }
        if let Isend(_, request)
        | Irecv(_, request)
        | Imrecv(_, request)
        | Completed(request)
        | Promise(_, request)
        | Both { request, .. }
        | Idup { request, .. }
        | Transfer { request, .. }
        | Collective { request: Some(request), .. }
        | Between { request: Some(request), .. }
        | Neighbors { request: Some(request), .. }
        | Window(_, OneSided::Access { request: Some(request), .. }) = action
        {
            self.start(rank, request);
        }
        Some(())
    }
}
