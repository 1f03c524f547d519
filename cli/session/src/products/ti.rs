//! `--ti`, which is smpirun's `-trace-ti`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use maquette_analysis::trace::TimeIndependent;

use super::{Bench, Finisher, Products};
use crate::draft::spool_and_folder;
use crate::output::cannot_write;

pub(super) fn prepare(options: &Products, bench: &Bench<'_>) -> Result<Option<Finisher>> {
    let Some(name) = &options.ti else { return Ok(None) };
    let (index, job, failed) = (bench.outputs.claim(name)?, bench.job, cannot_write(name));
    let mut listed = name.clone().into_os_string();
    listed.push("_files");
    let listed = PathBuf::from(listed);
    let folder = std::path::absolute(&listed)?;
    ensure!(folder.is_dir() || !folder.exists(), "{failed}: {} is in the way", listed.display());
    let (spool, draft) = spool_and_folder(&folder).context(failed.clone())?;
    let speeds = (0..job.size()).map(|rank| job.platform().topology.host(job.host(rank)).speed);
    let trace = bench.attach(TimeIndependent::new(spool, speeds));
    bench.watch(&trace, TimeIndependent::has_failed);
    Ok(Some(Box::new(move |job, outcome| {
        let mut trace = trace.try_borrow_mut()?;
        ensure!(
            outcome.failure.is_none() || trace.has_failed(),
            "{failed}: a run that failed cannot be replayed"
        );
        trace.finish(draft.path()).context(failed)?;
        let mut files = (0..job.size()).map(TimeIndependent::file_name);
        // No earlier file is replaced until all the new ones have found room.
        index.write(|index| {
            files.clone().try_for_each(|file| writeln!(index, "{}", listed.join(file).display()))?;
            index.flush()?;
            fs::create_dir_all(&folder)?;
            files.try_for_each(|file| fs::rename(draft.path().join(&file), folder.join(file)))
        })
    })))
}
