//! The loaded objects, and which of them belong to the program.

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

use object::{Object as _, ObjectSection as _};
use rustc_hash::FxHashSet;

use crate::elf::Elf;
use crate::hooks::blas::{self, Blas};
use crate::source::Symbols;
use crate::{memory, sys};

/// How an object is shared between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Each rank has its own variables, and runs the constructors and destructors itself.
    Program,
    /// A language's runtime. Ranks share its global variables but not its thread-local ones, and
    /// its clocks are simulated.
    Runtime,
    /// Part of the simulator or of the machine, and left alone.
    Host,
}

/// These keep nothing between calls that a rank could tell from its own, or keep threads or
/// devices that cannot be had once per rank.
const HOST_LIBRARIES: &[&str] = &[
    "ld-linux",
    "linux-vdso.",
    "libc.",
    "libm.",
    "libmvec.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libutil.",
    "libresolv.",
    "libnss_",
    "libgcc_s.",
    "libatomic.",
    "libquadmath.",
    "libcuda.",
    "libasan.",
    "libubsan.",
    "liblsan.",
    "libtsan.",
    "vgpreload_",
];
const OPENMP_RUNTIMES: &[&str] = &["libgomp.", "libomp.", "libiomp5."];
const CXX_RUNTIME: &str = "libstdc++.";

/// Sharing libstdc++ saves copying 14 KB at each switch, but is wrong for a program that changes
/// the settings that it keeps.
const CXX_SETTERS: &[&CStr] = &[
    c"_ZNSt6locale6globalERKS_",
    c"_ZSt13set_terminatePFvvE",
    c"_ZSt15set_new_handlerPFvvE",
    c"_ZNSt3pmr20set_default_resourceEPNS_15memory_resourceE",
];

/// Code that counts its own instructions imports this symbol, and keeps the simulator's counters
/// in this section, after all its variables.
const COUNTED_CODE: (&CStr, &str) = (c"maquette_counting", "maquette_slots");

pub(crate) struct Object {
    pub(crate) elf: Elf,
    pub(crate) role: Role,
    pub(crate) extent: Range<usize>,
    pub(crate) blas: Option<Blas>,
    /// The parts of its code that no longer are as in its file.
    patches: Mutex<Vec<Range<usize>>>,
    /// Read at the first need.
    pub(crate) symbols: OnceLock<Option<Mutex<Symbols>>>,
    imports: FxHashSet<&'static CStr>,
    counters: OnceLock<Option<usize>>,
    /// Empty if the dynamic linker ran them before we could stop it.
    constructors: Range<usize>,
    destructors: Range<usize>,
}

static OBJECTS: RwLock<Vec<&'static Object>> = RwLock::new(Vec::new());

/// Every object seen so far, in the order of loading.
pub(crate) fn all() -> Vec<&'static Object> {
    OBJECTS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// How many there are.
pub(crate) fn count() -> usize {
    OBJECTS.read().unwrap_or_else(PoisonError::into_inner).len()
}

/// The object that holds `address`, or whose replica does. Signal handlers may call it.
pub(crate) fn holding(address: usize) -> Option<&'static Object> {
    let address = memory::original(address);
    OBJECTS.try_read().ok()?.iter().copied().find(|object| object.extent.contains(&address))
}

/// Whether `address` is in the program's own code or data.
pub(crate) fn in_program(address: usize) -> bool {
    holding(address).is_some_and(|object| object.role == Role::Program)
}

/// Whether `address` is in the library that holds this crate.
pub(crate) fn in_simulator(address: usize) -> bool {
    holding(address).is_some_and(|object| object.extent.contains(&own_address()))
}

/// An address in the library that holds this crate.
pub(crate) fn own_address() -> usize {
    &raw const OBJECTS as usize
}

/// Whether any object of the program refers to `name`.
pub(crate) fn program_imports(name: &CStr) -> bool {
    all().iter().any(|object| object.role == Role::Program && object.imports(name))
}

