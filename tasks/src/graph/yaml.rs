//! Task graphs in YAML.

use std::collections::HashMap;
use std::path::Path;

use maquette_text::{Error, Result, YamlFile};
use serde::Deserialize;

use super::{Edge, Graph, Node};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    tasks: Vec<Node>,
}

pub(super) fn read(path: &Path) -> Result<Graph> {
    let (File { version, tasks }, file) = YamlFile::read(path)?;
    if let Some(version) = version.filter(|&version| version != VERSION) {
        let error = Error::new(format!("this release reads version {VERSION} of task graphs, not {version}"));
        return Err(file.blame(error, &["version".into()]));
    }
    let blame = |error, task: usize, keys: &[String]| {
        file.blame(error, &[&["tasks".into(), task.to_string()], keys].concat())
    };
    let mut positions = HashMap::new();
    for (position, task) in tasks.iter().enumerate() {
        if task.id.is_empty() {
            return Err(blame(Error::new("this task has no `id`").help("give it one"), position, &[]));
        }
        if positions.insert(task.id.as_str(), position).is_some() {
            let error = Error::new(format!("an earlier task has the id `{}`", task.id));
            return Err(blame(
                error.help("ids must differ; tasks may share a `name`"),
                position,
                &["id".into()],
            ));
        }
    }
    let mut edges = Vec::new();
    for (to, task) in tasks.iter().enumerate() {
        for (place, id) in task.after.iter().enumerate() {
            let unknown = || Error::unknown("task", id, tasks.iter().map(|task| &task.id));
            let from = *positions
                .get(id.as_str())
                .ok_or_else(|| blame(unknown(), to, &["after".into(), place.to_string()]))?;
            edges.push(Edge { from, to, bytes: None });
        }
    }
    Graph::new(tasks, edges, |error, task| blame(error, task, &[]))
}
