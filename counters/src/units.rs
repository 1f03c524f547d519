//! The value of `smpi/papi-events`: `UNIT:EVENT:EVENT;UNIT:EVENT`, and which workers each unit gets.

use maquette_sim_core::Topology;

use crate::pattern::Pattern;
use crate::workers::Workers;
use crate::{Error, Result};

/// A piece of the setting, and the byte at which it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Word<'a> {
    pub(crate) text: &'a str,
    start: usize,
    setting: &'a str,
}

impl<'a> Word<'a> {
    /// Points an error at this word.
    pub(crate) fn blame(self, error: Error) -> Error {
        let column = self.setting[..self.start].chars().count() + 1;
        error.at("smpi/papi-events", &self.setting.replace(['\r', '\n'], " "), 1, column)
    }

    fn slice(self, from: usize, to: usize) -> Word<'a> {
        let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}');
        let text = self.text[from..to].trim_start_matches(padding);
        Word { text: text.trim_end_matches(padding), start: self.start + to - text.len(), ..self }
    }

    fn split(self, at: impl Iterator<Item = usize>) -> Vec<Word<'a>> {
        let mut from = 0;
        let words =
            at.chain([self.text.len()]).map(|to| self.slice(std::mem::replace(&mut from, to + 1), to));
        words.collect()
    }

    fn through(self, last: Word<'a>) -> Word<'a> {
        Word { text: &self.setting[self.start..last.start + last.text.len()], ..self }
    }
}

/// Some workers, and the events to count on them.
#[derive(Debug)]
pub(crate) struct Unit<'a> {
    pub(crate) name: Word<'a>,
    pub(crate) events: Vec<Word<'a>>,
}

/// Reads the setting. `is_known` tells the qualifier in `EVENT:UMASK` from the event in `EVENT:OTHER`.
pub(crate) fn parse<'a>(setting: &'a str, is_known: &dyn Fn(&str) -> bool) -> Result<Vec<Unit<'a>>> {
    let whole = Word { text: setting, start: 0, setting };
    let mut units = Vec::new();
    for unit in whole.split(setting.match_indices(';').map(|(at, _)| at)) {
        if unit.text.is_empty() {
            continue;
        }
        // Two or three colons belong to a name.
        let is_lone = |&at: &usize| !unit.text[..at].ends_with(':') && !unit.text[at + 1..].starts_with(':');
        let words = unit.split(unit.text.match_indices(':').map(|(at, _)| at).filter(is_lone));
        let name = words[0];
        if name.text.is_empty() || starts_an_event(name.text) {
            let help = format!("start with the unit, as in `default:{}`", unit.text.trim_start_matches(':'));
            return Err(name.blame(Error::new("these events have no unit").help(help)));
        }
        let mut events: Vec<Word> = Vec::new();
        for &word in words[1..].iter().filter(|word| !word.text.is_empty()) {
            match events.last_mut() {
                Some(last) if qualifies(word, *last, is_known) => *last = last.through(word),
                _ => events.push(word),
            }
        }
        if events.is_empty() {
            let error = Error::new(format!("the unit `{}` has no events", name.text));
            return Err(name.blame(error.help(format!("write `{}:EVENT:EVENT`", name.text))));
        }
        units.push(Unit { name, events });
    }
    Ok(units)
}

fn starts_an_event(word: &str) -> bool {
    word.contains("::") || strip_word(word, "PAPI_").is_some()
}

fn qualifies(word: Word, event: Word, is_known: &dyn Fn(&str) -> bool) -> bool {
    let bare = event.text.rsplit("::").next().unwrap_or_default();
    let is_native = strip_word(bare, "PAPI_").is_none() && strip_word(event.text, "declared::").is_none();
    !starts_an_event(word.text)
        && (word.text.contains('=')
            || is_native && (is_known(event.through(word).text) || !is_known(word.text)))
}

/// Removes a prefix, whatever its case.
pub(crate) fn strip_word<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

/// The workers that a unit's name matches, and how narrow a kind of name it is.
fn select(name: &str, workers: &Workers, topology: &dyn Topology) -> Result<(Vec<u32>, u8)> {
    let index = |text, word| strip_word(text, word).and_then(Pattern::parse_index);
    let (place, last) = name.rsplit_once('/').unwrap_or(("default", name));
    let (place, within) = index(last, "worker").map_or((name, None), |within| (place, Some(within)));

    let host_of = |rank| topology.host_name(workers.host(rank));
    let by_number = ["rank", "process", "locality"].iter().find_map(|word| index(place, word));
    let (ranks, kind) = if place.eq_ignore_ascii_case("default") {
        ((0..workers.ranks()).collect(), 0)
    } else if let Some(pattern) = &by_number {
        (pattern.indices(workers.ranks()), 2)
    } else {
        let pattern = Pattern::parse(strip_word(place, "host=").unwrap_or(place)).ok_or_else(|| {
            Error::new(format!("the unit `{name}` has a malformed range"))
                .help("write one like `node-[0-3,8]`")
        })?;
        let matches = |host: &str| pattern.matches(host) || pattern.matches(without_domain(host));
        ((0..workers.ranks()).filter(|&rank| matches(&host_of(rank))).collect::<Vec<_>>(), 1)
    };

    let mut selected = Vec::new();
    for own in ranks.iter().map(|&rank| workers.of_rank(rank)) {
        match &within {
            Some(pattern) => {
                selected.extend(pattern.indices(own.len() as u32).iter().map(|at| own.start + at))
            }
            None => selected.extend(own),
        }
    }
    if !selected.is_empty() {
        return Ok((selected, kind + 3 * u8::from(within.is_some())));
    }
    let last = workers.ranks().saturating_sub(1);
    let help = if !ranks.is_empty() {
        let last = ranks.iter().map(|&rank| workers.of_rank(rank).len() - 1).max().unwrap_or(0);
        format!("the last worker is `worker{last}`; for a host of this name, write `host=NAME`")
    } else if by_number.is_some() {
        format!("the ranks are 0 to {last}")
    } else {
        let digits = place.trim_start_matches(|c: char| !c.is_ascii_digit());
        let words = ["default".into(), format!("rank{digits}"), format!("process{digits}")];
        let is_host = (0..topology.host_count().min(1 << 20)).any(|host| {
            without_domain(&topology.host_name(maquette_sim_core::HostId(host))) == without_domain(place)
        });
        let hosts = (0..workers.ranks().min(4096)).map(|rank| without_domain(&host_of(rank)).to_owned());
        match maquette_text::nearest(place, words.into_iter().filter(|word| word != place).chain(hosts)) {
            Some(near) if !is_host => format!("did you mean `{near}`?"),
            _ => format!(
                "a unit is `default`, `rankN`, `workerN`, or a host that runs a rank, such as `{}`",
                host_of(last)
            ),
        }
    };
    Err(Error::new(format!("the unit `{name}` matches nothing in this run")).help(help))
}

