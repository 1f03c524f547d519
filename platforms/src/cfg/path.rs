//! Setting any value of a description by its path. In a list, a step is a name, a position or `*`.
//! The step `cluster` reaches every cluster at that level and below.

use maquette_text::yaml::{same_word, tree, typed};
use maquette_text::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_yaml::{Mapping, Value};

use crate::Description;

const MOST_STEPS: usize = 100;

/// Whether `key` is meant as a path rather than as one of SimGrid's keys.
pub(super) fn is_path(key: &str) -> bool {
    let first = key.split('.').next().unwrap_or_default();
    let known = || find_key(&tree(&Description::default()), first).is_some();
    !first.contains('/') && (key.contains('.') || known())
}

/// Sets every value that `path` leads to, and gives their keys.
pub(super) fn set(description: &mut Description, path: &str, value: &Value) -> Result<Vec<Vec<String>>> {
    let steps: Vec<&str> = path.split('.').collect();
    if steps.len() > MOST_STEPS {
        return Err(Error::new("this path is too long").help("write one such as `cluster.bandwidth`"));
    }
    let mut setter = Setter { value, keys: vec![steps[0].into()], changed: Vec::new() };
    // The usual sections are edited alone, since the hardware can be large.
    match steps[0] {
        "network" => setter.edit(&mut description.network, &steps[1..])?,
        "mpi" => setter.edit(&mut description.mpi, &steps[1..])?,
        "compute" => setter.edit(&mut description.compute, &steps[1..])?,
        _ => {
            setter.keys.clear();
            setter.edit(description, &steps)?;
        }
    }
    if setter.changed.is_empty() {
        let error = Error::new(format!("the platform has nothing at `{path}`"));
        return Err(error.help("`maquette platform convert` shows what it has"));
    }
    Ok(setter.changed)
}

fn find_key(node: &Value, step: &str) -> Option<String> {
    node.as_mapping()?.keys().filter_map(Value::as_str).find(|key| same_word(key, step)).map(String::from)
}

struct Setter<'a> {
    value: &'a Value,
    keys: Vec<String>,
    changed: Vec<Vec<String>>,
}

impl Setter<'_> {
    fn edit<T: Serialize + DeserializeOwned>(&mut self, data: &mut T, steps: &[&str]) -> Result<()> {
        let mut root = tree(data);
        self.walk(&mut root, steps)?;
        *data = typed(&root).map_err(|error| match error.message().ends_with("is missing") {
            true => error
                .help("give the whole entry at once, as in `cluster.fat-tree:{down: [4, 4], up: [1, 2]}`"),
            false => error,
        })?;
        Ok(())
    }

    fn enter(&mut self, key: impl ToString, node: &mut Value, steps: &[&str]) -> Result<()> {
        self.keys.push(key.to_string());
        self.walk(node, steps)?;
        self.keys.pop();
        Ok(())
    }

    fn walk(&mut self, node: &mut Value, steps: &[&str]) -> Result<()> {
        let Some((&step, rest)) = steps.split_first() else {
            *node = self.value.clone();
            self.changed.push(self.keys.clone());
            return Ok(());
        };
        if let Value::Sequence(items) = node {
            return self.walk_list(items, steps);
        }
        if same_word(step, "cluster") && !rest.is_empty() && node.get("clusters").is_some() {
            if !node["cluster"].is_null() {
                self.enter("cluster", &mut node["cluster"], rest)?;
            }
            self.enter("clusters", &mut node["clusters"], &[&["*"], rest].concat())?;
            return self.enter("zones", &mut node["zones"], &[&["*"], steps].concat());
        }
        if !node.is_mapping() {
            *node = Mapping::new().into();
        }
        let key = find_key(node, step).unwrap_or_else(|| step.into());
        self.enter(&key, &mut node[&key], rest)
    }

    fn walk_list(&mut self, items: &mut [Value], steps: &[&str]) -> Result<()> {
        let name = |item: &Value| item.get("name").and_then(Value::as_str).map(String::from);
        if steps[0] == "*" {
            return items
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, item)| self.enter(index, item, &steps[1..]));
        }
        // A name may hold dots.
        let named = (1..=steps.len()).rev().find_map(|length| {
            let wanted = Some(steps[..length].join("."));
            Some((items.iter().position(|item| name(item) == wanted)?, length))
        });
        let numbered = steps[0].parse().ok().filter(|index| *index < items.len()).map(|index| (index, 1));
        let Some((index, length)) = named.or(numbered) else {
            let choices =
                items.iter().enumerate().map(|(index, item)| name(item).unwrap_or(index.to_string()));
            return Err(Error::unknown("entry", steps[0], choices.chain(["*".into()])));
        };
        self.enter(index, &mut items[index], &steps[length..])
    }
}
