//! Making communicators (MPI 3.1, section 6.4.2).
//!
//! The first rank to need a new communicator makes it for all. The messages carry no data: they
//! take the time that agreeing on it would. That is an exchange in log₂ P rounds, or, for SimGrid's
//! platforms, the messages that SimGrid sends.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use maquette_data::{Buffer, Group, Result};
use rustc_hash::FxHashMap;

use crate::meeting::{Members, Occasion};
use crate::{Collective, Comm, Context, Exchange, Job, Rank, Request, Signature, Status};

/// A colour and a key.
const SPLIT_BYTES: u64 = 8;
/// A communicator's number.
const ID_BYTES: u64 = 4;

/// A new communicator, and a rank there.
type Seat = Option<(Rc<Context>, u32)>;

struct Split {
    choices: RefCell<Vec<(u32, i32, u32)>>,
    results: OnceCell<Vec<Seat>>,
}

impl Split {
    /// The colours, keys and old ranks in their new order. All ranks must have chosen.
    fn order(&self) -> Vec<u32> {
        let mut choices = self.choices.borrow_mut();
        choices.sort_unstable();
        choices.iter().map(|choice| choice.2).collect()
    }

    fn results(&self, job: &Job, parent: &Group) -> &[Seat] {
        self.results.get_or_init(|| {
            let mut results = vec![None; parent.size() as usize];
            let mut choices = self.choices.take();
            choices.sort_unstable();
            for members in choices.chunk_by(|one, other| one.0 == other.0) {
                let group = Group::from_members(members.iter().map(|member| parent.member(member.2)));
                let context = Context::new(job, group);
                for (rank, member) in (0..).zip(members) {
                    results[member.2 as usize] = Some((context.clone(), rank));
                }
            }
            results
        })
    }
}

impl Comm {
    /// Holds every rank of an intracommunicator until all have called it.
    pub async fn synchronize(&self) -> Result<()> {
        self.exchange(Signature::named("synchronize"))?.disseminate(0).await
    }

    /// Takes the time that the members of a new communicator need to agree on its number.
    async fn agree(self) -> Result<Comm> {
        if self.owner().job().model().behaviours.rooted_communicators && self.remote_group().is_none() {
            self.collective(Collective::Bcast { buffer: Buffer::phantom(ID_BYTES), root: 0 }).await?;
        } else {
            self.exchange(Signature::named("agree"))?.hold_all().await?;
        }
        Ok(self)
    }

    /// A duplicate that takes no time to make, for a persistent collective: ranks make those in one
    /// order, but may start them in any.
    pub fn copy(&self) -> Result<Comm> {
        let exchange = self.exchange(Signature::named("comm_dup"))?;
        let context = exchange.shared(|| self.context().duplicate(self.owner().job()));
        Ok(self.with_context(Rc::clone(&context)))
    }

    /// Another communicator with the same groups. The call counts as made now, not when awaited.
    pub fn dup(&self) -> impl Future<Output = Result<Comm>> + use<> {
        let copy = self.copy();
        async { copy?.agree().await }
    }

    /// The same without blocking. The copy may be used once the request has completed.
    pub fn idup(&self) -> Result<(Comm, Request)> {
        let copy = self.copy()?;
        let agreement = copy.exchange(Signature::named("agree"))?;
        Ok((copy, self.owner().spawn(async move { agreement.hold_all().await.map(|()| Status::default()) })))
    }

    /// Divides an intracommunicator by colour, and orders each part by key, then by old rank.
    pub async fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
        let job = self.owner().job();
        let exchange = self.exchange(Signature::named("comm_split"))?;
        let split = exchange.shared(|| Split { choices: RefCell::default(), results: OnceCell::new() });
        split.choices.borrow_mut().extend(color.map(|color| (color, key, self.rank())));
        if job.model().behaviours.rooted_communicators {
            split_through_root(&exchange, &split).await?;
        } else {
            exchange.disseminate(SPLIT_BYTES).await?;
        }
        match split.results(job, self.group())[self.rank() as usize].clone() {
            Some((context, rank)) => {
                Comm::new(self.owner().clone(), context, 0, rank).agree().await.map(Some)
            }
            None => Ok(None),
        }
    }

    /// A communicator for a subset of an intracommunicator. Ranks may give different, disjoint
    /// groups; one that is not in its own gets nothing.
    pub async fn create(&self, group: &Group) -> Result<Option<Comm>> {
        let exchange = self.exchange(Signature::named("comm_create"))?;
        let Some(rank) = group.rank_of(self.owner().index()) else { return Ok(None) };
        let made = exchange.shared(RefCell::<FxHashMap<u32, Rc<Context>>>::default);
        let new = || Context::new(self.owner().job(), group.clone());
        let context = made.borrow_mut().entry(group.member(0)).or_insert_with(new).clone();
        Comm::new(self.owner().clone(), context, 0, rank).agree().await.map(Some)
    }

    /// As [`Comm::create`], but only the group's members call it.
    pub async fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Comm>> {
        Comm::from_group(self.owner(), group, &format!("{}/{tag}", self.id())).await
    }

    /// A communicator that the members of `group` make with no parent. Others get nothing.
    pub async fn from_group(owner: &Rank, group: &Group, label: &str) -> Result<Option<Comm>> {
        let Some(rank) = group.rank_of(owner.index()) else { return Ok(None) };
        let occasion = Occasion::Founding { label: label.to_owned(), members: Members(group.clone()) };
        let context = owner.meet(occasion, rank, group.size(), || Context::new(owner.job(), group.clone()));
        let comm = Comm::new(owner.clone(), Rc::clone(&context), 0, rank);
        comm.synchronize().await?;
        Ok(Some(comm))
    }
}

/// Rank 0 gathers the choices, and then answers colour by colour.
async fn split_through_root(exchange: &Exchange, split: &Split) -> Result<()> {
    let block = || Buffer::phantom(SPLIT_BYTES);
    if exchange.rank() != 0 {
        let request = exchange.isend(block(), 0).await;
        exchange.wait_all(&[request]).await?;
        return exchange.recv(block(), 0).await;
    }
    let mut requests: Vec<_> = (1..exchange.size()).map(|peer| exchange.irecv(block(), peer)).collect();
    exchange.wait_all(&requests).await?;
    requests.clear();
    let mut peers = split.order();
    let mut chose = vec![false; exchange.size() as usize];
    peers.iter().for_each(|&peer| chose[peer as usize] = true);
    peers.extend((0..exchange.size()).filter(|&peer| !chose[peer as usize]));
    for peer in peers.into_iter().filter(|&peer| peer != 0) {
        requests.push(exchange.isend(block(), peer).await);
    }
    exchange.wait_all(&requests).await
}
