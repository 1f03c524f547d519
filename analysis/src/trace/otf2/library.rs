//! The writing half of OTF2 3.x, loaded when it is needed, so that nothing else depends on it.
//!
//! Every `unsafe` call here passes handles that the library made and that are still open, to a
//! function with the signature that its headers give.

#![allow(unsafe_code, reason = "OTF2 is a C library")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The file names of the OTF2 library: Debian's, and the project's own.
pub const OTF2_LIBRARIES: [&str; 2] = ["libopen-trace-format2.so.10", "libotf2.so.10"];
pub(super) const UNDEFINED: u32 = u32::MAX;
const SMALLEST_CHUNK: u64 = 256 << 10;
const LARGEST_CHUNK: u64 = 16 << 20;
const TYPE_UINT64: u8 = 4;
const TYPE_DOUBLE: u8 = 10;

type Handle = *mut c_void;
type Text = *const c_char;

/// Whether to write a full buffer out, and then an optional function that we do without.
#[repr(C)]
struct FlushCallbacks(extern "C" fn(Handle, u8, u64, Handle, bool) -> u8, usize);

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    1
}

static FLUSH: FlushCallbacks = FlushCallbacks(always_flush, 0);

/// The code of the first error. The library would print a line for each caller that it passes through,
/// and return the vaguest, or none at all from some failures to write.
static FIRST_ERROR: AtomicI32 = AtomicI32::new(0);

type ErrorCallback = extern "C" fn(Handle, Text, u64, Text, i32, Text, Handle) -> i32;

/// Warnings have negative codes.
extern "C" fn note_error(_: Handle, _: Text, _: u64, _: Text, code: i32, _: Text, _: Handle) -> i32 {
    let _ = FIRST_ERROR.compare_exchange(0, code.max(0), Relaxed, Relaxed);
    code
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, reason = "the library's names")]
        pub(super) struct Library {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn load(name: &str) -> Result<Library, libloading::Error> {
                // SAFETY: OTF2 has no harmful constructors, and the functions go when it does.
                unsafe {
                    let loaded = libloading::Library::new(name)?;
                    Ok(Library { $($name: *loaded.get(concat!("OTF2_", stringify!($name)).as_bytes())?,)* _loaded: loaded })
                }
            }
        }
    };
}

