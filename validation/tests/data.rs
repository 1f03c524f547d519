//! Datatypes, one-sided communication and MPI-IO, from C.

use std::collections::BTreeMap;

use maquette_validation::{Scratch, maquette};

/// A message takes L = 10 us over two links, plus 1 ns a byte. Storage takes S = 100 us, plus 10 ns a byte.
const PLATFORM: &str = "\
version: 1
cluster: {speed: 1Gf, bandwidth: 1GB/s, latency: 5us}
storage: {bandwidth: 100MB/s, latency: 100us}
";
const RUN: &str = "maquette run --compute none --platform platform.yaml";

/// A folder that holds the program `name`, built.
fn build(name: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/data/check.h").copy(&format!("validation/programs/data/{name}.c"));
    scratch.write("platform.yaml", PLATFORM).run(&format!("maquette cc {name}.c -o {name}")).success();
    scratch
}

#[test]
fn random_datatypes_have_mpichs_bounds_contents_and_data() {
    let scratch = build("datatypes");
    scratch.run("mpicc.mpich datatypes.c -o reference").success();
    let expected = scratch.run("./reference").success().stdout;
    let ours = scratch.run("./datatypes").success().stdout;
    assert_eq!((ours.lines().count(), expected.lines().count()), (1500, 1500));
    ours.lines().zip(expected.lines()).for_each(|(ours, expected)| assert_eq!(ours, expected));
}

#[test]
fn operations_take_their_closed_form_times() {
    // The latency, a megabyte on the network, the storage latency and a megabyte on storage.
    let (l, m, s, d) = (10.0, 1000.0, 100.0, 10_000.0);
    let expected = BTreeMap::from([
        // A barrier of four ranks has two rounds.
        ("fence", 2.0 * l),
        // The others' barrier messages are there by the time that the put has arrived.
        ("put-fence", l + m),
        // The two share the target's link, and then rank 2's barrier message must travel.
        ("two-puts-fence", l + 2.0 * m + l),
        ("get-fence", l + l + m),
        ("start", l),
        ("wait", l + l + m),
        ("lock", 2.0 * l),
        ("unlock", 2.0 * l + (l + m) + l),
        // After that, the release reaches the target and the grant comes back.
        ("contended-lock", 2.0 * l + (l + m) + l + 2.0 * l),
        ("fetch-and-op", 2.0 * (l + 0.008)),
        // The data was copied, so this takes one poll.
        ("small-flush-local", 0.1),
        ("small-flush", (l + 1.0) + l),
        ("open", 2.0 * l + s),
        ("write", d + s),
        ("write-all", 2.0 * l + 4.0 * d + s),
        ("overlapped-shared-read", s + d + s),
    ]);
    let stdout = build("times").run(&format!("{RUN} -n 4 ./times")).success().stdout;
    let measured: BTreeMap<_, _> = stdout.lines().filter_map(|line| line.split_once(' ')).collect();
    assert!(measured.keys().eq(expected.keys()), "{stdout}");
    for (name, time) in expected {
        assert!(
            (measured[name].parse::<f64>().unwrap() - time).abs() < 0.003,
            "{name} should take {time} us:\n{stdout}"
        );
    }
}

#[test]
fn windows_keep_locks_and_order() {
    let scratch = build("windows");
    for ranks in [2, 7] {
        scratch.run(&format!("{RUN} -n {ranks} ./windows")).success();
    }
    scratch.run("maquette run -n 5 --platform ideal --compute none ./windows").success();
}

#[test]
fn mistakes_with_windows_are_explained() {
    let scratch = build("windows");
    let explains = |mistake, words| scratch.run(&format!("{RUN} -n 2 ./windows {mistake}")).fails_with(words);
    explains("range", &["MPI_Put", "displacement 99999", "800000 bytes", "MPI_ERR_RMA_RANGE"][..]);
    explains("epoch", &["MPI_Get", "no epoch is open", "MPI_ERR_RMA_SYNC"]);
    explains("detached", &["MPI_Put", "not all attached"]);
    explains("locks", &["rank 0 -> rank 1 -> rank 0", "MPI_Win_lock", "for rank 1 to unlock"]);
    explains("start", &["deadlock", "MPI_Win_start", "for rank 0 to call MPI_Win_post"]);
}

#[test]
fn files_hold_what_was_written_with_more_ranks_than_descriptors() {
    let (scratch, ranks) = (build("files"), 400);
    let run = RUN.replacen("maquette", &maquette().display().to_string(), 1);
    scratch.write("ordered", "old contents ".repeat(1000));
    scratch.run(&format!("prlimit --nofile=300 {run} -n {ranks} ./files")).success();
    let read = |name: &str| scratch.bytes(name);
    let numbers = || 0..50 * ranks;
    assert!(read("native").into_iter().eq(numbers().flat_map(i64::to_le_bytes)));
    assert!(read("external32").into_iter().eq(numbers().flat_map(|number| (number as i32).to_be_bytes())));
    assert!(read("narrow").into_iter().eq(numbers().flat_map(|number| (number as i16).to_le_bytes())));
    assert_eq!(read("ordered"), (0..ranks).map(|rank| format!("{rank},")).collect::<String>().as_bytes());
    for name in (0..ranks).map(|rank| format!("own-{rank}")) {
        assert_eq!(read(&name), name.as_bytes());
    }
}
