//! `--ti`, which is smpirun's `-trace-ti`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use maquette_analysis::trace::TimeIndependent;

use super::{Bench, Finisher, Products};
use crate::Output;
use crate::output::cannot_write;

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(name) = &options.ti else { return Ok(None) };
    let (index, job, failed) = (Output::claim(name)?, bench.job, cannot_write(name));
    let mut listed = name.clone().into_os_string();
    listed.push("_files");
    let listed = PathBuf::from(listed);
    let folder = std::path::absolute(&listed)?;
    ensure!(folder.is_dir() || !folder.exists(), "{failed}: {} is in the way", listed.display());
    let draft = tempfile::Builder::new().prefix(".maquette-").tempdir_in(folder.parent().unwrap_or(&folder));
    let draft = draft.context(failed.clone())?;
    let speeds = (0..job.size()).map(|rank| job.platform().topology.host(job.host(rank)).speed);
    let trace = bench.attach(TimeIndependent::new(draft.path().to_owned(), speeds));
    Ok(Some(Box::new(move |job, outcome| {
        ensure!(outcome.failure.is_none(), "{failed}: a run that failed cannot be replayed");
        let mut files = (0..job.size()).map(TimeIndependent::file_name);
        trace
            .try_borrow_mut()?
            .finish()
            .and_then(|()| fs::create_dir_all(&folder))
            .and_then(|()| {
                files.clone().try_for_each(|file| fs::rename(draft.path().join(&file), folder.join(file)))
            })
            .context(failed)?;
        index.write(|index| files.try_for_each(|file| writeln!(index, "{}", listed.join(file).display())))
    })))
}
