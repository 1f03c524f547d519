//! Writes a recording while the program runs.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Result, anyhow};
use maquette_counters::Meters;
use maquette_sim_core::{Event, Observer, Place, RegionKind, Time};
use maquette_smpi::Job;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Action;
use crate::action::{ALONE, CommId, Name, RequestId};
use crate::format::{Core, Dependence, Description, Header, MAGIC, START, VERSION};

/// What the blocks of all ranks may take together, while each is between the next two sizes.
const BUFFERS: usize = 32 << 20;
const BLOCK_SIZES: (usize, usize) = (256, 32 << 10);
/// Readings of the clock, with no communication between them, that are taken for a loop on it.
const CLOCK_LOOP: u32 = 100;

/// What recording has shown of a program.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    /// What the program did that a recording cannot hold.
    pub refused: Option<String>,
    /// Whether there are any dependences.
    pub timing_dependent: bool,
    /// Why the recording is valid only for the timing of this run.
    pub dependences: BTreeSet<Dependence>,
    /// Whether it read the clock, which it may have done only to report the time.
    pub reads_clock: bool,
    /// Whether it learnt where its ranks run.
    pub reads_host: bool,
    /// Whether it has a reduction whose result may depend on the algorithm, as sums of reals do.
    pub rounds: bool,
    /// A digest of the actions, bursts apart. Runs that took the same path have the same.
    pub path: String,
}

#[derive(Default)]
struct Stream {
    pending: Vec<u8>,
    first: u64,
    last: Option<(u64, Header)>,
    path: DefaultHasher,
    readings: u32,
    knows_host: bool,
    requests: RequestId,
    free_requests: Vec<RequestId>,
    comms: CommId,
}

/// A recording in the making. It must also be attached as an observer, for calls and regions.
pub struct Recorder {
    file: File,
    end: u64,
    block_size: usize,
    streams: Vec<Stream>,
    /// The job's numbers depend on timing, so each rank numbers its own.
    requests: FxHashMap<RequestId, RequestId>,
    comms: FxHashMap<(u32, CommId), CommId>,
    findings: Findings,
    error: Option<io::Error>,
}

impl Recorder {
    /// Begins a recording in an empty file.
    pub fn new(file: File, ranks: u32) -> io::Result<Recorder> {
        file.write_all_at(&[&MAGIC[..], &VERSION.to_le_bytes()].concat(), 0)?;
        Ok(Recorder {
            file,
            end: START,
            block_size: (BUFFERS / ranks as usize).clamp(BLOCK_SIZES.0, BLOCK_SIZES.1),
            streams: (0..ranks).map(|_| Stream::default()).collect(),
            requests: FxHashMap::default(),
            comms: FxHashMap::default(),
            findings: Findings::default(),
            error: None,
        })
    }

    /// Gives up, because the program does something that no action stands for.
    pub fn refuse(&mut self, what: impl FnOnce() -> String) {
        self.findings.refused.get_or_insert_with(what);
    }

    /// Notes that what the program does next may depend on timing.
    pub fn depend(&mut self, dependence: Dependence) {
        self.findings.dependences.insert(dependence);
        self.findings.timing_dependent = true;
    }

    /// Notes that the program has learnt the time.
    pub fn note_clock(&mut self) {
        self.findings.reads_clock = true;
    }

    /// Notes that a rank has learnt where it runs, and so may divide communicators by that.
    pub fn note_host(&mut self, rank: u32) {
        self.streams[rank as usize].knows_host = true;
        self.findings.reads_host = true;
    }

    /// Notes a reduction whose result may depend on the order of its operations.
    pub fn note_rounding(&mut self) {
        self.findings.rounds = true;
    }

    /// Adds a rank's next action, in which requests and communicators have the job's numbers.
    pub fn record(&mut self, rank: u32, mut action: Action) {
        if self.findings.refused.is_some() || self.error.is_some() {
            return;
        }
        if self.renumber(rank, &mut action).is_none() {
            return self.refuse(|| "a request or a communicator of a kind that is not recorded".into());
        }
        self.watch(rank, &action);
        let stream = &mut self.streams[rank as usize];
        let start = stream.pending.len();
        postcard::to_io(&action, &mut stream.pending).expect("actions can be written to memory");
        if !matches!(action, Action::Burst(_) | Action::Counted(_) | Action::Sample(..)) {
            stream.path.write(&stream.pending[start..]);
        }
        if stream.pending.len() >= self.block_size {
            self.error = self.flush(rank as usize).err();
        }
    }

    /// Looks for dependences that only a series of actions shows.
    fn watch(&mut self, rank: u32, action: &Action) {
        use Action::*;
        let Stream { readings, knows_host, .. } = &mut self.streams[rank as usize];
        match action {
            Clock => {
                *readings = readings.saturating_add(1);
                if *readings == CLOCK_LOOP {
                    self.depend(Dependence::ClockLoop);
                }
                self.note_clock();
            }
            Send(_) | Isend(..) | Recv(_) | Irecv(..) | Sendrecv(..) | Collective { .. } => *readings = 0,
            Split { .. } | Create { .. } if *knows_host => self.depend(Dependence::Placement),
            _ => {}
        }
    }

