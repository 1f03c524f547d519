//! Which functions are implemented, and the manual's table of them.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::{Function, functions};

/// Where the C boundary implements each function.
///
/// A Rust function at the top level of a module, declared `pub(crate) fn mpi_type_vector(`, implements
/// `MPI_Type_vector`. One named after a blocking collective implements all three of its forms.
/// The name may also come from `use other as mpi_name;`, or from a one-line call of a macro.
#[derive(Debug)]
pub struct Implementations(BTreeMap<String, String>);

impl Implementations {
    /// Finds them in a crate's `src` directory.
    pub fn find(sources: &Path) -> io::Result<Self> {
        let mut found = Self(BTreeMap::new());
        found.search(sources, "crate")?;
        Ok(found)
    }

    fn search(&mut self, directory: &Path, module: &str) -> io::Result<()> {
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            let module = match path.file_stem().unwrap_or_default().to_string_lossy().as_ref() {
                "mod" | "lib" => module.to_owned(),
                stem => format!("{module}::{stem}"),
            };
            if path.is_dir() {
                self.search(&path, &module)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                for line in fs::read_to_string(&path)?.lines() {
                    self.declare(line, &module);
                }
            }
        }
        Ok(())
    }

    fn declare(&mut self, line: &str, module: &str) {
        let declared = match line.split_once(" as ").or_else(|| line.split_once("!(")) {
            _ if line.starts_with([' ', '/']) => "",
            _ if line.starts_with("pub(crate) fn ") => line.split('(').nth(1).unwrap_or_default(),
            Some((_, rest)) => rest,
            None => "",
        };
        for name in declared.split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
            if name.starts_with("mpi_") || name.starts_with("mpix_") {
                self.0.insert(name.to_owned(), format!("{module}::{name}"));
            }
        }
    }

    /// The path of the Rust function that implements `function`.
    pub fn of(&self, function: &Function) -> Option<&str> {
        self.0.get(&function.family.to_lowercase()).map(String::as_str)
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
