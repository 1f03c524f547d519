//! OTF2, which Vampir, Scalasca and their kin read, written through the OTF2 library. Ticks are picoseconds.
//!
//! The library wants a large buffer and an open file for each worker that it is writing. So records
//! are spooled during the run, in small blocks, and given to it one worker at a time at the end.

mod definitions;
mod paths;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

use maquette_otf2::{Archive, Envelope, Gathering, Library};

use self::definitions::{Catalog, collective, sizes};
use self::paths::{Paths, Sources};
use super::record::{Definitions, Format, Record, Track};
use super::stacks::Stacks;

/// How much of a worker's records is kept in memory.
const BLOCK: usize = 1 << 12;
/// How much is gathered for one write to the spool.
const BATCH: usize = 1 << 18;
/// No record is longer: a kind and seven numbers.
const LONGEST: usize = 80;

/// The kinds of record in the spool.
mod kind {
    pub(super) const ENTER: u64 = 0;
    pub(super) const PHASE: u64 = 1;
    pub(super) const LEAVE: u64 = 2;
    pub(super) const SEND: u64 = 3;
    pub(super) const RECEIVE: u64 = 4;
    pub(super) const POST: u64 = 5;
    pub(super) const COMPLETE: u64 = 6;
    pub(super) const CANCEL: u64 = 7;
    pub(super) const JOIN: u64 = 8;
    pub(super) const PART: u64 = 9;
    pub(super) const VALUE: u64 = 10;
    pub(super) const STRETCH: u64 = 11;
}

#[derive(Default)]
struct Stream {
    track: Option<Track>,
    /// Where its full blocks are in the spool, and how long.
    blocks: Vec<(u64, usize)>,
    bytes: Vec<u8>,
    time: u64,
}

/// Writes an OTF2 archive.
pub struct Otf2 {
    folder: PathBuf,
    /// Each traced rank with its host's name, in order.
    ranks: Vec<(u32, String)>,
    stacks: Rc<Stacks>,
    streams: Vec<Stream>,
    spool: File,
    batch: Vec<u8>,
    spooled: u64,
}

impl Otf2 {
    /// Starts an archive, `traces.otf2` in a `folder` that it makes at the end. `spool` is a file for its own use.
    /// `ranks` are the traced ones, in order, each with its host's name. The records' stacks are among `stacks`.
    pub fn new(folder: PathBuf, spool: File, ranks: Vec<(u32, String)>, stacks: Rc<Stacks>) -> Otf2 {
        Otf2 { folder, ranks, stacks, streams: Vec::new(), spool, batch: Vec::new(), spooled: 0 }
    }

    /// Says what to install if the library is missing.
    pub fn check_installed() -> io::Result<()> {
        // It is closed again, so that the program's ranks do not each get a copy of its variables.
        Library::open().map(drop).map_err(|error| io::Error::other(format!("{error}, or use --perfetto")))
    }

    fn put(&mut self, track: Track, time: u64, kind: u64, numbers: &[u64]) -> io::Result<()> {
        let stream = &mut self.streams[track.id as usize];
        varint(&mut stream.bytes, kind);
        varint(&mut stream.bytes, time.wrapping_sub(std::mem::replace(&mut stream.time, time)));
        numbers.iter().for_each(|&number| varint(&mut stream.bytes, number));
        if stream.bytes.len() > BLOCK - LONGEST {
            stream.blocks.push((self.spooled, stream.bytes.len()));
            self.spooled += stream.bytes.len() as u64;
            self.batch.append(&mut stream.bytes);
            if self.batch.len() > BATCH {
                self.spool.write_all(&self.batch)?;
                self.batch.clear();
            }
        }
        Ok(())
    }

    fn replay(
        &self,
        stream: &Stream,
        rank: u32,
        mut paths: Paths<'_>,
        catalog: &mut Catalog<'_>,
    ) -> io::Result<()> {
        let (mut block, mut time) = (Vec::new(), 0);
        for &(start, length) in &stream.blocks {
            block.resize(length, 0);
            self.spool.read_exact_at(&mut block, start)?;
            replay_block(&block, &mut time, rank, &mut paths, catalog)?;
        }
        replay_block(&stream.bytes, &mut time, rank, &mut paths, catalog)?;
        paths.finish(time)
    }
}

/// Appends a number in groups of seven bits, the lowest first.
#[inline]
fn varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> u64 {
    let mut number = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            break;
        }
    }
    number
}

