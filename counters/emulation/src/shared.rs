//! The memory that counted code writes: the dirty list and the trace.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use crate::arch::{self, thread_pointer};
use crate::layout::{self, END, Entry, Function, Offset, Row, Shared, Slot, TRACE_BYTES};
use crate::trace::Tracer;

#[repr(transparent)]
struct Global<T>(UnsafeCell<T>);

// SAFETY: only the simulator's thread uses these. Counted code on another thread just reads
// `Shared::thread` and `tracer`, and writes `caller` and `strangers`, whole words that we read
// as volatile.
unsafe impl<T> Sync for Global<T> {}

#[unsafe(export_name = "maquette_counting")]
static SHARED: Global<Shared> = Global(UnsafeCell::new(Shared {
    dirty: END,
    thread: 0,
    tracer: 0,
    cursor: 0,
    drain: 0,
    caller: 0,
    strangers: 0,
}));

/// Room for the trace at any alignment.
static TRACE: Global<[u8; 2 * TRACE_BYTES]> = Global(UnsafeCell::new([0; 2 * TRACE_BYTES]));

/// The emulator's tracer, which it lends for each traced burst because counted code calls for it mid-burst.
static LENT: Global<Option<Box<Tracer>>> = Global(UnsafeCell::new(None));

/// Reads a field of the shared state.
macro_rules! get {
    ($field:ident) => {
        // SAFETY: the static is always valid, and no reference to it exists.
        unsafe { (&raw const (*SHARED.0.get()).$field).read_volatile() }
    };
}

/// Writes a field of the shared state.
macro_rules! set {
    ($field:ident, $value:expr) => {{
        let value = $value;
        // SAFETY: as for `get`.
        unsafe { (&raw mut (*SHARED.0.get()).$field).write_volatile(value) }
    }};
}

/// Whether this process holds code that was built with `--counters`.
pub fn is_present() -> bool {
    !versions().is_empty()
}

/// The layout version of each counted object file in this process.
pub(crate) fn versions() -> Vec<u32> {
    unsafe extern "C" fn visit(file: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid description, and our own vector.
        let (file, found) = unsafe { (&*file, &mut *found.cast::<Vec<u32>>()) };
        // SAFETY: a loaded file has this many program headers.
        let headers = unsafe { std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_NOTE && header.p_align == 4) {
            let start = (file.dlpi_addr + header.p_vaddr) as *const u32;
            // SAFETY: note segments are mapped, and this one is aligned.
            let mut words = unsafe { std::slice::from_raw_parts(start, header.p_memsz as usize / 4) };
            while let [name_size, size, kind, rest @ ..] = words {
                let name = rest.iter().flat_map(|word| word.to_le_bytes()).take(*name_size as usize);
                if name.eq(layout::NOTE.bytes().chain([0])) {
                    found.push(*kind);
                }
                words = rest.get((name_size.div_ceil(4) + size.div_ceil(4)) as usize..).unwrap_or_default();
            }
        }
        0
    }
    let mut found = Vec::new();
    // SAFETY: `visit` expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// Counts this thread from now on, and traces it if given a tracer.
pub(crate) fn start(tracer: Option<Box<Tracer>>) {
    set!(thread, thread_pointer());
    if tracer.is_some() {
        // SAFETY: counted code is not running, so nothing else refers to it.
        unsafe { *LENT.0.get() = tracer };
        set!(cursor, trace_start());
        set!(drain, arch::drain_for_counted_code as *const () as usize);
        set!(tracer, thread_pointer());
    }
}

/// Stops tracing, passes what is left to the cache model, and gives the tracer back.
pub(crate) fn stop_tracing() -> Option<Box<Tracer>> {
    set!(tracer, 0);
    drain();
    // SAFETY: as in `start`.
    unsafe { (*LENT.0.get()).take() }
}

/// Whether another thread has run counted code.
pub(crate) fn saw_other_threads() -> bool {
    get!(strangers) != 0
}

/// The key of the last block that called out of its file. Safe in a signal handler.
pub(crate) fn last_caller() -> u32 {
    get!(caller)
}

fn trace_start() -> usize {
    (TRACE.0.get() as usize).next_multiple_of(TRACE_BYTES)
}

pub(crate) extern "C" fn drain() {
    let entries = (get!(cursor) - trace_start()) / size_of::<Entry>();
    // SAFETY: tracing copies have filled the buffer up to the cursor, and are not running.
    let entries = unsafe { std::slice::from_raw_parts(trace_start() as *const Entry, entries) };
    // SAFETY: only the traced thread gets here, and the tracer runs no counted code.
    if let Some(tracer) = unsafe { &mut *LENT.0.get() } {
        tracer.consume(entries, thread_pointer() as u64);
    }
    set!(cursor, trace_start());
}

/// A block that has run since the list was last emptied.
pub(crate) struct Hit<'a> {
    pub(crate) row: &'static Row,
    /// How often it ran.
    pub(crate) runs: u64,
    /// The repetitions of its `rep`, or the bytes that it gave to `memcpy` and the like.
    pub(crate) amount: u64,
    pub(crate) known_as: &'a mut usize,
}

/// Visits the blocks that have run, and clears their counters.
#[inline]
pub(crate) fn take_hits(mut visit: impl FnMut(Hit)) {
    let mut next = get!(dirty);
    set!(dirty, END);
    while next != END {
        // SAFETY: counted code links only its rows, and counted libraries are never unloaded.
        let row = unsafe { &*(next as *const Row) };
        // SAFETY: a row names its own slot, which only counted code writes, and none is running.
        let slot = unsafe { &mut *(target(&row.slot) as *mut Slot) };
        next = std::mem::take(&mut slot.next);
        let [plain, traced, amount] =
            [&mut slot.runs, &mut slot.traced, &mut slot.amount].map(std::mem::take);
        let (plain, amount) = match row.step {
            0 => (plain.wrapping_neg(), amount),
            step => (amount / u64::from(step), 0),
        };
        visit(Hit { row, runs: plain.wrapping_sub(traced), amount, known_as: &mut slot.known_as });
    }
}

fn target(offset: &Offset) -> usize {
    (&raw const *offset as usize).wrapping_add_signed(*offset as isize)
}

fn range(offsets: &[Offset; 2]) -> Range<usize> {
    target(&offsets[0])..target(&offsets[1])
}

/// What a row refers to.
pub(crate) struct Details {
    pub(crate) fingerprint: u64,
    /// The function's name, then its aliases, separated by spaces.
    pub(crate) names: String,
    pub(crate) callee: Option<String>,
    pub(crate) code: Range<usize>,
    /// The code that the rewriter added for the function.
    pub(crate) overhead: [Range<usize>; 2],
}

impl Hit<'_> {
    pub(crate) fn details(&self) -> Details {
        let text = |offset: &Offset| {
            // SAFETY: the rewriter points these fields at C strings.
            unsafe { CStr::from_ptr(target(offset) as *const _) }.to_string_lossy().into_owned()
        };
        // SAFETY: the rewriter gives each row a function.
        let function = unsafe { &*(target(&self.row.function) as *const Function) };
        Details {
            fingerprint: u64::from(function.fingerprint[1]) << 32 | u64::from(function.fingerprint[0]),
            names: text(&function.names),
            callee: (self.row.callee != 0).then(|| text(&self.row.callee)),
            code: range(&self.row.code),
            overhead: [range(&function.cold), range(&function.helpers)],
        }
    }
}
