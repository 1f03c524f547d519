//! Opens the embedded bridge to PAPI, and makes its operations safe.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::OnceLock;

use super::find::{Installed, find};
use super::table::{Table, Visitor};

const BRIDGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bridge.so"));
const ABSENT: &str = include_str!(concat!(env!("OUT_DIR"), "/absent.txt"));

/// Real PAPI, ready for the calling thread. Errors are reasons, worded for the user.
#[derive(Clone, Copy)]
pub(crate) struct Papi(pub(super) &'static Table);

impl Papi {
    /// What to do when [`Papi::open`] fails.
    pub(crate) const REMEDY: &str = if BRIDGE.is_empty() {
        "for real events, use a release of Maquette, or install the packages libpapi-dev and libclang-dev \
         and build it again"
    } else {
        "for real events, install PAPI (the package libpapi-dev, or conda-forge's papi), or name its folder \
         in PAPI_PREFIX"
    };

    pub(crate) fn open() -> Result<Papi, String> {
        let (table, _) = loaded().as_ref()?;
        (table.enter_thread)();
        Ok(Papi(table))
    }

    /// The version of the PAPI that [`Papi::open`] finds.
    pub(crate) fn version() -> Option<String> {
        loaded().as_ref().ok().map(|(_, it)| format!("{}.{}", it.version.0, it.version.1))
    }

    fn check(self, code: c_int) -> Result<c_int, String> {
        if code >= 0 {
            return Ok(code);
        }
        // SAFETY: the bridge returns null or a static C string.
        Err(format!("PAPI says \"{}\"", unsafe { text((self.0.error_text)(code)) }))
    }

    /// The component that knows an event by this name. Knowing it does not prove that it counts.
    pub(crate) fn component(self, name: &str) -> Result<c_int, String> {
        // SAFETY: the name is a C string.
        self.check(unsafe { (self.0.component)(c_name(name)?.as_ptr()) })
    }

    /// A stopped event set of one component's events.
    pub(super) fn event_set(
        self,
        component: c_int,
        names: &[&str],
        multiplex: bool,
    ) -> Result<Handle, String> {
        let id = self.check((self.0.create)(component, multiplex))?;
        let handle = Handle { papi: self, id, len: names.len() };
        for name in names {
            // SAFETY: the name is a C string.
            self.check(unsafe { (self.0.add)(id, c_name(name)?.as_ptr()) })?;
        }
        Ok(handle)
    }

    /// The name and description of each event that PAPI knows.
    pub(crate) fn events(self) -> Vec<(String, String)> {
        collect(self.0.events)
    }

    /// The name of each disabled component, with the reason.
    pub(crate) fn disabled_components(self) -> Vec<(String, String)> {
        collect(self.0.disabled_components)
    }
}

/// One of PAPI's event sets.
pub(super) struct Handle {
    papi: Papi,
    id: c_int,
    len: usize,
}

impl Handle {
    pub(super) fn start(&self) -> Result<(), String> {
        self.papi.check((self.papi.0.start)(self.id)).map(drop)
    }

    /// Does nothing to a stopped set.
    pub(super) fn stop(&self) {
        (self.papi.0.stop)(self.id);
    }

    pub(super) fn reset(&self) -> Result<(), String> {
        self.papi.check((self.papi.0.reset)(self.id)).map(drop)
    }

    pub(super) fn read(&self, values: &mut [i64]) -> Result<(), String> {
        assert_eq!(values.len(), self.len);
        // SAFETY: there is room for every event of the set.
        self.papi.check(unsafe { (self.papi.0.read)(self.id, values.as_mut_ptr()) }).map(drop)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop();
        (self.papi.0.destroy)(self.id);
    }
}

fn loaded() -> &'static Result<(&'static Table, Installed), String> {
    static LOADED: OnceLock<Result<(&'static Table, Installed), String>> = OnceLock::new();
    LOADED.get_or_init(load)
}

fn load() -> Result<(&'static Table, Installed), String> {
    if BRIDGE.is_empty() {
        return Err(format!("{ABSENT} when Maquette was built"));
    }
    let papi = find()?;
    let failure =
        |cause: &dyn std::fmt::Display| format!("{} could not be loaded: {cause}", papi.path.display());
    let papi_path =
        CString::new(papi.path.as_os_str().as_encoded_bytes()).map_err(|error| failure(&error))?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"maquette-papi".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(failure(&std::io::Error::last_os_error()));
    }
    // SAFETY: the descriptor is new and ours.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(BRIDGE).map_err(|error| failure(&error))?;
    // A debugger opens this path too, so it must last, and must not say `self`.
    let process = std::fs::canonicalize("/proc/self").map_err(|error| failure(&error))?;
    let path = c_name(&format!("{}/fd/{}", process.display(), file.into_raw_fd()))?;
    // SAFETY: neither library is ever closed. The second is our own, and defines the symbol as this same
    // `Table`. It finds its functions in the first, with which their namespace begins.
    let table = unsafe {
        let checked =
            |it: *mut c_void| if it.is_null() { Err(failure(&text(libc::dlerror()))) } else { Ok(it) };
        let first = checked(libc::dlmopen(libc::LM_ID_NEWLM, papi_path.as_ptr(), libc::RTLD_NOW))?;
        let mut namespace: libc::Lmid_t = 0;
        if libc::dlinfo(first, libc::RTLD_DI_LMID, (&raw mut namespace).cast()) != 0 {
            return Err(failure(&text(libc::dlerror())));
        }
        let bridge = checked(libc::dlmopen(namespace, path.as_ptr(), libc::RTLD_NOW))?;
        &*checked(libc::dlsym(bridge, c"MAQUETTE_PAPI".as_ptr()))?.cast::<Table>()
    };
    let version = c_int::from_be_bytes([papi.version.0, papi.version.1, 0, 0]);
    Papi(table).check((table.init)(version)).map_err(|reason| failure(&reason))?;
    Ok((table, papi))
}

fn c_name(name: &str) -> Result<CString, String> {
    /// PAPI copies names into buffers of 128 bytes and more.
    const LONGEST: usize = 127;
    let name = CString::new(name).ok().filter(|name| name.count_bytes() <= LONGEST);
    name.ok_or_else(|| format!("a name has at most {LONGEST} characters"))
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return "unknown error".into();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().trim().to_owned()
}

fn collect(enumerate: unsafe extern "C" fn(Visitor, *mut c_void)) -> Vec<(String, String)> {
    unsafe extern "C" fn visit(context: *mut c_void, name: *const c_char, about: *const c_char) {
        // SAFETY: the context is the vector below, and the bridge passes C strings.
        unsafe { (*context.cast::<Vec<(String, String)>>()).push((text(name), text(about))) };
    }
    let mut pairs: Vec<(String, String)> = Vec::new();
    // SAFETY: the vector outlives the call.
    unsafe { enumerate(visit, (&raw mut pairs).cast()) };
    pairs
}
