//! Data representations, including the program's own (MPI 4.0, section 14.5.3).

use std::mem::transmute;
use std::rc::Rc;

use maquette_smpi::file::{External32, Representation};
use rustc_hash::FxHashMap;

use crate::prelude::*;

/// Takes memory, its datatype, a count of basic elements, their form in the file, how many came
/// before them, and the program's state. The count is an `int` or an `MPI_Count`, in one register.
type Conversion = extern "C" fn(*mut u8, i32, i64, *mut u8, i64, usize) -> i32;
type Extent = extern "C" fn(i32, &mut i64, usize) -> i32;

/// A representation that the program registered. A missing conversion is a plain copy.
struct Custom {
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: Extent,
    state: usize,
}

/// By rank and name.
type Registered = FxHashMap<(u32, String), Rc<Custom>>;

/// The representation with that name; `None` is the machine's own.
pub(super) fn named(me: &Process, name: &str) -> Result<Option<Rc<dyn Representation>>> {
    match name.to_ascii_lowercase().as_str() {
        "native" | "internal" => Ok(None),
        "external32" => Ok(Some(Rc::new(External32))),
        _ => match me.shared::<Registered>().get(&(me.index(), name.to_owned())).cloned() {
            Some(custom) => Ok(Some(custom)),
            None => Err(Error::new(
                ErrorClass::UnsupportedDatarep,
                format!(
                    "there is no data representation {name:?}; use \"native\", \"internal\" or \"external32\""
                ),
            )),
        },
    }
}

impl Custom {
    fn convert(&self, function: Conversion, buffer: &Buffer, elements: u64, stored: &mut [u8]) -> Result<()> {
        require!(
            elements <= i32::MAX as u64,
            Conversion,
            "one access can convert at most {} elements",
            i32::MAX
        );
        let code = function(
            buffer.as_ptr(),
            numbers::datatype_handle(buffer.datatype()).0,
            elements as i64,
            stored.as_mut_ptr(),
            0,
            self.state,
        );
        require!(code == MPI_SUCCESS, Conversion, "the representation's conversion function returned {code}");
        Ok(())
    }

    /// The basic elements and the bytes of memory that the first `count` elements of `buffer` hold.
    fn measure(buffer: &Buffer, count: u64) -> (u64, u64) {
        let bytes = count * buffer.datatype().size();
        (buffer.datatype().elements_in(bytes).expect("whole elements hold whole basic ones"), bytes)
    }
}

impl Representation for Custom {
    fn size(&self, datatype: &Datatype) -> Result<u64> {
        datatype.size_with(&|basic| {
            let mut extent = 0;
            let code = (self.extent)(numbers::datatype_handle(basic).0, &mut extent, self.state);
            require!(
                code == MPI_SUCCESS && extent > 0,
                Conversion,
                "the representation gave no extent for {basic}"
            );
            Ok(extent.cast_unsigned())
        })
    }

    fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let mut stored = vec![0; (buffer.count() * self.size(buffer.datatype())?) as usize];
        match self.write {
            Some(write) => {
                self.convert(write, buffer, Custom::measure(buffer, buffer.count()).0, &mut stored)?
            }
            None => buffer.read(0, &mut stored),
        }
        Ok(stored)
    }

    fn decode(&self, stored: &[u8], buffer: &Buffer) -> Result<u64> {
        let (elements, bytes) =
            Custom::measure(buffer, stored.len() as u64 / self.size(buffer.datatype())?.max(1));
        match self.read {
            Some(read) => self.convert(read, buffer, elements, &mut stored.to_vec())?,
            None => buffer.write(0, stored),
        }
        Ok(bytes)
    }
}

pub(crate) fn mpi_register_datarep(
    me: &Process,
    name: String,
    read: usize,
    write: usize,
    extent: Arg<Pointer>,
    state: usize,
) -> Result<()> {
    let most = MPI_MAX_DATAREP_STRING as usize - 1;
    require!(
        (1..=most).contains(&name.len()),
        Arg,
        "the name of a representation must have 1 to {most} bytes"
    );
    require!(named(me, &name).is_err(), DupDatarep, "there already is a data representation {name:?}");
    // SAFETY: the program passed functions of these types, or null for the conversions.
    let (read, write, extent) = unsafe {
        let conversion = |address| transmute::<usize, Option<Conversion>>(address);
        (conversion(read), conversion(write), transmute::<usize, Extent>(extent.non_null()?))
    };
    me.shared::<Registered>().insert((me.index(), name), Rc::new(Custom { read, write, extent, state }));
    Ok(())
}

pub(crate) use mpi_register_datarep as mpi_register_datarep_c;
