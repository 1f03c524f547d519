//! Declared work and counter paths, from Rust. Expected values are worked out beside each assertion.

use maquette_counters::{Format, Options, Value, Work};
use maquette_sim_core::{HostId, Span};
use maquette_smpi::{Job, Launcher};

fn values(job: &Job, path: &str) -> Vec<f64> {
    job.counters(path).unwrap().iter_mut().map(|counter| counter.value().as_f64()).collect()
}

/// Rank r declares 1000 (r + 1) flops and r cells, and sends r bytes to its right.
fn uneven_job() -> Job {
    let launcher = Launcher::new(4).events("default:PAPI_FP_OPS:declared::cells");
    let run = launcher.run(|world| async move {
        let rank = world.rank();
        world.work(&Work::new().flops(1000.0 * f64::from(rank + 1)).count("cells", rank.into())).await;
        world.send(&vec![0_u8; rank as usize], (rank + 1) % 4, 0).await?;
        world.recv::<u8>((rank + 3) % 4, 0).await.map(drop)
    });
    run.unwrap().job
}

#[test]
fn paths_expand_and_combine() {
    let job = uneven_job();
    let flops = "/papi{locality#*/worker-thread#*}/PAPI_FP_OPS";
    assert_eq!(values(&job, flops), [1000.0, 2000.0, 3000.0, 4000.0]);
    assert_eq!(values(&job, "/papi{locality#1,3/total}/declared::cells"), [1.0, 3.0]);
    assert_eq!(values(&job, "/papi{locality#2/pool#default/worker-thread#0}/papi_fp_*"), [3000.0]);
    assert_eq!(values(&job, "/mpi{locality#0/total}/bytes/*"), [0.0, 3.0]);
    // Deviations from 2500 are ±500 and ±1500.
    let expected =
        [("add", 1e4), ("subtract", -8e3), ("multiply", 24e12), ("mean", 2500.0), ("variance", 1.25e6)];
    for (operation, value) in
        expected.into_iter().chain([("median", 2500.0), ("min", 1e3), ("max", 4e3), ("count", 4.0)])
    {
        assert_eq!(values(&job, &format!("/arithmetics/{operation}@{flops}")), [value], "{operation}");
    }
    let quotient = |top, bottom| {
        let path = format!(
            "/arithmetics/divide@/papi{{locality#{top}}}/PAPI_FP_OPS,/papi{{locality#{bottom}}}/declared::cells"
        );
        job.counters(&path).unwrap()[0].value().to_string()
    };
    assert_eq!([quotient(0, 3), quotient(2, 2), quotient(0, 0)], ["333.3333333333333", "1500", "invalid"]);
    assert_eq!(values(&job, "/links{total}/bytes"), values(&job, "/arithmetics/add@/links{link#*}/bytes"));
    assert!(values(&job, "/links{total}/bytes")[0] >= 6.0);
}

