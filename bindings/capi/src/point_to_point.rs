//! Sends, receives and probes (MPI 4.0, chapter 3).

use maquette_smpi::action::{self, Incoming};
use maquette_smpi::action::{Action, Dependence};
use maquette_smpi::chores::copying;
use maquette_smpi::{Message, Mode, Request, Sought};

use crate::caller::idling::Poll;
use crate::error::handler::{Subject, blame};
use crate::prelude::*;
use crate::request::completion::report;
use crate::request::{completed, persistent, started};
use crate::status::FROM_NOBODY;

/// Messages that a matched probe took, each with the communicator that it came through.
static MESSAGES: Table<(Message, Subject)> = Table::new(ObjectKind::Message);

/// Checked arguments of a send, but for its buffer.
#[derive(Clone, Copy)]
struct Outgoing {
    /// `None` is `MPI_PROC_NULL`.
    dest: Option<u32>,
    tag: i32,
    mode: Mode,
}

impl Outgoing {
    #[inline]
    fn new(dest: Arg<i64>, tag: i32, comm: &CommRef, mode: Mode) -> Result<Self> {
        Ok(Outgoing { dest: comm.peer(dest)?, tag, mode })
    }

    /// The destination, if there is one, once the message is ready to go there.
    #[inline]
    fn admit(self, me: &Process, buffer: &Buffer) -> Result<Option<u32>> {
        match self.dest {
            Some(_) if self.mode == Mode::Buffered => enter_attached(me, buffer)?,
            Some(_) => me.pack(buffer),
            None => {}
        }
        Ok(self.dest)
    }

    #[inline(always)]
    fn send(self, me: &Process, comm: &CommRef, buffer: &Buffer) -> Result<()> {
        let Some(dest) = self.admit(me, buffer)? else { return Ok(()) };
        me.record(|| Action::Send(action::Outgoing::of(comm, dest, self.tag, buffer.bytes(), self.mode)));
        me.pass(comm.send(buffer, dest, self.tag, self.mode))
    }

    #[inline]
    fn start(self, me: &Process, comm: &CommRef, buffer: &Buffer) -> Result<Request> {
        Ok(match self.admit(me, buffer)? {
            Some(dest) => {
                let Outgoing { tag, mode, .. } = self;
                let request = me.pass(comm.isend(buffer, dest, tag, mode));
                me.record(|| {
                    Action::Isend(action::Outgoing::of(comm, dest, tag, buffer.bytes(), mode), request.0)
                });
                request
            }
            None => completed(me, FROM_NOBODY),
        })
    }
}

/// Messages are really kept elsewhere, but the attached buffer must have room for them, and the copy takes time.
#[inline(never)]
fn enter_attached(me: &Process, buffer: &Buffer) -> Result<()> {
    let bytes = buffer.bytes();
    let (size, (earlier, held)) = (me.rare().attached.map_or(0, |(_, size)| size), me.rank().buffered());
    let overhead = MPI_BSEND_OVERHEAD as u64;
    let taken = held + earlier * overhead;
    require!(
        taken + bytes + overhead <= size,
        Buffer,
        "a buffered send of {bytes} bytes needs {} with MPI_BSEND_OVERHEAD, but MPI_Buffer_attach was given {size}, \
         of which messages that are yet to be received take {taken}",
        bytes + overhead
    );
    me.chore(Some(copying(buffer)));
    Ok(())
}

/// What a receive or a probe looks for. Within it, `None` is a wildcard.
type Pattern = (Option<u32>, Option<i32>);

/// `None` if the source is `MPI_PROC_NULL`.
#[inline]
fn pattern(me: &Process, source: Arg<i64>, tag: Option<i32>, comm: &CommRef) -> Result<Option<Pattern>> {
    if source.value == i64::from(MPI_ANY_SOURCE) {
        me.depend(comm.peers().size() > 1, Dependence::Wildcard);
        return Ok(Some((None, tag)));
    }
    Ok(comm.peer(source)?.map(|source| (Some(source), tag)))
}

