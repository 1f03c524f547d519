//! What a user should hear about a program that runs on regardless, and the words for its mistakes.

use maquette_data::Buffer;
use maquette_text::counted;
use rustc_hash::FxHashSet;

use crate::Call;
use crate::engine::Transmission;

/// More than this many would bury the summary.
const MOST: usize = 20;

pub(crate) struct Warnings {
    describe_site: fn(usize) -> String,
    seen_calls: FxHashSet<(Call, Call)>,
    texts: Vec<String>,
    left_out: u64,
}

fn contents(buffer: &Buffer) -> String {
    let (bytes, datatype) = (counted(buffer.bytes(), "byte"), buffer.datatype());
    if datatype.is_predefined() {
        format!("{bytes} ({} of {})", buffer.count(), datatype.name())
    } else {
        bytes
    }
}

impl Warnings {
    pub(crate) fn new(describe_site: fn(usize) -> String) -> Warnings {
        Warnings { describe_site, seen_calls: FxHashSet::default(), texts: Vec::new(), left_out: 0 }
    }

    /// Such as `MPI_Send at ring.c:17`.
    pub(crate) fn describe(&self, call: Call) -> String {
        match call.site {
            0 => call.name.to_owned(),
            site => format!("{} at {}", call.name, (self.describe_site)(site)),
        }
    }

    pub(crate) fn add(&mut self, text: String) {
        if self.texts.contains(&text) {
            return;
        }
        if self.texts.len() < MOST {
            self.texts.push(text);
        } else {
            self.left_out += 1;
        }
    }

    pub(crate) fn take(&mut self) -> Vec<String> {
        let mut texts = std::mem::take(&mut self.texts);
        texts.extend((self.left_out > 0).then(|| format!("and {} more", self.left_out)));
        texts
    }

    fn sent(&self, message: &Transmission, data: &Buffer) -> String {
        format!("rank {} sent {} in {}", message.from, contents(data), self.describe(*message.call))
    }

    #[cold]
    pub(crate) fn truncation(
        &self,
        message: &Transmission,
        data: &Buffer,
        call: Call,
        room: &Buffer,
    ) -> String {
        format!(
            "message truncated: {}, but rank {} has room for {} in {}; send less or receive more",
            self.sent(message, data),
            message.to,
            contents(room),
            self.describe(call),
        )
    }

    /// Real libraries deliver such a message too, so this is no error. It is said once for a pair of calls.
    #[cold]
    pub(crate) fn mismatched_types(
        &mut self,
        message: &Transmission,
        data: &Buffer,
        call: Call,
        room: &Buffer,
    ) {
        if self.seen_calls.insert((*message.call, call)) {
            self.add(format!(
                "mismatched types: {}, but rank {} receives {} in {}; use the same types on both sides",
                self.sent(message, data),
                message.to,
                contents(room),
                self.describe(call),
            ));
        }
    }
}
