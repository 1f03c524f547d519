//! Hostfiles: `name` and `name:4` as in SimGrid and MPICH, and `name slots=4` as in Open MPI.

use std::path::Path;

use maquette_sim_core::{HostId, Topology};
use maquette_text::yaml::same_word;
use maquette_text::{Error, Result, read_text, shorten};

use crate::machine::Machine;
use crate::numbers::MOST_HOSTS;

/// Keys that give a number of slots.
const SLOTS: [&str; 4] = ["slots", "slot", "cpu", "count"];
/// Keys about reaching a real machine, or pinning ranks there.
const IGNORED: [&str; 6] = ["ifhn", "binding", "user", "username", "port", "iface"];

#[derive(Default)]
struct Line {
    hosts: Vec<HostId>,
    slots: Option<u32>,
    most: Option<u32>,
    open_mpi: bool,
}

/// Each entry's host and how many consecutive ranks it takes.
pub(crate) fn read(path: &Path, machine: &Machine, ranks: Option<u32>) -> Result<Vec<(HostId, u32)>> {
    let (file, text) = (path.display().to_string(), read_text(path)?);
    let (mut entries, mut open_mpi, mut most) = (Vec::new(), false, Some(0u64));
    for (index, whole) in text.lines().enumerate() {
        let content = whole.split('#').next().unwrap_or_default().trim();
        if content.is_empty() {
            continue;
        }
        let column = whole.chars().take_while(|c| c.is_whitespace()).count() + 1;
        let place = |error: Error| error.at(&file, &text, index + 1, column);
        let line = parse(content, machine).map_err(place)?;
        open_mpi |= line.open_mpi;
        most = most.zip(line.most).map(|(sum, most)| sum + u64::from(most) * line.hosts.len() as u64);
        entries.extend(line.hosts.iter().map(|host| (*host, line.slots.or(line.most))));
        if entries.len() > MOST_HOSTS as usize {
            return Err(place(crate::numbers::too_many_hosts()));
        }
    }
    // To Open MPI a name alone means all of the host's cores.
    let alone = |host| if open_mpi { machine.host(host).cores } else { 1 };
    let entries = entries.into_iter().map(|(host, slots)| (host, slots.unwrap_or_else(|| alone(host))));
    let entries: Vec<_> = entries.filter(|(_, slots)| *slots > 0).collect();
    match ranks.zip(most) {
        _ if entries.is_empty() => {
            let help = format!("write one name on each line, such as `{}`", machine.host_name(HostId(0)));
            Err(Error::new("it offers no host").help(help).from_origin(file))
        }
        Some((ranks, most)) if u64::from(ranks) > most => {
            let error = Error::new(format!("its `max_slots` allow {most} ranks, not {ranks}"));
            Err(error.help("raise them, or choose fewer ranks").from_origin(file))
        }
        _ => Ok(entries),
    }
}

fn parse(content: &str, machine: &Machine) -> Result<Line> {
    // SimGrid's host names may hold spaces and colons.
    let literal =
        content.rsplit_once(':').and_then(|(name, count)| Some((name, Some(count.trim().parse().ok()?))));
    for (name, slots) in [(content, None)].into_iter().chain(literal) {
        if let Some(host) = machine.host_named(name.trim()) {
            return Ok(Line { hosts: vec![host], slots, ..Line::default() });
        }
    }
    if crate::rankfile::after_keyword(content).is_some() {
        return Err(Error::new("this is a line of a rankfile").help("give the file with --rankfile"));
    }
    let joined = content.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = joined.split(|c: char| c.is_whitespace() || c == ':').filter(|word| !word.is_empty());
    let name = words.next().unwrap_or(content);
    let name = name.split_once('@').map_or(name, |(_user, name)| name);
    let mut line = Line { hosts: machine.select_hosts(name)?, ..Line::default() };
    let count = |text: &str| match text.parse() {
        Ok(count) if count <= MOST_HOSTS => Ok(Some(count)),
        _ => Err(Error::new(format!("`{}` is not a number of ranks up to {MOST_HOSTS}", shorten(text)))
            .help(format!("write one host on each line: `{name}`, `{name}:4` or `{name} slots=4`"))),
    };
    while let Some(word) = words.next() {
        let one_of = |key, keys: &[&str]| keys.iter().any(|known| same_word(known, key));
        let slots = match word.split_once('=') {
            None => word,
            Some((key, value)) if one_of(key, &SLOTS) => value,
            Some((key, value)) if one_of(key, &["max_slots", "slots_max"]) => {
                (line.most, line.open_mpi) = (count(value)?, true);
                continue;
            }
            Some((key, _)) if one_of(key, &IGNORED) => {
                // MPICH's `binding=user:0,1` has a colon in its value.
                if word.ends_with("=user") {
                    words.next();
                }
                continue;
            }
            Some((key, _)) => return Err(Error::unknown("key", key, ["slots", "max_slots"])),
        };
        if std::mem::replace(&mut line.slots, count(slots)?).is_some() {
            return Err(Error::new("this line gives two numbers of ranks").help("keep one of them"));
        }
        line.open_mpi |= slots != word;
    }
    Ok(line)
}
