//! `getopt` for each rank.
//!
//! The C library hides part of its position in the command line. When another rank has used it
//! since, a rank gets its position back by repeating its own earlier calls.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::hooks;
use crate::local::{RankLocal, Swapped};
use crate::memory;

hooks! {
    c"getopt" => getopt [HISTORY, Visible::INDEX, Visible::ERRORS, Visible::OPTION, Visible::ARGUMENT];
    c"__posix_getopt" => posix_getopt [HISTORY, Visible::INDEX, Visible::ERRORS, Visible::OPTION, Visible::ARGUMENT];
    c"getopt_long" => getopt_long [HISTORY, Visible::INDEX, Visible::ERRORS, Visible::OPTION, Visible::ARGUMENT];
    c"getopt_long_only" => getopt_long_only [HISTORY, Visible::INDEX, Visible::ERRORS, Visible::OPTION, Visible::ARGUMENT];
}

type Values = *mut *mut c_char;
type Long = *const libc::option;

mod real {
    use super::*;
    unsafe extern "C" {
        pub(super) static mut optind: c_int;
        pub(super) static mut opterr: c_int;
        pub(super) static mut optopt: c_int;
        pub(super) static mut optarg: *mut c_char;
        pub(super) fn getopt(_: c_int, _: Values, _: *const c_char) -> c_int;
        pub(super) fn __posix_getopt(_: c_int, _: Values, _: *const c_char) -> c_int;
        pub(super) fn getopt_long(_: c_int, _: Values, _: *const c_char, _: Long, _: *mut c_int) -> c_int;
        pub(super) fn getopt_long_only(
            _: c_int,
            _: Values,
            _: *const c_char,
            _: Long,
            _: *mut c_int,
        ) -> c_int;
    }
}

/// One of the variables that `getopt` shows.
struct Visible(fn() -> usize, usize);

impl Visible {
    const INDEX: Visible = Visible(|| &raw const real::optind as usize, size_of::<c_int>());
    const ERRORS: Visible = Visible(|| &raw const real::opterr as usize, size_of::<c_int>());
    const OPTION: Visible = Visible(|| &raw const real::optopt as usize, size_of::<c_int>());
    const ARGUMENT: Visible = Visible(|| &raw const real::optarg as usize, size_of::<usize>());
}

impl Swapped for Visible {
    fn bytes(&self) -> Range<usize> {
        self.0()..self.0() + self.1
    }
}

/// A scan that has not reached the end of its command line.
struct Scan {
    /// The arguments before any were reordered.
    arguments: Vec<*mut c_char>,
    /// `optind` before each call.
    indices: Vec<c_int>,
}

static HISTORY: RankLocal<Option<Box<Scan>>> = RankLocal::new(None);
static LAST_USER: AtomicU32 = AtomicU32::new(memory::NOBODY);

/// # Safety
/// `values` must hold `count` arguments, and `parse` must call the real function on what it is given.
unsafe fn next(count: c_int, values: Values, parse: impl Fn(c_int, Values) -> c_int) -> c_int {
    let len = count.max(0) as usize;
    // SAFETY: the caller's promise. The variables are this rank's.
    HISTORY.with(|history| unsafe {
        let (index, errors) = (real::optind, real::opterr);
        let arguments = || (0..len).map(|index| *values.add(index)).collect();
        history.take_if(|scan| index == 0 || scan.arguments.len() != len);
        let scan =
            history.get_or_insert_with(|| Box::new(Scan { arguments: arguments(), indices: Vec::new() }));
        if LAST_USER.swap(memory::resident(), Relaxed) != memory::resident() {
            (real::optind, real::opterr) = (0, 0);
            parse(1, [c"".as_ptr().cast_mut(), null_mut()].as_mut_ptr());
            if !scan.indices.is_empty() {
                values.copy_from(scan.arguments.as_ptr(), len);
            }
            for &index in &scan.indices {
                real::optind = index;
                parse(count, values);
            }
            (real::optind, real::opterr) = (index, errors);
        }
        scan.indices.push(index);
        let option = parse(count, values);
        history.take_if(|_| option == -1);
        option
    })
}

macro_rules! parser {
    ($hook:ident, $real:ident $(, $extra:ident: $type:ty)*) => {
        unsafe extern "C" fn $hook(count: c_int, values: Values, short: *const c_char $(, $extra: $type)*) -> c_int {
            // SAFETY: the program's arguments.
            unsafe { next(count, values, |count, values| real::$real(count, values, short $(, $extra)*)) }
        }
    };
}
parser!(getopt, getopt);
parser!(posix_getopt, __posix_getopt);
parser!(getopt_long, getopt_long, long: Long, index: *mut c_int);
parser!(getopt_long_only, getopt_long_only, long: Long, index: *mut c_int);
