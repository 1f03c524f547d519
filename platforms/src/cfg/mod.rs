//! `--cfg=KEY:VALUE`: SimGrid's keys, and paths into the description such as `cluster.bandwidth`.

mod path;
mod simgrid;

use maquette_text::{Result, yaml};
use serde_yaml::Value;

use crate::Description;

/// A value that an option has set.
pub(crate) struct Change {
    pub(crate) keys: Vec<String>,
    /// The option, as it was typed.
    pub(crate) origin: String,
}

/// The settings in one option. As in SimGrid, more of its own may follow after a space or a comma.
pub(crate) fn settings<'a>(key: &'a str, value: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let mut next = Some((key, value));
    std::iter::from_fn(move || {
        let (key, value) = next.take()?;
        let following = value.match_indices([' ', '\t', '\n', ',']).find_map(|(end, _)| {
            Some((end, value[end + 1..].split_once(':').filter(|(key, _)| simgrid::is_key(key))?))
        });
        next = following.map(|(_, setting)| setting);
        Some((key, following.map_or(value, |(end, _)| value[..end].trim_end_matches([' ', ',']))))
    })
}

/// Applies one setting, and gives the keys of each value that it set.
pub(crate) fn apply(
    description: &mut Description,
    key: &str,
    value: &str,
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<String>>> {
    if let Some(settings) = simgrid::translate(key, value, notes)? {
        let changed = settings.into_iter().map(|(path, value)| path::set(description, &path, &value));
        return Ok(changed.collect::<Result<Vec<_>>>()?.concat());
    }
    if !path::is_path(key) {
        return Err(simgrid::unknown(key));
    }
    let value = match value.trim() {
        "" | "null" => Value::Null,
        nested if nested.starts_with(['[', '{']) => yaml::parse("--cfg", nested)?,
        scalar => scalar.into(),
    };
    path::set(description, key, &value)
}

/// Whether `smpirun` sets this key itself, so that a `<config>` block cannot.
pub(crate) fn is_set_by_smpirun(key: &str) -> bool {
    let keys = ["network/model", "surf/precision", "precision/timing", "smpi/np", "smpi/hostfile"];
    keys.iter().any(|own| yaml::same_word(own, key))
}

/// Whether SimGrid has, or might have, this key.
pub(crate) fn is_simgrid_key(key: &str) -> bool {
    simgrid::is_key(key) || key.contains('/')
}
