//! Gives each rank its own variables.
//!
//! One rank at a time is *resident*: the program's code sees that rank's values. An object's
//! variables get there in the cheapest way that is right for it:
//!
//! - small ones are copied out and in (`copied`);
//! - a large position-independent object is loaded again for each rank, and only the few words
//!   that point into it change (`replica`);
//! - other large ones have their pages moved (`remapped`).

mod copied;
mod remapped;
mod replica;

use std::cell::UnsafeCell;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use self::copied::Copied;
use self::remapped::Remapped;
use self::replica::Replicas;
use crate::catalog::{Object, Role};
use crate::local::SingleThread;
use crate::start::Error;
use crate::sys;

pub(crate) const NOBODY: u32 = u32::MAX;

/// A word that points into a replicated object, and so differs from rank to rank.
#[derive(Clone, Copy)]
struct Link {
    address: usize,
    /// Its value for rank 0, and how much further each rank's replica lies.
    first: usize,
    stride: usize,
}

impl Link {
    /// Stores the word's value for `rank` at `place`.
    ///
    /// # Safety
    /// `place` must be where that rank keeps the word.
    unsafe fn store(&self, rank: u32, place: usize) {
        // SAFETY: the caller's promise.
        unsafe { (place as *mut usize).write_unaligned(self.first + rank as usize * self.stride) };
    }
}

struct Memory {
    ranks: u32,
    copied: Vec<Copied>,
    remapped: Vec<Remapped>,
    /// Links that the program never changes, and that therefore need no saving.
    constant_links: Vec<Link>,
}

// SAFETY: a rank's other threads use only `RESIDENT` and `REPLICAS`, unless they open a library,
// and ranks never switch while such threads run.
static MEMORY: SingleThread<UnsafeCell<Memory>> = unsafe {
    let empty = Memory { ranks: 0, copied: Vec::new(), remapped: Vec::new(), constant_links: Vec::new() };
    SingleThread::new(UnsafeCell::new(empty))
};
static RESIDENT: AtomicU32 = AtomicU32::new(NOBODY);
static REPLICAS: OnceLock<Vec<Replicas>> = OnceLock::new();

fn memory() -> &'static Memory {
    // SAFETY: it changes only in `privatize`, during which no caller holds the reference.
    unsafe { &*MEMORY.get() }
}

fn replicas() -> &'static [Replicas] {
    REPLICAS.get().map_or(&[], Vec::as_slice)
}

/// The rank whose variables the program sees.
#[inline]
pub fn resident() -> u32 {
    RESIDENT.load(Relaxed)
}

/// Saves the resident rank's variables and brings in those of `rank`.
#[inline]
pub(crate) fn make_resident(rank: u32) {
    let (memory, leaving) = (memory(), resident());
    RESIDENT.store(rank, Relaxed);
    memory.copied.iter().for_each(|copied| copied.switch(leaving, rank));
    memory.remapped.iter().for_each(|remapped| remapped.switch(leaving, rank));
    // SAFETY: all ranks keep these words in the same place, which `privatize` made writable.
    memory.constant_links.iter().for_each(|link| unsafe { link.store(rank, link.address) });
}

/// Where the resident rank has what the dynamic linker put at `address`.
pub(crate) fn for_resident(address: usize) -> usize {
    let replicas = replicas().iter().find(|replicas| replicas.extent.contains(&address));
    replicas.map_or(address, |replicas| replicas.translate(address, resident()))
}

/// The address in the object that the dynamic linker loaded, for one in a rank's replica of it.
///
/// A program with large static arrays has its code and variables at other addresses in each rank.
/// This gives the one address that they all stand for, and leaves any other address as it is.
pub fn original(address: usize) -> usize {
    replicas().iter().find_map(|replicas| replicas.original(address)).unwrap_or(address)
}

/// How far from `object` each copy of it that runs lies, and the room that is kept before each for more code.
pub(crate) fn copies(object: &Object) -> (Vec<usize>, Option<usize>) {
    let replicas = replicas().iter().find(|replicas| replicas.extent == object.extent);
    replicas.map_or((vec![0], None), |replicas| (replicas.shifts().collect(), Some(replicas.room)))
}

impl Memory {
    /// Where `rank` keeps the byte at `address` while it is not resident, if it is swapped at all.
    #[inline]
    fn parked(&self, rank: u32, address: usize) -> Option<usize> {
        let copied = self.copied.iter().find_map(|copied| copied.parked(rank, address));
        copied.or_else(|| self.remapped.iter().find_map(|remapped| remapped.parked(rank, address)))
    }
}

/// Whether ranks keep different things at `address`.
pub fn is_swapped(address: usize) -> bool {
    memory().parked(0, address).is_some()
}

/// The place of the byte that `owner` knows by `address`, resident or not. It holds until a rank next runs.
#[inline]
pub fn locate(owner: u32, address: usize) -> *mut u8 {
    let parked = if owner == resident() { None } else { memory().parked(owner, address) };
    parked.unwrap_or(address) as *mut u8
}

/// Whether `len` bytes of `owner` are all still side by side where [`locate`] finds the first.
pub fn is_together(owner: u32, address: usize, len: usize) -> bool {
    let divides = |swapped: Range<usize>| {
        [swapped.start, swapped.end].iter().any(|&edge| edge > address && edge - address < len)
    };
    let copied = memory().copied.iter().flat_map(|copied| copied.ranges());
    owner == resident()
        || !copied.chain(memory().remapped.iter().map(|remapped| remapped.range())).any(divides)
}

