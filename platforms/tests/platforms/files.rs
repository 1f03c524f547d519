//! Files as people save them, conversion, and the files that we ship.

use maquette_platforms::{Description, Source, ready_made};
use proptest::prelude::*;

use super::*;

const YAML: &str = "version: 1
cluster:
  fat-tree: {down: [2, 2], up: [1, 2]}
  bandwidth: 100Gbps
  latency: 1.3us
  sharing: shared
";

const XML: &str = "<zone id='world' routing='Floyd'>
  <router id='r: &quot;x&quot;' coordinates='1 2 3'/>
  <host id='007' speed='1Gf,2Gf' pstate='1' core='2'><prop id='smpi/os' value='0:1e-6:0'/></host>
  <cluster id='no' prefix='n' suffix='' radical='0-3' speed='1Gf' bw='1GBps' lat='1us' topology='TORUS' topo_parameters='2,2'/>
  <link id='1e3' bandwidth='1.1GiBps' latency='0.1ms' sharing_policy='SPLITDUPLEX'/>
  <route src='007' dst='r: &quot;x&quot;'><link_ctn id='1e3' direction='DOWN'/></route>
</zone>
<trace id='t' periodicity='4'>
  0 1
  2 0.5
</trace>
<trace_connect kind='SPEED' trace='t' element='007'/>";

fn saved(bytes: impl AsRef<[u8]>) -> Result<Description> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Ok(Source::open(file.path().to_str().unwrap())?.description().clone())
}

/// The ways in which editors save the same text.
pub(super) fn savings(text: &str) -> [Vec<u8>; 7] {
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        format!("\n\n{text}\n\n").into(),
        text.replace('\n', "  \n\n").into(),
        text.trim_end().into(),
        utf16,
    ]
}

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    for text in [YAML, &xml(XML)] {
        let clean = saved(text).unwrap();
        for bytes in savings(text) {
            assert_eq!(saved(bytes).unwrap(), clean);
        }
    }
}

#[test]
fn keys_choices_and_units_read_in_any_case() {
    let typed =
        "# Our machine\n---\nVersion: 1\nCLUSTER:\n    Fat_Tree:\n      Down: [2, 2]\n      UP: [1, 2]
    Bandwidth: 12.5 GB/s   # per cable\n    latency: '1300 NS'\n    sharing: Shared\n";
    assert_eq!(saved(typed).unwrap(), saved(YAML).unwrap());
    let shouted = XML.replace("host", "HOST").replace("Floyd", "floyd").replace("bandwidth", "Bandwidth");
    assert_eq!(saved(xml(&shouted)).unwrap(), saved(xml(XML)).unwrap());
}

#[test]
fn anchors_and_merges_work() {
    let platform = platform("hosts:\n  - &big {name: a, cores: 8}\n  - {<<: *big, name: b}\n");
    assert_eq!(platform.topology.host(platform.host("b").unwrap()).cores, 8);
}

#[test]
fn another_encoding_is_named() {
    let error = saved(b"cluster:\n  name: caf\xe9\n").unwrap_err();
    assert_eq!((error.line(), error.message()), (Some(2), "this is not UTF-8 text"));
}

#[test]
fn converting_loses_nothing() {
    let named = ready_made().map(|name| Source::open(name).unwrap());
    for source in named.chain([Source::parse("test", &xml(XML)).unwrap()]) {
        let again = Source::parse("test", &source.description().to_yaml()).unwrap();
        assert_eq!(again.description(), &Description { version: Some(1), ..source.description().clone() });
        again.build(Some(5)).unwrap();
    }
}

#[test]
fn the_shipped_schema_is_the_current_one() {
    let shipped = include_str!("../../schema.json");
    assert!(shipped == Description::json_schema(), "run `maquette platform schema > platforms/schema.json`");
}

#[test]
fn the_manual_shows_valid_platforms() {
    for page in [include_str!("../../../docs/platforms.md"), include_str!("../../../docs/models.md")] {
        let examples: Vec<&str> =
            page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let whole =
                ["cluster", "hosts:"].iter().any(|key| example.lines().any(|line| line.starts_with(key)));
            let hardware = if whole { "" } else { "cluster: {hosts: 64, bandwidth: 1GB/s, latency: 1us}\n" };
            platform(&format!("{hardware}{example}")).check_routes().unwrap();
        }
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 1000, ..fixed_seed() })]

    /// A damaged file either works all the way, or is refused with its name.
    #[test]
    fn damaged_files_never_panic(
        is_xml: bool,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, "[0-9,;:'<>/é\\[\\]{}*&\n -]{0,2}|4294967295"), 1..3),
    ) {
        let mut text: Vec<char> = if is_xml { xml(XML) } else { YAML.into() }.chars().collect();
        for (at, removed, inserted) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + removed), inserted.chars());
        }
        match configured(&String::from_iter(text), &[]) {
            Ok(platform) => prop_assert!(platform.summary().contains("host") && platform.svg().is_ok()),
            Err(error) => prop_assert!(error.to_string().starts_with("test:"), "{error}"),
        }
    }
}
