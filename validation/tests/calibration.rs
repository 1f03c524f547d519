//! `maquette calibrate`, as a user runs it. `validation/predict` checks its predictions.

use maquette_validation::Scratch;
use maquette_validation::pingpong::{one_way, with_pingpong};

#[test]
fn a_platform_fitted_to_osu_output_reproduces_it() {
    let micros =
        |bytes: u32| if bytes <= 8192 { 2.0 + f64::from(bytes) / 1e3 } else { 30.0 + f64::from(bytes) / 5e3 };
    let rows: String =
        (0..21).map(|power| format!("{}\t{:.2}\r\n", 1 << power, micros(1 << power))).collect();
    let scratch = with_pingpong();
    scratch.write(
        "osu.txt",
        format!("\u{feff}Our cluster\r\n\r\n# OSU MPI Latency Test v7.3\r\n# Size Latency (us)\r\n{rows}"),
    );
    let report = scratch.run("maquette calibrate osu.txt").success().stderr;
    assert!(
        report.contains("21 sizes in 2 segments") && report.contains("Not measured: the eager limit"),
        "{report}"
    );
    assert!(scratch.text("calibrated.svg").contains("median error 0."));
    for bytes in [0, 3000, 100_000, 3_000_000] {
        let seconds = one_way(&scratch, "-n 2 --platform calibrated.yaml", bytes.into());
        assert!((seconds * 1e6 / micros(bytes) - 1.0).abs() < 0.005, "{bytes} bytes took {seconds}");
    }
    scratch.run("maquette calibrate osu.txt").fails_with(&["calibrated.yaml exists"]);
    scratch.run("maquette calibrate osu.txt -o ./osu.txt").fails_with(&["used twice"]);
}

/// The benchmark runs inside the simulator, on a machine whose figures are known.
#[test]
fn the_benchmark_finds_a_known_machines_figures() {
    let scratch = with_pingpong();
    let machine = "cluster: {bandwidth: 100MB/s, latency: 500us}\n\
                   mpi: {eager-below: 5000B, send-overhead: [{time: 200us}], receive-overhead: [{time: 300us}]}\n";
    scratch.write("known.yaml", machine);
    let maquette = maquette_validation::maquette();
    let mut command = scratch.command("maquette calibrate -o fitted.yaml --save saved.txt");
    command.arg(format!("--mpicc='{}' cc", maquette.display()));
    command.arg(format!("--launcher='{}' run -n 2 --platform known.yaml --compute none", maquette.display()));
    let report = maquette_validation::Outcome::of(&mut command).success().stderr;
    assert!(
        report.contains("eager below  5000 bytes") && report.contains("these times are simulated"),
        "{report}"
    );
    for bytes in [8u32, 4999, 5000, 1_000_000] {
        let (seconds, expected) =
            (one_way(&scratch, "-n 2 --platform fitted.yaml", bytes.into()), 1.5e-3 + f64::from(bytes) / 1e8);
        assert!((seconds / expected - 1.0).abs() < 0.01, "{bytes} bytes took {seconds}, not {expected}");
    }
    scratch.run("maquette calibrate saved.txt -o again.yaml").success();
    assert_eq!(
        one_way(&scratch, "-n 2 --platform again.yaml", 77),
        one_way(&scratch, "-n 2 --platform fitted.yaml", 77)
    );
}

#[test]
fn real_netpipe_output_is_read() {
    let scratch = Scratch::default();
    let log = scratch.run("mpiexec.mpich -n 2 NPmpich2 -u 12 -p 0 -n 3 -o np.out").success();
    scratch.write("np.log", log.stdout + &log.stderr);
    for file in ["np.out", "np.log"] {
        let report = scratch.run(&format!("maquette calibrate {file} -o np.yaml")).success().stderr;
        assert!(report.contains("Measured by NetPIPE") && report.contains("7 sizes"), "{report}");
    }
}

#[test]
fn a_missing_mpi_or_table_is_named() {
    let scratch = Scratch::default();
    scratch
        .run("maquette calibrate --mpicc no-such-mpicc")
        .fails_with(&["`no-such-mpicc` failed", "--mpicc"]);
    scratch
        .run("maquette calibrate --mpicc mpicc.mpich --launcher env")
        .fails_with(&["exactly 2 ranks", "--launcher"]);
    scratch
        .write("notes.txt", "1 2\n3 4\n")
        .run("maquette calibrate notes.txt")
        .fails_with(&["notes.txt", "no table"]);
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}
