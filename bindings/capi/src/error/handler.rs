//! Error handlers, and what becomes of an error on its way back to the program.

use crate::caller::Visit;
use crate::prelude::*;

/// The object whose handler hears of an error.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    None,
    Comm(Handle),
    Win(Handle),
    File(Handle),
    Session(Handle),
}

/// It is given the object and the error code. A file's handle has 64 bits; the others are read from
/// the low half.
type Function = extern "C" fn(&mut i64, &mut i32, ...);

/// A handler that the program made.
struct Custom {
    kind: ObjectKind,
    function: Function,
    /// The handles that the program holds, and the objects that use it.
    references: u64,
}

static HANDLERS: Table<Custom> = Table::new(ObjectKind::Errhandler);

fn is_predefined(handler: Handle) -> bool {
    [MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, MPI_ERRORS_ABORT].contains(&handler)
}

fn retain(me: &Process, handler: Handle) -> Handle {
    HANDLERS.peek(me, handler, |custom| custom.references += 1);
    handler
}

fn release(me: &Process, handler: Handle) {
    let left = HANDLERS.peek(me, handler, |custom| {
        custom.references -= 1;
        custom.references
    });
    if left == Some(0) {
        HANDLERS.remove(me, handler);
    }
}

fn chosen(me: &Process, object: Handle) -> Option<Handle> {
    me.rare_if_any()?.handlers.get(&object).copied()
}

fn handler_of(me: &Process, kind: ObjectKind, object: Handle) -> Handle {
    chosen(me, object).unwrap_or(if kind == ObjectKind::File {
        MPI_ERRORS_RETURN
    } else {
        MPI_ERRORS_ARE_FATAL
    })
}

/// `MPI_*_set_errhandler` for an object that the caller has checked.
pub(crate) fn set(me: &Process, kind: ObjectKind, object: Handle, handler: Arg<Handle>) -> Result<()> {
    if !is_predefined(handler.value) && HANDLERS.with(me, handler, |custom| custom.kind)? != kind {
        return Err(handler.invalid("it was created for another kind of object"));
    }
    let former = me.rare().handlers.insert(object, retain(me, handler.value));
    former.into_iter().for_each(|former| release(me, former));
    Ok(())
}

/// `MPI_*_get_errhandler` for an object that the caller has checked.
pub(crate) fn get(me: &Process, kind: ObjectKind, object: Handle) -> Handle {
    retain(me, handler_of(me, kind, object))
}

/// `MPI_*_call_errhandler` for an object that the caller has checked.
pub(crate) fn call(me: &Process, kind: ObjectKind, object: Handle, code: i32) -> Result<()> {
    let text = me.rare().codes.describe(code);
    let error = numbers::error_with_code(code, format!("the program raised error {code} ({text})"));
    invoke(consult(me, kind, object, &error), object, code);
    Ok(())
}

/// Gives a new object its parent's handler. A file's parent is `MPI_FILE_NULL`.
#[inline]
pub(crate) fn inherit(me: &Process, parent: Handle, child: Handle) {
    if let Some(handler) = chosen(me, parent) {
        me.rare().handlers.insert(child, retain(me, handler));
    }
}

pub(crate) fn forget(me: &Process, object: Handle) {
    let handler = me.rare().handlers.remove(&object);
    handler.into_iter().for_each(|handler| release(me, handler));
}

/// Sends the error that the call is about to return to `subject`'s handler.
pub(crate) fn blame(me: &Process, subject: Subject) {
    me.rare().blamed = Some(subject);
}

/// Ends the run if the object's handler says so; otherwise gives the function to call, if any.
fn consult(me: &Process, kind: ObjectKind, object: Handle, error: &Error) -> Option<Function> {
    match handler_of(me, kind, object) {
        MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT => {
            me.fatal(format_args!("{error} ({})", error.class().name()))
        }
        handler => HANDLERS.peek(me, handler, |custom| custom.function),
    }
}

/// Gives the code as the handler left it, which is what MPICH's calls return.
fn invoke(function: Option<Function>, object: Handle, mut code: i32) -> i32 {
    if let Some(function) = function {
        function(&mut object.0.into(), &mut code);
    }
    code
}