functions! {
    Error_GetDescription(i32) -> Text;
    Error_RegisterCallback(ErrorCallback, Handle) -> Handle;
    Archive_Open(Text, Text, u8, u64, u64, u8, u8) -> Handle;
    Archive_SetFlushCallbacks(Handle, &'static FlushCallbacks, Handle) -> i32;
    Archive_SetSerialCollectiveCallbacks(Handle) -> i32;
    Archive_SetCreator(Handle, Text) -> i32;
    Archive_OpenEvtFiles(Handle) -> i32;
    Archive_OpenDefFiles(Handle) -> i32;
    Archive_GetEvtWriter(Handle, u64) -> Handle;
    Archive_GetDefWriter(Handle, u64) -> Handle;
    Archive_GetGlobalDefWriter(Handle) -> Handle;
    Archive_CloseEvtWriter(Handle, Handle) -> i32;
    Archive_CloseDefWriter(Handle, Handle) -> i32;
    Archive_CloseEvtFiles(Handle) -> i32;
    Archive_CloseDefFiles(Handle) -> i32;
    Archive_Close(Handle) -> i32;
    AttributeList_New() -> Handle;
    AttributeList_AddUint64(Handle, u32, u64) -> i32;
    AttributeList_Delete(Handle) -> i32;
    EvtWriter_GetNumberOfEvents(Handle, &mut u64) -> i32;
    EvtWriter_Enter(Handle, Handle, u64, u32) -> i32;
    EvtWriter_Leave(Handle, Handle, u64, u32) -> i32;
    EvtWriter_MpiSend(Handle, Handle, u64, u32, u32, u32, u64) -> i32;
    EvtWriter_MpiRecv(Handle, Handle, u64, u32, u32, u32, u64) -> i32;
    EvtWriter_MpiIsend(Handle, Handle, u64, u32, u32, u32, u64, u64) -> i32;
    EvtWriter_MpiIrecv(Handle, Handle, u64, u32, u32, u32, u64, u64) -> i32;
    EvtWriter_MpiIrecvRequest(Handle, Handle, u64, u64) -> i32;
    EvtWriter_MpiIsendComplete(Handle, Handle, u64, u64) -> i32;
    EvtWriter_MpiRequestCancelled(Handle, Handle, u64, u64) -> i32;
    EvtWriter_MpiCollectiveBegin(Handle, Handle, u64) -> i32;
    EvtWriter_MpiCollectiveEnd(Handle, Handle, u64, u8, u32, u32, u64, u64) -> i32;
    EvtWriter_Metric(Handle, Handle, u64, u32, u8, &u8, &f64) -> i32;
    GlobalDefWriter_WriteClockProperties(Handle, u64, u64, u64, u64) -> i32;
    GlobalDefWriter_WriteString(Handle, u32, Text) -> i32;
    GlobalDefWriter_WriteAttribute(Handle, u32, u32, u32, u8) -> i32;
    GlobalDefWriter_WriteSystemTreeNode(Handle, u32, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteLocationGroup(Handle, u32, u32, u8, u32, u32) -> i32;
    GlobalDefWriter_WriteLocation(Handle, u64, u32, u8, u64, u32) -> i32;
    GlobalDefWriter_WriteRegion(Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteMetricMember(Handle, u32, u32, u32, u8, u8, u8, u8, i64, u32) -> i32;
    GlobalDefWriter_WriteMetricClass(Handle, u32, u8, &u32, u8, u8) -> i32;
    GlobalDefWriter_WriteGroup(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> i32;
    GlobalDefWriter_WriteComm(Handle, u32, u32, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteInterComm(Handle, u32, u32, u32, u32, u32, u32) -> i32;
}

/// Calls a function that returns an error code.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see the module's note.
        $library.check(unsafe { ($library.$name)($($argument),*) })
    };
}

/// Calls a function that returns a handle.
macro_rules! make {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see the module's note.
        Some(unsafe { ($library.$name)($($argument),*) })
            .filter(|handle| !handle.is_null())
            .ok_or_else(|| {
                let vague = io::Error::other(concat!("OTF2_", stringify!($name), " failed"));
                $library.check(0).err().unwrap_or(vague)
            })
    };
}

impl Library {
    pub(super) fn open() -> io::Result<Library> {
        OTF2_LIBRARIES.into_iter().find_map(|name| Library::load(name).ok()).ok_or_else(|| {
            io::Error::other(
                "OTF2 3 is not installed. Install it (on Debian, libopen-trace-format2-dev), or use --perfetto",
            )
        })
    }

    #[inline]
    fn check(&self, code: i32) -> io::Result<()> {
        let code = Some(FIRST_ERROR.load(Relaxed)).filter(|&first| first != 0).unwrap_or(code);
        match code {
            0 => Ok(()),
            // SAFETY: it returns a static string for any code.
            _ => Err(io::Error::other(
                unsafe { CStr::from_ptr((self.Error_GetDescription)(code)) }.to_string_lossy(),
            )),
        }
    }
}

/// An archive being written.
pub(super) struct Archive<'a> {
    library: &'a Library,
    handle: Handle,
    /// The library empties it after each record.
    attributes: Handle,
}

impl<'a> Archive<'a> {
    pub(super) fn create(library: &'a Library, folder: &Path, ranks: usize) -> io::Result<Self> {
        FIRST_ERROR.store(0, Relaxed);
        // SAFETY: see the module's note.
        unsafe { (library.Error_RegisterCallback)(note_error, null_mut()) };
        let (write, posix, uncompressed) = (0, 1, 1);
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        // The list of all ranks must fit in one chunk.
        let chunk = (ranks as u64 * 10).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        let handle = make!(
            library,
            Archive_Open(
                folder.as_ptr(),
                c"traces".as_ptr(),
                write,
                SMALLEST_CHUNK,
                chunk,
                posix,
                uncompressed
            )
        )?;
        call!(library, Archive_SetFlushCallbacks(handle, &FLUSH, null_mut()))?;
        call!(library, Archive_SetSerialCollectiveCallbacks(handle))?;
        call!(library, Archive_SetCreator(handle, c"Maquette".as_ptr()))?;
        call!(library, Archive_OpenEvtFiles(handle))?;
        call!(library, Archive_OpenDefFiles(handle))?;
        Ok(Archive { library, handle, attributes: make!(library, AttributeList_New())? })
    }

    /// Begins a location's records. Readers expect a file of its own definitions too, though it has none.
    pub(super) fn events(&'a self, location: u64) -> io::Result<Events<'a>> {
        let definitions = make!(self.library, Archive_GetDefWriter(self.handle, location))?;
        call!(self.library, Archive_CloseDefWriter(self.handle, definitions))?;
        Ok(Events {
            archive: self,
            writer: make!(self.library, Archive_GetEvtWriter(self.handle, location))?,
        })
    }

    pub(super) fn definitions(&self) -> io::Result<Definer<'_>> {
        call!(self.library, Archive_CloseEvtFiles(self.handle))?;
        call!(self.library, Archive_CloseDefFiles(self.handle))?;
        Ok(Definer {
            library: self.library,
            writer: make!(self.library, Archive_GetGlobalDefWriter(self.handle))?,
        })
    }

    pub(super) fn close(self) -> io::Result<()> {
        call!(self.library, AttributeList_Delete(self.attributes))?;
        call!(self.library, Archive_Close(self.handle))
    }
}

/// One location's records.
pub(super) struct Events<'a> {
    archive: &'a Archive<'a>,
    writer: Handle,
}

