//! Damaged copies of every text that users write: each either works all the way or is refused with a
//! message. For a longer campaign, set `MAQUETTE_FUZZ_CASES`.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use maquette_analysis::read_findings;
use maquette_calibration::{Fit, Measurements};
use maquette_platforms::{Placement, Platform, Source};
use maquette_smpi::Launcher;
use maquette_tasks::{Config, Graph};
use maquette_validation::{Scratch, repository};
use rand::prelude::*;

/// Numbers at the edges of their types, and marks that mean something to one format or another.
const NUMBERS: &str = "0 1 2 3 -1 0.5 1e-30 1e-12 1e7 1e18 1e29 1e308 1e999 4294967295 4294967296 \
                       18446744073709551615 NaN inf 007";
const MARKS: &str = "{}[]<>\"'`,;:.=-+*?/\\#@&%!|\n\r\t é×\u{a0}\u{feff}😀";

type Verdict = Result<(), Box<dyn std::error::Error>>;

/// Changes, drops or repeats a few of the words, numbers and marks of a text.
fn damaged(text: &str, random: &mut SmallRng) -> String {
    let kind = |letter: char| (letter.is_alphabetic(), letter.is_ascii_digit() || letter == '.');
    let letters: Vec<char> = text.chars().collect();
    let runs = letters.chunk_by(|&one, &next| kind(one) == kind(next) && kind(one) != (false, false));
    let mut tokens: Vec<String> = runs.map(String::from_iter).collect();
    let numbers: Vec<usize> = (0..tokens.len()).filter(|&at| tokens[at].parse::<f64>().is_ok()).collect();
    for _ in 0..random.random_range(1..=3) {
        let (at, other) = (random.random_range(0..tokens.len()), random.random_range(0..tokens.len()));
        match random.random_range(0..8) {
            0 => tokens[at].clear(),
            1 => tokens[at] = tokens[other].clone(),
            2 => tokens[at].extend(MARKS.chars().choose(random)),
            3 => tokens[at] = tokens[other..tokens.len().min(other + 12)].concat(),
            _ => {
                let at = numbers.choose(random).copied().unwrap_or(at);
                tokens[at] = NUMBERS.split(' ').choose(random).unwrap().into();
            }
        }
    }
    tokens.concat()
}

/// The samples must work, and some of their damaged copies must work and some not.
fn fuzz(samples: &[&str], cases: u64, work: impl Fn(&str) -> Verdict) {
    samples.iter().for_each(|sample| work(sample).unwrap_or_else(|error| panic!("{sample}\n{error}")));
    let cases = std::env::var("MAQUETTE_FUZZ_CASES").map_or(cases, |text| text.parse().unwrap());
    let (mut refused, mut panics) = (0, Vec::new());
    for seed in 0..cases {
        let random = &mut SmallRng::seed_from_u64(seed);
        let text = damaged(samples.choose(random).unwrap(), random);
        match catch_unwind(AssertUnwindSafe(|| work(&text).map_err(|error| error.to_string()))) {
            Ok(Ok(())) => {}
            Ok(Err(message)) if (10..4000).contains(&message.len()) => refused += 1,
            _ => panics.push(text),
        }
    }
    assert!(panics.is_empty(), "{} texts have no clear answer, such as:\n{}", panics.len(), panics[0]);
    assert!(0 < refused && refused < cases, "{refused} of {cases} were refused");
}

fn sample(name: &str) -> String {
    fs::read_to_string(repository("validation/programs/parsers").join(name)).unwrap()
}

/// Computes, and passes a small and a large message round a ring.
fn simulate(launcher: Launcher) -> Result<maquette_smpi::Run<()>, maquette_smpi::LaunchError> {
    launcher.run(|world| async move {
        let (rank, size) = (world.rank(), world.size());
        world.compute(1e6).await;
        for bytes in [1, 70_000] {
            world.sendrecv(&vec![0u8; bytes], (rank + 1) % size, (rank + size - 1) % size, 0).await?;
        }
        Ok(())
    })
}

