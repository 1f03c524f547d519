//! What Maquette itself said among a point's output.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// Of one point. Its log has the rest.
const MOST_WARNINGS: usize = 20;
/// A longer line is taken in parts.
const LONGEST_LINE: u64 = 1 << 16;

#[derive(Default)]
pub(crate) struct Said {
    /// The last one's first line.
    pub(crate) error: Option<String>,
    /// Each once, with its `warning: ` or `note: `.
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn read(log: &Path) -> Said {
    let (mut said, mut line) = (Said::default(), Vec::new());
    let Ok(mut lines) = File::open(log).map(BufReader::new) else { return said };
    while lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if let Some((_, message)) = String::from_utf8_lossy(&line).trim_end().split_once("maquette: ") {
            if let Some(error) = message.strip_prefix("error: ") {
                said.error = Some(error.to_owned());
            } else if ["warning: ", "note: "].iter().any(|kind| message.starts_with(kind))
                && said.warnings.len() < MOST_WARNINGS
                && !said.warnings.iter().any(|earlier| earlier == message)
            {
                said.warnings.push(message.to_owned());
            }
        }
        line.clear();
    }
    said
}
