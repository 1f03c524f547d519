//! What keeps measured time true. Nothing here depends on how quick this machine is: `validation/benchmark
//! steady` judges the times themselves.

use maquette_validation::Scratch;

fn built(name: &str, compiler: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.copy(&format!("validation/programs/measuring/{name}.c"));
    scratch.run(&format!("{compiler} -O1 -fno-builtin -w {name}.c -o {name}")).success();
    scratch
}

fn numbers(text: &str) -> Vec<f64> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn each_rank_has_a_heap_that_behaves_as_the_c_librarys() {
    for compiler in ["maquette cc", "mpicc.mpich -no-pie -fno-pie"] {
        let scratch = built("heap", compiler);
        for line in ["-n 1 ./heap", "-n 3 ./heap", "-n 3 ./heap guarded"] {
            assert_eq!(scratch.run(&format!("maquette run {line}")).success().stdout, "ok\n");
        }
        scratch.run("maquette run -n 2 ./heap twice").fails_with(&["double free", "rank "]);
    }
}

#[test]
fn every_rank_pays_for_its_own_pages() {
    let fresh = numbers(&built("pages", "maquette cc").run("maquette run -n 4 ./pages").success().stdout);
    // A block has 16 pages, of which the allocator has touched the first, and perhaps the last.
    assert!(fresh.len() == 4 && fresh.iter().all(|pages| (2800.0..=3200.0).contains(pages)), "{fresh:?}");
}

#[test]
fn a_measured_burst_draws_what_misses_the_platforms_cache() {
    let scratch = built("traffic", "maquette cc");
    // Four passes over 8 MiB then take a second for each time that they move it.
    let host = "hosts: [{name: node, processor: {caches: [{size: 512KiB}]}, dram: {bandwidth: 32MiB/s}}]\n";
    scratch.write("slow.yaml", host);
    let moved = |way: &str| {
        let outcome =
            scratch.run(&format!("maquette run -n 1 --platform slow.yaml ./traffic {way}")).success();
        assert!(!outcome.stderr.contains("could not be watched"), "{}", outcome.stderr);
        numbers(&outcome.stdout)[0]
    };
    // What is written is read first, and written back. A copy reads one half and writes the other.
    for (way, times) in [("read", 1.0), ("static", 1.0), ("update", 2.0), ("copy", 1.5)] {
        // A loaded machine can disturb how a partly watched burst is scaled up.
        let mut tries = [way; 3].map(moved);
        tries.sort_by(f64::total_cmp);
        assert!((tries[1] / times - 1.0).abs() < 0.3, "{way}: {tries:?}");
    }
    assert!(moved("small") < 0.3);
    // The kernel can still reach every page.
    moved("file");
}

#[test]
fn the_summary_says_how_far_measurements_were_corrected() {
    let scratch = built("steady", "maquette cc");
    let outcome = scratch.run("maquette run -n 16 --summary s.json ./steady 256 20 even list").success();
    assert!(outcome.stderr.contains("for cold caches"), "{}", outcome.stderr);
    let summary = scratch.json("s.json");
    let figure = |name: &str| summary["measurement"][name].as_f64().unwrap();
    let removed = figure("cold_caches") + figure("busy_neighbours") + figure("noise");
    assert!((figure("measured_seconds") * (1.0 - removed) / figure("corrected_seconds") - 1.0).abs() < 1e-9);
    // The default platform's cores are this machine's.
    let computed = 16.0 * summary["compute_seconds"]["mean"].as_f64().unwrap();
    assert!((computed / figure("corrected_seconds") - 1.0).abs() < 0.01, "{summary}");
    assert!(figure("uncertainty") > 0.0);

    scratch.run("maquette run -n 2 --compute none --summary s.json ./steady 24 2 even").success();
    assert!(scratch.json("s.json").get("measurement").is_none());
}
