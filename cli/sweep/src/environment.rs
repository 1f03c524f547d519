//! The environment of a study's points. A program can read any of it unseen, so all of it is input.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::inputs::digest;

/// Variables that tell one login, terminal or batch job from the next. Points do not get them, so that a
/// study can be resumed from another. A star stands for any ending.
const OF_THE_SESSION: [&str; 30] = [
    "_",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "WINDOWID",
    "STY",
    "WINDOW",
    "TMUX*",
    "SSH_*",
    "GPG_TTY",
    "KRB5CCNAME",
    "XDG_SESSION_*",
    "DBUS_SESSION_*",
    "TERM_SESSION_ID",
    "GNOME_TERMINAL_*",
    "KONSOLE_*",
    "VSCODE_*",
    "WSL_INTEROP",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "MAKEFLAGS",
    "SLURM_*",
    "SLURMD_*",
    "PBS_*",
    "LSB_*",
    TEMPORARY,
];

/// It may differ between jobs too, but points need it.
const TEMPORARY: &str = "TMPDIR";

fn is_of_the_session(name: &str) -> bool {
    OF_THE_SESSION.iter().any(|it| it.strip_suffix('*').map_or(name == *it, |start| name.starts_with(start)))
}

fn variables() -> impl Iterator<Item = (String, OsString)> {
    std::env::vars_os().map(|(name, value)| (name.display().to_string(), value))
}

/// That of the process that plans a study. Under Slurm, it stands for the tasks'.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Environment {
    digest: String,
    /// A byte from each value, which is enough to say what changed and too little to give a secret away.
    hints: BTreeMap<String, u8>,
}

impl Environment {
    pub(crate) fn current() -> Result<Environment> {
        let all: BTreeMap<_, _> = variables().filter(|(name, _)| !is_of_the_session(name)).collect();
        let hints = all.iter().map(|(name, value)| (name.clone(), xxh3_64(value.as_encoded_bytes()) as u8));
        Ok(Environment { digest: digest(&all)?, hints: hints.collect() })
    }

    /// Keeps all other variables from a point.
    pub(crate) fn impose(&self, command: &mut Command) {
        for (name, _) in variables().filter(|(name, _)| name != TEMPORARY && !self.hints.contains_key(name)) {
            command.env_remove(name);
        }
    }

    /// What differs from `now`, in words.
    pub(crate) fn change(&self, now: &Environment) -> Option<String> {
        let mut names = self.hints.keys().chain(now.hints.keys());
        (self.digest != now.digest).then(|| {
            match names.find(|&name| self.hints.get(name) != now.hints.get(name)) {
                Some(name) => format!("the variable {name} has changed"),
                None => "the environment has changed".into(),
            }
        })
    }
}
