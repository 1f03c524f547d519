//! Odd files that SimGrid accepts, and the collective calls that `each.c` leaves out, against `smpirun`.

use maquette_validation::{Outcome, Scratch, repository};

const CLUSTER: &str = r#"id="c" prefix="n" suffix="" speed="1Gf" bw="125MBps" lat="50us""#;
const PAIR: &str = r#"<host id="a" speed="1Gf"/><host id="b" speed="1Gf"/>"#;
const OPTIONS: &str =
    "-platform p.xml -hostfile hosts --cfg=smpi/simulate-computation:no --cfg=network/optim:Full";

fn platform(body: &str) -> String {
    let body = body.replace("CLUSTER", CLUSTER).replace("PAIR", PAIR);
    let head = "<?xml version=\"1.0\"?>\n<!DOCTYPE platform SYSTEM \"https://simgrid.org/simgrid.dtd\">";
    if body.contains("DOCTYPE") {
        body
    } else {
        format!("{head}\n<platform version=\"4.1\">\n{body}\n</platform>\n")
    }
}

/// A folder with the program built for each simulator, and a cluster with a backbone.
fn with_program(path: &str) -> Scratch {
    let (scratch, source) = (Scratch::default(), repository(path));
    scratch.write("program.c", std::fs::read(source).unwrap());
    scratch.run("smpicc program.c -o theirs").success();
    scratch.run("maquette cc program.c -o ours").success();
    scratch.write("p.xml", platform(r#"<cluster CLUSTER radical="0-7" bb_bw="500MBps" bb_lat="5us"/>"#));
    scratch.write("hosts", (0..8).map(|host| format!("n{host}\n")).collect::<String>());
    scratch
}

/// Each line's words, and the time at its end.
fn times(outcome: Outcome) -> Vec<(String, f64)> {
    let row = |line: &str| line.rsplit_once(' ').map(|(what, time)| (what.to_owned(), time.parse().unwrap()));
    let mut rows: Vec<_> = outcome.success().stdout.lines().filter_map(row).collect();
    rows.sort_by(|one, other| one.0.cmp(&other.0));
    rows
}

/// Both simulators must give `count` times, each within `tolerance`. Returns ours.
fn agree(
    scratch: &Scratch,
    [both, own]: [&str; 2],
    arguments: &str,
    count: usize,
    tolerance: f64,
) -> Vec<(String, f64)> {
    let theirs = times(scratch.run(&format!("smpirun {OPTIONS} {both} ./theirs {arguments}")));
    let ours = times(scratch.run(&format!("maquette run {OPTIONS} {both} {own} ./ours {arguments}")));
    assert_eq!((ours.len(), theirs.len()), (count, count));
    for ((what, ours), (_, theirs)) in ours.iter().zip(theirs) {
        assert!((ours / theirs - 1.0).abs() < tolerance, "{both}: {what} {ours}, not {theirs}");
    }
    ours
}

/// Two ranks send each way, and one computes.
fn with_traffic() -> Scratch {
    let scratch = with_program("validation/programs/platforms/traffic.c");
    scratch.write("traffic", "1\n0 0 1 100000 0\n1 1 0 100000 0\n2 0 1 200 0\n3 -1 -1 100000000 0\n");
    scratch
}

#[test]
fn odd_files_give_simgrids_times_and_keep_them_as_yaml() {
    let scratch = with_traffic();
    std::fs::create_dir(scratch.path("profiles")).unwrap();
    let cases: Vec<_> = include_str!("../platforms/oddities.txt").split("\n=== ").skip(1).collect();
    assert!(cases.len() > 30);
    for case in cases {
        let (head, rest) = case.split_once('\n').unwrap();
        println!("{head}");
        let (mut head, mut files) = (head.split(" | ").skip(1), rest.split("\n--- "));
        scratch.write("hosts", head.next().unwrap().replace(' ', "\n") + "\n");
        scratch.write("p.xml", platform(files.next().unwrap()));
        for (name, text) in files.map(|file| file.split_once('\n').unwrap()) {
            scratch.write(name, format!("{text}\n"));
        }
        let options = head.next().unwrap_or_default();
        let ours = agree(&scratch, [options, ""], "traffic in-order", 4, 1e-4);
        scratch.run(&format!("maquette platform convert p.xml -o p.yaml {options}")).success();
        let converted = format!("maquette run {} ./ours traffic in-order", OPTIONS.replace("xml", "yaml"));
        assert_eq!(times(scratch.run(&converted)), ours);
    }
}

#[test]
fn a_comment_may_be_in_latin_1() {
    let scratch = with_traffic();
    let text = platform(r#"<!-- Universit~ --><cluster CLUSTER radical="0-7"/>"#);
    scratch
        .write("p.xml", text.bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect::<Vec<_>>());
    agree(&scratch, ["-np 2", ""], "traffic in-order", 4, 1e-4);
}

#[test]
fn hosts_that_nothing_joins_have_no_route() {
    let scratch = Scratch::default();
    for routing in ["Full", "Cluster"] {
        scratch.write("p.xml", platform(&format!(r#"<zone id="w" routing="{routing}">PAIR</zone>"#)));
        scratch.run("maquette platform explain p.xml a b 1kB").fails_with(&["no route"]);
    }
}

#[test]
fn a_router_that_nothing_crosses_needs_no_coordinates() {
    let scratch = Scratch::default();
    let hosts =
        r#"<host id="a" speed="1Gf" coordinates="0 0 1"/><host id="b" speed="1Gf" coordinates="3 4 2"/>"#;
    scratch.write(
        "p.xml",
        platform(&format!(r#"<zone id="w" routing="Vivaldi">{hosts}<router id="r"/></zone>"#)),
    );
    // 5 ms apart, and 1 and 2 ms high.
    assert!(scratch.run("maquette platform explain p.xml a b 1kB").success().stdout.contains("8ms"));
}

#[test]
fn a_compiled_platform_is_refused_by_name() {
    let scratch = Scratch::default();
    scratch.write("machine.c", "void load_platform(void) {}\n");
    scratch.run("cc -shared -fPIC machine.c -o machine.so").success();
    scratch.run("maquette platform check machine.so").fails_with(&["compiled platforms are not supported"]);
}

/// All of `timed.c` but the deliberate differences.
const CALLS: &str = "barrier bcast gather scatter allgather allgatherv alltoall alltoallv reduce allreduce \
    reduce_scatter reduce_scatter_block scan alltoall_in_place sparse_alltoallv derived_reduce derived_allreduce \
    ibcast igather iscatter iallgather ialltoall ialltoallv ireduce iallreduce ireduce_scatter ireduce_scatter_block \
    iscan comm_dup comm_split comm_create cart_create";

#[test]
fn default_collectives_take_simgrids_times() {
    let scratch = with_program("validation/programs/collectives/timed.c");
    let overheads = "-np 6 --cfg=smpi/ois:0:2e-5:1e-9 --cfg=smpi/os:0:3e-5:0 --cfg=smpi/or:0:4e-5:0";
    let named = "-np 6 --cfg=smpi/bcast:flattree --cfg=smpi/reduce:binomial --cfg=smpi/allgather:bruck";
    for (options, count) in [("-np 6", 3), ("-np 8", 900), (overheads, 900), (named, 900)] {
        let options = [options, "--cfg=mpi.send-empty-blocks:yes"];
        agree(&scratch, options, &format!("{count} {CALLS}"), CALLS.split(' ').count(), 0.01);
    }
    // Unequal blocks of 524,280 and of 524,298 elements in all.
    for count in [131_070, 131_074] {
        agree(&scratch, ["-np 6", ""], &format!("{count} reduce_scatter"), 1, 0.01);
    }
}

#[test]
fn named_algorithms_take_simgrids_times_on_eight_ranks() {
    let scratch = with_program("validation/programs/collectives/timed.c");
    let names = [
        ("barrier", "ompi_basic_linear ompi_tree ompi_bruck ompi_recursivedoubling"),
        ("bcast", "flattree binomial_tree scatter_rdb_allgather scatter_LR_allgather"),
        ("gather", "ompi_basic_linear ompi_binomial"),
        ("scatter", "ompi_basic_linear ompi_linear_nb"),
        ("allgather", "ring pair ompi_neighborexchange bruck rdb GB NTSLR NTSLR_NB spreading_simple"),
        ("allgatherv", "ring pair mpich_ring mpich_rdb ompi_bruck ompi_neighborexchange"),
        ("alltoall", "basic_linear ring pair bruck rdb"),
        ("alltoallv", "ompi_basic_linear pair"),
        ("reduce", "flat_tree ompi_basic_linear binomial ompi_binomial scatter_gather"),
        ("allreduce", "redbcast rdb rab rab_rdb lr ompi_ring_segmented"),
        ("reduce_scatter", "ompi_basic_recursivehalving ompi_butterfly mpich_rdb ompi_ring mpich_pair"),
    ];
    for (call, names) in names {
        for name in names.split(' ') {
            agree(&scratch, [&format!("--cfg=smpi/{call}:{name}"), ""], &format!("20000 {call}"), 1, 0.02);
        }
    }
}

#[test]
fn a_sparse_alltoallv_sends_only_its_filled_blocks() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/collectives/sparse.c");
    scratch.write("p.xml", platform(r#"<cluster CLUSTER radical="0-1023" bb_bw="100GBps"/>"#));
    let messages = |options: &str| {
        let line =
            format!("maquette run {options} --compute none --platform p.xml --summary out.json sparse.c");
        scratch.run(&line).success();
        scratch.json("out.json")["messages"].as_u64()
    };
    assert_eq!(messages("-n 1024"), Some(1024));
    assert_eq!(messages("-n 8 --cfg=mpi.send-empty-blocks:yes"), Some(8 * 7));
}
