//! Translates one call's arguments from Fortran to C and back.

use std::ffi::CStr;
use std::slice;

use maquette_capi::constants::{MPI_MAX_LIBRARY_VERSION_STRING, MPI_UNDEFINED};
use maquette_capi::{preset_call_site, refuse_buffer};

use crate::callback::{Callback, Callbacks};
use crate::plain::Plain;
use crate::section::{Descriptor, Remedy, Standin};
use crate::x86_64::{Arguments, Returned};
use crate::{procedures, special};

/// No MPI function has more parameters than `MPI_Rget_accumulate`.
pub(crate) const MOST: usize = 13;
/// Not text, so a buffer that still starts with it was not written.
const UNWRITTEN: [u8; 2] = [0xff, 0];
/// No MPI function writes a longer string than `MPI_Get_library_version`.
const LONGEST_STRING: usize = MPI_MAX_LIBRARY_VERSION_STRING as usize;

/// How Fortran's argument becomes one parameter of a C function. Fortran passes addresses.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// Fortran has no such argument, and C takes a null pointer.
    Absent,
    /// C takes the address too.
    Address,
    /// C takes the value of a default `INTEGER` or `LOGICAL`.
    Int,
    /// C takes the value of an eight-byte integer.
    Long,
    /// C reads and writes eight bytes where Fortran has four.
    Widened,
    /// The same for an input array, whose length is parameter `count`.
    WidenedArray { count: usize },
    /// C writes an address that Fortran has no room for.
    Discarded,
    /// A choice buffer, which may be `MPI_BOTTOM` or `MPI_IN_PLACE`.
    Buffer,
    /// The same, with a descriptor.
    Section(Remedy),
    /// One or more statuses, which may be ignored.
    Status,
    /// Weights, which may be `MPI_UNWEIGHTED` or `MPI_WEIGHTS_EMPTY`.
    Weights,
    /// A position, which Fortran counts from one.
    Index,
    /// As many of them as parameter `count` returns.
    Indices { count: usize },
    /// A string padded with blanks.
    String { keeps_indent: bool },
    /// A string to pad with blanks.
    StringOut,
    /// The room for a string and then its length, in which C counts the terminator.
    StringLength,
    /// A procedure that needs translation of its own.
    Callback(Callback),
    /// The state for the callbacks before it.
    State { narrow: bool },
    /// A conversion function, which may be `MPI_CONVERSION_FN_NULL`.
    Conversion,
}

/// A Fortran procedure.
pub(crate) struct Binding {
    /// The C function's name in the profiling interface.
    pub(crate) name: &'static CStr,
    /// One for each of the C function's parameters.
    roles: &'static [Role],
    /// Whether `ierror` follows them.
    ierror: bool,
    /// Set if no argument needs more than a load or a comparison, as in all the frequent calls.
    plain: Option<Plain>,
}

