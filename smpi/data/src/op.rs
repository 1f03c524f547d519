//! Reduction operations (MPI 4.0, section 6.9).
#![allow(unsafe_code)]

mod kernel;
mod number;

use std::fmt;
use std::rc::Rc;

use crate::{Buffer, Datatype, Result, require};

/// Combines `input` into `inout`, in that order. Both have the same count and datatype, and are laid
/// out as it says.
pub type UserFunction = Rc<dyn Fn(&Buffer, &Buffer)>;

/// A way to combine two buffers element by element.
#[derive(Clone)]
pub struct Op(Repr);

#[derive(Clone)]
enum Repr {
    Predefined(Predefined),
    User(Rc<User>),
}

struct User {
    commutative: bool,
    function: UserFunction,
    number: u32,
    /// Whether the function is called for buffers without data too.
    takes_phantoms: bool,
}

macro_rules! predefined {
    ($($constant:ident $variant:ident;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        enum Predefined {
            $($variant,)*
        }

        impl Op {
            $(
                #[doc = concat!("`MPI_", stringify!($constant), "`.")]
                pub const $constant: Op = Op(Repr::Predefined(Predefined::$variant));
            )*

            /// The name of the C constant, or words that stand for any user's operation.
            pub fn name(&self) -> &'static str {
                match self.0 {
                    $(Repr::Predefined(Predefined::$variant) => concat!("MPI_", stringify!($constant)),)*
                    Repr::User(_) => "a user-defined operation",
                }
            }
        }
    };
}

predefined! {
    MAX Max;
    MIN Min;
    SUM Sum;
    PROD Prod;
    LAND LogicalAnd;
    BAND BitAnd;
    LOR LogicalOr;
    BOR BitOr;
    LXOR LogicalXor;
    BXOR BitXor;
    MINLOC MinLoc;
    MAXLOC MaxLoc;
    REPLACE Replace;
    NO_OP NoOp;
}

impl Op {
    /// An associative operation of the user's.
    pub fn user(commutative: bool, function: UserFunction) -> Op {
        Op::numbered(0, commutative, function)
    }

    /// The same, with a number that stands for its code on every rank.
    pub fn numbered(number: u32, commutative: bool, function: UserFunction) -> Op {
        Op(Repr::User(Rc::new(User { commutative, function, number, takes_phantoms: false })))
    }

    /// One that stands in for the user's on buffers without data.
    pub fn stand_in(commutative: bool, function: UserFunction) -> Op {
        Op(Repr::User(Rc::new(User { commutative, function, number: 0, takes_phantoms: true })))
    }

    /// Its number, if it is the user's.
    pub fn number(&self) -> Option<u32> {
        if let Repr::User(user) = &self.0 { Some(user.number) } else { None }
    }

    /// Whether the operands may be swapped.
    pub fn is_commutative(&self) -> bool {
        match &self.0 {
            Repr::Predefined(op) => !matches!(op, Predefined::Replace | Predefined::NoOp),
            Repr::User(user) => user.commutative,
        }
    }

    /// Whether MPI defines it.
    pub fn is_predefined(&self) -> bool {
        matches!(self.0, Repr::Predefined(_))
    }

    /// Fails unless a reduction can apply this operation to `datatype`.
    pub fn check(&self, datatype: &Datatype) -> Result<()> {
        let Repr::Predefined(op) = self.0 else { return Ok(()) };
        require!(self.is_commutative(), Op, "{self} is only for one-sided accumulation");
        let defined = datatype.shape().uniform.map(|named| kernel::find(op, named).is_some());
        require!(
            defined.unwrap_or(datatype.size() == 0),
            Op,
            "{self} is not defined on {datatype}; choose another datatype or use MPI_Op_create"
        );
        Ok(())
    }

    /// Sets each element of `inout` to `input op inout`, as far as the shorter buffer goes.
    ///
    /// # Panics
    /// If the operation is not defined on the datatype of `inout`, which [`Op::check`] tells.
    pub fn apply(&self, input: &Buffer, inout: &Buffer) {
        let bytes = input.bytes().min(inout.bytes());
        match &self.0 {
            _ if bytes == 0 => {}
            Repr::User(user) if user.takes_phantoms => (user.function)(input, inout),
            _ if input.is_phantom() || inout.is_phantom() => {}
            Repr::Predefined(Predefined::NoOp) => {}
            Repr::Predefined(Predefined::Replace) => drop(inout.copy_from(input)),
            Repr::Predefined(op) => match (input.run(bytes), inout.run(bytes)) {
                (Some(from), Some(to)) => {
                    let kernel = inout.datatype().shape().uniform.and_then(|named| kernel::find(*op, named));
                    // SAFETY: both runs were located for `bytes`.
                    unsafe { kernel.expect("the operation was checked")(from, to, bytes as usize) }
                }
                (None, _) => self.apply(&input.snapshot(), inout),
                (_, None) => through(inout.snapshot(), inout, |packed| self.apply(input, packed)),
            },
            Repr::User(user) => user.apply(input, &inout.block(0, bytes / inout.datatype().size())),
        }
    }
}

impl User {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        let lay_out = |buffer: &Buffer| {
            let copy = Buffer::laid_out(inout.count(), inout.datatype());
            copy.copy_from(buffer);
            copy
        };
        let usable = input.is_laid_out() && input.datatype() == inout.datatype();
        let input = if usable { input.block(0, inout.count()) } else { lay_out(input) };
        if inout.is_laid_out() {
            (self.function)(&input, inout);
        } else {
            through(lay_out(inout), inout, |copy| (self.function)(&input, copy));
        }
    }
}

/// Changes `original` by way of a copy in a handier layout.
fn through(copy: Buffer, original: &Buffer, change: impl FnOnce(&Buffer)) {
    change(&copy);
    original.copy_from(&copy);
}

impl PartialEq for Op {
    fn eq(&self, other: &Op) -> bool {
        match (&self.0, &other.0) {
            (Repr::Predefined(ours), Repr::Predefined(theirs)) => ours == theirs,
            (Repr::User(ours), Repr::User(theirs)) => Rc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
