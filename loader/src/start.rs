//! Takes over the start of the process, and prepares the program to run as many ranks.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use crate::catalog::{self, Arguments, Moment, Object};
use crate::elf::Elf;
use crate::hooks::calendar::Calendar;
use crate::stacks::Stacks;
use crate::thread::Threading;
use crate::unwind::Paths;
use crate::{arch, data, hooks, memory, signals, sys};

/// Computation, as it would be on a free simulated core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// How long it takes.
    pub picos: u64,
    /// What it draws from the host's memory.
    pub bytes: u64,
}

impl Work {
    pub(crate) fn of(time: Duration) -> Work {
        Work { picos: u64::try_from(time.as_nanos() * 1000).unwrap_or(u64::MAX), bytes: 0 }
    }
}

/// A thread of a rank, as the simulation knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter(pub u32);

/// What the loader needs from the simulation. Methods that name a rank are called on that rank's
/// stack, while it runs its own code, and may use [`block_on`](crate::block_on).
pub trait Services: crate::Idling + crate::Interleaving {
    /// The rank is about to run its first constructor.
    fn begin(&self, _rank: u32) {}

    /// The rank has run its last exit handler.
    fn end(&self, _rank: u32) {}

    /// Does some of the loader's own work for the rank, which must not count as its computation.
    fn unmeasured(&self, _rank: u32, work: &mut dyn FnMut()) {
        work();
    }

    /// As [`unmeasured`](Services::unmeasured), for a wait that tools and reports should know by `name`.
    fn within_call(&self, rank: u32, _name: &'static str, work: &mut dyn FnMut()) {
        self.unmeasured(rank, work);
    }

    /// The simulated time since the start, counting what the rank has computed so far.
    fn now(&self, rank: u32) -> Duration;

    /// Lets simulated time pass for the rank.
    fn sleep(&self, rank: u32, span: Duration);

    /// The running thread.
    fn waiter(&self) -> Waiter;

    /// Has the running thread wait in `call` until `is_over` says so, or for at most `limit`, and gives
    /// how long that took. `is_over` is asked at once, and whenever the thread is woken.
    fn wait(
        &self,
        rank: u32,
        call: &'static str,
        limit: Option<Duration>,
        is_over: &mut dyn FnMut() -> bool,
    ) -> Duration;

    /// Has a thread that waits look again.
    fn wake(&self, waiter: Waiter);

    /// What the rank does next may depend on whether it or another comes first.
    fn note_race(&self, rank: u32);

    /// How long something that took `real` time here takes on the rank's host, if computation is measured.
    fn scale(&self, rank: u32, real: Duration) -> Option<Duration>;

    /// Whether the time of computation comes from counts of its instructions.
    fn counts_time(&self) -> bool;

    /// Gives what the rank has computed since its last call, which then takes no time.
    fn withhold(&self, rank: u32) -> Work;

    /// Has the running thread compute.
    fn compute(&self, rank: u32, work: Work);

    /// The cycles a second of the rank's host.
    fn frequency(&self, rank: u32) -> u64;

    /// The name of the rank's simulated host.
    fn host_name(&self, rank: u32) -> String;

    /// Tells the user of something that casts doubt on the result.
    fn warn(&self, message: &str);

    /// Prints `message`, which names the rank at fault if there is one, saves what the run has
    /// produced, and ends the process with `status`. It may be called on any stack, a signal
    /// handler's included, and must not block.
    fn fatal(&self, rank: Option<u32>, status: i32, message: &str) -> !;
}

/// The user's choices.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// The bytes of stack for each rank. The default falls from 256 MiB to 256 KiB as ranks grow.
    pub stack_size: Option<usize>,
    /// What simulates the program's threads. Without it they are real ones.
    pub threading: Option<&'static dyn Threading>,
    /// Given if bursts are timed. Each rank then has a heap of its own, and a signal handler calls this every
    /// few milliseconds of computation.
    pub pulse: Option<fn()>,
    /// The date on which the run starts.
    pub calendar: Calendar,
}

