//! Reads a truth file.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use maquette_text::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Document, TRUTH_VERSION};

#[derive(Deserialize)]
struct Version {
    truth_version: u32,
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let file = File::open(path).map_err(|error| Error::new(format!("cannot read it: {error}")))?;
    serde_json::from_reader(BufReader::new(file)).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("it is not a whole truth file: {cause}"))
        .help("write one with `maquette run --truth FILE`")
}

impl Document {
    /// Reads and checks a file that `--truth` wrote.
    pub fn read(path: &Path) -> Result<Document> {
        let read = parse::<Document>(path);
        let version = read
            .as_ref()
            .map(|truth| truth.truth_version)
            .or_else(|_| parse::<Version>(path).map(|file| file.truth_version));
        let checked = match (version, read) {
            (Ok(version), _) if version != TRUTH_VERSION => {
                Err(Error::new(format!("it has version {version}, and this release reads {TRUTH_VERSION}"))
                    .help("use a newer Maquette"))
            }
            (_, Ok(truth))
                if truth
                    .timestamp_waits
                    .iter()
                    .chain(&truth.exact_waits)
                    .flat_map(|wait| [Some(wait.path), wait.cause_path])
                    .chain(truth.delay_costs.iter().map(|delay| Some(delay.path)))
                    .any(|path| path >= Some(truth.paths.len())) =>
            {
                Err(damaged("a wait has a path that is not listed"))
            }
            (_, read) => read,
        };
        checked.map_err(|error| error.from_origin(path.display().to_string()))
    }
}
