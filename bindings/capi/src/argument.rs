//! Arguments as C passes them, and their conversion to checked types.

use std::fmt::Display;

use crate::prelude::*;

/// What an error needs to know of a parameter.
pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    /// The class of error that a bad value is.
    pub(crate) class: ErrorClass,
}

/// An argument that has not been checked.
#[derive(Clone, Copy)]
pub(crate) struct Arg<Raw> {
    pub(crate) value: Raw,
    pub(crate) parameter: &'static Parameter,
}

/// An address in the calling rank.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub(crate) address: usize,
    /// Whether the numbers there have 64 bits rather than 32.
    pub(crate) wide: bool,
}

/// A buffer, a count and a datatype that have not been checked.
#[derive(Clone, Copy)]
pub(crate) struct Data {
    pub(crate) address: Arg<Pointer>,
    pub(crate) count: Arg<i64>,
    pub(crate) datatype: Arg<Handle>,
}

/// A type that an argument can be converted to.
pub(crate) trait FromC<Raw>: Sized {
    /// Checks and converts.
    fn from_c(me: &Process, argument: Arg<Raw>) -> Result<Self>;
}

impl<Raw> Arg<Raw> {
    /// Checks and converts.
    #[inline(always)]
    pub(crate) fn get<T: FromC<Raw>>(self, me: &Process) -> Result<T> {
        T::from_c(me, self)
    }

    /// Another value under the same name, such as an element of an array.
    #[inline]
    pub(crate) fn with<T>(&self, value: T) -> Arg<T> {
        Arg { value, parameter: self.parameter }
    }

    /// An error that reads "invalid argument `name`: `problem`".
    pub(crate) fn invalid(&self, problem: impl Display) -> Error {
        self.invalid_as(self.parameter.class, problem)
    }

    /// The same with a class other than the parameter's own.
    pub(crate) fn invalid_as(&self, class: ErrorClass, problem: impl Display) -> Error {
        invalid(self.parameter.name, class, &problem)
    }
}

#[cold]
fn invalid(name: &str, class: ErrorClass, problem: &dyn Display) -> Error {
    Error::new(class, format!("invalid argument `{name}`: {problem}"))
}

impl Arg<i64> {
    /// Checks a lower bound.
    #[inline]
    pub(crate) fn at_least(self, least: i64) -> Result<Self> {
        if self.value >= least { Ok(self) } else { Err(self.too_small(least)) }
    }

    #[cold]
    fn too_small(self, least: i64) -> Error {
        match least {
            ..=0 => self.invalid(format_args!("it is {}, but must not be negative", self.value)),
            _ => self.invalid(format_args!("it is {}, but must be at least {least}", self.value)),
        }
    }

    /// Checks that it is one of `size` ranks, dimensions or the like.
    #[inline]
    pub(crate) fn below(self, size: u32) -> Result<u32> {
        if (0..i64::from(size)).contains(&self.value) {
            Ok(self.value as u32)
        } else {
            Err(self.not_below(size))
        }
    }

    #[cold]
    fn not_below(self, size: u32) -> Error {
        match size.checked_sub(1) {
            Some(last) => self.invalid(format_args!("it is {}, but must be from 0 to {last}", self.value)),
            None => self.invalid(format_args!("it is {}, but there are none to choose from", self.value)),
        }
    }
}

impl Arg<Pointer> {
    /// Whether it is `MPI_IN_PLACE`.
    #[inline]
    pub(crate) fn is_in_place(&self) -> bool {
        self.value.address == usize::MAX
    }

    /// The address, which must not be null.
    #[inline]
    pub(crate) fn non_null(&self) -> Result<usize> {
        match self.value.address {
            0 => Err(self.invalid_as(ErrorClass::Arg, "it is a null pointer")),
            address => Ok(address),
        }
    }
}

impl Data {
    #[inline(always)]
    pub(crate) fn argument(address: Arg<Pointer>, count: Arg<i64>, datatype: Arg<Handle>) -> Arg<Data> {
        address.with(Data { address, count, datatype })
    }

    /// Checks all three.
    #[inline]
    pub(crate) fn buffer(self, me: &Process) -> Result<Buffer> {
        crate::data::buffer(me, self)
    }

    /// The same, but nothing for `MPI_IN_PLACE`.
    pub(crate) fn unless_in_place(self, me: &Process) -> Result<Option<Buffer>> {
        (!self.address.is_in_place()).then(|| self.buffer(me)).transpose()
    }
}

macro_rules! conversions {
    ($($raw:ty => $checked:ty: |$me:pat_param, $argument:ident| $body:expr;)*) => {$(
        impl FromC<$raw> for $checked {
            #[inline]
            fn from_c($me: &Process, $argument: Arg<$raw>) -> Result<Self> {
                $body
            }
        }
    )*};
}

conversions! {
    i64 => i64: |_, it| Ok(it.value);
    i64 => i32: |_, it| i32::try_from(it.value).map_err(|_| it.invalid(format_args!("{} is too large", it.value)));
    i64 => bool: |_, it| Ok(it.value != 0);
    i64 => u64: |_, it| Ok(it.at_least(0)?.value as u64);
    i64 => usize: |_, it| Ok(it.at_least(0)?.value as usize);
    i64 => u32: |me, it| Ok(it.at_least(0)?.get::<i32>(me)? as u32);
    i64 => Option<i32>: |me, it| (it.value != i64::from(MPI_ANY_TAG)).then(|| it.get(me)).transpose();
    i64 => Option<u32>: |me, it| (it.value != i64::from(MPI_UNDEFINED)).then(|| it.get(me)).transpose();
    Handle => Handle: |_, it| Ok(it.value);
    Pointer => usize: |_, it| Ok(it.value.address);
    Data => Data: |_, it| Ok(it.value);
    Data => Buffer: |me, it| it.value.buffer(me);
}

impl<Raw> FromC<Raw> for Arg<Raw> {
    #[inline(always)]
    fn from_c(_: &Process, argument: Arg<Raw>) -> Result<Self> {
        Ok(argument)
    }
}
