//! Reads a recording, with one block of each rank in memory.

mod version_2;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use maquette_counters::{Compute, Machine, Meters};
use maquette_smpi::Rank;

use crate::action::Application;
use crate::format::{
    Core, Description, Header, LARGEST_BLOCK, MAGIC, OLDEST_VERSION, Origin, START, VERSION, assumption,
};
use crate::{Action, Particulars, Source};

/// LZ4 never makes more than this of a byte.
const MOST_EXPANSION: usize = 255;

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
        let most = LARGEST_BLOCK.min(packed.len().saturating_mul(MOST_EXPANSION));
        let sized = lz4_flex::block::uncompressed_size(&packed).ok().filter(|it| it.0 <= most);
        let contents = sized.and_then(|(size, rest)| lz4_flex::decompress(rest, size).ok());
        Ok((header.next, contents.ok_or_else(|| self.damaged(offset))?))
    }

    /// Checks every block, and that chains neither join nor stray. Gives the offsets at which chains
    /// begin. The last block is a chain of its own.
    fn verify(&self) -> Result<Vec<u64>> {
        let (mut offset, mut firsts, mut expected) = (START, Vec::new(), BTreeSet::new());
        while offset < self.end {
            let (header, packed) = self.packed(offset)?;
            if !expected.remove(&offset) {
                firsts.push(offset);
            }
            let following = offset + (Header::SIZE + packed.len()) as u64;
            let is_new = header.next == 0 || expected.insert(header.next);
            ensure!(is_new && expected.first().is_none_or(|&next| next >= following), self.damaged(offset));
            offset = following;
        }
        ensure!(expected.is_empty(), self.damaged(self.end));
        Ok(firsts)
    }
}

/// The last block's contents, if they make sense. `firsts` are the other chains.
fn describe(contents: &[u8], firsts: &[u64]) -> Option<(Description, Particulars, Option<Origin>)> {
    let (description, rest) = postcard::take_from_bytes::<Description>(contents).ok()?;
    let (mut particulars, rest) = postcard::take_from_bytes::<Particulars>(rest).ok()?;
    let mut origin = None;
    if !rest.is_empty() {
        let (known, operators) = postcard::from_bytes::<(Origin, _)>(rest).ok()?;
        (origin, particulars.operators) = (Some(known), operators);
    }
    let mut own: Vec<u64> = description.ranks.iter().map(|rank| rank.0).filter(|&first| first != 0).collect();
    own.sort_unstable();
    let ranks = description.ranks.len();
    let tasks_fit = particulars.tasks.as_ref().is_none_or(|tasks| {
        tasks.workers != Some(0)
            && (1..=ranks).contains(&(tasks.mains as usize))
            && [0, ranks].contains(&tasks.processors.len())
    });
    let has_speed = origin.is_none_or(|origin| (1.0..f64::INFINITY).contains(&origin.speed));
    let is_sound = ranks > 0 && has_speed && description.ranks.iter().all(|rank| rank.1.rate > 0.0);
    (is_sound && own == firsts && tasks_fit && particulars.table.is_whole()).then_some((
        description,
        particulars,
        origin,
    ))
}

#[derive(Clone, Default)]
struct Cursor {
    offset: u64,
    next: u64,
    contents: Rc<Vec<u8>>,
    position: usize,
}

impl Cursor {
    #[inline]
    fn take(&mut self, blocks: &Blocks) -> Result<Option<Action>> {
        while self.position == self.contents.len() {
            if self.next == 0 {
                return Ok(None);
            }
            let (next, contents) = blocks.read(self.next)?;
            *self = Cursor { offset: self.next, next, contents: Rc::new(contents), position: 0 };
        }
        let (action, rest) = postcard::take_from_bytes(&self.contents[self.position..])
            .map_err(|_| blocks.damaged(self.offset))?;
        self.position = self.contents.len() - rest.len();
        Ok(Some(action))
    }

