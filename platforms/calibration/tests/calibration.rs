//! Reading benchmarks' output, and fitting known curves.

use maquette_calibration::{Fit, Measurements};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn read(text: &str) -> Result<Vec<(u64, f64)>, String> {
    let mut measurements = Measurements::default();
    measurements.read("file", text).map_err(|error| error.to_string())?;
    Ok(measurements.pingpong.points().map(|(bytes, seconds)| (bytes, (seconds * 1e9).round())).collect())
}

#[test]
fn every_way_of_saving_a_table_reads_alike() {
    for text in [
        "# OSU MPI Latency Test v5.8\n# Size          Latency (us)\n8     1.50\n1024    2.25\n",
        "2024 results\n3 4\n\n# OSU MPI Latency Test v7.4\n# Datatype: MPI_CHAR.\n# Size  Avg Latency(us)\n 8\t1.5\n\nUCX WARN x\n1024 2.25",
        "SIZE,LATENCY (US)\n8,1.50\n1024,2.25,\n,,\n",
        "\"Size\";\"Latency (us)\"\n\"1024\";\"2.25\"\n\"8\";\"1.50\"\n",
        "# Size Latency (us)\n8 1.4\n1024 2.25\n# Size Latency (us)\n8 1.5 # again\n8 9.0\n",
        "My run\n       8 40.690104   0.00000150\n    1024 3472.222222   0.00000225\n",
        "8 0.043 0.04 0.05 1.50\n1024 3.641 3.6 3.7 2.25\n",
        "0: node\n  0:  8 bytes  100 times -->  40.69 Mbps in  1.50 usec\n  1:  1024 bytes  9 times -->  3472.22 Mbps in  2.25 usec\n",
        "# Maquette calibration\nversion: 1\n8 1.5e-6 1 1 1\n1024 2.25e-6 1 1 1\n",
    ] {
        assert_eq!(read(text), Ok(vec![(8, 1500.0), (1024, 2250.0)]), "{text}");
    }
}

#[test]
fn mistakes_show_their_line_and_cause() {
    let many: String = (0..5000).map(|bytes| format!("{bytes} 1.0\n")).collect();
    for (rows, words) in [
        ("8 1,50", "file:2:3: expected a latency"),
        ("8 nan", "file:2:3: expected a latency"),
        ("8 0.00", "file:2:3: expected a latency"),
        ("8", "expected a latency"),
        ("-8 1.5", "file:2:1: expected a message size"),
        ("1,024 1.5", "file:2:1: expected a message size"),
        ("99999999999999999999 1.5", "expected a message size"),
        ("# Size Latency (ms)", "not OSU's"),
        ("# OSU MPI Allreduce Latency Test", "does not time messages from one rank to another"),
        ("# Maquette calibration\nversion: 2", "reads version 1"),
        ("", "no table"),
        (&many, "more than 4096"),
    ] {
        let error = read(&format!("# Size Latency (us)\n{rows}\n")).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    assert!(
        read("8 40.69 0.0000015\n16 40.69 0.0000015\n")
            .unwrap_err()
            .contains("file:2:4: this rate does not agree")
    );
    assert!(Fit::new("few", Measurements::default()).is_err());
}

#[test]
fn a_noisy_curve_gives_back_its_protocols() {
    for seed in 0..20 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (latency, limit) = (random.random_range(1e-6..1e-4), 1 << random.random_range(10..17));
        let rate = random.random_range(1e8..1e10);
        let truth = |bytes: u64| {
            if bytes < limit {
                latency + bytes as f64 / rate
            } else {
                3.0 * latency + bytes as f64 / (2.0 * rate)
            }
        };
        let mut measurements = Measurements { eager_below: Some(limit), ..Measurements::default() };
        for bytes in (8..88).map(|quarter| 2f64.powf(f64::from(quarter) / 4.0) as u64) {
            measurements.pingpong.add(bytes, truth(bytes) * random.random_range(0.99..1.01));
        }
        let fit = Fit::new("noisy", measurements).unwrap();
        assert_eq!(fit.description.network.latency_factor.len(), 2, "seed {seed}");
        for bytes in [0, 100, limit - 1, limit, 10_000_000] {
            assert!((fit.predict(bytes) / truth(bytes) - 1.0).abs() < 0.03, "seed {seed}, {bytes} bytes");
        }
    }
}

#[test]
fn overheads_and_contention_come_from_bursts_and_exchanges() {
    let mut measurements = Measurements::default();
    for bytes in (0..25).map(|power| 1 << power) {
        let drain = bytes as f64 / 1e9;
        measurements.pingpong.add(bytes, 10e-6 + drain);
        measurements.exchange.add(bytes, 10e-6 + 2.0 * drain);
        measurements.gap.add(bytes, drain.max(2e-6));
        measurements.send.add(bytes, 1e-6);
    }
    let description = Fit::new("half duplex", measurements).unwrap().description;
    assert!((description.mpi.send_overhead[0].time.0 / 1e-6 - 1.0).abs() < 0.1, "{}", description.to_yaml());
    assert!(
        (description.mpi.receive_overhead[0].time.0 / 2e-6 - 1.0).abs() < 0.1,
        "{}",
        description.to_yaml()
    );
    assert!(description.network.cross_traffic.unwrap().0 > 0.9);
}

#[test]
fn any_positive_times_give_a_valid_platform() {
    let random = &mut SmallRng::seed_from_u64(0);
    for _ in 0..200 {
        let eager_below = random.random_bool(0.7).then(|| (1 << random.random_range(0..24)) - 1);
        let mut measured = Measurements { eager_below, ..Measurements::default() };
        for bytes in (0..random.random_range(4..22)).map(|power| (1 << power) - 1) {
            for series in
                [&mut measured.pingpong, &mut measured.exchange, &mut measured.gap, &mut measured.send]
            {
                series.add(bytes, 10f64.powf(random.random_range(-8.0..0.0)));
            }
        }
        let fit = Fit::new("wild", measured).unwrap();
        assert!(fit.errors().all(|error| error.1.is_finite()) && fit.plot().ends_with("</svg>\n"));
    }
}
