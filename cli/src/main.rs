//! The `maquette` command.

#![forbid(unsafe_code)]

mod assembler;
mod calibrate;
mod compile;
mod counters;
mod deadline;
mod examples;
mod executable;
mod help;
mod launch;
mod misplaced;
mod mpiexec;
mod platform;
mod profile;
mod replay;
mod run;
mod score;
mod smpirun;
mod sweep;
mod task_graph;
mod toolkit;
mod wrappers;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use maquette_interruption::Interrupted;
use maquette_session::{Candid, Language};
use mimalloc::MiMalloc;

#[global_allocator]
static HEAP: Candid<MiMalloc> = Candid(MiMalloc);

const EXAMPLES: &str = "Examples:
  maquette examples                                        (copies out programs and lessons)
  maquette run -n 16 examples/ring.c
  maquette run -n 8 --report run.html examples/uneven.c    (explains the run on one page)
  maquette help run                                        (each command has its own examples)

Maquette runs on x86-64 Linux with glibc.";

/// Runs unmodified MPI programs on a simulated cluster.
#[derive(Parser)]
#[command(name = "maquette", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a program
    Run(Box<run::Args>),
    /// Simulate recorded runs again, on any platform
    Replay(Box<replay::Args>),
    /// Compile C, as mpicc does
    #[command(disable_help_flag = true)]
    Cc(compile::Args),
    /// Compile C++, as mpicxx does
    #[command(name = "c++", disable_help_flag = true)]
    Cxx(compile::Args),
    /// Compile Fortran, as mpifort does
    #[command(disable_help_flag = true)]
    Fc(compile::Args),
    /// Print the folder that holds mpicc, mpicxx, mpifort and mpiexec, to put in PATH
    Wrappers(wrappers::Args),
    /// Show, merge, compare or export calling-context profiles
    Profile(profile::Args),
    /// Run a scaling study: many rank counts, platforms and seeds
    Sweep(Box<sweep::Args>),
    /// Grade an analysis tool's findings against ground truth
    Score(score::Args),
    /// Check, summarise, convert, draw or explain a platform
    Platform(platform::Args),
    /// List the events and counters that work on this machine
    Counters(counters::Args),
    /// Fit a platform to a real machine
    Calibrate(calibrate::Args),
    /// Copy out the lessons and example programs
    #[command(visible_alias = "lessons")]
    Examples(examples::Args),
    /// Print a shell's completions for this command
    Completions(help::CompletionsArgs),
    /// Write the manual pages
    Man(help::ManArgs),
    /// The assembler that `--counters` gives to the compiler
    #[command(hide = true, disable_help_flag = true)]
    As(assembler::Args),
}

fn dispatch() -> anyhow::Result<ExitCode> {
    maquette_process::submit_if_asked().context(
        "this system does not let a sweep keep its points apart with ptrace and seccomp; to do without, give --unconfined",
    )?;
    let definition = Cli::command();
    let run = definition.find_subcommand("run").expect("`run` is a command");
    match Cli::parse_from(smpirun::translate(wrappers::command_line(), run)?).command {
        Command::Run(args) => run::run(*args),
        Command::Replay(args) => replay::run(*args),
        Command::Cc(args) => compile::run(Language::C, args),
        Command::Cxx(args) => compile::run(Language::Cxx, args),
        Command::Fc(args) => compile::run(Language::Fortran, args),
        Command::Wrappers(args) => wrappers::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Sweep(args) => sweep::run(*args),
        Command::Score(args) => score::run(args),
        Command::Platform(args) => platform::run(args),
        Command::Counters(args) => counters::run(args),
        Command::Calibrate(args) => calibrate::run(args),
        Command::Examples(args) => examples::run(args),
        Command::Completions(args) => help::completions(args, definition),
        Command::Man(args) => help::man(args, definition),
        Command::As(args) => assembler::run(args),
    }
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        maquette_session::report(&error);
        if error.is::<mpiexec::Refusal>() {
            return 2.into();
        }
        let resumable = error.downcast_ref().map(|maquette_sweep::Resumable(cause)| cause);
        error
            .downcast_ref()
            .or(resumable)
            .map_or(ExitCode::FAILURE, |&Interrupted(signal)| (128 + signal as u8).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_they_parse() {
        let definition = Cli::command();
        let run = definition.find_subcommand("run").unwrap();
        for command in definition.get_subcommands().chain([&definition]).filter(|it| !it.is_hide_set()) {
            let (name, help) = (command.get_name(), command.get_after_help().unwrap_or_default().to_string());
            assert!(help.starts_with("Example") && help.contains(&format!("{name} ")), "{name}: {help}");
            for line in help.lines().filter(|line| line.starts_with("  maquette ")) {
                let words = shlex::split(line.split("  (").next().unwrap()).unwrap();
                let words = words.into_iter().take_while(|word| word != ">").map(Into::into).collect();
                if let Err(error) = Cli::try_parse_from(smpirun::translate(words, run).unwrap()) {
                    assert_eq!(error.kind(), clap::error::ErrorKind::DisplayHelp, "{line}\n{error}");
                }
            }
        }
    }
}
