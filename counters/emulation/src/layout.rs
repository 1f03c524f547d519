//! What the rewriter puts in a program, and the emulator reads.
//!
//! Every basic block has a constant [`Row`] and a mutable [`Slot`]. The block counts down in its
//! slot. The first decrement borrows, which sends it to a stub that links the row into the list
//! at [`Shared::dirty`], so that reading the counts costs in proportion to the blocks that ran.
//!
//! Executables outlive the library that runs them. Any change here needs a new [`VERSION`], and a
//! change to [`Shared`], [`Slot`] or [`Row::slot`] also a new [`SYMBOL`].

/// The version of this layout, which each counted object file carries in an ELF note.
pub const VERSION: u32 = 1;
/// The owner's name in that note.
pub const NOTE: &str = "Maquette";
/// The symbol of the process's one [`Shared`]. Counted code also runs where it is undefined.
pub const SYMBOL: &str = "maquette_counting";
/// The section of all slots. It is the simulator's state, not a rank's.
pub const SLOTS: &str = "maquette_slots";

/// The distance from this field to something in the same ELF file, or zero for nothing.
pub type Offset = i32;

/// What one run of a block does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Work {
    /// Instructions.
    pub instructions: u16,
    /// Instructions that read memory.
    pub loads: u16,
    /// Instructions that write memory.
    pub stores: u16,
    /// Jumps, calls and returns.
    pub branches: u16,
    /// Conditional jumps.
    pub conditionals: u16,
    /// Floating-point arithmetic instructions.
    pub floats: u16,
    /// Packed arithmetic instructions.
    pub vectors: u16,
    /// Divisions and square roots.
    pub divides: u16,
    /// Floating-point operations.
    pub flops: u16,
    /// Those in single precision.
    pub singles: u16,
    /// Those in double precision.
    pub doubles: u16,
    /// For a block that loops on itself, the nominal cycles by which each run delays the next.
    pub chain: u16,
}

/// What each repetition of a string instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Element {
    /// Its size.
    pub bytes: u16,
    /// Its loads.
    pub loads: u8,
    /// Its stores.
    pub stores: u8,
}

/// The description of a block.
#[derive(Debug)]
#[repr(C)]
pub struct Row {
    /// Its [`Slot`].
    pub slot: Offset,
    /// Its [`Function`].
    pub function: Offset,
    /// The C string that names what its last instruction calls, if another file defines that.
    pub callee: Offset,
    /// Its code.
    pub code: [Offset; 2],
    /// Its number within the function.
    pub number: u32,
    /// If not zero, the block is a loop that ran [`Slot::amount`] / `step` times.
    pub step: u32,
    /// What each run does.
    pub work: Work,
    /// What each unit of [`Slot::amount`] does, if the block ends in a `rep` instruction.
    pub element: Element,
}

/// The description of a function.
#[derive(Debug)]
#[repr(C)]
pub struct Function {
    /// A C string of its name, then its aliases, separated by spaces.
    pub names: Offset,
    /// A hash of its name and its blocks' work.
    pub fingerprint: [u32; 2],
    /// Its stubs and its tracing copy.
    pub cold: [Offset; 2],
    /// The routines that they call.
    pub helpers: [Offset; 2],
}

/// The counters of a block.
#[derive(Debug)]
#[repr(C)]
pub struct Slot {
    /// Minus the runs of the plain code.
    pub runs: u64,
    /// Minus the runs of the tracing copy.
    pub traced: u64,
    /// A loop's travel, a `rep`'s repetitions, or the bytes given to `memcpy` and the like.
    pub amount: u64,
    /// A loop's induction variable when it was entered.
    pub origin: u64,
    /// The next row of the dirty list, or zero if the block is not in it.
    pub next: usize,
    /// The emulator's number for the block, or zero if it has not met it.
    pub known_as: usize,
}

/// The end of the dirty list.
pub const END: usize = 1;

/// The state that counted code shares with the emulator.
#[derive(Debug)]
#[repr(C)]
pub struct Shared {
    /// The first row of the dirty list.
    pub dirty: usize,
    /// The thread pointer of the one thread that is counted, or zero for any.
    pub thread: usize,
    /// The thread pointer of the thread that may enter tracing copies. They zero it while they
    /// run, which keeps signal handlers out.
    pub tracer: usize,
    /// Where the next [`Entry`] goes.
    pub cursor: usize,
    /// A routine that empties the trace and changes no register but the flags.
    pub drain: usize,
    /// The [`call_key`] of the last block that called out of its file.
    pub caller: u32,
    /// Not zero once another thread has run counted code.
    pub strangers: u32,
}

/// Tells apart the blocks that call out of their file.
pub fn call_key(fingerprint: u64, number: u32) -> u32 {
    (fingerprint as u32).wrapping_add(number.wrapping_mul(0x9e37_79b9))
}

/// The size and alignment of the trace buffer.
pub(crate) const TRACE_BYTES: usize = 1 << 16;
/// The trace is due to be drained once the cursor has one of these bits set. Two blocks of
/// [`LONGEST_BLOCK`] gathers fit in the rest.
pub const TRACE_FULL: usize = 0xc000;
/// The most instructions in a block.
pub const LONGEST_BLOCK: usize = 128;

/// One access to memory, or a part of a [`Record`].
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Entry {
    /// The first byte accessed; zero at the start of a record.
    pub word: u64,
    /// In the low byte, the size less one or a [`Record`]. Above it, the function's [`owner`].
    pub tag: u32,
}

impl Entry {
    /// The size of an ordinary access, less one.
    #[inline(always)]
    pub(crate) fn extent(&self) -> u64 {
        (self.tag as u8).into()
    }

    /// The record that this entry starts.
    #[inline(always)]
    pub(crate) fn record(&self) -> Option<Record> {
        let kind = (self.tag as u8).checked_sub(Record::ThreadLocal as u8)?;
        [Record::ThreadLocal, Record::Sweep, Record::Copy, Record::Gather, Record::Loop]
            .get(usize::from(kind))
            .copied()
    }
}

/// The 24 bits that stand for a function in the trace.
pub fn owner(fingerprint: u64) -> u32 {
    (fingerprint >> 40) as u32
}

/// Accesses that take several entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Record {
    /// Then an ordinary entry, whose address is relative to the thread pointer.
    ThreadLocal = 0x80,
    /// Then a count with the size of an element as its tag, and an address.
    Sweep,
    /// Then a count with the size of an element as its tag, a source and a destination.
    Copy,
    /// Then a base whose tag holds four bytes (element size, index size, scale, lanes), a mask,
    /// and [`INDEX_ENTRIES`] entries overwritten by the index register.
    Gather,
    /// A whole loop whose addresses advance evenly. Then the travel of its induction variable with
    /// the step as its tag; the number of accesses in a run; an ordinary entry for each, as it
    /// would be with the registers at the loop's start; and the same at its end, with a tag of 1
    /// if the access comes after its registers' updates.
    Loop,
}

/// The entries that a vector register covers.
pub const INDEX_ENTRIES: usize = 64usize.div_ceil(size_of::<Entry>());
