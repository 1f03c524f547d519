//! Puts, gets, accumulates and atomic operations (MPI 4.0, section 12.3).

use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Error, ErrorClass, Op, Result, require};
use maquette_sim_core::Time;

use super::network::Content;
use super::{Pending, Shared, State, Window};
use crate::{Chore, Request, Status, chores};

/// Elements in the window of some rank.
#[derive(Clone, Debug)]
pub struct Target {
    /// The rank, in the window's group.
    pub rank: u32,
    /// Where they start, in that rank's units.
    pub displacement: i64,
    /// How many there are.
    pub count: u64,
    /// Their type.
    pub datatype: Datatype,
}

/// What to do to a target.
#[derive(Debug)]
pub struct Access {
    data: Buffer,
    op: Op,
    /// Where the target's former contents go.
    result: Option<Buffer>,
    /// What the target must hold for the operation to apply.
    expected: Option<u64>,
    /// The work of applying the operation, unless that only moves data.
    reduction: Option<Chore>,
}

/// As much of an access as its time depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    /// The target's rank.
    pub rank: u32,
    /// The bytes that go there.
    pub sent: u64,
    /// The bytes that come back, if it reads.
    pub fetched: Option<u64>,
    /// What happens there.
    pub deed: Deed,
}

/// What an access does at its target, beyond moving data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Deed {
    /// Nothing.
    Moves,
    /// It compares with a value that it also sends.
    Compares,
    /// It reduces.
    Reduces(Chore),
}

impl Shape {
    /// An access of this shape that moves no data.
    pub fn phantom(self) -> (Access, Target) {
        let (data, result) = (Buffer::phantom(self.sent), self.fetched.map(Buffer::phantom));
        let count = self.fetched.unwrap_or(self.sent);
        let expected = (self.deed == Deed::Compares).then_some(0);
        let reduction = if let Deed::Reduces(chore) = self.deed { Some(chore) } else { None };
        (
            Access { data, op: Op::REPLACE, result, expected, reduction },
            Target { rank: self.rank, displacement: 0, count, datatype: Datatype::BYTE },
        )
    }
}

/// An element of at most eight bytes.
fn word(element: &Buffer) -> u64 {
    let mut bytes = [0; 8];
    element.read(0, &mut bytes);
    u64::from_ne_bytes(bytes)
}

impl Access {
    /// Writes `data` to it.
    pub fn put(data: Buffer) -> Access {
        Access::accumulate(data, Op::REPLACE)
    }

    /// Reads it into `result`.
    pub fn get(result: Buffer) -> Access {
        Access::get_accumulate(Buffer::empty(), result, Op::NO_OP)
    }

    /// Combines `data` into it.
    pub fn accumulate(data: Buffer, op: Op) -> Access {
        let reduction =
            (op != Op::REPLACE && op != Op::NO_OP).then(|| chores::reduction(data.bytes(), &data));
        Access { data, op, result: None, expected: None, reduction }
    }

    /// Reads it into `result`, and then combines `data` into it.
    pub fn get_accumulate(data: Buffer, result: Buffer, op: Op) -> Access {
        Access { result: Some(result), ..Access::accumulate(data, op) }
    }

    /// Reads one element into `result`, and replaces it with `data` if it equals `expected`.
    pub fn compare_and_swap(data: Buffer, expected: &Buffer, result: Buffer) -> Result<Access> {
        let datatype = expected.datatype();
        let discrete = Op::BAND.check(datatype).is_ok()
            || Op::SUM.check(datatype).is_err() && Op::LAND.check(datatype).is_ok();
        require!(
            datatype.is_predefined() && discrete,
            Type,
            "only a predefined integer, logical or byte can be compared and swapped, not {datatype}"
        );
        Ok(Access { expected: Some(word(expected)), ..Access::get_accumulate(data, result, Op::REPLACE) })
    }

    /// Its shape, when it is done to `target`.
    pub fn shape(&self, target: &Target) -> Shape {
        let fetched = self.result.as_ref().map(|_| target.count.saturating_mul(target.datatype.size()));
        let deed = if self.expected.is_some() {
            Deed::Compares
        } else {
            self.reduction.map_or(Deed::Moves, Deed::Reduces)
        };
        Shape { rank: target.rank, sent: self.data.bytes(), fetched, deed }
    }

    /// The packing of whichever of its buffers and its target are scattered.
    pub fn packing(&self, target: &Target) -> Option<Chore> {
        let there = Buffer::empty().at(0, target.count, target.datatype.clone());
        chores::packing([&self.data, &there].into_iter().chain(&self.result))
    }

    fn check(&self, target: &Buffer) -> Result<()> {
        let (data, room, op) = (&self.data, target.bytes(), &self.op);
        require!(op.is_predefined(), Op, "a one-sided call takes only a predefined operation");
        require!(
            data.bytes() <= room,
            Truncate,
            "the origin has {} bytes ({data:?}), but the target only {room} ({target:?})",
            data.bytes()
        );
        if let Some(result) = &self.result {
            require!(
                room <= result.bytes(),
                Truncate,
                "the target has {room} bytes ({target:?}), but the result only {} ({result:?})",
                result.bytes()
            );
        }
        if *op != Op::REPLACE && *op != Op::NO_OP {
            op.check(target.datatype())?;
            require!(
                target.accepts(data),
                Type,
                "the origin ({data:?}) and the target ({target:?}) are of different types"
            );
        }
        Ok(())
    }
}

/// An access on its way to the target.
pub(super) struct Effect {
    access: Access,
    target: Buffer,
    /// Whether it uses the origin's buffers until it is done.
    borrows: bool,
    /// Whether the origin must be told of a write, as no synchronisation with the target will follow.
    acknowledged: bool,
    request: Option<Request>,
}

