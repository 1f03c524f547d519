//! Runs points as a Slurm job array. Its tasks save results as local points do, in a folder that
//! the nodes share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use maquette_session::say;
use serde::{Deserialize, Serialize};

use crate::inputs::digest;
use crate::plan::Setup;
use crate::point::Point;
use crate::reuse;
use crate::stdin::Input;
use crate::store::Store;

/// Holds the number of an array that may still be running, and its cluster if Slurm names one.
const JOB_FILE: &str = "slurm-job";
/// Holds the files that each of its tasks will write.
const RESULTS_FILE: &str = "scratch/array-results.json";
/// Holds its standard input.
const INPUT_FILE: &str = "scratch/array-input";

/// What `sbatch` says of an array that is larger than the site, the account or the quality of service allows.
const TOO_LARGE: [&str; 3] = ["MaxSubmit", "job submit limit", "Invalid job array specification"];
/// The states of a task that has ended before its work did.
const CUT_SHORT: &str = "CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,BOOT_FAIL,DEADLINE,OUT_OF_MEMORY";

/// How long `squeue` may keep failing, as while the controller restarts.
const OUTAGE: Duration = Duration::from_secs(15 * 60);
/// How long a node's file may take to show here. By default, NFS remembers a folder for up to a minute.
const LAG: Duration = Duration::from_secs(70);

/// Paths reach the script as arguments, so none is ever quoted.
const SCRIPT: &str = "#!/bin/sh\nexec \"$1\" sweep --array-task \"$2\"\n";

#[derive(Serialize, Deserialize)]
struct Array {
    setup: Setup,
    store: Store,
    tasks: Vec<Vec<Point>>,
}

pub(crate) fn run_task(file: &Path, cache: PathBuf) -> Result<()> {
    let bytes =
        fs::read(file).with_context(|| format!("cannot read {}: do the nodes share it?", file.display()))?;
    let Array { mut setup, store, tasks } = serde_json::from_slice(&bytes)?;
    let input = store.path(INPUT_FILE);
    let input = File::open(&input).with_context(|| format!("cannot read {}", input.display()))?;
    setup.surroundings.input = Arc::new(Input::of(input));
    setup.exempt.push(cache);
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
    squeue.args(["--all", "--noheader", "--jobs", number]);
    squeue.args(cluster.map(|cluster| format!("--clusters={cluster}")));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    squeue
}

/// Pauses that grow from a quarter of a second to `longest`.
fn pauses(longest: Duration) -> impl FnMut() {
    let mut pause = Duration::from_millis(250);
    move || {
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.2).min(longest);
    }
}

fn await_queue(job: &str) -> Result<()> {
    let (mut pause, mut failing_since) = (pauses(Duration::from_secs(30)), None);
    loop {
        let queue = query(job).arg("--format=%i").output()?;
        let complaint = String::from_utf8_lossy(&queue.stderr);
        let is_task = |line: &[u8]| line.first().is_some_and(u8::is_ascii_digit);
        if !queue.status.success() && !complaint.contains("Invalid job id") {
            let since = failing_since.get_or_insert_with(|| {
                say(&format!(
                    "maquette: warning: squeue failed, and will be asked again: {}\n",
                    complaint.trim()
                ));
                Instant::now()
            });
            ensure!(since.elapsed() < OUTAGE, "{}", complaint.trim());
        } else if queue.stdout.split(|&byte| byte == b'\n').any(is_task) {
            failing_since = None;
        } else {
            return Ok(());
        }
        pause();
    }
}

/// Waits until the results of a job that has ended can be seen from this node.
fn await_results(job: &str, store: &Store) {
    let tasks: Vec<Vec<String>> = store.read(RESULTS_FILE).unwrap_or_default();
    let lacks = |results: &Vec<String>| results.iter().any(|name| !store.path(name).exists());
    if !tasks.iter().any(lacks) {
        return;
    }
    let failed = query(job).args(["--array", "--format=%K", "--states", CUT_SHORT]).output();
    let failed = failed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    let failed: Vec<usize> = failed.lines().flat_map(|line| line.trim().parse()).collect();
    let is_awaited = |(index, results): (usize, _)| !failed.contains(&index) && lacks(results);
    let (start, mut pause, mut has_said) = (Instant::now(), pauses(Duration::from_secs(2)), false);
    while tasks.iter().enumerate().any(is_awaited) && start.elapsed() < LAG {
        if !std::mem::replace(&mut has_said, true) {
            say("maquette: waiting for the results to show on this node\n");
        }
        pause();
        // Opening the folder makes NFS look at it again.
        drop(store.path("points").read_dir());
    }
}

