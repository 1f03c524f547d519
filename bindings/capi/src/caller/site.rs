//! Where in the program a call is made.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Each exported stub notes here where it will return to.
pub(crate) static RETURN_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static PRESET: AtomicUsize = AtomicUsize::new(0);

/// Where the latest entry point will return to.
#[inline]
pub(crate) fn return_address() -> usize {
    RETURN_ADDRESS.load(Relaxed)
}

/// Says that the next call is made for Fortran code that returns to `site`.
#[inline]
pub fn preset_call_site(site: usize) {
    PRESET.store(site, Relaxed);
}

/// The site that was preset for this call, if one was.
#[inline]
pub(crate) fn take_preset() -> Option<usize> {
    Some(PRESET.load(Relaxed)).filter(|&site| site != 0).inspect(|_| PRESET.store(0, Relaxed))
}
