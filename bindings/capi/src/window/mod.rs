//! Making and freeing windows, and what a program can ask of one (MPI 4.0, section 12.2).

pub(crate) mod access;
mod allocation;
pub(crate) mod synchronization;

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;

use maquette_smpi::action::{Action, Dependence, OneSided};
use maquette_smpi::window::Window;

use crate::error::handler;
use crate::prelude::*;
use crate::{attribute, data, name};
use allocation::{Allocation, Segments};

/// The hints that a window keeps, with their defaults. It is free to ignore them, and does.
const HINTS: [(&str, &str); 6] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
];

/// Where a window's memory comes from.
enum Flavor {
    Create,
    Allocate(#[expect(dead_code, reason = "kept until the window is freed")] Allocation),
    Dynamic,
    Shared(Rc<Segments>),
}

/// A window, with what only C programs know of it.
pub(crate) struct Win {
    window: Window,
    flavor: Flavor,
    base: usize,
    size: u64,
    /// C reads it as an `int`, from its low half.
    unit: u64,
    /// Only those that the program gave.
    hints: RefCell<Info>,
}

/// A window as an argument.
pub(crate) type WinRef = Rc<Win>;

static WINDOWS: Table<WinRef> = Table::new(ObjectKind::Win);

impl Deref for Win {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.window
    }
}

impl FromC<Handle> for WinRef {
    #[inline]
    fn from_c(me: &Process, window: Arg<Handle>) -> Result<Self> {
        WINDOWS.get(me, window)
    }
}

impl Win {
    /// Lets the time of a call on it pass, and records that.
    fn act<T>(
        &self,
        me: &Process,
        call: impl Future<Output = Result<T>>,
        action: impl FnOnce(&T) -> OneSided,
    ) -> Result<T> {
        me.act(call, |value| Action::Window(self.id(), action(value)))
    }

    /// Checks a target. `None` is `MPI_PROC_NULL`.
    fn target(&self, rank: Arg<i64>) -> Result<Option<u32>> {
        (rank.value != i64::from(MPI_PROC_NULL)).then(|| rank.below(self.group().size())).transpose()
    }

    fn hints(&self) -> Info {
        let mut hints = Info::from_iter(HINTS);
        hints.adopt(&self.hints.borrow());
        hints
    }
}

/// The size of a rank's memory.
pub(crate) struct Size(u64);

impl FromC<i64> for Size {
    fn from_c(me: &Process, size: Arg<i64>) -> Result<Self> {
        size.get(me).map(Size).map_err(|error| Error::new(ErrorClass::Size, error.message()))
    }
}

/// The unit of displacements.
pub(crate) struct Unit(u64);

impl FromC<i64> for Unit {
    fn from_c(_: &Process, unit: Arg<i64>) -> Result<Self> {
        let checked = unit.at_least(1).map_err(|error| Error::new(ErrorClass::Disp, error.message()))?;
        Ok(Unit(checked.value.cast_unsigned()))
    }
}

fn create(
    me: &Process,
    flavor: Flavor,
    base: usize,
    size: u64,
    unit: u64,
    hints: Info,
    comm: &CommRef,
) -> Result<Handle> {
    let (comm, memory) = (comm.intra()?, data::memory(me, base, size, Datatype::BYTE));
    if comm.size() > 1 {
        maquette_loader::share(maquette_loader::Sharers::Ranks);
    }
    let dynamic = matches!(flavor, Flavor::Dynamic);
    let action = |window: &Window| Action::Expose { comm: comm.id(), dynamic, new: window.id() };
    let window = match dynamic {
        true => me.act(Window::create_dynamic(comm, memory), action)?,
        false => me.act(Window::create(comm, memory, unit), action)?,
    };
    Ok(WINDOWS.insert(me, Rc::new(Win { window, flavor, base, size, unit, hints: hints.into() })))
}

pub(crate) fn mpi_win_create(
    me: &Process,
    base: usize,
    Size(size): Size,
    Unit(unit): Unit,
    hints: Info,
    comm: CommRef,
    window: Out<Handle>,
) -> Result<()> {
    window.answer(create(me, Flavor::Create, base, size, unit, hints, &comm)?)
}

pub(crate) fn mpi_win_create_dynamic(
    me: &Process,
    hints: Info,
    comm: CommRef,
    window: Out<Handle>,
) -> Result<()> {
    window.answer(create(me, Flavor::Dynamic, 0, 0, 1, hints, &comm)?)
}

pub(crate) fn mpi_win_allocate(
    me: &Process,
    Size(size): Size,
    Unit(unit): Unit,
    hints: Info,
    comm: CommRef,
    base: Out<usize>,
    window: Out<Handle>,
) -> Result<()> {
    let allocation = Allocation::new(size)?;
    base.set(allocation.address());
    window.answer(create(me, Flavor::Allocate(allocation), base.get(), size, unit, hints, &comm)?)
}

pub(crate) fn mpi_win_allocate_shared(
    me: &Process,
    Size(size): Size,
    Unit(unit): Unit,
    hints: Info,
    comm: CommRef,
    base: Out<usize>,
    window: Out<Handle>,
) -> Result<()> {
    me.depend(true, Dependence::SharedData);
    me.note_host();
    let segments = me.perform(Segments::allocate(comm.intra()?, size, unit))?;
    base.set(segments.of(Some(comm.rank())).address);
    window.answer(create(me, Flavor::Shared(segments), base.get(), size, unit, hints, &comm)?)
}

