//! The syntax of a counter's path.

use maquette_sim_core::Span;
use maquette_text::Seconds;

use crate::{Error, Result};

/// How deeply `/statistics` and `/arithmetics` may nest.
const DEEPEST: usize = 16;

/// A path, taken apart.
#[derive(Debug, PartialEq)]
pub(super) struct Name<'a> {
    pub(super) object: &'a str,
    pub(super) instance: Option<&'a str>,
    pub(super) counter: &'a str,
    pub(super) parameters: Option<&'a str>,
}

impl<'a> Name<'a> {
    pub(super) fn parse(path: &'a str) -> Result<Name<'a>> {
        let malformed = |cause: &str| {
            Error::new(cause)
                .help("a path looks like '/papi{locality#0/total}/PAPI_TOT_INS'; quote it for the shell")
        };
        let lower = path.to_ascii_lowercase();
        if lower.matches("/statistics").count().max(lower.matches("/arithmetics").count()) > DEEPEST {
            return Err(Error::new(format!(
                "a path holds at most {DEEPEST} statistics and {DEEPEST} operations"
            )));
        }
        let rest =
            path.trim().strip_prefix('/').ok_or_else(|| malformed("the path does not start with `/`"))?;
        let (object, mut rest) = rest.split_at(rest.find(['{', '/']).unwrap_or(rest.len()));
        let mut instance = None;
        if rest.starts_with('{') {
            let end = outside_braces(rest).find(|&(_, c)| c == '}');
            let (end, _) = end.ok_or_else(|| malformed("a `{` is never closed"))?;
            (instance, rest) = (Some(rest[1..end].trim()), &rest[end + 1..]);
        }
        let rest = rest.strip_prefix('/').ok_or_else(|| malformed("the path names no counter"))?;
        let (counter, parameters) =
            rest.split_once('@').map_or((rest, None), |(name, rest)| (name, Some(rest)));
        Ok(Name { object, instance, counter: counter.trim(), parameters })
    }

    pub(super) fn is(&self, object: &str) -> bool {
        self.object.eq_ignore_ascii_case(object)
    }

    /// The paths after `@`. A comma separates two only if a path follows it.
    pub(super) fn operands(&self) -> Vec<&'a str> {
        let Some(list) = self.parameters else { return Vec::new() };
        let separates = |&(at, c): &(usize, char)| c == ',' && list[at + 1..].trim_start().starts_with('/');
        let mut from = 0;
        let ends = outside_braces(list).filter(separates).map(|(at, _)| at).chain([list.len()]);
        ends.map(|to| &list[std::mem::replace(&mut from, to + 1)..to]).collect()
    }
}

/// The characters after which no brace is open.
fn outside_braces(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    text.char_indices().filter(move |&(_, c)| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}

/// Splits `LABEL,PATH`.
pub(super) fn split_label(text: &str) -> (Option<&str>, &str) {
    match text.split_once(',') {
        Some((label, path)) if !label.contains('/') => (Some(label.trim()), path),
        _ => (None, text),
    }
}

/// The events, or patterns of events, that a well-formed path names.
pub(crate) fn named_events(path: &str) -> Vec<&str> {
    match Name::parse(split_label(path).1) {
        Ok(name) if name.is("papi") => vec![name.counter],
        Ok(name) if name.is("statistics") => name.instance.map(named_events).unwrap_or_default(),
        Ok(name) if name.is("arithmetics") => name.operands().into_iter().flat_map(named_events).collect(),
        _ => Vec::new(),
    }
}

/// Reads a sampling interval. As in HPX, a bare number is in milliseconds.
pub(super) fn interval(text: &str) -> Result<Span> {
    let text = text.trim();
    let unit = if text.parse::<f64>().is_ok() { "ms" } else { "" };
    match format!("{text}{unit}").parse().ok().map(|Seconds(seconds)| seconds) {
        Some(0.0) => Ok(Span::ZERO),
        Some(seconds) if (1e-9..1e7).contains(&seconds) => Ok(Span::from_secs_f64(seconds)),
        _ => Err(Error::new(format!("`{text}` is not an interval"))
            .help("write one like `10ms`, `250us` or `2s`, of 1 ns or more")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_paths_keep_their_braces_and_commas() {
        let inner = "/statistics{/papi{locality#0,2/total}/A}/max@10,1";
        let path = format!("/arithmetics/add@{inner}, /papi/perf::B");
        assert_eq!(Name::parse(&path).unwrap().operands(), [inner, " /papi/perf::B"]);
        assert_eq!(named_events(&format!("label,{path}")), ["A", "perf::B"]);
        let instance = Some("/papi{locality#0,2/total}/A");
        let expected = Name { object: "statistics", instance, counter: "max", parameters: Some("10,1") };
        assert_eq!(Name::parse(inner).unwrap(), expected);
    }

    #[test]
    fn intervals_take_units() {
        let read = |text| interval(text).ok().map(Span::as_nanos);
        assert_eq!(
            ["10", "0.5", "250 us", "2s", "1ns"].map(read),
            [10_000_000, 500_000, 250_000, 2_000_000_000, 1].map(Some)
        );
        assert_eq!(["-1", "nan", "inf", "1km", "", "1e-9ns"].map(read), [None; 6]);
    }
}
