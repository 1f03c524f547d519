//! The files that results depend on. A result is saved under a digest of them, and only if they
//! did not change while it was made.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

pub(crate) fn digest(value: &impl Serialize) -> Result<String> {
    Ok(format!("{:032x}", xxh3_128(&serde_json::to_vec(value)?)))
}

pub(crate) fn digest_file(path: &Path) -> Result<String> {
    let mut hasher = Xxh3::new();
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut block = vec![0; 1 << 16];
    loop {
        match std::io::Read::read(&mut file, &mut block)
            .with_context(|| format!("cannot read {}", path.display()))?
        {
            0 => return Ok(format!("{:032x}", hasher.digest128())),
            length => hasher.update(&block[..length]),
        }
    }
}

/// A file's length, and when it was last written.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inputs(BTreeMap<PathBuf, (Stamp, String)>);

impl Inputs {
    /// Watches a file, and returns the digest of its contents.
    pub(crate) fn add(&mut self, path: &Path) -> Result<String> {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), (stamp(path), digest_file(path)?));
        }
        Ok(self.0[path].1.clone())
    }

    /// The same for each of the words, or its part after `=`, that names a file.
    pub(crate) fn add_named(&mut self, words: &[String]) -> Result<Vec<String>> {
        let names =
            words.iter().flat_map(|word| [word.as_str(), word.split_once('=').map_or("", |parts| parts.1)]);
        let names = names.map(Path::new);
        let is_pipe = |path: &&Path| path.metadata().is_ok_and(|file| file.file_type().is_fifo());
        let is_inherited = |path: &&Path| path.starts_with("/dev/fd") && !path.ends_with("0");
        if let Some(pipe) = names.clone().filter(is_inherited).find(is_pipe) {
            bail!(
                "{} is a pipe, which only one point could read\nSave its contents in a file, or send them to standard input.",
                pipe.display()
            );
        }
        names
            .filter(|path| {
                path.is_file() && !path.starts_with("/dev/stdin") && !path.starts_with("/dev/fd/0")
            })
            .map(|path| self.add(path))
            .collect()
    }

    /// Watches Maquette and the program's libraries, and lists them. They are large, so their stamps stand for them.
    pub(crate) fn add_installed(
        &mut self,
        maquette: &Path,
        program: &Path,
    ) -> Result<(String, Vec<PathBuf>)> {
        let listing = Command::new("ldd").arg(program).stdin(Stdio::null()).output();
        let listing = listing.context("cannot run ldd, to find the program's libraries")?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let libraries = listing
            .lines()
            .filter_map(|line| Some(line.trim().rsplit(" => ").next()?.rsplit_once(" (0x")?.0));
        // Nodes of one cluster may each have their own copy of a library, so only Maquette is watched.
        self.0.insert(maquette.to_owned(), (stamp(maquette), String::new()));
        let all: Vec<_> = libraries.map(PathBuf::from).chain([maquette.to_owned()]).collect();
        Ok((digest(&all.iter().map(|path| stamp(path)).collect::<Vec<_>>())?, all))
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.0.iter().try_for_each(|(path, (before, digest))| {
            let same = stamp(path) == *before || digest_file(path).is_ok_and(|now| now == *digest);
            ensure!(same, "{} changed during the study", path.display());
            Ok(())
        })
    }
}
