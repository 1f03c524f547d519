//! The files and variables that a run read, as the loader reports them, and whether they have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::inputs::{digest, digest_file};

/// Names the file for the loader's report.
pub(crate) const VARIABLE: &str = "MAQUETTE_READS";

/// Files below these describe the machine or the moment, and are no input.
const MACHINE: [&str; 3] = ["/proc", "/sys", "/dev"];

/// What the process that plans a study sees. Under Slurm, its variables stand for those of the tasks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Surroundings {
    /// A digest of each variable's value.
    variables: BTreeMap<String, String>,
    /// Tells this sweep from others. It is empty if the study lists its inputs, and so answers for those unseen.
    sweep: String,
}

impl Surroundings {
    pub(crate) fn new(lists_inputs: bool) -> Result<Surroundings> {
        let variables =
            std::env::vars_os().map(|(name, value)| Ok((name.display().to_string(), digest(&value)?)));
        let sweep = if lists_inputs { String::new() } else { digest(&SystemTime::now())? };
        Ok(Surroundings { variables: variables.collect::<Result<_>>()?, sweep })
    }
}

/// While a file's length, number and times are the same, so are its contents.
type Stamp = [i64; 6];

fn stamp(file: &Metadata) -> Stamp {
    [file.len() as i64, file.ino() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]
}

fn modified(file: &Metadata) -> i128 {
    i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec())
}

/// A digest of a file, or of the names in a folder. Each is read once for all points.
fn contents(path: &Path, file: &Metadata) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<(PathBuf, Stamp), Option<String>>> = Mutex::new(BTreeMap::new());
    let read = || match file.is_dir() {
        true => {
            digest(&fs::read_dir(path).ok()?.flatten().map(|it| it.file_name()).collect::<BTreeSet<_>>()).ok()
        }
        false => file.is_file().then(|| digest_file(path).ok())?,
    };
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry((path.to_owned(), stamp(file))).or_insert_with(read).clone()
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Exists(bool),
    Holds(Stamp, Option<String>),
    /// It was changed before the run ended, so what was read is not known.
    Lost,
}

impl State {
    fn is_that_of(&self, path: &Path) -> bool {
        match (self, path.metadata()) {
            (State::Exists(existed), file) => *existed == file.is_ok(),
            (State::Holds(then, held), Ok(file)) => *then == stamp(&file) || *held == contents(path, &file),
            _ => false,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reads {
    files: BTreeMap<String, State>,
    variables: BTreeMap<String, Option<String>>,
    /// The sweep that made the run, if it may have read more than is listed.
    unseen: Option<String>,
}

impl Reads {
    /// Takes in the report of a run that has ended. The file was made just before it began.
    pub(crate) fn of(report: &Path, surroundings: &Surroundings) -> Reads {
        let (mut reads, mut written) = (Reads::default(), BTreeSet::new());
        let (mut probed, unseen) = (BTreeSet::new(), Some(surroundings.sweep.clone()));
        let Ok(records) = fs::read(report) else { return Reads { unseen, ..reads } };
        let born = report.metadata().and_then(|file| file.created()).ok();
        let start = born.and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok());
        let is_new = |time: i128| start.is_some_and(|start| time >= start.as_nanos() as i128);
        for record in records.split(|byte| *byte == 0).filter(|record| !record.is_empty()) {
            let words: Vec<_> = str::from_utf8(record).unwrap_or_default().splitn(3, ' ').collect();
            let [kind @ ("r" | "u" | "w" | "p" | "v"), time, name] = words[..] else {
                reads.unseen.clone_from(&unseen);
                continue;
            };
            let path = Path::new(name);
            match kind {
                "v" => _ = reads.variables.insert(name.into(), surroundings.variables.get(name).cloned()),
                _ if MACHINE.iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm") => {}
                _ if written.contains(name) => {}
                "w" => _ = written.insert(name),
                "p" => _ = probed.insert(name),
                _ => {
                    let state = match (time.parse::<i128>().ok(), path.metadata()) {
                        (Some(time), Ok(file)) if time == modified(&file) => {
                            State::Holds(stamp(&file), contents(path, &file))
                        }
                        (None, Err(_)) => State::Exists(false),
                        // The program's own temporary file.
                        (Some(time), Err(_)) if is_new(time) => continue,
                        // An output. Had it been read first, that would be reported too.
                        _ if kind == "u" => {
                            probed.remove(name);
                            continue;
                        }
                        (None, Ok(_)) => State::Exists(false),
                        _ => State::Lost,
                    };
                    reads.files.insert(name.into(), state);
                }
            }
        }
        for &name in probed.difference(&written) {
            reads.files.entry(name.into()).or_insert_with(|| State::Exists(Path::new(name).exists()));
        }
        reads
    }

    /// Something that is no longer as the run found it, in words.
    pub(crate) fn change(&self, now: &Surroundings) -> Option<String> {
        if self.unseen.as_ref().is_some_and(|sweep| *sweep != now.sweep) {
            return Some(
                "the program starts others, whose reading is not seen; list their files with --input".into(),
            );
        }
        let variable = self.variables.iter().find(|(name, then)| now.variables.get(*name) != then.as_ref());
        let file = || self.files.iter().find(|(name, state)| !state.is_that_of(Path::new(name)));
        let name = variable.map(|it| format!("the variable {}", it.0)).or_else(|| Some(file()?.0.clone()))?;
        Some(format!("{} has changed since the program read it", name.replace(char::is_control, " ")))
    }
}