/// Writes a record without attributes.
macro_rules! record {
    ($events:expr, $name:ident($($argument:expr),*)) => {
        call!($events.archive.library, $name($events.writer, null_mut(), $($argument),*))
    };
}

impl Events<'_> {
    /// A task's phase has its number and its parent's.
    pub(super) fn enter(&self, time: u64, region: u32, phase: Option<[u64; 2]>) -> io::Result<()> {
        let Some(numbers) = phase else { return record!(self, EvtWriter_Enter(time, region)) };
        let Archive { library, attributes, .. } = *self.archive;
        for (attribute, number) in (0..).zip(numbers) {
            call!(library, AttributeList_AddUint64(attributes, attribute, number))?;
        }
        call!(library, EvtWriter_Enter(self.writer, attributes, time, region))
    }

    pub(super) fn leave(&self, time: u64, region: u32) -> io::Result<()> {
        record!(self, EvtWriter_Leave(time, region))
    }

    pub(super) fn message(
        &self,
        sent: bool,
        time: u64,
        envelope: (u32, u32, u32, u64),
        request: Option<u64>,
    ) -> io::Result<()> {
        let (peer, comm, tag, bytes) = envelope;
        match (sent, request) {
            (true, None) => record!(self, EvtWriter_MpiSend(time, peer, comm, tag, bytes)),
            (false, None) => record!(self, EvtWriter_MpiRecv(time, peer, comm, tag, bytes)),
            (true, Some(request)) => record!(self, EvtWriter_MpiIsend(time, peer, comm, tag, bytes, request)),
            (false, Some(request)) => {
                record!(self, EvtWriter_MpiIrecv(time, peer, comm, tag, bytes, request))
            }
        }
    }

    pub(super) fn post(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiIrecvRequest(time, request))
    }

    pub(super) fn complete(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiIsendComplete(time, request))
    }

    pub(super) fn cancel(&self, time: u64, request: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiRequestCancelled(time, request))
    }

    pub(super) fn join(&self, time: u64) -> io::Result<()> {
        record!(self, EvtWriter_MpiCollectiveBegin(time))
    }

    pub(super) fn part(
        &self,
        time: u64,
        operation: u8,
        comm: u32,
        root: u32,
        [sent, received]: [u64; 2],
    ) -> io::Result<()> {
        record!(self, EvtWriter_MpiCollectiveEnd(time, operation, comm, root, sent, received))
    }

    pub(super) fn metric(&self, time: u64, metric: u32, value: f64) -> io::Result<()> {
        record!(self, EvtWriter_Metric(time, metric, 1, &TYPE_DOUBLE, &value))
    }

    /// Gives the number of records.
    pub(super) fn close(self) -> io::Result<u64> {
        let (library, mut count) = (self.archive.library, 0);
        call!(library, EvtWriter_GetNumberOfEvents(self.writer, &mut count))?;
        call!(library, Archive_CloseEvtWriter(self.archive.handle, self.writer)).map(|()| count)
    }
}

