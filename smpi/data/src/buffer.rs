//! Typed memory to send from and receive into.
#![allow(unsafe_code)]

mod copy;
mod storage;

use std::fmt;

use storage::Storage;

use crate::Datatype;

/// Tells where a rank's memory is at the moment: its globals move while another rank runs.
pub trait AddressSpace {
    /// The place of the `len` bytes that rank `owner` knows by `address`. It holds until a rank next runs.
    fn locate(&self, owner: u32, address: usize, len: usize) -> *mut u8;
    /// Whether those bytes are all still side by side. A datatype may span variables that move apart.
    fn is_together(&self, owner: u32, address: usize, len: usize) -> bool;
}

/// A Rust type that can be sent.
pub trait Element: bytemuck::Pod {
    /// A datatype whose size and extent are those of `Self`.
    fn datatype() -> Datatype;
}

macro_rules! elements {
    ($($rust:ty => $datatype:ident),*) => {$(
        impl Element for $rust {
            #[inline]
            fn datatype() -> Datatype {
                Datatype::$datatype
            }
        }
    )*};
}

elements!(
    i8 => INT8_T, i16 => INT16_T, i32 => INT32_T, i64 => INT64_T, isize => INT64_T, u8 => UINT8_T,
    u16 => UINT16_T, u32 => UINT32_T, u64 => UINT64_T, usize => UINT64_T, f32 => FLOAT, f64 => DOUBLE
);

#[derive(Clone)]
enum Memory {
    Foreign {
        space: &'static dyn AddressSpace,
        owner: u32,
    },
    /// Laid out as the datatype says.
    Owned(Storage),
    /// The data alone, without the datatype's gaps.
    Packed(Storage),
    Phantom,
}

/// A number of elements of a datatype, somewhere in memory. Clones and blocks share that memory.
#[derive(Clone)]
pub struct Buffer {
    memory: Memory,
    /// An address if the memory is foreign, and otherwise an offset into it.
    address: usize,
    count: u64,
    datatype: Datatype,
}

impl Buffer {
    /// Memory of the program that runs as rank `owner`.
    ///
    /// # Safety
    /// Whenever this buffer or one made from it is read or written, `space` must locate the bytes
    /// concerned in valid memory to which no Rust reference exists.
    #[inline]
    pub unsafe fn foreign(
        space: &'static dyn AddressSpace,
        owner: u32,
        address: usize,
        count: u64,
        datatype: Datatype,
    ) -> Buffer {
        Buffer { memory: Memory::Foreign { space, owner }, address, count, datatype }
    }

    /// Room for `count` elements, with arbitrary contents. It is packed: elements are their size apart.
    #[inline]
    pub fn scratch(count: u64, datatype: &Datatype) -> Buffer {
        let memory = Memory::Packed(Storage::new(count * datatype.size()));
        Buffer { memory, address: 0, count, datatype: datatype.clone() }
    }

    /// Room for `count` elements laid out as the datatype says, with arbitrary contents.
    pub fn laid_out(count: u64, datatype: &Datatype) -> Buffer {
        let span = datatype.span(count);
        // Elements keep the alignment that they have relative to their address.
        let start = span.start & !15;
        let memory = Memory::Owned(Storage::new(span.end.abs_diff(start)));
        Buffer { memory, address: start.wrapping_neg() as usize, count, datatype: datatype.clone() }
    }

    /// A copy of `values`.
    pub fn from_slice<T: Element>(values: &[T]) -> Buffer {
        let buffer = Buffer::laid_out(values.len() as u64, &T::datatype());
        buffer.write(0, bytemuck::cast_slice(values));
        buffer
    }

    /// A buffer that holds `values`.
    pub fn from_vec<T: Element>(values: Vec<T>) -> Buffer {
        Buffer::from_slice(&values)
    }

