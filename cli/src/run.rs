//! The `run` command. It becomes the program, whose start-up the simulation library takes over.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use maquette_process::Shield;
use maquette_session::{Language, OPTIONS_VARIABLE, Options};

use crate::launch::{Launch, find};
use crate::{compile, executable, toolkit};

/// Names the library to which programs annotated with Intel's ITT report.
const ITT_COLLECTOR: &str = "INTEL_LIBITTNOTIFY64";

/// Chooses which of its calls they make. Tasks are in the group `structure`.
const ITT_GROUPS: &str = "INTEL_ITTNOTIFY_GROUPS";

const EXAMPLES: &str = "Examples:
  maquette run -n 16 ring.c
  maquette run -n 1024 --platform cluster.yaml --summary out.json ./solver input.dat
  maquette run -np 64 -platform cluster.xml -hostfile hosts ./solver    (as with smpirun)
  maquette run -n 8 -ppn 4 -genv OMP_NUM_THREADS 2 -l ./solver          (as with mpiexec)";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An executable, a C, C++ or Fortran source file, or a task graph (YAML or DOT); then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run the simulation in gdb
    #[arg(long, group = "launcher")]
    gdb: bool,
    #[arg(long, group = "launcher", hide = true)]
    lldb: bool,
    #[arg(long, group = "launcher", hide = true)]
    vgdb: bool,
    /// Run the simulation under a command, such as "perf record"
    #[arg(long, group = "launcher", value_name = "COMMAND", allow_hyphen_values = true)]
    wrapper: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    launch: Launch,
}

impl Args {
    /// The words in front of the program, if it runs under a tool.
    fn tool(&self) -> Option<Vec<&str>> {
        let tools = [
            (self.gdb, "gdb --args"),
            (self.lldb, "lldb --"),
            (self.vgdb, "valgrind --vgdb=yes --vgdb-error=0"),
        ];
        let line = tools.into_iter().find(|tool| tool.0).map(|tool| tool.1).or(self.wrapper.as_deref())?;
        Some(line.split_whitespace().collect()).filter(|words: &Vec<_>| !words.is_empty())
    }
}

pub(crate) fn run(mut args: Args) -> Result<ExitCode> {
    crate::deadline::enforce(&mut args.options)?;
    args.options.start = args.launch.start()?;
    let (called, variables) = (&args.command[0], args.launch.variables(&args.options.start)?);
    let name = &*args.launch.find(Path::new(called));
    args.options.subjects.extend(name.to_str().map(PathBuf::from));
    if maquette_tasks::Graph::is_named(name) {
        anyhow::ensure!(
            args.command.len() == 1,
            "a task graph takes no arguments: put options before its name"
        );
        return crate::task_graph::run(name, args.options);
    }
    let Options { limits, counters, .. } = &args.options;
    anyhow::ensure!(
        limits.max_simulated_time.is_none() || counters.compute.is_some() || counters.fit.is_some(),
        "--max-simulated-time needs --compute, as measured time differs from run to run\n\
         For a verdict that repeats, add `--compute counted` or `--compute none`; otherwise `--compute measured`."
    );
    let toolkit = toolkit::unpack()?;
    let scratch = Language::of(name)
        .map(|_| tempfile::tempdir())
        .transpose()
        .context("cannot make a temporary folder")?;
    let program = match &scratch {
        Some(folder) => locate(name, folder.path(), &args.options)?,
        None => name.to_owned(),
    };
    let direct = executable::command(&program, &toolkit, &variables)?;
    // Counts repeat only if addresses do. A program's own PAPI calls cannot be foreseen, so this is for every run.
    maquette_counters::fix_addresses();
    let options = serde_json::to_string(&args.options).context("the paths in options must be UTF-8")?;
    let prepare = |command: &mut Command| {
        args.launch.redirect(command.env_clear().envs(&variables));
        command.envs(direct.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if !variables.contains_key(OsStr::new(ITT_COLLECTOR)) {
            command.env(ITT_COLLECTOR, toolkit.library()).env(ITT_GROUPS, "structure");
        }
        // Ranks share the bound symbols; binding them lazily would be work for each.
        command.env("LD_BIND_NOW", "1").env(OPTIONS_VARIABLE, &options).args(&args.command[1..]);
    };

    if let Some(tool) = args.tool() {
        let mut command = Command::new(tool[0]);
        command.args(&tool[1..]).arg(direct.get_program());
        prepare(&mut command);
        // Preloaded, the library would simulate the tool itself.
        command.env_remove("LD_PRELOAD").envs(variables.get_key_value(OsStr::new("LD_PRELOAD")));
        return supervise(&mut command, scratch.is_some());
    }

    // Starting a temporary executable through its descriptor lets us delete it first.
    let opened = scratch.map(|_folder| File::open(&program)).transpose()?;
    let mut command = match &opened {
        Some(file) => Command::new(format!("/proc/self/fd/{}", file.as_raw_fd())),
        None => Command::new(direct.get_program()),
    };
    prepare(command.arg0(called));
    Err(command.exec()).with_context(|| format!("cannot start {}", name.display()))
}

/// Finds the program. If it is source, builds it in `folder`.
pub(crate) fn locate(name: &Path, folder: &Path, options: &Options) -> Result<PathBuf> {
    if Language::of(name).is_none() {
        return Ok(find(name, None));
    }
    let platform = options.source()?.build(options.ranks)?;
    let built = folder.join(name.file_stem().unwrap_or_default());
    let calls_papi = compile::mentions(name, &["papi.h", "papi_"])?;
    compile::build(name, &built, options.counters.needs_emulation(&platform, calls_papi))?;
    Ok(built)
}

/// Becomes the tool, unless there is something to clean up after it.
fn supervise(tool: &mut Command, must_return: bool) -> Result<ExitCode> {
    let failed = format!("cannot start {}: is it installed?", tool.get_program().display());
    if !must_return {
        return Err(tool.exec()).context(failed);
    }
    Ok(ExitCode::from(Shield::raise()?.status(tool).context(failed)? as u8))
}
