//! Command lines of MPICH's and Open MPI's `mpiexec`. The expected hosts are those of their manuals.

use maquette_validation::{Outcome, Scratch};

fn built() -> Scratch {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/launch/where.c").run("maquette cc where.c -o where").success();
    scratch.write("four.yaml", "cluster: {hosts: 4, cores: 4, speed: 1Gf, bandwidth: 1GB/s, latency: 1us}");
    scratch.write("slots", "node-1 slots=2\nnode-2 slots=2\nnode-3 slots=2\n");
    scratch.write("ranks", "\u{feff}# Placed\r\nrank 1=node-0 slot=0:0,1\r\n\r\nRank 0 = node-3 slot=1-2\r\nrank 2=+n1 slot=0\r\n");
    scratch
}

/// The number of each rank's host.
fn hosts(scratch: &Scratch, options: &str) -> String {
    let printed = scratch.run(&format!("maquette run -q {options} ./where")).success().stdout;
    let mut lines: Vec<_> = printed.lines().collect();
    lines.sort_by_key(|line| line.split(' ').next().unwrap().parse::<u32>().unwrap());
    lines.iter().map(|line| line.rsplit('-').next().unwrap()).collect()
}

#[test]
fn ranks_go_where_mpiexec_would_put_them() {
    let scratch = built();
    for (options, expected) in [
        ("-n 5 -hosts node-2,node-1", "21212"),
        ("-n 5 -hosts node-2:3,node-1:1 -ppn 2", "22112"),
        ("-host node-2,node-1 -ppn 2", "2211"),
        ("-H node-1,node-1,node-3", "113"),
        ("--host node-[2-3]:2", "2233"),
        ("-host localhost:5", "00001"),
        ("-f slots", "112233"),
        ("-hostfile slots -host node-2", "22"),
        ("--default-hostfile slots -np 4 --map-by node", "1231"),
        ("-machinefile slots -pernode", "123"),
        ("-n=3 --map-by ppr:2:node:PE=2", "001"),
        ("-c 4 -npernode 2 --rank-by node", "0101"),
        ("-n3 -bynode", "012"),
        ("--ranks-per-host 2", "00112233"),
        ("-rf ranks", "301"),
        ("-n 2 --map-by rankfile:file=ranks", "30"),
        ("--rankfile ranks -H node-3,node-2", "302"),
        (
            "-n 2 -bind-to core --allow-run-as-root --mca btl self -launcher fork -genvall -v --map-by socket",
            "00",
        ),
    ] {
        assert_eq!(hosts(&scratch, &format!("--platform four.yaml {options}")), expected, "{options}");
    }
}

#[test]
fn ranks_per_host_shapes_a_platform_that_has_no_size() {
    let scratch = built();
    assert_eq!(hosts(&scratch, "-n 5 --ranks-per-host 2"), "00112");
    assert_eq!(hosts(&scratch, "-n 3 --ranks-per-host 1 --cfg=cluster.cores:8"), "012");
    // Each rank has a core, so four of them take as long as one: 2 ms of work, and a message within the host.
    scratch.copy("validation/programs/sweep/amdahl.c");
    scratch.run("maquette run -n 4 --compute none --record rec amdahl.c 4").success();
    let said = scratch.run("maquette replay rec --ranks-per-host 4 --map --summary s.json").success().stderr;
    let summary = scratch.json("s.json");
    assert!(said.contains("[rank 3] -> node-0") && summary["compute_seconds"]["max"] == 2e-3, "{said}");
    scratch.run("maquette sweep -n 4 --compute none --ranks-per-host 4 amdahl.c 4").success();
    let swept =
        |series: usize| scratch.json("sweep/results.json")["series"][series]["rows"][0]["seconds"].clone();
    assert_eq!(swept(0), summary["simulated_seconds"]);
    scratch.run("maquette sweep -n 4 --compute none --vary ranks-per-host=1,4 amdahl.c 4").success();
    assert!(swept(0) != swept(1) && swept(1) == summary["simulated_seconds"]);
}

#[test]
fn the_program_starts_as_mpiexec_would_start_it() {
    let scratch = built();
    scratch.write("input", "typed").run("mkdir inner").success();
    for (options, expected) in [
        ("-genv A 1 -env B=2", "1;2;typed;"),
        ("-x A=x=y -x B", "x=y;b;typed;"),
        ("-genvnone -genv A 1", "1;none;typed;"),
        ("-envlist B,C --stdin none", "none;b;none;"),
    ] {
        let mut command = scratch.command(&format!("maquette run -n 2 {options} where.c A B -"));
        command.envs([("A", "a"), ("B", "b")]).stdin(std::fs::File::open(scratch.path("input")).unwrap());
        assert_eq!(Outcome::of(&mut command).success().stdout, expected, "{options}");
    }
    let inside =
        scratch.run("maquette run -n 1 -wdir inner --platform four.yaml --summary s.json ../where .");
    assert!(inside.success().stdout == "/inner;" && scratch.path("s.json").exists());
    for (option, expected) in [
        ("-l", "[0] 0 node-0\n[1] 1 node-1\n"),
        ("--tag-output", "[1,0]<stdout>:0 node-0\n[1,1]<stdout>:1 node-1\n"),
        ("-prepend-pattern %h/%r%%", "node-0/0%0 node-0\nnode-1/1%1 node-1\n"),
    ] {
        let run = scratch.run(&format!("maquette run -n 2 --compute none {option} ./where")).success();
        assert!(run.stdout == expected && run.stderr.contains("\n  simulated time"), "{run:?}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_by_its_own_name() {
    let scratch = built();
    scratch.write("twice", "rank 0=node-0\nrank 0=node-1\n").write("stranger", "rank 0=node-9 slot=0\n");
    for (options, words) in [
        ("-npersocket 2", &["`-npersocket` is not supported"][..]),
        ("--map-by ppr:2:socket", &["`--map-by ppr:2:socket` is not supported"]),
        ("--map-by slot:PE=4", &["PE=4", "--ranks-per-host"]),
        ("--rank-by node", &["`--rank-by node`"]),
        ("--mca coll_tuned_allreduce_algorithm 4", &["coll_tuned", "--cfg"]),
        ("-configfile x", &["`-configfile`"]),
        ("-n 1 ./where : -n 2", &["`:` is not supported"]),
        ("-hostfle slots", &["`-hostfle` is not an option", "-hostfile"]),
        ("-n 5 -ppn 1", &["need 5 hosts"]),
        ("-hosts node-7", &["node-7"]),
        ("-wdir absent", &["cannot start in absent"]),
        ("-n 4 -rf ranks", &["does not place rank 3"]),
        ("-rf twice", &["twice:2", "placed twice"]),
        ("-rf stranger", &["stranger:1", "node-9"]),
        ("-hostfile ranks", &["--rankfile"]),
    ] {
        let refused =
            scratch.run(&format!("maquette run --platform four.yaml {options} ./where")).fails_with(words);
        assert_eq!(refused.stdout, "");
    }
}