#[test]
fn a_path_that_matches_nothing_is_an_error() {
    let job = uneven_job();
    let deep = format!("{}/mpi/count/sent{}", "/statistics{".repeat(10_000), "}/max".repeat(10_000));
    for (path, complaint) in [
        ("/papi{locality#4/total}/PAPI_FP_OPS", "the localities are 0 to 3"),
        ("/papi{locality#0/worker-thread#1}/PAPI_FP_OPS", "matches nothing"),
        ("/papi/PAPI_FP_OSP", "did you mean `PAPI_FP_OPS`"),
        ("/papi/PAPI_L1_DCM", "was not counted"),
        ("/papi/X*", "matches no event"),
        ("/mpi/count/snet", "did you mean `/mpi/count/sent`"),
        ("/mpi{locality#0/total/count/sent", "never closed"),
        ("/links{link#nowhere}/bytes", "unknown link"),
        ("/arithmetics/sum@/mpi/count/sent", "unknown operation"),
        ("/arithmetics/divide@/mpi{locality#0/total}/count/sent", "too few operands"),
        ("/statistics{/mpi/count/sent}/max@0", "cannot take"),
        (&deep, "at most 16"),
    ] {
        let error = job.counters(path).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_reset_disturbs_no_other_counter() {
    let run = Launcher::new(1).run(|world| async move {
        let open = |path| world.counters(path).unwrap().remove(0);
        let (mut reset, mut twin) = (open("/papi/PAPI_FP_OPS"), open("/papi/PAPI_FP_OPS"));
        let mut sum = open("/arithmetics/add@/papi/PAPI_FP_OPS,/papi/PAPI_FP_OPS");
        world.compute(300.0).await;
        let first = reset.reset();
        world.compute(40.0).await;
        Ok([first, sum.reset(), reset.value(), twin.value(), sum.value()])
    });
    assert_eq!(run.unwrap().results, [[300, 680, 40, 340, 0].map(Value::Integer)]);
}

#[test]
fn declared_work_follows_the_cost_model() {
    let platform = maquette_platforms::load(None, Some(1), &[]).unwrap();
    let (speed, processor) = (platform.topology.host(HostId(0)).speed, platform.processor(HostId(0)).clone());
    let time = |work: Work| {
        let program = move |world: maquette_smpi::Communicator| {
            let work = work.clone();
            async move {
                let start = world.now();
                world.work(&work).await;
                Ok((world.now() - start).as_secs_f64())
            }
        };
        Launcher::new(1).platform(platform.clone()).run(program).unwrap().results[0]
    };
    let copying = 1e9 * processor.costs.copied_byte / processor.frequency;
    assert!((time(Work::new().flops(speed).bytes(1_000_000_000)) - 1.0 - copying).abs() < 1e-9);
    assert_eq!(time(Work::new().flops(speed).count("PAPI_TOT_CYC", 2 * processor.frequency as u64)), 2.0);
}

/// Samples a rank that does 1000, 3000 and 8000 flops in its three milliseconds, then idles for half of one.
fn samples(paths: &[&str], options: Options) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = Options {
        print_counter: paths.iter().map(|path| path.to_string()).collect(),
        print_counter_destination: Some(file.path().into()),
        ..options
    };
    let run = Launcher::new(1).counters(options).run(|world| async move {
        for events in [1000, 3000, 8000] {
            world.work(&Work::new().time(Span::from_millis(1)).count("cells", events)).await;
        }
        world.sleep(Span::from_micros(500)).await;
        Ok(())
    });
    assert_eq!(run.unwrap().time, Span::from_micros(3500));
    std::fs::read_to_string(file.path()).unwrap()
}

#[test]
fn samples_spread_a_burst_over_its_time() {
    let options = Options {
        print_counter_interval: Some("750us".into()),
        print_counter_format: Format::CsvShort,
        print_counter_reset: vec!["step,/papi/declared::cells".into()],
        ..Options::default()
    };
    // At 1.5 ms: 1000 + 3000 / 2. At 2.25 ms: 4000 + 8000 / 4.
    let expected = "time [s],cells (declared),busy [ns] (simulated),step (declared)\n\
        0.000750,750,750000,750\n0.001500,2500,1500000,1750\n0.002250,6000,2250000,3500\n\
        0.003000,12000,3000000,6000\n0.003500,12000,3000000,0\n";
    assert_eq!(samples(&["cells,/papi/declared::cells", "busy,/mpi/time/compute"], options), expected);
}

#[test]
fn statistics_summarise_the_samples() {
    // With a reset the samples are 1000, 3000 and 8000; without, 1000, 4000 and 12000.
    let stddev = (26e6_f64 / 3.0).sqrt();
    let cases =
        [("average@1,1", 4000.0), ("median@1ms,1", 3000.0), ("stddev@1,1", stddev), ("min@1", 1000.0)];
    for (statistic, value) in cases.into_iter().chain([("max@1", 12000.0), ("rolling_average@1,2,1", 5500.0)])
    {
        let path = format!("/statistics{{/papi{{locality#0/total}}/declared::cells}}/{statistic}");
        let line = samples(&[&path], Options::default());
        let (name, rest) = line.split_once(",1,0.003500,[s],").unwrap();
        assert_eq!(name, if path.contains(',') { format!("\"{path}\"") } else { path });
        let printed: f64 = rest.strip_suffix(",[],declared\n").unwrap().parse().unwrap();
        assert!((printed - value).abs() < 1e-6, "{line}");
    }
}
