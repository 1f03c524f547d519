//! Brings the actions of a version 2 recording up to date.

use crate::Action;
use crate::action::{Blocks, Collective, Data, Element, InParts};

/// What version 2 stored for each datatype, at the place of the datatype's number.
#[rustfmt::skip]
const DATATYPES: [u32; 65] = [
    0x4c000101, 0x4c000118, 0x4c000102, 0x4c00010d, 0x4c00040e, 0x4c000203, 0x4c000204, 0x4c000405,
    0x4c000406, 0x4c000807, 0x4c000808, 0x4c000809, 0x4c000819, 0x4c00040a, 0x4c00080b, 0x4c00100c,
    0x4c00010f, 0x4c000010, 0x4c000011, 0x4c000137, 0x4c000238, 0x4c000439, 0x4c00083a, 0x4c00013b,
    0x4c00023c, 0x4c00043d, 0x4c00083e, 0x4c00013f, 0x4c000840, 0x4c001041, 0x4c002042, 0x4c000246,
    0x4c000843, 0x4c000844, 0x4c000845, 0x4c000133, 0x4c000834, 0x4c001035, 0x4c002036, 0x4c00011a,
    0x4c00041d, 0x4c00041b, 0x4c00012d, 0x4c00022f, 0x4c000430, 0x4c000831, 0x4c00041c, 0x4c00081f,
    0x4c000427, 0x4c000829, 0x4c00102b, 0x4c00081e, 0x4c001022, 0x4c000828, 0x4c00102a, 0x4c00202c,
    0x8c000000, 0x8c000001, 0x8c000002, 0x8c000003, 0x8c000004, 0x4c000816, 0x4c000820, 0x4c000821,
    0x4c001023,
];

pub(super) fn upgrade(action: &mut Action) {
    match action {
        Action::Collective { operation, .. } | Action::Between { operation, .. } => collective(operation),
        Action::Partitioned(_, call) => {
            if let InParts::Init { data, .. } = &mut **call {
                renumber(data);
            }
        }
        _ => {}
    }
}

fn collective(operation: &mut Collective) {
    use Collective::*;
    match operation {
        Barrier => {}
        Bcast { data, .. } => renumber(data),
        Gather { send: own, receive: all, .. }
        | Scatter { send: all, receive: own, .. }
        | Allgather { send: own, receive: all } => {
            own.iter_mut().for_each(renumber);
            blocks(all);
        }
        Alltoall { send, receive } => send.iter_mut().chain([receive]).for_each(blocks),
        Reduce { reduction, .. }
        | Allreduce(reduction)
        | ReduceScatter { reduction, .. }
        | Scan(reduction)
        | Exscan(reduction) => renumber(&mut reduction.data),
    }
}

fn blocks(blocks: &mut Blocks) {
    match blocks {
        Blocks::Regular(each) => renumber(each),
        Blocks::Varying(all) => all.iter_mut().for_each(renumber),
    }
}

/// An unknown datatype gets a number that the player refuses.
fn renumber(data: &mut Data) {
    if let Element::Named(number) = &mut data.element {
        let place = DATATYPES.iter().position(|stored| stored.cast_signed() == *number);
        *number = place.map_or(-1, |place| place as i32);
    }
}
