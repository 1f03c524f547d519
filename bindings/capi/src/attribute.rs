//! Attributes of communicators, datatypes and windows (MPI 3.1, sections 6.7 and 17.2.7).

use std::mem::transmute;
use std::rc::Rc;

use crate::error::from_callback;
use crate::prelude::*;

struct Key {
    kind: ObjectKind,
    callbacks: Callbacks,
    /// How many attributes have it. It outlives `MPI_*_free_keyval` until there are none.
    uses: u64,
    freed: bool,
}

static KEYS: Table<Key> = Table::new(ObjectKind::Keyval);

/// A value attached to an object.
#[derive(Clone)]
pub(crate) struct Attribute {
    key: Handle,
    value: usize,
    /// A copy of a value that Fortran set: C is given its address.
    cell: Option<Rc<usize>>,
}

impl Attribute {
    fn new(key: Handle, value: usize, from_fortran: bool) -> Self {
        Attribute { key, value, cell: from_fortran.then(|| Rc::new(value)) }
    }
}

fn check_key(me: &Process, kind: ObjectKind, key: Arg<i64>) -> Result<Handle> {
    let handle = key.with(Handle(key.value as i32));
    if handle.value.0 >> 30 == 1 {
        return Err(
            key.invalid("a predefined attribute can only be read, and only from its own kind of object")
        );
    }
    match KEYS.with(me, handle, |key| key.kind)? == kind {
        true => Ok(handle.value),
        false => Err(key.invalid("it was created for another kind of object")),
    }
}

fn callbacks(me: &Process, key: Handle) -> Callbacks {
    KEYS.peek(me, key, |key| key.callbacks).expect("a key outlives its attributes")
}

fn update_key(me: &Process, key: Handle, change: impl FnOnce(&mut Key)) {
    let unused = KEYS.peek(me, key, |key| {
        change(key);
        key.freed && key.uses == 0
    });
    if unused == Some(true) {
        KEYS.remove(me, key);
    }
}

fn find(me: &Process, object: Handle, key: Handle) -> Option<Attribute> {
    me.rare_if_any()?.attributes.get(&object)?.iter().find(|attribute| attribute.key == key).cloned()
}

fn attach(me: &Process, object: Handle, attribute: Attribute) {
    update_key(me, attribute.key, |key| key.uses += 1);
    me.rare().attributes.entry(object).or_default().push(attribute);
}

/// The callback may itself get, set and delete attributes, so nothing is held across it.
fn detach(me: &Process, object: Handle, key: Handle) -> Result<()> {
    let Some(attribute) = find(me, object, key) else { return Ok(()) };
    callbacks(me, key).delete(object, key, attribute.value)?;
    if find(me, object, key).is_some() {
        me.rare().attributes.entry(object).or_default().retain(|attribute| attribute.key != key);
        update_key(me, key, |key| key.uses -= 1);
    }
    Ok(())
}

/// `MPI_*_set_attr` for an object that the caller has checked.
pub(crate) fn set(me: &Process, kind: ObjectKind, object: Handle, key: Arg<i64>, value: usize) -> Result<()> {
    let attribute = Attribute::new(check_key(me, kind, key)?, value, me.from_fortran.get());
    let key = attribute.key;
    update_key(me, key, |key| key.uses += 1);
    let result = detach(me, object, key).map(|()| attach(me, object, attribute));
    update_key(me, key, |key| key.uses -= 1);
    result
}

/// `MPI_*_get_attr` for an object that the caller has checked, and a key that is not predefined.
pub(crate) fn get(
    me: &Process,
    kind: ObjectKind,
    object: Handle,
    key: Arg<i64>,
    value: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    let found = find(me, object, check_key(me, kind, key)?);
    match &found {
        Some(Attribute { cell: Some(cell), .. }) if !me.from_fortran.get() => {
            value.set(Rc::as_ptr(cell) as usize)
        }
        Some(attribute) => value.set(attribute.value),
        None => {}
    }
    flag.answer(found.is_some())
}

/// `MPI_*_delete_attr` for an object that the caller has checked.
pub(crate) fn delete(me: &Process, kind: ObjectKind, object: Handle, key: Arg<i64>) -> Result<()> {
    detach(me, object, check_key(me, kind, key)?)
}

/// Deletes an object's attributes, the latest first.
pub(crate) fn delete_all(me: &Process, object: Handle) -> Result<()> {
    let latest = || Some(me.rare_if_any()?.attributes.get(&object)?.last()?.key);
    while let Some(key) = latest() {
        detach(me, object, key)?;
    }
    me.rare_if_any().map(|mut rare| rare.attributes.remove(&object));
    Ok(())
}

/// Gives a duplicate the attributes that their keys choose to copy.
pub(crate) fn copy_all(me: &Process, original: Handle, duplicate: Handle) -> Result<()> {
    let attributes = me.rare_if_any().and_then(|rare| rare.attributes.get(&original).cloned());
    for Attribute { key, .. } in attributes.into_iter().flatten() {
        let Some(Attribute { value, cell, .. }) = find(me, original, key) else { continue };
        if let Some(copy) = callbacks(me, key).copy(original, key, value)? {
            attach(me, duplicate, Attribute::new(key, copy, cell.is_some()));
        }
    }
    Ok(())
}

