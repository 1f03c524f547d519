//! Confines a child, and all that it starts, so that its inputs are known and its outputs are its own.
//!
//! A filter in the kernel stops the child at each system call that names a file, whichever library or
//! program makes it. The parent notes what is looked at, and points the call at a private copy of what
//! is changed. All other calls run at full speed. It needs no privilege, and is no defence against malice.

mod call;
mod kernel;
mod listing;
mod resolve;
mod view;
mod x86_64;

use std::collections::HashMap;
use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use self::call::{Request, Verdict};
use self::kernel::Stopped;
use self::listing::Listing;
use self::view::View;
pub use self::view::{Sight, Sights};
use self::x86_64::{CALLS, Registers};

/// The name by which a child knows that its parent is waiting to confine it.
pub(crate) const NAME: &str = "maquette-confined";

/// Confines this process, if that is how it was started. Call it first of all.
pub fn submit_if_asked() -> io::Result<()> {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        kernel::submit_to_parent()
    } else {
        Ok(())
    }
}

/// What is left to do when a thread's call ends.
enum Sequel {
    /// A call leaves its arguments' registers as they were.
    Restore([u64; 6]),
    /// Put the program's listing in place of the kernel's.
    List,
}

#[derive(Default)]
struct Thread {
    sequel: Option<Sequel>,
    /// By descriptor.
    listings: HashMap<u64, Listing>,
}

/// The parent's side of one confined child.
pub struct Confinement {
    view: View,
    /// None of these has been reaped.
    threads: HashMap<Pid, Thread>,
    is_over: bool,
}

fn memory(thread: Stopped) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{}/mem", thread.0.as_raw_pid()))
}

impl Confinement {
    /// The child's files go in the empty folder `private`. Files below the `exempt` paths stay shared, and
    /// are not noted. No path may hold a link.
    pub fn new(private: &Path, exempt: Vec<PathBuf>) -> io::Result<Confinement> {
        let view = View::new(std::env::current_dir()?, private, exempt)?;
        Ok(Confinement { view, threads: HashMap::new(), is_over: false })
    }

    /// Gives what the child saw, and the folders that hold its files from the working directory and from
    /// elsewhere, if it left any.
    pub fn finish(self) -> (Sights, [Option<PathBuf>; 2]) {
        self.view.finish()
    }

    /// Hears that a thread has ended. Nothing outlives the child itself.
    pub(crate) fn ended(&mut self, thread: Pid, is_child: bool) {
        self.threads.remove(&thread);
        if is_child {
            self.is_over = true;
            self.threads.keys().for_each(|&other| _ = kill_process(other, Signal::KILL));
        }
    }

    /// Deals with a thread that has stopped with this status, and lets it go on.
    pub(crate) fn stopped(&mut self, thread: Pid, status: c_int) -> io::Result<()> {
        if self.is_over {
            return Ok(kill_process(thread, Signal::KILL)?);
        }
        match self.serve(Stopped(thread), libc::WSTOPSIG(status), status >> 16) {
            // It was killed meanwhile.
            Err(_) if Stopped(thread).registers().is_err() => Ok(()),
            served => served,
        }
    }

