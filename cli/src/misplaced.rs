//! Advice on a command line whose words are in the wrong order.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use maquette_session::Language;

fn sets_ranks(word: &str) -> bool {
    ["-n", "-np", "--np", "--ranks"].contains(&word)
}

/// Refuses a line that starts as one of `mpiexec` does, with no command.
pub(crate) fn check_command(line: &[OsString]) -> Result<()> {
    let first = line.get(1).map(|word| word.to_string_lossy()).unwrap_or_default();
    ensure!(
        !(sets_ranks(&first) || first.contains('/') || Language::of(Path::new(&*first)).is_some()),
        "`{first}` is not a command\nTo simulate a program, put `run` first: maquette run {first} ..."
    );
    Ok(())
}

/// Tells of an option of `run` that only follows the program, and so goes to the program.
pub(crate) fn note_option(options: &[OsString], program: &[OsString], run: &clap::Command) {
    let find = |word: &OsString| {
        let name = word.to_str()?.split('=').next()?;
        let long = if sets_ranks(name) { "np" } else { name.strip_prefix("--")? };
        run.get_arguments().find(|option| option.get_long() == Some(long) && !option.is_hide_set())
    };
    let is_given = |option: &clap::Arg| {
        let short = option.get_short().map(|short| format!("-{short}"));
        options.iter().any(|word| {
            find(word) == Some(option)
                || short.as_ref().is_some_and(|short| word.as_encoded_bytes().starts_with(short.as_bytes()))
        })
    };
    let is_quiet = find(&"--quiet".into()).is_some_and(is_given);
    let late = program.iter().skip(1).find(|word| find(word).is_some_and(|option| !is_given(option)));
    if let Some(word) = late.filter(|_| !is_quiet) {
        maquette_session::say(&format!(
            "maquette: note: `{}` follows the program, so it goes to the program. \
             If it is for Maquette, put it first; if not, `--` before the program silences this\n",
            word.display()
        ));
    }
}