    /// Fails if the action uses something that no action has made.
    fn renumber(&mut self, rank: u32, action: &mut Action) -> Option<()> {
        use Action::*;
        let stream = &mut self.streams[rank as usize];
        let known = |comm: &mut CommId| {
            if *comm > ALONE {
                *comm = *self.comms.get(&(rank, *comm))?;
            }
            Some(())
        };
        match action {
            Send(send) | Isend(send, _) => known(&mut send.comm)?,
            Recv(receive) | Irecv(receive, _) | Probe(receive) => known(&mut receive.comm)?,
            Sendrecv(send, receive) => known(&mut send.comm).and(known(&mut receive.comm))?,
            Collective { comm, .. } | Dup { comm, .. } | Split { comm, .. } | Create { comm, .. } => {
                known(comm)?
            }
            Forget(comm) => *comm = self.comms.remove(&(rank, *comm))?,
            _ => {}
        }
        match action {
            Dup { new, .. } | Split { new, .. } | Create { new, .. } if *new > ALONE => {
                stream.comms += 1;
                self.comms.insert((rank, *new), ALONE + stream.comms);
                *new = ALONE + stream.comms;
            }
            Isend(_, request)
            | Irecv(_, request)
            | Completed(request)
            | Collective { request: Some(request), .. } => {
                let own = stream.free_requests.pop().unwrap_or_else(|| {
                    stream.requests += 1;
                    stream.requests
                });
                self.requests.insert(std::mem::replace(request, own), own);
            }
            Wait(request) | Free(request) => {
                *request = self.requests.remove(request)?;
                stream.free_requests.push(*request);
            }
            WaitAll(requests) => {
                for request in requests {
                    *request = self.requests.remove(request)?;
                    stream.free_requests.push(*request);
                }
            }
            AwaitAll(requests) | AwaitAny(requests) => {
                for request in requests {
                    *request = *self.requests.get(request)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn append(&mut self, contents: &[u8]) -> io::Result<(u64, Header)> {
        let packed = lz4_flex::compress_prepend_size(contents);
        let header = Header { next: 0, length: packed.len() as u32, checksum: crc32fast::hash(&packed) };
        let offset = self.end;
        self.file.write_all_at(&[&header.to_bytes()[..], &packed].concat(), offset)?;
        self.end += (Header::SIZE + packed.len()) as u64;
        Ok((offset, header))
    }

    fn flush(&mut self, rank: usize) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.streams[rank].pending);
        if pending.is_empty() {
            return Ok(());
        }
        let block = self.append(&pending)?;
        pending.clear();
        let stream = &mut self.streams[rank];
        stream.pending = pending;
        match stream.last.replace(block) {
            Some((offset, header)) => {
                self.file.write_all_at(&Header { next: block.0, ..header }.to_bytes(), offset)?;
            }
            None => stream.first = block.0,
        }
        Ok(())
    }

    /// What has been found so far.
    pub fn findings(&self) -> Findings {
        let mut path = DefaultHasher::new();
        self.streams.iter().for_each(|stream| path.write_u64(stream.path.finish()));
        Findings { path: format!("{:016x}", path.finish()), ..self.findings.clone() }
    }

    /// Completes the file, once the job has run to its end.
    pub fn finish(&mut self, job: &Job, meters: &Meters) -> Result<()> {
        if let Some(what) = &self.findings.refused {
            return Err(anyhow!("a recording cannot hold {what}; run the program on each platform instead"));
        }
        self.error.take().map_or(Ok(()), Err)?;
        (0..self.streams.len()).try_for_each(|rank| self.flush(rank))?;
        let Findings { dependences, reads_clock, .. } = self.findings.clone();
        let compute = meters.compute();
        let core = |rank| Core::of(&job.rank(rank), meters, compute);
        let ranks = (0..).zip(&self.streams).map(|(rank, stream)| (stream.first, core(rank))).collect();
        let description = postcard::to_stdvec(&Description { compute, dependences, reads_clock, ranks })?;
        let (offset, _) = self.append(&description)?;
        Ok(self.file.write_all_at(&offset.to_le_bytes(), self.end)?)
    }
}

impl Observer for Recorder {
    fn observe(&mut self, _: Time, place: Place, event: &Event<'_>) {
        let action = match *event {
            Event::Enter { name, kind: RegionKind::Call, .. } => Action::Call(Name::new(name)),
            Event::Enter { name, .. } => Action::Region(name.to_owned()),
            Event::Leave => Action::Leave,
            Event::Sample { name, value } => Action::Sample(name.to_owned(), value),
            Event::Rename { name } => Action::Rename(name.to_owned()),
            Event::Counted { counts } => Action::Counted(
                counts
                    .iter()
                    .map(|count| (Name::new(&count.name), Name(count.source), count.value))
                    .collect(),
            ),
            _ => return,
        };
        self.record(place.locality, action);
    }
}
