//! The Paje format, which ViTE and PajeNG read. Times are seconds.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::record::{Definitions, Format, Record, Track, message_flow, task_flow};
use super::sink::Sink;

/// The kinds of line, numbered from zero, with their fields.
const LINES: [(&str, &str); 12] = [
    ("DefineContainerType", "Alias Type Name"),
    ("DefineStateType", "Alias Type Name"),
    ("DefineLinkType", "Alias Type StartContainerType EndContainerType Name"),
    ("DefineVariableType", "Alias Type Name Color"),
    ("DefineEntityValue", "Alias Type Name Color"),
    ("CreateContainer", "Time Alias Type Container Name"),
    ("DestroyContainer", "Time Type Name"),
    ("PushState", "Time Type Container Value"),
    ("PopState", "Time Type Container"),
    ("StartLink", "Time Type Container Value StartContainer Key"),
    ("EndLink", "Time Type Container Value EndContainer Key"),
    ("SetVariable", "Time Type Container Value"),
];
const TYPES: &str = "0 P 0 rank\n0 W P worker\n1 S W region\n2 M 0 W W message\n2 T 0 W W task\n";

/// Writes a Paje trace.
pub struct Paje {
    sink: Sink,
    regions: usize,
    counters: usize,
    ranks: FxHashSet<u32>,
    tracks: Vec<Track>,
    /// The starts of arrows. Readers reject one that lacks an end, so the two are written together.
    starts: FxHashMap<u64, (Track, u64)>,
}

/// Paje has no way to escape a quotation mark or a line break, and cannot have an empty name.
fn quoted(name: &str) -> String {
    let name = name.replace('"', "'").replace(char::is_control, " ");
    format!("\"{}\"", if name.is_empty() { " " } else { &name })
}

/// Colours that step round the wheel by the golden angle, so that neighbours differ.
fn color(index: usize) -> String {
    let channel = |third: f64| 0.6 + 0.35 * (index as f64 * 2.4 + third * std::f64::consts::TAU / 3.0).cos();
    format!("\"{:.2} {:.2} {:.2}\"", channel(0.0), channel(1.0), channel(2.0))
}

impl Paje {
    /// Starts a trace in `file`.
    pub fn new(file: impl Write + 'static) -> Paje {
        let mut header = String::new();
        for (number, (name, fields)) in LINES.into_iter().enumerate() {
            header += &format!("%EventDef Paje{name} {number}\n");
            for field in fields.split(' ') {
                let kind = match field {
                    "Time" => "date",
                    "Color" => "color",
                    "Value" if name == "SetVariable" => "double",
                    _ => "string",
                };
                header += &format!("% {field} {kind}\n");
            }
            header += "%EndEventDef\n";
        }
        let sink = Sink::new(file, &(header + TYPES));
        Paje {
            sink,
            regions: 0,
            counters: 0,
            ranks: FxHashSet::default(),
            tracks: Vec::new(),
            starts: FxHashMap::default(),
        }
    }

    #[inline]
    fn line(&mut self, kind: &str, time: u64) -> &mut Sink {
        self.sink.text(kind).decimal::<12>(time)
    }

    fn arrow(&mut self, kind: &str, flow: u64, value: u64, end: (Track, u64)) {
        let Some(start) = self.starts.remove(&flow) else { return };
        for (line, (track, time)) in [("9 ", start), ("10 ", end)] {
            self.line(line, time)
                .text(kind)
                .number(value)
                .text(" w")
                .number(track.id)
                .text(" ")
                .number(flow)
                .text("\n");
        }
    }

    fn define(&mut self, names: &Definitions) {
        for (index, region) in names.regions.iter().enumerate().skip(self.regions) {
            self.sink.text(&format!("4 r{index} S {} {}\n", quoted(&region.name), color(index)));
        }
        for (index, counter) in names.counters.iter().enumerate().skip(self.counters) {
            self.sink.text(&format!("3 c{index} W {} {}\n", quoted(&counter.name), color(index)));
        }
        (self.regions, self.counters) = (names.regions.len(), names.counters.len());
    }
}

impl Format for Paje {
    fn has_one_clock(&self) -> bool {
        true
    }

    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()> {
        if (self.regions, self.counters) != (names.regions.len(), names.counters.len()) {
            self.define(names);
        }
        match *record {
            Record::Begin => {
                let Track { id, rank, .. } = track;
                if self.ranks.insert(rank) {
                    self.sink.text(&format!("5 0 p{rank} P 0 \"rank {rank}\"\n"));
                }
                self.sink.text(&format!("5 0 w{id} W p{rank} \"rank {rank} {}\"\n", track.label()));
                self.tracks.push(track);
            }
            Record::Enter(region, phase, _) => {
                self.line("7 ", time).text(" S w").number(track.id).text(" r").number(region).text("\n");
                if let Some(phase) = phase.filter(|phase| phase.created) {
                    self.arrow(" T 0 ", task_flow(phase.task), phase.task, (track, time));
                }
            }
            Record::Leave(_) => _ = self.line("8 ", time).text(" S w").number(track.id).text("\n"),
            Record::Send(message) => _ = self.starts.insert(message_flow(&message), (track, time)),
            Record::Create(task) => _ = self.starts.insert(task_flow(task), (track, time)),
            Record::Receive(message) => {
                self.arrow(" M 0 ", message_flow(&message), message.bytes, (track, time))
            }
            Record::Value(counter, value) => {
                _ = self.line("11 ", time).text(&format!(" c{counter} w{} {value}\n", track.id))
            }
            _ => {}
        }
        self.sink.spill()
    }

    fn finish(&mut self, _: &Definitions, end: u64) -> io::Result<()> {
        for track in std::mem::take(&mut self.tracks) {
            self.line("6 ", end).text(" W w").number(track.id).text("\n").spill()?;
        }
        self.sink.flush()
    }
}
