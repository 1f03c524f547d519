//! A view of an executable or shared library that the dynamic linker has loaded and relocated.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use libc::{Elf64_Phdr, Elf64_Sym};
use object::elf::*;

use crate::arch::relocation;
use crate::sys;

const DT_RELRSZ: u32 = 35;
const DT_RELR: u32 = 36;
const WORD: usize = size_of::<usize>();

#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Rela {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A place that the dynamic linker filled in.
pub(crate) struct Relocation {
    pub(crate) address: usize,
    pub(crate) kind: u32,
    pub(crate) addend: isize,
    symbol: Option<&'static Elf64_Sym>,
    strings: usize,
}

impl Relocation {
    /// The name of the symbol, if another object defines it.
    pub(crate) fn import(&self) -> Option<&'static CStr> {
        self.symbol.filter(|symbol| symbol.st_shndx == SHN_UNDEF || self.is_copy())?;
        self.name()
    }

    /// The name of the symbol, wherever it is defined.
    pub(crate) fn name(&self) -> Option<&'static CStr> {
        let symbol = self.symbol?;
        // SAFETY: an offset into the string table of an object that stays loaded.
        Some(unsafe { CStr::from_ptr((self.strings + symbol.st_name as usize) as *const c_char) })
    }

    /// Whether this moved a library's variable into the executable.
    pub(crate) fn is_copy(&self) -> bool {
        self.kind == relocation::COPY
    }

    /// The words written here that may be addresses.
    pub(crate) fn pointers(&self) -> impl Iterator<Item = usize> + use<> {
        let bytes = match self.kind {
            kind if relocation::is_address(kind) => WORD,
            relocation::COPY => self.symbol.map_or(0, |symbol| symbol.st_size as usize / WORD * WORD),
            _ => 0,
        };
        (self.address..self.address + bytes).step_by(WORD)
    }
}

/// A loaded object. Objects are never unloaded, so all that it points at is `'static`.
pub(crate) struct Elf {
    /// What is added to the file's addresses: zero unless it is position-independent.
    pub(crate) bias: usize,
    name: &'static CStr,
    headers: &'static [Elf64_Phdr],
    tls_module: usize,
}

impl Elf {
    /// Every loaded object, starting with the executable.
    pub(crate) fn loaded() -> Vec<Elf> {
        unsafe extern "C" fn push(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
            // SAFETY: the dynamic linker describes an object, and `all` is the vector below.
            unsafe {
                let info = &*info;
                (*all.cast::<Vec<Elf>>()).push(Elf {
                    bias: info.dlpi_addr as usize,
                    name: CStr::from_ptr(info.dlpi_name),
                    headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                    tls_module: info.dlpi_tls_modid,
                });
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: the callback matches its argument.
        unsafe { libc::dl_iterate_phdr(Some(push), (&raw mut all).cast()) };
        all
    }

    pub(crate) fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    pub(crate) fn path(&self) -> &'static Path {
        let name = if self.is_executable() { c"/proc/self/exe" } else { self.name };
        Path::new(OsStr::from_bytes(name.to_bytes()))
    }

    /// The file's name without its directory, for messages.
    pub(crate) fn file_name(&self) -> String {
        let path = if self.is_executable() { std::env::current_exe().ok() } else { None };
        path.as_deref().unwrap_or(self.path()).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The name by which other objects ask for this one.
    pub(crate) fn soname(&self) -> &'static [u8] {
        self.declared_name().unwrap_or_else(|| self.path().file_name().unwrap_or_default().as_bytes())
    }

    pub(crate) fn declared_name(&self) -> Option<&'static [u8]> {
        self.value(DT_SONAME).map(|offset| self.string(offset))
    }

    /// Whether this object names `other` as a dependency.
    pub(crate) fn needs(&self, other: &Elf) -> bool {
        let mut needed = self.entries(DT_NEEDED).map(|entry| self.string(entry.value));
        needed.any(|name| name == other.soname() || name == other.name.to_bytes())
    }

    /// Whether the object says where to look for the libraries that it opens.
    pub(crate) fn has_search_path(&self) -> bool {
        self.value(DT_RUNPATH).or(self.value(DT_RPATH)).is_some()
    }

    /// Whether the dynamic linker wrote into its code.
    pub(crate) fn has_text_relocations(&self) -> bool {
        self.value(DT_TEXTREL).is_some() || self.value(DT_FLAGS).unwrap_or(0) & DF_TEXTREL as usize != 0
    }

