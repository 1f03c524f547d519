//! Refuses unsupported systems, and builds the bridge to real PAPI wherever PAPI's header and libclang
//! are installed.
//!
//! Cargo cannot make a dependency conditional on what is installed, so the bridge (`papi/`) is built
//! by a nested cargo. Its bytes go to `bridge.so`; if there are none, `absent.txt` says why.

#[path = "src/real/prefixes.rs"]
mod prefixes;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let system = ["ARCH", "OS", "ENV"].map(|part| env::var(format!("CARGO_CFG_TARGET_{part}")));
    if system.map(Result::unwrap_or_default) != ["x86_64", "linux", "gnu"] {
        let target = env::var("TARGET").unwrap_or_default();
        return println!(
            "cargo::error=Maquette needs x86-64 Linux with glibc, and this build is for {target}. \
             On another system, use a virtual machine."
        );
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (bridge, absent) = match find_headers().and_then(|headers| build_bridge(&headers, &out)) {
        Ok(bridge) => (bridge, String::new()),
        Err(reason) => (Vec::new(), reason),
    };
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

fn find_headers() -> Result<PathBuf, String> {
    let chosen = variable(prefixes::CHOSEN);
    let candidates: Vec<PathBuf> = match &chosen {
        Some(prefix) => vec![prefix.clone()],
        None => prefixes::of_user(variable).chain(prefixes::OF_SYSTEM.map(PathBuf::from)).collect(),
    };
    let named = [chosen.clone(), variable("PAPI_DIR"), variable("CONDA_PREFIX")];
    for prefix in candidates {
        let header = prefix.join("include/papi.h");
        if header.exists() {
            watch(&header);
            if named.iter().flatten().any(|it| *it == prefix) && variable("MAQUETTE_RELEASE").is_none() {
                // The variable may not be set when Maquette runs. On another machine, the folder may be anyone's.
                println!("cargo::rustc-env=MAQUETTE_PAPI_PREFIX={}", prefix.display());
            }
            return Ok(prefix.join("include"));
        }
    }
    watch_installed_packages();
    Err(match chosen {
        Some(prefix) => format!("PAPI_PREFIX was {}, which has no include/papi.h", prefix.display()),
        None => "PAPI was not installed".into(),
    })
}

/// Writes the bridge's package, and beside it a PAPI prefix whose library is an empty archive. So the
/// bridge asks for no particular version, and binds to the one that is loaded before it.
fn lay_out(folder: &Path, headers: &Path) -> io::Result<()> {
    let put = |name: &str, contents: &[u8]| {
        let path = folder.join(name);
        if fs::read(&path).is_ok_and(|found| found == contents) {
            return Ok(());
        }
        fs::create_dir_all(path.parent().expect("it is in the folder"))?;
        fs::write(path, contents)
    };
    for name in ["Cargo.toml.in", "Cargo.lock.in", "src/lib.rs", "src/table.rs"] {
        let source = Path::new("papi").join(name);
        watch(&source);
        put(name.trim_end_matches(".in"), &fs::read(source)?)?;
    }
    fs::remove_file(folder.join("include")).ok();
    std::os::unix::fs::symlink(headers, folder.join("include"))?;
    put("lib/libpapi.a", b"!<arch>\n")
}

fn build_bridge(headers: &Path, out: &Path) -> Result<Vec<u8>, String> {
    variable("LIBCLANG_PATH");
    // Every profile, and every nested build, shares one build of the bridge.
    let targets = out
        .ancestors()
        .filter(|folder| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| folder.join(mark).exists()));
    let folder = targets.last().unwrap_or(out).join("papi");
    let laid_out = fs::create_dir_all(&folder).and_then(|()| {
        let lock = fs::File::create(folder.join("lock"))?;
        lock.lock()?;
        lay_out(&folder, headers).map(|()| lock)
    });
    let _lock = laid_out.map_err(|error| format!("{} could not be written: {error}", folder.display()))?;

    let target = folder.join("target");
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--locked", "--manifest-path"]).arg(folder.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(&target);
    for inherited in ["RUSTC_WORKSPACE_WRAPPER", "CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "CARGO_BUILD_TARGET"]
    {
        cargo.env_remove(inherited);
    }
    // papi-sys predates `vptr_t`, and lets only names that start with PAPI_ through.
    cargo.env("PAPI_PREFIX", &folder).env("BINDGEN_EXTRA_CLANG_ARGS", "-Dvptr_t=PAPI_vptr_t");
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
        format!("the bridge to PAPI did not build (see {})", log.display())
    };
    println!("cargo::warning=building without real PAPI events: {reason}");
    Err(reason)
}
