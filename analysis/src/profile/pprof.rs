//! pprof's `profile.proto`, uncompressed. Its few messages need only numbers and nested bytes.

use std::io::{self, Write};

use super::{Summary, is_time};
use crate::names::Names;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Message {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(self, field: u64, value: u64) -> Message {
        self.varint(field << 3).varint(value)
    }

    fn bytes(self, field: u64, bytes: &[u8]) -> Message {
        let mut message = self.varint(field << 3 | 2).varint(bytes.len() as u64);
        message.0.extend(bytes);
        message
    }

    fn numbers(self, field: u64, values: impl Iterator<Item = u64>) -> Message {
        self.bytes(field, &values.fold(Message::default(), Message::varint).0)
    }
}

const SAMPLE_TYPE: u64 = 1;
const SAMPLE: u64 = 2;
const LOCATION: u64 = 4;
const FUNCTION: u64 = 5;
const STRING_TABLE: u64 = 6;
const DEFAULT_SAMPLE_TYPE: u64 = 14;

impl Summary {
    /// Writes the exclusive sums of every metric. `shown` is the one that pprof shows first.
    pub fn write_pprof(&self, shown: usize, out: &mut dyn Write) -> io::Result<()> {
        let (new, nodes, mut strings) = (Message::default, self.tree().nodes(), Names::default());
        let mut text = |text: &str| u64::from(strings.number(text).0);
        text("");
        let mut profile = new().number(DEFAULT_SAMPLE_TYPE, text(&self.metrics()[shown]));
        for name in self.metrics() {
            let unit = if is_time(name) { "nanoseconds" } else { "count" };
            profile = profile.bytes(SAMPLE_TYPE, &new().number(1, text(name)).number(2, text(unit)).0);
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
                profile = profile
                    .bytes(FUNCTION, &new().number(1, id).number(2, text(name)).number(4, text(file)).0);
                profile = profile
                    .bytes(LOCATION, &new().number(1, id).bytes(4, &new().number(1, id).number(2, line).0).0);
            }
            let values = (0..self.metrics().len()).map(|metric| self.whole_sum(context, metric));
            if values.clone().any(|value| value > 0) {
                let called =
                    self.tree().ancestry(context as u32).filter(|&node| nodes[node as usize].parent != 0);
                let stack =
                    [2 * context as u64].into_iter().chain(called.map(|node| 2 * u64::from(node) + 1));
                profile = profile.bytes(SAMPLE, &new().numbers(1, stack).numbers(2, values).0);
            }
        }
        out.write_all(
            &strings.iter().fold(profile, |profile, text| profile.bytes(STRING_TABLE, text.as_bytes())).0,
        )
    }
}
