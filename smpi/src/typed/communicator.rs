//! A typed communicator: its ranks, its clock, and point-to-point messages.

use maquette_counters::{Counter, Work};
use maquette_data::{Buffer, Datatype, Element, Error, ErrorClass, Result};
use maquette_sim_core::{Span, Time};
use maquette_tasks::Tasks;
use maquette_tasks::journal::Engagement;

use super::{Receiving, Sending};
use crate::action::{Action, Dependence, Incoming, Outgoing};
use crate::{Call, Comm, Mode, Rank, Status};

/// One rank's communicator. A source or tag of `None` is a wildcard.
#[derive(Clone)]
pub struct Communicator(pub(super) Comm);

impl From<Comm> for Communicator {
    fn from(comm: Comm) -> Self {
        Communicator(comm)
    }
}

/// A call that the program is in, until this is dropped.
pub(super) struct InCall<'a>(&'a Rank, #[expect(dead_code, reason = "it is held until the end")] Engagement);

impl<'a> InCall<'a> {
    pub(super) fn new(rank: &'a Rank, name: &'static str) -> Self {
        let call = Call { name, site: 0 };
        rank.enter(call);
        rank.record_entry(call, None);
        InCall(rank, rank.engage())
    }
}

impl Drop for InCall<'_> {
    fn drop(&mut self) {
        self.0.leave();
        self.0.record(|| Action::Leave);
    }
}

pub(super) fn copy_of<T: Element>(data: &[T]) -> Buffer {
    Buffer::from_slice(data)
}

pub(super) fn room_for<T: Element>(count: usize) -> Buffer {
    Buffer::scratch(count as u64, &Datatype::of::<T>())
}

impl Communicator {
    /// This rank's number.
    pub fn rank(&self) -> u32 {
        self.0.rank()
    }

    /// How many ranks there are.
    pub fn size(&self) -> u32 {
        self.0.size()
    }

    /// The untyped interface beneath this one, which has the rest of MPI. A run that uses it cannot be recorded.
    pub fn raw(&self) -> &Comm {
        self.0
            .owner()
            .journal()
            .inspect(|journal| journal.refuse("calls through `Communicator::raw`".into()));
        &self.0
    }

    /// The task runtime, if [`Launcher::tasks`](crate::Launcher::tasks) asked for one.
    pub fn tasks(&self) -> Result<Tasks> {
        self.0
            .owner()
            .tasks()
            .ok_or_else(|| Error::new(ErrorClass::Other, "there are no workers: use `Launcher::tasks`"))
    }

    /// The simulated time.
    pub fn now(&self) -> Time {
        self.0.owner().journal().inspect(|journal| journal.note_clock());
        self.0.owner().now()
    }

    /// Takes the time of that many floating-point operations on this rank's host.
    pub async fn compute(&self, flops: f64) {
        self.work(&Work::new().flops(flops)).await;
    }

    /// Takes the time of declared work, and adds it to this rank's counters.
    pub async fn work(&self, work: &Work) {
        let _call = self.0.owner().engage();
        self.0.owner().work(work).await;
    }

    /// Runs `body`, and takes the time that it took, scaled to this rank's host.
    pub async fn measure<T>(&self, body: impl FnOnce() -> T) -> T {
        let _call = self.0.owner().engage();
        self.0.owner().measure(body).await
    }

    /// The counters that a path stands for. An event that was not being counted is from now on.
    pub fn counters(&self, path: &str) -> maquette_counters::Result<Vec<Counter>> {
        self.0.owner().journal().inspect(|journal| journal.note_clock());
        self.0.owner().job().counters(path)
    }

    /// Lets time pass without using a core.
    pub async fn sleep(&self, span: Span) {
        let _call = self.0.owner().engage();
        self.0.owner().record(|| Action::Sleep(span.as_picos()));
        self.0.owner().sleep(span).await;
    }