    /// Looks ahead for those of a call. There are none if it never ended.
    fn applications(&self, blocks: &Blocks, wanted: u64) -> Result<Vec<Application>> {
        let mut ahead = self.clone();
        loop {
            match ahead.take(blocks)? {
                Some(Action::Applied { call, applications }) if call == wanted => return Ok(applications),
                Some(_) => {}
                None => return Ok(Vec::new()),
            }
        }
    }
}

/// A file that `--record` wrote.
pub struct Recording {
    blocks: Blocks,
    version: u32,
    description: Description,
    particulars: Particulars,
    origin: Option<Origin>,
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
            (OLDEST_VERSION..=VERSION).contains(&version),
            "{} has format version {version}, and this Maquette reads versions {OLDEST_VERSION} to {VERSION}: \
             {}record it again",
            blocks.name,
            if version > VERSION { "update Maquette, or " } else { "" }
        );
        let (mut firsts, offset) = (blocks.verify()?, u64::from_le_bytes(last));
        ensure!(firsts.pop() == Some(offset), blocks.damaged(blocks.end));
        let (description, particulars, origin) =
            describe(&blocks.read(offset)?.1, &firsts).ok_or_else(|| blocks.damaged(offset))?;
        let cursors =
            description.ranks.iter().map(|rank| Cursor { next: rank.0, ..Cursor::default() }).collect();
        Ok(Recording { blocks, version, description, particulars, origin, cursors })
    }
}

impl Source for Recording {
    fn ranks(&self) -> u32 {
        self.cursors.len() as u32
    }

    fn next(&mut self, rank: u32) -> Result<Option<Action>> {
        let cursor = &mut self.cursors[rank as usize];
        let mut action = cursor.take(&self.blocks)?;
        while let Some(Action::Applied { .. }) = action {
            action = cursor.take(&self.blocks)?;
        }
        match &mut action {
            Some(Action::Operator { call, applications, .. }) => {
                *applications = cursor.applications(&self.blocks, *call)?
            }
            Some(action) if self.version == 2 => version_2::upgrade(action),
            _ => {}
        }
        Ok(action)
    }

    fn has_chores(&self) -> bool {
        self.version > 2 && self.description.compute != Compute::None
    }

    fn pace(&self, rank: u32, player: &Rank, meters: &Meters) -> Result<f64> {
        let then = &self.description.ranks[rank as usize].1;
        let now = Core::of(
            player.job().platform(),
            player.host(),
            meters,
            player.index(),
            self.description.compute,
            self.origin,
        );
        ensure!(
            then.model == now.model || self.description.compute == Compute::Measured,
            "{} was counted with other caches or costs than rank {rank} has here (with `dram`, a rank has a \
             share of the last cache), and only the program \
             can tell what they change: run it on this platform",
            self.blocks.name
        );
        if rank == 0 && now.model != 0 && then.model != now.model {
            player.job().warn(format!(
                "{} was measured with another share of the last cache, so its bursts may draw more or less on \
                 main memory here: run the program to find out",
                self.blocks.name
            ));
        }
        let lacks_traffic = !self.origin.is_some_and(|origin| origin.has_traffic);
        if rank == 0
            && lacks_traffic
            && self.description.compute != Compute::None
            && player.job().platform().has_dram()
        {
            player.job().warn(format!(
                "{} does not hold what its bursts draw on main memory, so `dram` cannot slow them: record it on \
                 a platform that has `dram`",
                self.blocks.name
            ));
        }
        Ok(if then.rate == now.rate { 1.0 } else { then.rate / now.rate })
    }

    fn compute(&self) -> Option<Compute> {
        Some(self.description.compute)
    }

    fn machine(&self) -> Machine {
        Origin::machine(self.origin)
    }

    fn assumptions(&self) -> Vec<String> {
        let dependences = self.description.dependences.iter();
        dependences
            .map(|it| format!("it is exact only for the recorded timing: {}", assumption(*it)))
            .collect()
    }

    fn particulars(&self) -> Option<&Particulars> {
        Some(&self.particulars)
    }

    fn reads_clock(&self) -> bool {
        self.description.reads_clock
    }
}
