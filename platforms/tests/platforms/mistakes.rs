//! Each mistake is shown at its line, with a remedy.

use super::*;

#[track_caller]
fn refused(text: &str, line: usize, words: &[&str]) {
    let error = configured(text, &[]).unwrap_err();
    let shown = error.to_string();
    assert_eq!(error.line(), Some(line), "{shown}");
    assert!(shown.contains("\n  help: ") && words.iter().all(|word| shown.contains(word)), "{shown}");
}

#[test]
fn an_error_shows_file_line_and_remedy() {
    let error = configured("cluster:\n  hosts: 4\n  bandwith: 1GB/s\n", &[]).unwrap_err();
    let expected = "test:3:3: unknown key `bandwith`\n  3 |   bandwith: 1GB/s\n    |   ^\n  help: did you mean `bandwidth`?";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn mistakes_in_a_cluster() {
    let cases: [(&str, &[&str]); 13] = [
        ("latency: 2us", &["`latency` is given twice"]),
        ("speed: 10", &["no unit", "10Gf"]),
        ("nodes: 4", &["did you mean `hosts`?"]),
        ("hosts: 0", &["no host"]),
        ("hosts: -4", &["whole number"]),
        ("hosts: 1e9", &["limit of 16777216 hosts"]),
        ("cores: 0", &["from 1 to"]),
        ("sharing: duplx", &["did you mean `duplex`?"]),
        ("numbers: 1-4,3", &["3 is listed twice"]),
        ("torus: [4000000, 4000000, 4000000]", &["limit"]),
        ("fat-tree: {down: [4, 4], up: [2]}", &["`up` has 1"]),
        ("dragonfly: {groups: 4000000, routers: 1, hosts: 1}", &["limit", "links"]),
        ("processor: {caches: [{size: 32kB}]}", &["KiB"]),
    ];
    for (line, words) in cases {
        refused(&format!("cluster:\n  bandwidth: 1GB/s\n  latency: 1us\n  {line}\n"), 4, words);
    }
    refused("cluster:\n  torus: [2, 2]\n  hosts: 5\n", 3, &["the topology has 4"]);
    refused("# ours\ncluster:\n  hosts: 5\n", 2, &["`bandwidth` is missing"]);
    refused("cluster:\n  hosts:\u{a0}5\n", 2, &["no-break space"]);
    refused("```yaml\ncluster:\n```\n", 1, &["Markdown"]);
    refused("cluster:\n\thosts: 5\n", 2, &["tab"]);
}

#[test]
fn mistakes_beside_a_cluster() {
    let cases: [(&str, &[&str]); 12] = [
        ("version: 2", &["version 1"]),
        ("hosts: [{name: node-2}]", &["`node-2` is used twice"]),
        ("clusters: [{name: b, prefix: node-, numbers: 1-2, bandwidth: 1GB/s, latency: 0}]", &["used twice"]),
        ("links: [{between: [clustr, far], bandwidth: 1GB/s}]", &["did you mean `cluster`?"]),
        ("links: [{between: [node-0, node-1], bandwidth: 1GB/s}]", &["same cluster"]),
        ("events: [{at: 1s, hosts: node-9, state: down}]", &["`node-0` to `node-3`"]),
        ("events: [{at: 1s, links: cluster_lnk_0, speed: 50%}]", &["`cluster_link_0`"]),
        ("events: [{at: 1s, hosts: 'gpu*', speed: 50%}]", &["no host matches"]),
        ("events: [{at: 1s, hosts: node-0}]", &["changes nothing"]),
        ("variability: {burst: 5}", &["`5%`"]),
        ("network: {model: loggp}", &["`loggp` is missing"]),
        ("mpi: {eager-below: 1MB, detached-below: 1kB}", &["eager"]),
    ];
    for (line, words) in cases {
        refused(&format!("{SMALL}{line}\n"), 2, words);
    }
}

#[test]
fn mistakes_in_xml() {
    let cases: [(&str, &[&str]); 11] = [
        ("<hots id='c' speed='1Gf'/>", &["did you mean `host`?"]),
        ("<host id='c' sped='1Gf'/>", &["did you mean `speed`?"]),
        ("<host id='c'/>", &["`speed` is missing"]),
        ("<host id='a' speed='1Gf'/>", &["used twice"]),
        ("<host id='c' speed='1Gf' state_file='absent.txt'/>", &["no profile"]),
        ("<route src='a' dst='b'><link_ctn id='cabel'/></route>", &["did you mean `cable`?"]),
        ("<route src='a' dst='c'/>", &["unknown host"]),
        ("<link id='air' bandwidth='1MBps,2MBps' sharing_policy='WIFI'/>", &["Wi-Fi"]),
        ("<zone id='air' routing='Wifi'/>", &["Wi-Fi"]),
        ("<vm id='v'/>", &["virtual machines"]),
        ("<host id='c' speed=1Gf/>", &["malformed"]),
    ];
    let start = "<zone id='w' routing='Full'><host id='a' speed='1Gf'/><host id='b' speed='1Gf'/><link id='cable' bandwidth='1GBps'/>";
    for (line, words) in cases {
        refused(&xml(&format!("{start}\n{line}\n</zone>")), 5, words);
    }
    refused(&xml("<config>\n<prop id='smpi/coll-selector' value='impi'/></config>"), 5, &["impi"]);
}

#[test]
fn explosions_are_refused() {
    let mut laughs = String::from("a0: &a0 [ha, ha, ha, ha, ha, ha, ha, ha, ha]\n");
    laughs.extend(
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))),
    );
    let wide = format!("a: &a [{}]\nb: [{}]\n", "x, ".repeat(20_000), "*a, ".repeat(20_000));
    let long = format!("a: &a {}\nb: [{}]\n", "x".repeat(200_000), "*a, ".repeat(200_000));
    let cases = [
        (laughs, "aliases"),
        (wide, "aliases"),
        (long, "aliases"),
        ("a: &a [*a]".into(), "nested"),
        ("a: ".to_owned() + &"[".repeat(1_000_000), "nested"),
        ("a: ".to_owned() + &"[ #]\n[\"]\", ".repeat(100_000), "nested"),
        ("- ".repeat(200_000), "nested"),
        (
            SMALL.replace("hosts: 4", "hosts: 16e6") + "events: [{at: 0, links: '*', speed: 0}]",
            "cannot search",
        ),
        ("<!DOCTYPE p [<!ENTITY a 'ha'><!ENTITY b '&a;&a;'>]><platform>&b;</platform>".into(), "entities"),
        (xml(&"<zone><!-- </zone> -->".repeat(100_000)), "nested"),
        (xml("<cluster id='c' radical='0-4000000000' speed='1f' bw='1Bps' lat='0'/>"), "limit"),
    ];
    for (text, cause) in cases {
        let error = configured(&text, &[]).unwrap_err();
        assert!(error.message().contains(cause) && error.to_string().len() < 600, "{error}");
    }
}

#[test]
fn quotes_and_comments_do_not_look_like_nesting() {
    let host = |index| {
        format!(
            "  - {{name: \"h[{index}]\", cores: 2}} # Ann's [spare] host\n  - {{name: 'it''s {index}'}}\n"
        )
    };
    let text = format!("about: the '90s\nhosts:\n{}", (0..300).map(host).collect::<String>());
    assert_eq!(platform(&text).topology.host_count(), 600);
}

#[test]
fn an_unknown_platform_suggests_a_known_one() {
    let error = maquette_platforms::load(Some("dragonfy"), None, &[]).unwrap_err();
    assert!(error.to_string().contains("did you mean `dragonfly`?"), "{error}");
}
