//! Tools written in C and loaded at run time. `include/maquette_tool.h` is their interface.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use maquette_sim_core::{Event, Message, Observer, Place, RegionKind, Time};

use crate::PerWorker;

/// Why a tool cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    /// It is no shared library, or not one with the entry point.
    #[error(
        "cannot load the tool: {0}\n  help: build it with `-shared -fPIC`, and define `maquette_tool_init`"
    )]
    Load(libloading::Error),
    /// It does not want to run.
    #[error("the tool {} refused the run, with status {}", .0.display(), .1)]
    Refused(PathBuf, i32),
}

#[repr(C)]
struct Where {
    picoseconds: u64,
    task: u64,
    locality: u32,
    worker: u32,
}

type Data = *mut c_void;
type Plain = Option<unsafe extern "C" fn(Data, &Where)>;
type Traffic = Option<unsafe extern "C" fn(Data, &Where, u64, u32, c_int, u64)>;

#[repr(C)]
#[derive(Default)]
struct Table {
    data: Data,
    per_worker: c_int,
    new_task: Option<unsafe extern "C" fn(Data, &Where, u64, *const c_char, u32)>,
    rename: Option<unsafe extern "C" fn(Data, &Where, *const c_char)>,
    start: Plain,
    yielded: Option<unsafe extern "C" fn(Data, &Where, c_int)>,
    resume: Plain,
    stop: Plain,
    enter: Option<unsafe extern "C" fn(Data, &Where, *const c_char, c_int)>,
    leave: Plain,
    sample: Option<unsafe extern "C" fn(Data, &Where, *const c_char, f64)>,
    send: Traffic,
    receive: Traffic,
    finalize: Option<unsafe extern "C" fn(Data)>,
}

struct Callbacks {
    table: Table,
    /// The name being passed, with its terminator.
    text: Vec<u8>,
}

impl Observer for Callbacks {
    fn observe(&mut self, time: Time, Place { locality, worker, task, .. }: Place, event: &Event<'_>) {
        let at = &Where { picoseconds: time.since_start().as_picos(), task: task.0, locality, worker };
        let (table, buffer) = (&self.table, &mut self.text);
        let mut text = |name: &str| {
            buffer.clear();
            buffer.extend(name.bytes().chain([0]));
            buffer.as_ptr().cast::<c_char>()
        };
        macro_rules! call {
            ($callback:ident $(, $argument:expr)*) => {
                if let Some(callback) = table.$callback {
                    // SAFETY: the tool set this callback, with the type in the header, and its library is
                    // never unloaded. The pointers outlive the call.
                    unsafe { callback(table.data, at $(, $argument)*) }
                }
            };
        }
        match *event {
            Event::New { child, name, locality } => call!(new_task, child.0, text(name), locality),
            Event::Rename { name } => call!(rename, text(name)),
            Event::Start => call!(start),
            Event::Yield { suspended } => call!(yielded, suspended.into()),
            Event::Resume => call!(resume),
            Event::Stop => call!(stop),
            Event::Enter { name, kind, .. } => {
                let kind = match kind {
                    RegionKind::User => 0,
                    RegionKind::Call => 1,
                    RegionKind::Task => 2,
                };
                call!(enter, text(name), kind);
            }
            Event::Leave => call!(leave),
            Event::Sample { name, value } => call!(sample, text(name), value),
            Event::Send(Message { id, peer, tag, bytes, internal: false, .. }) => {
                call!(send, id, peer, tag, bytes)
            }
            Event::Receive(Message { id, peer, tag, bytes, internal: false, .. }) => {
                call!(receive, id, peer, tag, bytes)
            }
            _ => {}
        }
    }
}

/// A loaded tool.
pub struct Plugin(PerWorker<Callbacks>);

impl Plugin {
    /// Loads a shared library, and calls its `maquette_tool_init`.
    ///
    /// # Safety
    /// The library's code runs in this process, and must follow `maquette_tool.h`.
    pub unsafe fn load(path: &Path) -> Result<Plugin, PluginError> {
        // A bare name would be looked up in the system's folders.
        let path = Path::new(".").join(path);
        let mut table = Table::default();
        // SAFETY: the caller vouches for the library, and the header gives the entry point this type.
        let status = unsafe {
            let library = Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL).map_err(PluginError::Load)?;
            let init = library.get::<unsafe extern "C" fn(&mut Table) -> c_int>(b"maquette_tool_init");
            let init = init.map_err(PluginError::Load)?;
            library.into_raw();
            init(&mut table)
        };
        if status != 0 {
            return Err(PluginError::Refused(path, status));
        }
        Ok(Plugin(PerWorker::new(Callbacks { table, text: Vec::new() })))
    }

    /// Tells the tool that the run is over. It hears nothing more.
    pub fn finalize(&mut self) {
        let table = std::mem::take(&mut self.0.tool.table);
        if let Some(finalize) = table.finalize {
            // SAFETY: as for the other callbacks.
            unsafe { finalize(table.data) }
        }
    }
}

impl Observer for Plugin {
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        if self.0.tool.table.per_worker == 0 {
            self.0.tool.observe(time, place, event);
        } else {
            self.0.observe(time, place, event);
        }
    }
}
