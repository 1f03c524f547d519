//! Datatypes as they lie in a file whose basic types have other sizes (MPI 4.0, section 14.5.1).

use std::cell::Cell;

use super::construct::{Bounds, assemble, fit};
use super::{Combiner, Datatype, Part};
use crate::{Error, ErrorClass, Result};

/// Gives the size of a basic type.
type Sizes<'a> = &'a dyn Fn(&Datatype) -> Result<u64>;

impl Datatype {
    /// The bytes of data in one element, were basic types of the given sizes.
    pub fn size_with(&self, sizes: Sizes) -> Result<u64> {
        if self.size() > 0 && self.parts().is_empty() {
            return sizes(self);
        }
        self.parts().iter().try_fold(0u64, |total, part| {
            let each = part.datatype.size_with(sizes)?;
            Ok(total.saturating_add(each.saturating_mul(part.length * part.repeat)))
        })
    }

    /// A datatype with the layout that this one would have, were basic types of the given sizes.
    /// Where that differs, it must have no gaps, or else be built without byte displacements.
    pub fn rescaled(&self, sizes: Sizes) -> Result<Datatype> {
        let changes = Cell::new(false);
        let size = self.size_with(&|basic| {
            sizes(basic).inspect(|&size| changes.set(changes.get() || size != basic.size()))
        })?;
        match self.basic() {
            _ if !changes.get() => Ok(self.clone()),
            _ if self.shape().is_run(2) && self.true_lower_bound() == 0 => Datatype::BYTE.contiguous(size),
            Some(basic) if basic.parts().is_empty() && self.is_portable() => {
                self.scaled(basic.extent(), sizes(&basic)?)
            }
            _ => Err(Error::new(
                ErrorClass::UnsupportedDatarep,
                format!(
                    "Maquette cannot lay out {self} in this representation: it has byte displacements, and elements whose size changes"
                ),
            )),
        }
    }

    fn is_portable(&self) -> bool {
        use Combiner::{Hindexed, HindexedBlock, Hvector, Resized, Struct};
        self.contents().is_none_or(|contents| {
            !matches!(contents.combiner, Hindexed | HindexedBlock | Hvector | Resized | Struct)
                && contents.datatypes.iter().all(Datatype::is_portable)
        })
    }

    /// With elements of `old` bytes made `new` bytes long, and all distances likewise.
    fn scaled(&self, old: i64, new: u64) -> Result<Datatype> {
        if self.is_predefined() {
            return Datatype::BYTE.contiguous(new);
        }
        let scale = |bytes: i64| fit(i128::from(bytes / old) * i128::from(new));
        let parts = self.parts().iter().map(|part| {
            let datatype = part.datatype.scaled(old, new)?;
            Ok(Part { datatype, offset: scale(part.offset)?, stride: scale(part.stride)?, ..*part })
        });
        let bounds = Bounds::Set { lower: scale(self.lower_bound())?, extent: scale(self.extent())? };
        assemble(parts.collect::<Result<Vec<_>>>()?, bounds)
    }
}