fn without_domain(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

/// The workers of each unit. A worker goes to the unit that matches the fewest workers; among equals, a worker's
/// name beats a rank's, which beats a host's. `default` takes the rest.
pub(crate) fn assign(units: &[Unit], workers: &Workers, topology: &dyn Topology) -> Result<Vec<Vec<u32>>> {
    let mut claims = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let (matched, kind) =
            select(unit.name.text, workers, topology).map_err(|error| unit.name.blame(error))?;
        claims.push(((matched.len(), std::cmp::Reverse(kind)), index, matched));
    }
    claims.sort();

    let mut owners: Vec<Option<u32>> = vec![None; workers.count() as usize];
    let mut assigned = vec![Vec::new(); units.len()];
    for (claim, (breadth, index, matched)) in claims.iter().enumerate() {
        for &worker in matched {
            match owners[worker as usize].map(|owner| &claims[owner as usize]) {
                None => {
                    owners[worker as usize] = Some(claim as u32);
                    assigned[*index].push(worker);
                }
                Some((rival_breadth, rival, _)) if rival_breadth == breadth => {
                    let (first, second) = (units[*rival].name, units[*index].name);
                    let (rank, _) = workers.locate(worker);
                    let error =
                        Error::new(format!("`{}` and `{}` both claim rank {rank}", first.text, second.text));
                    return Err(
                        second.blame(error.help("neither is more specific; merge them, or narrow one"))
                    );
                }
                Some(_) => {}
            }
        }
    }
    Ok(assigned)
}

#[cfg(test)]
mod tests {
    use maquette_sim_core::HostId;

    use super::*;

    fn known(name: &str) -> bool {
        ["FLOPS", "FLOPS:ALL", "CYCLES", "STALLS", "STALLS:CYCLES"].contains(&name)
    }

    #[test]
    fn colons_inside_names_do_not_split_them() {
        let setting =
            " default : perf::PAGE-FAULTS:FLOPS:ALL:u=1:CYCLES:STALLS:CYCLES:PAPI_TOT_INS:rapl:::PKG ;\r\n;";
        let units = parse(setting, &known).unwrap();
        let events: Vec<&str> = units[0].events.iter().map(|word| word.text).collect();
        assert_eq!((units.len(), units[0].name.text), (1, "default"));
        assert_eq!(
            events,
            ["perf::PAGE-FAULTS", "FLOPS:ALL:u=1", "CYCLES", "STALLS:CYCLES", "PAPI_TOT_INS", "rapl:::PKG"]
        );
    }

    /// Eight ranks, two to a host.
    fn assigned(setting: &str) -> Result<Vec<Vec<u32>>> {
        let platform = maquette_platforms::load(None, Some(64), &[])?;
        let placement: Vec<HostId> = (0..8).map(|rank| HostId(rank / 2)).collect();
        let setting = setting.replace("HOST1", &platform.topology.host_name(HostId(1)));
        assign(&parse(&setting, &known)?, &Workers::new(&placement, &[]), &*platform.topology)
    }

    #[test]
    fn the_most_specific_unit_wins_in_any_order() {
        let units = assigned("rank3:A;default:A;HOST1:A;process0-4:A;rank7/worker0:A").unwrap();
        assert_eq!(units, [vec![3], vec![5, 6], vec![2], vec![0, 1, 4], vec![7]]);
        assert_eq!(assigned("HOST1:A;rank2,3:A").unwrap(), [vec![], vec![2, 3]]);
    }

    #[test]
    fn mistakes_are_named() {
        for (setting, complaint) in [
            ("rank8:A", "the ranks are 0 to 7"),
            ("worker2:A", "last worker is `worker0`"),
            ("defualt:A", "did you mean `default`"),
            ("rnak3:A", "did you mean `rank3`"),
            ("rank1:A;process1:B", "both claim rank 1"),
            ("PAPI_TOT_INS:PAPI_TOT_CYC", "have no unit"),
            ("default:;", "has no events"),
            ("node-[3:A", "malformed range"),
        ] {
            let error = assigned(setting).unwrap_err().to_string();
            assert!(error.contains(complaint), "{setting}: {error}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn no_setting_panics(setting in "(rank|worker|default|[:;/\\[\\]*,é \"1-3A-]){0,12}") {
            if let Ok(units) = assigned(&setting) {
                proptest::prop_assert!(units.concat().len() <= 8);
            }
        }
    }
}
