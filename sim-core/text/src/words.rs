//! Numbers in messages, and ranges of them.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// Reads a number, or a range such as `3-7`. One that runs backward is empty.
pub fn range<T: FromStr>(text: &str) -> Option<RangeInclusive<T>> {
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
}

/// Such as `1,024`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A number with its noun, such as `1 rank` or `1,024 switches`.
pub fn counted(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { plural })
}
