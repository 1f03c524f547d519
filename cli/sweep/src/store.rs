//! A study's folder. Each point's result is a file, which appears whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use maquette_analysis::truth::Efficiency;
use maquette_session::Output;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::point::Point;
use crate::reads::Reads;

const VERSION: u32 = 1;
/// Of the folder for a point's files.
const LONGEST_NAME: usize = 200;

/// What a point that reached its end came to. Times are the mean rank's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Measures {
    pub(crate) seconds: f64,
    pub(crate) compute_seconds: f64,
    pub(crate) communication_seconds: f64,
    pub(crate) waiting_seconds: f64,
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    /// Where the time of computation came from.
    pub(crate) compute: String,
    pub(crate) replayed: bool,
    pub(crate) pop: Option<Efficiency>,
    /// Of measured computation, as a share of it: half the width of a 95% interval that repeats do not narrow.
    pub(crate) uncertainty: Option<f64>,
    /// The part of the time that computation may account for.
    #[serde(default)]
    pub(crate) decisive_seconds: f64,
    /// Maquette's warnings and notes.
    #[serde(default)]
    pub(crate) warnings: Vec<String>,
    /// Where the files that it wrote are, in the study's folder.
    pub(crate) files: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    result: Result<Measures, String>,
    #[serde(default)]
    reads: Reads,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn create(folder: &Path) -> Result<Store> {
        let made = ["points", "logs", "recordings", "scratch"]
            .iter()
            .try_for_each(|part| fs::create_dir_all(folder.join(part)));
        let folder = made
            .and_then(|()| folder.canonicalize())
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Store(folder))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Keeps other studies out until the file is closed. Some shared file systems have no locks.
    pub(crate) fn lock(&self) -> Result<File> {
        let file = File::create(self.path("lock"))
            .with_context(|| format!("cannot write in {}", self.0.display()))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another sweep is using {}\nWait for it, or choose another --output.", self.0.display());
        }
        Ok(file)
    }

    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(self.path("scratch"))
            .with_context(|| format!("cannot write in {}", self.0.display()))
    }

    pub(crate) fn write(
        &self,
        name: &str,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        // What follows from a run that was cut short must not be kept.
        maquette_interruption::check()?;
        Output::claim(&self.path(name))?.write(contents)
    }

    pub(crate) fn log(&self, point: &Point) -> PathBuf {
        self.path(&format!("logs/{}.txt", point.key))
    }

    pub(crate) fn profile(&self, point: &Point) -> PathBuf {
        self.path(&format!("points/{}.profile.json", point.key))
    }

    /// The name of a point's result.
    pub(crate) fn result(point: &Point) -> String {
        format!("points/{}.json", point.key)
    }

    /// Moves what a point wrote, in the working directory and elsewhere, to a new folder. Gives its name.
    pub(crate) fn keep(&self, point: &Point, parts: &[Option<PathBuf>; 2]) -> Result<Option<String>> {
        if parts.iter().all(Option::is_none) {
            return Ok(None);
        }
        let plain = |c: char| if c.is_ascii_alphanumeric() || "=.-".contains(c) { c } else { '_' };
        let label: String = point.label.chars().map(plain).take(LONGEST_NAME).collect();
        let keep = || {
            fs::create_dir_all(self.path("files"))?;
            let (mut name, mut run) = (format!("files/{label}"), 1);
            while let Err(error) = fs::create_dir(self.path(&name)) {
                if error.kind() != io::ErrorKind::AlreadyExists {
                    return Err(error);
                }
                run += 1;
                name = format!("files/{label}+{run}");
            }
            for (part, ending) in parts.iter().zip(["", ".outside"]) {
                part.iter().try_for_each(|part| fs::rename(part, self.path(&format!("{name}{ending}"))))?;
            }
            Ok(Some(name))
        };
        keep().with_context(|| format!("cannot keep the files of {} in {}", point.label, self.0.display()))
    }

    pub(crate) fn save(&self, point: &Point, result: Result<Measures, String>, reads: Reads) -> Result<()> {
        self.write(&Store::result(point), |file| {
            Ok(serde_json::to_writer(file, &Saved { version: VERSION, result, reads })?)
        })
    }

    pub(crate) fn forget(&self, point: &Point) -> Result<()> {
        self.remove(&self.path(&Store::result(point)))
    }

    pub(crate) fn remove(&self, file: &Path) -> Result<()> {
        match fs::remove_file(file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).context(format!("cannot remove {}", file.display()))
            }
            _ => Ok(()),
        }
    }

    /// A JSON file of the folder, unless it is missing or damaged.
    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(name)).ok()?).ok()
    }

    fn saved(&self, point: &Point) -> Option<Saved> {
        self.read::<Saved>(&Store::result(point)).filter(|saved| saved.version == VERSION)
    }

    /// What the program read on the way to a good result.
    pub(crate) fn reads(&self, point: &Point) -> Option<Reads> {
        self.saved(point).filter(|saved| saved.result.is_ok()).map(|saved| saved.reads)
    }

    /// A point's result, or why it has none.
    pub(crate) fn load(&self, point: &Point) -> Result<Measures, String> {
        let mut measures = self.saved(point).ok_or("it was stopped before it left a result")?.result?;
        measures.pop = measures.pop.filter(|_| point.explained);
        match point.explained && !(measures.pop.is_some() && self.profile(point).exists()) {
            true => Err("it left no profile".into()),
            false => Ok(measures),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reads::Surroundings;

    #[test]
    fn a_result_of_the_first_release_opens_and_is_not_trusted() {
        let saved: Saved = serde_json::from_str(include_str!("../fixtures/result-1.json")).unwrap();
        // 33 ms of work, and 1 MB at 12.5 GB/s after 1 us.
        assert_eq!((saved.version, saved.result.unwrap().seconds), (VERSION, 0.033_081));
        assert!(saved.reads.change(&Surroundings::new(false).unwrap()).is_some());
    }
}