/// Passes a call's error to the right handler, and gives the code to return.
#[cold]
pub(crate) fn raise(me: &Process, visit: Visit, subject: Subject, error: Error) -> i32 {
    let subject = me.rare().blamed.take().unwrap_or(subject);
    let (kind, object) = match (subject, error.class()) {
        (Subject::Comm(comm), _) if crate::comm::exists(me, comm) => (ObjectKind::Comm, comm),
        (Subject::File(_), ErrorClass::File) => (ObjectKind::File, MPI_FILE_NULL),
        (Subject::File(file), _) => (ObjectKind::File, file),
        (Subject::Win(window), class) if class != ErrorClass::Win => (ObjectKind::Win, window),
        (Subject::Session(session), class) if class != ErrorClass::Session => (ObjectKind::Session, session),
        // MPI 4.0 gives these errors to `MPI_COMM_SELF`, and earlier versions to the world.
        _ if chosen(me, MPI_COMM_SELF).is_some() => (ObjectKind::Comm, MPI_COMM_SELF),
        _ => (ObjectKind::Comm, MPI_COMM_WORLD),
    };
    let (function, code) = (consult(me, kind, object, &error), numbers::error_code(&error));
    me.rare().codes.latest =
        Some(numbers::error_with_code(code, format!("{}: {error}", me.rank().call().name)));
    // The handler runs as the program's own code, so that it may communicate, exit or jump away.
    drop(visit);
    invoke(function, object, code)
}

fn create(me: &Process, kind: ObjectKind, function: Arg<Pointer>, handler: Out<Handle>) -> Result<()> {
    // SAFETY: the program passed a function of this type.
    let function = unsafe { std::mem::transmute::<usize, Function>(function.non_null()?) };
    handler.answer(HANDLERS.insert(me, Custom { kind, function, references: 1 }))
}

pub(crate) fn mpi_comm_create_errhandler(
    me: &Process,
    function: Arg<Pointer>,
    handler: Out<Handle>,
) -> Result<()> {
    create(me, ObjectKind::Comm, function, handler)
}

pub(crate) fn mpi_win_create_errhandler(
    me: &Process,
    function: Arg<Pointer>,
    handler: Out<Handle>,
) -> Result<()> {
    create(me, ObjectKind::Win, function, handler)
}

pub(crate) fn mpi_file_create_errhandler(
    me: &Process,
    function: Arg<Pointer>,
    handler: Out<Handle>,
) -> Result<()> {
    create(me, ObjectKind::File, function, handler)
}

pub(crate) fn mpi_session_create_errhandler(
    me: &Process,
    function: Arg<Pointer>,
    handler: Out<Handle>,
) -> Result<()> {
    create(me, ObjectKind::Session, function, handler)
}

pub(crate) fn mpi_errhandler_free(me: &Process, handler: Out<Handle>) -> Result<()> {
    if !is_predefined(handler.get()) {
        HANDLERS.with(me, handler.argument(), |_| ())?;
        release(me, handler.get());
    }
    handler.answer(MPI_ERRHANDLER_NULL)
}

pub(crate) fn mpi_comm_set_errhandler(me: &Process, comm: CommRef, handler: Arg<Handle>) -> Result<()> {
    set(me, ObjectKind::Comm, comm.handle(), handler)
}

pub(crate) fn mpi_comm_get_errhandler(me: &Process, comm: CommRef, handler: Out<Handle>) -> Result<()> {
    handler.answer(get(me, ObjectKind::Comm, comm.handle()))
}

pub(crate) fn mpi_comm_call_errhandler(me: &Process, comm: CommRef, code: i32) -> Result<()> {
    call(me, ObjectKind::Comm, comm.handle(), code)
}

pub(crate) use mpi_comm_create_errhandler as mpi_errhandler_create;
pub(crate) use mpi_comm_get_errhandler as mpi_errhandler_get;
pub(crate) use mpi_comm_set_errhandler as mpi_errhandler_set;
