//! The ranks of a call, numbered as an algorithm wants them. One algorithm then serves any root,
//! and any rank count.

use maquette_data::{Buffer, Result, require};
use smallvec::SmallVec;

use super::{Collective, Kind, Running, run};
use crate::{Exchange, Request};

#[derive(Clone, Copy)]
enum Numbering {
    /// Cyclically, from this rank.
    From(u32),
    Folded(Fold),
}

/// A power of two of the ranks: the first pairs are each represented by one of their members.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    /// A power of two.
    pub(super) size: u32,
    pairs: u32,
    /// The odd member represents a pair, unless the even one is this rank.
    kept: u32,
    /// Whether members are numbered with their bits reversed, so that far and near change places.
    mirrored: bool,
}

impl Fold {
    pub(super) fn new(ranks: u32, kept: Option<u32>, mirrored: bool) -> Fold {
        let size = 1 << ranks.ilog2();
        Fold { size, pairs: ranks - size, kept: kept.unwrap_or(u32::MAX), mirrored }
    }

    /// The other member of a rank's pair, if it is in one.
    pub(super) fn partner(self, rank: u32) -> Option<u32> {
        (rank < 2 * self.pairs).then_some(rank ^ 1)
    }

    /// Which pair or single rank this is, in the order of the ranks.
    pub(super) fn place_of(self, rank: u32) -> u32 {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    /// The lowest rank at a place.
    pub(super) fn first_at(self, place: u32) -> u32 {
        place + place.min(self.pairs)
    }

    fn representative(self, place: u32) -> u32 {
        let first = self.first_at(place);
        first + u32::from(place < self.pairs && first != self.kept)
    }

    /// From a place to a member's number, and back.
    pub(super) fn number(self, place: u32) -> u32 {
        if self.mirrored { place.reverse_bits().unbounded_shr(32 - self.size.ilog2()) } else { place }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub(super) exchange: &'a Exchange,
    /// This rank's number in the team.
    pub(super) rank: u32,
    pub(super) size: u32,
    numbering: Numbering,
}

impl<'a> Team<'a> {
    /// All ranks, with `root` as number zero.
    #[inline]
    pub(super) fn from(exchange: &'a Exchange, root: u32) -> Self {
        let (rank, size) = (exchange.rank(), exchange.size());
        Team { exchange, rank: wrap(rank + size - root, size), size, numbering: Numbering::From(root) }
    }

    /// The representatives of a fold, if this rank is one.
    pub(super) fn folded(exchange: &'a Exchange, fold: Fold) -> Option<Self> {
        let place = fold.place_of(exchange.rank());
        let team =
            Team { exchange, rank: fold.number(place), size: fold.size, numbering: Numbering::Folded(fold) };
        (fold.representative(place) == exchange.rank()).then_some(team)
    }

    /// A member's rank in the communicator.
    #[inline]
    pub(super) fn real(&self, member: u32) -> u32 {
        match self.numbering {
            Numbering::From(root) => wrap(member + root, self.size),
            Numbering::Folded(fold) => fold.representative(fold.number(member)),
        }
    }

    /// The member that is `distance`, at most the size, further around the ring.
    #[inline]
    pub(super) fn after(&self, distance: u32) -> u32 {
        wrap(self.rank + distance, self.size)
    }

    #[inline]
    pub(super) fn before(&self, distance: u32) -> u32 {
        self.after(self.size - distance)
    }

    /// 1, 2, 4 and so on, below the size.
    pub(super) fn doublings(&self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (0..self.size.next_power_of_two().ilog2()).map(|round| 1 << round)
    }

    /// Every other member, in order.
    pub(super) fn others(&self) -> impl Iterator<Item = u32> + use<> {
        (0..self.rank).chain(self.rank + 1..self.size)
    }

    /// Whom to send to and receive from in a step of a pairwise exchange: one peer if the size
    /// allows, and otherwise one on each side.
    pub(super) fn pair(&self, step: u32) -> (u32, u32) {
        if self.size.is_power_of_two() {
            (self.rank ^ step, self.rank ^ step)
        } else {
            (self.after(step), self.before(step))
        }
    }

    /// Starts a collective that a `whole` one is built from, among all ranks, by its usual algorithm.
    pub(super) fn call<'b>(&self, whole: Kind, operation: &'b Collective) -> Result<Running<'b>>
    where
        'a: 'b,
    {
        let (_, facts) = operation.examine(self.exchange.rank(), self.exchange.size(), true)?;
        Ok(run(
            self.exchange,
            self.exchange.comm().owner().job().choices().choose_part(whole, &facts),
            operation,
        ))
    }

    /// Takes the time of having copied so many bytes.
    #[inline]
    pub(super) fn copied(&self, bytes: u64) -> impl Future<Output = ()> {
        self.exchange.comm().owner().copied(bytes)
    }

    /// Puts a rank's message to itself in its place. The result takes the time of that.
    pub(super) fn keep<'b>(
        &'b self,
        to: &Buffer,
        from: &Buffer,
    ) -> Result<impl Future<Output = ()> + use<'a, 'b>> {
        let (sent, room) = (from.bytes(), to.bytes());
        require!(
            sent <= room,
            Truncate,
            "the rank's own block has {sent} bytes, but there is room for {room}"
        );
        Ok(self.copied(to.copy_from(from)))
    }

    #[inline]
    pub(super) fn send(&self, buffer: Buffer, to: u32) -> impl Future<Output = Result<()>> + use<'a> {
        self.exchange.send(buffer, self.real(to))
    }

    #[inline]
    pub(super) fn recv(&self, buffer: Buffer, from: u32) -> impl Future<Output = Result<()>> + use<'a> {
        self.exchange.recv(buffer, self.real(from))
    }

    #[inline]
    pub(super) fn sendrecv(
        &self,
        outgoing: Buffer,
        to: u32,
        incoming: Buffer,
        from: u32,
    ) -> impl Future<Output = Result<()>> + use<'a> {
        self.exchange.sendrecv(outgoing, self.real(to), incoming, self.real(from))
    }

    /// Posts the receives, then the sends, and waits for all.
    pub(super) async fn post(
        &self,
        receives: impl IntoIterator<Item = (Buffer, u32)>,
        sends: impl IntoIterator<Item = (Buffer, u32)>,
    ) -> Result<()> {
        let receive = |(buffer, from)| self.exchange.irecv(buffer, self.real(from));
        let mut requests: SmallVec<[Request; 4]> = receives.into_iter().map(receive).collect();
        for (buffer, to) in sends {
            requests.push(self.exchange.isend(buffer, self.real(to)).await);
        }
        self.wait_all(&requests).await
    }

    /// Posts a send and then a receive for each other member in turn, and waits for all.
    pub(super) async fn swap_with_all(
        &self,
        outgoing: impl Fn(u32) -> Buffer,
        incoming: impl Fn(u32) -> Buffer,
    ) -> Result<()> {
        let mut requests = Vec::with_capacity(2 * self.size as usize);
        for peer in self.others() {
            requests.push(self.exchange.isend(outgoing(peer), self.real(peer)).await);
            requests.push(self.exchange.irecv(incoming(peer), self.real(peer)));
        }
        self.wait_all(&requests).await
    }

    async fn wait_all(&self, requests: &[Request]) -> Result<()> {
        // A wait for nothing would count all of a background operation so far as waiting for peers.
        if requests.is_empty() { Ok(()) } else { self.exchange.wait_all(requests).await }
    }
}

/// `number` modulo `size`, for a number below twice the size.
#[inline]
fn wrap(number: u32, size: u32) -> u32 {
    if number >= size { number - size } else { number }
}
