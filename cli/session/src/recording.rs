//! The `--record` option.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use maquette_counters::Meters;
use maquette_replay::Recorder;
use maquette_smpi::{Job, Outcome};

use crate::Output;
use crate::output::cannot_write;

type Commit = Box<dyn FnOnce() -> io::Result<()>>;

/// A recording that takes its name only once it is whole.
pub(crate) struct Draft {
    name: PathBuf,
    pub(crate) recorder: Rc<RefCell<Recorder>>,
    commit: Cell<Option<Commit>>,
}

impl Draft {
    pub(crate) fn begin(name: &Path, job: &Job) -> Result<Draft> {
        let (file, commit) = Output::claim(name)?.open()?;
        ensure!(file.metadata()?.is_file(), "{}: a recording must be a regular file", cannot_write(name));
        let mut recorder = Recorder::new(file, job.size()).with_context(|| cannot_write(name))?;
        if job.runtime().is_some() {
            recorder.refuse(|| "threads or tasks, whose schedule depends on timing".into());
        }
        let recorder = Rc::new(RefCell::new(recorder));
        job.kernel().observers().attach(recorder.clone());
        Ok(Draft { name: name.to_owned(), recorder, commit: Cell::new(Some(Box::new(commit))) })
    }

    pub(crate) fn finish(&self, job: &Job, meters: &Meters, outcome: &Outcome) -> Result<()> {
        let Some(commit) = self.commit.take() else { return Ok(()) };
        ensure!(
            outcome.failure.is_none(),
            "{}: only a run that succeeds is recorded",
            cannot_write(&self.name)
        );
        let finished = self.recorder.borrow_mut().finish(job, meters);
        finished.and_then(|()| Ok(commit()?)).with_context(|| cannot_write(&self.name))
    }
}
