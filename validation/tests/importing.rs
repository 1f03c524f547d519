//! Time-independent traces, read and written, against SimGrid; and OTF2 traces against live runs.

use maquette_validation::{Outcome, Scratch};

const CLUSTER: &str = "-platform cluster.xml --cfg=network/optim:Full";
const NO_COMPUTATION: &str = "--cfg=smpi/simulate-computation:no";

/// A folder with the platform, and with `mix` if there is a command to compile it.
fn prepared(compiler: Option<&str>) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/importing/mix.c").copy("validation/programs/importing/cluster.xml");
    compiler.map(|compiler| scratch.run(&format!("{compiler} mix.c -o mix")).success());
    scratch
}

/// The simulated seconds of `maquette run` with these arguments.
fn ours(scratch: &Scratch, arguments: &str) -> f64 {
    scratch.run(&format!("maquette run --summary out.json {CLUSTER} {arguments}")).success();
    scratch.json("out.json")["simulated_seconds"].as_f64().unwrap()
}

fn simgrid_replay(scratch: &Scratch, ranks: u32, options: &str) -> f64 {
    let log = scratch.run(&format!("smpirun -np {ranks} {CLUSTER} {options}")).success().stderr;
    let time = log.split("Simulation time ").nth(1).unwrap_or_else(|| panic!("{log}"));
    time.split_whitespace().next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(expected > 0.0 && (found - expected).abs() <= share * expected, "{found} is not {expected}");
}

fn replay(scratch: &Scratch, trace: &str) -> Outcome {
    scratch.run(&format!("maquette replay {trace}"))
}

#[test]
fn simgrids_traces_take_simgrids_time() {
    let scratch = prepared(Some("smpicc -DUNEVEN"));
    for ranks in [2, 6, 16] {
        let trace = format!("-np {ranks} {CLUSTER} -trace-ti -trace-file t --cfg=smpi/host-speed:100Gf");
        scratch.run(&format!("smpirun {trace} ./mix")).success();
        for options in ["-replay t".to_owned(), format!("{NO_COMPUTATION} -replay t")] {
            assert_near(ours(&scratch, &options), simgrid_replay(&scratch, ranks, &options), 0.01);
        }
    }
}

/// Two ranks in one file, with tests, wildcards, default types, a sleep and a reduction's flops.
const BY_HAND: &str = "# By hand\n0 init 1\n1 init 1\n0 compute 1e6\n0 isend 1 0 1e5\n0 test 0 1 0\n0 test 0 1 0\n\
    0 test 0 1 0\n0 compute 1e7\n0 test 0 1 0\n0 wait 0 1 0\n1 irecv -555 -444 1e5\n1 wait -555 1 -444\n\
    1 sleep 0.001\n0 allreduce 1000 2e6\n1 allreduce 1000 2e6\n0 bcast 10\n1 bcast 10\n0 finalize\n1 finalize\n";

#[test]
fn a_trace_by_hand_takes_simgrids_time_however_it_is_saved() {
    let scratch = prepared(None);
    scratch.write("index", "both\n").write("both", BY_HAND);
    let expected = simgrid_replay(&scratch, 2, "-replay index");
    assert_near(ours(&scratch, "-replay index"), expected, 0.001);
    let untidy = BY_HAND.trim().replace('\n', " \r\n\r\n").replace(' ', " \t").to_uppercase();
    scratch.write("both", format!("\u{feff}{untidy}"));
    assert_near(ours(&scratch, "-replay both"), expected, 0.001);
}

#[test]
fn mistakes_in_a_trace_are_named_with_their_line() {
    let scratch = prepared(None);
    scratch.write("index", "zero\none\n").write("one", "1 init\n1 finalize\n");
    for (line, words) in [
        ("0 send 2 0 1", "zero:2: there is no rank 2"),
        ("0 send 1 0", "zero:2: expected a count from 0 to 2^40, but the line ends"),
        ("0 send 1 0 1 -1", "zero:2: the trace does not hold the size of this derived datatype"),
        ("0 compute 1,5", "zero:2: expected flops, but found `1,5`"),
        ("0 barrier 3", "zero:2: expected the end of the line"),
        ("0 ibarrier", "zero:2: the action `ibarrier` cannot be replayed"),
        ("1 barrier", "zero:2: the line is rank 1's"),
        ("0 compute 1", "zero:2: rank 0 ends without `finalize`"),
    ] {
        scratch.write("zero", format!("0 init\n{line}\n"));
        replay(&scratch, "index").fails_with(&[words]);
    }
    scratch
        .write("both", format!("0 init\n1 init\n{}1 barrier 3\n0 finalize\n", "0 sleep 0\n\n".repeat(100)));
    replay(&scratch, "both").fails_with(&["both:203: expected the end of the line"]);
    scratch.write("index", "zero\nmissing\n");
    replay(&scratch, "index").fails_with(&["index:2: there is no file `missing`"]);
}

