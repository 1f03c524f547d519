//! Moving data between buffers of any layout.

use std::ptr;

use super::{Buffer, Storage};

/// Between two scattered layouts, data goes through this many bytes at a time, so it stays in cache.
const STAGE: u64 = 32 << 10;

impl Buffer {
    /// Copies as much of the data of `source` as fits, and returns the bytes copied.
    #[inline]
    pub fn copy_from(&self, source: &Buffer) -> u64 {
        let bytes = self.bytes().min(source.bytes());
        if bytes == 0 || self.is_phantom() || source.is_phantom() {
            return bytes;
        }
        // SAFETY: each run was located for `bytes`, which both buffers hold.
        unsafe {
            match (self.run(bytes), source.run(bytes)) {
                (Some(to), Some(from)) => ptr::copy(from, to, bytes as usize),
                (Some(to), None) => source.stream::<false>(0, to, bytes),
                (None, Some(from)) => self.stream::<true>(0, from, bytes),
                (None, None) => self.copy_staged(source, bytes),
            }
        }
        bytes
    }

    fn copy_staged(&self, source: &Buffer, bytes: u64) {
        let storage = Storage::new(bytes.min(STAGE));
        for start in (0..bytes).step_by(STAGE as usize) {
            let length = STAGE.min(bytes - start);
            let stage = storage.locate(0, length as usize);
            // SAFETY: the stage was located for `length` bytes.
            unsafe {
                source.stream::<false>(start, stage, length);
                self.stream::<true>(start, stage, length);
            }
        }
    }

    /// Packs the data from byte `start` on into `packed`, until either ends.
    pub fn read(&self, start: u64, packed: &mut [u8]) {
        // SAFETY: the slice is writable for its length.
        unsafe { self.stream::<false>(start, packed.as_mut_ptr(), packed.len() as u64) }
    }

    /// Unpacks `packed` into the data from byte `start` on, until either ends.
    pub fn write(&self, start: u64, packed: &[u8]) {
        // SAFETY: the slice is readable for its length, and an inward stream only reads it.
        unsafe { self.stream::<true>(start, packed.as_ptr().cast_mut(), packed.len() as u64) }
    }

    /// Moves up to `bytes` of data from byte `start` on, out to `packed` or `INWARD` from it.
    ///
    /// # Safety
    /// `packed` must be valid for `bytes`.
    unsafe fn stream<const INWARD: bool>(&self, start: u64, mut packed: *mut u8, bytes: u64) {
        let end = self.bytes().min(start.saturating_add(bytes));
        if start >= end || self.is_phantom() {
            return;
        }
        let mut transfer = |place: *mut u8, length: u64, repeat: u64, stride: i64| {
            let (length, stride) = (length as usize, stride as isize);
            // SAFETY: the runs were located, and together they are no longer than `packed`.
            unsafe {
                if INWARD {
                    copy_strided(packed, length as isize, place, stride, length, repeat);
                } else {
                    copy_strided(place, stride, packed, length as isize, length, repeat);
                }
            }
            packed = packed.wrapping_add(length * repeat as usize);
        };
        if let Some(run) = self.run(end) {
            return transfer(run.wrapping_add(start as usize), end - start, 1, 0);
        }
        match self.origin() {
            Some(origin) => self.datatype.for_each_run(start..end, |runs| {
                transfer(origin.wrapping_offset(runs.offset as isize), runs.length, runs.repeat, runs.stride);
            }),
            None => self.datatype.for_each_run(start..end, |runs| {
                runs.offsets().for_each(|at| transfer(self.locate(at, runs.length), runs.length, 1, 0));
            }),
        }
    }
}

/// Copies `repeat` runs of `length` bytes. Common lengths get loops without calls.
///
/// # Safety
/// Every run on both sides must be valid.
#[inline]
unsafe fn copy_strided(
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
    length: usize,
    repeat: u64,
) {
    macro_rules! each {
        ($length:expr) => {
            for index in 0..repeat as isize {
                // SAFETY: the caller vouches for each run.
                unsafe { ptr::copy(from.offset(index * from_stride), to.offset(index * to_stride), $length) }
            }
        };
    }
    match length {
        1 => each!(1),
        2 => each!(2),
        4 => each!(4),
        8 => each!(8),
        12 => each!(12),
        16 => each!(16),
        _ => each!(length),
    }
}