    /// The data, read as values of `T`.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.bytes() as usize / size_of::<T>()];
        self.read(0, bytemuck::cast_slice_mut(&mut values));
        values
    }

    /// No data.
    #[inline]
    pub const fn empty() -> Buffer {
        Buffer::phantom(0)
    }

    /// A size without data: copies from it and to it do nothing.
    #[inline]
    pub const fn phantom(bytes: u64) -> Buffer {
        Buffer { memory: Memory::Phantom, address: 0, count: bytes, datatype: Datatype::BYTE }
    }

    /// Whether it has only a size.
    #[inline]
    pub fn is_phantom(&self) -> bool {
        matches!(self.memory, Memory::Phantom)
    }

    /// The bytes of data.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.count * self.datatype.size()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The type of the elements.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The contiguous pieces that the data makes, unless it is one. A predefined datatype's padding is no gap.
    #[inline]
    pub fn scattered_runs(&self) -> Option<u64> {
        let shape = self.datatype.shape();
        let is_whole = self.datatype.is_predefined() || self.is_packed() || shape.is_run(self.count);
        (!is_whole && self.bytes() > 0).then(|| self.count * if shape.contiguous { 1 } else { shape.runs })
    }

    /// `count` elements from index `first`, which may lie beyond this buffer's own count.
    #[inline]
    pub fn block(&self, first: i64, count: u64) -> Buffer {
        let pitch = if self.is_packed() { self.datatype.size() as i64 } else { self.datatype.extent() };
        self.at(first.wrapping_mul(pitch), count, self.datatype.clone())
    }

    /// Other elements in the same memory, `offset` bytes further on. They are packed if these are.
    #[inline]
    pub fn at(&self, offset: i64, count: u64, datatype: Datatype) -> Buffer {
        Buffer {
            memory: self.memory.clone(),
            address: self.address.wrapping_add(offset as usize),
            count,
            datatype,
        }
    }

    /// Scratch room for `count` elements of this buffer's type; a phantom if this is one.
    #[inline]
    pub fn scratch_like(&self, count: u64) -> Buffer {
        if self.is_phantom() { self.block(0, count) } else { Buffer::scratch(count, &self.datatype) }
    }

    /// A packed copy of the data as it is now.
    #[inline]
    pub fn snapshot(&self) -> Buffer {
        if self.count == 0 || self.is_phantom() {
            return Buffer::empty().at(0, self.count, self.datatype.clone());
        }
        let copy = self.scratch_like(self.count);
        copy.copy_from(self);
        copy
    }

    /// Whether the type signatures agree, as far as the shorter buffer goes.
    #[inline]
    pub fn accepts(&self, sent: &Buffer) -> bool {
        self.datatype == sent.datatype
            || self.datatype.matches(&sent.datatype, self.bytes().min(sent.bytes()))
    }

    /// Whether it is plain that two buffers of one rank share no byte.
    #[inline]
    pub fn is_apart_from(&self, other: &Buffer) -> bool {
        match (&self.memory, &other.memory) {
            (Memory::Foreign { .. }, Memory::Foreign { .. }) => {}
            (Memory::Owned(ours) | Memory::Packed(ours), Memory::Owned(theirs) | Memory::Packed(theirs))
                if ours.is(theirs) => {}
            _ => return true,
        }
        self.datatype.shape().is_dense()
            && other.datatype.shape().is_dense()
            && other.address.wrapping_sub(self.address) as u64 >= self.bytes()
            && self.address.wrapping_sub(other.address) as u64 >= other.bytes()
    }

    /// The address of the first element at the moment, for a C function that knows the datatype.
    /// Such a function needs a buffer that is not packed, as user operations are given.
    pub fn as_ptr(&self) -> *mut u8 {
        let span = self.datatype.span(self.count);
        self.locate(span.start, span.end.abs_diff(span.start)).wrapping_offset(-span.start as isize)
    }

    #[inline]
    fn is_packed(&self) -> bool {
        matches!(self.memory, Memory::Packed(_))
    }

    /// Whether the elements are where the datatype says.
    pub(crate) fn is_laid_out(&self) -> bool {
        let shape = self.datatype.shape();
        !self.is_packed() || (shape.is_run(self.count) && shape.true_lower == 0)
    }

    /// The place of `length` bytes at `offset` from the first element; null for a phantom.
    #[inline]
    fn locate(&self, offset: i64, length: u64) -> *mut u8 {
        let address = self.address.wrapping_add(offset as usize);
        match &self.memory {
            Memory::Foreign { space, owner } => space.locate(*owner, address, length as usize),
            Memory::Owned(storage) | Memory::Packed(storage) => storage.locate(address, length as usize),
            Memory::Phantom => std::ptr::null_mut(),
        }
    }

    /// The place of the first element, if all the data is where the datatype says relative to it.
    fn origin(&self) -> Option<*mut u8> {
        if let Memory::Foreign { space, owner } = self.memory {
            let span = self.datatype.span(self.count);
            let (start, length) =
                (self.address.wrapping_add(span.start as usize), span.end.abs_diff(span.start));
            if !space.is_together(owner, start, length as usize) {
                return None;
            }
        }
        Some(self.as_ptr())
    }

    /// The place of the first `bytes` of data, if the data is one run.
    #[inline]
    pub(crate) fn run(&self, bytes: u64) -> Option<*mut u8> {
        if self.is_packed() {
            return Some(self.locate(0, bytes));
        }
        let shape = self.datatype.shape();
        shape.is_run(self.count).then(|| self.locate(shape.true_lower, bytes))
    }
}

impl Default for Buffer {
    fn default() -> Buffer {
        Buffer::empty()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} x {}", self.count, self.datatype)
    }
}
