//! Communicators and intercommunicators (MPI 4.0, sections 7.4 and 7.6).

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::path::Path;
use std::rc::Rc;

use maquette_smpi::action::{Action, Dependence};
use maquette_smpi::{Comm, Similarity, Topology};

use crate::error::handler::{self, Subject};
use crate::prelude::*;
use crate::{attribute, data, info, request};

/// The hints that a communicator keeps. It is free to ignore them, and does.
const HINTS: [&str; 4] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
];
const RESOURCE_HINT: &str = "mpi_hw_resource_type";
/// The one hardware resource that a platform divides ranks by.
const HOST_RESOURCE: &str = "mpi_shared_memory";

/// A communicator, with what only C programs know of it.
pub(crate) struct Communicator {
    comm: Comm,
    handle: Cell<Handle>,
    pub(crate) topology: Option<Rc<Topology>>,
    hints: OnceCell<Box<RefCell<Info>>>,
}

/// A communicator as an argument.
pub(crate) type CommRef = Rc<Communicator>;

static COMMS: Table<CommRef> = Table::new(ObjectKind::Comm);

impl Deref for Communicator {
    type Target = Comm;

    #[inline]
    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        Process::of(self.owner().index()).record(|| Action::Forget(self.id()));
    }
}

impl Communicator {
    fn new(comm: Comm, handle: Handle, topology: Option<Rc<Topology>>) -> CommRef {
        Rc::new(Communicator { comm, handle: Cell::new(handle), topology, hints: OnceCell::new() })
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle {
        self.handle.get()
    }

    #[inline]
    pub(crate) fn subject(&self) -> Subject {
        Subject::Comm(self.handle())
    }

    /// Checks a source or a destination. `None` is `MPI_PROC_NULL`.
    #[inline]
    pub(crate) fn peer(&self, rank: Arg<i64>) -> Result<Option<u32>> {
        (rank.value != i64::from(MPI_PROC_NULL)).then(|| rank.below(self.peers().size())).transpose()
    }

    /// Checks that it is not an intercommunicator.
    pub(crate) fn intra(&self) -> Result<&Comm> {
        require!(self.remote_group().is_none(), Comm, "it does not take an intercommunicator");
        Ok(&self.comm)
    }

    fn remote(&self) -> Result<&Group> {
        self.remote_group().ok_or_else(|| Error::new(ErrorClass::Comm, "it takes only an intercommunicator"))
    }

    fn hints(&self) -> &RefCell<Info> {
        self.hints
            .get_or_init(|| Box::new(RefCell::new(HINTS.map(|hint| (hint, "false")).into_iter().collect())))
    }

    /// Hands the program a communicator made from this one, or `MPI_COMM_NULL`.
    pub(crate) fn beget(&self, me: &Process, child: Option<Comm>, topology: Option<Rc<Topology>>) -> Handle {
        let Some(child) = child else { return MPI_COMM_NULL };
        let handle = register(me, child, topology).handle();
        handler::inherit(me, self.handle(), handle);
        handle
    }
}

/// Gives a new communicator a handle.
pub(crate) fn register(me: &Process, comm: Comm, topology: Option<Rc<Topology>>) -> CommRef {
    let communicator = Communicator::new(comm, MPI_COMM_NULL, topology);
    communicator.handle.set(COMMS.insert(me, communicator.clone()));
    communicator
}

pub(crate) fn exists(me: &Process, comm: Handle) -> bool {
    matches!(comm, MPI_COMM_WORLD | MPI_COMM_SELF) || COMMS.peek(me, comm, |_| ()).is_some()
}

impl FromC<Handle> for CommRef {
    #[inline]
    fn from_c(me: &Process, comm: Arg<Handle>) -> Result<Self> {
        match comm.value {
            MPI_COMM_WORLD => {
                Ok(me.world.get_or_init(|| Communicator::new(me.rank().world(), comm.value, None)).clone())
            }
            MPI_COMM_SELF => Ok(alone(me)),
            _ => COMMS.get(me, comm),
        }
    }
}

#[cold]
fn alone(me: &Process) -> CommRef {
    me.rare().alone.get_or_insert_with(|| Communicator::new(me.rank().alone(), MPI_COMM_SELF, None)).clone()
}

pub(crate) fn mpi_comm_size(_: &Process, comm: CommRef, size: Out<u32>) -> Result<()> {
    size.answer(comm.size())
}

pub(crate) fn mpi_comm_rank(_: &Process, comm: CommRef, rank: Out<u32>) -> Result<()> {
    rank.answer(comm.rank())
}

pub(crate) fn mpi_comm_group(me: &Process, comm: CommRef, group: Out<Handle>) -> Result<()> {
    group.answer(data::new_group(me, comm.group().clone()))
}

pub(crate) fn mpi_comm_test_inter(_: &Process, comm: CommRef, flag: Out<bool>) -> Result<()> {
    flag.answer(comm.remote_group().is_some())
}

pub(crate) fn mpi_comm_remote_size(_: &Process, comm: CommRef, size: Out<u32>) -> Result<()> {
    size.answer(comm.remote()?.size())
}

pub(crate) fn mpi_comm_remote_group(me: &Process, comm: CommRef, group: Out<Handle>) -> Result<()> {
    group.answer(data::new_group(me, comm.remote()?.clone()))
}

pub(crate) fn mpi_comm_compare(_: &Process, one: CommRef, other: CommRef, result: Out<i32>) -> Result<()> {
    let likeness = |one: &Group, other: &Group| match one.compare(other) {
        Similarity::Identical => MPI_CONGRUENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    };
    result.answer(match (one.remote_group(), other.remote_group()) {
        _ if one.handle() == other.handle() => MPI_IDENT,
        (None, None) => likeness(one.group(), other.group()),
        (Some(mine), Some(theirs)) => likeness(one.group(), other.group()).max(likeness(mine, theirs)),
        _ => MPI_UNEQUAL,
    })
}

/// Hands over a duplicate, with the original's topology and attributes.
fn adopt_duplicate(
    me: &Process,
    original: &CommRef,
    copy: Comm,
    hints: Option<Info>,
    new: Out<Handle>,
) -> Result<()> {
    let copy = register(me, copy, original.topology.clone());
    hints.into_iter().for_each(|hints| copy.hints().borrow_mut().adopt(&hints));
    handler::inherit(me, original.handle(), copy.handle());
    new.set(copy.handle());
    attribute::copy_all(me, original.handle(), copy.handle()).inspect_err(|_| {
        // The copy function's error is the one to report, even if a delete function fails too.
        let _ = mpi_comm_free(me, new);
        new.set(MPI_COMM_NULL);
    })
}

fn duplicate(me: &Process, comm: &Comm) -> Result<Comm> {
    let copy = me.perform(comm.dup())?;
    me.record(|| Action::Dup { comm: comm.id(), new: copy.id() });
    Ok(copy)
}

pub(crate) fn mpi_comm_dup(me: &Process, comm: CommRef, new: Out<Handle>) -> Result<()> {
    adopt_duplicate(me, &comm, duplicate(me, &comm)?, None, new)
}

pub(crate) fn mpi_comm_dup_with_info(
    me: &Process,
    comm: CommRef,
    hints: Info,
    new: Out<Handle>,
) -> Result<()> {
    adopt_duplicate(me, &comm, duplicate(me, &comm)?, Some(hints), new)
}

pub(crate) fn mpi_comm_idup(
    me: &Process,
    comm: CommRef,
    new: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    mpi_comm_idup_with_info(me, comm, Info::default(), new, request)
}

pub(crate) fn mpi_comm_idup_with_info(
    me: &Process,
    comm: CommRef,
    hints: Info,
    new: Out<Handle>,
    request: Out<Handle>,
) -> Result<()> {
    let (copy, agreement) = comm.idup()?;
    me.record(|| Action::Idup { comm: comm.id(), new: copy.id(), request: agreement.0 });
    adopt_duplicate(me, &comm, copy, Some(hints), new).inspect_err(|_| request::free(me, agreement))?;
    request.answer(request::started(me, agreement, comm.subject()))
}

/// Checks only the first and last members: all of them would cost every rank the size of the group.
fn check_subgroup(comm: &CommRef, group: &Group) -> Result<()> {
    let ends = [0, group.size().saturating_sub(1)].into_iter().take(group.size() as usize);
    let fits =
        group.size() <= comm.size() && { ends }.all(|end| comm.group().rank_of(group.member(end)).is_some());
    require!(fits, Group, "invalid argument `group`: it has members that are not in the communicator");
    Ok(())
}

pub(crate) fn mpi_comm_create(me: &Process, comm: CommRef, group: Group, new: Out<Handle>) -> Result<()> {
    check_subgroup(&comm, &group)?;
    let child = match comm.remote_group() {
        None => me.act(comm.create(&group), |child| Action::Create {
            comm: comm.id(),
            members: group.members().collect(),
            new: made(child),
        }),
        Some(_) => {
            let rank = group.rank_of(me.index());
            split(me, &comm, rank.map(|_| 0), rank.unwrap_or(0).cast_signed())
        }
    };
    new.answer(comm.beget(me, child?, None))
}

pub(crate) fn mpi_comm_create_group(
    me: &Process,
    comm: CommRef,
    group: Group,
    tag: i32,
    new: Out<Handle>,
) -> Result<()> {
    check_subgroup(&comm, &group)?;
    let child = me.act(comm.intra()?.create_group(&group, tag), |child| Action::CreateGroup {
        comm: comm.id(),
        members: group.members().collect(),
        tag,
        new: made(child),
    })?;
    new.answer(comm.beget(me, child, None))
}

pub(crate) fn mpi_comm_split(
    me: &Process,
    comm: CommRef,
    color: Option<u32>,
    key: i32,
    new: Out<Handle>,
) -> Result<()> {
    new.answer(comm.beget(me, split(me, &comm, color, key)?, None))
}

fn split(me: &Process, comm: &Comm, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
    let action = |child: &_| Action::split(comm, color, key, child);
    match comm.remote_group() {
        None => me.act(comm.split(color, key), action),
        Some(_) => me.act(comm.split_between(color.map(|color| (color, key))), action),
    }
}

pub(crate) fn mpi_comm_split_type(
    me: &Process,
    comm: CommRef,
    kind: Arg<i64>,
    key: i32,
    info: Arg<Handle>,
    new: Out<Handle>,
) -> Result<()> {
    let (hints, host): (Info, _) = (info.get(me)?, Some(me.rank().host().0));
    let color = match kind.value as i32 {
        MPI_COMM_TYPE_SHARED | MPI_COMM_TYPE_HW_UNGUIDED => host,
        MPI_COMM_TYPE_HW_GUIDED => host.filter(|_| hints.get(RESOURCE_HINT) == Some(HOST_RESOURCE)),
        // MPICH's split by who can reach a directory. All hosts share one file system.
        MPIX_COMM_TYPE_NEIGHBORHOOD => {
            hints.get("nbhd_common_dirname").filter(|path| Path::new(path).is_dir()).map(|_| 0)
        }
        MPI_UNDEFINED => None,
        other => return Err(kind.invalid(format_args!("{other} is no MPI_COMM_TYPE_ constant"))),
    };
    me.depend(true, Dependence::Placement);
    mpi_comm_split(me, comm.clone(), color, key, new)?;
    if kind.value == i64::from(MPI_COMM_TYPE_HW_UNGUIDED) && new.get() != MPI_COMM_NULL {
        // This split must give a strict subset, and say which resource it went by.
        if new.argument().get::<CommRef>(me)?.size() == comm.size() {
            return mpi_comm_free(me, new);
        }
        info::annotate(me, info.value, RESOURCE_HINT, HOST_RESOURCE);
    }
    Ok(())
}

pub(crate) fn mpi_comm_free(me: &Process, comm: Out<Handle>) -> Result<()> {
    let predefined = matches!(comm.get(), MPI_COMM_WORLD | MPI_COMM_SELF);
    require!(!predefined, Comm, "invalid argument `comm`: a predefined communicator cannot be freed");
    me.forget(COMMS.get(me, comm.argument())?.handle())?;
    COMMS.free(me, comm).map(drop)
}

pub(crate) fn mpi_comm_disconnect(me: &Process, handle: Out<Handle>) -> Result<()> {
    let comm: CommRef = handle.argument().get(me)?;
    me.act(comm.meet_all(), |()| Action::Disconnect(comm.id()))?;
    mpi_comm_free(me, handle)
}

/// No rank was spawned, so none has a parent.
pub(crate) fn mpi_comm_get_parent(_: &Process, parent: Out<Handle>) -> Result<()> {
    parent.answer(MPI_COMM_NULL)
}

pub(crate) fn mpi_comm_set_info(_: &Process, comm: CommRef, hints: Info) -> Result<()> {
    comm.hints().borrow_mut().adopt(&hints);
    Ok(())
}

pub(crate) fn mpi_comm_get_info(me: &Process, comm: CommRef, hints: Out<Handle>) -> Result<()> {
    hints.answer(comm.hints().borrow().clone().into_handle(me))
}

pub(crate) fn connect(me: &Process, local: &Comm, remote_leader: Option<u32>, label: &str) -> Result<Comm> {
    me.act(local.connect(remote_leader, label), |new| Action::Connect {
        comm: local.id(),
        remote_leader,
        label: label.into(),
        new: new.id(),
    })
}

pub(crate) fn mpi_intercomm_create(
    me: &Process,
    local: CommRef,
    leader: Arg<i64>,
    bridge: Arg<Handle>,
    remote_leader: Arg<i64>,
    tag: i32,
    new: Out<Handle>,
) -> Result<()> {
    let leader = leader.below(local.intra()?.size())?;
    let mut remote = None;
    if local.rank() == leader {
        let bridge: CommRef = bridge.get(me)?;
        remote = Some(bridge.peers().member(remote_leader.below(bridge.peers().size())?));
    }
    new.answer(local.beget(me, Some(connect(me, &local, remote, &tag.to_string())?), None))
}

pub(crate) fn mpi_intercomm_merge(me: &Process, comm: CommRef, high: bool, new: Out<Handle>) -> Result<()> {
    comm.remote()?;
    let merged = me.act(comm.merge(high), |new| Action::Merge { comm: comm.id(), high, new: new.id() })?;
    new.answer(comm.beget(me, Some(merged), None))
}

/// The number of a communicator that a call made, if it made one.
pub(crate) fn made(child: &Option<Comm>) -> u64 {
    child.as_ref().map_or(0, Comm::id)
}

/// A split in the parent's order. Each part's first rank there serves as its colour.
pub(crate) fn ordered_split(parent: &Comm, child: &Option<Comm>) -> Action {
    let color = child.as_ref().and_then(|child| parent.group().rank_of(child.group().member(0)));
    Action::split(parent, color, 0, child)
}
