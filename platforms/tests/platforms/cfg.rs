//! `--cfg`: SimGrid's keys, and paths.

use maquette_platforms::Selector;
use maquette_sim_core::{HostId, Span};

use super::*;

const CLUSTER: &str =
    "<cluster id='c.org' prefix='n' suffix='' radical='0-3' speed='1Gf' bw='1GBps' lat='1us'/>";

#[test]
fn a_path_sets_any_value_of_yaml_or_xml() {
    let faster = configured(SMALL, &["cluster.bandwidth:80Gbps", "Cluster.Latency:2us"]).unwrap();
    assert_close(seconds(&faster, 0, 1, 10_000), 4e-6 + 1e-6);
    let narrowed = configured(SMALL, &["cluster.backbone.bandwidth:1MB/s"]).unwrap();
    assert_close(seconds(&narrowed, 0, 1, 1_000), 2e-6 + 1e-3);
    let tree = configured(SMALL, &["cluster.fat-tree:{down: [2, 2], up: [1, 1]}"]).unwrap();
    assert_close(seconds(&tree, 0, 3, 0), 4e-6);
    let nested =
        xml(&format!("<zone id='w' routing='Full'><zone id='z' routing='Full'>{CLUSTER}</zone></zone>"));
    for path in ["cluster.latency", "zones.z.clusters.c.org.latency", "zones.0.clusters.*.latency"] {
        let platform = configured(&nested, &[&format!("{path}:5us"), "network/model:flow"]).unwrap();
        assert_close(seconds(&platform, 0, 1, 0), 10e-6);
    }
}

#[test]
fn faster_hosts_shorten_measured_and_counted_time() {
    let platform = configured(SMALL, &["cluster.speed:4Gf"]).unwrap();
    // The reference core does 10Gf at 3 GHz.
    assert_eq!((platform.first_speed, platform.processor(HostId(0)).frequency), (1e9, 1.2e9));
}

#[test]
fn simgrid_keys_reach_the_models() {
    let options = [
        "smpi/os:0:1e-6:1e-9;100:5e-6:0",
        "smpi/coll-selector:ompi smpi/bcast:flattree,smpi/test:0.5",
        "smpi/running_power:3e9",
    ];
    let platform = configured(&xml(CLUSTER), &options).unwrap();
    let overheads = [0, 100, 101].map(|bytes| platform.mpi.send_overhead.at(HostId(0), bytes).as_nanos());
    assert_eq!(overheads, [1_000, 1_100, 5_000]);
    assert_eq!((platform.mpi.selector, platform.mpi.poll), (Selector::OpenMpi, Span::from_millis(500)));
    assert_eq!(platform.mpi.algorithms, [("bcast".into(), "flattree".into())]);
    assert_eq!((platform.compute.host_speed, platform.notes.len()), (Some(3e9), 0));
}

#[test]
fn a_property_beats_the_command_line_which_beats_the_config_block() {
    let text = xml("<config><prop id='smpi/or' value='0:1:0'/><prop id='smpi/init' value='4'/></config>
        <zone id='w' routing='None'><host id='a' speed='1f'/><host id='b' speed='1f'><prop id='smpi/or' value='0:3:0'/></host></zone>");
    let mpi = configured(&text, &["smpi/or:0:2:0"]).unwrap().mpi;
    assert_eq!([0, 1].map(|host| mpi.receive_overhead.at(HostId(host), 1)), [2, 3].map(Span::from_secs));
    assert_eq!(mpi.init, Span::from_secs(4));
}

#[test]
fn a_key_without_effect_gets_a_note() {
    for option in
        ["contexts/factory:thread", "smpi/display-timing:yes", "tracing/smpi:yes", "plugin:host_energy"]
    {
        let notes = configured(SMALL, &[option]).unwrap().notes;
        assert!(notes.len() == 1 && notes[0].contains("has no effect"), "{notes:?}");
    }
}

#[test]
fn a_bad_option_is_named_with_its_remedy() {
    let cases = [
        ("smpi/host-sped:1Gf", "did you mean `smpi/host-speed`?"),
        ("cluster.bandwith:1GB/s", "did you mean `bandwidth`?"),
        ("clustr.hosts:4", "did you mean `cluster`?"),
        ("cluster.cores:0", "from 1 to"),
        ("cluster.latency:5", "no unit"),
        ("links.wan.latency:5ms", "unknown entry `wan`"),
        ("network/model:IB", "not supported"),
        ("smpi/coll-selector:mvapich2", "not supported"),
        ("smpi/grow-injected-times:yes", "not supported"),
        ("host/model:ptask_L07", "not supported"),
        ("plugin:host_dvfs", "not supported"),
        ("smpi/simulate-computation:maybe", "`yes`, `no`"),
        ("smpi/os:0:1e-6", "triples"),
        ("smpi/bw-factor:0:0", "out of range"),
    ];
    for (option, words) in cases {
        let shown = configured(SMALL, &[option]).unwrap_err().to_string();
        assert!(shown.starts_with(&format!("--cfg={option}: ")) && shown.contains(words), "{shown}");
    }
}