/// Why a program cannot be run as many ranks.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe them")]
pub enum Error {
    #[error("cannot set aside stacks for {ranks} ranks: {cause}. Use fewer ranks or a smaller --stack-size")]
    Stacks { ranks: u32, cause: io::Error },
    #[error(
        "cannot give {ranks} ranks their own global variables: {cause}. Use fewer ranks, or allocate \
         large arrays with malloc"
    )]
    Variables { ranks: u32, cause: io::Error },
    #[error("cannot redirect the calls that {object} makes to the C library: {cause}")]
    Rebinding { object: String, cause: io::Error },
    #[error(
        "the program defines its own malloc, which ranks cannot share with the simulator. Link the \
         allocator as a shared library, or leave it out"
    )]
    OwnAllocator,
    #[error("cannot prepare the process for simulation")]
    Process(#[from] io::Error),
}

type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

/// An executable that has been loaded and has not started.
pub struct Program {
    main: Main,
    arguments: Vec<&'static CStr>,
}

/// All that is fixed once the program is prepared.
pub(crate) struct Prepared {
    pub(crate) ranks: u32,
    pub(crate) services: &'static dyn Services,
    pub(crate) stacks: Stacks,
    /// The objects that every rank constructs before `main`, in order.
    pub(crate) objects: Vec<&'static Object>,
    pub(crate) arguments: Vec<&'static CStr>,
    pub(crate) thread: usize,
    pub(crate) threading: Option<&'static dyn Threading>,
    pub(crate) pulse: Option<fn()>,
    pub(crate) epoch: Duration,
    pub(crate) call_paths: Paths,
    main: Main,
}

// SAFETY: other threads use the services only to end the process, and never the threading or the paths.
unsafe impl Sync for Prepared {}
// SAFETY: as above.
unsafe impl Send for Prepared {}

static PREPARED: OnceLock<Prepared> = OnceLock::new();

#[inline]
pub(crate) fn try_prepared() -> Option<&'static Prepared> {
    PREPARED.get()
}

#[inline]
pub(crate) fn prepared() -> &'static Prepared {
    try_prepared().expect("the program is prepared before any rank runs")
}

impl Prepared {
    /// Calls `main` for the running rank.
    pub(crate) fn call_main(&self, arguments: Arguments) -> c_int {
        // SAFETY: a replica of `main` is `main`, and these are the arguments that it expects.
        unsafe {
            let main = std::mem::transmute::<usize, Main>(memory::for_resident(self.main as usize));
            main(arguments.count, arguments.values, hooks::environment::current())
        }
    }
}

impl Program {
    /// Whether the program has threads that can be simulated: POSIX's, C++'s, GCC's for OpenMP, or a BLAS's.
    pub fn starts_threads(&self) -> bool {
        Program::imports_threads(|_| true) || hooks::blas::is_threaded() && !Program::has_other_openmp()
    }

    /// Whether the executable itself has them. Many libraries can start threads, and seldom do.
    pub fn starts_threads_itself(&self) -> bool {
        Program::imports_threads(|object| object.elf.is_executable())
    }

    fn imports_threads(counts: fn(&Object) -> bool) -> bool {
        let starts = |name: &[u8]| {
            name == b"pthread_create"
                || name.starts_with(b"GOMP_")
                || name.starts_with(b"_ZNSt6thread15_M_start_thread")
        };
        // Every Fortran program has this library, which starts threads only for asynchronous input and output.
        let mut objects =
            catalog::all().into_iter().filter(|object| counts(object) && !object.is_fortran_runtime());
        objects.any(|object| object.imports_any(starts)) && !Program::has_other_openmp()
    }

    fn has_other_openmp() -> bool {
        catalog::program_imports(c"__kmpc_fork_call")
    }