fn use_platform(source: Source) -> Verdict {
    let platform: Platform = source.build(Some(4))?;
    let converted = Source::parse("converted", &source.description().to_yaml()).unwrap();
    assert_eq!(converted.build(Some(4)).unwrap().topology.link_count(), platform.topology.link_count());
    assert!(platform.summary().contains("host") && platform.dot().contains("graph"));
    let hosts = platform.place(Some(4), &Placement::Random(1))?;
    platform.explain(hosts[0], hosts[1], 1 << 20)?;
    simulate(Launcher::new(4).platform(platform).placement(Placement::Random(1)))?;
    Ok(())
}

#[test]
fn platforms() {
    let samples = ["sites.yaml", "models.yaml", "zones.xml"].map(sample);
    fuzz(&samples.each_ref().map(String::as_str), 300, |text| use_platform(Source::parse("file", text)?));
}

#[test]
fn settings() {
    let samples = [
        "smpi/os:0:1e-6:1e-9;1024:2e-6:0",
        "smpi/lat-factor:0:2;65472:11.6 smpi/bw-factor:0:0.5;257:0.3",
        "network/TCP-gamma:4194304 network/weight-S:20537 smpi/send-is-detached-thresh:65536",
        "smpi/host-speed:2Gf smpi/cpu-threshold:1e-6 network/loopback-bw:1e10",
        "cluster.fat-tree:{down: [2, 2], up: [1, 2]}",
        "network.loggp:{latency: 1us, overhead: 200ns, gap: 100ns, gap-per-byte: 80ps}",
        "stragglers:[{ranks: \"0-1,3\", slowdown: 2}]",
        "cluster.numbers:001-003,7",
    ];
    fuzz(&samples, 600, |text| {
        let (key, value) = text.split_once(':').ok_or("there is no colon")?;
        use_platform(Source::open("default")?.configure(&[(key.into(), value.into())])?)
    });
}

#[test]
fn hostfiles() {
    let (scratch, platform) =
        (Scratch::default(), maquette_platforms::load(Some("classroom"), None, &[]).unwrap());
    let host = platform.topology.host_name(platform.place(Some(1), &Placement::Block).unwrap()[0]);
    let prefix = host.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let text =
        format!("{host} # one\nme@{host}:4 binding=user:0,1\n{host} slots=2 max_slots=4\n{prefix}*:2\n");
    fuzz(&[&text], 1000, |text| {
        let placement = Placement::Hostfile(scratch.write("hosts", text).path("hosts"));
        assert_eq!(platform.place(Some(7), &placement)?.len(), 7);
        Ok(())
    });
}

#[test]
fn counter_paths() {
    let samples = [
        "/papi{locality#0-1,3/worker-thread#*}/PAPI_FP_OPS",
        "/arithmetics/divide@/mpi{locality#0/total}/bytes/sent,/links{link#*_link_[0-2]_UP}/bytes",
        "/statistics{/arithmetics/variance@/threads{locality#?/pool#default/worker-thread#1}/time/a*}/rolling_median@10ms,3,1",
        "/statistics{/runtime{locality#2/total}/uptime}/stddev@2.5,0",
    ];
    fuzz(&samples, 600, |path| {
        let tasks = Config { workers: Some(2), ..Config::default() };
        let run = Launcher::new(4).events("default:PAPI_FP_OPS").tasks(tasks).run(|_| async { Ok(()) })?;
        for mut counter in run.job.counters(path)? {
            // What is printed can be asked for again.
            assert_eq!(run.job.counters(counter.path()).unwrap().len(), 1, "{}", counter.path());
            assert!(!counter.reset().to_string().is_empty());
        }
        Ok(())
    });
}

#[test]
fn event_lists() {
    let sample =
        "default:PAPI_FP_OPS:declared::cells;rank0-1,3/worker0:PAPI_TOT_INS;host=node-[2-2]:declared::flops";
    fuzz(&[sample], 300, |units| Ok(simulate(Launcher::new(4).events(units)).map(drop)?));
}

