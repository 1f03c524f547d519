//! File views and data representations (MPI 4.0, sections 14.3 and 14.5).

use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Result, external32, require};

/// How data is stored in a file, if not as it is in memory.
pub trait Representation {
    /// The bytes that the data of one element takes in the file.
    fn size(&self, datatype: &Datatype) -> Result<u64>;
    /// The data of `buffer` as the file holds it.
    fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>>;
    /// Fills `buffer` as far as `stored` goes, and says how many bytes of data it got.
    fn decode(&self, stored: &[u8], buffer: &Buffer) -> Result<u64>;
}

/// The portable representation that MPI defines.
pub struct External32;

impl Representation for External32 {
    fn size(&self, datatype: &Datatype) -> Result<u64> {
        Ok(datatype.external_size())
    }

    fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        Ok(external32::encode(buffer))
    }

    fn decode(&self, stored: &[u8], buffer: &Buffer) -> Result<u64> {
        Ok(external32::decode(stored, buffer))
    }
}

/// The bytes of a file that a rank sees: the data of an endless array of the file type.
#[derive(Clone)]
pub struct View {
    /// The byte at which that array starts.
    pub displacement: u64,
    elementary: Datatype,
    file_type: Datatype,
    pub(super) representation: Option<Rc<dyn Representation>>,
    /// The bytes of an elementary type in the file.
    pub(super) unit: u64,
    /// The file type as it lies in the file.
    pub(super) layout: Datatype,
}

impl Default for View {
    fn default() -> View {
        let (elementary, file_type, layout) = (Datatype::BYTE, Datatype::BYTE, Datatype::BYTE);
        View { displacement: 0, elementary, file_type, representation: None, unit: 1, layout }
    }
}

impl View {
    /// A view whose offsets count `elementary` types.
    pub fn new(
        displacement: u64,
        elementary: Datatype,
        file_type: Datatype,
        representation: Option<Rc<dyn Representation>>,
    ) -> Result<View> {
        let mut view = View { displacement, representation, ..View::default() };
        (view.unit, view.layout) = (view.stored_size(&elementary)?, view.stored(&file_type)?);
        require!(
            file_type.size().is_multiple_of(elementary.size()),
            Arg,
            "the file type ({file_type}) is not made of whole elementary types ({elementary})"
        );
        Ok(View { elementary, file_type, ..view })
    }

    /// The type that offsets count.
    pub fn elementary(&self) -> &Datatype {
        &self.elementary
    }

    /// The type that tiles the file.
    pub fn file_type(&self) -> &Datatype {
        &self.file_type
    }

    pub(super) fn stored_size(&self, datatype: &Datatype) -> Result<u64> {
        self.representation
            .as_ref()
            .map_or(Ok(datatype.size()), |representation| representation.size(datatype))
    }

    /// A datatype with the layout that `datatype` has in the file.
    pub fn stored(&self, datatype: &Datatype) -> Result<Datatype> {
        match self.representation {
            Some(_) => datatype.rescaled(&|basic| self.stored_size(basic)),
            None => Ok(datatype.clone()),
        }
    }

    /// Checks that both types go forwards, and do not overlap themselves if they are to be written.
    pub(super) fn check(&self, writable: bool) -> Result<()> {
        for (role, datatype) in [("elementary", &self.elementary), ("file", &self.file_type)] {
            let (mut start, mut end, mut forwards, mut apart) = (0, 0, true, true);
            datatype.for_each_run(0..datatype.size(), |runs| {
                forwards &= runs.offset >= start && (runs.repeat == 1 || runs.stride >= 0);
                apart &= runs.offset >= end && (runs.repeat == 1 || runs.stride >= runs.length as i64);
                start = runs.offset + runs.stride * (runs.repeat as i64 - 1);
                end = start + runs.length as i64;
            });
            require!(forwards, Io, "the displacements of the {role} type must not be negative or decrease");
            require!(
                apart || !writable,
                Io,
                "the {role} type overlaps itself, so the file must be opened read-only"
            );
        }
        Ok(())
    }

    /// How many elementary types the data of `buffer` makes.
    pub(super) fn measure(&self, buffer: &Buffer) -> Result<u64> {
        let bytes = buffer.count().saturating_mul(self.stored_size(buffer.datatype())?);
        require!(
            bytes.is_multiple_of(self.unit),
            Io,
            "{buffer:?} is not a whole number of the view's elementary type, {}",
            self.elementary
        );
        Ok(bytes / self.unit.max(1))
    }

    /// The byte of the file at which an offset lies.
    pub fn byte_offset(&self, offset: u64) -> u64 {
        let (start, mut place) = (offset.saturating_mul(self.unit), 0);
        self.layout.for_each_run(start..start.saturating_add(1), |runs| place = runs.offset);
        self.displacement.saturating_add_signed(place)
    }

    /// How many offsets lie before the byte `end`.
    pub(super) fn offsets_before(&self, end: u64) -> u64 {
        let (size, extent) = (self.layout.size(), self.layout.extent().max(1) as u64);
        let (mut low, mut high) = (0, (end / extent + 1).saturating_mul(size / self.unit.max(1)));
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.byte_offset(middle) < end { (middle + 1, high) } else { (low, middle) };
        }
        low
    }
}
