//! Which element each part of a description came from.

use maquette_text::position;
use rustc_hash::FxHashMap;

/// Our keys, with the attributes that they can come from.
const ATTRIBUTES: [(&str, &str); 14] = [
    ("name", "id"),
    ("member", "id"),
    ("cores", "core"),
    ("numbers", "radical"),
    ("from", "src"),
    ("to", "dst"),
    ("from-gateway", "gw_src"),
    ("to-gateway", "gw_dst"),
    ("gateway", "router_id"),
    ("torus", "topo_parameters"),
    ("fat-tree", "topo_parameters"),
    ("dragonfly", "topo_parameters"),
    ("hosts", "element"),
    ("links", "element"),
];

/// The offsets of elements, by their keys with a dot before each.
#[derive(Default)]
pub(crate) struct Places(pub(super) FxHashMap<String, usize>);

impl Places {
    /// The line and column of the attribute that `keys` lead to, or else of its element.
    pub(crate) fn locate(&self, text: &str, keys: &[String]) -> Option<(usize, usize)> {
        (0..=keys.len()).rev().find_map(|length| {
            let start =
                *self.0.get(&keys[..length].iter().map(|key| format!(".{key}")).collect::<String>())?;
            let tag = text[start..].split('>').next().unwrap_or_default();
            let attribute = keys.get(length).and_then(|key| {
                let name =
                    ATTRIBUTES.iter().find(|(ours, _)| ours == key).map_or(key.as_str(), |(_, name)| name);
                let mut found = tag.match_indices(name).map(|(offset, _)| offset);
                found.find(|&at| {
                    tag[..at].ends_with(char::is_whitespace) && tag[at + name.len()..].starts_with('=')
                })
            });
            Some(position(text, start + attribute.unwrap_or(0)))
        })
    }
}