type CopyFunction = extern "C" fn(Handle, Handle, usize, usize, &mut usize, &mut i32) -> i32;
type DeleteFunction = extern "C" fn(Handle, Handle, usize, usize) -> i32;

/// What a key does when an object that has it is duplicated or freed.
#[derive(Clone, Copy)]
struct Callbacks {
    copy: Option<CopyFunction>,
    delete: Option<DeleteFunction>,
    state: usize,
}

impl Callbacks {
    /// The duplicate's value, if it is to have one.
    fn copy(&self, object: Handle, key: Handle, value: usize) -> Result<Option<usize>> {
        let Some(copy) = self.copy else { return Ok(None) };
        let (mut copied, mut flag) = (0, 0);
        from_callback(copy(object, key, self.state, value, &mut copied, &mut flag), "attribute copy")?;
        Ok((flag != 0).then_some(copied))
    }

    fn delete(&self, object: Handle, key: Handle, value: usize) -> Result<()> {
        let code = self.delete.map_or(MPI_SUCCESS, |delete| delete(object, key, value, self.state));
        from_callback(code, "attribute delete")
    }
}

/// `MPI_DUP_FN` and its kin.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: Handle,
    _: Handle,
    _: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut i32,
) -> i32 {
    (*copy, *flag) = (value, 1);
    MPI_SUCCESS
}

fn create(me: &Process, kind: ObjectKind, copy: usize, delete: usize, state: usize) -> Handle {
    // SAFETY: the program passed functions of these types, or null.
    let (copy, delete) = unsafe {
        (transmute::<usize, Option<CopyFunction>>(copy), transmute::<usize, Option<DeleteFunction>>(delete))
    };
    KEYS.insert(me, Key { kind, callbacks: Callbacks { copy, delete, state }, uses: 0, freed: false })
}

fn free(me: &Process, kind: ObjectKind, key: Out<i64>) -> Result<()> {
    update_key(me, check_key(me, kind, key.argument())?, |key| key.freed = true);
    key.answer(MPI_KEYVAL_INVALID.into())
}

pub(crate) fn mpi_comm_create_keyval(
    me: &Process,
    copy: usize,
    delete: usize,
    key: Out<Handle>,
    state: usize,
) -> Result<()> {
    key.answer(create(me, ObjectKind::Comm, copy, delete, state))
}

pub(crate) fn mpi_type_create_keyval(
    me: &Process,
    copy: usize,
    delete: usize,
    key: Out<Handle>,
    state: usize,
) -> Result<()> {
    key.answer(create(me, ObjectKind::Datatype, copy, delete, state))
}

pub(crate) fn mpi_win_create_keyval(
    me: &Process,
    copy: usize,
    delete: usize,
    key: Out<Handle>,
    state: usize,
) -> Result<()> {
    key.answer(create(me, ObjectKind::Win, copy, delete, state))
}

pub(crate) fn mpi_comm_free_keyval(me: &Process, key: Out<i64>) -> Result<()> {
    free(me, ObjectKind::Comm, key)
}

pub(crate) fn mpi_type_free_keyval(me: &Process, key: Out<i64>) -> Result<()> {
    free(me, ObjectKind::Datatype, key)
}

pub(crate) fn mpi_win_free_keyval(me: &Process, key: Out<i64>) -> Result<()> {
    free(me, ObjectKind::Win, key)
}

pub(crate) fn mpi_comm_set_attr(me: &Process, comm: CommRef, key: Arg<i64>, value: usize) -> Result<()> {
    set(me, ObjectKind::Comm, comm.handle(), key, value)
}

pub(crate) fn mpi_comm_delete_attr(me: &Process, comm: CommRef, key: Arg<i64>) -> Result<()> {
    delete(me, ObjectKind::Comm, comm.handle(), key)
}

/// The number of ranks, where C can point to it.
#[derive(Default)]
struct UniverseSize(Option<i32>);

/// C is given the address of a predefined attribute. Fortran's keys are one higher, and give its value.
pub(crate) fn mpi_comm_get_attr(
    me: &Process,
    comm: CommRef,
    key: Arg<i64>,
    value: Out<usize>,
    flag: Out<bool>,
) -> Result<()> {
    let by_value = key.value % 2 == 0;
    let answer = |number: &i32| {
        value.set(if by_value { *number as usize } else { std::ptr::from_ref(number) as usize });
        flag.answer(true)
    };
    match (key.value - i64::from(by_value)) as i32 {
        MPI_TAG_UB => answer(&i32::MAX),
        MPI_HOST => answer(&MPI_PROC_NULL),
        MPI_IO => answer(&MPI_ANY_SOURCE),
        MPI_WTIME_IS_GLOBAL => answer(&1),
        MPI_APPNUM => answer(&0),
        MPI_UNIVERSE_SIZE => answer(me.shared::<UniverseSize>().0.insert(me.rank().size().cast_signed())),
        MPI_LASTUSEDCODE => answer(me.rare().codes.last_used()),
        _ => get(me, ObjectKind::Comm, comm.handle(), key, value, flag),
    }
}

pub(crate) use mpi_comm_create_keyval as mpi_keyval_create;
pub(crate) use mpi_comm_delete_attr as mpi_attr_delete;
pub(crate) use mpi_comm_free_keyval as mpi_keyval_free;
pub(crate) use mpi_comm_get_attr as mpi_attr_get;
pub(crate) use mpi_comm_set_attr as mpi_attr_put;
