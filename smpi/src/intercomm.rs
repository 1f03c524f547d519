//! Making intercommunicators, and communicators from them (MPI 4.0, sections 7.4.2 and 7.6.2).
//!
//! As for other communicators, the first rank to need one makes it for all, and the messages only
//! take the time that agreeing on it would.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_data::{Buffer, Error, ErrorClass, Group, Result};

use crate::meeting::Occasion;
use crate::{Comm, Context, Signature};

/// What leaders tell each other of each member.
const MEMBER_BYTES: u64 = 8;

/// Two leaders' meeting.
struct Connection {
    /// A communicator of just the two.
    line: Rc<Context>,
    groups: [OnceCell<Group>; 2],
    made: OnceCell<Result<Rc<Context>>>,
}

/// For each colour and side, the keys and old ranks.
type Choices = BTreeMap<u32, [Vec<(i32, u32)>; 2]>;

impl Comm {
    /// An intercommunicator between this group and another. One rank, the leader, names the other
    /// group's leader by its rank in the world. Both must give the same `label`.
    pub async fn connect(&self, remote_leader: Option<u32>, label: &str) -> Result<Comm> {
        let exchange = self.exchange(Signature::named("intercomm_create"))?;
        let made = exchange.shared(OnceCell::new);
        if let Some(remote) = remote_leader {
            let context = self.negotiate(remote, label).await;
            made.get_or_init(|| context);
        }
        exchange.disseminate(0).await?;
        let disagreement =
            || Error::new(ErrorClass::Rank, "the ranks of the local group name different leaders");
        let context = made.get().ok_or_else(disagreement)?.clone()?;
        Comm::join(self.owner(), context).ok_or_else(disagreement)
    }

    async fn negotiate(&self, remote: u32, label: &str) -> Result<Rc<Context>> {
        let overlap =
            |rank| Error::new(ErrorClass::Comm, format!("the two groups overlap: both have rank {rank}"));
        if self.group().rank_of(remote).is_some() {
            return Err(overlap(remote));
        }
        let (owner, job) = (self.owner(), self.owner().job());
        let (leaders, side) =
            ([owner.index().min(remote), owner.index().max(remote)], u32::from(owner.index() > remote));
        let connection =
            owner.meet(Occasion::Connection { label: label.to_owned(), leaders }, side, 2, || Connection {
                line: Context::new(job, Group::from_members(leaders)),
                groups: Default::default(),
                made: OnceCell::new(),
            });
        connection.groups[side as usize].get_or_init(|| self.group().clone());
        let line = Comm::new(owner.clone(), connection.line.clone(), 0, side)
            .exchange(Signature::named("intercomm_create"))?;
        let list = |members: u32| Buffer::phantom(MEMBER_BYTES * u64::from(members));
        line.sendrecv(list(self.size()), 1 - side, list(job.size()), 1 - side).await?;
        let make = || {
            let [first, second] =
                connection.groups.clone().map(|group| group.into_inner().expect("both leaders came"));
            let shared = first.members().find(|&member| second.rank_of(member).is_some());
            shared.map_or_else(|| Ok(Context::between(job, first, second)), |rank| Err(overlap(rank)))
        };
        connection.made.get_or_init(make).clone()
    }

    /// Holds every rank, on both sides if there are two, until all have called it.
    pub async fn meet_all(&self) -> Result<()> {
        self.exchange(Signature::named("comm_disconnect"))?.hold_all().await
    }

    /// An intercommunicator's groups, the first one first.
    pub(crate) fn sides(&self) -> [&Group; 2] {
        if self.side() == 0 { [self.group(), self.peers()] } else { [self.peers(), self.group()] }
    }

    /// An intracommunicator over both groups of an intercommunicator. A side that alone gives
    /// `high` comes second.
    pub async fn merge(&self, high: bool) -> Result<Comm> {
        let exchange = self.exchange(Signature::named("intercomm_merge"))?;
        let shared = exchange.shared(<([Cell<bool>; 2], OnceCell<Rc<Context>>)>::default);
        shared.0[self.side()].set(high);
        exchange.hold_all().await?;
        let context = shared.1.get_or_init(|| {
            let [first, second] = self.sides();
            let swapped = shared.0[0].get() && !shared.0[1].get();
            Context::new(self.owner().job(), if swapped { second.union(first) } else { first.union(second) })
        });
        Ok(Comm::join(self.owner(), context.clone()).expect("the union has every rank"))
    }

    /// Divides an intercommunicator by colour and orders each part by key. A colour that only one
    /// side chose yields nothing.
    pub async fn split_between(&self, color_and_key: Option<(u32, i32)>) -> Result<Option<Comm>> {
        let exchange = self.exchange(Signature::named("comm_split"))?;
        let shared = exchange.shared(<(RefCell<Choices>, OnceCell<BTreeMap<u32, Rc<Context>>>)>::default);
        if let Some((color, key)) = color_and_key {
            shared.0.borrow_mut().entry(color).or_default()[self.side()].push((key, self.rank()));
        }
        exchange.hold_all().await?;
        let contexts = shared.1.get_or_init(|| {
            let group = |side: usize, mut members: Vec<(i32, u32)>| {
                members.sort_unstable();
                Group::from_members(members.iter().map(|member| self.sides()[side].member(member.1)))
            };
            let both =
                shared.0.take().into_iter().filter(|(_, sides)| sides.iter().all(|side| !side.is_empty()));
            let job = self.owner().job();
            both.map(|(color, [first, second])| {
                (color, Context::between(job, group(0, first), group(1, second)))
            })
            .collect()
        });
        let context = color_and_key.and_then(|(color, _)| contexts.get(&color));
        Ok(context.and_then(|context| Comm::join(self.owner(), context.clone())))
    }
}
