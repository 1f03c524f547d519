//! The `compile` command.

use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
}

pub(crate) fn run(_: Language, _: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`compile` is not implemented")
}
