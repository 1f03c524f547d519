//! Where PAPI may be installed. The build script compiles this file too, to look for the header.

use std::path::PathBuf;

/// The variable that names the only prefix to look in.
pub(crate) const CHOSEN: &str = "PAPI_PREFIX";

pub(crate) const OF_SYSTEM: [&str; 2] = ["/usr/local", "/usr"];

/// The prefixes that come before the system's, best first, given a reader of the environment.
pub(crate) fn of_user(variable: impl Fn(&str) -> Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
    let own = data.map(|data| data.join("maquette/papi"));
    [own, variable("PAPI_DIR"), variable("CONDA_PREFIX")].into_iter().flatten()
}
