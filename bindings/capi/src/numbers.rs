//! Between the ABI's numbers and what they stand for. The pairs are generated from the table of constants.

use maquette_smpi::{Combiner, Named};

use crate::prelude::*;

macro_rules! datatypes {
    ($($named:ident = $handle:ident,)*) => {
        /// The predefined datatype that a handle names, if it names one.
        #[inline]
        pub(crate) fn predefined_datatype(handle: Handle) -> Option<Datatype> {
            /// Few handles share their lowest byte, so that nearly always names the type. The first keeps it.
            static BY_LOW_BYTE: [(Handle, Named); 256] = {
                let mut table = [(MPI_CHAR, Named::CHAR); 256];
                let (all, mut index) = ([$(($handle, Named::$named)),*], Named::ALL.len());
                while index > 0 {
                    index -= 1;
                    table[all[index].0.0 as usize & 0xff] = all[index];
                }
                table
            };
            #[inline(never)]
            fn search(handle: Handle) -> Option<Named> {
                match handle {
                    $($handle => Some(Named::$named),)*
                    _ => None,
                }
            }
            let (known, named) = BY_LOW_BYTE[handle.0 as usize & 0xff];
            if known == handle { Some(named.into()) } else { search(handle).map(Datatype::from) }
        }

        /// The handle by which the program knows a datatype.
        pub(crate) fn datatype_handle(datatype: &Datatype) -> Handle {
            match datatype.named() {
                $(Some(Named::$named) => $handle,)*
                None => Handle(datatype.labelled_handle()),
            }
        }
    };
}

macro_rules! operations {
    ($($op:ident = $handle:ident,)*) => {
        /// The predefined operation that a handle names, if it names one.
        #[inline]
        pub(crate) fn predefined_op(handle: Handle) -> Option<Op> {
            match handle {
                $($handle => Some(Op::$op),)*
                _ => None,
            }
        }
    };
}

macro_rules! classes {
    ($($class:ident = $code:ident,)*) => {
        /// The class that has this code, if one of MPI's does.
        pub(crate) fn error_class(code: i32) -> Option<ErrorClass> {
            match code {
                $($code => Some(ErrorClass::$class),)*
                _ => None,
            }
        }

        /// The code that the program sees.
        pub(crate) fn error_code(error: &Error) -> i32 {
            error.own_code().unwrap_or(match error.class() {
                $(ErrorClass::$class => $code,)*
            })
        }
    };
}

macro_rules! combiners {
    ($($combiner:ident = $number:ident,)*) => {
        pub(crate) fn combiner_number(combiner: Combiner) -> i32 {
            match combiner {
                $(Combiner::$combiner => $number,)*
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/numbers.rs"));

/// An error with any code, such as one that a program's callback returned.
#[cold]
pub(crate) fn error_with_code(code: i32, message: String) -> Error {
    Error::new(error_class(code).unwrap_or(ErrorClass::Other), message).with_own_code(code)
}
