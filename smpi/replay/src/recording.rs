//! Reads a recording, with one block of each rank in memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use maquette_counters::{Compute, Meters};
use maquette_smpi::Rank;

use crate::format::{Core, Description, Header, LARGEST_BLOCK, MAGIC, START, VERSION};
use crate::{Action, Source};

struct Blocks {
    name: String,
    file: File,
    /// Where the last block ends.
    end: u64,
}

impl Blocks {
    fn damaged(&self, offset: u64) -> anyhow::Error {
        anyhow!("{} is truncated or corrupt at byte {offset}: copy or record it again", self.name)
    }

    /// A block whose checksums are right.
    fn packed(&self, offset: u64) -> Result<(Header, Vec<u8>)> {
        let read = |bytes: &mut [u8], at| {
            self.file.read_exact_at(bytes, at).with_context(|| format!("cannot read {}", self.name))
        };
        let (mut bytes, start) = ([0; Header::SIZE], offset.saturating_add(Header::SIZE as u64));
        ensure!(start <= self.end, self.damaged(offset));
        read(&mut bytes, offset)?;
        let header = Header::from_bytes(bytes)
            .filter(|header| u64::from(header.length) <= self.end - start)
            .filter(|header| header.next == 0 || header.next > offset)
            .ok_or_else(|| self.damaged(offset))?;
        let mut packed = vec![0; header.length as usize];
        read(&mut packed, start)?;
        ensure!(crc32fast::hash(&packed) == header.checksum, self.damaged(offset));
        Ok((header, packed))
    }

    /// The offset of the next block, and this one's contents.
    fn read(&self, offset: u64) -> Result<(u64, Vec<u8>)> {
        let (header, packed) = self.packed(offset)?;
        let sized = lz4_flex::block::uncompressed_size(&packed).ok().filter(|it| it.0 <= LARGEST_BLOCK);
        let contents = sized.and_then(|(size, rest)| lz4_flex::decompress(rest, size).ok());
        Ok((header.next, contents.ok_or_else(|| self.damaged(offset))?))
    }

    /// Checks every block, and gives the offset of the last.
    fn verify(&self) -> Result<u64> {
        let mut offset = START;
        loop {
            let following = offset + (Header::SIZE + self.packed(offset)?.1.len()) as u64;
            if following == self.end {
                return Ok(offset);
            }
            offset = following;
        }
    }
}

#[derive(Default)]
struct Cursor {
    offset: u64,
    next: u64,
    contents: Vec<u8>,
    position: usize,
}

/// A file that `--record` wrote.
pub struct Recording {
    blocks: Blocks,
    description: Description,
    cursors: Vec<Cursor>,
}

impl Recording {
    /// Whether a file begins as a recording does.
    pub fn is_one(path: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok() && start == *MAGIC
    }

    /// Opens a recording, and checks all of it for damage.
    pub fn open(path: &Path) -> Result<Recording> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        ensure!(Recording::is_one(path), "{name} is not a recording: make one with `maquette run --record`");
        let length = file.metadata()?.len();
        let blocks = Blocks { name, file, end: length - 8 };
        ensure!(blocks.end >= START, blocks.damaged(length));
        let (mut version, mut last) = ([0; 4], [0; 8]);
        blocks.file.read_exact_at(&mut version, MAGIC.len() as u64)?;
        blocks.file.read_exact_at(&mut last, blocks.end)?;
        let version = u32::from_le_bytes(version);
        ensure!(
            version == VERSION,
            "{} has format version {version}, and this Maquette reads version {VERSION}: record it again",
            blocks.name
        );
        let offset = blocks.verify()?;
        ensure!(offset == u64::from_le_bytes(last), blocks.damaged(blocks.end));
        let description = postcard::from_bytes::<Description>(&blocks.read(offset)?.1).ok();
        let description =
            description.filter(|it| !it.ranks.is_empty()).ok_or_else(|| blocks.damaged(offset))?;
        let cursors =
            description.ranks.iter().map(|rank| Cursor { next: rank.0, ..Cursor::default() }).collect();
        Ok(Recording { blocks, description, cursors })
    }
}

impl Source for Recording {
    fn ranks(&self) -> u32 {
        self.cursors.len() as u32
    }

    fn next(&mut self, rank: u32) -> Result<Option<Action>> {
        let cursor = &mut self.cursors[rank as usize];
        if cursor.position == cursor.contents.len() {
            if cursor.next == 0 {
                return Ok(None);
            }
            let (next, contents) = self.blocks.read(cursor.next)?;
            *cursor = Cursor { offset: cursor.next, next, contents, position: 0 };
        }
        let (action, rest) = postcard::take_from_bytes(&cursor.contents[cursor.position..])
            .map_err(|_| self.blocks.damaged(cursor.offset))?;
        cursor.position = cursor.contents.len() - rest.len();
        Ok(Some(action))
    }

    fn pace(&self, rank: u32, player: &Rank, meters: &Meters) -> Result<f64> {
        let then = &self.description.ranks[rank as usize].1;
        let now = Core::of(player, meters, self.description.compute);
        ensure!(
            then.model == now.model,
            "{} was counted with other caches or costs than rank {rank} has here, and only the program \
             can tell what they change: run it on this platform",
            self.blocks.name
        );
        Ok(if then.rate == now.rate { 1.0 } else { then.rate / now.rate })
    }

    fn compute(&self) -> Option<Compute> {
        Some(self.description.compute)
    }

    fn assumptions(&self) -> Vec<String> {
        let dependences = self.description.dependences.iter();
        dependences
            .map(|it| format!("it is exact only for the recorded timing: {}", it.assumption()))
            .collect()
    }

    fn reads_clock(&self) -> bool {
        self.description.reads_clock
    }
}
