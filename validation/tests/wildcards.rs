//! A receive or probe from any source takes the first message to arrive.

use maquette_validation::Scratch;

const NEAR_AND_FAR: &str = "\
hosts: [{name: master}, {name: near}, {name: far}]
links:
  - {between: [master, near], bandwidth: 100Gbps, latency: 1us}
  - {between: [master, far], bandwidth: 100Gbps, latency: 50ms}
";

#[test]
fn a_master_serves_the_near_worker_while_the_far_one_is_on_its_way() {
    let scratch = Scratch::default();
    scratch.copy("validation/programs/waits/master.c").write("platform.yaml", NEAR_AND_FAR);
    scratch.run("maquette cc -O2 master.c -o master").success();
    for way in ["waitany", "recv", "irecv", "probe", "iprobe", "mprobe", "sendrecv"] {
        let options = format!("--compute none --platform platform.yaml --record {way} --summary live.json");
        let run = scratch.run(&format!("maquette run {options} ./master {way}")).success();
        // The far worker asks at 50 ms and then every 101 ms. The near one has done the other 990 tasks
        // by 992 ms, so the far one's eleventh question is the last.
        let time: f64 = run.stdout.trim().parse().unwrap();
        assert!((time - 1.06).abs() < 1e-5, "{way}: {time}");
        scratch
            .run(&format!("maquette replay {way} --platform platform.yaml --summary replay.json"))
            .success();
        let [live, replay] = ["live.json", "replay.json"].map(|name| scratch.json(name));
        assert_eq!(live["simulated_seconds"], replay["simulated_seconds"], "{way}");
    }
}
