//! `run` for a task graph, which needs no program.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use maquette_session::{Driver, MOST_RANKS, Options, Session};
use maquette_tasks::Graph;

pub(crate) fn run(path: &Path, mut options: Options) -> Result<ExitCode> {
    let graph = Graph::read(path)?;
    let (name, needed) = (path.display(), graph.localities());
    ensure!(
        needed <= MOST_RANKS,
        "{name} uses locality {}, and the most that can run is {MOST_RANKS}",
        needed - 1
    );
    let ranks = *options.ranks.get_or_insert(needed);
    ensure!(ranks >= needed, "{name} uses locality {}: run it with -n {needed} or more", needed - 1);
    // A graph runs no code, so all its work is declared.
    options.counters.compute = Some(maquette_counters::Compute::None);
    let session = Session::prepare(&options, Driver { has_tasks: true, ..Driver::default() })?;
    maquette_interruption::Watch::for_good()?;
    let program = graph.program();
    let mut outcome = session.job.run(move |rank| {
        let main = program(rank.tasks().expect("the session has tasks"));
        async {
            main.await;
            Ok(())
        }
    });
    Ok(ExitCode::from(session.conclude(&mut outcome) as u8))
}
