//! `maquette as`: the assembler that `--counters` gives to the compiler.

use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The GNU assembler's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(Args { arguments }: Args) -> anyhow::Result<ExitCode> {
    let status = maquette_rewriter::assemble(&arguments)?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
