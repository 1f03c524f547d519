//! All that a run took from outside, and whether any of it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use maquette_process::{Sight, Sights};
use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::inputs::{digest, digest_file};
use crate::stdin::{Input, Taken};

/// What a sweep offers its points, besides files.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Surroundings {
    pub(crate) environment: Environment,
    #[serde(skip)]
    pub(crate) input: Arc<Input>,
    /// Tells this sweep from others. It is empty if the study lists its inputs, and so answers for those unseen.
    sweep: String,
}

impl Surroundings {
    pub(crate) fn new(lists_inputs: bool) -> Result<Surroundings> {
        let sweep = if lists_inputs { String::new() } else { digest(&SystemTime::now())? };
        Ok(Surroundings { environment: Environment::current()?, input: Arc::new(Input::standard()?), sweep })
    }
}

/// While a file's length, number and times are the same, so are its contents.
type Stamp = [i64; 6];

fn stamp(file: &Metadata) -> Stamp {
    [file.len() as i64, file.ino() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()]
}

/// A digest of a file, or of the names in a folder. Each is read once for all points.
fn contents(path: &Path, file: &Metadata) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<(PathBuf, Stamp), Option<String>>> = Mutex::new(BTreeMap::new());
    let read = || match file.is_dir() {
        true => {
            let entry = |it: fs::DirEntry| (it.file_name(), it.file_type().is_ok_and(|kind| kind.is_dir()));
            digest(&fs::read_dir(path).ok()?.flatten().map(entry).collect::<BTreeSet<_>>()).ok()
        }
        false => file.is_file().then(|| digest_file(path).ok())?,
    };
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry((path.to_owned(), stamp(file))).or_insert_with(read).clone()
}

/// What can be learnt of a file with such a look. A folder's own dates say only that something in it changed.
fn describe(path: &Path, sight: Sight, file: &Metadata) -> String {
    let detail = match sight {
        _ if file.is_symlink() => path.read_link().unwrap_or_default().display().to_string(),
        Sight::Contents => contents(path, file).unwrap_or_default(),
        Sight::Status if file.is_file() => format!("{} {}.{}", file.len(), file.mtime(), file.mtime_nsec()),
        Sight::Attributes if file.is_file() => format!("{}.{}", file.ctime(), file.ctime_nsec()),
        _ => String::new(),
    };
    format!("{:o} {detail}", file.mode())
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Missing,
    Was(Stamp, String),
    /// It was changed before the run ended, so what was read is not known.
    Lost,
}

impl State {
    fn of(path: &Path, sight: Sight, before: Option<Metadata>) -> State {
        let Some(before) = before else { return State::Missing };
        if sight == Sight::Contents && before.file_type().is_fifo() {
            // What a pipe gave cannot be looked at again, and while it is there it may give something else.
            return State::Missing;
        }
        let description = describe(path, sight, &before);
        let is_lasting = sight != Sight::Contents && !before.is_symlink()
            || path.symlink_metadata().is_ok_and(|now| stamp(&now) == stamp(&before));
        if is_lasting { State::Was(stamp(&before), description) } else { State::Lost }
    }

    fn holds(&self, path: &Path, sight: Sight) -> bool {
        match (self, path.symlink_metadata()) {
            (State::Missing, now) => now.is_err(),
            (State::Was(then, was), Ok(now)) => *then == stamp(&now) || *was == describe(path, sight, &now),
            _ => false,
        }
    }
}

/// A result from a release that kept less has an empty environment, and so is stale.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reads {
    sights: Vec<(String, Sight, State)>,
    environment: Environment,
    input: Option<Taken>,
    /// If it may have had more input: how, and the sweep that made the run.
    unlisted: Option<(String, String)>,
}

impl Reads {
    /// Those of a run that has ended. There are no `sights` if it was not confined.
    pub(crate) fn of(sights: Option<Sights>, input: Option<Taken>, surroundings: &Surroundings) -> Reads {
        let unconfined = || Sights { unseen: Some("ran unconfined".into()), ..Sights::default() };
        let (Sights { files, mut unseen }, mut sights) = (sights.unwrap_or_else(unconfined), Vec::new());
        for ((path, sight), before) in files {
            match path.to_str() {
                Some(name) => sights.push((name.to_owned(), sight, State::of(&path, sight, before))),
                None => unseen = Some("uses a file whose name is not UTF-8".into()),
            }
        }
        let unlisted = unseen.map(|way| (way, surroundings.sweep.clone()));
        Reads { sights, environment: surroundings.environment.clone(), input, unlisted }
    }

    /// Something that is no longer as the run found it, in words.
    pub(crate) fn change(&self, now: &Surroundings) -> Option<String> {
        let unlisted = self.unlisted.as_ref().filter(|(_, sweep)| *sweep != now.sweep);
        let unlisted = unlisted.map(|(way, _)| {
            format!("the program {way}, so not all of its input is known; list it with --input")
        });
        let file = || self.sights.iter().find(|(name, sight, state)| !state.holds(Path::new(name), *sight));
        let input = || self.input.as_ref().filter(|taken| !now.input.still_gives(taken));
        let change = (unlisted.or_else(|| self.environment.change(&now.environment)))
            .or_else(|| file().map(|(name, ..)| format!("{name} has changed since the program looked at it")))
            .or_else(|| input().map(|_| "standard input has changed".into()));
        change.map(|words| words.replace(char::is_control, " "))
    }
}
