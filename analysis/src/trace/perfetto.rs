//! Perfetto's own format: a protobuf `Trace` of `TracePacket`s that hold track events. Times are
//! nanoseconds. The numbers below are the fields of its `perfetto_trace.proto`.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Definitions, Format, Record, Sink, Track, message_flow, task_flow, varint};

const TRACE_PACKET: u64 = 1;

mod packet {
    pub(super) const TIMESTAMP: u64 = 8;
    pub(super) const SEQUENCE: u64 = 10;
    pub(super) const TRACK_EVENT: u64 = 11;
    pub(super) const INTERNED_DATA: u64 = 12;
    pub(super) const SEQUENCE_FLAGS: u64 = 13;
    pub(super) const TRACK_DESCRIPTOR: u64 = 60;
    /// A flag: interned names start afresh.
    pub(super) const STATE_CLEARED: u64 = 1;
}

mod descriptor {
    pub(super) const UUID: u64 = 1;
    pub(super) const NAME: u64 = 2;
    pub(super) const PROCESS: u64 = 3;
    pub(super) const THREAD: u64 = 4;
    pub(super) const PARENT: u64 = 5;
    pub(super) const COUNTER: u64 = 8;
    /// Within a process or a thread.
    pub(super) const PID: u64 = 1;
    pub(super) const TID: u64 = 2;
    pub(super) const THREAD_NAME: u64 = 5;
    pub(super) const PROCESS_NAME: u64 = 6;
}

mod event {
    pub(super) const ANNOTATION: u64 = 4;
    pub(super) const TYPE: u64 = 9;
    pub(super) const NAME_ID: u64 = 10;
    pub(super) const TRACK: u64 = 11;
    pub(super) const VALUE: u64 = 44;
    pub(super) const FLOW: u64 = 47;
    pub(super) const FLOW_END: u64 = 48;
    /// Within an annotation.
    pub(super) const ANNOTATION_NAME_ID: u64 = 1;
    pub(super) const ANNOTATION_INTEGER: u64 = 4;
    /// The types.
    pub(super) const BEGIN: u64 = 1;
    pub(super) const END: u64 = 2;
    pub(super) const INSTANT: u64 = 3;
    pub(super) const COUNTER: u64 = 4;
}

mod interned {
    pub(super) const EVENT_NAMES: u64 = 2;
    pub(super) const ANNOTATION_NAMES: u64 = 3;
    pub(super) const ID: u64 = 1;
    pub(super) const NAME: u64 = 2;
}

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

/// A protobuf message being written.
struct Fields<'a>(&'a mut Vec<u8>);

impl Fields<'_> {
    #[inline]
    fn integer(&mut self, field: u64, value: u64) -> &mut Self {
        varint(self.0, field << 3);
        varint(self.0, value);
        self
    }

    #[inline]
    fn fixed(&mut self, field: u64, bits: u64) -> &mut Self {
        varint(self.0, field << 3 | 1);
        self.0.extend_from_slice(&bits.to_le_bytes());
        self
    }

    fn text(&mut self, field: u64, text: &str) -> &mut Self {
        self.nested(field, |inner| inner.0.extend_from_slice(text.as_bytes()))
    }

    #[inline]
    fn nested(&mut self, field: u64, fill: impl FnOnce(&mut Self)) -> &mut Self {
        varint(self.0, field << 3 | 2);
        let start = self.0.len();
        self.0.push(0);
        fill(self);
        match self.0.len() - start - 1 {
            short @ ..0x80 => self.0[start] = short as u8,
            long => self.lengthen(start, long),
        }
        self
    }

    #[cold]
    fn lengthen(&mut self, start: usize, length: usize) {
        let mut prefix = Vec::new();
        varint(&mut prefix, length as u64);
        self.0.splice(start..=start, prefix);
    }

    #[inline]
    fn note(&mut self, name: u64, value: u64) -> &mut Self {
        self.nested(event::ANNOTATION, |note| {
            note.integer(event::ANNOTATION_NAME_ID, name).integer(event::ANNOTATION_INTEGER, value);
        })
    }
}

/// Writes a Perfetto trace.
pub struct Perfetto {
    sink: Sink,
    named_regions: usize,
    processes: FxHashSet<u32>,
    /// The number of each track's own track for each counter.
    counters: FxHashMap<(u32, u32), u64>,
}

/// Tracks of processes, threads and counters are numbered in turn.
fn uuid(kind: u64, index: u32) -> u64 {
    u64::from(index) * 3 + kind + 1
}