/// What must live until the C function returns. Few calls need any.
enum Temporary {
    String(#[expect(dead_code, reason = "C reads it")] Vec<u8>),
    Array(#[expect(dead_code, reason = "C reads it")] Vec<isize>),
    StringOut { written: Vec<u8>, address: usize, length: usize },
    Standin(Standin),
}

/// Reads a Fortran integer.
///
/// # Safety
/// `address` must hold one: of four bytes if `narrow`, else of eight.
pub(crate) unsafe fn integer(address: usize, narrow: bool) -> isize {
    // SAFETY: promised by the caller. Members of common blocks may be misaligned.
    unsafe {
        if narrow {
            (address as *const i32).read_unaligned() as isize
        } else {
            (address as *const isize).read_unaligned()
        }
    }
}

/// Writes a Fortran integer.
///
/// # Safety
/// As for [`integer`].
pub(crate) unsafe fn store(address: usize, narrow: bool, value: isize) {
    // SAFETY: promised by the caller.
    unsafe {
        if narrow {
            (address as *mut i32).write_unaligned(value as i32)
        } else {
            (address as *mut isize).write_unaligned(value)
        }
    }
}

/// The state of a call between its two translations.
struct Translation {
    /// Fortran's argument for each of C's parameters.
    given: [usize; MOST],
    /// What C gets.
    passed: [usize; MOST],
    /// Where C writes what Fortran cannot take as it is.
    slots: [isize; MOST],
    temporaries: Vec<Temporary>,
}

impl Binding {
    pub(crate) const fn new(name: &'static CStr, roles: &'static [Role], ierror: bool) -> Self {
        Binding { name, roles, ierror, plain: Plain::of(roles) }
    }

    /// Calls the C function at `target`.
    ///
    /// # Safety
    /// `target` must be the function that `self` names, and `arguments` must fit the roles.
    #[inline]
    pub(crate) unsafe fn call(&self, target: usize, arguments: Arguments) -> Returned {
        // SAFETY: promised by the caller.
        unsafe {
            if let Some(plain) = self.plain {
                let count = self.roles.len();
                let mut words =
                    std::array::from_fn(|at| if at < count.max(6) { arguments.get(at) } else { 0 });
                if plain.translate(&mut words) {
                    let ierror = if self.ierror { arguments.get(count) } else { 0 };
                    preset_call_site(arguments.site());
                    return report(invoke(target, words), ierror);
                }
            }
            self.call_slowly(target, arguments)
        }
    }

    /// # Safety
    /// As for [`Self::call`].
    #[inline(never)]
    unsafe fn call_slowly(&self, target: usize, arguments: Arguments) -> Returned {
        let mut call =
            Translation { given: [0; MOST], passed: [0; MOST], slots: [0; MOST], temporaries: Vec::new() };
        let mut taken = 0;
        // Strings' lengths follow the other arguments. No call has a string after a buffer, which may be one too.
        let mut next = || {
            taken += 1;
            // SAFETY: the roles say how many arguments there are.
            unsafe { arguments.get(taken - 1) }
        };
        for (given, _) in
            call.given.iter_mut().zip(self.roles).filter(|(_, role)| !matches!(role, Role::Absent))
        {
            *given = next();
        }
        let ierror = if self.ierror { next() } else { 0 };
        // SAFETY: the arguments fit the roles, and `call` stays where it is.
        let translated = unsafe { call.before(self.roles, next) };
        preset_call_site(arguments.site());
        let returned = match translated {
            // SAFETY: these are the function's arguments.
            Ok(()) => unsafe { invoke(target, call.passed) },
            Err(reason) => {
                let name = &self.name.to_str().expect("names are ASCII")["P".len()..];
                Returned { integer: refuse_buffer(name, reason) as usize, real: 0.0 }
            }
        };
        // SAFETY: as for `before`; `ierror` is an integer unless it was left out.
        unsafe {
            call.after(self.roles);
            report(returned, ierror)
        }
    }
}

/// # Safety
/// `ierror` must be the address of an integer, or zero if it was left out.
unsafe fn report(returned: Returned, ierror: usize) -> Returned {
    if ierror != 0 {
        // SAFETY: promised by the caller.
        unsafe { store(ierror, true, returned.integer as isize) };
    }
    returned
}

/// Calls a C function of MPI. Its parameters are all integers or addresses, and a function ignores
/// arguments beyond its own, so one type serves for all.
///
/// # Safety
/// The first of `arguments` must be those of the function at `target`.
#[inline]
pub(crate) unsafe fn invoke(target: usize, arguments: [usize; MOST]) -> Returned {
    type W = usize;
    type Any = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> Returned;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m] = arguments;
    // SAFETY: promised by the caller.
    unsafe { std::mem::transmute::<usize, Any>(target)(a, b, c, d, e, f, g, h, i, j, k, l, m) }
}

impl Translation {
    /// # Safety
    /// `self.given` must fit the roles, and `self` must not move until [`Self::after`].
    unsafe fn before(
        &mut self,
        roles: &[Role],
        mut string_length: impl FnMut() -> usize,
    ) -> Result<(), &'static str> {
        let mut callbacks = Callbacks::default();
        let mut scattered = false;
        for (at, &role) in roles.iter().enumerate() {
            let given = self.given[at];
            let mut slot = |value| {
                self.slots[at] = value;
                &raw mut self.slots[at] as usize
            };
            // SAFETY: `given` is the address of what `role` says.
            self.passed[at] = unsafe {
                match role {
                    Role::Absent | Role::Address => given,
                    Role::Int => integer(given, true) as usize,
                    Role::Long => integer(given, false) as usize,
                    Role::Widened => slot(integer(given, true)),
                    Role::Discarded => slot(0),
                    Role::WidenedArray { count } => {
                        let count = integer(self.given[count], true).max(0) as usize;
                        let array: Vec<_> =
                            (0..count).map(|index| integer(given + 4 * index, true)).collect();
                        let address = array.as_ptr() as usize;
                        self.temporaries.push(Temporary::Array(array));
                        address
                    }
                    Role::Buffer => special::buffer(given),
                    Role::Section(_) => {
                        let descriptor = Descriptor::at(given);
                        scattered |= !descriptor.is_contiguous();
                        special::buffer(descriptor.start())
                    }
                    Role::Status => special::status(given),
                    Role::Weights => special::weights(given),
                    Role::Index => slot(MPI_UNDEFINED as isize),
                    Role::Indices { count } => {
                        // A call that fails leaves this, and so no indices to renumber.
                        store(self.given[count], true, MPI_UNDEFINED as isize);
                        given
                    }
                    Role::String { keeps_indent } => {
                        let text = slice::from_raw_parts(given as *const u8, string_length());
                        let text = terminated(text, keeps_indent);
                        let address = text.as_ptr() as usize;
                        self.temporaries.push(Temporary::String(text));
                        address
                    }
                    Role::StringOut => {
                        let mut written = vec![0; LONGEST_STRING + 1];
                        written[..2].copy_from_slice(&UNWRITTEN);
                        let (address, length) = (written.as_mut_ptr() as usize, string_length());
                        self.temporaries.push(Temporary::StringOut { written, address: given, length });
                        address
                    }
                    Role::StringLength => slot(integer(given, true) + isize::from(integer(given, true) > 0)),
                    Role::Callback(callback) => callbacks.add(callback, given),
                    Role::State { narrow } => callbacks.keep(given, narrow),
                    Role::Conversion => procedures::conversion(given),
                }
            };
        }
        if scattered {
            for (at, &role) in roles.iter().enumerate() {
                let Role::Section(remedy) = role else { continue };
                // SAFETY: the role says that a descriptor was given, and what follows it.
                let standin = unsafe { remedy.apply(Descriptor::at(self.given[at]), at, &mut self.passed) }?;
                self.temporaries.extend(standin.map(Temporary::Standin));
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::before`], which must have been called.
    unsafe fn after(&mut self, roles: &[Role]) {
        let renumber = |index: isize| if index < 0 { index } else { index + 1 };
        for (at, &role) in roles.iter().enumerate() {
            let (given, slot) = (self.given[at], self.slots[at]);
            // SAFETY: `given` is the address of what `role` says.
            unsafe {
                match role {
                    Role::Widened => store(given, true, slot),
                    Role::StringLength => store(given, true, (slot as i32 as isize - 1).max(0)),
                    Role::Index => store(given, true, renumber(slot as i32 as isize)),
                    Role::Indices { count } => {
                        for address in (0..integer(self.given[count], true)).map(|n| given + 4 * n as usize) {
                            store(address, true, renumber(integer(address, true)));
                        }
                    }
                    _ => {}
                }
            }
        }
        for temporary in self.temporaries.drain(..) {
            match temporary {
                Temporary::StringOut { written, address, length } if !written.starts_with(&UNWRITTEN) => {
                    // SAFETY: Fortran passed a string of this length.
                    pad(&written, unsafe { slice::from_raw_parts_mut(address as *mut u8, length) });
                }
                // SAFETY: the call has not returned to Fortran, so the section is still there.
                Temporary::Standin(standin) => unsafe { standin.finish() },
                _ => {}
            }
        }
    }
}

fn terminated(text: &[u8], keeps_indent: bool) -> Vec<u8> {
    let end = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    let start = if keeps_indent { 0 } else { text[..end].iter().take_while(|&&byte| byte == b' ').count() };
    [&text[start..end], &[0]].concat()
}

fn pad(terminated: &[u8], string: &mut [u8]) {
    let text = terminated.iter().copied().take_while(|&byte| byte != 0);
    string.iter_mut().zip(text.chain(std::iter::repeat(b' '))).for_each(|(to, from)| *to = from);
}
