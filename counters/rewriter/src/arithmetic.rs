//! What an instruction computes, read from its mnemonic.
//!
//! An addition, subtraction, multiplication, division, square root or reciprocal is one operation
//! in each lane, masked or not, and a fused multiply-add is two. Comparisons, minima, conversions,
//! moves and logic are none.

use iced_x86::{Instruction, OpKind};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Arithmetic {
    pub(crate) flops: u16,
    /// The bytes of each number: 2, 4, 8, or 10 for the x87.
    pub(crate) precision: usize,
    pub(crate) packed: bool,
    pub(crate) divides: bool,
    /// Nominal cycles from operands in registers to the result.
    pub(crate) latency: u16,
}

const PACKED_INTEGER: &str = "padd psub pmul pmadd pmin pmax pavg pabs psad pcmp psll psrl psra prol pror phadd \
                              phsub pdp psign pshld pshrd popcnt plzcnt";

/// The operations in each lane, and the latency.
fn floating(stem: &str) -> Option<(u16, u16)> {
    match stem {
        "add" | "sub" | "subr" | "addsub" | "hadd" | "hsub" => Some((1, 3)),
        "mul" | "rcp" | "rsqrt" | "rcp14" | "rsqrt14" | "rcp28" | "rsqrt28" => Some((1, 4)),
        "div" | "divr" => Some((1, 13)),
        "sqrt" => Some((1, 18)),
        "min" | "max" | "cmp" | "round" | "rndscale" => Some((0, 3)),
        _ if ["fmadd", "fmsub", "fnmadd", "fnmsub"].iter().any(|fused| stem.starts_with(fused)) => {
            Some((2, 4))
        }
        _ => None,
    }
}

pub(crate) fn classify(instruction: &Instruction) -> Arithmetic {
    let mnemonic = format!("{:?}", instruction.mnemonic()).to_lowercase();
    let register = instruction.op0_register();
    let simple = |latency| Arithmetic { latency, divides: latency > 10, ..Arithmetic::default() };
    let uses_vectors = (0..instruction.op_count()).any(|operand| {
        let register = instruction.op_register(operand);
        instruction.op_kind(operand) == OpKind::Register
            && (register.is_vector_register() || register.is_mm())
    });
    if !uses_vectors {
        let x87 = mnemonic.strip_prefix('f').map(|stem| stem.trim_start_matches('i').trim_end_matches('p'));
        return match (&*mnemonic, x87.and_then(floating)) {
            (_, Some((flops, latency))) => Arithmetic { flops, precision: 10, ..simple(latency) },
            ("div" | "idiv", _) => simple(14),
            ("fsin" | "fcos" | "fsincos" | "fptan" | "fpatan" | "fyl2x" | "f2xm1" | "fprem", _) => simple(60),
            ("mul" | "imul" | "mulx" | "crc32", _) => simple(3),
            ("mov" | "movzx", _) => simple(0),
            _ => simple(1),
        };
    }
    let name = mnemonic.strip_prefix('v').unwrap_or(&mnemonic);
    let (stem, suffix) = name.split_at(name.len().saturating_sub(2));
    let shape = match suffix {
        "sh" | "ph" => Some(2),
        "ss" | "ps" => Some(4),
        "sd" | "pd" => Some(8),
        _ => None,
    };
    if let Some(precision) = shape {
        let packed = suffix.starts_with('p');
        let lanes = if packed { (register.size() / precision) as u16 } else { 1 };
        if let Some((each, latency)) = floating(stem) {
            return Arithmetic { flops: each * lanes, precision, packed, ..simple(latency) };
        }
        if stem == "dp" {
            // A product in each lane, and their sum within each 16 bytes.
            return Arithmetic {
                flops: 2 * lanes - register.size() as u16 / 16,
                precision,
                packed,
                ..simple(9)
            };
        }
    }
    if name.starts_with("cvt") {
        return Arithmetic { packed: name.contains('p'), ..simple(4) };
    }
    let packed = PACKED_INTEGER.split(' ').any(|integer| name.starts_with(integer));
    let multiplies = name.starts_with("pmul") || name.starts_with("pmadd");
    Arithmetic { packed, ..simple(if multiplies { 4 } else { u16::from(!name.starts_with("mov")) }) }
}

#[cfg(test)]
mod tests {
    use iced_x86::Decoder;

    use super::*;

    #[test]
    fn counts_operations_in_every_lane() {
        let cases: [(&[u8], &str, u16, usize, bool); 10] = [
            (&[0xf2, 0x0f, 0x58, 0xc1], "addsd", 1, 8, false),
            (&[0x0f, 0x59, 0xc1], "mulps", 4, 4, true),
            (&[0xc4, 0xe2, 0xf5, 0xb8, 0xc2], "vfmadd231pd ymm", 8, 8, true),
            (&[0x62, 0xf2, 0x75, 0x48, 0xbc, 0xc2], "vfnmadd231ps zmm", 32, 4, true),
            (&[0x66, 0x0f, 0x5f, 0xc1], "maxpd", 0, 8, true),
            (&[0x66, 0x0f, 0x57, 0xc0], "xorpd", 0, 0, false),
            (&[0x66, 0x0f, 0xfe, 0xc1], "paddd", 0, 0, true),
            (&[0x66, 0x0f, 0x38, 0x39, 0xc1], "pminsd", 0, 0, true),
            (&[0xde, 0xf1], "fdivrp", 1, 10, false),
            (&[0xda, 0x00], "fiadd", 1, 10, false),
        ];
        for (bytes, name, flops, precision, packed) in cases {
            let found = classify(&Decoder::new(64, bytes, 0).decode());
            assert_eq!((found.flops, found.precision, found.packed), (flops, precision, packed), "{name}");
        }
    }
}
