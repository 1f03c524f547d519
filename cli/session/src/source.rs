//! Tells source files by their names.

use std::path::Path;

/// What a source file is written in.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the names describe them")]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// Each extension, with its language if a compiler takes such a file by itself. The first that fits counts.
const EXTENSIONS: [(&[&str], Option<Language>); 4] = [
    (&["c"], Some(Language::C)),
    (&["C", "cc", "cpp", "cxx", "c++"], Some(Language::Cxx)),
    (&["f", "for", "f90", "f95", "f03", "f08"], Some(Language::Fortran)),
    (&["h", "hpp", "f77"], None),
];

fn look_up(file: &Path) -> Option<Option<Language>> {
    let written = file.extension()?.to_str()?;
    let find = |extension: &str| Some(EXTENSIONS.iter().find(|row| row.0.contains(&extension))?.1);
    find(written).or_else(|| find(&written.to_lowercase()))
}

impl Language {
    /// The language of a file that can be compiled.
    pub fn of(source: &Path) -> Option<Language> {
        look_up(source)?
    }
}

/// Whether a file is source code, if only a header.
pub(crate) fn is_source(file: &Path) -> bool {
    look_up(file).is_some()
}
