//! Lets MPI call Fortran procedures whose arguments differ from C's.
//!
//! C is given a function of ours, and as its `extra_state` the Fortran procedures with their own.

use std::collections::BTreeSet;
use std::mem::transmute;
use std::sync::Mutex;

use crate::call::integer;

/// A sort of callback.
#[derive(Clone, Copy)]
pub(crate) enum Callback {
    Copy,
    Delete,
    Query,
    Free,
    Cancel,
}

/// The procedures of one key or generalised request, by [`Callback`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Callbacks {
    procedures: [usize; 5],
    /// A key's state, or the address of a request's.
    state: isize,
    /// Whether values are default `INTEGER`s, as in MPI-1. In memory those are the low half of an `isize`.
    narrow: bool,
}

/// MPI does not say when a key is finally gone, so keys' callbacks stay, and all ranks share them.
static KEYS: Mutex<BTreeSet<&'static Callbacks>> = Mutex::new(BTreeSet::new());

impl Callbacks {
    /// Returns the C function that will call `procedure`.
    pub(crate) fn add(&mut self, callback: Callback, procedure: usize) -> usize {
        self.procedures[callback as usize] = procedure;
        (match callback {
            Callback::Copy => copy as *const (),
            Callback::Delete => delete as *const (),
            Callback::Query => query as *const (),
            Callback::Free => free as *const (),
            Callback::Cancel => cancel as *const (),
        }) as usize
    }

    /// Returns the `extra_state` for those C functions.
    ///
    /// # Safety
    /// `state` must be the address of Fortran's.
    pub(crate) unsafe fn keep(self, state: usize, narrow: bool) -> usize {
        if self.procedures[Callback::Free as usize] != 0 {
            // As in other MPIs, a request's callbacks get the program's own variable, and may change it.
            return Box::into_raw(Box::new(Callbacks { state: state as isize, ..self })) as usize;
        }
        // SAFETY: promised by the caller.
        let this = Callbacks { state: unsafe { integer(state, narrow) }, narrow, ..self };
        let mut keys = KEYS.lock().expect("nothing panics under this lock");
        let kept = keys.get(&this).copied().unwrap_or_else(|| Box::leak(Box::new(this)));
        keys.insert(kept);
        std::ptr::from_ref(kept) as usize
    }

    /// Calls a procedure with the given addresses and then that of `ierror`, which it returns.
    ///
    /// # Safety
    /// The addresses must be the procedure's arguments.
    unsafe fn call(&self, callback: Callback, addresses: &[*mut ()]) -> i32 {
        type Any = unsafe extern "C" fn(*mut (), *mut (), *mut (), *mut (), *mut (), *mut (), *mut ());
        let mut ierror = 0_i32;
        let mut all = [(&raw mut ierror).cast(); 7];
        all[..addresses.len()].copy_from_slice(addresses);
        let [a, b, c, d, e, f, g] = all;
        // SAFETY: promised by the caller; a procedure ignores arguments beyond its own.
        unsafe { transmute::<usize, Any>(self.procedures[callback as usize])(a, b, c, d, e, f, g) };
        ierror
    }
}

fn at<T>(value: &mut T) -> *mut () {
    std::ptr::from_mut(value).cast()
}

unsafe extern "C" fn copy(
    mut owner: i32,
    mut key: i32,
    callbacks: &Callbacks,
    mut value: isize,
    copied: &mut isize,
    flag: &mut i32,
) -> i32 {
    let (mut state, mut new) = (callbacks.state, 0_isize);
    *flag = 0;
    let arguments = [at(&mut owner), at(&mut key), at(&mut state), at(&mut value), at(&mut new), at(flag)];
    // SAFETY: these are the arguments of COMM_COPY_ATTR_FUNCTION and its kin.
    let code = unsafe { callbacks.call(Callback::Copy, &arguments) };
    *copied = if callbacks.narrow { new as i32 as isize } else { new };
    code
}

unsafe extern "C" fn delete(mut owner: i32, mut key: i32, mut value: isize, callbacks: &Callbacks) -> i32 {
    let mut state = callbacks.state;
    // SAFETY: these are the arguments of COMM_DELETE_ATTR_FUNCTION and its kin.
    unsafe {
        callbacks.call(Callback::Delete, &[at(&mut owner), at(&mut key), at(&mut value), at(&mut state)])
    }
}

unsafe extern "C" fn query(callbacks: &Callbacks, status: *mut ()) -> i32 {
    // SAFETY: these are the arguments of GREQUEST_QUERY_FUNCTION.
    unsafe { callbacks.call(Callback::Query, &[callbacks.state as *mut (), status]) }
}

unsafe extern "C" fn cancel(callbacks: &Callbacks, mut complete: i32) -> i32 {
    // SAFETY: these are the arguments of GREQUEST_CANCEL_FUNCTION.
    unsafe { callbacks.call(Callback::Cancel, &[callbacks.state as *mut (), at(&mut complete)]) }
}

/// MPI calls this once, after the others.
unsafe extern "C" fn free(callbacks: Box<Callbacks>) -> i32 {
    // SAFETY: this is the argument of GREQUEST_FREE_FUNCTION.
    unsafe { callbacks.call(Callback::Free, &[callbacks.state as *mut ()]) }
}