fn run_graph(path: &std::path::Path) -> Verdict {
    let graph = Graph::read(path)?;
    let localities = Some(graph.localities()).filter(|&count| count < 100).ok_or("too many localities")?;
    let program = graph.program();
    let launcher = Launcher::new(localities).tasks(Config { workers: Some(2), ..Config::default() });
    launcher.run(move |world| {
        let main = program(world.tasks().unwrap());
        async {
            main.await;
            Ok(())
        }
    })?;
    Ok(())
}

#[test]
fn task_graphs() {
    let (scratch, yaml) =
        (Scratch::default(), fs::read_to_string(repository("examples/pipeline.yaml")).unwrap());
    for (name, text) in [("graph.yaml", yaml), ("graph.dot", sample("graph.dot"))] {
        fuzz(&[&text], 400, |text| run_graph(&scratch.write(name, text).path(name)));
    }
}

#[test]
fn dot_means_what_graphviz_takes_it_to_mean() {
    let scratch = Scratch::default();
    let rewritten =
        scratch.copy("validation/programs/parsers/graph.dot").run("dot -Tcanon graph.dot").success();
    scratch.write("canon.dot", rewritten.stdout);
    // a and b take 3 ms, and their 25 MB reach d after 2 ms + 1 us. It takes 2 ms, and 4 ms for its
    // flops. Its 1,000 bytes reach e after 1.08 us, which takes 2 ms.
    for name in ["graph.dot", "canon.dot"] {
        let timers = scratch
            .run(&format!("maquette run --workers 2 --summary s.json --timers {name}"))
            .success()
            .stderr;
        assert_eq!(scratch.json("s.json")["simulated_seconds"], 0.013_002_08, "{name}");
        assert!(timers.contains(r#"left "and" right\\"#) && !timers.contains("\\N"), "{timers}");
    }
}

#[test]
fn findings() {
    let scratch = Scratch::default();
    let csv = "pattern,rank,where,seconds\n# a note\nlate_sender,1,\"a, b\",0.25\nWait at N×N,,,2.5e-3\n";
    let json = r#"{"version": 1, "findings": [{"pattern": "late_sender", "rank": 1, "seconds": 0.25}]}"#;
    for (name, text) in [("findings.csv", csv), ("findings.json", json)] {
        fuzz(&[text], 1000, |text| {
            let findings = read_findings(&scratch.write(name, text).path(name), &[])?;
            assert!(findings.iter().all(|finding| (0.0..f64::INFINITY).contains(&finding.seconds)));
            Ok(())
        });
    }
}

#[test]
fn findings_read_alike_from_spreadsheets_and_data_frames() {
    let scratch = Scratch::default();
    let read = |name, text: &str| read_findings(&scratch.write(name, text).path(name), &[]);
    let clean = read("clean.csv", "pattern,rank,seconds\nlate_sender,1,0.125\n").unwrap();
    assert_eq!((clean[0].locus.rank, clean[0].seconds), (Some(1), 0.125));
    assert_eq!(read("excel.csv", "sep=;\r\nPattern;Rank;Seconds\r\nLate Sender;1;0,125\r\n").unwrap(), clean);
    let frame = r#"{"findings": [{"pattern": "late_sender", "rank": 1.0, "seconds": 0.125}]}"#;
    assert_eq!(read("frame.json", frame).unwrap(), clean);
    for doubtful in ["1;1,125", "1.5;1", "-1;1"] {
        let error =
            read("doubtful.csv", &format!("pattern;rank;seconds\nlate_sender;{doubtful}\n")).unwrap_err();
        assert_eq!(error.line(), Some(2), "{error}");
    }
}

#[test]
fn benchmark_tables() {
    let table = "# OSU MPI Latency Test\n# Size  Latency (us)\n0 1.0\n1 1.0\n64 1.1\n1024 2.0\n4096 5.0\n65536 66.5\n\
                 1048576 1050\n# Size  Bandwidth (MB/s)\n1 2.0\n1024 800\n65536 990\n1048576 999\n";
    fuzz(&[table], 300, |text| {
        let mut measurements = Measurements::default();
        measurements.read("table", text)?;
        let fit = Fit::new("fitted", measurements)?;
        assert!(
            fit.predict(1000).is_finite() && !fit.plot().contains("NaN") && !fit.to_string().contains("NaN")
        );
        Ok(())
    });
}