/// Gives each of `ranks` its own copy of the variables of `objects`, and of `extra`, starting from
/// their present values. Only the first call, at start-up, makes replicas.
pub(crate) fn privatize(
    ranks: u32,
    objects: &[&'static Object],
    extra: Vec<Range<usize>>,
) -> Result<(), Error> {
    if ranks == 1 {
        return Ok(());
    }
    let failed = |cause| Error::Variables { ranks, cause };
    let at_start = REPLICAS.get().is_none();
    let replicas = REPLICAS.get_or_init(|| replica::plan(objects, ranks));
    let is_replicated = |range: &Range<usize>| replicas.iter().any(|each| each.extent.contains(&range.start));

    let mut globals: Vec<_> = objects.iter().flat_map(|object| object.private_variables()).collect();
    let mut small: Vec<_> = extra;
    small.retain(|range| !globals.iter().any(|globals| globals.contains(&range.start)));
    globals.retain(|range| !is_replicated(range));
    let (large, rest): (Vec<_>, Vec<_>) =
        globals.into_iter().partition(|range| remapped::suits(range, ranks));
    small.extend(rest);
    let hooked = objects.iter().filter(|object| object.role != Role::Host);
    small.extend(hooked.filter_map(|object| object.elf.thread_locals()).map(|(_, block)| block));

    // SAFETY: see `MEMORY`. Nothing below calls `memory`.
    let memory = unsafe { &mut *MEMORY.get() };
    memory.ranks = ranks;
    small.retain(|range| memory.parked(0, range.start).is_none() && !is_replicated(range));
    if !small.is_empty() {
        memory.copied.push(Copied::new(small, ranks).map_err(failed)?);
    }
    for range in large {
        memory.remapped.push(Remapped::new(range, ranks).map_err(failed)?);
    }
    if at_start {
        replicas.iter().try_for_each(|replicas| replicas.fill()).map_err(failed)?;
    }
    objects.iter().try_for_each(|object| memory.link(object)).map_err(failed)
}

impl Memory {
    /// Makes every word of `object` that points into a replicated object follow the rank.
    fn link(&mut self, object: &Object) -> io::Result<()> {
        if replicas().is_empty() {
            return Ok(());
        }
        let own_replicas = replicas().iter().find(|replicas| replicas.extent == object.extent);
        let resident = resident();
        for link in replica::links(object, replicas()) {
            let place = |rank| match own_replicas {
                Some(replicas) if replicas.extent.contains(&link.address) => {
                    Some(replicas.translate(link.address, rank))
                }
                _ => self.parked(rank, link.address),
            };
            if place(0).is_some() {
                for (rank, place) in (0..self.ranks).filter_map(|rank| Some((rank, place(rank)?))) {
                    // SAFETY: that is where the rank keeps it.
                    unsafe { link.store(rank, place) };
                }
            } else {
                object.elf.write(link.address, link.first)?;
                self.constant_links.push(link);
            }
            if resident != NOBODY {
                // SAFETY: a library that was just opened holds the resident rank's values.
                unsafe { link.store(resident, link.address) };
            }
        }
        Ok(())
    }
}

/// The parts of `range` that are not all zeroes, a page at a time. Untouched pages of a large
/// array are read as the kernel's one page of zeroes, and so stay free.
///
/// # Safety
/// The range must be readable.
unsafe fn nonzero_parts(range: &Range<usize>) -> Vec<Range<usize>> {
    static ZEROES: [u8; sys::PAGE] = [0; sys::PAGE];
    let pages = sys::pages_of(range);
    // Pages beyond an object's file that were never touched are not worth a fault each.
    let untouched = crate::catalog::holding(range.start).map_or(usize::MAX, |object| {
        let segment = object.elf.segments().find(|segment| object.elf.range(segment).contains(&range.start));
        segment.map_or(usize::MAX, |segment| object.elf.range(segment).start + segment.p_filesz as usize)
    });
    let mut in_core = vec![1u8; pages.len() / sys::PAGE];
    // SAFETY: one byte is written for each page. On failure every page is examined.
    unsafe { libc::mincore(pages.start as _, pages.len(), in_core.as_mut_ptr()) };
    let candidates = pages.step_by(sys::PAGE).zip(in_core);
    let candidates = candidates.filter(|&(page, in_core)| page < untouched || in_core & 1 == 1);
    let parts = candidates.map(|(page, _)| page.max(range.start)..(page + sys::PAGE).min(range.end));
    // SAFETY: the caller's promise.
    let bytes =
        |part: &Range<usize>| unsafe { std::slice::from_raw_parts(part.start as *const u8, part.len()) };
    parts.filter(|part| bytes(part) != &ZEROES[..part.len()]).collect()
}

/// Copies each of `parts` to `distance` bytes further on.
///
/// # Safety
/// The parts must be readable, and their destinations writable and apart from them.
unsafe fn copy_parts(parts: &[Range<usize>], distance: usize) {
    for part in parts {
        let destination = part.start.wrapping_add(distance) as *mut u8;
        // SAFETY: the caller's promise.
        unsafe { destination.copy_from_nonoverlapping(part.start as *const u8, part.len()) };
    }
}

/// Refuses at once what would otherwise end with the kernel killing the run.
fn check_fits(bytes_per_rank: usize, ranks: u32) -> io::Result<()> {
    let needed = bytes_per_rank.saturating_mul(ranks as usize);
    if needed <= sys::physical_memory() {
        return Ok(());
    }
    let (needed, present) = (sys::size_in_words(needed), sys::size_in_words(sys::physical_memory()));
    Err(io::Error::other(format!("they need {needed}, and this machine has {present}")))
}
