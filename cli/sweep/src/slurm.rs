//! Runs points as a Slurm job array. Its tasks save results as local points do, in a folder that
//! the nodes share.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use maquette_session::say;
use serde::{Deserialize, Serialize};

use crate::inputs::digest;
use crate::plan::Setup;
use crate::point::Point;
use crate::reuse;
use crate::store::Store;

/// Slurm's default limit on an array's size is 1,001.
const MOST_TASKS: usize = 1000;

/// Holds the number of an array that may still be running, and its cluster if Slurm names one.
const JOB_FILE: &str = "slurm-job";

/// Paths reach the script as arguments, so none is ever quoted.
const SCRIPT: &str = "#!/bin/sh\nexec \"$1\" sweep --array-task \"$2\"\n";

#[derive(Serialize, Deserialize)]
struct Array {
    setup: Setup,
    store: Store,
    tasks: Vec<Vec<Point>>,
}

pub(crate) fn run_task(file: &Path) -> Result<()> {
    let bytes = std::fs::read(file)
        .with_context(|| format!("cannot read {}: do the nodes share it?", file.display()))?;
    let Array { setup, store, tasks } = serde_json::from_slice(&bytes)?;
    let index = std::env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|index| index.parse::<usize>().ok());
    let points =
        index.and_then(|index| tasks.get(index)).context("this is no task of the study's job array")?;
    // A task that Slurm has requeued keeps what it had finished.
    let mut missing = points.iter().filter(|point| store.load(point).is_err());
    missing.try_for_each(|point| reuse::run(&setup, point, &store).map(drop))
}

/// Lists what is left of a job, which is `NUMBER` or `NUMBER;CLUSTER` as `sbatch --parsable` prints it.
/// Neither a hidden partition nor the user's own filters may make it seem to have ended.
fn query(job: &str) -> Command {
    let (number, cluster) =
        job.split_once(';').map_or((job, None), |(number, cluster)| (number, Some(cluster)));
    let mut squeue = Command::new("squeue");
    squeue.args(["--all", "--noheader", "--format=%i", "--jobs", number]);
    squeue.args(cluster.map(|cluster| format!("--clusters={cluster}")));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    squeue
}

/// Waits for the array of a sweep that was interrupted, so that no point runs twice.
pub(crate) fn await_earlier(store: &Store) -> Result<()> {
    let file = store.path(JOB_FILE);
    let Ok(job) = std::fs::read_to_string(&file) else { return Ok(()) };
    let remedy = || format!("cannot ask squeue about job {job}\nIf it has ended, remove {}.", file.display());
    say(&format!("maquette: waiting for Slurm job {job}\n"));
    let mut pause = Duration::from_millis(250);
    loop {
        let queue = query(&job).output().with_context(remedy)?;
        let forgotten = String::from_utf8_lossy(&queue.stderr).contains("Invalid job id");
        ensure!(queue.status.success() || forgotten, remedy());
        if !queue.stdout.split(|&byte| byte == b'\n').any(|line| line.first().is_some_and(u8::is_ascii_digit))
        {
            return Ok(std::fs::remove_file(&file)?);
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.2).min(Duration::from_secs(30));
    }
}

pub(crate) fn submit(
    setup: &Setup,
    points: &[Point],
    store: &Store,
    jobs: Option<u32>,
    options: &[String],
) -> Result<()> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for point in points {
        store.forget(point)?;
        let shared = if point.kin.is_shared() { &point.kin.run } else { &point.key };
        runs.entry((point.ranks, shared)).or_default().push(point.clone());
    }
    let mut tasks = vec![Vec::new(); runs.len().min(MOST_TASKS)];
    runs.into_values().enumerate().for_each(|(index, run)| tasks[index % MOST_TASKS].extend(run));
    let range =
        format!("--array=0-{}{}", tasks.len() - 1, jobs.map(|jobs| format!("%{jobs}")).unwrap_or_default());
    let array = Array { setup: setup.clone(), store: store.clone(), tasks };
    let name = format!("scratch/array-{}.json", digest(&array)?);
    store.write(&name, |file| Ok(serde_json::to_writer(file, &array)?))?;
    store.write("scratch/array.sh", |file| file.write_all(SCRIPT.as_bytes()))?;
    let logs = store.path("logs").display().to_string().replace('%', "%%");
    let mut sbatch = Command::new("sbatch");
    sbatch.args([
        "--parsable",
        "--job-name=maquette",
        "--ntasks=1",
        &format!("--output={logs}/slurm-%A-%a.txt"),
    ]);
    sbatch
        .args(options)
        .arg(range)
        .arg(store.path("scratch/array.sh"))
        .arg(&setup.maquette)
        .arg(store.path(&name));
    let answer = sbatch.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let answer = answer.context("cannot run sbatch: is this a Slurm cluster's login node?")?;
    let answer = String::from_utf8_lossy(&answer.stdout);
    // A site's wrapper may print more.
    let is_job = |line: &&str| line.split(';').next().is_some_and(|number| number.parse::<u64>().is_ok());
    let job = answer.lines().map(str::trim).rfind(is_job);
    let job =
        job.context("Slurm did not take the job array\nGive it what it asks for with --sbatch=OPTION.")?;
    store.write(JOB_FILE, |file| write!(file, "{job}"))?;
    say("maquette: the job goes on if you interrupt; the same command then collects it\n");
    await_earlier(store)
}