#[test]
fn there_may_be_more_ranks_than_file_descriptors() {
    let (scratch, ranks) = (prepared(None), 300);
    scratch.write("index", (0..ranks).map(|rank| format!("r{rank}\n")).collect::<String>());
    for rank in 0..ranks {
        // Each file is several blocks long.
        let steps = format!("{rank} sleep 0.001 {:400}\n", "").repeat(200);
        scratch.write(&format!("r{rank}"), format!("{rank} init\n{steps}{rank} finalize\n"));
    }
    let maquette = maquette_validation::maquette();
    let mut command = scratch.command("prlimit --nofile=32");
    Outcome::of(command.arg(maquette).args(["replay", "index", "--summary", "out.json", "--ti", "again"]))
        .success();
    assert_near(scratch.json("out.json")["simulated_seconds"].as_f64().unwrap(), 0.2, 1e-9);
}

#[test]
fn simgrid_replays_our_traces_in_the_live_time() {
    let scratch = prepared(Some("maquette cc"));
    for (ranks, computation) in [(2, NO_COMPUTATION), (6, "--cfg=smpi/host-speed:10Gf")] {
        let live = ours(&scratch, &format!("-np {ranks} -trace-ti {computation} ./mix"));
        assert_near(simgrid_replay(&scratch, ranks, "-replay smpi_simgrid.txt"), live, 0.01);
        assert_near(ours(&scratch, "-replay smpi_simgrid.txt"), live, 1e-6);
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused_by_name() {
    let scratch = prepared(None);
    for (flag, call) in [("-DHALVES", "MPI_Comm_split"), ("-DUNEVEN", "MPI_Gatherv")] {
        scratch.run(&format!("maquette cc {flag} mix.c -o mix")).success();
        scratch.write("t", "precious").run("maquette run -n 4 --otf2 o --ti t ./mix").fails_with(&[call]);
        assert_eq!(scratch.bytes("t"), b"precious");
    }
    replay(&scratch, "o/traces.otf2").fails_with(&["rank 0", "MPI_Gatherv", "cannot be replayed"]);
}

#[test]
fn our_otf2_replays_in_the_live_time_and_damage_is_reported() {
    let scratch = prepared(Some("maquette cc"));
    let live = ours(&scratch, "-np 6 --otf2 o ./mix");
    assert_near(ours(&scratch, "-replay o/traces.otf2"), live, 1e-6);
    let events = scratch.bytes("o/traces/3.evt");
    scratch.write("o/traces/3.evt", &events[..events.len() / 2]);
    replay(&scratch, "o/traces.otf2").fails_with(&["o/traces.otf2", "rank 3"]);
    replay(scratch.write("text.otf2", "text"), "text.otf2").fails_with(&["not the anchor file"]);
}

#[test]
fn collectives_as_score_p_counts_them_replay_as_they_run_live() {
    let scratch = prepared(None);
    scratch.copy("validation/programs/importing/totals.c").copy("validation/programs/importing/totals.py");
    scratch.run("maquette cc totals.c -o totals").success();
    for (ranks, how) in [(2, ""), (5, ""), (8, ""), (7, "in-place")] {
        let run =
            format!("maquette run -n {ranks} {CLUSTER} --compute none --summary live.json ./totals {how}");
        scratch.write("lines", scratch.run(&run).success().stdout);
        scratch.run(&format!("/usr/bin/python3 totals.py lines o{ranks}")).success();
        let said =
            replay(&scratch, &format!("o{ranks}/traces.otf2 --summary out.json -{CLUSTER}")).success().stderr;
        assert!(said.contains("MPI_Alltoallv are estimated"), "{said}");
        let [live, replayed] = ["live.json", "out.json"].map(|name| scratch.json(name));
        assert_eq!(
            [&replayed["messages"], &replayed["bytes"]],
            [&live["messages"], &live["bytes"]],
            "{ranks}"
        );
        assert_near(
            replayed["simulated_seconds"].as_f64().unwrap(),
            live["simulated_seconds"].as_f64().unwrap(),
            1e-9,
        );
    }
}

#[test]
fn a_real_mpich_run_replays_as_the_program_runs_live() {
    let scratch = prepared(Some("mpicc.mpich -DPLAIN -DHALVES"));
    scratch.run("mpiexec.mpich -n 4 eztrace -t mpich ./mix").success();
    let replayed = ours(&scratch, &format!("{NO_COMPUTATION} -replay mix_trace/eztrace_log.otf2"));
    // A replay makes communicators for free, so the live run must have some time to spare.
    let live = ours(&scratch, &format!("-np 4 {NO_COMPUTATION} ./mix"));
    assert!(replayed < live);
    assert_near(replayed, live, 0.1);

    let scratch = prepared(Some("mpicc.mpich -DPLAIN"));
    scratch.run("mpiexec.mpich -n 2 eztrace -t mpich ./mix").success();
    let replayed = ours(&scratch, &format!("{NO_COMPUTATION} -replay mix_trace/eztrace_log.otf2"));
    assert_near(replayed, ours(&scratch, &format!("-np 2 {NO_COMPUTATION} ./mix")), 1e-9);

    // EZTrace 2.0 does not say where requests complete.
    let scratch = prepared(Some("mpicc.mpich"));
    scratch.run("mpiexec.mpich -n 2 eztrace -t mpich ./mix").success();
    replay(&scratch, "mix_trace/eztrace_log.otf2").fails_with(&["MPI_Irecv", "cannot be replayed"]);
}
