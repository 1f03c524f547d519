//! The short way through the frequent calls. Translation happens before MPI stops a rank's clock, so
//! it must cost about as little as it does in a real MPI.

use crate::call::{MOST, Role, integer};
use crate::section::Descriptor;
use crate::special;

/// The roles of a plain procedure, as sets of parameters.
#[derive(Clone, Copy)]
pub(crate) struct Plain {
    ints: u16,
    longs: u16,
    sections: u16,
    buffers: u16,
    statuses: u16,
}

fn members(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

impl Plain {
    pub(crate) const fn of(roles: &[Role]) -> Option<Plain> {
        let mut plain = Plain { ints: 0, longs: 0, sections: 0, buffers: 0, statuses: 0 };
        let mut at = 0;
        while at < roles.len() {
            let member = 1 << at;
            match roles[at] {
                Role::Address => {}
                Role::Int => plain.ints |= member,
                Role::Long => plain.longs |= member,
                Role::Section(_) => plain.sections |= member,
                Role::Buffer => plain.buffers |= member,
                Role::Status => plain.statuses |= member,
                _ => return None,
            }
            at += 1;
        }
        Some(plain)
    }

    /// Translates in place, or gives up at a section that is not contiguous.
    ///
    /// # Safety
    /// `words` must be Fortran's arguments.
    #[inline]
    pub(crate) unsafe fn translate(self, words: &mut [usize; MOST]) -> bool {
        // SAFETY: each is the address of what its role says.
        unsafe {
            members(self.ints).for_each(|at| words[at] = integer(words[at], true) as usize);
            members(self.longs).for_each(|at| words[at] = integer(words[at], false) as usize);
            for at in members(self.sections) {
                let section = Descriptor::at(words[at]);
                if !section.is_contiguous() {
                    return false;
                }
                words[at] = section.start();
            }
        }
        members(self.buffers | self.sections).for_each(|at| words[at] = special::buffer(words[at]));
        members(self.statuses).for_each(|at| words[at] = special::status(words[at]));
        true
    }
}