    /// Names the call for diagnostics, and checks its peer and tag.
    pub(super) fn enter(
        &self,
        name: &'static str,
        peer: Option<u32>,
        tag: Option<i32>,
    ) -> Result<InCall<'_>> {
        let call = InCall::new(self.0.owner(), name);
        let size = self.0.peers().size();
        if let Some(peer) = peer.filter(|&peer| peer >= size) {
            let text =
                format!("{name}: there is no rank {peer}; the communicator has ranks 0 to {}", size - 1);
            return Err(Error::new(ErrorClass::Rank, text));
        }
        if let Some(tag) = tag.filter(|&tag| tag < 0) {
            return Err(Error::new(ErrorClass::Tag, format!("{name}: tag {tag} is negative")));
        }
        Ok(call)
    }

    /// The same for a call that receives or probes.
    fn listen(&self, name: &'static str, source: Option<u32>, tag: Option<i32>) -> Result<InCall<'_>> {
        self.0.owner().depend(source.is_none() && self.0.peers().size() > 1, Dependence::Wildcard);
        self.enter(name, source, tag)
    }

    fn outgoing<T>(&self, data: &[T], dest: u32, tag: i32, mode: Mode) -> Outgoing {
        Outgoing::of(&self.0, dest, tag, size_of_val(data) as u64, mode)
    }

    /// Sends in standard mode.
    pub async fn send<T: Element>(&self, data: &[T], dest: u32, tag: i32) -> Result<()> {
        self.send_in(Mode::Standard, data, dest, tag).await
    }

    /// Sends in any mode.
    pub async fn send_in<T: Element>(&self, mode: Mode, data: &[T], dest: u32, tag: i32) -> Result<()> {
        let _call = self.enter("send", Some(dest), Some(tag))?;
        self.0.owner().record(|| Action::Send(self.outgoing(data, dest, tag, mode)));
        self.0.send(copy_of(data), dest, tag, mode).await
    }

    /// Receives a message of any length.
    pub async fn recv<T: Element>(
        &self,
        source: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<(Vec<T>, Status)> {
        let (source, tag) = (source.into(), tag.into());
        let InCall(rank, _) = &self.listen("recv", source, tag)?;
        let (message, status) = self.0.mprobe(source, tag).await;
        let buffer = room_for::<T>(status.bytes as usize / size_of::<T>());
        let request = rank.imrecv(buffer.clone(), message);
        rank.record(|| Action::Mprobe(Incoming::found(&self.0, status), message.id()));
        rank.record(|| Action::Imrecv(message.id(), request.0));
        Receiving::new(rank, request, buffer).finish().await
    }

    /// Starts a send in standard mode.
    pub async fn isend<T: Element>(&self, data: &[T], dest: u32, tag: i32) -> Result<Sending> {
        let InCall(rank, _) = &self.enter("isend", Some(dest), Some(tag))?;
        let request = self.0.isend(copy_of(data), dest, tag, Mode::Standard).await;
        rank.record(|| Action::Isend(self.outgoing(data, dest, tag, Mode::Standard), request.0));
        Ok(Sending::new(rank, request))
    }

    /// Starts to receive up to `count` elements.
    pub fn irecv<T: Element>(
        &self,
        count: usize,
        source: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Receiving<T>> {
        let (source, tag, buffer) = (source.into(), tag.into(), room_for::<T>(count));
        let InCall(rank, _) = &self.listen("irecv", source, tag)?;
        let request = self.0.irecv(buffer.clone(), source, tag);
        rank.record(|| Action::Irecv(Incoming { comm: self.0.id(), source, tag }, request.0));
        Ok(Receiving::new(rank, request, buffer))
    }

    /// Sends to one rank while receiving up to as many elements from another.
    pub async fn sendrecv<T: Element>(&self, data: &[T], dest: u32, source: u32, tag: i32) -> Result<Vec<T>> {
        let _call = self.enter("sendrecv", Some(dest.max(source)), Some(tag))?;
        let buffer = room_for::<T>(data.len());
        self.0.owner().record(|| {
            let receive = Incoming { comm: self.0.id(), source: Some(source), tag: Some(tag) };
            Action::Sendrecv(self.outgoing(data, dest, tag, Mode::Standard), receive)
        });
        let done = self.0.sendrecv(copy_of(data), dest, tag, buffer.clone(), Some(source), Some(tag)).await;
        Ok(received(&buffer, done.into_result()?))
    }

    /// Blocks until there is a message to receive.
    pub async fn probe(&self, source: impl Into<Option<u32>>, tag: impl Into<Option<i32>>) -> Result<Status> {
        let (source, tag) = (source.into(), tag.into());
        let _call = self.listen("probe", source, tag)?;
        let found = self.0.probe(source, tag).await;
        self.0.owner().record(|| Action::Probe(Incoming::found(&self.0, found)));
        Ok(found)
    }

    /// Looks for a message to receive. Finding none takes the platform's poll time.
    pub async fn iprobe(
        &self,
        source: impl Into<Option<u32>>,
        tag: impl Into<Option<i32>>,
    ) -> Result<Option<Status>> {
        let (source, tag) = (source.into(), tag.into());
        let InCall(rank, _) = &self.listen("iprobe", source, tag)?;
        rank.depend(true, Dependence::Polling);
        if self.0.iprobe(source, tag).is_none() {
            rank.record(|| Action::FailedProbe);
            rank.idle_probe().await;
        }
        Ok(self
            .0
            .iprobe(source, tag)
            .inspect(|&found| rank.record(|| Action::Probe(Incoming::found(&self.0, found)))))
    }

    /// Another communicator with the same ranks, whose messages never match this one's.
    pub async fn dup(&self) -> Result<Communicator> {
        let _call = self.enter("dup", None, None)?;
        let copy = self.0.dup().await?;
        self.0.owner().record(|| Action::Dup { comm: self.0.id(), new: copy.id() });
        Ok(Communicator(copy))
    }

    /// The communicator of the ranks that give the same colour, in the order of their keys.
    pub async fn split(&self, color: u32, key: i32) -> Result<Communicator> {
        let _call = self.enter("split", None, None)?;
        let part = self.0.split(Some(color), key).await?;
        self.0.owner().record(|| Action::split(&self.0, Some(color), key, &part));
        Ok(Communicator(part.expect("a rank with a colour is in a part")))
    }
}

/// The elements that a receive really got.
pub(super) fn received<T: Element>(buffer: &Buffer, status: Status) -> Vec<T> {
    buffer.block(0, status.bytes / size_of::<T>() as u64).to_vec()
}
