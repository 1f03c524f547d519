//! Google's trace event format, which Perfetto and `chrome://tracing` read. Times are microseconds.

use std::io::{self, Write};

use super::record::{Definitions, Format, Record, Track, message_flow, task_flow};
use super::sink::Sink;

/// Writes Google trace JSON.
pub struct GoogleJson {
    sink: Sink,
    /// Each region's name, as a JSON string.
    regions: Vec<String>,
    /// For each track, the fields that place an event on it.
    places: Vec<String>,
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl GoogleJson {
    /// Starts a trace in `file`.
    pub fn new(file: impl Write + 'static) -> GoogleJson {
        let header = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
        GoogleJson { sink: Sink::new(file, header), regions: Vec::new(), places: Vec::new() }
    }

    /// Opens an event, which the caller closes.
    #[inline]
    fn event(&mut self, track: Track, time: u64, kind: &str) -> &mut Sink {
        self.sink
            .text(",\n{\"ph\":\"")
            .text(kind)
            .text(&self.places[track.id as usize])
            .decimal::<3>(time / 1000)
    }

    fn flow(&mut self, track: Track, time: u64, kind: &str, name: &str, id: u64) -> &mut Sink {
        let event = self.event(track, time, kind).text(if kind == "f" { ",\"bp\":\"e\"" } else { "" });
        event.text(",\"cat\":\"flow\",\"name\":\"").text(name).text("\",\"id\":").number(id)
    }

    fn begin(&mut self, track: Track) {
        let (rank, thread) = (track.rank, track.worker.unwrap_or(i32::MAX.cast_unsigned()));
        let (place, comma) =
            (format!("\"pid\":{rank},\"tid\":{thread}"), if self.places.is_empty() { "" } else { "," });
        self.places.resize(self.places.len().max(track.id as usize + 1), String::new());
        self.places[track.id as usize] = format!("\",{place},\"ts\":");
        let label = |what: &str, name: String| {
            format!("\n{{\"ph\":\"M\",{place},\"name\":\"{what}_name\",\"args\":{{\"name\":\"{name}\"}}")
        };
        self.sink
            .text(comma)
            .text(&label("process", format!("rank {rank}")))
            .text("},")
            .text(&label("thread", track.label()));
    }
}

impl Format for GoogleJson {
    fn record(&mut self, names: &Definitions, track: Track, time: u64, record: &Record) -> io::Result<()> {
        match *record {
            Record::Begin => self.begin(track),
            Record::Enter(region, phase, _) => {
                self.regions
                    .extend(names.regions[self.regions.len()..].iter().map(|region| quoted(&region.name)));
                self.event(track, time, "B").text(",\"name\":");
                self.sink.text(&self.regions[region as usize]);
                if let Some(phase) = phase {
                    self.sink.text(",\"args\":{\"GUID\":").number(phase.task);
                    self.sink.text(",\"Parent GUID\":").number(phase.parent).text("}");
                    if phase.created {
                        self.sink.text("}");
                        self.flow(track, time, "f", "task", task_flow(phase.task));
                    }
                }
            }
            Record::Leave(_) => _ = self.event(track, time, "E"),
            Record::Send(message) => {
                let flow = self.flow(track, time, "s", "message", message_flow(&message));
                flow.text(",\"args\":{\"tag\":")
                    .number(message.tag)
                    .text(",\"bytes\":")
                    .number(message.bytes)
                    .text("}");
            }
            Record::Receive(message) => _ = self.flow(track, time, "f", "message", message_flow(&message)),
            Record::Create(task) => _ = self.flow(track, time, "s", "task", task_flow(task)),
            Record::Value(counter, value) => {
                let name = quoted(&names.counters[counter as usize].name);
                let series = track.worker.map_or("value".to_owned(), |_| track.label());
                self.event(track, time, "C")
                    .text(&format!(",\"name\":{name},\"args\":{{\"{series}\":{value}}}"));
            }
            _ => return Ok(()),
        }
        self.sink.text("}").spill()
    }

    fn finish(&mut self, _: &Definitions, _: u64) -> io::Result<()> {
        self.sink.text("\n]}\n").flush()
    }
}
