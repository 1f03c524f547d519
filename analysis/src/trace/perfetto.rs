//! Perfetto's own format: a protobuf `Trace` of `TracePacket`s that hold track events. Times are
//! nanoseconds.

mod proto;
mod room;

use std::io::{self, Write};

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use self::proto::*;
use self::room::Room;
use super::record::{Definitions, Format, Record, Track, message_flow, task_flow};
use super::sink::Sink;

/// Names with fixed numbers, from 1. Those of regions follow.
const WORDS: [&str; 8] = ["send", "receive", "create", "peer", "tag", "bytes", "GUID", "Parent GUID"];
const SEND: u64 = 1;
const RECEIVE: u64 = 2;
const CREATE: u64 = 3;
const PEER: u64 = 4;
const TAG: u64 = 5;
const BYTES: u64 = 6;
const GUID: u64 = 7;
const PARENT_GUID: u64 = 8;
/// Thread numbers start above any process's.
const FIRST_THREAD: u64 = 1 << 25;
/// All packets are in this one.
const SEQUENCE: u32 = 1;

/// Writes a Perfetto trace.
pub struct Perfetto {
    sink: Sink,
    named_regions: usize,
    processes: FxHashSet<u32>,
    /// The number of each track's own track for each counter.
    counters: FxHashMap<(u32, u32), u64>,
    /// Room for the next event's annotations.
    spare: Vec<Annotation>,
    room: Room,
}

/// Tracks of processes, threads and counters are numbered in turn.
fn uuid(kind: u64, index: u32) -> u64 {
    u64::from(index) * 3 + kind + 1
}

fn region_name(region: usize) -> u64 {
    (WORDS.len() + region + 1) as u64
}

impl Perfetto {
    /// Starts a trace in `file`.
    pub fn new(file: impl Write + 'static) -> Perfetto {
        let mut trace = Perfetto {
            sink: Sink::new(file, ""),
            named_regions: 0,
            processes: FxHashSet::default(),
            counters: FxHashMap::default(),
            spare: Vec::new(),
            room: Room::EMPTY,
        };
        let words = (1..).zip(WORDS).map(|(id, word)| InternedName { id, name: word.to_owned() });
        let (event_names, annotation_names) = words.partition(|word| word.id < PEER);
        let interned = Some(InternedData { event_names, annotation_names });
        trace.put(Packet { sequence: SEQUENCE, sequence_flags: STATE_CLEARED, interned, track: None });
        trace
    }

    fn put(&mut self, packet: Packet) {
        self.sink.bytes.extend(Trace { packet }.encode_to_vec());
    }

    /// Gives the event back.
    #[inline(always)]
    fn event<E: Message + Default>(&mut self, time: u64, event: E) -> E {
        let trace = Trace { packet: EventPacket { timestamp: time / 1000, sequence: SEQUENCE, event } };
        trace.encode_raw(&mut self.room);
        self.sink.bytes.extend_from_slice(self.room.take());
        trace.packet.event
    }

    #[inline(always)]
    fn annotated<const N: usize>(&mut self, time: u64, mut event: Annotated, notes: [(u64, i64); N]) {
        event.annotations = std::mem::take(&mut self.spare);
        event.annotations.clear();
        event.annotations.extend(notes.map(|(name, value)| Annotation { name, value }));
        self.spare = self.event(time, event).annotations;
    }

    #[cold]
    fn name_regions(&mut self, names: &Definitions) {
        let fresh = std::mem::replace(&mut self.named_regions, names.regions.len())..names.regions.len();
        let name =
            |region| InternedName { id: region_name(region), name: names.regions[region].name.to_string() };
        let interned = InternedData { event_names: fresh.map(name).collect(), annotation_names: Vec::new() };
        self.put(Packet { sequence: SEQUENCE, interned: Some(interned), ..Packet::default() });
    }

    fn describe(&mut self, track: TrackDescriptor) {
        self.put(Packet { sequence: SEQUENCE, track: Some(track), ..Packet::default() });
    }

    fn begin(&mut self, track: Track) {
        // Process 0 means the kernel to Perfetto.
        let pid = u64::from(track.rank) + 1;
        if self.processes.insert(track.rank) {
            let process = Some(ProcessDescriptor { pid, name: format!("rank {}", track.rank) });
            self.describe(TrackDescriptor { uuid: uuid(0, track.rank), process, ..Default::default() });
        }
        let thread =
            Some(ThreadDescriptor { pid, tid: FIRST_THREAD + u64::from(track.id), name: track.label() });
        self.describe(TrackDescriptor { uuid: uuid(1, track.id), thread, ..Default::default() });
    }

    fn counter_track(&mut self, names: &Definitions, track: Track, counter: u32) -> u64 {
        let next = uuid(2, self.counters.len() as u32);
        let found = *self.counters.entry((track.id, counter)).or_insert(next);
        if found == next {
            self.describe(TrackDescriptor {
                uuid: next,
                name: Some(names.counters[counter as usize].name.to_string()),
                parent: Some(uuid(1, track.id)),
                counter: Some(()),
                ..Default::default()
            });
        }
        found
    }
}

impl Format for Perfetto {
    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()> {
        let own = uuid(1, track.id);
        let bare = |kind, name| Annotated { kind, name, track: own, ..Annotated::default() };
        match *record {
            Record::Begin => self.begin(track),
            Record::Enter(region, phase, _) => {
                if self.named_regions < names.regions.len() {
                    self.name_regions(names);
                }
                let name = region_name(region as usize);
                match phase {
                    None => _ = self.event(time, Slice { kind: BEGIN, name, track: own }),
                    Some(phase) => self.annotated(
                        time,
                        Annotated {
                            terminating_flow: phase.created.then(|| task_flow(phase.task)),
                            ..bare(BEGIN, name)
                        },
                        [(GUID, phase.task.cast_signed()), (PARENT_GUID, phase.parent.cast_signed())],
                    ),
                }
            }
            Record::Leave(_) => _ = self.event(time, Slice { kind: END, name: 0, track: own }),
            Record::Send(message) | Record::Receive(message) => {
                let flow = Some(message_flow(&message));
                let event = match record {
                    Record::Send(_) => Annotated { flow, ..bare(INSTANT, SEND) },
                    _ => Annotated { terminating_flow: flow, ..bare(INSTANT, RECEIVE) },
                };
                let notes = [
                    (PEER, message.peer.into()),
                    (TAG, message.tag.into()),
                    (BYTES, message.bytes.cast_signed()),
                ];
                self.annotated(time, event, notes);
            }
            Record::Create(task) => {
                let event = Annotated { flow: Some(task_flow(task)), ..bare(INSTANT, CREATE) };
                self.annotated(time, event, [(GUID, task.cast_signed())]);
            }
            Record::Value(counter, value) => {
                let track = self.counter_track(names, track, counter);
                self.event(time, Value { kind: COUNTER, track, value });
            }
            _ => {}
        }
        self.sink.spill()
    }

    fn finish(&mut self, _: &Definitions, _: u64) -> io::Result<()> {
        self.sink.flush()
    }
}