/// Waits for the array of a sweep that was interrupted, so that no point runs twice.
pub(crate) fn await_earlier(store: &Store) -> Result<()> {
    let file = store.path(JOB_FILE);
    let Ok(job) = fs::read_to_string(&file) else { return Ok(()) };
    say(&format!("maquette: waiting for Slurm job {job}\n"));
    await_queue(&job).map_err(|error| {
        anyhow::anyhow!(
            "cannot ask squeue about job {job}: {error}\nIf it has ended, remove {}.",
            file.display()
        )
    })?;
    await_results(&job, store);
    [JOB_FILE, RESULTS_FILE, INPUT_FILE].iter().try_for_each(|name| store.remove(&store.path(name)))
}

/// Gives the job, or else Slurm's complaint.
fn offer(array: &Array, jobs: Option<u32>, options: &[String]) -> Result<Result<String, String>> {
    let Array { setup, store, tasks } = array;
    let range =
        format!("--array=0-{}{}", tasks.len() - 1, jobs.map(|jobs| format!("%{jobs}")).unwrap_or_default());
    let name = format!("scratch/array-{}.json", digest(array)?);
    let results: Vec<Vec<_>> =
        tasks.iter().map(|points| points.iter().map(Store::result).collect()).collect();
    store.write(&name, |file| Ok(serde_json::to_writer(file, array)?))?;
    store.write(RESULTS_FILE, |file| Ok(serde_json::to_writer(file, &results)?))?;
    store.write("scratch/array.sh", |file| file.write_all(SCRIPT.as_bytes()))?;
    let logs = store.path("logs").display().to_string().replace('%', "%%");
    let mut sbatch = Command::new("sbatch");
    sbatch.args(["--parsable", "--job-name=maquette", "--ntasks=1", "--export=ALL"]);
    sbatch.arg(format!("--output={logs}/slurm-%A-%a.txt")).args(options).arg(range);
    sbatch.arg(store.path("scratch/array.sh")).arg(&setup.maquette).arg(store.path(&name));
    let answer = sbatch.stdin(Stdio::null()).output();
    let answer = answer.context("cannot run sbatch: is this a Slurm cluster's login node?")?;
    let [answer, complaint] =
        [answer.stdout, answer.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    // A site's wrapper may print more.
    let is_job = |line: &&str| line.split(';').next().is_some_and(|number| number.parse::<u64>().is_ok());
    let Some(job) = answer.lines().map(str::trim).rfind(is_job) else {
        return store.remove(&store.path(&name)).map(|()| Err(complaint));
    };
    say(&complaint);
    Ok(Ok(job.to_owned()))
}

pub(crate) fn submit(
    setup: &Setup,
    points: &[Point],
    store: &Store,
    jobs: Option<u32>,
    most_tasks: u32,
    options: &[String],
) -> Result<()> {
    let input = &setup.surroundings.input;
    if input.is_silent() {
        say("maquette: reading standard input for the points; if they need none, give </dev/null\n");
    }
    store.write(INPUT_FILE, |file| input.save(file))?;
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for point in points {
        store.forget(point)?;
        let shared = if point.kin.is_shared() { &point.kin.run } else { &point.key };
        runs.entry((point.ranks, shared)).or_default().push(point.clone());
    }
    let mut size = runs.len().min(most_tasks as usize);
    let job = loop {
        let mut tasks = vec![Vec::new(); size];
        runs.values().enumerate().for_each(|(index, run)| tasks[index % size].extend_from_slice(run));
        match offer(&Array { setup: setup.clone(), store: store.clone(), tasks }, jobs, options)? {
            Ok(job) => break job,
            Err(complaint) if size > 1 && TOO_LARGE.iter().any(|words| complaint.contains(words)) => {
                say(&format!(
                    "maquette: Slurm refuses an array of {size} tasks, so each will run more points\n"
                ));
                size /= 2;
            }
            Err(complaint) => {
                say(&complaint);
                bail!("Slurm did not take the job array\nGive it what it asks for with --sbatch=OPTION.")
            }
        }
    };
    store.write(JOB_FILE, |file| write!(file, "{job}"))?;
    say("maquette: the job goes on if you interrupt; the same command then collects it\n");
    await_earlier(store)
}
