//! Attributes' values, read as leniently as SimGrid reads them.

use maquette_text::{Bandwidth, Error, Result, shorten};

use crate::numbers::Numbers;

/// No link is faster; SimGrid's may be infinite.
const FASTEST: f64 = 1e30;

/// A quantity's number, without its unit.
fn magnitude(text: &str) -> Option<f64> {
    let infinite = text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("inf"));
    if infinite {
        Some(f64::INFINITY)
    } else {
        text.trim().trim_end_matches(char::is_alphabetic).parse().ok()
    }
}

/// Nothing for a quantity of zero, and otherwise what `parse` makes of it.
pub(super) fn unless_zero<T>(text: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    (magnitude(text) != Some(0.0)).then(|| parse(text)).transpose()
}

pub(super) fn bandwidth(text: &str) -> Result<Bandwidth> {
    match magnitude(text) {
        Some(FASTEST..) => Ok(Bandwidth(FASTEST)),
        _ => Bandwidth::parse_or_bare(text),
    }
}

/// Such as `4` or `4.0`.
pub(super) fn whole_number(text: &str) -> Result<u32> {
    let error = || Error::new(format!("`{}` is not a whole number below 2^32", shorten(text)));
    let digits =
        text.trim().split_once('.').filter(|(_, decimals)| decimals.bytes().all(|digit| digit == b'0'));
    digits.map_or(text.trim(), |(digits, _)| digits).parse().map_err(|_| error().help("write digits alone"))
}

/// The first `most` numbers of a list such as `0-3,7`. Zeros before them are lost.
pub(super) fn radical(text: &str, most: u32, notes: &mut Vec<String>) -> Result<String> {
    let (mut ranges, mut left) = (Vec::new(), most);
    for part in text.split(',') {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let [first, last] = [first, last].map(|end| {
            whole_number(end).map_err(|error| error.help("write numbers and ranges such as `0-3,7`"))
        });
        let (first, last) = (first?, last?);
        if last < first {
            notes.push(format!("the range {first}-{last} runs backward, and so names no host"));
        } else if left > 0 {
            let more = (last - first).min(left - 1);
            left -= more + 1;
            ranges.push(if more == 0 { first.to_string() } else { format!("{first}-{}", first + more) });
        }
    }
    if ranges.is_empty() {
        return Err(Error::new("every range here runs backward").help("write the lower number first"));
    }
    let list = ranges.join(",");
    Numbers::parse(&list).map(|_| list)
}
