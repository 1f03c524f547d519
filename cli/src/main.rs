//! The `maquette` command.

mod assembler;
mod calibrate;
mod compile;
mod counters;
mod executable;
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

use clap::{CommandFactory, Parser, Subcommand};

/// Runs unmodified MPI programs on a simulated cluster.
#[derive(Parser)]
#[command(name = "maquette", version)]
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
    /// The assembler that `--counters` gives to the compiler
    #[command(hide = true, disable_help_flag = true)]
    As(assembler::Args),
}

/// Writes a command's result. A reader that has stopped, as `head` does, is no error.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn dispatch() -> anyhow::Result<ExitCode> {
    let definition = Cli::command();
    let run = definition.find_subcommand("run").expect("`run` is a command");
    match Cli::parse_from(smpirun::translate(wrappers::command_line(), run)?).command {
        Command::Run(args) => run::run(*args),
        Command::Replay(args) => replay::run(*args),
        Command::Cc(args) => compile::run(compile::Language::C, args),
        Command::Cxx(args) => compile::run(compile::Language::Cxx, args),
        Command::Fc(args) => compile::run(compile::Language::Fortran, args),
        Command::Wrappers(args) => wrappers::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Sweep(args) => sweep::run(*args),
        Command::Score(args) => score::run(args),
        Command::Platform(args) => platform::run(args),
        Command::Counters(args) => counters::run(args),
        Command::Calibrate(args) => calibrate::run(args),
        Command::As(args) => assembler::run(args),
    }
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        maquette_session::report(&error);
        ExitCode::FAILURE
    })
}
