//! pprof's `profile.proto`, uncompressed.

use std::io::{self, Write};

use prost::Message;

use super::metric::is_time;
use super::summary::Summary;
use crate::names::Names;

/// The fields that we write. Names, units and files are positions in `string_table`.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, required, tag = "4")]
    line: Line,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

impl Summary {
    /// Writes the exclusive sums of every metric. `shown` is the one that pprof shows first.
    pub fn write_pprof(&self, shown: usize, out: &mut dyn Write) -> io::Result<()> {
        let (nodes, mut strings) = (self.tree().nodes(), Names::default());
        let mut text = |text: &str| u64::from(strings.number(text).0);
        text("");
        let mut profile = Profile { default_sample_type: text(&self.metrics()[shown]), ..Profile::default() };
        for name in self.metrics() {
            let unit = if is_time(name) { "nanoseconds" } else { "count" };
            profile.sample_type.push(ValueType { name: text(name), unit: text(unit) });
        }
        for (context, node) in nodes.iter().enumerate().skip(1) {
            // Context c has two locations: 2c is itself, and 2c + 1 is its caller at the line of the call.
            let position = node.frame.position.as_str();
            let line = position.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
            let caller = &nodes[node.parent as usize].frame.name;
            for (id, name, (file, line)) in [
                (2 * context as u64, &node.frame.name, ("", 0)),
                (2 * context as u64 + 1, caller, line.unwrap_or((position, 0))),
            ] {
                profile.function.push(Function { id, name: text(name), filename: text(file) });
                profile.location.push(Location { id, line: Line { function_id: id, line } });
            }
            let values = (0..self.metrics().len()).map(|metric| self.whole_sum(context, metric));
            if values.clone().any(|value| value > 0) {
                let called =
                    self.tree().ancestry(context as u32).filter(|&node| nodes[node as usize].parent != 0);
                let stack =
                    [2 * context as u64].into_iter().chain(called.map(|node| 2 * u64::from(node) + 1));
                profile.sample.push(Sample { location_id: stack.collect(), value: values.collect() });
            }
        }
        profile.string_table = strings.iter().map(str::to_owned).collect();
        out.write_all(&profile.encode_to_vec())
    }
}