/// Where loading stands when objects are discovered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// They are relocated, and their constructors can still be left for the ranks to run.
    BeforeConstructors,
    /// The dynamic linker has finished with them.
    Constructed,
    /// The simulator or the C library loaded them, for its own use.
    NotTheProgram,
}

/// Adds the objects that were loaded since the last call.
pub(crate) fn discover(moment: Moment) {
    let mut objects = OBJECTS.write().unwrap_or_else(PoisonError::into_inner);
    let mut loaded = Elf::loaded();
    loaded.retain(|elf| objects.iter().all(|known| known.extent != elf.extent()));
    let roles = if moment == Moment::NotTheProgram { vec![Role::Host; loaded.len()] } else { roles(&loaded) };
    let mut new: Vec<_> = loaded.into_iter().zip(roles).map(|(elf, role)| Object::new(elf, role)).collect();

    let mut program = new.iter().filter(|object| object.role == Role::Program);
    let sets_cxx_state = program.any(|object| CXX_SETTERS.iter().any(|name| object.imports(name)));
    for object in &mut new {
        if sets_cxx_state && object.is_cxx_runtime() && moment == Moment::BeforeConstructors {
            object.role = Role::Program;
        }
        if object.role != Role::Program {
            continue;
        }
        let tables = (object.elf.constructors(), object.elf.destructors());
        // The executable's constructors are for `__libc_start_main` to run, so they never are.
        if object.elf.is_executable()
            || moment == Moment::BeforeConstructors && object.elf.hide_constructors().is_ok()
        {
            (object.constructors, object.destructors) = tables;
        }
    }
    objects.extend(new.into_iter().map(|object| &*Box::leak(Box::new(object))));
}

fn roles(loaded: &[Elf]) -> Vec<Role> {
    // The heap is shared, so whichever library manages it must be.
    let anchors = [own_address(), sys::symbol(c"malloc").unwrap_or(0)];
    let role = |elf: &Elf| {
        let is_one_of = |names: &[&str]| names.iter().any(|name| elf.soname().starts_with(name.as_bytes()));
        let simulator = loaded.iter().find(|elf| elf.extent().contains(&own_address()));
        if elf.is_executable() {
            Role::Program
        } else if is_one_of(OPENMP_RUNTIMES) || is_one_of(&[CXX_RUNTIME]) {
            Role::Runtime
        } else if is_one_of(HOST_LIBRARIES)
            || Blas::of(elf).is_some()
            || anchors.iter().any(|anchor| elf.extent().contains(anchor))
            || simulator.is_some_and(|simulator| depends_on(simulator, elf, loaded, loaded.len().min(4)))
        {
            Role::Host
        } else {
            Role::Program
        }
    };
    loaded.iter().map(role).collect()
}

fn depends_on(user: &Elf, used: &Elf, loaded: &[Elf], depth: usize) -> bool {
    let through = |next: &Elf| user.needs(next) && depends_on(next, used, loaded, depth - 1);
    depth > 0 && (user.needs(used) || loaded.iter().any(through))
}

