//! Reads an object's file for the bounds of its functions, and patches the object and its replicas.

use std::cell::Cell;
use std::io;
use std::ops::Range;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, SectionKind, SymbolKind};

use super::Site;
use crate::arch::code::{Annex, Code, Detour, Findings, Layout};
use crate::catalog::Object;
use crate::{memory, sys};

/// The most plain stores that become sites in case they matter, over all of an object's replicas.
const MOST_GUESSES: usize = 1 << 21;
const ALL_ACCESS: i32 = sys::READ_WRITE | libc::PROT_EXEC;

/// An object that has sites.
pub(super) struct Image {
    /// How far from the original each copy that runs lies.
    shifts: Vec<usize>,
    annex: Range<usize>,
    origins: Vec<(usize, usize)>,
    /// In order.
    patches: std::cell::OnceCell<Vec<Patch>>,
    /// Whether it was too large for every store that may matter to be a site.
    pub(super) misses_stores: bool,
}

/// A detour, which the program takes for as long as any of its sites is in use.
pub(super) struct Patch {
    pub(super) image: &'static Image,
    pub(super) detour: Detour,
    /// What its entrance replaces.
    original: Vec<u8>,
    sites_in_use: Cell<u32>,
}

pub(super) fn layout(object: &Object) -> Result<Layout, Box<dyn std::error::Error>> {
    let (elf, mut layout) = (&object.elf, Layout::default());
    let reader = object::ReadCache::new(std::fs::File::open(elf.path())?);
    let file = object::File::parse(&reader)?;
    let range = |start: u64, bytes: u64| elf.bias + start as usize..elf.bias + (start + bytes) as usize;
    let readable = elf.segments().filter(|segment| segment.p_flags & libc::PF_R != 0);
    layout.segments = readable.map(|segment| elf.bytes(segment)).collect();
    let text = file.sections().filter(|section| section.kind() == SectionKind::Text);
    layout.text = text.map(|section| range(section.address(), section.size())).collect();
    layout.text.sort_by_key(|text| text.start);
    if let Some(section) = file.section_by_name(".eh_frame") {
        let (frames, bases) = (
            EhFrame::new(section.data()?, LittleEndian),
            BaseAddresses::default().set_eh_frame(section.address()),
        );
        let mut entries = frames.entries(&bases);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let function = partial.parse(EhFrame::cie_from_offset)?;
                layout.functions.push(range(function.initial_address(), function.len()));
            }
        }
    }
    layout.functions.sort_by_key(|function| function.start);
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        layout.names.insert(elf.bias + symbol.address() as usize, symbol.name_bytes()?.to_vec());
    }
    let imports = elf
        .relocations()
        .filter_map(|relocation| Some((relocation.address, relocation.import()?.to_bytes())));
    layout.imports = imports.collect();
    layout.counters = object.counters().map_or(0..0, |start| start..object.extent.end);
    // Libraries may keep tables between hand-written functions, and counted code keeps its tracing copies there.
    layout.has_bare_functions = elf.is_executable() && layout.counters.is_empty();
    Ok(layout)
}

/// Zeroed memory that the code in `extent` can reach.
fn reserve_near(extent: &Range<usize>, bytes: usize) -> io::Result<usize> {
    let distances = || (0..Annex::REACH).step_by(256 << 10);
    let below = distances().filter_map(|distance| extent.start.checked_sub(bytes + distance));
    // The heap grows upward from the end of an executable.
    let above = distances().rev().map(|distance| extent.end + distance);
    for place in below.chain(above).filter(|&place| place != 0) {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the flag keeps it from replacing anything.
        if unsafe { sys::map(place, bytes, ALL_ACCESS, flags, -1, 0) }.is_ok_and(|mapped| mapped == place) {
            return Ok(place);
        }
    }
    Err(io::Error::other("there is no free memory near its code"))
}

impl Image {
    pub(super) fn install(
        object: &Object,
        code: &Code,
        mut findings: Findings,
    ) -> io::Result<&'static Image> {
        let (shifts, room) = memory::copies(object);
        let spare =
            room.map_or(usize::MAX, |room| room / Annex::size_for(1)).saturating_sub(findings.accesses.len());
        let misses_stores = !code.add_plain_accesses(&mut findings, spare.min(MOST_GUESSES / shifts.len()));
        let bytes = Annex::size_for(findings.accesses.len() + 1).next_multiple_of(crate::arch::PAGE);
        let start =
            room.map_or_else(|| reserve_near(&object.extent, bytes), |room| Ok(object.extent.start - room))?;