    /// Sets aside stacks and variables for `ranks` ranks, which [`run`](crate::run) can then start.
    ///
    /// Ranks inherit the environment as it is now, less what only the simulator may see.
    pub fn prepare(
        self,
        ranks: u32,
        settings: Settings,
        services: &'static dyn Services,
    ) -> Result<(), Error> {
        catalog::discover(Moment::NotTheProgram);
        let objects = catalog::all();
        if ranks > 1
            && sys::symbol(c"malloc").is_some_and(catalog::in_program)
            && !objects[0].imports(c"malloc")
        {
            return Err(Error::OwnAllocator);
        }
        let executable = objects.iter().any(|object| object.elf.needs_executable_stack());
        let stacks = Stacks::new(ranks as usize, settings.stack_size, executable)
            .map_err(|cause| Error::Stacks { ranks, cause })?;
        // Libraries that were preloaded come before the executable, though it does not need them.
        let order = catalog::construction_order(objects.iter().rev().copied());
        let Program { main, arguments } = self;
        let (thread, threading) = (arch::thread_identity(), settings.threading);
        PREPARED.get_or_init(|| Prepared {
            ranks,
            services,
            stacks,
            objects: order,
            arguments,
            thread,
            threading,
            pulse: settings.pulse,
            epoch: settings.calendar.start(),
            call_paths: Paths::default(),
            main,
        });

        hooks::prepare()?;
        if settings.pulse.is_some() {
            data::prepare(ranks);
        }
        signals::catch_faults()?;
        adopt(&objects)?;
        hooks::environment::hide_simulator();
        Ok(signals::install()?)
    }
}

/// Makes newly loaded objects part of every rank.
pub(crate) fn adopt(objects: &[&'static Object]) -> Result<(), Error> {
    data::adopt(objects)?;
    let state = hooks::install(objects)?;
    memory::privatize(prepared().ranks, objects, state)?;
    hooks::streams::give_input_to_first_rank();
    crate::sharing::adopt_new_objects();
    Ok(())
}

/// The library's entry point, if this crate is in a library that comes before the C library.
fn simulator() -> Option<fn(Program) -> i32> {
    let own = Elf::loaded().into_iter().find(|elf| elf.extent().contains(&catalog::own_address()))?;
    let own_symbol = |name| sys::symbol(name).filter(|address| own.extent().contains(address));
    own_symbol(c"__libc_start_main")?;
    // SAFETY: the crate's documentation gives this signature, and both were compiled together.
    own_symbol(c"maquette_main").map(|address| unsafe { std::mem::transmute::<usize, _>(address) })
}

/// The start-up code of every shared library calls this hook, which is meant for profilers, just
/// before the library's constructors. That is the moment to keep them for the ranks to run.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static FIRST: std::sync::Once = std::sync::Once::new();
    FIRST.call_once(|| {
        if simulator().is_some() {
            catalog::discover(Moment::BeforeConstructors);
        }
    });
    if hooks::libraries::is_opening() {
        catalog::discover(Moment::BeforeConstructors);
    }
}

/// Called by the executable's entry point, in place of the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: Main,
    count: c_int,
    values: *mut *mut c_char,
    init: *mut c_void,
    fini: *mut c_void,
    linker_fini: *mut c_void,
    stack_end: *mut c_void,
) -> c_int {
    let Some(simulator) = simulator() else {
        // The crate is linked into an ordinary executable, such as a test.
        type Next = *mut c_void;
        type Start = unsafe extern "C" fn(Main, c_int, *mut *mut c_char, Next, Next, Next, Next) -> c_int;
        let real = sys::lookup(libc::RTLD_NEXT as usize, c"__libc_start_main").expect("glibc defines it");
        // SAFETY: the C library's function has this signature.
        return unsafe {
            std::mem::transmute::<usize, Start>(real)(main, count, values, init, fini, linker_fini, stack_end)
        };
    };
    catalog::discover(Moment::Constructed);
    // SAFETY: the kernel passes `count` strings, which last as long as the process.
    let arguments = (0..count as usize).map(|index| unsafe { CStr::from_ptr(*values.add(index)) }).collect();
    let status = simulator(Program { main, arguments });
    crate::flush();
    std::process::exit(status)
}
