//! The `sweep` command.

use std::process::ExitCode;

pub(crate) use maquette_sweep::Args;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    maquette_sweep::run(args, &crate::run::locate, crate::toolkit::unpack()?.cache())
        .map(|()| ExitCode::SUCCESS)
}
