//! Builds the simulation library, for the binary to carry with the headers and examples:
//! `cargo install` installs nothing else.
//!
//! Stable Cargo cannot depend on a shared library as a file, so this runs a second Cargo.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let package = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let root = package.parent().expect("the package is in a workspace");

    let library = if only_checking() {
        // `cargo build` shares this script's results. A missing file makes it run the script again.
        watch(&out.join("never-built"));
        "&[]".to_owned()
    } else {
        format!("include_bytes!({:?})", build_library(root, &out))
    };
    fs::write(out.join("library.rs"), library).expect("OUT_DIR is writable");
    let includes = ["bindings/capi/include", "analysis/include"].map(|folder| root.join(folder));
    includes.iter().for_each(|folder| watch(folder));
    embed(&includes, &out.join("headers.rs"));
    embed(&[root.join("examples")], &out.join("examples.rs"));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Whether Cargo will make no binary. Only its command line tells.
fn only_checking() -> bool {
    let line = fs::read_to_string(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()));
    let line = line.unwrap_or_default();
    let command = line.split('\0').skip(1).find(|word| !word.starts_with(['-', '+']));
    matches!(command, Some("check" | "c" | "doc" | "d" | "fix"))
}

fn build_library(root: &Path, out: &Path) -> PathBuf {
    let outer = out.ancestors().nth(3).expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    let folder = outer.file_name().and_then(|name| name.to_str()).expect("profiles have plain names");
    // The outer Cargo holds the lock on its own folder.
    let mut built = outer.join("library");
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .current_dir(root)
        .args(["rustc", "--package", "maquette-library", "--lib", "--target-dir"])
        .arg(&built);
    cargo.args(["--profile", if folder == "debug" { "dev" } else { folder }]);
    if variable("TARGET") != variable("HOST") {
        cargo.args(["--target", &variable("TARGET")]);
        built.push(variable("TARGET"));
    }
    cargo.args(["--", "-Clink-arg=-Wl,-soname,libmpich.so.12"]);
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CARGO_BUILD_BUILD_DIR");
    if !cargo.status().expect("Cargo can be run").success() {
        eprintln!("the simulation library did not build");
        std::process::exit(1);
    }
    built.push(folder);
    watch_inputs(root, &built);
    built.join("libmaquette_library.so")
}

/// Asks to be run again whenever the inner Cargo would have work to do.
fn watch_inputs(root: &Path, built: &Path) {
    let rule = fs::read_to_string(built.join("libmaquette_library.d")).expect("Cargo lists the sources");
    let (_, sources) = rule.split_once(": ").expect("the list is a Make rule");
    let mut inputs = BTreeSet::from([root.join("Cargo.lock")]);
    for source in sources.replace("\\ ", "\0").split_whitespace() {
        let source = root.join(source.replace('\0', " "));
        // Generated files follow from the others, and are newer than the start of this script.
        if !source.starts_with(built) {
            let manifests = source.ancestors().map(|folder| folder.join("Cargo.toml"));
            inputs.extend(manifests.filter(|manifest| manifest.starts_with(root) && manifest.exists()));
            inputs.insert(source);
        }
    }
    inputs.iter().for_each(|input| watch(input));
    for script in fs::read_dir(built.join("build")).into_iter().flatten().flatten() {
        let output = fs::read_to_string(script.path().join("output")).unwrap_or_default();
        for (_, name) in output.lines().filter_map(|line| line.split_once(":rerun-if-env-changed=")) {
            println!("cargo::rerun-if-env-changed={name}");
        }
    }
}

/// Writes an expression with the name and contents of each file below the folders.
fn embed(folders: &[PathBuf], expression: &Path) {
    let mut list = String::new();
    for folder in folders {
        list_files(folder, folder, &mut list);
    }
    fs::write(expression, format!("&[{list}]")).expect("OUT_DIR is writable");
}

/// Lists sources and pictures, but not what trying them in the checkout has left, nor Rust, which needs the crates.
fn list_files(top: &Path, folder: &Path, list: &mut String) {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path()).collect();
    paths.sort();
    for path in paths {
        let extension = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
        if path.is_dir() {
            list_files(top, &path, list);
        } else if ["h", "c", "cpp", "f90", "py", "sh", "yaml", "xml", "hosts", "md", "png"]
            .contains(&extension)
        {
            // Not the folder: a run's outputs in it would cause a rebuild.
            watch(&path);
            let name = path.strip_prefix(top).expect("it was found there");
            write!(list, "({name:?}, include_bytes!({path:?})),").expect("strings grow");
        }
    }
}