pub(crate) fn mpi_win_shared_query(
    _: &Process,
    window: WinRef,
    rank: Arg<i64>,
    size: Out<u64>,
    unit: Out<u64>,
    base: Out<usize>,
) -> Result<()> {
    let Flavor::Shared(segments) = &window.flavor else {
        return Err(Error::new(ErrorClass::RmaFlavor, "the window was not made by MPI_Win_allocate_shared"));
    };
    let segment = segments.of(window.target(rank)?);
    size.set(segment.size);
    unit.set(segment.unit);
    base.answer(segment.address)
}

pub(crate) fn mpi_win_attach(_: &Process, window: WinRef, base: usize, Size(size): Size) -> Result<()> {
    window.attach(base as u64, size)
}

pub(crate) fn mpi_win_detach(_: &Process, window: WinRef, base: usize) -> Result<()> {
    window.detach(base as u64)
}

pub(crate) fn mpi_win_free(me: &Process, handle: Out<Handle>) -> Result<()> {
    let window: WinRef = handle.argument().get(me)?;
    window.act(me, window.free(), |()| OneSided::Free)?;
    me.forget(handle.get())?;
    WINDOWS.free(me, handle).map(drop)
}

pub(crate) fn mpi_win_get_group(me: &Process, window: WinRef, group: Out<Handle>) -> Result<()> {
    group.answer(data::new_group(me, window.group().clone()))
}

pub(crate) fn mpi_win_get_info(me: &Process, window: WinRef, hints: Out<Handle>) -> Result<()> {
    hints.answer(window.hints().into_handle(me))
}

pub(crate) fn mpi_win_set_info(_: &Process, window: WinRef, given: Info) -> Result<()> {
    let mut hints = window.hints();
    hints.adopt(&given);
    window.hints.replace(hints);
    Ok(())
}

/// Checks that a handle names a window.
fn checked(me: &Process, window: Arg<Handle>) -> Result<Handle> {
    WINDOWS.with(me, window, |_| window.value)
}

pub(crate) fn mpi_win_set_name(me: &Process, window: Arg<Handle>, text: Vec<u8>) -> Result<()> {
    name::set(me, checked(me, window)?, text)
}

pub(crate) fn mpi_win_get_name(
    me: &Process,
    window: Arg<Handle>,
    text: TextOut,
    length: Out<usize>,
) -> Result<()> {
    name::get(me, checked(me, window)?, "", text, length)
}

pub(crate) fn mpi_win_set_attr(me: &Process, window: Arg<Handle>, key: Arg<i64>, value: usize) -> Result<()> {
    attribute::set(me, ObjectKind::Win, checked(me, window)?, key, value)
}

pub(crate) fn mpi_win_delete_attr(me: &Process, window: Arg<Handle>, key: Arg<i64>) -> Result<()> {
    attribute::delete(me, ObjectKind::Win, checked(me, window)?, key)
}

/// C is given the address of a predefined number. Fortran's keys are one higher, and give its value.
pub(crate) fn mpi_win_get_attr(
    me: &Process,
    handle: Arg<Handle>,
    key: Arg<i64>,
    value: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    let window: WinRef = handle.get(me)?;
    let by_value = key.value % 2 == 0;
    let number = |number: &u64| if by_value { *number as usize } else { std::ptr::from_ref(number) as usize };
    value.set(match (key.value - i64::from(by_value)) as i32 {
        MPI_WIN_BASE => window.base,
        MPI_WIN_SIZE => number(&window.size),
        MPI_WIN_DISP_UNIT => number(&window.unit),
        MPI_WIN_MODEL => number(&(MPI_WIN_UNIFIED as u64)),
        MPI_WIN_CREATE_FLAVOR => number(match window.flavor {
            Flavor::Create => &(MPI_WIN_FLAVOR_CREATE as u64),
            Flavor::Allocate(_) => &(MPI_WIN_FLAVOR_ALLOCATE as u64),
            Flavor::Dynamic => &(MPI_WIN_FLAVOR_DYNAMIC as u64),
            Flavor::Shared(_) => &(MPI_WIN_FLAVOR_SHARED as u64),
        }),
        _ => return attribute::get(me, ObjectKind::Win, handle.value, key, value, flag),
    });
    flag.answer(true)
}

pub(crate) fn mpi_win_set_errhandler(me: &Process, window: Arg<Handle>, chosen: Arg<Handle>) -> Result<()> {
    handler::set(me, ObjectKind::Win, checked(me, window)?, chosen)
}

pub(crate) fn mpi_win_get_errhandler(me: &Process, window: Arg<Handle>, chosen: Out<Handle>) -> Result<()> {
    chosen.answer(handler::get(me, ObjectKind::Win, checked(me, window)?))
}

pub(crate) fn mpi_win_call_errhandler(me: &Process, window: Arg<Handle>, code: i32) -> Result<()> {
    handler::call(me, ObjectKind::Win, checked(me, window)?, code)
}
