//! Which functions are implemented, and the manual's table of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Function, functions, table_lines};

/// Where a boundary implements each function.
#[derive(Debug)]
pub struct Implementations(BTreeMap<&'static str, String>);

impl Implementations {
    /// Reads a register: `== module` lines, each followed by the names of that module's functions.
    ///
    /// # Panics
    /// If a name is there twice, or is that of no function in the table.
    pub fn parse(register: &'static str) -> Self {
        let families: BTreeSet<_> = functions().iter().map(|it| it.family.to_lowercase()).collect();
        let (mut paths, mut module) = (BTreeMap::new(), "");
        for line in table_lines(register) {
            if let Some(name) = line.strip_prefix("== ") {
                module = name;
                continue;
            }
            for name in line.split_whitespace() {
                assert!(families.contains(name), "{name} is registered, but functions.txt lacks it");
                let earlier = paths.insert(name, format!("crate::{module}::{name}"));
                assert!(earlier.is_none(), "{name} is registered twice");
            }
        }
        Self(paths)
    }

    /// The path of the Rust function that implements `function`.
    pub fn of(&self, function: &Function) -> Option<&str> {
        self.0.get(function.family.to_lowercase().as_str()).map(String::as_str)
    }
}

/// A Markdown table of the functions that work and those that fail by name.
pub fn support_table(implementations: &Implementations) -> String {
    let mut text = "| Chapter | Works | Fails by name |\n|---|---|---|\n".to_owned();
    for chapter in functions().chunk_by(|a, b| a.chapter == b.chapter) {
        let list = |works: bool| {
            let listed = chapter.iter().filter(|function| implementations.of(function).is_some() == works);
            let label = |function: &Function| {
                let name = function.name.strip_prefix("MPI_").unwrap_or(&function.name);
                format!("`{name}{}`", if function.large { "[_c]" } else { "" })
            };
            listed.map(label).collect::<Vec<_>>().join(", ")
        };
        text += &format!("| {} | {} | {} |\n", chapter[0].chapter, list(true), list(false));
    }
    text
}
