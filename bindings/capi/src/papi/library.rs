//! Starting PAPI, its messages, and what it says of the machine.

use std::ffi::{CStr, c_char, c_int, c_ulong};

use rustc_hash::FxHashMap;

use super::{Fault, Ref, evaluate, perform, write_text};
use crate::caller::Caller;

/// Emulation has no such limit, and real events are multiplexed, but programs size arrays by it.
pub(super) const REGISTERS: c_int = 32;

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_library_init(version: c_int) -> c_int {
    evaluate(|_, state| {
        state.initialized |= version >> 24 >= 5;
        if version >> 24 >= 5 { Ok(version) } else { Err(Fault::Invalid) }
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_is_initialized() -> c_int {
    evaluate(|_, state| Ok(c_int::from(state.initialized) + 4 * c_int::from(state.has_threads)))
}

/// The simulator tells threads apart by itself, so the program's function for that is not needed.
#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_thread_init() -> c_int {
    perform(|_, state| {
        state.has_threads = true;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_shutdown() {
    evaluate(|me, state| {
        (state.initialized, state.sets, state.counters, state.rate) = (false, Vec::new(), None, None);
        state.has_threads = false;
        state.subscribe(me).map(|()| 0)
    });
}

fn describe(code: c_int) -> Option<&'static CStr> {
    let faults = [
        (Fault::Invalid, c"Invalid argument"),
        (Fault::NoEvent, c"Event does not exist, or cannot be counted here"),
        (Fault::Conflict, c"Event conflicts with others in the set"),
        (Fault::NotRunning, c"Event set is not running"),
        (Fault::Running, c"Event set is running"),
        (Fault::NoSet, c"No such event set"),
        (Fault::NotInitialized, c"PAPI_library_init has not been called"),
        (Fault::Unsupported, c"Not supported"),
    ];
    let known = faults.into_iter().find(|&(fault, _)| fault as c_int == code).map(|(_, text)| text);
    known.or((code == 0).then_some(c"No error")).or((-28..0).contains(&code).then_some(c"PAPI error"))
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_strerror(code: c_int) -> *const c_char {
    describe(code).map_or(std::ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_perror(message: Ref<c_char>) {
    evaluate(|_, state| {
        let text = describe(state.last_fault.map_or(0, |fault| fault as c_int)).unwrap_or_default();
        let message = message.text().unwrap_or_default();
        let line =
            format!("{message}{}{}\n", if message.is_empty() { "" } else { ": " }, text.to_string_lossy());
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        Ok(0)
    });
}

/// Exports calls that have nothing to do here, and that ignore their arguments.
macro_rules! constant {
    ($($name:ident => $value:expr),* $(,)?) => {$(
        #[unsafe(no_mangle)]
        pub(super) extern "C" fn $name() -> c_int {
            $value
        }
    )*};
}

constant! {
    PAPI_set_debug => 0,
    PAPI_get_eventset_component => 0,
    PAPI_register_thread => 0,
    PAPI_unregister_thread => 0,
    PAPI_multiplex_init => 0,
    PAPI_get_event_component => 0,
    PAPI_num_components => 1,
    PAPI_num_hwctrs => REGISTERS,
    PAPI_num_cmp_hwctrs => REGISTERS,
    PAPI_num_counters => REGISTERS,
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_thread_id() -> c_ulong {
    let me = Caller::current("PAPI_thread_id");
    me.meters().thread(me.index()).id
}

/// `PAPI_hw_info_t`, with room for the fields that only PAPI's own header has.
#[repr(C)]
pub(super) struct Hardware {
    /// Processors in a node, threads in a core, cores in a socket, sockets, nodes and all processors.
    layout: [c_int; 6],
    vendor: c_int,
    vendor_name: [c_char; 128],
    model: c_int,
    model_name: [c_char; 128],
    revision_and_cpuid: [c_int; 4],
    /// The highest and the lowest.
    megahertz: [c_int; 2],
    /// The caches, of which none is described, and the virtual machine.
    unknown: [c_int; 282],
    /// The clock rate again, under names that older programs use.
    mhz: f32,
    clock_mhz: c_int,
    reserved: [c_int; 8],
}

/// The cores of a rank's host, and their clock in MHz.
pub(super) fn hardware(me: &Caller) -> (c_int, c_int) {
    me.note_host();
    let (platform, host) = (me.rank().job().platform(), me.rank().host());
    (platform.topology.host(host).cores as c_int, (platform.processor(host).frequency / 1e6).round() as c_int)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_get_hardware_info() -> *const Hardware {
    type Descriptions = FxHashMap<(c_int, c_int), Box<Hardware>>;
    let visit = Caller::current("PAPI_get_hardware_info").visit(None);
    let (cores, megahertz) = hardware(visit.caller());
    let describe = || {
        let mut hardware = Box::new(Hardware {
            layout: [cores, 1, cores, 1, 1, cores],
            vendor: 0,
            vendor_name: [0; 128],
            model: 0,
            model_name: [0; 128],
            revision_and_cpuid: [0; 4],
            megahertz: [megahertz; 2],
            unknown: [0; 282],
            mhz: megahertz as f32,
            clock_mhz: megahertz,
            reserved: [0; 8],
        });
        write_text(&mut hardware.vendor_name, "Maquette");
        write_text(&mut hardware.model_name, "Simulated processor");
        hardware
    };
    &raw const **visit.caller().shared::<Descriptions>().entry((cores, megahertz)).or_insert_with(describe)
}