/// The global definitions. Names are numbers of strings.
pub(super) struct Definer<'a> {
    library: &'a Library,
    writer: Handle,
}

macro_rules! define {
    ($definer:expr, $name:ident($($argument:expr),*)) => {
        call!($definer.library, $name($definer.writer, $($argument),*))
    };
}

impl Definer<'_> {
    pub(super) fn clock(&self, length: u64) -> io::Result<()> {
        let (ticks_a_second, no_date) = (1_000_000_000_000, u64::MAX);
        define!(self, GlobalDefWriter_WriteClockProperties(ticks_a_second, 0, length, no_date))
    }

    /// A string must fit in a chunk, so an absurdly long one is cut.
    pub(super) fn string(&self, number: u32, text: &str) -> io::Result<()> {
        let text = CString::new(text[..text.floor_char_boundary(1 << 16)].replace('\0', " "))?;
        define!(self, GlobalDefWriter_WriteString(number, text.as_ptr()))
    }

    pub(super) fn attribute(&self, number: u32, name: u32, description: u32) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteAttribute(number, name, description, TYPE_UINT64))
    }

    pub(super) fn node(&self, number: u32, name: u32, class: u32, parent: u32) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteSystemTreeNode(number, name, class, parent))
    }

    pub(super) fn process(&self, number: u32, name: u32, node: u32) -> io::Result<()> {
        let process = 1;
        define!(self, GlobalDefWriter_WriteLocationGroup(number, name, process, node, UNDEFINED))
    }

    pub(super) fn location(
        &self,
        number: u64,
        name: u32,
        is_thread: bool,
        records: u64,
        process: u32,
    ) -> io::Result<()> {
        let (thread, metric) = (1, 3);
        let kind = if is_thread { thread } else { metric };
        define!(self, GlobalDefWriter_WriteLocation(number, name, kind, records, process))
    }

    pub(super) fn region(
        &self,
        number: u32,
        name: u32,
        blank: u32,
        (role, paradigm): (u8, u8),
    ) -> io::Result<()> {
        define!(self, GlobalDefWriter_WriteRegion(number, name, name, blank, role, paradigm, 0, blank, 0, 0))
    }

    pub(super) fn metric(&self, number: u32, name: u32, blank: u32, accumulates: bool) -> io::Result<()> {
        let (other, since_start, at_a_point, decimal, asynchronous, on_a_processor) = (0, 0, 0x11, 1, 2, 2);
        let mode = if accumulates { since_start } else { at_a_point };
        define!(
            self,
            GlobalDefWriter_WriteMetricMember(
                number,
                name,
                blank,
                other,
                mode,
                TYPE_DOUBLE,
                decimal,
                0,
                blank
            )
        )?;
        define!(self, GlobalDefWriter_WriteMetricClass(number, 1, &number, asynchronous, on_a_processor))
    }

    pub(super) fn group(
        &self,
        number: u32,
        name: u32,
        kind: u8,
        paradigm: u8,
        members: &[u64],
    ) -> io::Result<()> {
        define!(
            self,
            GlobalDefWriter_WriteGroup(
                number,
                name,
                kind,
                paradigm,
                0,
                members.len() as u32,
                members.as_ptr()
            )
        )
    }

    pub(super) fn comm(&self, number: u32, name: u32, group: u32, remote: Option<u32>) -> io::Result<()> {
        match remote {
            None => define!(self, GlobalDefWriter_WriteComm(number, name, group, UNDEFINED, 0)),
            Some(remote) => {
                define!(self, GlobalDefWriter_WriteInterComm(number, name, group, remote, UNDEFINED, 0))
            }
        }
    }
}
