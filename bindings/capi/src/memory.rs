//! The numbers, arrays and strings that a call's arguments point to.
//!
//! We check for null. That any other address is what the standard requires is the program's promise,
//! and each `unsafe` block here rests on it.

use std::ffi::CStr;
use std::marker::PhantomData;

use crate::prelude::*;

/// What C keeps in an integer of 32 or 64 bits.
pub(crate) trait Scalar: Copy {
    /// The form in which it is checked.
    type Raw: Scalar;
    fn from_bits(bits: i64) -> Self;
    fn to_bits(self) -> i64;
}

macro_rules! scalars {
    ($($type:ty => $raw:ty: $from:expr, $to:expr;)*) => {$(
        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast, reason = "one form for all")]
        impl Scalar for $type {
            type Raw = $raw;
            #[inline]
            fn from_bits(bits: i64) -> Self { $from(bits) }
            #[inline]
            fn to_bits(self) -> i64 { $to(self) }
        }
    )*};
    ($($type:ty),*) => { scalars! { $($type => i64: |bits| bits as $type, |it| it as i64;)* } };
}

scalars!(i32, u32, i64, u64, usize);
scalars! {
    bool => i64: |bits| bits != 0, i64::from;
    Handle => Handle: |bits| Handle(bits as i32), |it: Handle| i64::from(it.0);
}

/// A number or a handle that the call sets, and may read first. It is not null.
#[derive(Clone, Copy)]
pub(crate) struct Out<T> {
    at: Arg<Pointer>,
    of: PhantomData<T>,
}

impl<T: Scalar> Out<T> {
    #[inline]
    pub(crate) fn get(self) -> T {
        T::from_bits(self.bits())
    }

    #[inline]
    fn bits(self) -> i64 {
        let Pointer { address, wide } = self.at.value;
        // SAFETY: see the module's note.
        unsafe {
            if wide {
                (address as *const i64).read_unaligned()
            } else {
                (address as *const i32).read_unaligned().into()
            }
        }
    }

    /// The present value, to be checked like any other argument.
    #[inline]
    pub(crate) fn argument(self) -> Arg<T::Raw> {
        self.at.with(T::Raw::from_bits(self.bits()))
    }

    /// Sets it, to `MPI_UNDEFINED` if it is an `int` and the value does not fit.
    #[inline]
    pub(crate) fn set(self, value: T) {
        let (Pointer { address, wide }, bits) = (self.at.value, value.to_bits());
        // SAFETY: see the module's note.
        unsafe {
            if wide {
                (address as *mut i64).write_unaligned(bits);
            } else {
                (address as *mut i32).write_unaligned(i32::try_from(bits).unwrap_or(MPI_UNDEFINED));
            }
        }
    }

    /// Sets it as a call's last step.
    #[inline]
    pub(crate) fn answer(self, value: T) -> Result<()> {
        self.set(value);
        Ok(())
    }
}

impl<T> FromC<Pointer> for Out<T> {
    #[inline]
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        at.non_null().map(|_| Out { at, of: PhantomData })
    }
}

/// An array whose length other arguments give. It may be null as long as no element is needed.
#[derive(Clone, Copy)]
pub(crate) struct Array<T> {
    pub(crate) at: Arg<Pointer>,
    of: PhantomData<T>,
}

impl<T: Scalar> Array<T> {
    /// Its first `length` elements.
    #[inline]
    pub(crate) fn elements(self, length: usize) -> Result<impl ExactSizeIterator<Item = Out<T>> + Clone> {
        if length > 0 {
            self.at.non_null()?;
        }
        Ok((0..length).map(move |index| self.place(index)))
    }

    pub(crate) fn element(self, index: usize) -> Result<Out<T>> {
        self.at.non_null().map(|_| self.place(index))
    }

    #[inline]
    fn place(self, index: usize) -> Out<T> {
        let Pointer { address, wide } = self.at.value;
        let address = address + index * if wide { 8 } else { 4 };
        Out { at: self.at.with(Pointer { address, wide }), of: PhantomData }
    }

    /// Copies its first `length` elements.
    pub(crate) fn read(self, length: usize) -> Result<Vec<T>> {
        Ok(self.elements(length)?.map(Out::get).collect())
    }

    /// Converts its first `length` elements, each checked like an argument.
    pub(crate) fn check<U: FromC<T::Raw>>(self, me: &Process, length: usize) -> Result<Vec<U>> {
        self.elements(length)?.map(|element| element.argument().get(me)).collect()
    }

    /// Sets its first elements.
    pub(crate) fn write(
        self,
        values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let values = values.into_iter();
        self.elements(values.len())?.zip(values).for_each(|(element, value)| element.set(value));
        Ok(())
    }
}

impl<T> FromC<Pointer> for Array<T> {
    #[inline]
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        Ok(Array { at, of: PhantomData })
    }
}

/// A string's bytes, which need not be UTF-8.
impl FromC<Pointer> for Vec<u8> {
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        // SAFETY: see the module's note.
        Ok(unsafe { CStr::from_ptr(at.non_null()? as *const _) }.to_bytes().to_vec())
    }
}

impl FromC<Pointer> for String {
    fn from_c(me: &Process, at: Arg<Pointer>) -> Result<Self> {
        Ok(String::from_utf8_lossy(&at.get::<Vec<u8>>(me)?).into_owned())
    }
}

/// Room for a string. It is not null.
#[derive(Clone, Copy)]
pub(crate) struct TextOut(usize);

impl TextOut {
    /// Writes as much as fits in `room` bytes along with the terminator, and returns how much that is.
    pub(crate) fn set(self, text: impl AsRef<[u8]>, room: usize) -> usize {
        let (text, target) = (text.as_ref(), self.0 as *mut u8);
        let Some(length) = room.checked_sub(1).map(|most| most.min(text.len())) else { return 0 };
        // SAFETY: see the module's note.
        unsafe {
            target.copy_from(text.as_ptr(), length);
            target.add(length).write(0);
        }
        length
    }
}

impl FromC<Pointer> for TextOut {
    fn from_c(_: &Process, at: Arg<Pointer>) -> Result<Self> {
        at.non_null().map(TextOut)
    }
}