impl Effect {
    /// The work that the target must do first. There is none the next time.
    pub(super) fn take_reduction(&mut self) -> Option<Chore> {
        self.access.reduction.take()
    }

    pub(super) fn apply(self, window: &Rc<Shared>, state: &mut State, origin: u32, target: u32) {
        let Access { data, op, result, expected, .. } = &self.access;
        let finalized = |rank| window.job.engine().rank(window.group.member(rank)).finalized;
        let memory_is_gone = finalized(target) || (self.borrows && finalized(origin));
        if !memory_is_gone {
            let applies = expected.is_none_or(|expected| word(&self.target) == expected);
            // The result is stored now and not when the reply arrives: the origin may not look before.
            if let Some(result) = result {
                result.copy_from(&self.target);
            }
            if applies {
                op.apply(data, &self.target);
            }
        }
        let local = u64::from(self.borrows);
        if result.is_some() {
            let reply = Content::Reply { done: Pending { local, remote: 1 }, request: self.request };
            window.send(state, target, origin, self.target.bytes(), reply);
        } else {
            if self.acknowledged {
                state.with_pair(origin, target, |pair| pair.unacknowledged += 1);
            }
            window.finish(
                state,
                origin,
                target,
                Pending { local, remote: (!self.acknowledged).into() },
                self.request,
            );
        }
        if data.bytes() > 0 {
            window.job.engine().notify(window.group.member(target));
        }
    }
}

impl Pending {
    fn add(&mut self, more: Pending) {
        (self.local, self.remote) = (self.local + more.local, self.remote + more.remote);
    }

    /// Says whether either count has just reached zero.
    fn subtract(&mut self, done: Pending) -> bool {
        (self.local, self.remote) = (self.local - done.local, self.remote - done.remote);
        (done.local > 0 && self.local == 0) || (done.remote > 0 && self.remote == 0)
    }
}

impl Shared {
    /// Counts operations of `origin` as done.
    pub(super) fn finish(
        &self,
        state: &mut State,
        origin: u32,
        target: u32,
        done: Pending,
        request: Option<Request>,
    ) {
        state.member(origin).pending.subtract(done);
        if state.with_pair(origin, target, |pair| pair.pending.subtract(done)) {
            self.wake(state, origin, Time::ZERO);
        }
        if let Some(request) = request {
            self.fulfil(request, Time::ZERO);
        }
    }
}

impl Window {
    /// Starts an access, which the next synchronisation completes.
    pub async fn access(&self, access: Access, target: Target) -> Result<()> {
        let effect = self.prepare(access, &target)?;
        self.issue(effect, target.rank).await;
        Ok(())
    }

    /// Starts an access, with a request that completes when its buffers may be used.
    pub async fn request_access(&self, access: Access, target: Target) -> Result<Request> {
        let mut effect = self.prepare(access, &target)?;
        let request = self.comm.owner().promise();
        if effect.borrows {
            effect.request = Some(request);
        } else {
            self.comm.owner().fulfil(request, Ok(Status::default()));
        }
        self.issue(effect, target.rank).await;
        Ok(request)
    }

    fn prepare(&self, mut access: Access, target: &Target) -> Result<Effect> {
        let acknowledged = self.epoch.borrow().admit(target.rank)?;
        let memory = self.locate(target)?;
        access.check(&memory)?;
        let (owner, ours) = (self.comm.owner(), access.result.as_ref().unwrap_or(&access.data));
        if !memory.accepts(ours) {
            let (call, ours, theirs) =
                (owner.job().describe(owner.call()), ours.datatype(), memory.datatype());
            owner.job().warn(format!(
                "mismatched types: {call} pairs {ours} at the origin with {theirs} at the target"
            ));
        }
        // As for a send, a small payload is copied so that its buffer is free at once. So is one
        // that the result might overwrite before it is used.
        let copied = access.data.bytes() < owner.job().model().detached_below || access.result.is_some();
        if copied {
            access.data = access.data.snapshot();
        }
        Ok(Effect {
            borrows: !copied || access.result.is_some(),
            access,
            target: memory,
            acknowledged,
            request: None,
        })
    }

    fn locate(&self, Target { rank, displacement, count, datatype }: &Target) -> Result<Buffer> {
        let mut state = self.state();
        let member = state.member(*rank);
        member.locate(*displacement, *count, datatype.clone()).ok_or_else(|| {
            let place = match member.attached {
                Some(_) => format!("at address {displacement:#x} is not all attached to the window of rank {rank}"),
                None => format!(
                    "at displacement {displacement}, in units of {} bytes, reaches outside the {} bytes in the window of rank {rank}",
                    member.unit,
                    member.memory.bytes()
                ),
            };
            Error::new(ErrorClass::RmaRange, format!("{count} x {datatype} {place}"))
        })
    }

    async fn issue(&self, effect: Effect, target: u32) {
        let (owner, origin) = (self.comm.owner(), self.comm.rank());
        let bytes = effect.access.data.bytes() * if effect.access.expected.is_some() { 2 } else { 1 };
        let overhead = owner.job().model().isend_overhead.at(owner.host(), bytes);
        let overhead = owner.engine().unless_stopping(overhead);
        owner.spend(overhead).await;
        let (state, started) = (&mut *self.state(), Pending { local: effect.borrows.into(), remote: 1 });
        state.member(origin).pending.add(started);
        state.with_pair(origin, target, |pair| pair.pending.add(started));
        self.shared.send(state, origin, target, bytes, Content::Access(effect));
    }
}
