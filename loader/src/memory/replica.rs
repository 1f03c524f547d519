//! A copy of a whole object for each rank, so that its variables never move.
//!
//! Position-independent code finds its variables at a fixed distance from itself. Mapped again
//! elsewhere, it uses the variables that lie there. What remains is to correct the words that
//! the dynamic linker pointed into the original, in every object: the relocations list them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{PF_W, PF_X};

use super::Link;
use crate::arch::code::Annex;
use crate::catalog::{self, Object, Role};
use crate::sys::{self, PAGE};

/// Up to here, replicas map the file, which takes a few mappings each. Beyond, they are copies
/// of it within one mapping.
const MOST_FILE_MAPPINGS: usize = 24_000;
/// Copying this much out and in costs about as much as a message.
const SMALLEST: usize = 8 << 10;
/// Detours take at most so many times the size of the code.
const ROOM: usize = 16;
const ALL_ACCESS: i32 = sys::READ_WRITE | libc::PROT_EXEC;

pub(super) struct Replicas {
    object: &'static Object,
    /// Where the original lies.
    pub(super) extent: Range<usize>,
    /// Where rank 0's replica starts, and how much further each other rank's does.
    first: usize,
    stride: usize,
    /// The addresses kept free before each, for the detours of its atomic operations.
    pub(super) room: usize,
    ranks: u32,
    maps_file: bool,
}

/// Each page that is patched splits a mapping in three.
fn on_one_page(a: &Range<usize>, b: &Range<usize>) -> bool {
    sys::page_start(a.start) == sys::page_start(b.start)
}

/// Chooses the objects to replicate, and sets addresses aside for them.
pub(super) fn plan(objects: &[&'static Object], ranks: u32) -> Vec<Replicas> {
    // The dynamic linker and debuggers know only the original. The first would bind late calls and
    // these look-ups to it, and the second would set breakpoints in it.
    let bound = std::env::var_os("LD_BIND_NOW").is_some_and(|value| !value.is_empty());
    let asks_linker = [c"dlvsym", c"dladdr1"].into_iter().any(catalog::program_imports);
    let patched_code = objects.iter().any(|object| object.elf.has_text_relocations());
    if !bound || asks_linker || patched_code || sys::is_traced() {
        return Vec::new();
    }
    let mut spare_mappings = MOST_FILE_MAPPINGS;
    let candidates = objects.iter().filter(|object| object.role == Role::Program && object.elf.bias != 0);
    let plan = |&object: &&'static Object| {
        let mappings = (object.elf.segments().count() + 2 * object.patches().chunk_by(on_one_page).count())
            * ranks as usize;
        let maps_file = mappings <= spare_mappings;

        let variables: usize = object.private_variables().iter().map(Range::len).sum();
        let code: usize = object.elf.segments().map(|segment| segment.p_filesz as usize).sum();
        if variables < SMALLEST || !maps_file && variables < code {
            return None;
        }
        let alignment = object.elf.segments().map(|segment| segment.p_align as usize).fold(PAGE, usize::max);
        let text = object.elf.segments().filter(|segment| segment.p_flags & PF_X != 0);
        let room =
            (text.map(|segment| segment.p_filesz as usize).sum::<usize>() * ROOM).min(Annex::REACH / 4);
        let room = room.next_multiple_of(alignment);
        // An odd multiple spreads the replicas over the sets of the processor's address cache.
        let stride = (room + object.extent.len()).next_multiple_of(alignment) | alignment;
        let access = if maps_file { sys::READ_WRITE } else { ALL_ACCESS };
        let start = sys::reserve(stride.checked_mul(ranks as usize)? + alignment, access).ok()?;
        spare_mappings -= if maps_file { mappings } else { 0 };
        let first = start + room + object.extent.start.wrapping_sub(start) % alignment;
        Some(Replicas { object, extent: object.extent.clone(), first, stride, room, ranks, maps_file })
    };
    candidates.filter_map(plan).collect()
}

