//! What an analysis tool claims to have found, as JSON or CSV.

use std::collections::BTreeMap;
use std::path::Path;

use maquette_text::{Error, Result, nearest, read_text};
use serde::Deserialize;
use serde::de::IgnoredAny;
use strum::IntoEnumIterator;

use crate::truth::Pattern;

const VERSION: f64 = 1.0;
const COLUMNS: [&str; 6] = ["pattern", "rank", "where", "seconds", "cause_rank", "cause_where"];
/// Columns that claim nothing. Any other might, so it is refused rather than left ungraded.
const REMARKS: [&str; 7] = ["tool", "id", "note", "notes", "comment", "comments", "description"];

/// A part of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Locus {
    /// A rank; with none, all together.
    pub rank: Option<u32>,
    /// Text that one step of the call path contains; with none, anywhere.
    pub place: Option<String>,
}

/// Time that a tool says was lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// How.
    pub pattern: Pattern,
    /// Who lost it, and where. For a delay cost, who caused the loss.
    pub locus: Locus,
    /// Who was waited for, and where that rank was when it came.
    pub cause: Locus,
    /// How much.
    pub seconds: f64,
}

/// A name without its case and its spacing.
fn letters(text: &str) -> String {
    text.to_lowercase().replace('×', "x").replace([' ', '_', '-'], "")
}

/// Fails unless a column that is not graded is known to claim nothing.
fn check_ungraded(title: &str, ignored: &[String]) -> Result<()> {
    if REMARKS.into_iter().chain(ignored.iter().map(String::as_str)).any(|it| letters(it) == letters(title)) {
        return Ok(());
    }
    let hint =
        nearest(&title.to_lowercase(), COLUMNS).map_or(String::new(), |it| format!("did you mean `{it}`? "));
    Err(Error::new(format!("the column `{}` cannot be graded", title.escape_debug())).help(format!(
        "{hint}the columns are {}; name any that claim nothing in --ignore-columns",
        COLUMNS.join(", ")
    )))
}

/// Reads a pattern's name as tools print it: `late_sender`, `Late Sender`, `Wait at N×N`.
impl std::str::FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Pattern> {
        let singular = |text: &str| letters(text).trim_end_matches('s').to_owned();
        let known = Pattern::iter().find(|pattern| singular(&pattern.to_string()) == singular(text));
        known.ok_or_else(|| {
            Error::unknown("pattern", text, Pattern::iter().map(|pattern| pattern.to_string()))
        })
    }
}

