//! Array sections as buffers in `mpi_f08` (MPI 4.0, 19.1.12).
//!
//! A section counts as its elements laid end to end. A call that is done with its buffer when it
//! returns gets a contiguous copy. One that is not gets a datatype with the section's layout.

use std::ffi::CStr;
use std::{ptr, slice};

use crate::call::{MOST, invoke};
use crate::entry::symbol;

/// The start of gfortran's array descriptor. Its dimensions follow.
#[repr(C)]
struct Header {
    start: usize,
    offset: isize,
    element_bytes: usize,
    version: i32,
    rank: u8,
    kind: u8,
    attribute: i16,
    /// The unit of the strides.
    span: isize,
}

#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

impl Dimension {
    fn extent(&self) -> isize {
        self.upper - self.lower + 1
    }
}

/// The shape of an actual argument.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    header: &'static Header,
    dimensions: &'static [Dimension],
}

impl Descriptor {
    /// # Safety
    /// `address` must hold a descriptor for as long as the result is used.
    pub(crate) unsafe fn at(address: usize) -> Self {
        let header = address as *const Header;
        // SAFETY: promised by the caller.
        unsafe {
            Self {
                header: &*header,
                dimensions: slice::from_raw_parts(header.add(1).cast(), (*header).rank.into()),
            }
        }
    }

    pub(crate) fn start(self) -> usize {
        self.header.start
    }

    pub(crate) fn element_bytes(self) -> usize {
        self.header.element_bytes
    }

    /// The bytes in each contiguous run, and the dimensions over which runs are spread.
    fn run(self) -> (usize, &'static [Dimension]) {
        let (mut bytes, mut rest) = (self.element_bytes() as isize, self.dimensions);
        while let [first, later @ ..] = rest
            && (first.extent() == 1 || first.stride * self.header.span == bytes)
        {
            (bytes, rest) = (bytes * first.extent(), later);
        }
        (bytes as usize, rest)
    }

    /// An empty array counts as contiguous, and so does one of assumed size, which has no extent.
    pub(crate) fn is_contiguous(self) -> bool {
        self.run().1.is_empty()
            || self.element_bytes() == 0
            || self.dimensions.iter().any(|d| d.extent() <= 0)
    }

    /// The distance of each run from the start, in array element order.
    fn offsets(self) -> impl ExactSizeIterator<Item = isize> {
        let (_, dimensions) = self.run();
        (0..dimensions.iter().map(Dimension::extent).product::<isize>()).map(move |mut run| {
            let mut offset = 0;
            for dimension in dimensions {
                offset += run % dimension.extent() * dimension.stride * self.header.span;
                run /= dimension.extent();
            }
            offset
        })
    }
}

/// What a call does with a section that is not contiguous.
#[derive(Clone, Copy)]
pub(crate) enum Remedy {
    /// It uses only the address.
    None,
    /// It gets a copy, which is written `back` if the call may change it.
    Copy {
        back: bool,
    },
    /// The count and datatype that follow the buffer are replaced.
    Describe,
    Refuse,
}

/// What took a section's place in a call.
pub(crate) enum Standin {
    /// Its elements, aligned for any type, and where they return to.
    Copy(Vec<u128>, Option<Descriptor>),
    Datatype(i32),
}

impl Remedy {
    /// Changes parameter `at` of `passed`, and those that follow it if need be.
    ///
    /// # Safety
    /// The section must be readable, and `passed` must hold the call's C arguments.
    pub(crate) unsafe fn apply(
        self,
        section: Descriptor,
        at: usize,
        passed: &mut [usize],
    ) -> Result<Option<Standin>, &'static str> {
        if section.is_contiguous() {
            return Ok(None);
        }
        let (run, _) = section.run();
        match self {
            Remedy::None => Ok(None),
            Remedy::Refuse => {
                Err("it cannot take an array section that is not contiguous: pass a contiguous copy")
            }
            Remedy::Copy { back } => {
                let mut copy = vec![0_u128; (run * section.offsets().len()).div_ceil(16)];
                let to = copy.as_mut_ptr().cast::<u8>();
                for (index, offset) in section.offsets().enumerate() {
                    // SAFETY: each run is in the section, and the copy has room for all of them.
                    unsafe {
                        ptr::copy_nonoverlapping(
                            (section.start() as *const u8).offset(offset),
                            to.add(index * run),
                            run,
                        )
                    };
                }
                passed[at] = to as usize;
                Ok(Some(Standin::Copy(copy, back.then_some(section))))
            }
            Remedy::Describe => {
                let described = describe(section, passed[at + 1] as isize, passed[at + 2] as i32)?;
                if let Some(datatype) = described {
                    (passed[at + 1], passed[at + 2]) = (1, datatype as usize);
                }
                Ok(described.map(Standin::Datatype))
            }
        }
    }
}