#[inline]
fn start_receive(me: &Process, buffer: &Buffer, pattern: Option<Pattern>, comm: &CommRef) -> Request {
    let Some((source, tag)) = pattern else { return completed(me, FROM_NOBODY) };
    let request = comm.irecv(buffer, source, tag);
    me.record(|| Action::Irecv(Incoming { comm: comm.id(), source, tag }, request.0));
    me.unpack_later(buffer, request);
    request
}

/// The blocking, non-blocking and persistent send of one mode.
macro_rules! sends {
    ($mode:expr, $blocking:ident, $immediate:ident, $persistent:ident) => {
        pub(crate) fn $blocking(
            me: &Process,
            buffer: Buffer,
            dest: Arg<i64>,
            tag: i32,
            comm: CommRef,
        ) -> Result<()> {
            Outgoing::new(dest, tag, &comm, $mode)?.send(me, &comm, &buffer)
        }

        pub(crate) fn $immediate(
            me: &Process,
            buffer: Buffer,
            dest: Arg<i64>,
            tag: i32,
            comm: CommRef,
            request: Out<Handle>,
        ) -> Result<()> {
            let send = Outgoing::new(dest, tag, &comm, $mode)?;
            request.answer(started(me, send.start(me, &comm, &buffer)?, comm.subject()))
        }

        pub(crate) fn $persistent(
            me: &Process,
            buffer: Buffer,
            dest: Arg<i64>,
            tag: i32,
            comm: CommRef,
            request: Out<Handle>,
        ) -> Result<()> {
            let send = Outgoing::new(dest, tag, &comm, $mode)?;
            request.answer(persistent(me, comm.subject(), move |me| send.start(me, &comm, &buffer)))
        }
    };
}

sends!(Mode::Standard, mpi_send, mpi_isend, mpi_send_init);
sends!(Mode::Buffered, mpi_bsend, mpi_ibsend, mpi_bsend_init);
sends!(Mode::Synchronous, mpi_ssend, mpi_issend, mpi_ssend_init);
sends!(Mode::Ready, mpi_rsend, mpi_irsend, mpi_rsend_init);

pub(crate) fn mpi_recv(
    me: &Process,
    buffer: Buffer,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    status: StatusOut,
) -> Result<()> {
    let Some((source, tag)) = pattern(me, source, tag, &comm)? else {
        return report(me.wait(completed(me, FROM_NOBODY)), status);
    };
    // Other threads go on meanwhile, and a replay must hold what they do until it finds this action.
    if source.is_some() {
        me.record(|| Action::Recv(Incoming { comm: comm.id(), source, tag }));
    }
    let completion = me.pass(comm.recv(&buffer, source, tag));
    if source.is_none() {
        me.record(|| Action::Recv(Incoming::found(&comm, completion.status)));
    }
    me.unpack(&buffer, &completion.status);
    report(completion, status)
}

pub(crate) fn mpi_irecv(
    me: &Process,
    buffer: Buffer,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    request: Out<Handle>,
) -> Result<()> {
    request.answer(started(
        me,
        start_receive(me, &buffer, pattern(me, source, tag, &comm)?, &comm),
        comm.subject(),
    ))
}

pub(crate) fn mpi_recv_init(
    me: &Process,
    buffer: Buffer,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    request: Out<Handle>,
) -> Result<()> {
    let pattern = pattern(me, source, tag, &comm)?;
    request.answer(persistent(me, comm.subject(), move |me| Ok(start_receive(me, &buffer, pattern, &comm))))
}

