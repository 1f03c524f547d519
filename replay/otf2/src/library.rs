//! The library's functions, and its errors.

use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Debian's name for it, and the project's own.
const FILE_NAMES: [&str; 2] = ["libopen-trace-format2.so.10", "libotf2.so.10"];

pub(crate) type Handle = *mut c_void;
pub(crate) type Text = *const c_char;
/// A reader's callback, whose true type depends on the function that it is given to.
pub(crate) type Callback = *const ();

/// Whether to write a full buffer out, and then an optional function that we do without.
#[repr(C)]
pub(crate) struct FlushCallbacks(
    pub(crate) extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    pub(crate) usize,
);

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
        /// The OTF2 library, for as long as it is loaded.
        #[allow(non_snake_case, reason = "the library's names")]
        pub struct Library {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            loaded: libloading::Library,
        }

        impl Library {
            fn load(name: &str) -> Result<Library, libloading::Error> {
                // SAFETY: OTF2 has no harmful constructors, and the functions go when it does.
                unsafe {
                    let loaded = libloading::Library::new(name)?;
                    Ok(Library { $($name: *loaded.get(concat!("OTF2_", stringify!($name)).as_bytes())?,)* loaded })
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
    AttributeList_AddSourceCodeLocationRef(Handle, u32, u32) -> i32;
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
    GlobalDefWriter_WriteSourceCodeLocation(Handle, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteRegion(Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteMetricMember(Handle, u32, u32, u32, u8, u8, u8, u8, i64, u32) -> i32;
    GlobalDefWriter_WriteMetricClass(Handle, u32, u8, &u32, u8, u8) -> i32;
    GlobalDefWriter_WriteGroup(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> i32;
    GlobalDefWriter_WriteComm(Handle, u32, u32, u32, u32, u32) -> i32;
    GlobalDefWriter_WriteInterComm(Handle, u32, u32, u32, u32, u32, u32) -> i32;
    Reader_Open(Text) -> Handle;
    Reader_SetSerialCollectiveCallbacks(Handle) -> i32;
    Reader_GetCreator(Handle, &mut *mut c_char) -> i32;
    Reader_SelectLocation(Handle, u64) -> i32;
    Reader_OpenDefFiles(Handle) -> i32;
    Reader_OpenEvtFiles(Handle) -> i32;
    Reader_GetGlobalDefReader(Handle) -> Handle;
    Reader_GetDefReader(Handle, u64) -> Handle;
    Reader_GetEvtReader(Handle, u64) -> Handle;
    GlobalDefReaderCallbacks_New() -> Handle;
    GlobalDefReaderCallbacks_Delete(Handle) -> ();
    EvtReaderCallbacks_New() -> Handle;
    EvtReaderCallbacks_Delete(Handle) -> ();
    Reader_RegisterGlobalDefCallbacks(Handle, Handle, Handle, Handle) -> i32;
    Reader_RegisterEvtCallbacks(Handle, Handle, Handle, Handle) -> i32;
    Reader_ReadAllGlobalDefinitions(Handle, Handle, &mut u64) -> i32;
    Reader_ReadAllLocalDefinitions(Handle, Handle, &mut u64) -> i32;
    Reader_ReadAllLocalEvents(Handle, Handle, &mut u64) -> i32;
    Reader_CloseGlobalDefReader(Handle, Handle) -> i32;
    Reader_CloseDefReader(Handle, Handle) -> i32;
    Reader_CloseEvtReader(Handle, Handle) -> i32;
    Reader_Close(Handle) -> i32;
}

/// Calls one of the functions above.
macro_rules! invoke {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see the crate's note.
        unsafe { ($library.$name)($($argument),*) }
    };
}
pub(crate) use invoke;

impl Library {
    /// Loads it, or says what to install.
    pub fn open() -> io::Result<Library> {
        let library = FILE_NAMES.into_iter().find_map(|name| Library::load(name).ok()).ok_or_else(|| {
            io::Error::other("OTF2 3 is not installed. Install it (on Debian, libopen-trace-format2-dev)")
        })?;
        FIRST_ERROR.store(0, Relaxed);
        invoke!(library, Error_RegisterCallback(note_error, null_mut()));
        Ok(library)
    }

    /// Puts a callback in a reader's table, through the function that is named `setter`.
    pub(crate) fn set_callback(&self, setter: &str, table: Handle, callback: Callback) -> io::Result<i32> {
        // SAFETY: all setters have this signature, and the caller's callback suits this one.
        unsafe {
            let set = self.loaded.get::<unsafe extern "C" fn(Handle, Callback) -> i32>(setter.as_bytes());
            Ok(set.map_err(io::Error::other)?(table, callback))
        }
    }

    pub(crate) fn describe(&self, code: i32) -> String {
        let text = invoke!(self, Error_GetDescription(code));
        // SAFETY: it is a static string for any code.
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }

    /// Fails if anything has failed since the library was opened, or if `code` is an error's.
    #[inline]
    pub(crate) fn check(&self, code: i32) -> io::Result<()> {
        match Some(FIRST_ERROR.load(Relaxed)).filter(|&first| first != 0).unwrap_or(code) {
            0 => Ok(()),
            code => Err(io::Error::other(self.describe(code))),
        }
    }
}