fn replay_block(
    mut bytes: &[u8],
    time: &mut u64,
    rank: u32,
    paths: &mut Paths<'_>,
    catalog: &mut Catalog<'_>,
) -> io::Result<()> {
    while !bytes.is_empty() {
        let mut next = || take(&mut bytes);
        let kind = next();
        *time = time.wrapping_add(next());
        match kind {
            kind::ENTER => paths.enter(*time, next() as u32, next() as u32),
            kind::STRETCH => paths.stretch(*time, next() as u32),
            kind::PHASE => paths.phase(*time, next() as u32, [next(), next()]),
            kind::LEAVE => paths.leave(*time, next() as u32),
            kind::SEND | kind::RECEIVE => {
                let (comm, peer) = catalog.peer(next(), next() as u32);
                paths.flush()?.message(
                    kind == kind::SEND,
                    *time,
                    Envelope { peer, comm, tag: next() as u32, bytes: next() },
                    next().checked_sub(1),
                )
            }
            kind::POST => paths.flush()?.post(*time, next()),
            kind::COMPLETE => paths.flush()?.complete(*time, next()),
            kind::CANCEL => paths.flush()?.cancel(*time, next()),
            kind::JOIN => paths.flush()?.join(*time),
            kind::PART => {
                let (names, region, team) = (catalog.names, next(), next());
                let (call, own) = (&names.regions[region as usize].name, catalog.peer(team, rank).1);
                let (comm, root) = catalog.root(team, rank, next().checked_sub(1));
                let (bytes, received) = (next(), next().checked_sub(1));
                let [sent, received] =
                    received.map_or_else(|| sizes(call, root == own, bytes), |it| [bytes, it]);
                paths
                    .flush()?
                    .part(*time, Gathering { operation: collective(call).0, comm, root, sent, received })
            }
            _ => paths.metric(*time, next() as u32, f64::from_bits(next().swap_bytes())),
        }?;
    }
    Ok(())
}

/// An optional number, with zero for none.
fn optional(number: Option<u32>) -> u64 {
    number.map_or(0, |number| u64::from(number) + 1)
}

impl Format for Otf2 {
    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()> {
        match *record {
            Record::Begin => {
                self.streams.resize_with(self.streams.len().max(track.id as usize + 1), Stream::default);
                self.streams[track.id as usize].track = Some(track);
                Ok(())
            }
            Record::Enter(region, ..) if names.regions[region as usize].is_stretch => {
                self.put(track, time, kind::STRETCH, &[region.into()])
            }
            Record::Enter(region, None, stack) => {
                self.put(track, time, kind::ENTER, &[region.into(), stack.into()])
            }
            Record::Enter(region, Some(it), _) => {
                self.put(track, time, kind::PHASE, &[region.into(), it.task, it.parent])
            }
            Record::Leave(region) => self.put(track, time, kind::LEAVE, &[region.into()]),
            // Readers would match these with the program's own.
            Record::Send(it) | Record::Receive(it) if it.internal => Ok(()),
            Record::Send(it) | Record::Receive(it) => {
                let kind = if let Record::Send(_) = record { kind::SEND } else { kind::RECEIVE };
                let tag = it.tag.cast_unsigned().into();
                self.put(track, time, kind, &[it.team, it.peer.into(), tag, it.bytes, optional(it.request)])
            }
            Record::Post(request) => self.put(track, time, kind::POST, &[request.into()]),
            Record::Complete(request) => self.put(track, time, kind::COMPLETE, &[request.into()]),
            Record::Cancel(request) => self.put(track, time, kind::CANCEL, &[request.into()]),
            Record::Join => self.put(track, time, kind::JOIN, &[]),
            Record::Part(it) => {
                let [bytes, received] =
                    it.volume.map_or([it.bytes, 0], |[sent, received]| [sent, received + 1]);
                self.put(
                    track,
                    time,
                    kind::PART,
                    &[it.region.into(), it.team, optional(it.root), bytes, received],
                )
            }
            // A whole number's low bytes are zeros, which take no room at the high end.
            Record::Value(counter, value) => {
                self.put(track, time, kind::VALUE, &[counter.into(), value.to_bits().swap_bytes()])
            }
            Record::Create(_) => Ok(()),
        }
    }

    fn finish(&mut self, names: &Definitions, end: u64) -> io::Result<()> {
        self.spool.write_all(&self.batch)?;
        std::fs::create_dir(&self.folder)?;
        let library = Library::open()?;
        let archive = Archive::create(&library, &self.folder, self.ranks.len())?;
        let (mut catalog, sources) =
            (Catalog::new(names, &self.ranks), Sources::new(self.stacks.describe(), names));
        // Location i is the first worker of the i-th rank, even if it has no records. The rest follow.
        let first = |&(rank, _): &(u32, String)| (Track { id: 0, rank, worker: Some(0) }, None);
        let mut locations: Vec<_> = self.ranks.iter().map(first).collect();
        for (track, stream) in self.streams.iter().filter_map(|stream| Some((stream.track?, stream))) {
            match track.worker {
                Some(0) => locations[catalog.position(track.rank) as usize].1 = Some(stream),
                _ => locations.push((track, Some(stream))),
            }
        }
        let mut counted = Vec::new();
        for (location, (track, stream)) in (0..).zip(locations) {
            let events = archive.events(location)?;
            let paths = Paths::new(&events, &sources, names);
            stream.map_or(Ok(()), |stream| self.replay(stream, track.rank, paths, &mut catalog))?;
            counted.push((track, events.close()?));
        }
        catalog.write(&archive.definitions()?, &sources, &counted, end)?;
        archive.close()
    }
}
