//! The loops of the predefined operations, over packed data. The compiler vectorises them.
//!
//! As in MPICH, a few pairs that the standard leaves undefined work too: arithmetic on `MPI_CHAR`,
//! and logical operations on floating-point numbers and Fortran integers.

use std::ops::{BitAnd, BitOr, BitXor};

use super::Predefined;
use super::number::{Extended, Half, Number, Quad};
use crate::datatype::{Kind, Named, Scalar};

/// Combines the given number of bytes of input into as many of inout. Neither need be aligned.
pub(super) type Kernel = unsafe fn(*const u8, *mut u8, usize);

/// A kernel from what it does to one pair of elements.
macro_rules! kernel {
    ($element:ty, $combine:expr) => {
        // SAFETY: the caller of a kernel vouches for the bytes, and any bytes make a number.
        Some(|input, inout, bytes| unsafe { combine::<$element>(input, inout, bytes, $combine) })
    };
}

/// # Safety
/// Both pointers must be valid for `bytes`, and any bytes must make a `T`.
#[inline]
unsafe fn combine<T: Copy>(input: *const u8, inout: *mut u8, bytes: usize, combine: impl Fn(T, T) -> T) {
    let (input, inout) = (input.cast::<T>(), inout.cast::<T>());
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the element lies within `bytes`.
        unsafe {
            let (from, to) = (input.add(index), inout.add(index));
            to.write_unaligned(combine(from.read_unaligned(), to.read_unaligned()));
        }
    }
}

/// The kernel for `op` on `named`, if it is defined.
pub(super) fn find(op: Predefined, named: Named) -> Option<Kernel> {
    match named.kind() {
        Kind::Integer(scalar) | Kind::Real(scalar) => match scalar {
            Scalar::I8 => integer::<i8>(op),
            Scalar::I16 => integer::<i16>(op),
            Scalar::I32 => integer::<i32>(op),
            Scalar::I64 => integer::<i64>(op),
            Scalar::U8 => integer::<u8>(op),
            Scalar::U16 => integer::<u16>(op),
            Scalar::U32 => integer::<u32>(op),
            Scalar::U64 => integer::<u64>(op),
            Scalar::F16 => real::<Half>(op),
            Scalar::F32 => real::<f32>(op),
            Scalar::F64 => real::<f64>(op),
            Scalar::Extended => real::<Extended>(op),
            Scalar::Quad => real::<Quad>(op),
        },
        Kind::Complex(Scalar::F32) => complex::<f32>(op),
        Kind::Complex(Scalar::F64) => complex::<f64>(op),
        Kind::Complex(Scalar::Extended) => complex::<Extended>(op),
        Kind::Complex(_) => complex::<Quad>(op),
        Kind::Logical(Scalar::U8) => logical::<u8>(op),
        Kind::Logical(_) => logical::<i32>(op),
        Kind::Untyped if named == Named::BYTE => bitwise::<u8>(op),
        Kind::Untyped | Kind::Marker => None,
        Kind::Pair(value, _) => match value {
            Named::SHORT => located::<i16, i32>(op),
            Named::LONG => located::<i64, i32>(op),
            Named::FLOAT => located::<f32, i32>(op),
            Named::DOUBLE => located::<f64, i32>(op),
            Named::LONG_DOUBLE => located::<Extended, i32>(op),
            Named::REAL => located::<f32, f32>(op),
            Named::DOUBLE_PRECISION => located::<f64, f64>(op),
            _ => located::<i32, i32>(op),
        },
    }
}

trait Bits: Number + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> {}
impl<T: Number + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits for T {}

fn integer<T: Bits>(op: Predefined) -> Option<Kernel> {
    real::<T>(op).or_else(|| bitwise::<T>(op))
}

fn real<T: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Predefined::Max => kernel!(T, |a, b| if b > a { b } else { a }),
        Predefined::Min => kernel!(T, |a, b| if b > a { a } else { b }),
        Predefined::Sum => kernel!(T, T::plus),
        Predefined::Prod => kernel!(T, T::times),
        _ => logical::<T>(op),
    }
}

fn logical<T: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Predefined::LogicalAnd => kernel!(T, |a, b| T::from_truth(a.is_true() & b.is_true())),
        Predefined::LogicalOr => kernel!(T, |a, b| T::from_truth(a.is_true() | b.is_true())),
        Predefined::LogicalXor => kernel!(T, |a, b| T::from_truth(a.is_true() ^ b.is_true())),
        _ => None,
    }
}

fn bitwise<T: Bits>(op: Predefined) -> Option<Kernel> {
    match op {
        Predefined::BitAnd => kernel!(T, T::bitand),
        Predefined::BitOr => kernel!(T, T::bitor),
        Predefined::BitXor => kernel!(T, T::bitxor),
        _ => None,
    }
}

fn complex<T: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Predefined::Sum => kernel!([T; 2], |[a, b], [c, d]| [a.plus(c), b.plus(d)]),
        Predefined::Prod => {
            kernel!([T; 2], |[a, b], [c, d]| [a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c))])
        }
        _ => None,
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Located<V, I>(V, I);

/// `candidate` if its value is better, or is equal at a lower index; otherwise `holder`.
fn best<V: Number, I: Number>(
    candidate: Located<V, I>,
    holder: Located<V, I>,
    better: bool,
) -> Located<V, I> {
    if better || ({ candidate.0 } == { holder.0 } && { candidate.1 } < { holder.1 }) {
        candidate
    } else {
        holder
    }
}

fn located<V: Number, I: Number>(op: Predefined) -> Option<Kernel> {
    match op {
        Predefined::MinLoc => kernel!(Located<V, I>, |a, b| best(a, b, { a.0 } < { b.0 })),
        Predefined::MaxLoc => kernel!(Located<V, I>, |a, b| best(a, b, { a.0 } > { b.0 })),
        _ => None,
    }
}
