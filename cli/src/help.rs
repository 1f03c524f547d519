//! The `completions` and `man` commands, which give the command line's definition to shells and to `man`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use maquette_session::Output;

const COMPLETIONS_EXAMPLES: &str = "Examples:
  maquette completions bash > ~/.local/share/bash-completion/completions/maquette
  maquette completions zsh > ~/.zfunc/_maquette
  maquette completions fish > ~/.config/fish/completions/maquette.fish";

const MAN_EXAMPLES: &str = "Examples:
  maquette man ~/.local/share/man/man1    (then `man maquette-run`)";

#[derive(clap::Args)]
#[command(after_help = COMPLETIONS_EXAMPLES)]
pub(crate) struct CompletionsArgs {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
#[command(after_help = MAN_EXAMPLES)]
pub(crate) struct ManArgs {
    /// Where to write maquette.1, and a page for each command
    folder: PathBuf,
}

pub(crate) fn completions(args: CompletionsArgs, mut definition: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition, "maquette", &mut script);
    maquette_session::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn man(ManArgs { folder }: ManArgs, definition: Command) -> Result<ExitCode> {
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut definition = definition.disable_help_subcommand(true);
    definition.build();
    let mut pending = vec![&definition];
    while let Some(command) = pending.pop() {
        pending.extend(command.get_subcommands().filter(|it| !it.is_hide_set()));
        let page = Man::new(command.clone()).source(concat!("Maquette ", env!("CARGO_PKG_VERSION")));
        Output::claim(&folder.join(page.get_filename()))?.write(|out| write_page(command, &page, out))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Unlike `Man::render`, it keeps the lines of the examples as they are.
fn write_page(command: &Command, page: &Man, out: &mut dyn Write) -> io::Result<()> {
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    if command.has_subcommands() {
        page.render_subcommands_section(out)?;
    }
    let Some(examples) = command.get_after_help().map(ToString::to_string) else { return Ok(()) };
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    examples.lines().skip(1).for_each(|line| _ = section.text([roman(line.trim_start())]));
    section.control("fi", []).to_writer(out)
}