pub(crate) fn mpi_sendrecv(
    me: &Process,
    outgoing: Buffer,
    dest: Arg<i64>,
    send_tag: i32,
    incoming: Buffer,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    status: StatusOut,
) -> Result<()> {
    if let (Some(dest), Some((source, tag))) = (comm.peer(dest)?, pattern(me, source, tag, &comm)?) {
        me.pack(&outgoing);
        let completion = me.pass(comm.sendrecv(&outgoing, dest, send_tag, &incoming, source, tag));
        me.record(|| {
            let send = action::Outgoing::of(&comm, dest, send_tag, outgoing.bytes(), Mode::Standard);
            // A message to itself can cost less if its source is named, so that stays open.
            let found = Incoming::found(&comm, completion.status);
            Action::Sendrecv(
                send,
                Incoming { source: source.or(found.source.filter(|&it| it != comm.rank())), ..found },
            )
        });
        me.unpack(&incoming, &completion.status);
        return report(completion, status);
    }
    let send = Outgoing::new(dest, send_tag, &comm, Mode::Standard)?.start(me, &comm, &outgoing)?;
    me.record(|| Action::WaitAll(vec![send.0]));
    me.perform(me.rank().wait_all(&[send]))?;
    mpi_recv(me, incoming, source, tag, comm, status)
}

/// A copy to send, so that the buffer itself can receive.
fn set_aside(me: &Process, buffer: &Buffer, dest: Arg<i64>) -> Buffer {
    me.chore((dest.value != i64::from(MPI_PROC_NULL)).then(|| copying(buffer)));
    buffer.snapshot()
}

pub(crate) fn mpi_sendrecv_replace(
    me: &Process,
    buffer: Buffer,
    dest: Arg<i64>,
    send_tag: i32,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    status: StatusOut,
) -> Result<()> {
    mpi_sendrecv(me, set_aside(me, &buffer, dest), dest, send_tag, buffer, source, tag, comm, status)
}

pub(crate) fn mpi_isendrecv(
    me: &Process,
    outgoing: Buffer,
    dest: Arg<i64>,
    send_tag: i32,
    incoming: Buffer,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    request: Out<Handle>,
) -> Result<()> {
    let pattern = pattern(me, source, tag, &comm)?;
    let send = Outgoing::new(dest, send_tag, &comm, Mode::Standard)?.start(me, &comm, &outgoing)?;
    let receive = start_receive(me, &incoming, pattern, &comm);
    let both = me.rank().both(send, receive);
    me.defer(both, me.take_deferred(receive));
    me.record(|| Action::Both { send: send.0, receive: receive.0, request: both.0 });
    request.answer(started(me, both, comm.subject()))
}

pub(crate) fn mpi_isendrecv_replace(
    me: &Process,
    buffer: Buffer,
    dest: Arg<i64>,
    send_tag: i32,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    request: Out<Handle>,
) -> Result<()> {
    mpi_isendrecv(me, set_aside(me, &buffer, dest), dest, send_tag, buffer, source, tag, comm, request)
}

fn incoming(comm: &CommRef, pattern: Option<(Option<u32>, Option<i32>)>) -> Option<Incoming> {
    pattern.map(|(source, tag)| Incoming { comm: comm.id(), source, tag })
}

/// Looks; if nothing is found, spends a probe's time and looks again.
fn poll<T>(me: &Process, flag: Out<bool>, from: Option<Incoming>, look: impl Fn() -> Option<T>) -> Option<T> {
    me.depend(true, Dependence::Polling);
    let poll = Poll::begin(me);
    let found = look().or_else(|| {
        me.record(|| Action::FailedProbe);
        me.perform(me.rank().idle_probe());
        look()
    });
    poll.end(found.is_some(), || from.map_or(Sought::Nothing, Sought::Message));
    flag.set(found.is_some());
    found
}

pub(crate) fn mpi_probe(
    me: &Process,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    status: StatusOut,
) -> Result<()> {
    status.set(pattern(me, source, tag, &comm)?.map_or(FROM_NOBODY, |(source, tag)| {
        let found = me.perform(comm.probe(source, tag));
        me.record(|| Action::Probe(Incoming::found(&comm, found)));
        found
    }));
    Ok(())
}

