//! Placements and hostfiles.

use maquette_platforms::Placement;

use super::*;

fn hosts(platform: &Platform, ranks: Option<u32>, placement: &Placement) -> Result<Vec<u32>> {
    Ok(platform.place(ranks, placement)?.into_iter().map(|host| host.0).collect())
}

fn by_file(contents: impl AsRef<[u8]>, ranks: Option<u32>) -> Result<Vec<u32>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    hosts(&platform(SMALL), ranks, &Placement::Hostfile(file.path().into()))
}

#[test]
fn block_and_cyclic_respect_each_hosts_cores() {
    let mixed = platform("hosts: [{name: a, cores: 3}, {name: b}, {name: c, cores: 2}]");
    assert_eq!(hosts(&mixed, None, &Placement::Block).unwrap(), [0, 0, 0, 1, 2, 2]);
    assert_eq!(hosts(&mixed, Some(4), &Placement::Auto).unwrap(), [0, 0, 0, 1]);
    assert_eq!(hosts(&mixed, Some(12), &Placement::Block).unwrap(), [0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 2]);
    assert_eq!(hosts(&mixed, Some(8), &Placement::Cyclic).unwrap(), [0, 1, 2, 0, 2, 0, 0, 1]);
}

#[test]
fn random_placement_uses_each_core_once_and_favours_none() {
    let (platform, mut first) = (platform(SMALL), [0; 4]);
    for seed in 0..2_000 {
        let mut placed = hosts(&platform, None, &Placement::Random(seed)).unwrap();
        assert_eq!(placed, hosts(&platform, None, &Placement::Random(seed)).unwrap());
        first[placed[0] as usize] += 1;
        placed.sort_unstable();
        assert_eq!(placed, [0, 0, 1, 1, 2, 2, 3, 3]);
    }
    // 500 each, with a standard deviation of 19.
    assert!(first.iter().all(|count| (420..580).contains(count)), "{first:?}");
}

#[test]
fn xml_places_a_rank_on_each_host_in_natural_order() {
    let platform =
        platform(&xml("<cluster id='c' prefix='n' radical='8-11' core='4' speed='1f' bw='1Bps' lat='0'/>"));
    assert_eq!(hosts(&platform, Some(5), &Placement::Auto).unwrap(), [0, 1, 2, 3, 0]);
}

#[test]
fn a_cluster_without_a_size_fits_the_ranks() {
    let cfg = [("cluster.cores".into(), "4".into())];
    assert_eq!(maquette_platforms::load(None, Some(9), &cfg).unwrap().topology.host_count(), 3);
}

#[test]
fn the_three_syntaxes_agree() {
    let texts = [
        "node-3\nnode-3\nnode-1\nnode-0:3\n",
        "# MPICH\nnode-3:2 binding=user:0,1\nNODE-1:1:ifhn=ib0  # slow\n  node-0 : 3\n",
        "node-3\nme@node-1 slots=1\nnode-2 slots=0\nnode-0\tSlots = 3 max_slots=8\n",
        "node-3:2\nnode-[1,0]\nnode-0:2\n",
    ];
    for text in texts {
        for bytes in super::files::savings(text) {
            assert_eq!(by_file(bytes, None).unwrap(), [3, 3, 1, 0, 0, 0], "{text}");
        }
        assert_eq!(by_file(text, Some(9)).unwrap(), [3, 3, 1, 0, 0, 0, 3, 3, 1]);
    }
}

#[test]
fn mistakes_in_a_hostfile_show_their_line() {
    let cases = [
        ("nod-1", "did you mean `node-1`?"),
        ("node-4", "`node-0` to `node-3`"),
        ("node-1:two", "`node-1:4`"),
        ("node-1 node-2", "one host on each line"),
        ("node-1 slost=2", "did you mean `slots`?"),
        ("node-1:99999999999", "up to 16777216"),
    ];
    for (line, words) in cases {
        let error = by_file(format!("node-0\n\n{line}\n"), None).unwrap_err();
        assert!(error.line() == Some(3) && error.to_string().contains(words), "{error}");
    }
    assert!(by_file("# none\n", Some(1)).unwrap_err().message().contains("no host"));
    assert!(by_file("node-0 max_slots=2\n", Some(3)).unwrap_err().message().contains("allow 2 ranks"));
}
