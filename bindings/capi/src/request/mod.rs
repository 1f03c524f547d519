//! Request handles: making, starting, cancelling and freeing them (MPI 3.1, sections 3.7 to 3.9).

pub(crate) mod completion;
pub(crate) mod generalized;
pub(crate) mod partitioned;

use std::collections::BTreeMap;
use std::rc::Rc;

use maquette_smpi::action::{Action, Dependence};
use maquette_smpi::{Call, Partitioned, Request};

use crate::error::handler::{Subject, blame};
use crate::prelude::*;
use crate::run::some_ranks;
use generalized::Generalized;

/// Starts a persistent operation once more. It is boxed twice, so that every entry is a word smaller.
struct Restart(Box<Start>);
type Start = dyn Fn(&Process) -> Result<Request>;

/// What becomes of a request once it has completed.
#[derive(Clone)]
enum Kind {
    Once,
    Persistent(Rc<Restart>),
    Partitioned(Rc<Partitioned>),
    Generalized(Rc<Generalized>),
}

struct Entry {
    /// `None` while a persistent request is inactive.
    active: Option<Request>,
    kind: Kind,
    subject: Subject,
    /// The call that made it.
    call: &'static Call,
}

static REQUESTS: Table<Entry> = Table::new(ObjectKind::Request);

#[inline]
fn insert(me: &Process, active: Option<Request>, kind: Kind, subject: Subject) -> Handle {
    REQUESTS.insert(me, Entry { active, kind, subject, call: me.rank().lasting_call() })
}

/// A handle for an operation under way. `subject`'s handler hears of its error.
#[inline]
pub(crate) fn started(me: &Process, request: Request, subject: Subject) -> Handle {
    insert(me, Some(request), Kind::Once, subject)
}

/// A handle for an operation that `MPI_Start` starts.
pub(crate) fn persistent(
    me: &Process,
    subject: Subject,
    start: impl Fn(&Process) -> Result<Request> + 'static,
) -> Handle {
    insert(me, None, Kind::Persistent(Rc::new(Restart(Box::new(start)))), subject)
}

/// A request that has already completed.
pub(crate) fn completed(me: &Process, status: Status) -> Request {
    let request = me.rank().promise();
    me.rank().fulfil(request, Ok(status));
    me.record(|| Action::Completed(request.0));
    request
}

pub(crate) fn mpi_start(me: &Process, request: Out<Handle>) -> Result<()> {
    let handle = request.argument();
    let (active, kind, subject) =
        REQUESTS.with(me, handle, |entry| (entry.active, entry.kind.clone(), entry.subject))?;
    let started = match kind {
        Kind::Once | Kind::Generalized(_) => {
            Err(handle.invalid_as(ErrorClass::Request, "it is not persistent"))
        }
        _ if active.is_some() => {
            Err(handle.invalid_as(ErrorClass::Request, "it is still active; wait for it first"))
        }
        Kind::Persistent(restart) => restart.0(me),
        Kind::Partitioned(operation) => Ok(partitioned::start(me, &operation)),
    };
    let started = started.inspect_err(|_| blame(me, subject))?;
    REQUESTS.with(me, handle, |entry| entry.active = Some(started))
}

pub(crate) fn mpi_startall(me: &Process, count: usize, requests: Array<Handle>) -> Result<()> {
    requests.elements(count)?.try_for_each(|request| mpi_start(me, request))
}

pub(crate) fn mpi_cancel(me: &Process, request: Out<Handle>) -> Result<()> {
    match REQUESTS.with(me, request.argument(), |entry| (entry.active, entry.kind.clone()))? {
        (Some(active), Kind::Generalized(custom)) => return custom.cancel(me.rank().is_complete(active)),
        (Some(active), _) => {
            me.depend(true, Dependence::Cancellation);
            me.record(|| Action::Cancel(active.0));
            me.rank().cancel(active);
        }
        (None, _) => {}
    }
    Ok(())
}

pub(crate) fn mpi_request_free(me: &Process, request: Out<Handle>) -> Result<()> {
    if let Kind::Generalized(custom) = REQUESTS.with(me, request.argument(), |entry| entry.kind.clone())? {
        let handle = request.get();
        request.set(MPI_REQUEST_NULL);
        return custom.abandon(me, handle);
    }
    if let Some(active) = REQUESTS.free(me, request)?.active {
        free(me, active);
    }
    Ok(())
}

/// Lets an operation go on with nobody to finish it.
pub(crate) fn free(me: &Process, request: Request) {
    me.take_deferred(request);
    me.record(|| Action::Free(request.0));
    me.rank().free(request);
}

/// Warns of the requests that ranks still hold, once for each line that made some.
pub(crate) fn report_leaks(me: &Process) {
    let mut leaks: BTreeMap<(Call, bool), Vec<u32>> = BTreeMap::new();
    REQUESTS.survey(me, |owner, entry| {
        leaks.entry((*entry.call, entry.active.is_some())).or_default().push(owner)
    });
    for ((call, active), mut owners) in leaks {
        let count = owners.len();
        owners.sort_unstable();
        owners.dedup();
        let (undone, remedy) = if active { ("completed", "MPI_Wait") } else { ("freed", "MPI_Request_free") };
        let (requests, job) = (maquette_text::counted(count as u64, "request"), me.rank().job());
        job.warn(format!(
            "leaked request: {} never {undone} {requests} from {}; call {remedy} before MPI_Finalize",
            some_ranks(owners[0], owners.len()),
            job.describe(call),
        ));
    }
}