/// Makes a datatype for `count` elements of `datatype` in `section`. Bad arguments are left for the call to report.
fn describe(section: Descriptor, count: isize, datatype: i32) -> Result<Option<i32>, &'static str> {
    let (mut lower, mut extent, mut true_lower, mut true_extent) = (0_isize, 0_isize, 0_isize, 0_isize);
    let old = datatype as usize;
    // SAFETY: both take a datatype and two addresses to write to.
    let known = unsafe {
        pmpi(c"PMPI_Type_get_extent", &[old, address(&mut lower), address(&mut extent)])
            && pmpi(c"PMPI_Type_get_true_extent", &[old, address(&mut true_lower), address(&mut true_extent)])
    };
    if !known || count <= 0 || true_extent == 0 {
        return Ok(None);
    }
    let run = section.run().0 as isize;
    if extent <= 0 || run % extent != 0 || true_lower < 0 || true_lower + true_extent > extent {
        return Err("its datatype spans the gaps in the array section: pass a contiguous copy");
    }
    let per_run = run / extent;
    if count > per_run * section.offsets().len() as isize {
        return Err("its count is larger than the array section");
    }
    let mut lengths: Vec<_> =
        (0..count).step_by(per_run as usize).map(|done| per_run.min(count - done)).collect();
    let mut offsets: Vec<_> = section.offsets().take(lengths.len()).collect();
    let mut new = 0_i32;
    let arguments =
        [lengths.len(), lengths.as_mut_ptr() as usize, offsets.as_mut_ptr() as usize, old, address(&mut new)];
    // SAFETY: the arrays have the length given, and `new` may be written.
    let made = unsafe {
        pmpi(c"PMPI_Type_create_hindexed_c", &arguments) && pmpi(c"PMPI_Type_commit", &[address(&mut new)])
    };
    if made { Ok(Some(new)) } else { Err("no datatype could be made for the array section") }
}

impl Standin {
    /// Undoes the replacement, after the call.
    ///
    /// # Safety
    /// The section must still be there.
    pub(crate) unsafe fn finish(self) {
        match self {
            Standin::Copy(_, None) => {}
            Standin::Copy(copy, Some(section)) => {
                let (from, (run, _)) = (copy.as_ptr().cast::<u8>(), section.run());
                for (index, offset) in section.offsets().enumerate() {
                    // SAFETY: the reverse of the copy that `apply` made.
                    unsafe {
                        ptr::copy_nonoverlapping(
                            from.add(index * run),
                            (section.start() as *mut u8).offset(offset),
                            run,
                        )
                    };
                }
            }
            Standin::Datatype(mut datatype) => {
                // SAFETY: it takes the address of a datatype. Pending operations keep theirs alive.
                unsafe { pmpi(c"PMPI_Type_free", &[address(&mut datatype)]) };
            }
        }
    }
}

fn address<T>(value: &mut T) -> usize {
    ptr::from_mut(value) as usize
}

/// Calls a C function, and tells whether it succeeded.
///
/// # Safety
/// `arguments` must be its arguments.
unsafe fn pmpi(name: &CStr, arguments: &[usize]) -> bool {
    let mut all = [0; MOST];
    all[..arguments.len()].copy_from_slice(arguments);
    // SAFETY: promised by the caller.
    unsafe { invoke(symbol(name), all) }.integer as i32 == 0
}
