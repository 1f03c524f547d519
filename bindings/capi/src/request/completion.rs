//! The wait and test families (MPI 3.1, sections 3.7.3 to 3.7.6).

use maquette_smpi::action::{Action, Dependence, ids};
use maquette_smpi::{Completion, Request, Sought};
use smallvec::SmallVec;

use super::{Kind, REQUESTS};
use crate::caller::idling::Poll;
use crate::error::handler::blame;
use crate::prelude::*;

use crate::status::EMPTY;

type Requests = SmallVec<[Request; 16]>;

/// The operation that a handle stands for, unless it is null or inactive.
#[inline]
fn active(me: &Process, handle: Arg<Handle>) -> Result<Option<Request>> {
    match handle.value {
        MPI_REQUEST_NULL => Ok(None),
        _ => REQUESTS.with(me, handle, |entry| entry.active),
    }
}

fn set_empty(status: StatusOut) {
    status.set(EMPTY);
    status.set_error(MPI_SUCCESS);
}

/// Waits for a request if need be, reports on it, and frees it or makes it inactive.
#[inline]
fn finish(me: &Process, handle: Out<Handle>, status: StatusOut) -> Result<()> {
    let Some(request) = active(me, handle.argument())? else {
        set_empty(status);
        return Ok(());
    };
    let mut completion = me.wait(request);
    let (lasting, subject) = REQUESTS.with(me, handle.argument(), |entry| {
        entry.active = None;
        (matches!(entry.kind, Kind::Persistent(_) | Kind::Partitioned(_)), entry.subject)
    })?;
    if !lasting && let Kind::Generalized(custom) = REQUESTS.free(me, handle)?.kind {
        completion = custom.query();
        completion.error = completion.error.or(custom.free().err());
    }
    report(completion, status).inspect_err(|_| blame(me, subject))
}

/// Gives the program an operation's status, and then its error.
#[inline]
pub(crate) fn report(completion: Completion, status: StatusOut) -> Result<()> {
    status.set(completion.status);
    completion.error.map_or(Ok(()), Err)
}

/// Finishes several requests. Each status holds its own error code.
fn finish_each(me: &Process, handles: impl Iterator<Item = Out<Handle>>, statuses: StatusOut) -> Result<()> {
    let mut first = None;
    for (index, handle) in handles.enumerate() {
        let error = finish(me, handle, statuses.at(index)).err();
        statuses.at(index).set_error(error.as_ref().map_or(MPI_SUCCESS, numbers::error_code));
        first = first.or(error);
    }
    first.map_or(Ok(()), |error| Err(Error::new(ErrorClass::InStatus, error.message())))
}

/// Looks; if nothing is found, spends a poll's time and looks again.
fn poll<T>(me: &Process, sought: impl FnOnce() -> Sought, look: impl Fn() -> Option<T>) -> Option<T> {
    me.depend(true, Dependence::Polling);
    let poll = Poll::begin(me);
    let found = look().or_else(|| {
        me.record(|| Action::FailedTest);
        me.perform(me.rank().idle());
        look()
    });
    poll.end(found.is_some(), sought);
    found
}

fn is_done(me: &Process, requests: &[Request]) -> bool {
    if requests.is_empty() {
        // A loop that tests several requests in turn goes on testing those that it has finished.
        me.depend(true, Dependence::Polling);
        Poll::begin(me).end(false, || Sought::Nothing);
        return true;
    }
    let all = || requests.iter().all(|&request| me.rank().is_complete(request)).then_some(());
    poll(me, || Sought::All(ids(requests)), all).is_some()
}

/// The active requests of an array.
struct Actives {
    requests: Requests,
    /// The index of each, and its handle.
    places: SmallVec<[(usize, Out<Handle>); 4]>,
}

impl Actives {
    fn of(me: &Process, count: usize, handles: Array<Handle>) -> Result<Actives> {
        let mut found = Actives { requests: SmallVec::new(), places: SmallVec::new() };
        for (index, handle) in handles.elements(count)?.enumerate() {
            if let Some(request) = active(me, handle.argument())? {
                found.requests.push(request);
                found.places.push((index, handle));
            }
        }
        Ok(found)
    }

    /// The position of the one that completed first. Only a test may find none.
    fn first(&self, me: &Process, wait: bool) -> Option<usize> {
        let any = || self.requests.iter().any(|&request| me.rank().is_complete(request)).then_some(());
        (wait || poll(me, || Sought::Any(ids(&self.requests)), any).is_some()).then(|| {
            me.depend(self.requests.len() > 1, Dependence::FirstCompletion);
            me.record(|| Action::AwaitAny(ids(&self.requests)));
            me.perform(me.rank().wait_any(&self.requests))
        })
    }
}

