//! Handles, and the tables of the objects that they name.
//!
//! As in MPICH, a handle's top two bits tell null (0), predefined (1) and created (3) objects apart,
//! the next four give its kind, and the rest are an index. One table of each kind serves all ranks,
//! so a rank pays only for the objects that it has.

use std::cell::RefCell;

use slab::Slab;

use crate::prelude::*;

const INDEX_BITS: u32 = 26;

/// The integer by which a program names an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) i32);

/// The kinds of object, with their numbers in a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Comm = 1,
    Group = 2,
    Datatype = 3,
    File = 4,
    Errhandler = 5,
    Op = 6,
    Info = 7,
    Win = 8,
    Keyval = 9,
    Message = 10,
    Request = 11,
    Session = 14,
}

impl ObjectKind {
    /// Its null handle.
    pub(crate) fn null(self) -> Handle {
        match self {
            Self::File => MPI_FILE_NULL,
            Self::Message => MPI_MESSAGE_NULL,
            _ => Handle((self as i32) << INDEX_BITS),
        }
    }

    /// What it is called in messages, and the class of error that a bad handle is.
    fn terms(self) -> (&'static str, ErrorClass) {
        match self {
            Self::Comm => ("communicator", ErrorClass::Comm),
            Self::Group => ("group", ErrorClass::Group),
            Self::Datatype => ("datatype", ErrorClass::Type),
            Self::File => ("file", ErrorClass::File),
            Self::Errhandler => ("error handler", ErrorClass::Arg),
            Self::Op => ("operation", ErrorClass::Op),
            Self::Info => ("info object", ErrorClass::Info),
            Self::Win => ("window", ErrorClass::Win),
            Self::Keyval => ("attribute key", ErrorClass::Keyval),
            Self::Message => ("message", ErrorClass::Request),
            Self::Request => ("request", ErrorClass::Request),
            Self::Session => ("session", ErrorClass::Session),
        }
    }

    /// The error for a handle that names no object of this kind.
    #[cold]
    pub(crate) fn bad_handle(self, handle: Arg<Handle>) -> Error {
        let (noun, class) = self.terms();
        let problem = match self {
            _ if handle.value != self.null() => {
                format!("{:#x} is no {noun} of this rank; was it freed, or never set?", handle.value.0)
            }
            Self::Keyval => "it is MPI_KEYVAL_INVALID".to_owned(),
            _ => format!("it is MPI_{}_NULL", format!("{self:?}").to_uppercase()),
        };
        handle.invalid_as(class, problem)
    }
}

/// The objects of one kind that ranks have created. Keep it in a `static`.
pub(crate) struct Table<T> {
    kind: ObjectKind,
    /// Each with its owner.
    objects: RefCell<Slab<(u32, T)>>,
}

// SAFETY: every method needs a `Process`, which exists only on the thread that runs the simulation.
unsafe impl<T> Sync for Table<T> {}

impl<T> Table<T> {
    pub(crate) const fn new(kind: ObjectKind) -> Self {
        Table { kind, objects: RefCell::new(Slab::new()) }
    }

    #[inline]
    fn first_handle(&self) -> u32 {
        (3 << 4 | self.kind as u32) << INDEX_BITS
    }

    /// Beyond the table for a handle of any other kind.
    #[inline]
    fn index(&self, handle: Handle) -> usize {
        (handle.0.cast_unsigned() ^ self.first_handle()) as usize
    }

    /// Gives an object a handle.
    #[inline]
    pub(crate) fn insert(&self, me: &Process, object: T) -> Handle {
        let index = self.objects.borrow_mut().insert((me.index(), object));
        if index >> INDEX_BITS != 0 {
            self.overflow(me);
        }
        Handle((self.first_handle() | index as u32).cast_signed())
    }

    #[cold]
    fn overflow(&self, me: &Process) -> ! {
        let noun = self.kind.terms().0;
        me.fatal(format_args!(
            "the ranks hold {} {noun}s between them, which is the limit; free some",
            1 << INDEX_BITS
        ))
    }

    /// Works on an object, if the handle names one. `action` must not block or use this table.
    #[inline]
    pub(crate) fn peek<R>(
        &self,
        me: &Process,
        handle: Handle,
        action: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        match self.objects.borrow_mut().get_mut(self.index(handle)) {
            Some((owner, object)) if *owner == me.index() => Some(action(object)),
            _ => None,
        }
    }

    /// The same for an argument, which must name one.
    #[inline]
    pub(crate) fn with<R>(
        &self,
        me: &Process,
        handle: Arg<Handle>,
        action: impl FnOnce(&mut T) -> R,
    ) -> Result<R> {
        self.peek(me, handle.value, action).ok_or_else(|| self.kind.bad_handle(handle))
    }

    /// A copy of the object that an argument names.
    #[inline]
    pub(crate) fn get(&self, me: &Process, handle: Arg<Handle>) -> Result<T>
    where
        T: Clone,
    {
        self.with(me, handle, |object| object.clone())
    }

    /// Takes an object out, if the handle names one.
    #[inline]
    pub(crate) fn remove(&self, me: &Process, handle: Handle) -> Option<T> {
        self.peek(me, handle, |_| ())?;
        Some(self.objects.borrow_mut().remove(self.index(handle)).1)
    }

    /// Takes out the object that an argument names, and makes the argument null.
    #[inline]
    pub(crate) fn free(&self, me: &Process, handle: Out<Handle>) -> Result<T> {
        let object = self.remove(me, handle.get()).ok_or_else(|| self.kind.bad_handle(handle.argument()))?;
        handle.set(self.kind.null());
        Ok(object)
    }

    /// Shows `visitor` every rank's objects, each with its owner.
    pub(crate) fn survey(&self, _: &Process, mut visitor: impl FnMut(u32, &T)) {
        self.objects.borrow().iter().for_each(|(_, (owner, object))| visitor(*owner, object));
    }
}