    fn serve(&mut self, thread: Stopped, signal: c_int, event: c_int) -> io::Result<()> {
        if self.threads.is_empty() {
            thread.adopt()?;
        }
        let sequel = self.threads.entry(thread.0).or_default().sequel.take();
        match (event, sequel) {
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                if let Some(sequel) = self.begin_call(thread)? {
                    self.threads.entry(thread.0).or_default().sequel = Some(sequel);
                    return thread.finish_call();
                }
            }
            (libc::PTRACE_EVENT_EXEC, _) => {
                thread.former_self()?.filter(|&it| it != thread.0).and_then(|it| self.threads.remove(&it));
                // For a script, this is its interpreter.
                if let Ok(program) = fs::read_link(format!("/proc/{}/exe", thread.0.as_raw_pid())) {
                    self.view.look(&program, Sight::Contents);
                }
            }
            (0, Some(sequel)) if signal == libc::SIGTRAP | 0x80 => self.end_call(thread, sequel)?,
            // Each new thread begins with `SIGSTOP`.
            (0, _) if signal != libc::SIGSTOP => return thread.resume(signal),
            _ => {}
        }
        thread.resume(0)
    }

    fn begin_call(&mut self, thread: Stopped) -> io::Result<Option<Sequel>> {
        let mut registers = thread.registers()?;
        let call = CALLS.iter().find(|call| call.0 == registers.call());
        let (Some(&(_, call)), Ok(memory), false) = (call, memory(thread), thread.is_in_foreign_call()?)
        else {
            self.view.sights.unseen = Some("starts a program whose calls cannot be followed".into());
            return Ok(None);
        };
        let arguments = registers.arguments();
        let result = match (Request { view: &mut self.view, thread: thread.0, memory: &memory, arguments })
            .judge(call)
        {
            Ok(Verdict::Make(paths)) if paths.is_empty() => return Ok(None),
            Ok(Verdict::Make(paths)) => {
                replace_paths(&mut registers, &memory, &paths)?;
                return thread.set_registers(&registers).map(|()| Some(Sequel::Restore(arguments)));
            }
            Ok(Verdict::List(folder)) => return self.begin_listing(thread, arguments[0], &folder),
            Ok(Verdict::Done) => Ok(0),
            Err(error) => Err(error.raw_os_error().unwrap_or(libc::EIO)),
        };
        registers.cancel();
        registers.set_result(result);
        thread.set_registers(&registers).map(|()| None)
    }

    /// The kernel makes the call in any case, so that the descriptor's position tells a new listing.
    fn begin_listing(
        &mut self,
        thread: Stopped,
        descriptor: u64,
        folder: &Path,
    ) -> io::Result<Option<Sequel>> {
        let state =
            fs::read_to_string(format!("/proc/{}/fdinfo/{}", thread.0.as_raw_pid(), descriptor as c_int))?;
        let listings = &mut self.threads.entry(thread.0).or_default().listings;
        if state.starts_with("pos:\t0\n") {
            listings.remove(&descriptor);
            self.view.look(folder, Sight::Contents);
            if !self.view.is_plain(folder) {
                let listing = self.view.list(folder).and_then(|entries| Listing::of(folder, &entries));
                listings.extend(listing.map(|listing| (descriptor, listing)));
            }
        }
        Ok(listings.contains_key(&descriptor).then_some(Sequel::List))
    }

    fn end_call(&mut self, thread: Stopped, sequel: Sequel) -> io::Result<()> {
        let mut registers = thread.registers()?;
        let [descriptor, buffer, room, ..] = registers.arguments();
        match (sequel, self.threads.entry(thread.0).or_default().listings.get_mut(&descriptor)) {
            (Sequel::Restore(arguments), _) => registers.set_arguments(arguments),
            (Sequel::List, Some(listing)) if !registers.has_failed() => {
                let bytes = listing.next(room as u32 as usize);
                let written = memory(thread)?.write_all_at(&bytes, buffer);
                registers.set_result(written.map(|()| bytes.len()).or(Err(libc::EFAULT)));
            }
            (Sequel::List, _) => {}
        }
        thread.set_registers(&registers)
    }
}

/// Puts paths on a thread's stack, and points its arguments at them.
fn replace_paths(registers: &mut Registers, memory: &File, paths: &[(usize, PathBuf)]) -> io::Result<()> {
    let (mut arguments, mut address) = (registers.arguments(), registers.free_stack());
    for (index, path) in paths {
        let bytes = [path.as_os_str().as_encoded_bytes(), b"\0"].concat();
        address = address.wrapping_sub(bytes.len() as u64);
        memory.write_all_at(&bytes, address)?;
        arguments[*index] = address;
    }
    registers.set_arguments(arguments);
    Ok(())
}
