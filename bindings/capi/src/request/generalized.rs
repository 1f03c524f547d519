//! Generalised requests (MPI 3.1, section 12.2).

use std::cell::Cell;
use std::mem::transmute;
use std::rc::Rc;

use maquette_smpi::action::{Action, CommId};
use maquette_smpi::{Completion, Request};

use super::{Kind, REQUESTS, insert};
use crate::error::from_callback;
use crate::error::handler::Subject;
use crate::prelude::*;
use crate::status::{CStatus, EMPTY};

type QueryFunction = Option<extern "C" fn(usize, &mut CStatus) -> i32>;
type FreeFunction = Option<extern "C" fn(usize) -> i32>;
type CancelFunction = Option<extern "C" fn(usize, i32) -> i32>;

/// An operation that the program itself carries out.
pub(super) struct Generalized {
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: usize,
    promise: Request,
    /// The program has freed it, but has yet to say that it is complete.
    abandoned: Cell<bool>,
}

impl Generalized {
    pub(super) fn query(&self) -> Completion {
        let mut status = CStatus::default();
        status.set(EMPTY);
        let code = self.query.map_or(MPI_SUCCESS, |query| query(self.state, &mut status));
        Completion { status: status.get(), error: from_callback(code, "request query").err() }
    }

    pub(super) fn free(&self) -> Result<()> {
        from_callback(self.free.map_or(MPI_SUCCESS, |free| free(self.state)), "request free")
    }

    pub(super) fn cancel(&self, complete: bool) -> Result<()> {
        from_callback(
            self.cancel.map_or(MPI_SUCCESS, |cancel| cancel(self.state, complete.into())),
            "request cancel",
        )
    }

    /// Frees it now if it is complete, and otherwise when it is.
    pub(super) fn abandon(&self, me: &Process, handle: Handle) -> Result<()> {
        self.abandoned.set(true);
        if !me.rank().is_complete(self.promise) {
            return Ok(());
        }
        REQUESTS.remove(me, handle);
        super::free(me, self.promise);
        self.free()
    }
}

/// The name of a promise in an action, which no communicator has.
fn name(promise: Request) -> CommId {
    1 << 61 | u64::from(promise.0)
}

pub(crate) fn mpi_grequest_start(
    me: &Process,
    query: usize,
    free: usize,
    cancel: usize,
    state: usize,
    request: Out<Handle>,
) -> Result<()> {
    // SAFETY: the program passed functions of these types, or null.
    let (query, free, cancel) = unsafe {
        (
            transmute::<usize, QueryFunction>(query),
            transmute::<usize, FreeFunction>(free),
            transmute::<usize, CancelFunction>(cancel),
        )
    };
    let promise = me.rank().promise();
    me.record(|| Action::Promise(name(promise), promise.0));
    let custom = Generalized { query, free, cancel, state, promise, abandoned: Cell::new(false) };
    request.answer(insert(me, Some(promise), Kind::Generalized(Rc::new(custom)), Subject::None))
}

pub(crate) fn mpi_grequest_complete(me: &Process, handle: Arg<Handle>) -> Result<()> {
    let Kind::Generalized(custom) = REQUESTS.with(me, handle, |entry| entry.kind.clone())? else {
        return Err(handle.invalid("it is not a generalised request"));
    };
    if me.rank().is_complete(custom.promise) {
        return Err(handle.invalid("it has been completed already"));
    }
    me.record(|| Action::Fulfil(name(custom.promise)));
    me.rank().fulfil(custom.promise, Ok(EMPTY));
    if custom.abandoned.get() { custom.abandon(me, handle.value) } else { Ok(()) }
}
