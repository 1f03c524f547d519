//! Sessions, and communicators made from groups alone (MPI 4.0, sections 7.4.2, 7.6.2 and 11.3).

use maquette_smpi::Comm;

use crate::error::handler;
use crate::prelude::*;
use crate::{comm, data, info};

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

static SESSIONS: Table<()> = Table::new(ObjectKind::Session);

/// An open session. It has no state but its error handler.
pub(crate) struct Session(Handle);

impl FromC<Handle> for Session {
    fn from_c(me: &Process, session: Arg<Handle>) -> Result<Self> {
        SESSIONS.with(me, session, |()| Session(session.value))
    }
}

fn process_set(me: &Process, name: &str) -> Result<Group> {
    let found = PROCESS_SETS.iter().position(|set| set.eq_ignore_ascii_case(name));
    require!(
        found.is_some(),
        Arg,
        "invalid argument `pset_name`: {name:?} is not {}",
        PROCESS_SETS.join(" or ")
    );
    Ok(if found == Some(0) { me.rank().world() } else { me.rank().alone() }.group().clone())
}

fn set_handler_if_any(me: &Process, kind: ObjectKind, object: Handle, handler: Arg<Handle>) -> Result<()> {
    if handler.value == MPI_ERRHANDLER_NULL { Ok(()) } else { handler::set(me, kind, object, handler) }
}

pub(crate) fn mpi_session_init(
    me: &Process,
    _: Info,
    handler: Arg<Handle>,
    session: Out<Handle>,
) -> Result<()> {
    me.rare().sessions += 1;
    session.set(SESSIONS.insert(me, ()));
    set_handler_if_any(me, ObjectKind::Session, session.get(), handler)
}

pub(crate) fn mpi_session_finalize(me: &Process, session: Out<Handle>) -> Result<()> {
    me.forget(session.argument().get::<Session>(me)?.0)?;
    me.rare().sessions -= 1;
    SESSIONS.free(me, session)
}

pub(crate) fn mpi_session_get_info(me: &Process, _: Session, info: Out<Handle>) -> Result<()> {
    let level = ["thread_level", "mpi_thread_support_level"].map(|key| (key, "MPI_THREAD_MULTIPLE"));
    info.answer(Info::from_iter(level).into_handle(me))
}

pub(crate) fn mpi_session_get_num_psets(_: &Process, _: Session, _: Info, count: Out<usize>) -> Result<()> {
    count.answer(PROCESS_SETS.len())
}

pub(crate) fn mpi_session_get_nth_pset(
    me: &Process,
    _: Session,
    _: Info,
    n: Arg<i64>,
    room: Out<usize>,
    name: Arg<Pointer>,
) -> Result<()> {
    info::write_sized(me, PROCESS_SETS[n.below(PROCESS_SETS.len() as u32)? as usize], room, name)
}

pub(crate) fn mpi_session_get_pset_info(
    me: &Process,
    _: Session,
    name: String,
    info: Out<Handle>,
) -> Result<()> {
    info.answer(Info::from_iter([("mpi_size", process_set(me, &name)?.size().to_string())]).into_handle(me))
}

pub(crate) fn mpi_group_from_session_pset(
    me: &Process,
    _: Session,
    name: String,
    group: Out<Handle>,
) -> Result<()> {
    group.answer(data::new_group(me, process_set(me, &name)?))
}

pub(crate) fn mpi_session_set_errhandler(me: &Process, session: Session, handler: Arg<Handle>) -> Result<()> {
    handler::set(me, ObjectKind::Session, session.0, handler)
}

pub(crate) fn mpi_session_get_errhandler(me: &Process, session: Session, handler: Out<Handle>) -> Result<()> {
    handler.answer(handler::get(me, ObjectKind::Session, session.0))
}

pub(crate) fn mpi_session_call_errhandler(me: &Process, session: Session, code: i32) -> Result<()> {
    handler::call(me, ObjectKind::Session, session.0, code)
}

fn hand_over(me: &Process, comm: Option<Comm>, handler: Arg<Handle>, new: Out<Handle>) -> Result<()> {
    let Some(comm) = comm else { return new.answer(MPI_COMM_NULL) };
    new.set(comm::register(me, comm, None).handle());
    set_handler_if_any(me, ObjectKind::Comm, new.get(), handler)
}

fn found(me: &Process, group: &Group, label: &str) -> Result<Option<Comm>> {
    me.act(Comm::from_group(me.rank(), group, label), |child| maquette_smpi::action::Action::FromGroup {
        members: group.members().collect(),
        label: label.into(),
        new: crate::comm::made(child),
    })
}

pub(crate) fn mpi_comm_create_from_group(
    me: &Process,
    group: Group,
    label: String,
    _: Info,
    handler: Arg<Handle>,
    new: Out<Handle>,
) -> Result<()> {
    hand_over(me, found(me, &group, &label)?, handler, new)
}

pub(crate) fn mpi_intercomm_create_from_groups(
    me: &Process,
    group: Group,
    leader: Arg<i64>,
    remote_group: Arg<Handle>,
    remote_leader: Arg<i64>,
    label: String,
    _: Info,
    handler: Arg<Handle>,
    new: Out<Handle>,
) -> Result<()> {
    let Some(local) = found(me, &group, &label)? else {
        return new.answer(MPI_COMM_NULL);
    };
    let mut remote = None;
    if local.rank() == leader.below(group.size())? {
        let others: Group = remote_group.get(me)?;
        remote = Some(others.member(remote_leader.below(others.size())?));
    }
    hand_over(me, Some(comm::connect(me, &local, remote, &label)?), handler, new)
}
