//! The portable `external32` representation (MPI 4.0, section 14.5.2): big-endian, with fixed sizes.

use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, FloatConvert};

use crate::Buffer;
use crate::datatype::{Kind, Named, Scalar};
use crate::x86_64::LongDouble;

/// The data of `buffer` in `external32`. An integer too wide for it keeps its low bytes.
pub fn encode(buffer: &Buffer) -> Vec<u8> {
    let native = buffer.to_vec::<u8>();
    let mut rest = native.as_slice();
    let mut external = Vec::with_capacity(native.len());
    for_each_scalar(buffer, |scalar, width| {
        let mut bytes = [0; 16];
        let size = scalar.size() as usize;
        bytes[..size].copy_from_slice(&rest[..size]);
        rest = &rest[size..];
        let mut bits = u128::from_le_bytes(bytes);
        if scalar == Scalar::Extended {
            bits = convert::<LongDouble, Quad>(bits);
        }
        external.extend_from_slice(&bits.to_be_bytes()[16 - width..]);
    });
    external
}

/// Fills `buffer` from `external` as far as that goes, and returns the bytes of data that it got.
pub fn decode(mut external: &[u8], buffer: &Buffer) -> u64 {
    let mut native = Vec::with_capacity(external.len());
    for_each_scalar(buffer, |scalar, width| {
        let Some(given) = external.split_off(..width) else {
            external = &[];
            return;
        };
        let negative = scalar == Scalar::I64 && given[0] >= 0x80;
        let mut bytes = [if negative { 0xff } else { 0 }; 16];
        bytes[16 - width..].copy_from_slice(given);
        let mut bits = u128::from_be_bytes(bytes);
        if scalar == Scalar::Extended {
            bits = convert::<Quad, LongDouble>(bits);
        }
        native.extend_from_slice(&bits.to_le_bytes()[..scalar.size() as usize]);
    });
    buffer.write(0, &native);
    native.len() as u64
}

fn convert<A: FloatConvert<B>, B: Float>(bits: u128) -> u128 {
    A::from_bits(bits & (u128::MAX >> (128 - A::BITS))).convert(&mut false).value.to_bits()
}

/// Visits each number in the buffer, with its width in `external32`.
fn for_each_scalar(buffer: &Buffer, mut visit: impl FnMut(Scalar, usize)) {
    buffer.datatype().for_each_basic(buffer.count(), |named: Named, count| {
        let (scalar, each) = match named.kind() {
            Kind::Integer(scalar) | Kind::Real(scalar) | Kind::Logical(scalar) => (scalar, 1),
            Kind::Complex(scalar) => (scalar, 2),
            Kind::Untyped | Kind::Marker | Kind::Pair(..) => (Scalar::U8, 1),
        };
        let width = crate::Datatype::from(named).external_size() / each;
        (0..count * each).for_each(|_| visit(scalar, width as usize));
    });
}