/// The words of `object` that point into a replicated object.
pub(super) fn links(object: &Object, all: &[Replicas]) -> Vec<Link> {
    let thread_locals = object.elf.thread_locals().filter(|_| object.role != Role::Host);
    let link = |address: usize| {
        // SAFETY: the dynamic linker wrote this word.
        let target = unsafe { (address as *const usize).read_unaligned() };
        // A pointer may lie just past the last variable.
        let holds = |replicas: &&Replicas| replicas.extent.contains(&target);
        let replicas = all.iter().find(holds).or_else(|| {
            all.iter().find(|replicas| replicas.extent == object.extent && replicas.extent.end == target)
        })?;
        Some(Link { address, first: replicas.translate(target, 0), stride: replicas.stride })
    };
    // The initial value of a thread-local variable has been copied already for the main thread.
    let copy = |link: Link| {
        let (image, block) = thread_locals.as_ref().filter(|(image, _)| image.contains(&link.address))?;
        Some(Link { address: block.start + (link.address - image.start), ..link })
    };
    let links = object.elf.relocations().flat_map(|relocation| relocation.pointers()).filter_map(link);
    links.flat_map(|link| [Some(link), copy(link)]).flatten().collect()
}

impl Replicas {
    /// Where a rank has what the original has at `address`.
    #[inline]
    pub(super) fn translate(&self, address: usize, rank: u32) -> usize {
        self.first + rank as usize * self.stride + (address - self.extent.start)
    }

    pub(super) fn original(&self, address: usize) -> Option<usize> {
        let offset =
            address.checked_sub(self.first).filter(|offset| offset / self.stride < self.ranks as usize)?;
        Some(self.extent.start + offset % self.stride).filter(|&original| original <= self.extent.end)
    }

    /// How far each rank's replica lies from the original.
    pub(super) fn shifts(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks).map(|rank| self.translate(self.extent.start, rank).wrapping_sub(self.extent.start))
    }

    /// Gives each replica the contents of the original.
    pub(super) fn fill(&self) -> io::Result<()> {
        let elf = &self.object.elf;
        let file = File::open(elf.path())?;
        let (mapped, copied): (Vec<&libc::Elf64_Phdr>, Vec<_>) =
            elf.segments().partition(|segment| self.maps_file && segment.p_flags & PF_W == 0);
        // SAFETY: the segments of a loaded object are readable.
        let nonzero = |segment: &&_| unsafe { super::nonzero_parts(&elf.range(segment)) };
        let parts: Vec<_> = copied.iter().flat_map(nonzero).collect();
        super::check_fits(parts.len() * PAGE, self.ranks)?;
        let patches = self.object.patches();
        for rank in 0..self.ranks {
            for segment in &mapped {
                let pages = sys::pages_of(&elf.range(segment));
                let access = libc::PROT_READ | if segment.p_flags & PF_X != 0 { libc::PROT_EXEC } else { 0 };
                // Faults on code would count as the rank's computation.
                let flags = libc::MAP_FIXED | if pages.len() <= 4 << 20 { libc::MAP_POPULATE } else { 0 };
                let (place, offset) =
                    (self.translate(pages.start, rank), sys::page_start(segment.p_offset as _));
                // SAFETY: replaces part of the space that `plan` set aside.
                unsafe { sys::map(place, pages.len(), access, flags, file.as_raw_fd(), offset)? };
                for patch in patches.iter().filter(|patch| pages.contains(&patch.start)) {
                    // SAFETY: the replica is given what the original has there.
                    unsafe {
                        let code = std::slice::from_raw_parts(patch.start as *const u8, patch.len());
                        sys::write_code(self.translate(patch.start, rank), code)?;
                    }
                }
            }
            let distance = self.translate(self.extent.start, rank).wrapping_sub(self.extent.start);
            // SAFETY: the replica is as large as the original, and writable where it was not mapped.
            unsafe { super::copy_parts(&parts, distance) };
        }
        Ok(())
    }
}