/// The program's objects among `roots` and what they need, each after its dependencies.
pub(crate) fn construction_order(roots: impl Iterator<Item = &'static Object>) -> Vec<&'static Object> {
    fn visit(object: &'static Object, unseen: &mut Vec<&'static Object>, order: &mut Vec<&'static Object>) {
        let Some(index) = unseen.iter().position(|other| std::ptr::eq(*other, object)) else { return };
        unseen.remove(index);
        while let Some(&needed) = unseen.iter().rfind(|other| object.elf.needs(&other.elf)) {
            visit(needed, unseen, order);
        }
        if object.role == Role::Program {
            order.push(object);
        }
    }
    let (mut unseen, mut order) = (all(), Vec::new());
    roots.for_each(|root| visit(root, &mut unseen, &mut order));
    order
}

/// What `main` and constructors are given.
#[derive(Clone, Copy)]
pub(crate) struct Arguments {
    pub(crate) count: c_int,
    pub(crate) values: *mut *mut c_char,
    pub(crate) environment: *mut *mut c_char,
}

impl Object {
    fn new(elf: Elf, role: Role) -> Object {
        let imports = match role {
            Role::Host | Role::Runtime => FxHashSet::default(),
            Role::Program => elf.relocations().filter_map(|relocation| relocation.import()).collect(),
        };
        let blas = Blas::of(&elf);
        if blas.is_some() {
            // If it fails, so will the rebinding of every other object, which says why.
            let _ = blas::confine(&elf);
        }
        Object {
            blas,
            patches: Mutex::default(),
            extent: elf.extent(),
            elf,
            role,
            symbols: OnceLock::new(),
            counters: OnceLock::new(),
            imports,
            constructors: 0..0,
            destructors: 0..0,
        }
    }

    /// Overwrites some of its code. That must be done before replicas are made of it.
    pub(crate) fn patch(&self, address: usize, code: &[u8]) -> io::Result<()> {
        self.patches.lock().unwrap_or_else(PoisonError::into_inner).push(address..address + code.len());
        // SAFETY: the caller knows what is there, and it is not running.
        unsafe { sys::write_code(address, code) }
    }

    pub(crate) fn patches(&self) -> Vec<Range<usize>> {
        self.patches.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn imports(&self, name: &CStr) -> bool {
        self.imports.contains(name)
    }

    pub(crate) fn imports_any(&self, matches: impl Fn(&[u8]) -> bool) -> bool {
        self.imports.iter().any(|name| matches(name.to_bytes()))
    }

    pub(crate) fn is_fortran_runtime(&self) -> bool {
        self.elf.soname().starts_with(b"libgfortran.")
    }

    pub(crate) fn is_cxx_runtime(&self) -> bool {
        self.elf.soname().starts_with(CXX_RUNTIME.as_bytes())
    }

    pub(crate) fn is_openmp_runtime(&self) -> bool {
        self.role == Role::Runtime && !self.is_cxx_runtime()
    }

    /// Where the variable that it imports as `name` lies.
    pub(crate) fn import_address(&self, name: &CStr) -> Option<usize> {
        sys::symbol(name).or_else(|| sys::lookup(self.elf.handle(), name))
    }

    /// The global variables of which each rank has its own copy.
    pub(crate) fn private_variables(&self) -> Vec<Range<usize>> {
        let mut ranges = if self.role == Role::Program { self.elf.variables() } else { Vec::new() };
        if let Some(counters) = self.counters() {
            ranges
                .iter_mut()
                .filter(|range| range.contains(&counters))
                .for_each(|range| range.end = counters);
        }
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    pub(crate) fn counters(&self) -> Option<usize> {
        let (symbol, section) = COUNTED_CODE;
        let path = self.imports(symbol).then(|| self.elf.path())?;
        let reader = object::ReadCache::new(std::fs::File::open(path).ok()?);
        let address = object::File::parse(&reader).ok()?.section_by_name(section)?.address();
        Some(self.elf.bias + address as usize)
    }

    /// Whether one of its addresses is among the counters of its counted code.
    pub(crate) fn holds_counters(&self, address: usize) -> bool {
        self.counters.get_or_init(|| self.counters()).is_some_and(|start| memory::original(address) >= start)
    }

    /// Runs the constructors for the running rank.
    pub(crate) fn construct(&self, arguments: Arguments) {
        functions(&self.constructors).for_each(|function| {
            type Constructor = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char);
            // SAFETY: this is how the C library calls them.
            unsafe {
                let constructor = std::mem::transmute::<usize, Constructor>(function);
                constructor(arguments.count, arguments.values, arguments.environment);
            }
        });
    }

    /// Runs the destructors for the running rank.
    pub(crate) fn destroy(&self) {
        functions(&self.destructors).rev().for_each(|function| {
            // SAFETY: this is how the dynamic linker calls them.
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn()>(function)() }
        });
    }
}

/// The running rank's entries in a table of constructors or destructors.
fn functions(table: &Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
    // SAFETY: the table is an array of addresses, in an object that stays loaded.
    table
        .clone()
        .step_by(size_of::<usize>())
        .map(|entry| unsafe { *(memory::for_resident(entry) as *const usize) })
}
