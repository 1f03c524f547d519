//! Per-rank replacements for the C library's stateful functions.
//!
//! The dynamic linker leaves the address of each imported function in a table of the importing
//! object. We overwrite those entries in the program and in its runtimes. The simulator's own
//! entries stay as they are, so a hook reaches the real function just by calling it.
//!
//! Each hook has the contract of the function that it replaces, and relies on the program to keep it.

pub(crate) mod blas;
pub(crate) mod calendar;
pub(crate) mod children;
pub(crate) mod clock;
mod cycles;
pub(crate) mod deadlines;
mod descriptors;
pub(crate) mod environment;
pub(crate) mod exit;
mod fortified;
pub(crate) mod handlers;
pub(crate) mod identity;
pub(crate) mod lent;
pub(crate) mod libraries;
mod limits;
mod locks;
mod mappings;
pub(crate) mod masks;
mod options;
mod polls;
mod protection;
mod random;
mod refused;
mod results;
mod scratch;
pub(crate) mod settings;
pub(crate) mod sleep;
pub(crate) mod streams;
mod symbols;
pub(crate) mod system_calls;
pub(crate) mod threads;
pub(crate) mod timers;

use std::ffi::CStr;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::catalog::{self, Object, Role};
use crate::local::Swapped;
use crate::start::Error;
use crate::{arch, sys};

/// A replacement for one function, under all of that function's names.
struct Hook {
    names: &'static [&'static CStr],
    function: *const (),
    /// What must be swapped between ranks if the program uses the function.
    state: &'static [&'static dyn Swapped],
    applies_to: fn(&Object) -> bool,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Hook {}

/// Makes a module's `HOOKS` from lines of `names => function [state] if applies_to;`.
macro_rules! hooks {
    ($($($name:literal)|+ => $function:ident $([$($state:path),*])? $(if $applies:path)?;)*) => {
        pub(in crate::hooks) static HOOKS: &[$crate::hooks::Hook] = &[$($crate::hooks::Hook {
            names: &[$($name),+],
            function: $function as *const (),
            state: &[$($(&$state),*)?],
            applies_to: |_object| true $(&& $applies(_object))?,
        }),*];
    };
}
use hooks;

fn is_program(object: &Object) -> bool {
    object.role == Role::Program
}

fn has_other_ranks(_: &Object) -> bool {
    crate::start::prepared().ranks > 1
}

static TABLES: &[&[Hook]] = &[
    blas::HOOKS,
    calendar::HOOKS,
    children::HOOKS,
    children::waits::HOOKS,
    clock::HOOKS,
    deadlines::HOOKS,
    descriptors::HOOKS,
    environment::HOOKS,
    exit::HOOKS,
    handlers::HOOKS,
    identity::HOOKS,
    libraries::HOOKS,
    limits::HOOKS,
    locks::HOOKS,
    masks::HOOKS,
    mappings::HOOKS,
    options::HOOKS,
    protection::HOOKS,
    polls::HOOKS,
    random::HOOKS,
    refused::HOOKS,
    results::HOOKS,
    scratch::HOOKS,
    settings::HOOKS,
    sleep::HOOKS,
    streams::calls::HOOKS,
    symbols::HOOKS,
    system_calls::HOOKS,
    threads::HOOKS,
    timers::HOOKS,
];

/// Variables of shared runtimes that a program may change, and their sizes.
const VARIABLES: &[(&CStr, usize)] = &[
    (c"stdin", 8),
    (c"stdout", 8),
    (c"stderr", 8),
    (c"environ", 8),
    (c"__environ", 8),
    (c"signgam", 4),
    (c"_ZSt3cin", 280),
    (c"_ZSt4cout", 272),
    (c"_ZSt4cerr", 272),
    (c"_ZSt4clog", 272),
    (c"_ZSt4wcin", 280),
    (c"_ZSt5wcout", 272),
    (c"_ZSt5wcerr", 272),
    (c"_ZSt5wclog", 272),
];

