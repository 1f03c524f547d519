//! The `platform` command, and platforms under running programs.

use maquette_platforms::Seconds;
use maquette_validation::Scratch;
use maquette_validation::pingpong::{one_way, with_pingpong};

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-4, "{found} is not {expected}");
}

#[test]
fn messages_take_the_time_that_the_model_defines() {
    let scratch = with_pingpong();
    scratch.write("p.yaml", "cluster: {hosts: 2, bandwidth: 8Gbps, latency: 1.5us}\n");
    assert_close(one_way(&scratch, "--platform p.yaml", 7_000), 3e-6 + 7e-6);
    assert_close(one_way(&scratch, "--platform p.yaml --cfg=cluster.bandwidth:7GB/s", 7_000), 3e-6 + 1e-6);
    // o + L + (s - 1) G + o
    assert_close(
        one_way(&scratch, "-n 2 --platform loggp", 1_001),
        200e-9 + 1e-6 + 1_000.0 * 80e-12 + 200e-9,
    );
    assert_close(one_way(&scratch, "-n 2 --platform laptop", 8_000), 300e-9 + 1e-6);
    assert_eq!(one_way(&scratch, "-n 2 --platform ideal", 1_000_000), 0.0);
}

#[test]
fn an_explanation_adds_up_to_the_simulated_time() {
    let scratch = with_pingpong();
    scratch.copy("validation/platforms/fattree.xml");
    let cases = [
        ("fattree.xml", "node-0", "node-999"),
        ("two-sites", "east-3", "west-1"),
        ("classroom", "pc-0", "pc-5"),
    ];
    for (platform, from, to) in cases {
        scratch.write("hosts", format!("{from}\n{to}\n"));
        for bytes in [100, 200_000] {
            let explanation = scratch
                .run(&format!("maquette platform explain {platform} {from} {to} {bytes}"))
                .success()
                .stdout;
            let total: Seconds = explanation.rsplit_once("total").unwrap().1.parse().unwrap();
            let options = format!("--platform {platform} --hostfile hosts --cfg=smpi/wtime:0");
            assert_close(one_way(&scratch, &options, bytes), total.0);
        }
    }
}

#[test]
fn a_failed_link_stops_the_program_by_name() {
    let scratch = with_pingpong();
    let cluster = "cluster: {hosts: 2, bandwidth: 1GB/s, latency: 1us}";
    scratch
        .write("p.yaml", format!("{cluster}\nevents: [{{at: 1ms, links: cluster_link_1, state: down}}]\n"));
    scratch.run("maquette run --platform p.yaml ./pingpong 8 1000").fails_with(&["cluster_link_1", "down"]);
}

#[test]
fn a_million_hosts_fit_in_200_megabytes() {
    let scratch = Scratch::default();
    let cluster = "radical='0-1048575' speed='1Gf' bw='1GBps' lat='1us' topology='FAT_TREE' topo_parameters='3;64,128,128;1,64,128;1,1,1'";
    scratch.write("p.xml", format!("<platform><cluster id='c' prefix='node-' {cluster}/></platform>"));
    for platform in ["million", "p.xml"] {
        let command = format!(
            "{} platform explain {platform} node-0 node-1048575 1",
            maquette_validation::maquette().display()
        );
        let outcome = scratch.run(&format!("/usr/bin/time -f %M {command}")).success();
        assert_eq!(outcome.stdout.matches(" -> ").count(), 6);
        assert!(outcome.stderr.trim().parse::<u32>().unwrap() < 200_000, "{} kB", outcome.stderr);
    }
}

#[test]
fn checking_finds_mistakes_and_missing_routes() {
    let scratch = Scratch::default();
    scratch.write("hosts", "pc-1:2\npc-24\n");
    scratch
        .run("maquette platform check classroom --hostfile hosts")
        .fails_with(&["hosts:2:1", "`pc-0` to `pc-23`"]);
    scratch.write("p.yaml", "hosts: [{name: a}, {name: b}]\nmpi:\n  algorithms:\n    bcast: binomail\n");
    scratch.run("maquette platform check p.yaml").fails_with(&["p.yaml:4:5", "did you mean `binomial`?"]);
    let outcome = scratch.run("maquette platform check p.yaml --cfg=smpi/bcast:binomial").success();
    assert!(outcome.stderr.contains("no route from `a` to `b`"), "{outcome:?}");
}

#[test]
fn a_failed_conversion_loses_nothing() {
    let scratch = Scratch::default();
    scratch.write("old.yaml", "hosts: [{name: a}] # mine\n").write("bad.xml", "<platform>");
    scratch.run("maquette platform convert bad.xml -o old.yaml").fails_with(&["bad.xml:1"]);
    scratch.run("maquette platform convert old.yaml -o ./old.yaml").fails_with(&["the platform itself"]);
    assert_eq!(scratch.text("old.yaml"), "hosts: [{name: a}] # mine\n");
}

#[test]
fn drawings_hold_every_part_and_keep_names_as_text() {
    let scratch = Scratch::default();
    let draw = |platform: &str| scratch.run(&format!("maquette platform draw {platform}")).success().stdout;
    scratch.write(
        "tree.yaml",
        "cluster: {fat-tree: {down: [4, 3], up: [1, 2]}, bandwidth: 1GB/s, latency: 1us}",
    );
    let tree = draw("tree.yaml");
    // Twelve hosts, three leaves and two spines; a cable for each host, and two for each leaf.
    assert_eq!((tree.matches("<g><title>").count(), tree.matches("<path").count()), (17, 18));

    let name = "<script>\"&\\";
    scratch.write(
        "odd.yaml",
        format!(
            "hosts: [{{name: '{name}'}}, {{name: b}}]\nlinks: [{{between: ['{name}', b], bandwidth: 1GB/s}}]"
        ),
    );
    assert!(draw("odd.yaml").contains(">&lt;script&gt;\"&amp;\\<"));
    draw("odd.yaml -o odd.dot");
    assert!(scratch.text("odd.dot").contains(r#"label="<script>\"&\\""#));
}
