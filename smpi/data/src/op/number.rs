//! Arithmetic on the basic types, including those that Rust lacks.

use std::cmp::Ordering;

use rustc_apfloat::{Float, ieee};

use crate::x86_64::LongDouble;

/// A number for which every bit pattern is a value. Integers wrap, as they do in real MPIs.
pub(super) trait Number: Copy + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn is_true(self) -> bool;
    fn from_truth(truth: bool) -> Self;
}

macro_rules! native {
    ($plus:ident $minus:ident $times:ident: $($number:ty)*) => {$(
        impl Number for $number {
            #[inline]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
            #[inline]
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }
            #[inline]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
            #[inline]
            fn is_true(self) -> bool {
                self != Self::default()
            }
            #[inline]
            fn from_truth(truth: bool) -> Self {
                truth.into()
            }
        }
    )*};
}

use std::ops::{Add, Mul, Sub};
native!(wrapping_add wrapping_sub wrapping_mul: i8 i16 i32 i64 u8 u16 u32 u64);
native!(add sub mul: f32 f64);

macro_rules! emulated {
    ($($name:ident($bits:ty): $format:ty;)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($bits);

        impl $name {
            fn value(self) -> $format {
                // The bits above the format's own are padding.
                <$format>::from_bits(u128::from(self.0) & (u128::MAX >> (128 - <$format>::BITS)))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }

        impl Number for $name {
            fn plus(self, other: Self) -> Self {
                $name((self.value() + other.value()).value.to_bits() as $bits)
            }
            fn minus(self, other: Self) -> Self {
                $name((self.value() - other.value()).value.to_bits() as $bits)
            }
            fn times(self, other: Self) -> Self {
                $name((self.value() * other.value()).value.to_bits() as $bits)
            }
            fn is_true(self) -> bool {
                !self.value().is_zero()
            }
            fn from_truth(truth: bool) -> Self {
                $name(<$format>::from_u128(truth.into()).value.to_bits() as $bits)
            }
        }
    )*};
}

emulated! {
    Half(u16): ieee::Half;
    Extended(u128): LongDouble;
    Quad(u128): ieee::Quad;
}
