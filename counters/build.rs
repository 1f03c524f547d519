//! Builds the bridge to real PAPI wherever PAPI and libclang are installed.
//!
//! Cargo cannot make a dependency conditional on what is installed, so the bridge (`papi/`) is built
//! by a nested cargo. Its bytes go to `bridge.so`; if there are none, `absent.txt` says why.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let built = find_papi().and_then(|(prefix, version)| Ok((build_bridge(&prefix, &out)?, version)));
    let ((bridge, version), absent) = match built {
        Ok(built) => (built, String::new()),
        Err(reason) => ((Vec::new(), 0), reason),
    };
    println!("cargo::rustc-env=MAQUETTE_PAPI_VERSION={version}");
    fs::write(out.join("bridge.so"), bridge).expect("OUT_DIR is writable");
    fs::write(out.join("absent.txt"), absent).expect("OUT_DIR is writable");
}

fn variable(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Cargo would rebuild for ever if it watched a path that does not exist.
fn watch(path: &Path) {
    if path.exists() {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}

/// Makes the next build look again if something has been installed meanwhile.
fn watch_installed_packages() {
    for database in ["/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/usr/local/include"] {
        watch(Path::new(database));
    }
}

/// PAPI's prefix, and its `PAPI_VER_CURRENT`.
fn find_papi() -> Result<(PathBuf, u32), String> {
    let chosen = variable("PAPI_PREFIX");
    let prefixes: Vec<PathBuf> = match &chosen {
        Some(prefix) => vec![prefix.clone()],
        None => {
            let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
            let own = data.map(|data| data.join("maquette/papi"));
            let system = ["/usr/local", "/usr"].map(|prefix| Some(PathBuf::from(prefix)));
            [own, variable("PAPI_DIR"), variable("CONDA_PREFIX")]
                .into_iter()
                .chain(system)
                .flatten()
                .collect()
        }
    };
    for prefix in &prefixes {
        let header = prefix.join("include/papi.h");
        if let Ok(text) = fs::read_to_string(&header) {
            watch(&header);
            let version = version(&text).ok_or_else(|| format!("{} has no version", header.display()))?;
            return Ok((prefix.clone(), version));
        }
    }
    watch_installed_packages();
    Err(match chosen {
        Some(prefix) => format!("PAPI_PREFIX was {}, which has no include/papi.h", prefix.display()),
        None => "PAPI was not installed".into(),
    })
}

/// Read here because papi-sys works it out in its own source folder, where concurrent builds collide.
fn version(header: &str) -> Option<u32> {
    header.split("PAPI_VERSION_NUMBER(").skip(1).find_map(|rest| {
        let mut parts = rest.split(',').map(|part| part.trim().parse::<u32>().ok());
        Some(parts.next()?? << 24 | parts.next()?? << 16)
    })
}

fn build_bridge(prefix: &Path, out: &Path) -> Result<Vec<u8>, String> {
    let sources = ["papi/Cargo.toml", "papi/Cargo.lock", "papi/src"];
    sources.iter().for_each(|source| watch(Path::new(source)));
    variable("LIBCLANG_PATH");
    // Every profile, and every nested build, shares one build of the bridge.
    let targets = out
        .ancestors()
        .filter(|folder| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| folder.join(mark).exists()));
    let name: String = prefix.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let target = targets.last().unwrap_or(out).join(format!("papi{name}"));

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["rustc", "--release", "--locked", "--manifest-path", sources[0], "--target-dir"])
        .arg(&target);
    // RPATH, unlike RUNPATH, wins over a program's LD_LIBRARY_PATH.
    cargo.args(["--", "-Clink-arg=-Wl,--disable-new-dtags"]);
    for lib in ["lib", "lib64"].map(|lib| prefix.join(lib)).iter().filter(|lib| lib.is_dir()) {
        cargo.arg("-L").arg(lib).arg(format!("-Clink-arg=-Wl,-rpath,{}", lib.display()));
    }
    for inherited in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "CARGO_BUILD_TARGET"]
    {
        cargo.env_remove(inherited);
    }
    // papi-sys predates `vptr_t`, and lets only names that start with PAPI_ through.
    cargo.env("PAPI_PREFIX", prefix).env("BINDGEN_EXTRA_CLANG_ARGS", "-Dvptr_t=PAPI_vptr_t");
    let output = cargo.output().map_err(|error| format!("cargo could not be started: {error}"))?;
    if output.status.success() {
        return fs::read(target.join("release/libmaquette_papi.so")).map_err(|error| error.to_string());
    }

    let log = out.join("bridge.log");
    fs::write(&log, &output.stderr).map_err(|error| error.to_string())?;
    let reason = if String::from_utf8_lossy(&output.stderr).contains("Unable to find libclang") {
        watch_installed_packages();
        "libclang was not installed".to_string()
    } else {
        // The log is newer than this run, so the next build tries again.
        watch(&log);
        format!("the bridge to the PAPI in {} did not build (see {})", prefix.display(), log.display())
    };
    println!("cargo::warning=building without real PAPI events: {reason}");
    Err(reason)
}
