//! Finds the PAPI of the machine that Maquette runs on, which need not be the one it was built on.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::prefixes;

/// A shared library of PAPI's.
#[derive(Debug, PartialEq)]
pub(super) struct Installed {
    pub(super) path: PathBuf,
    /// The major and minor numbers, which `PAPI_library_init` must be told.
    pub(super) version: (u8, u8),
}

pub(super) fn find() -> Result<Installed, String> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let libraries = |prefix: PathBuf| ["lib", "lib64", &multiarch].map(|lib| prefix.join(lib));
    if let Some(chosen) = variable(prefixes::CHOSEN) {
        let found = libraries(chosen.clone()).iter().find_map(|folder| newest_in(folder));
        return found
            .ok_or_else(|| format!("PAPI_PREFIX is {}, which has no lib/libpapi.so", chosen.display()));
    }
    let named = option_env!("MAQUETTE_PAPI_PREFIX").map(PathBuf::from);
    let own = named.into_iter().chain(prefixes::of_user(variable)).flat_map(libraries);
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    let system = prefixes::OF_SYSTEM.map(PathBuf::from).into_iter().flat_map(libraries);
    let found = own.chain(searched).chain(system).find_map(|folder| newest_in(&folder));
    found.ok_or_else(|| "PAPI is not installed".to_owned())
}

fn newest_in(folder: &Path) -> Option<Installed> {
    let installed = fs::read_dir(folder).ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let mut numbers = name.to_str()?.strip_prefix("libpapi.so.")?.split('.').map(str::parse);
        let version = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Installed { path: entry.path(), version })
    });
    installed.filter(|it| it.path.exists()).max_by_key(|it| it.version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_read_from_the_name_and_the_newest_wins() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(newest_in(folder.path()), None);
        for name in
            ["libpapi.so", "libpapi.so.8", "libpapi.so.6.0.0.1", "libpapi.so.7.10.0.0", "libpfm.so.9.1"]
        {
            fs::write(folder.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("removed", folder.path().join("libpapi.so.9.0")).unwrap();
        let expected = Installed { path: folder.path().join("libpapi.so.7.10.0.0"), version: (7, 10) };
        assert_eq!(newest_in(folder.path()), Some(expected));
    }
}
