//! Open MPI's rankfiles: `rank 3=name slot=0:1`. A rank is not tied to a core, so its slots mean nothing.

use std::collections::BTreeMap;
use std::path::Path;

use maquette_sim_core::HostId;
use maquette_text::{Error, Result, counted, read_text, shorten};

use crate::machine::Machine;
use crate::numbers::MOST_HOSTS;

/// The rest of a line that starts as a rankfile's do.
pub(crate) fn after_keyword(line: &str) -> Option<&str> {
    let (keyword, rest) = line.split_once(char::is_whitespace)?;
    (keyword.eq_ignore_ascii_case("rank") && rest.contains('=')).then_some(rest)
}

fn parse(line: &str, machine: &Machine, offered: &[(HostId, u32)]) -> Result<(u32, HostId)> {
    let mistake = |message: String| {
        Error::new(message).help("write one rank on each line, as in `rank 0=node-1 slot=0`")
    };
    let parts = after_keyword(line).and_then(|rest| rest.split_once('='));
    let (rank, rest) = parts.ok_or_else(|| mistake("this line names no rank".into()))?;
    let number = rank.trim().parse().ok().filter(|&rank| rank < MOST_HOSTS);
    let number = number
        .ok_or_else(|| mistake(format!("`{}` is not a rank below {MOST_HOSTS}", shorten(rank.trim()))))?;
    let (name, slots) = rest.trim().split_once(char::is_whitespace).unwrap_or((rest.trim(), ""));
    let slots = slots.replace(char::is_whitespace, "").to_ascii_lowercase();
    let is_list = |(key, list): (&str, &str)| {
        ["slot", "slots"].contains(&key) && list.chars().all(|c| c.is_ascii_digit() || ":,;-*p".contains(c))
    };
    if !slots.is_empty() && !slots.split_once('=').is_some_and(is_list) {
        return Err(mistake(format!("`{}` is not a list of slots", shorten(&slots))));
    }
    let name = name.split_once('@').map_or(name, |(_user, name)| name);
    let host = match name.strip_prefix("+n").and_then(|index| index.parse::<usize>().ok()) {
        Some(index) => offered.get(index).map(|entry| entry.0).ok_or_else(|| {
            let hosts = counted(offered.len() as u64, "host");
            Error::new(format!("`{name}` is not among the {hosts} to choose from"))
                .help("they count from `+n0`")
        })?,
        None => machine.host_named(name).ok_or_else(|| machine.unknown_host(name))?,
    };
    Ok((number, host))
}

/// Each rank's host. `+n0` is the first of those that are `offered`.
pub(crate) fn read(
    path: &Path,
    machine: &Machine,
    offered: &[(HostId, u32)],
    ranks: Option<u32>,
) -> Result<Vec<HostId>> {
    let (file, text, mut hosts) = (path.display().to_string(), read_text(path)?, BTreeMap::new());
    for (index, whole) in text.lines().enumerate() {
        let line = whole.split('#').next().unwrap_or_default().trim();
        if !line.is_empty() {
            let place = |error: Error| error.at(&file, &text, index + 1, 1);
            let (rank, host) = parse(line, machine, offered).map_err(place)?;
            if hosts.insert(rank, host).is_some() {
                return Err(place(
                    Error::new(format!("rank {rank} is placed twice")).help("keep one of its lines"),
                ));
            }
        }
    }
    let ranks = ranks.unwrap_or(hosts.last_key_value().map_or(1, |(last, _)| last + 1));
    let lacking = |rank| {
        let help = format!("add a line that starts `rank {rank}=`, or choose fewer ranks");
        Error::new(format!("it does not place rank {rank}")).help(help).from_origin(&file)
    };
    (0..ranks).map(|rank| hosts.get(&rank).copied().ok_or_else(|| lacking(rank))).collect()
}