pub(crate) fn mpi_iprobe(
    me: &Process,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    let pattern = pattern(me, source, tag, &comm)?;
    let found = poll(me, flag, incoming(&comm, pattern), || {
        pattern.map_or(Some(FROM_NOBODY), |(source, tag)| comm.iprobe(source, tag))
    });
    if let Some(found) = found.filter(|_| pattern.is_some()) {
        me.record(|| Action::Probe(Incoming::found(&comm, found)));
    }
    found.into_iter().for_each(|found| status.set(found));
    Ok(())
}

/// Hands over what a matched probe found. `None` is the message from `MPI_PROC_NULL`.
fn hand_over(
    me: &Process,
    found: Option<(Message, Status)>,
    comm: &CommRef,
    message: Out<Handle>,
    status: StatusOut,
) -> Result<()> {
    found.inspect(|&(message, status)| {
        me.record(|| Action::Mprobe(Incoming::found(comm, status), message.id()))
    });
    status.set(found.map_or(FROM_NOBODY, |found| found.1));
    message.answer(found.map_or(MPI_MESSAGE_NO_PROC, |found| MESSAGES.insert(me, (found.0, comm.subject()))))
}

pub(crate) fn mpi_mprobe(
    me: &Process,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    message: Out<Handle>,
    status: StatusOut,
) -> Result<()> {
    let found = pattern(me, source, tag, &comm)?.map(|(source, tag)| me.perform(comm.mprobe(source, tag)));
    hand_over(me, found, &comm, message, status)
}

pub(crate) fn mpi_improbe(
    me: &Process,
    source: Arg<i64>,
    tag: Option<i32>,
    comm: CommRef,
    flag: Out<bool>,
    message: Out<Handle>,
    status: StatusOut,
) -> Result<()> {
    let pattern = pattern(me, source, tag, &comm)?;
    match poll(me, flag, incoming(&comm, pattern), || {
        pattern.map_or(Some(None), |(source, tag)| comm.improbe(source, tag).map(Some))
    }) {
        Some(found) => hand_over(me, found, &comm, message, status),
        None => message.answer(MPI_MESSAGE_NULL),
    }
}

fn start_matched(me: &Process, buffer: Buffer, handle: Out<Handle>) -> Result<(Request, Subject)> {
    if handle.get() == MPI_MESSAGE_NO_PROC {
        handle.set(MPI_MESSAGE_NULL);
        return Ok((completed(me, FROM_NOBODY), Subject::None));
    }
    let (message, subject) = MESSAGES.free(me, handle)?;
    let request = me.rank().imrecv(buffer.clone(), message);
    me.unpack_later(&buffer, request);
    me.record(|| Action::Imrecv(message.id(), request.0));
    Ok((request, subject))
}

pub(crate) fn mpi_mrecv(me: &Process, buffer: Buffer, message: Out<Handle>, status: StatusOut) -> Result<()> {
    let (request, subject) = start_matched(me, buffer, message)?;
    report(me.wait(request), status).inspect_err(|_| blame(me, subject))
}

pub(crate) fn mpi_imrecv(
    me: &Process,
    buffer: Buffer,
    message: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    let (receive, subject) = start_matched(me, buffer, message)?;
    request.answer(started(me, receive, subject))
}

pub(crate) fn mpi_buffer_attach(me: &Process, address: usize, size: u64) -> Result<()> {
    let attached = &mut me.rare().attached;
    require!(attached.is_none(), Buffer, "a buffer is attached already; call MPI_Buffer_detach first");
    *attached = Some((address, size));
    Ok(())
}

pub(crate) fn mpi_buffer_detach(me: &Process, address: Out<usize>, size: Out<u64>) -> Result<()> {
    me.record(|| Action::DrainBuffer);
    me.perform(me.rank().drain_buffer());
    let attached = me.rare().attached.take().unwrap_or_default();
    address.set(attached.0);
    size.answer(attached.1)
}
