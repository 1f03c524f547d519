//! From addresses in the program to its functions, files and lines.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::{Object as _, ObjectSection as _, SymbolMap, SymbolMapName};

use crate::catalog::{self, Object};
use crate::{memory, sys};

/// What an object's file says of its code.
pub(crate) struct Symbols {
    lines: Option<addr2line::Context<EndianSlice<'static, LittleEndian>>>,
    functions: SymbolMap<SymbolMapName<'static>>,
}

impl Symbols {
    fn read(object: &Object) -> Option<Symbols> {
        let bytes: &'static [u8] = std::fs::read(object.elf.path()).ok()?.leak();
        let file = object::File::parse(bytes).ok()?;
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).map(|section| section.uncompressed_data());
            let bytes = match data.transpose()?.unwrap_or_default() {
                Cow::Borrowed(bytes) => bytes,
                Cow::Owned(bytes) => bytes.leak(),
            };
            Ok::<_, object::Error>(EndianSlice::new(bytes, LittleEndian))
        };
        let lines =
            gimli::Dwarf::load(section).ok().and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok());
        Some(Symbols { lines, functions: file.symbol_map() })
    }
}

/// A place in the code. Where functions were inlined, one address is several places.
pub(crate) struct Place {
    function: Option<String>,
    /// The file's name and the line.
    line: Option<String>,
    /// Whether that file is a system header.
    in_header: bool,
    /// The object's name and the offset in it.
    offset: String,
}

impl Place {
    pub(crate) fn has_line(&self) -> bool {
        self.line.is_some()
    }

    /// As a line of a backtrace.
    pub(crate) fn in_full(&self) -> String {
        let position = self.line.as_ref().unwrap_or(&self.offset);
        self.function.as_ref().map_or_else(|| position.clone(), |function| format!("{function} ({position})"))
    }
}

/// The places that the instruction at `address` belongs to, innermost first. There is at least one.
pub(crate) fn places(address: usize) -> Vec<Place> {
    let bare = |function, offset| Place { function, line: None, in_header: false, offset };
    let Some(object) = catalog::holding(address) else { return vec![bare(None, format!("{address:#x}"))] };
    let in_file = (memory::original(address) - object.elf.bias) as u64;
    let offset = format!("{}+{in_file:#x}", object.elf.file_name());
    let Some(symbols) = object.symbols.get_or_init(|| Symbols::read(object).map(Mutex::new)) else {
        return vec![bare(None, offset)];
    };
    let symbols = symbols.lock().unwrap_or_else(PoisonError::into_inner);

    let mut places = Vec::new();
    let mut frames =
        symbols.lines.as_ref().and_then(|lines| lines.find_frames(in_file).skip_all_loads().ok());
    while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
        let function = frame.function.and_then(|function| Some(demangle(&function.raw_name().ok()?)));
        let location = frame.location.and_then(|location| Some((Path::new(location.file?), location.line?)));
        let in_header = location.is_some_and(|(file, _)| file.starts_with("/usr/include"));
        let line =
            location.map(|(file, line)| format!("{}:{line}", file.file_name().unwrap_or_default().display()));
        places.push(Place { function, line, in_header, offset: offset.clone() });
    }
    if places.is_empty() {
        // A stripped file lists only what it exports, and the nearest of those may be far off.
        let function = exported_function(memory::original(address)).or_else(|| {
            let listed =
                object.role == catalog::Role::Program && symbols.functions.get(in_file + 1).is_some();
            symbols.functions.get(in_file).filter(|_| listed).map(|symbol| symbol.name().to_owned())
        });
        places.push(bare(function.as_deref().map(demangle), offset));
    }
    places
}

fn exported_function(address: usize) -> Option<String> {
    // SAFETY: zeroes are a valid `Dl_info`, and `dladdr` leaves a terminated name or null in it.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address as _, &raw mut info) != 0 && !info.dli_sname.is_null();
        found.then(|| CStr::from_ptr(info.dli_sname).to_string_lossy().into_owned())
    }
}

/// Uses the C++ runtime's own demangler, which is loaded if the program is in C++.
fn demangle(name: &str) -> String {
    type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let demangled = || {
        let demangle = sys::symbol(c"__cxa_demangle").filter(|_| name.starts_with("_Z"))?;
        let name = CString::new(name).ok()?;
        // SAFETY: the function's documented signature. It returns a string from `malloc`, or null.
        unsafe {
            let text = std::mem::transmute::<usize, Demangle>(demangle)(
                name.as_ptr(),
                null_mut(),
                null_mut(),
                &mut 0,
            );
            let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
            libc::free(text.cast());
            copy
        }
    };
    demangled().unwrap_or_else(|| name.to_owned())
}

/// Names the call that returns to `site`: `ring.c:17`, or `main (ring+0x11a4)` if the program was
/// compiled without `-g`.
pub fn describe(site: usize) -> String {
    let places = places(site.saturating_sub(1));
    let place = places.iter().find(|place| !place.in_header).unwrap_or(&places[0]);
    place.line.clone().unwrap_or_else(|| place.in_full())
}

/// The function and the position of the call that returns to `site`, and of each call that it was
/// inlined into. The outermost is first.
pub fn source_frames(site: usize) -> Vec<(Option<String>, String)> {
    let places = places(site.saturating_sub(1)).into_iter().rev();
    places.map(|place| (place.function, place.line.unwrap_or(place.offset))).collect()
}
