//! What the PAPI bridge offers. Both the bridge and `maquette-counters` compile this file.

use std::ffi::{c_char, c_int, c_void};

/// Receives a name and a text about it, both valid only during the call.
pub(crate) type Visitor =
    unsafe extern "C" fn(context: *mut c_void, name: *const c_char, text: *const c_char);

/// The bridge's operations. A negative result is one of PAPI's error codes.
#[repr(C)]
pub(crate) struct Table {
    /// Starts PAPI, given the version of its header, one byte for each part.
    pub(crate) init: extern "C" fn(version: c_int) -> c_int,
    /// Must be called by each thread before it uses anything but `init`.
    pub(crate) enter_thread: extern "C" fn(),
    /// The static text of an error code, or null.
    pub(crate) error_text: extern "C" fn(code: c_int) -> *const c_char,
    /// The index of the component that knows the named event.
    pub(crate) component: unsafe extern "C" fn(name: *const c_char) -> c_int,
    /// Creates an empty event set on a component.
    pub(crate) create: extern "C" fn(component: c_int, multiplex: bool) -> c_int,
    pub(crate) add: unsafe extern "C" fn(set: c_int, name: *const c_char) -> c_int,
    pub(crate) start: extern "C" fn(set: c_int) -> c_int,
    pub(crate) stop: extern "C" fn(set: c_int) -> c_int,
    pub(crate) reset: extern "C" fn(set: c_int) -> c_int,
    /// Writes one value for each event of the set.
    pub(crate) read: unsafe extern "C" fn(set: c_int, values: *mut i64) -> c_int,
    pub(crate) destroy: extern "C" fn(set: c_int),
    /// Visits the name and description of every preset and native event.
    pub(crate) events: unsafe extern "C" fn(Visitor, context: *mut c_void),
    /// Visits the name of every disabled component, with the reason.
    pub(crate) disabled_components: unsafe extern "C" fn(Visitor, context: *mut c_void),
}