        let sites: &[Site] = Vec::from_iter(findings.accesses.into_iter().map(Site::new)).leak();
        let probes: Vec<_> = sites.iter().map(|site| (site.address, &site.probe)).collect();
        let mut annex = Annex { start, bytes: Vec::new(), origins: Vec::new() };
        let detours =
            code.detours(&probes, &mut annex).filter(|_| annex.bytes.len() <= room.unwrap_or(bytes));
        let detours = detours.ok_or_else(|| io::Error::other("it is too large"))?;

        let (Annex { bytes, origins, .. }, patches) = (annex, Default::default());
        let annex = start..start + bytes.len();
        let image: &Image = Box::leak(Box::new(Image { shifts, annex, origins, patches, misses_stores }));
        if !detours.is_empty() {
            image.open(&image.annex)?;
            image.write(start, &bytes);
            // Whole segments, so that no mapping is split.
            let mut text = object.elf.segments().filter(|segment| segment.p_flags & libc::PF_X != 0);
            text.try_for_each(|segment| image.open(&object.elf.range(segment)))?;
        }
        detours.iter().flat_map(|detour| &detour.relay).for_each(|(place, jump)| image.write(*place, jump));
        let patch = |detour: Detour| {
            // SAFETY: the instructions were decoded from there.
            let original =
                unsafe { std::slice::from_raw_parts(detour.place.start as *const u8, detour.entrance.len()) };
            Patch { image, original: original.to_vec(), detour, sites_in_use: Cell::new(0) }
        };
        let patches = image.patches.get_or_init(|| detours.into_iter().map(patch).collect());
        for site in sites {
            let patch = &patches[patches.partition_point(|patch| patch.detour.place.end <= site.address)];
            site.patch.get_or_init(|| patch).add_site();
        }
        Ok(image)
    }

    /// Makes a range of every copy writable for good, since sites come and go.
    fn open(&self, range: &Range<usize>) -> io::Result<()> {
        let shifted = |shift: usize| range.start.wrapping_add(shift)..range.end.wrapping_add(shift);
        // SAFETY: no access is taken away.
        self.shifts.iter().try_for_each(|&shift| unsafe { sys::protect(&shifted(shift), ALL_ACCESS) })
    }

    fn write(&self, address: usize, bytes: &[u8]) {
        for &shift in &self.shifts {
            // SAFETY: `open` made it writable, and no thread is stopped between the instructions of a detour.
            unsafe { (address.wrapping_add(shift) as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        }
    }

    /// How far the resident rank's copy lies from the original.
    fn shift(&self) -> usize {
        self.shifts.get(memory::resident() as usize).copied().unwrap_or(self.shifts[0])
    }

    pub(super) fn after_trap(&self, address: usize) -> Option<usize> {
        let patches = self.patches.get()?;
        let place = patches
            .binary_search_by_key(&address.wrapping_sub(self.shift()), |patch| patch.detour.place.start);
        Some(&patches[place.ok()?].detour)
            .filter(|it| it.traps())
            .map(|it| it.copy.wrapping_add(self.shift()))
    }

    /// The code from `address` to the end of the detour that replaces it, as the program has it.
    pub(super) fn unpatched(&self, address: usize) -> Option<Vec<u8>> {
        let (patches, place) = (self.patches.get()?, address.wrapping_sub(self.shift()));
        let patch = patches.get(patches.partition_point(|patch| patch.detour.place.end <= place))?;
        let offset = place.checked_sub(patch.detour.place.start)?;
        // SAFETY: the instructions were decoded from there.
        let mut code =
            unsafe { std::slice::from_raw_parts((address - offset) as *const u8, patch.detour.place.len()) }
                .to_vec();
        code.iter_mut().zip(&patch.original).for_each(|(byte, original)| *byte = *original);
        Some(code.split_off(offset))
    }

    pub(super) fn origin(&self, address: usize) -> Option<usize> {
        let place = self.origins.binary_search_by_key(&address.wrapping_sub(self.shift()), |&(copy, _)| copy);
        Some(self.origins[place.ok()?].1.wrapping_add(self.shift()))
    }
}

impl Patch {
    pub(super) fn add_site(&self) {
        if self.sites_in_use.replace(self.sites_in_use.get() + 1) == 0 {
            self.image.write(self.detour.place.start, &self.detour.entrance);
        }
    }

    pub(super) fn remove_site(&self) {
        if self.sites_in_use.replace(self.sites_in_use.get() - 1) == 1 {
            self.image.write(self.detour.place.start, &self.original);
        }
    }
}