/// Whole numbers are read as reals, since data frames write them with a point if their column has gaps.
#[derive(Deserialize)]
struct Row {
    pattern: String,
    rank: Option<f64>,
    #[serde(rename = "where")]
    place: Option<String>,
    seconds: f64,
    cause_rank: Option<f64>,
    cause_where: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

fn locus(rank: Option<f64>, place: Option<String>) -> Result<Locus> {
    if let Some(rank) = rank.filter(|&rank| f64::from(rank as u32) != rank) {
        return Err(Error::new(format!("`{rank:?}` is not a rank")).help("give a whole number from 0 up"));
    }
    let place = place.map(|place| place.trim().to_owned()).filter(|place| !place.is_empty());
    Ok(Locus { rank: rank.map(|rank| rank as u32), place })
}

impl Row {
    fn finding(self, ignored: &[String]) -> Result<Finding> {
        let Row { pattern, rank, place, seconds, cause_rank, cause_where, others } = self;
        others.keys().try_for_each(|title| check_ungraded(title, ignored))?;
        if !(seconds.is_finite() && seconds >= 0.0) {
            return Err(Error::new(format!("{seconds} is not a number of seconds"))
                .help("give the time lost, from 0 up"));
        }
        let (pattern, cause) = (pattern.parse()?, locus(cause_rank, cause_where)?);
        if pattern == Pattern::DelayCost && cause != Locus::default() {
            return Err(Error::new("a delay cost is a cause, and has none")
                .help("give who caused it and where under `rank` and `where`"));
        }
        Ok(Finding { pattern, locus: locus(rank, place)?, cause, seconds })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<f64>,
    findings: Vec<Row>,
}

/// Reads a file whose name ends in `.json`, or any other as CSV. The `ignored` columns claim nothing.
pub fn read_findings(path: &Path, ignored: &[String]) -> Result<Vec<Finding>> {
    let (name, text) = (path.display().to_string(), read_text(path)?);
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if is_json { from_json(&name, &text, ignored) } else { from_csv(&name, &text, ignored) }
}

fn from_json(name: &str, text: &str, ignored: &[String]) -> Result<Vec<Finding>> {
    let file: File = serde_json::from_str(text).map_err(|error| {
        let example =
            r#"write {"version": 1, "findings": [{"pattern": "late_sender", "rank": 1, "seconds": 0.25}]}"#;
        Error::new(error.to_string()).help(example).at(name, text, error.line(), error.column().max(1))
    })?;
    if let Some(version) = file.version.filter(|&version| version != VERSION) {
        return Err(Error::new(format!("this release reads version {VERSION} of findings, not {version}"))
            .from_origin(name));
    }
    let numbered = (1..).zip(file.findings);
    numbered
        .map(|(number, row)| {
            row.finding(ignored).map_err(|error| error.from_origin(format!("{name}, finding {number}")))
        })
        .collect()
}

fn from_csv(name: &str, text: &str, ignored: &[String]) -> Result<Vec<Finding>> {
    // No column's name holds a separator, so the header shows which one is in use.
    let first =
        text.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#')).unwrap_or_default();
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(first.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b','));
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    let (mut header, mut findings) = (None, Vec::new());
    for record in builder.from_reader(text.as_bytes()).into_records() {
        let record = record.map_err(|error| Error::new(error.to_string()).from_origin(name))?;
        // The reader's position is that of the blank lines and comments before the record.
        let start = record.position().map_or(1, |position| position.line() as usize);
        let here = |error: Error| {
            let skipped =
                text.lines().skip(start - 1).take_while(|line| line.is_empty() || line.starts_with('#'));
            error.at(name, text, start + skipped.count(), 1)
        };
        match &header {
            _ if record.iter().all(str::is_empty) => {}
            // Excel's way to name the separator.
            None if record[0].eq_ignore_ascii_case("sep=") => {}
            None => header = Some((columns(&record, ignored).map_err(here)?, record.len())),
            Some(header) => findings.push(finding(header, &record).map_err(here)?),
        }
    }
    let empty = || {
        Error::new("the file is empty")
            .help("to report nothing, write the header `pattern,seconds`")
            .from_origin(name)
    };
    header.map(|_| findings).ok_or_else(empty)
}

/// The place of each of [`COLUMNS`].
fn columns(header: &csv::StringRecord, ignored: &[String]) -> Result<[Option<usize>; COLUMNS.len()]> {
    let (mut places, mut graded) = ([None; COLUMNS.len()], Ok(()));
    for (place, title) in header.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
        let Some(column) = COLUMNS.iter().position(|column| letters(column) == letters(title)) else {
            graded = graded.and_then(|()| check_ungraded(title, ignored));
            continue;
        };
        if places[column].replace(place).is_some() {
            return Err(Error::new(format!("there are two columns `{title}`")).help("remove one"));
        }
    }
    // A line with none of our columns is no header at all.
    if places.iter().any(Option::is_some) {
        graded?;
    }
    match places {
        [Some(_), _, _, Some(_), ..] => Ok(places),
        _ => Err(Error::new("the header must have the columns `pattern` and `seconds`")
            .help("add the missing one, and remove any title above the header")),
    }
}

/// A decimal comma becomes a point, unless it could as well stand between thousands.
fn with_point(number: &str) -> String {
    let is_doubtful =
        |(whole, part): (&str, &str)| whole.len() <= 3 && !whole.starts_with('0') && part.len() == 3;
    if number.split_once(',').is_some_and(is_doubtful) { number.into() } else { number.replacen(',', ".", 1) }
}

fn finding(
    (header, width): &([Option<usize>; COLUMNS.len()], usize),
    record: &csv::StringRecord,
) -> Result<Finding> {
    if record.iter().skip(*width).any(|cell| !cell.is_empty()) {
        return Err(Error::new("the row has more cells than the header")
            .help("write decimals with a point, and quote text that has a comma"));
    }
    let [pattern, rank, place, seconds, cause_rank, cause_where] =
        header.map(|place| place.and_then(|place| record.get(place)).unwrap_or(""));
    let bad = |cell: &str, what| Error::new(format!("`{cell}` is not {what}"));
    let whole = |cell: &str| {
        (!cell.is_empty()).then(|| with_point(cell).parse().map_err(|_| bad(cell, "a rank"))).transpose()
    };
    let (rank, cause_rank) = (whole(rank)?, whole(cause_rank)?);
    let seconds = with_point(seconds)
        .parse()
        .map_err(|_| bad(seconds, "a number of seconds").help("write it like 0.25 or 2.5e-3"))?;
    let (pattern, place, cause_where) =
        (pattern.to_owned(), Some(place.to_owned()), Some(cause_where.to_owned()));
    Row { pattern, rank, place, seconds, cause_rank, cause_where, others: BTreeMap::new() }.finding(&[])
}
