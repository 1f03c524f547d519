//! The `--record` option.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Error, Result, ensure};
use maquette_analysis::SourceFrame;
use maquette_counters::Program;
use maquette_replay::Recorder;
use maquette_replay::symbols::Unwinder;
use maquette_smpi::{Job, Outcome};
use maquette_tasks::journal::Journal;

use crate::driver::Driver;
use crate::output::{Outputs, cannot_write};

/// A recording that takes its name only once it is whole.
pub(crate) struct Draft {
    name: PathBuf,
    pub(crate) recorder: Rc<Recorder>,
}

impl Draft {
    pub(crate) fn begin(name: &Path, job: &Job, driver: Driver, outputs: &Outputs) -> Result<Draft> {
        let (file, commit) = outputs.claim(name)?.open()?;
        ensure!(file.metadata()?.is_file(), "{}: a recording must be a regular file", cannot_write(name));
        let Driver { describe_site, symbols, program, .. } = driver;
        let frames = move |address| {
            let frames = (symbols.describe)(address).into_iter();
            frames.map(|SourceFrame { function, position }| (function, position)).collect()
        };
        let unwinder = Unwinder { stack: symbols.stack, describe: describe_site, frames: Box::new(frames) };
        let recorder = Recorder::new(file, commit, (program != Program::Declaring).then_some(unwinder));
        job.record(recorder.clone());
        Ok(Draft { name: name.to_owned(), recorder })
    }

    pub(crate) fn finish(&self, job: &Job, outcome: &Outcome) -> Result<()> {
        ensure!(
            outcome.failure.is_none() || self.recorder.has_failed(),
            "{}: only a run that succeeds is recorded",
            cannot_write(&self.name)
        );
        self.recorder.finish(job.runtime()).map_err(Error::msg).with_context(|| cannot_write(&self.name))
    }
}