fn requests_of(me: &Process, count: usize, handles: Array<Handle>) -> Result<Requests> {
    let mut requests = Requests::new();
    for handle in handles.elements(count)? {
        requests.extend(active(me, handle.argument())?);
    }
    Ok(requests)
}

pub(crate) fn mpi_wait(me: &Process, request: Out<Handle>, status: StatusOut) -> Result<()> {
    finish(me, request, status)
}

pub(crate) fn mpi_test(me: &Process, request: Out<Handle>, flag: Out<bool>, status: StatusOut) -> Result<()> {
    let done = is_done(me, active(me, request.argument())?.as_slice());
    flag.set(done);
    if done { finish(me, request, status) } else { Ok(()) }
}

pub(crate) fn mpi_request_get_status(
    me: &Process,
    handle: Arg<Handle>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    let Some(request) = active(me, handle)? else {
        set_empty(status);
        return flag.answer(true);
    };
    let completion = poll(me, || Sought::Any(ids(&[request])), || me.rank().peek(request));
    flag.set(completion.is_some());
    if completion.is_some() {
        me.record(|| Action::AwaitAny(vec![request.0]));
    }
    match (completion, REQUESTS.with(me, handle, |entry| entry.kind.clone())?) {
        (None, _) => Ok(()),
        (_, Kind::Generalized(custom)) => report(custom.query(), status),
        (Some(completion), _) => report(completion, status),
    }
}

pub(crate) fn mpi_waitall(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    statuses: Arg<Pointer>,
) -> Result<()> {
    let statuses = StatusOut::array(me, statuses, count)?;
    let requests = requests_of(me, count, handles)?;
    me.record(|| Action::AwaitAll(ids(&requests)));
    me.pass(me.rank().complete_all(&requests));
    finish_each(me, handles.elements(count)?, statuses)
}

pub(crate) fn mpi_testall(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    flag: Out<bool>,
    statuses: Arg<Pointer>,
) -> Result<()> {
    let done = is_done(me, &requests_of(me, count, handles)?);
    flag.set(done);
    if done { mpi_waitall(me, count, handles, statuses) } else { Ok(()) }
}

/// Waits if there is no flag to set.
fn any(
    me: &Process,
    actives: &Actives,
    index: Out<i32>,
    flag: Option<Out<bool>>,
    status: StatusOut,
) -> Result<()> {
    index.set(MPI_UNDEFINED);
    if actives.requests.is_empty() {
        set_empty(status);
        return flag.map_or(Ok(()), |flag| flag.answer(true));
    }
    let first = actives.first(me, flag.is_none());
    flag.into_iter().for_each(|flag| flag.set(first.is_some()));
    let Some((position, handle)) = first.map(|first| actives.places[first]) else { return Ok(()) };
    index.set(position as i32);
    finish(me, handle, status)
}

pub(crate) fn mpi_waitany(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    index: Out<i32>,
    status: StatusOut,
) -> Result<()> {
    any(me, &Actives::of(me, count, handles)?, index, None, status)
}

pub(crate) fn mpi_testany(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    index: Out<i32>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    any(me, &Actives::of(me, count, handles)?, index, Some(flag), status)
}

fn some(
    me: &Process,
    actives: &Actives,
    wait: bool,
    done: Out<i32>,
    indices: Array<usize>,
    statuses: Arg<Pointer>,
) -> Result<()> {
    let statuses = StatusOut::array(me, statuses, actives.requests.len())?;
    if actives.requests.is_empty() {
        return done.answer(MPI_UNDEFINED);
    }
    actives.first(me, wait);
    let places = actives.places.iter().zip(&actives.requests);
    let complete: Vec<_> =
        places.filter(|(_, request)| me.rank().is_complete(**request)).map(|it| it.0).collect();
    done.set(complete.len() as i32);
    indices.write(complete.iter().map(|place| place.0))?;
    finish_each(me, complete.iter().map(|place| place.1), statuses)
}

pub(crate) fn mpi_waitsome(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    done: Out<i32>,
    indices: Array<usize>,
    statuses: Arg<Pointer>,
) -> Result<()> {
    some(me, &Actives::of(me, count, handles)?, true, done, indices, statuses)
}

pub(crate) fn mpi_testsome(
    me: &Process,
    count: usize,
    handles: Array<Handle>,
    done: Out<i32>,
    indices: Array<usize>,
    statuses: Arg<Pointer>,
) -> Result<()> {
    some(me, &Actives::of(me, count, handles)?, false, done, indices, statuses)
}