impl Perfetto {
    /// Starts a trace in `file`.
    pub fn new(file: impl Write + 'static) -> Perfetto {
        let sink = Sink::new(file, "");
        let mut trace = Perfetto {
            sink,
            named_regions: 0,
            processes: FxHashSet::default(),
            counters: FxHashMap::default(),
        };
        trace.packet(|packet| _ = packet.integer(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        for (id, word) in (1..).zip(WORDS) {
            trace.intern(
                if id < PEER { interned::EVENT_NAMES } else { interned::ANNOTATION_NAMES },
                id,
                word,
            );
        }
        trace
    }

    #[inline]
    fn packet(&mut self, fill: impl FnOnce(&mut Fields<'_>)) {
        Fields(&mut self.sink.bytes).nested(TRACE_PACKET, |packet| fill(packet.integer(packet::SEQUENCE, 1)));
    }

    fn intern(&mut self, table: u64, id: u64, name: &str) {
        self.packet(|packet| {
            packet.nested(packet::INTERNED_DATA, |data| {
                data.nested(table, |entry| _ = entry.integer(interned::ID, id).text(interned::NAME, name));
            });
        });
    }

    fn describe(&mut self, uuid: u64, fill: impl FnOnce(&mut Fields<'_>)) {
        self.packet(|packet| {
            _ = packet.nested(packet::TRACK_DESCRIPTOR, |it| fill(it.integer(descriptor::UUID, uuid)))
        });
    }

    #[inline]
    fn event(&mut self, track: u64, time: u64, kind: u64, fill: impl FnOnce(&mut Fields<'_>)) {
        self.packet(|packet| {
            packet.integer(packet::TIMESTAMP, time / 1000);
            packet.nested(packet::TRACK_EVENT, |it| {
                fill(it.integer(event::TYPE, kind).integer(event::TRACK, track))
            });
        });
    }

    fn begin(&mut self, track: Track) {
        use descriptor::{PID, PROCESS, PROCESS_NAME, THREAD, THREAD_NAME, TID};
        // Process 0 means the kernel to Perfetto.
        let pid = u64::from(track.rank) + 1;
        if self.processes.insert(track.rank) {
            let name = format!("rank {}", track.rank);
            self.describe(uuid(0, track.rank), |it| {
                _ = it.nested(PROCESS, |it| _ = it.integer(PID, pid).text(PROCESS_NAME, &name))
            });
        }
        let (tid, name) = (FIRST_THREAD + u64::from(track.id), track.label());
        self.describe(uuid(1, track.id), |it| {
            it.nested(THREAD, |it| _ = it.integer(PID, pid).integer(TID, tid).text(THREAD_NAME, &name));
        });
    }

    fn counter_track(&mut self, names: &Definitions, track: Track, counter: u32) -> u64 {
        let next = uuid(2, self.counters.len() as u32);
        let found = *self.counters.entry((track.id, counter)).or_insert(next);
        if found == next {
            self.describe(next, |it| {
                it.integer(descriptor::PARENT, uuid(1, track.id)).nested(descriptor::COUNTER, |_| {});
                it.text(descriptor::NAME, &names.counters[counter as usize].name);
            });
        }
        found
    }
}

impl Format for Perfetto {
    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()> {
        let (own, name_id) = (uuid(1, track.id), |region: usize| (WORDS.len() + region + 1) as u64);
        match *record {
            Record::Begin => self.begin(track),
            Record::Enter(region, phase) => {
                for fresh in
                    std::mem::replace(&mut self.named_regions, names.regions.len())..names.regions.len()
                {
                    self.intern(interned::EVENT_NAMES, name_id(fresh), &names.regions[fresh].name);
                }
                self.event(own, time, event::BEGIN, |it| {
                    it.integer(event::NAME_ID, name_id(region as usize));
                    if let Some(phase) = phase {
                        it.note(GUID, phase.task).note(PARENT_GUID, phase.parent);
                        if phase.created {
                            it.fixed(event::FLOW_END, task_flow(phase.task));
                        }
                    }
                });
            }
            Record::Leave(_) => self.event(own, time, event::END, |_| {}),
            Record::Send(message) | Record::Receive(message) => self.event(own, time, event::INSTANT, |it| {
                let (name, end) = if let Record::Send(_) = record {
                    (SEND, event::FLOW)
                } else {
                    (RECEIVE, event::FLOW_END)
                };
                it.integer(event::NAME_ID, name)
                    .fixed(end, message_flow(&message))
                    .note(PEER, message.peer.into());
                it.note(TAG, i64::from(message.tag).cast_unsigned()).note(BYTES, message.bytes);
            }),
            Record::Create(task) => self.event(own, time, event::INSTANT, |it| {
                it.integer(event::NAME_ID, CREATE).fixed(event::FLOW, task_flow(task)).note(GUID, task);
            }),
            Record::Value(counter, value) => {
                let track = self.counter_track(names, track, counter);
                self.event(track, time, event::COUNTER, |it| _ = it.fixed(event::VALUE, value.to_bits()));
            }
            _ => {}
        }
        self.sink.spill()
    }

    fn finish(&mut self, _: &Definitions, _: u64) -> io::Result<()> {
        self.sink.flush()
    }
}
