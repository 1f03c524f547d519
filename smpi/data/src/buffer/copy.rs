//! Moving data between buffers of any layout.

use std::mem::MaybeUninit;
use std::ptr;

use super::{Buffer, Storage};
use crate::Runs;
use crate::x86_64::{can_copy_uncached, copy_uncached};

/// Between two scattered layouts, data goes through this many bytes at a time, so it stays in cache.
const STAGE: u64 = 32 << 10;

/// Below this, waiting for stores to reach memory costs more than it saves.
const SHORTEST_UNCACHED: u64 = 8 << 10;

impl Buffer {
    /// Copies as much of the data of `source` as fits, and returns the bytes copied.
    #[inline]
    pub fn copy_from(&self, source: &Buffer) -> u64 {
        let (ours, theirs) = (self.datatype.shape(), source.datatype.shape());
        let bytes = (self.count * ours.size).min(source.count * theirs.size);
        if bytes == 0 || self.is_phantom() || source.is_phantom() {
        } else if ours.is_dense() && theirs.is_dense() {
            // SAFETY: each was located for `bytes`, which both buffers hold.
            unsafe { ptr::copy(source.locate(0, bytes), self.locate(0, bytes), bytes as usize) };
        } else {
            self.copy_layouts(source, bytes);
        }
        bytes
    }

    #[inline(never)]
    fn copy_layouts(&self, source: &Buffer, bytes: u64) {
        // SAFETY: each run was located for `bytes`, which both buffers hold.
        unsafe {
            match (self.run(bytes), source.run(bytes)) {
                (Some(to), Some(from)) => ptr::copy(from, to, bytes as usize),
                (Some(to), None) => source.stream::<false>(0, to, bytes),
                (None, Some(from)) => self.stream::<true>(0, from, bytes),
                (None, None) => self.copy_staged(source, bytes),
            }
        }
    }

    /// As [`Buffer::copy_from`], for data that will have left the host's caches before anything reads it. Going past
    /// them is twice as fast.
    pub fn copy_past_caches(&self, source: &Buffer) -> u64 {
        let bytes = self.bytes().min(source.bytes());
        if bytes >= SHORTEST_UNCACHED
            && !(self.is_phantom() || source.is_phantom())
            && let (Some(to), Some(from)) = (self.run(bytes), source.run(bytes))
            && to.addr().abs_diff(from.addr()) >= bytes as usize
            && can_copy_uncached()
        {
            // SAFETY: each run was located for `bytes`, they are apart, and the processor can do it.
            unsafe { copy_uncached(from, to, bytes as usize) };
            return bytes;
        }
        self.copy_from(source)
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
    unsafe fn stream<const INWARD: bool>(&self, start: u64, packed: *mut u8, bytes: u64) {
        let end = self.bytes().min(start.saturating_add(bytes));
        if start >= end || self.is_phantom() {
            return;
        }
        let mut stream = Stream::<INWARD>(packed);
        // SAFETY: every run was located, and together they are no longer than `packed`.
        unsafe {
            if let Some(run) = self.run(end) {
                return stream.run(run.wrapping_add(start as usize), end - start);
            }
            let Some(origin) = self.origin() else {
                return self.datatype.for_each_run(start..end, |runs| {
                    runs.offsets().for_each(|at| stream.run(self.locate(at, runs.length), runs.length));
                });
            };
            let place = |offset: i64| origin.wrapping_offset(offset as isize);
            if !self.datatype.try_for_each_piece(start..end, move |at, length| stream.run(place(at), length))
            {
                self.datatype.for_each_run(start..end, |runs| stream.runs(place(runs.offset), runs));
            }
        }
    }
}

/// A position in packed bytes, which runs are copied to, or from if `INWARD`.
#[derive(Clone, Copy)]
struct Stream<const INWARD: bool>(*mut u8);

impl<const INWARD: bool> Stream<INWARD> {
    /// # Safety
    /// Both `place` and the stream must be valid for `length` bytes.
    #[inline(always)]
    unsafe fn run(&mut self, place: *mut u8, length: u64) {
        let ((from, to), length) = (if INWARD { (self.0, place) } else { (place, self.0) }, length as usize);
        // SAFETY: the caller's promise.
        unsafe {
            match length {
                8..=16 => copy_ends::<8>(from, to, length),
                4..8 => copy_ends::<4>(from, to, length),
                17..=32 => copy_ends::<16>(from, to, length),
                2..4 => copy_ends::<2>(from, to, length),
                1 => to.write(from.read()),
                _ => ptr::copy(from, to, length),
            }
        }
        self.0 = self.0.wrapping_add(length);
    }

    /// # Safety
    /// As for [`Stream::run`], for each of the runs from `first` on.
    #[inline]
    unsafe fn runs(&mut self, first: *mut u8, runs: Runs) {
        let mut stream = *self;
        macro_rules! each {
            ($length:expr) => {
                for index in 0..runs.repeat as isize {
                    // SAFETY: the caller's promise.
                    unsafe { stream.run(first.wrapping_offset(index * runs.stride as isize), $length) }
                }
            };
        }
        // A constant length makes a loop of single moves.
        match runs.length {
            4 => each!(4),
            8 => each!(8),
            length => each!(length),
        }
        *self = stream;
    }
}

/// Copies from `N` to `2 * N` bytes without a call, as their first `N` and their last.
///
/// # Safety
/// Both pointers must be valid for `length` bytes.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, length: usize) {
    // SAFETY: both ends lie within `length`. They may hold padding, so they are not read as numbers.
    unsafe {
        let head = from.cast::<MaybeUninit<[u8; N]>>().read();
        let tail = from.add(length - N).cast::<MaybeUninit<[u8; N]>>().read();
        to.cast::<MaybeUninit<[u8; N]>>().write(head);
        to.add(length - N).cast::<MaybeUninit<[u8; N]>>().write(tail);
    }
}

#[test]
fn a_copy_past_the_caches_moves_just_its_bytes_at_any_alignment() {
    let data: Vec<u8> = (0..10_000u32).map(|index| (index % 251 + 1) as u8).collect();
    for (start, length) in (0..70).map(|start| (start, 8192 + 3 * start)) {
        let room = Buffer::from_slice(&[0u8; 10_000]);
        let source = Buffer::from_slice(&data).block(5, length as u64);
        assert_eq!(room.block(start as i64, 9000).copy_past_caches(&source), length as u64);
        let mut expected = vec![0; 10_000];
        expected[start..start + length].copy_from_slice(&data[5..5 + length]);
        assert_eq!(room.to_vec::<u8>(), expected);
    }
}