    /// Whether its code is to run on the stack, as trampolines of nested functions do.
    pub(crate) fn needs_executable_stack(&self) -> bool {
        self.headers(PT_GNU_STACK).any(|header| header.p_flags & PF_X != 0)
    }

    fn headers(&self, kind: u32) -> impl Iterator<Item = &'static Elf64_Phdr> + use<> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &'static Elf64_Phdr> + use<> {
        self.headers(PT_LOAD)
    }

    /// Where a segment lies in memory.
    pub(crate) fn range(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    }

    /// What a readable segment that the program does not write to holds.
    pub(crate) fn bytes(&self, segment: &Elf64_Phdr) -> &'static [u8] {
        // SAFETY: the segment stays mapped.
        unsafe { slice::from_raw_parts(self.range(segment).start as *const u8, segment.p_filesz as usize) }
    }

    /// From the first page to the last.
    pub(crate) fn extent(&self) -> Range<usize> {
        let ranges = || self.segments().map(|segment| self.range(segment));
        let start = ranges().map(|range| range.start).min().unwrap_or(0);
        sys::pages_of(&(start..ranges().map(|range| range.end).max().unwrap_or(0)))
    }

    /// What became read-only after relocation.
    pub(crate) fn relro(&self) -> Range<usize> {
        self.headers(PT_GNU_RELRO).next().map_or(0..0, |header| self.range(header))
    }

    /// Overwrites a word that the dynamic linker filled in, and leaves it writable.
    pub(crate) fn write(&self, address: usize, value: usize) -> std::io::Result<()> {
        let segment = self.segments().find(|segment| self.range(segment).contains(&address));
        let flags = segment.ok_or(std::io::ErrorKind::InvalidInput)?.p_flags;
        // SAFETY: the word is in one of the object's segments, and no access is taken away.
        unsafe {
            if flags & PF_W == 0 || self.relro().contains(&address) {
                let execute = if flags & PF_X == 0 { 0 } else { libc::PROT_EXEC };
                sys::protect(&(address..address + WORD), sys::READ_WRITE | execute)?;
            }
            (address as *mut usize).write_unaligned(value);
        }
        Ok(())
    }

    /// The global variables: all that is writable, less the linker's own tables.
    pub(crate) fn variables(&self) -> Vec<Range<usize>> {
        let slots = self.table::<Rela>(DT_JMPREL, DT_PLTRELSZ).len();
        let jump_table = self.address(DT_PLTGOT).map_or(0..0, |start| start..start + (3 + slots) * WORD);
        let writable = self.segments().filter(|segment| segment.p_flags & PF_W != 0);
        let trimmed = writable.map(|segment| {
            let mut range = self.range(segment);
            for table in [self.relro(), jump_table.clone()] {
                if table.contains(&range.start) {
                    range.start = table.end;
                }
            }
            range
        });
        trimmed.filter(|range| !range.is_empty()).collect()
    }

    /// The initial values of its thread-local variables, and the calling thread's copy of them.
    pub(crate) fn thread_locals(&self) -> Option<(Range<usize>, Range<usize>)> {
        unsafe extern "C" {
            fn __tls_get_addr(module_and_offset: &[usize; 2]) -> usize;
        }
        let (module, image, size) = self.thread_local_image()?;
        // SAFETY: the module exists and has a block, which this allocates if need be.
        let block = unsafe { __tls_get_addr(&[module, 0]) };
        Some((image, block..block + size))
    }

    /// The number of its block of thread-local variables, their initial values, and their size.
    pub(crate) fn thread_local_image(&self) -> Option<(usize, Range<usize>, usize)> {
        let header = self.headers(PT_TLS).find(|header| header.p_memsz > 0)?;
        let start = self.range(header).start;
        Some((self.tls_module, start..start + header.p_filesz as usize, header.p_memsz as usize))
    }

    fn entries(&self, tag: u32) -> impl Iterator<Item = &'static DynamicEntry> + use<> {
        let section = self.headers(PT_DYNAMIC).next().map(|header| self.range(header));
        let all = section.map_or(&[][..], |range| {
            // SAFETY: the dynamic section is an array of entries.
            unsafe { slice::from_raw_parts(range.start as *const DynamicEntry, range.len() / (2 * WORD)) }
        });
        all.iter().take_while(|entry| entry.tag != 0).filter(move |entry| entry.tag == i64::from(tag))
    }

    fn value(&self, tag: u32) -> Option<usize> {
        self.entries(tag).next().map(|entry| entry.value)
    }

    /// The dynamic linker adds the bias to some entries in place, and not to others.
    fn address(&self, tag: u32) -> Option<usize> {
        self.value(tag).map(|value| if self.extent().contains(&value) { value } else { value + self.bias })
    }

    fn string(&self, offset: usize) -> &'static [u8] {
        // SAFETY: the offset comes from the dynamic section, and is one into the string table.
        let string = |table| unsafe { CStr::from_ptr((table + offset) as *const c_char).to_bytes() };
        self.address(DT_STRTAB).map_or(&[], string)
    }

    /// Where the table that two dynamic entries describe lies.
    fn span(&self, start: u32, bytes: u32) -> Range<usize> {
        self.address(start).map_or(0..0, |start| start..start + self.value(bytes).unwrap_or(0))
    }

    fn table<T>(&self, start: u32, bytes: u32) -> &'static [T] {
        let span = self.span(start, bytes);
        if span.is_empty() {
            return &[];
        }
        // SAFETY: callers name the type that the format gives to this table.
        unsafe { slice::from_raw_parts(span.start as *const T, span.len() / size_of::<T>()) }
    }

    /// Where the addresses of its constructors lie.
    pub(crate) fn constructors(&self) -> Range<usize> {
        self.span(DT_INIT_ARRAY, DT_INIT_ARRAYSZ)
    }

    /// Where the addresses of its destructors lie.
    pub(crate) fn destructors(&self) -> Range<usize> {
        self.span(DT_FINI_ARRAY, DT_FINI_ARRAYSZ)
    }

    /// Makes the dynamic linker, which has yet to run the constructors, find none.
    pub(crate) fn hide_constructors(&self) -> std::io::Result<()> {
        let size = self.entries(DT_INIT_ARRAYSZ).next().map(|entry| &raw const entry.value as usize);
        size.map_or(Ok(()), |size| self.write(size, 0))
    }

    /// A handle for `dlsym` and `dlinfo`, or zero.
    pub(crate) fn handle(&self) -> usize {
        let name = if self.is_executable() { std::ptr::null() } else { self.name.as_ptr() };
        // SAFETY: loads nothing, and so runs nothing.
        unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) as usize }
    }

    pub(crate) fn relocations(&self) -> impl Iterator<Item = Relocation> + use<> {
        let (bias, strings) = (self.bias, self.address(DT_STRTAB).unwrap_or(0));
        let symbols = self.address(DT_SYMTAB).unwrap_or(0) as *const Elf64_Sym;
        let tables = [self.table::<Rela>(DT_RELA, DT_RELASZ), self.table(DT_JMPREL, DT_PLTRELSZ)];
        let explicit = tables.into_iter().flatten().map(move |rela| Relocation {
            address: bias + rela.offset,
            kind: rela.kind,
            addend: rela.addend,
            // SAFETY: a relocation's symbol is an index into the symbol table.
            symbol: (rela.symbol != 0).then(|| unsafe { &*symbols.add(rela.symbol as usize) }),
            strings,
        });
        let packed = unpack_relr(self.table(DT_RELR, DT_RELRSZ)).into_iter().map(move |offset| Relocation {
            address: bias + offset,
            kind: relocation::RELATIVE,
            addend: 0,
            symbol: None,
            strings,
        });
        explicit.chain(packed)
    }
}

/// Packed relative relocations: an even entry is an offset, and an odd one is a bitmap of the
/// 63 words that come next.
fn unpack_relr(entries: &[usize]) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut next = 0;
    for &entry in entries {
        if entry & 1 == 0 {
            offsets.push(entry);
            next = entry + WORD;
        } else {
            offsets.extend((0..63).filter(|bit| entry >> (bit + 1) & 1 == 1).map(|bit| next + bit * WORD));
            next += 63 * WORD;
        }
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_relocations_follow_their_bitmaps() {
        let entries = [0x1000, 0b1011, 1 << 63 | 1, 0x4000];
        assert_eq!(unpack_relr(&entries), [0x1000, 0x1008, 0x1018, 0x1008 + (63 + 62) * 8, 0x4000]);
    }

    #[test]
    fn variables_hold_statics_and_not_constants() {
        static VARIABLE: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(1);
        static CONSTANT: &str = "relocated, then protected";
        let variables = Elf::loaded()[0].variables();
        let holds = |address: usize| variables.iter().any(|range| range.contains(&address));
        assert!(holds(&raw const VARIABLE as usize));
        assert!(!holds(&raw const CONSTANT as usize));
    }
}
