//! No part of the kernel's interface: what the loader of programs tells it only so that it runs faster.

use super::Kernel;

/// Says that the running process has a stack of its own, which it left at `address`. The memory there
/// is fetched while the process before it runs.
#[inline]
pub fn note_stack(kernel: &Kernel, address: usize) {
    kernel.0.scheduler.borrow_mut().set_stack(kernel.current(), address);
}
