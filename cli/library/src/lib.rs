//! The shared library that turns an MPI executable into a simulation.

mod heap;

use std::cell::Cell;

use anyhow::{Context, Result};
use maquette_analysis::{SourceFrame, Symbols};
use maquette_counters::{Compute, Data, Drawn};
use maquette_fortran as _;
use maquette_loader::{self as loader, Calendar, Program};
use maquette_session::{Candid, Driver, OPTIONS_VARIABLE, Options, Session, report};
use maquette_smpi::Failure;
use maquette_threads::OpenMp;

#[global_allocator]
static HEAP: Candid<heap::Heap> = Candid(heap::Heap);

const DATA: Data = Data {
    warm: loader::data::warm,
    watch: loader::data::watch_traffic,
    drawn: || {
        let loader::data::Traffic { bytes, during } = loader::data::end_traffic();
        Drawn { bytes, during }
    },
    overhead: loader::data::take_overhead,
};

/// Runs in place of the program's `main`, and gives the exit status.
#[allow(unsafe_code, reason = "the loader finds it by name")]
#[unsafe(no_mangle)]
pub fn maquette_main(program: Program) -> i32 {
    simulate(program).unwrap_or_else(|error| {
        loader::flush();
        report(&error);
        1
    })
}

fn simulate(program: Program) -> Result<i32> {
    let mut options: Options = match std::env::var(OPTIONS_VARIABLE) {
        Ok(text) => {
            serde_json::from_str(&text).with_context(|| format!("{OPTIONS_VARIABLE} is damaged: unset it"))?
        }
        Err(_) => Options::one_rank(),
    };
    let openmp = program.starts_threads().then(OpenMp::from_environment).transpose()?;
    if options.platform.is_none() {
        // The default platform is given a core for each worker.
        options.tasks.workers = options.tasks.workers.or(openmp.as_ref().and_then(OpenMp::threads));
    }
    let driver = Driver {
        describe_site: loader::describe,
        progress_drawn: loader::erase_line_before_output,
        symbols: Symbols { stack: loader::call_stack, describe: source_frames },
        has_tasks: openmp.is_some(),
        may_not_use_tasks: openmp.is_some() && !program.starts_threads_itself(),
        lost_output: loader::lost_output,
        program: maquette_counters::Program::running(),
    };
    // Nothing is freed: the process is about to end, and a million ranks take a while to drop.
    let session: &'static Session = Box::leak(Box::new(Session::prepare(&options, driver)?));
    let job = &session.job;
    if let Some(folder) = &options.start.directory {
        std::env::set_current_dir(folder).with_context(|| format!("cannot start in {}", folder.display()))?;
    }
    options
        .start
        .label
        .as_deref()
        .map(loader::label_output)
        .transpose()
        .context("cannot label the output")?;
    let stack_size = options.stack_size.or(job.platform().compute.stack_size).map(|bytes| bytes as usize);
    let running = &*Box::leak(Box::new(Cell::new(None)));
    let end = move |rank, status, message: &str| -> std::convert::Infallible {
        // The program's own threads must not touch the session.
        fatal(if loader::on_other_thread() { None } else { running.take() }, rank, status, message)
    };
    maquette_capi::install(job.clone(), session.meters.clone(), Box::leak(Box::new(end)));
    let threads = job.runtime().cloned().zip(openmp);
    let threading =
        threads.map(|(runtime, openmp)| maquette_threads::install(runtime, job.kernel().clone(), openmp));
    let pulse = (session.meters.compute() == Compute::Measured).then_some(maquette_counters::pulse as fn());
    let calendar = match session.meters.compute() {
        Compute::Measured => Calendar::Real,
        Compute::Counted | Compute::None => Calendar::Seeded(options.seed),
    };
    session.meters.reach_data(DATA);
    program.prepare(
        job.size(),
        loader::Settings { stack_size, threading, pulse, calendar },
        maquette_capi::services(),
    )?;

    running.set(Some(session));
    let outcome = Box::leak(Box::new(job.run(maquette_capi::run_rank)));
    running.set(None);
    session.erase_progress();
    loader::flush();
    Ok(session.conclude(outcome))
}

fn source_frames(site: usize) -> Vec<SourceFrame> {
    loader::source_frames(site)
        .into_iter()
        .map(|(function, position)| SourceFrame { function, position })
        .collect()
}

/// Ends a run that cannot go on, from wherever it is, with as much of its output as can be saved.
fn fatal(running: Option<&Session>, rank: Option<u32>, status: i32, message: &str) -> ! {
    running.inspect(|session| session.erase_progress());
    loader::flush();
    let failure = Failure::Aborted { rank, status, message: message.to_owned() };
    let status = match running.and_then(|session| Some((session, session.job.interrupt(failure)?))) {
        Some((session, mut outcome)) => session.conclude(&mut outcome),
        None => {
            report(&message);
            status
        }
    };
    // SAFETY: it only ends the process. Exit handlers could find their state half changed.
    #[allow(unsafe_code)]
    unsafe {
        libc::_exit(status)
    }
}
