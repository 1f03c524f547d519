//! Benchmarks' output as it reaches a screen or a job's log.

use maquette_calibration::Measurements;

fn read(text: &str) -> Measurements {
    let mut measurements = Measurements::default();
    measurements.read("log", text).unwrap_or_else(|error| panic!("{error}"));
    measurements
}

fn assert_pingpong(text: &str, expected: &[(u64, f64)]) {
    let points: Vec<_> = read(text).pingpong.points().collect();
    assert_eq!(points.len(), expected.len(), "{points:?}");
    for (point, (bytes, seconds)) in points.iter().zip(expected) {
        assert!(point.0 == *bytes && (point.1 / seconds - 1.0).abs() < 1e-12, "{points:?}");
    }
}

const OSU: &str = "# OSU MPI Latency Test v5.8\n# Size   Latency (us)\n0    1.20\n\n1024    1.71\n";
const OWN: &str =
    "# Maquette calibration\nversion: 1\nlibrary: Some MPI 4\nhosts: a b\n8 2e-6 3e-6 1e-7 1e-7\n";
const NETPIPE_FILE: &str = "  1024 3906.25 0.000002\n";
const NETPIPE_3: &str = "  3:       4 bytes    100 times -->     56.02 Mbps in       0.54 usec\n";
const NETPIPE_5: &str = "\
  1: \x1b[32m      1  B\x1b[0m  100 times -->  \x1b[35m  8.889 Mbps\x1b[0m  in  \x1b[36m900.000 nsecs\x1b[0m
  2: \x1b[32m  1.024 KB\x1b[0m  100 times -->  \x1b[35m  3.901 Gbps\x1b[0m  in  \x1b[36m  2.100 usecs\x1b[0m
  3: \x1b[32m 10.000 MB\x1b[0m    4 times -->  \x1b[35m 79.840 Gbps\x1b[0m  in  \x1b[36m  1.002 msecs\x1b[0m
Completed with max bandwidth 79.840 Gbps 900.000 nsecs latency
";
const IMB: &str = "\
# Minimum message length in bytes:   0
#---------------------------------------------------
# Benchmarking PingPong
# #processes = 2
#---------------------------------------------------
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         2.00         0.00
      1048576           40       106.86      9812.84
      2097152 time-out.; Time limit (secs_per_sample * msg_sizes_list_len) is over

# Benchmarking Allreduce
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            4         1000         7.00         7.20         7.10
";

#[test]
fn netpipe_5_has_units_and_colours() {
    assert_pingpong(NETPIPE_5, &[(1, 900e-9), (1024, 2.1e-6), (10_000_000, 1.002e-3)]);
    assert_pingpong(NETPIPE_3, &[(4, 0.54e-6)]);
}

#[test]
fn of_intels_benchmarks_only_the_pingpong_counts() {
    assert_pingpong(IMB, &[(0, 2e-6), (1_048_576, 106.86e-6)]);
}

#[test]
fn launchers_labels_change_nothing() {
    let labels = [
        "0: ",
        "  0: ",
        "[0] ",
        "[1,0]<stdout>:",
        "[prterun-login-7@1,0]<stdout>: ",
        "Mon Mar  3 10:02:11 2025[1,0]<stdout>:",
    ];
    for text in [OSU, OWN, NETPIPE_FILE, NETPIPE_3, NETPIPE_5, IMB] {
        for label in labels {
            let labelled: String = text.lines().map(|line| format!("{label}{line}\n")).collect();
            assert_eq!(read(&labelled), read(text), "{labelled}");
        }
    }
}

#[test]
fn a_mistake_is_shown_after_the_label() {
    let error = Measurements::default().read("log", "0: # Size Latency (us)\n0: 8 0\n").unwrap_err();
    assert!(error.to_string().starts_with("log:2:6: expected a latency"), "{error}");
}
