//! What an analysis tool claims to have found, as JSON or CSV.

use std::path::Path;

use maquette_text::{Error, Result, nearest, read_text};
use serde::Deserialize;
use strum::IntoEnumIterator;

use crate::truth::Pattern;

const VERSION: u32 = 1;
const COLUMNS: [&str; 4] = ["pattern", "rank", "where", "seconds"];

/// Time that a tool says was lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// How.
    pub pattern: Pattern,
    /// By which rank; with none, by all together.
    pub rank: Option<u32>,
    /// Text that one step of the call path contains; with none, anywhere.
    pub place: Option<String>,
    /// How much.
    pub seconds: f64,
}

/// Reads a pattern's name as tools print it: `late_sender`, `Late Sender`, `Wait at N×N`.
impl std::str::FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Pattern> {
        let letters = |text: &str| text.to_lowercase().replace('×', "x").replace([' ', '_', '-'], "");
        let known = Pattern::iter().find(|pattern| letters(&pattern.to_string()) == letters(text));
        known.ok_or_else(|| {
            Error::unknown("pattern", text, Pattern::iter().map(|pattern| pattern.to_string()))
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    pattern: String,
    /// Data frames write whole numbers with a point, if their column has gaps.
    rank: Option<f64>,
    #[serde(rename = "where")]
    place: Option<String>,
    seconds: f64,
}

impl TryFrom<Row> for Finding {
    type Error = Error;

    fn try_from(Row { pattern, rank, place, seconds }: Row) -> Result<Finding> {
        if !(seconds.is_finite() && seconds >= 0.0) {
            return Err(Error::new(format!("{seconds} is not a number of seconds"))
                .help("give the time lost, from 0 up"));
        }
        if let Some(rank) = rank.filter(|&rank| f64::from(rank as u32) != rank) {
            return Err(Error::new(format!("`{rank:?}` is not a rank")).help("give a whole number from 0 up"));
        }
        Ok(Finding {
            pattern: pattern.parse()?,
            rank: rank.map(|rank| rank as u32),
            place: place.filter(|place| !place.is_empty()),
            seconds,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    findings: Vec<Row>,
}

/// Reads a file whose name ends in `.json`, or any other as CSV.
pub fn read_findings(path: &Path) -> Result<Vec<Finding>> {
    let (name, text) = (path.display().to_string(), read_text(path)?);
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if is_json { from_json(&name, &text) } else { from_csv(&name, &text) }
}

fn from_json(name: &str, text: &str) -> Result<Vec<Finding>> {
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
            Finding::try_from(row).map_err(|error| error.from_origin(format!("{name}, finding {number}")))
        })
        .collect()
}

fn from_csv(name: &str, text: &str) -> Result<Vec<Finding>> {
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
            None => header = Some((columns(&record).map_err(here)?, record.len())),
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
fn columns(header: &csv::StringRecord) -> Result<[Option<usize>; 4]> {
    let mut places = [None; 4];
    for (place, title) in header.iter().enumerate().filter(|(_, title)| !title.is_empty()) {
        let Some(column) = COLUMNS.iter().position(|column| column.eq_ignore_ascii_case(title)) else {
            // A tool's other columns are its own business, but a slip in ours would change the score.
            match nearest(&title.to_lowercase(), COLUMNS) {
                Some(_) => return Err(Error::unknown("column", title, COLUMNS)),
                None => continue,
            }
        };
        if places[column].replace(place).is_some() {
            return Err(Error::new(format!("there are two columns `{title}`")).help("remove one"));
        }
    }
    match places {
        [Some(_), _, _, Some(_)] => Ok(places),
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

fn finding((header, width): &([Option<usize>; 4], usize), record: &csv::StringRecord) -> Result<Finding> {
    if record.iter().skip(*width).any(|cell| !cell.is_empty()) {
        return Err(Error::new("the row has more cells than the header")
            .help("write decimals with a point, and quote text that has a comma"));
    }
    let [pattern, rank, place, seconds] =
        header.map(|place| place.and_then(|place| record.get(place)).unwrap_or(""));
    let bad = |cell: &str, what| Error::new(format!("`{cell}` is not {what}"));
    let rank = (!rank.is_empty()).then(|| rank.parse().map_err(|_| bad(rank, "a rank"))).transpose()?;
    let seconds = with_point(seconds)
        .parse()
        .map_err(|_| bad(seconds, "a number of seconds").help("write it like 0.25 or 2.5e-3"))?;
    Row { pattern: pattern.to_owned(), rank, place: Some(place.to_owned()), seconds }.try_into()
}
