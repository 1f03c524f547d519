//! Every example is recorded and replayed exactly.

use std::path::PathBuf;
use std::rc::Rc;

use maquette_replay::Recorder;
use maquette_tasks::scheduler::NAMED;
use maquette_tasks::{Config, Launcher, Span};
use maquette_validation::{Scratch, repository};

use crate::{replayed_seconds, replays_exactly};

#[path = "../../../examples/cholesky.rs"]
mod cholesky;
#[path = "../../../examples/fibonacci.rs"]
mod fibonacci;
#[path = "../../../examples/merge_profiles.rs"]
#[expect(dead_code, reason = "its `main` reads the command line")]
mod merge_profiles;
#[path = "../../../examples/ring.rs"]
#[expect(dead_code, reason = "its `main` reads the command line")]
mod ring;
#[path = "../../../examples/stencil.rs"]
mod stencil;

fn files(folder: PathBuf) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(path) } else { vec![path] }).collect()
}

#[test]
fn those_that_the_command_runs() {
    let mut count = 0;
    for path in files(repository("examples")) {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).to_lowercase();
        let is_program = match path.extension().and_then(|extension| extension.to_str()) {
            Some("c" | "cpp" | "f90") => text.contains("mpi_init") || text.contains("int main"),
            Some("yaml") => text.contains("\ntasks:"),
            _ => false,
        };
        let name = path.file_name().unwrap().to_str().unwrap();
        let (options, arguments) = match name {
            _ if !is_program => continue,
            "scenario.c" => ("-n 4", "late-sender"),
            "task_scenario.c" => {
                ("-n 1 --workers 4 --spawn-overhead 300ns --switch-overhead 700ns", "fine-tasks 9")
            }
            "heat.c" => ("-n 4 --workers 2", "64 3"),
            "pingpong.c" => ("-n 2", ""),
            _ if name.ends_with(".yaml") || text.contains("#pragma omp") => ("-n 2 --workers 3", ""),
            _ => ("-n 8", ""),
        };
        let scratch = Scratch::default();
        std::fs::copy(&path, scratch.path(name)).unwrap();
        replays_exactly(&scratch, options, &format!("{name} {arguments}"));
        count += 1;
    }
    assert!(count >= 18, "{count}");
}

#[test]
fn those_in_rust() {
    let scratch = Scratch::default();
    let recorder = || Recorder::create(scratch.path("r")).unwrap();
    let check = |time: Span| assert_eq!(replayed_seconds(&scratch, ""), time.as_secs_f64());
    check(
        maquette_smpi::Launcher::new(7).record(recorder()).run(|world| ring::pass(world, 10)).unwrap().time,
    );
    let profile = merge_profiles::sample(9).unwrap();
    let each: Rc<[_]> = profile.ranks().iter().map(|rank| profile.of_rank(rank)).collect();
    let merge = move |world| merge_profiles::merge(world, each.clone());
    check(maquette_smpi::Launcher::new(5).record(recorder()).run(merge).unwrap().time);
    let four = || Launcher::new(1).workers(4).record(recorder());
    check(four().run(|tasks| fibonacci::fibonacci(tasks, 11)).unwrap().time);
    check(four().overheads(stencil::OVERHEADS).run(|tasks| stencil::heat(tasks, 1024)).unwrap().time);

    // Tasks are scheduled anew, so one recording serves for any workers and scheduler.
    four().run(cholesky::cholesky).unwrap();
    for (workers, &(name, scheduler)) in (3..).zip(NAMED) {
        let config = Config { workers: Some(workers), scheduler: Rc::new(scheduler), ..Config::default() };
        let live = Launcher::new(1).config(config).run(cholesky::cholesky).unwrap().time.as_secs_f64();
        assert_eq!(
            replayed_seconds(&scratch, &format!("--workers {workers} --scheduler {name}")),
            live,
            "{name}"
        );
    }
}
