//! The `calibrate` command.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use maquette_calibration::{BENCHMARK, Fit, Measurements};
use maquette_session::{Output, say};
use maquette_text::{Bytes, read_text};

const DEFAULT_OUTPUT: &str = "calibrated.yaml";

const EXAMPLES: &str = "Examples:
  maquette calibrate                                            (this machine, with mpicc and mpiexec)
  maquette calibrate --launcher 'srun -N 2 -n 2' -o hpc.yaml    (two nodes of a cluster)
  maquette calibrate osu_latency.txt osu_bw.txt stream.txt -o hpc.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Saved output of osu_latency, osu_bw, NetPIPE, STREAM or our benchmark. Without any, the benchmark runs
    #[arg(value_name = "FILE", conflicts_with_all = ["mpicc", "launcher", "save", "print_benchmark"])]
    files: Vec<PathBuf>,
    /// Where to write the platform [default: calibrated.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where to draw the fit, as SVG [default: beside the platform]
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The real MPI's C compiler, as a shell command
    #[arg(long, value_name = "COMMAND", default_value = "mpicc")]
    mpicc: String,
    /// A shell command that starts a program on two ranks, such as "srun -N 2 -n 2"
    #[arg(long, value_name = "COMMAND", default_value = "mpiexec -n 2 --bind-to core")]
    launcher: String,
    /// Keep the benchmark's output, to fit it again later
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The smallest message whose send waits for its receive, which OSU and NetPIPE do not show
    #[arg(long, value_name = "SIZE", value_parser = Bytes::parse_or_bare)]
    eager_below: Option<Bytes>,
    /// Print the benchmark's C source, to run it yourself
    #[arg(long)]
    print_benchmark: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let mut stdout = std::io::stdout();
    if args.print_benchmark {
        stdout.write_all(BENCHMARK.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let path = args.output.clone().unwrap_or(DEFAULT_OUTPUT.into());
    ensure!(
        args.output.is_some() || !path.exists(),
        "{DEFAULT_OUTPUT} exists: name another file with -o, or that one to replace it"
    );
    let plot_path =
        args.plot.clone().or_else(|| (!path.starts_with("/dev")).then(|| path.with_extension("svg")));
    check_distinct(&args.files, [Some(&path), plot_path.as_ref(), args.save.as_ref()])?;
    let (platform, plot) = (Output::claim(&path)?, plot_path.as_deref().map(Output::claim).transpose()?);

    let mut measurements = if args.files.is_empty() { measure(&args)? } else { Measurements::default() };
    for file in &args.files {
        measurements.read(&file.display().to_string(), &read_text(file)?)?;
    }
    measurements.eager_below = args.eager_below.map(Bytes::count).or(measurements.eager_below);
    let fit = Fit::new(&path.file_stem().unwrap_or_default().to_string_lossy(), measurements)?;
    platform.write(|out| out.write_all(fit.description.to_yaml().as_bytes()))?;
    say(&fit.to_string());
    say(&format!("  platform     {}\n", path.display()));
    if let Some((plot, path)) = plot.zip(plot_path) {
        plot.write(|out| out.write_all(fit.plot().as_bytes()))?;
        say(&format!("  plot         {}\n", path.display()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses to write an output over an input, or over another output.
fn check_distinct(inputs: &[PathBuf], outputs: [Option<&PathBuf>; 3]) -> Result<()> {
    let resolved = |path: &PathBuf| fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let mut used: Vec<_> = inputs.iter().map(resolved).collect();
    for output in outputs.into_iter().flatten().filter(|output| !output.starts_with("/dev")) {
        ensure!(
            !used.contains(&resolved(output)),
            "{} is used twice: give each output a file of its own",
            output.display()
        );
        used.push(resolved(output));
    }
    Ok(())
}

/// Runs a command that the user gave with `option`, with more arguments, and returns its output.
fn shell(option: &str, command: &str, arguments: &[&OsStr]) -> Result<String> {
    let output = Command::new("sh")
        .args(["-c", &format!("{} \"$@\"", command.trim_end()), "sh"])
        .args(arguments)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start a shell")?;
    ensure!(
        output.status.success(),
        "`{command}` failed ({})\n  help: calibration needs a real MPI, such as Debian's mpich, on two cores; choose its command with {option}",
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn measure(args: &Args) -> Result<Measurements> {
    let save = args.save.as_deref().map(Output::claim).transpose()?;
    // A cluster's nodes see the working directory, and seldom this machine's temporary one.
    let folder = tempfile::Builder::new().prefix(".maquette-").tempdir_in(std::env::current_dir()?);
    let folder = folder.context("cannot build the benchmark in the working directory")?;
    let (source, program) = (folder.path().join("benchmark.c"), folder.path().join("benchmark"));
    fs::write(&source, BENCHMARK).context("cannot write the benchmark's source")?;
    shell(
        "--mpicc",
        &args.mpicc,
        &["-O2".as_ref(), "-pthread".as_ref(), source.as_ref(), "-o".as_ref(), program.as_ref()],
    )?;
    say(&format!("Running the benchmark with `{}`; keep the machine idle.\n", args.launcher));
    let printed = shell("--launcher", &args.launcher, &[program.as_ref()])?;
    if let Some(save) = save {
        save.write(|out| out.write_all(printed.as_bytes()))?;
    }
    let mut measurements = Measurements::default();
    measurements.read("the benchmark's output", &printed)?;
    if measurements.library.as_ref().is_some_and(|name| name.starts_with("Maquette")) {
        say(
            "maquette: warning: that MPI is Maquette's own, so these times are simulated; see --mpicc and --launcher\n",
        );
    }
    Ok(measurements)
}
