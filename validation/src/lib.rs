//! What the end-to-end tests share: a scratch folder in which to build and run programs as a
//! user would.

#![forbid(unsafe_code)]

pub mod kernels;
pub mod pingpong;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The `maquette` under test: the one that Cargo built beside this test.
pub fn maquette() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let binary = test.ancestors().nth(2).expect("tests live in target/PROFILE/deps").join("maquette");
    assert!(binary.exists(), "{} is missing: run `cargo build` first", binary.display());
    binary
}

/// A path below the repository's root.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// What a finished command left.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status, or `None` if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Outcome {
        Outcome {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Outcome {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Outcome {
        command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
    }

    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn success(self) -> Outcome {
        assert_eq!(self.status, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that the command failed without a panic, and that its message holds all of `words`.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) -> Outcome {
        assert!(self.status.is_some_and(|status| status != 0), "{self:#?}");
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in:\n{}", self.stderr);
        }
        self
    }
}

/// A temporary working directory.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Scratch(tempfile::tempdir().expect("a temporary folder can be made"))
    }
}

impl Scratch {
    /// The path of a file in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file in the folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), contents).expect("the scratch folder is writable");
        self
    }

    /// Copies a file of the repository into the folder, under its own name.
    pub fn copy(&self, path: &str) -> &Self {
        let source = repository(path);
        let name = source.file_name().expect("the path names a file");
        fs::copy(&source, self.0.path().join(name)).unwrap_or_else(|error| panic!("{path}: {error}"));
        self
    }

    /// Reads a file in the folder.
    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Reads a text file in the folder.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Reads a JSON file in the folder.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.bytes(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Prepares a command line, split at spaces, to run in the folder. A first word `maquette`
    /// stands for the binary under test.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().expect("the line is not empty") {
            "maquette" => Command::new(maquette()),
            other => Command::new(other),
        };
        command.args(words).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Runs a command line, as [`Scratch::command`] reads it.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }
}