/// Sets the process up before the first rank's state is copied from it.
pub(crate) fn prepare() -> io::Result<()> {
    environment::prepare();
    exit::prepare();
    scratch::prepare();
    limits::prepare();
    streams::prepare()
}

/// Undoes what the last rank to run changed in the process.
pub(crate) fn finish() {
    exit::finish();
    streams::finish();
    settings::restore();
}

/// Rebinds the functions that `objects` import, and gives the memory that ranks must now swap.
pub(crate) fn install(objects: &[&'static Object]) -> Result<Vec<Range<usize>>, Error> {
    let mut by_name = FxHashMap::<&CStr, Vec<&Hook>>::default();
    for hook in TABLES.iter().copied().flatten().chain(lent::wanted()) {
        hook.names.iter().for_each(|name| by_name.entry(name).or_default().push(hook));
    }
    let mut state = Vec::new();
    for object in objects {
        let is_simulator = object.extent.contains(&catalog::own_address());
        // The unwinder must be told of replicas.
        let is_unwinder = object.elf.soname().starts_with(b"libgcc_s.");
        let failed = |cause| Error::Rebinding { object: object.elf.file_name(), cause };
        blas::install(object).and_then(|()| cycles::install(object)).map_err(failed)?;
        if object.role == Role::Host && !is_simulator && !is_unwinder {
            continue;
        }
        if object.is_cxx_runtime() && object.role == Role::Runtime {
            streams::construct_cxx_streams(object);
        }
        for relocation in object.elf.relocations() {
            let is_address = arch::relocation::is_of_symbol(relocation.kind);
            let name = relocation.import().filter(|_| is_address && relocation.addend == 0);
            let Some(name) = name else { continue };
            let threading = crate::start::prepared().threading.filter(|_| !object.is_openmp_runtime());
            let simulated = threading.and_then(|threading| threading.replacement(name));
            let hooks = by_name.get(name).map_or(&[][..], Vec::as_slice);
            if hooks.is_empty() && simulated.is_none() {
                continue;
            }
            let target = if is_unwinder && !name.to_bytes().windows(3).any(|part| part == b"dl_") {
                None
            } else if is_simulator {
                // Bound to a program's own definition, or to its stub, our call would come back here.
                let is_captured = sys::symbol(name).is_some_and(catalog::in_program)
                    && crate::data::allocation::replacement(name, object).is_none();
                is_captured.then(|| sys::lookup(libc::RTLD_NEXT as usize, name)).flatten()
            } else if simulated.is_some() {
                simulated.filter(|_| !program_defines(name))
            } else {
                let hook = hooks.iter().find(|hook| (hook.applies_to)(object) && !program_defines(name));
                state.extend(hook.iter().flat_map(|hook| hook.state).map(|state| state.bytes()));
                hook.map(|hook| hook.function as usize)
            };
            if let Some(target) = target {
                object.elf.write(relocation.address, target).map_err(failed)?;
            }
        }
    }
    for object in objects.iter().filter(|object| is_program(object)) {
        let imported = VARIABLES.iter().filter(|(name, _)| object.imports(name));
        state.extend(imported.filter_map(|(name, size)| object.import_address(name).map(|at| at..at + size)));
    }
    state.extend(streams::input_state());
    Ok(state)
}

/// The replacement for the shared function at `address`, if it needs no state to be swapped.
fn stateless_hook(name: &CStr, address: usize, user: &Object) -> Option<usize> {
    let hook = TABLES
        .iter()
        .copied()
        .flatten()
        .find(|hook| hook.names.contains(&name) && (hook.applies_to)(user))?;
    (hook.state.is_empty() && !catalog::in_program(address)).then_some(hook.function as usize)
}

/// Whether the program brings a function of this name, which then keeps its own state.
fn program_defines(name: &CStr) -> bool {
    // An executable at a fixed address stands in for the functions whose addresses it takes.
    let definer = sys::symbol(name).and_then(catalog::holding);
    definer.is_some_and(|object| is_program(object) && !object.imports(name))
}
