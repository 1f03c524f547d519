//! Where one event is encoded.
//!
//! `prost` writes a byte at a time. Into a `Vec`, each byte may have to grow it, and an event takes
//! twice the instructions that it takes here.

#![allow(unsafe_code, reason = "`BufMut` is an unsafe trait")]

use prost::bytes::BufMut;
use prost::bytes::buf::UninitSlice;

/// Room for 255 bytes. An event has no text, and at most 20 fields of 12 bytes.
pub(super) struct Room {
    bytes: [u8; 256],
    length: u8,
}

impl Room {
    pub(super) const EMPTY: Room = Room { bytes: [0; 256], length: 0 };

    /// Gives what has been written, and starts again.
    #[inline]
    pub(super) fn take(&mut self) -> &[u8] {
        &self.bytes[..std::mem::take(&mut self.length).into()]
    }
}

// SAFETY: all its bytes are initialised, and `length` is one of their positions whatever it holds.
unsafe impl BufMut for Room {
    fn remaining_mut(&self) -> usize {
        (u8::MAX - self.length).into()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        self.length += count as u8;
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        (&mut self.bytes[self.length.into()..u8::MAX.into()]).into()
    }

    #[inline(always)]
    fn put_u8(&mut self, byte: u8) {
        let length = self.length;
        (self.bytes[usize::from(length)], self.length) = (byte, length + 1);
    }

    #[inline(always)]
    fn put_slice(&mut self, bytes: &[u8]) {
        self.bytes[self.length.into()..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len() as u8;
    }
}
