//! Writes each rank's actions as a chain of blocks.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use postcard::ser_flavors::Flavor;

use crate::Action;
use crate::format::{Header, MAGIC, START, VERSION};

/// What the blocks of all ranks may take together, while each is between the next two sizes.
const BUFFERS: usize = 8 << 20;
const BLOCK_SIZES: (usize, usize) = (256, 32 << 10);

#[derive(Default)]
struct Chain {
    pending: Vec<u8>,
    first: u64,
    last: Option<(u64, Header)>,
}

struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    /// Nearly all pieces are a byte or two, for which a call to copy them costs more.
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        bytes.iter().try_for_each(|&byte| self.try_push(byte))
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(super) struct Writer {
    file: File,
    end: u64,
    block_size: usize,
    chains: Vec<Chain>,
    /// The first failure, after which nothing is written.
    error: Option<io::Error>,
}

impl Writer {
    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub(super) fn new(file: File) -> Writer {
        let error = file.write_all_at(&[&MAGIC[..], &VERSION.to_le_bytes()].concat(), 0).err();
        Writer { file, end: START, block_size: 0, chains: Vec::new(), error }
    }

    pub(super) fn begin(&mut self, ranks: usize) {
        self.block_size = (BUFFERS / ranks).clamp(BLOCK_SIZES.0, BLOCK_SIZES.1);
        self.chains.resize_with(ranks, Chain::default);
    }

    /// Adds a rank's next action, and gives its bytes.
    #[inline]
    pub(super) fn add(&mut self, rank: u32, action: &Action) -> &[u8] {
        if self.chains[rank as usize].pending.len() >= self.block_size {
            self.flush(rank as usize);
        }
        let pending = &mut self.chains[rank as usize].pending;
        let start = pending.len();
        postcard::serialize_with_flavor(action, Append(pending)).expect("actions can be written to memory");
        &pending[start..]
    }

    fn write(&mut self, bytes: &[u8], offset: u64) {
        if self.error.is_none() {
            self.error = self.file.write_all_at(bytes, offset).err();
        }
    }

    fn append(&mut self, contents: &[u8]) -> (u64, Header) {
        let packed = lz4_flex::compress_prepend_size(contents);
        let header = Header { next: 0, length: packed.len() as u32, checksum: crc32fast::hash(&packed) };
        let offset = self.end;
        self.write(&[&header.to_bytes()[..], &packed].concat(), offset);
        self.end += (Header::SIZE + packed.len()) as u64;
        (offset, header)
    }

    #[cold]
    fn flush(&mut self, rank: usize) {
        let mut pending = std::mem::take(&mut self.chains[rank].pending);
        if pending.is_empty() {
            return;
        }
        let block = self.append(&pending);
        pending.clear();
        let chain = &mut self.chains[rank];
        chain.pending = pending;
        match chain.last.replace(block) {
            Some((offset, header)) => self.write(&Header { next: block.0, ..header }.to_bytes(), offset),
            None => chain.first = block.0,
        }
    }

    /// Writes what is pending, and gives each rank's first block.
    pub(super) fn close_chains(&mut self) -> Vec<u64> {
        (0..self.chains.len()).for_each(|rank| self.flush(rank));
        self.chains.iter().map(|chain| chain.first).collect()
    }

    /// Completes the file with its last block.
    pub(super) fn finish(&mut self, description: &[u8]) -> io::Result<()> {
        let (offset, _) = self.append(description);
        self.write(&offset.to_le_bytes(), self.end);
        self.error.take().map_or(Ok(()), Err)
    }
}
