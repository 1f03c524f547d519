//! Running a program's ranks, and judging how they end.

use maquette_counters::Meters;
use maquette_sim_core::Span;
use maquette_sim_core::hints;
use maquette_smpi::{Job, Rank};

use crate::caller::{Caller, Fatal, Runtime};
use crate::prelude::*;
use crate::process::Phase;

/// How long the others go on after a rank fails before `MPI_Finalize`. Real launchers take a moment
/// too, and programs rely on it: one rank prints the usage, and all exit.
const GRACE: Span = Span::from_millis(1);

/// How the ranks have ended so far.
#[derive(Default)]
struct Endings {
    count: u32,
    /// The first rank to exit with a status other than zero, and that status.
    failed: Option<(u32, i32)>,
    unfinalized: Vec<u32>,
}

/// Makes `job` the one that the program's calls act on. Call it once, before any rank runs.
pub fn install(job: Job, meters: Meters, fatal: Fatal) {
    let runtime = Runtime::install(job.clone(), meters, fatal, |rank| Process::of(rank));
    maquette_loader::lend_memory(crate::smpi::LENDER);
    Process::install((0..job.size()).map(|index| Caller::new(job.rank(index), runtime)));
}

/// Runs the program as one rank.
pub async fn run_rank(rank: Rank) -> Result<()> {
    let status =
        maquette_loader::run(rank.index(), |stack| hints::note_stack(rank.job().kernel(), stack)).await;
    // Boxed, so that the ranks do not carry its state all their lives.
    Box::pin(end(Process::of(rank.index()), status)).await;
    Ok(())
}

async fn end(me: &Process, status: i32) {
    let rank = me.rank();
    rank.compute_for(me.pause()).await;
    crate::papi::end_rank(me);
    let last = {
        let mut endings = me.shared::<Endings>();
        endings.count += 1;
        if status != 0 {
            endings.failed.get_or_insert((rank.index(), status));
        } else if me.phase.get() == Phase::Running {
            endings.unfinalized.push(rank.index());
        }
        endings.count == rank.size()
    };
    let early = status != 0 && me.phase.get() != Phase::Finalized;
    if early && !last {
        rank.sleep(GRACE).await;
    }
    let failed = me.shared::<Endings>().failed;
    match failed {
        Some((culprit, status)) if last || early => {
            let when =
                if Process::of(culprit).phase.get() == Phase::Running { " before MPI_Finalize" } else { "" };
            Process::of(culprit)
                .rank()
                .abort(status, format!("rank {culprit} exited with status {status}{when}"));
        }
        _ if last => report_omissions(me),
        _ => {}
    }
}

fn report_omissions(me: &Process) {
    let ranks = std::mem::take(&mut me.shared::<Endings>().unfinalized);
    match ranks.iter().min() {
        Some(&first) => {
            me.rank().job().warn(format!("{} exited without MPI_Finalize", some_ranks(first, ranks.len())))
        }
        None => crate::request::report_leaks(me),
    }
}

/// Such as `rank 2` or `rank 2 and 5 others`.
pub(crate) fn some_ranks(first: u32, count: usize) -> String {
    match count {
        ..=1 => format!("rank {first}"),
        2 => format!("rank {first} and 1 other"),
        _ => format!("rank {first} and {} others", count - 1),
    }
}
