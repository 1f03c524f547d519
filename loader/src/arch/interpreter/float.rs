//! Scalar floating-point arithmetic, and moves of vector registers.
//!
//! Rounding keeps order, and each operation is monotonic in each operand, so its results lie between
//! those for its operands' bounds.

use iced_x86::{EncodingKind, Mnemonic, OpKind, RoundingControl};

use super::{Flags, Step};
use crate::waiting::memory::Cell;
use crate::waiting::value::{Value, Whole, verdict};

impl Step<'_> {
    pub(super) fn float(&mut self) -> Option<()> {
        use Mnemonic::*;
        let instruction = self.instruction;
        if instruction.rounding_control() != RoundingControl::None || instruction.is_broadcast() {
            return None;
        }
        let (mnemonic, last) = (instruction.mnemonic(), instruction.op_count() - 1);
        match mnemonic {
            Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Vmovaps | Vmovapd | Vmovups | Vmovupd
            | Vmovdqa | Vmovdqu => self.vector(1).and_then(|halves| self.set_vector(halves)),
            Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd
                if self.register(last - 1) == self.register(last) =>
            {
                self.set_vector([Value::of(0, 64); 2])
            }
            Movsd | Vmovsd | Movq | Vmovq => self.move_scalar(64, matches!(mnemonic, Movsd | Vmovsd)),
            Movss | Vmovss | Movd | Vmovd => self.move_scalar(32, matches!(mnemonic, Movss | Vmovss)),
            Addsd | Vaddsd => self.operate(64, |one, other| one + other),
            Addss | Vaddss => self.operate(32, |one, other| one + other),
            Subsd | Vsubsd => self.operate(64, |one, other| one - other),
            Subss | Vsubss => self.operate(32, |one, other| one - other),
            Mulsd | Vmulsd => self.operate(64, |one, other| one * other),
            Mulss | Vmulss => self.operate(32, |one, other| one * other),
            Divsd | Vdivsd if self.real(last, 64)?[0] > 0.0 => self.operate(64, |one, other| one / other),
            Divss | Vdivss if self.real(last, 32)?[0] > 0.0 => self.operate(32, |one, other| one / other),
            Vfmadd132sd => self.fuse([0, 2, 1], 1.0),
            Vfmadd213sd => self.fuse([1, 0, 2], 1.0),
            Vfmadd231sd => self.fuse([1, 2, 0], 1.0),
            Vfmsub132sd => self.fuse([0, 2, 1], -1.0),
            Vfmsub213sd => self.fuse([1, 0, 2], -1.0),
            Vfmsub231sd => self.fuse([1, 2, 0], -1.0),
            Comisd | Ucomisd | Vcomisd | Vucomisd => self.compare(64),
            Comiss | Ucomiss | Vcomiss | Vucomiss => self.compare(32),
            Cvtsd2ss | Vcvtsd2ss => self.real(last, 64).and_then(|bounds| self.set_real(&bounds, 32)),
            Cvtss2sd | Vcvtss2sd => self.real(last, 32).and_then(|bounds| self.set_real(&bounds, 64)),
            Cvtsi2sd | Vcvtsi2sd => self.convert(64, |whole| whole as f64),
            Cvtsi2ss | Vcvtsi2ss => self.convert(32, |whole| (whole as f32).into()),
            Cvttsd2si | Vcvttsd2si => {
                let ([low, high], bits) = (self.real(1, 64)?.map(|bound| bound as i128), self.bits(0));
                let [least, most] = Whole::any(bits).signed();
                let fits = low >= least && high <= most;
                self.write(0, fits.then(|| Value::Whole(Whole::new([low, high], bits)))?)
            }
            _ => None,
        }
    }

    fn real(&mut self, operand: u32, bits: u32) -> Option<[f64; 2]> {
        self.read(operand)?.real(bits)
    }

    /// Both halves of an operand of 128 bits.
    fn vector(&mut self, operand: u32) -> Option<[Value; 2]> {
        if self.instruction.op_kind(operand) == OpKind::Register {
            return self.machine.vectors.get(self.register(operand).number()).copied();
        }
        let at = self.address()?;
        let [lower, upper] = [at, at + 8].map(|at| self.machine.stores.load(self.real, Cell(at, 8)));
        Some([lower?, upper?])
    }

    fn set_vector(&mut self, halves: [Value; 2]) -> Option<()> {
        if self.instruction.op0_kind() == OpKind::Register {
            let number = self.register(0).number();
            *self.machine.vectors.get_mut(number)? = halves;
            return Some(());
        }
        let at = self.address()?;
        self.machine.stores.store(self.real, Cell(at, 8), halves[0])?;
        self.machine.stores.store(self.real, Cell(at + 8, 8), halves[1])
    }

    /// Writes the lower half of the first operand. The upper half is that of the first source.
    fn set_scalar(&mut self, value: Value) -> Option<()> {
        let upper = self.vector((self.instruction.encoding() != EncodingKind::Legacy).into())?[1];
        self.set_vector([value, upper])
    }

    fn set_real(&mut self, bounds: &[f64], bits: u32) -> Option<()> {
        self.set_scalar(Value::spanning(bounds, bits)?)
    }

    /// Between vector registers, a move that `merges` keeps the rest. Any other clears it.
    fn move_scalar(&mut self, bits: u32, merges: bool) -> Option<()> {
        let source = self.instruction.op_count() - 1;
        let value = self.read(source)?.narrowed(bits);
        match (self.register(0).is_xmm(), merges && self.register(source).is_xmm()) {
            (false, _) => self.write(0, value),
            (true, true) => self.set_scalar(value),
            (true, false) => {
                let lower = value.whole(bits).map_or(value, |whole| Value::Whole(whole.resized(64, false)));
                self.set_vector([lower, Value::of(0, 64)])
            }
        }
    }

    /// Rounding a result to double and then to single precision gives what rounding it once would.
    fn operate(&mut self, bits: u32, operation: fn(f64, f64) -> f64) -> Option<()> {
        let last = self.instruction.op_count() - 1;
        let (one, other) = (self.real(last - 1, bits)?, self.real(last, bits)?);
        self.set_real(one.map(|one| other.map(|other| operation(one, other))).as_flattened(), bits)
    }

    /// The product of the first two of `operands`, plus `sign` times the third.
    fn fuse(&mut self, operands: [u32; 3], sign: f64) -> Option<()> {
        let [one, other, term] = operands.map(|operand| self.real(operand, 64));
        let (one, other, term) = (one?, other?, term?);
        let corners = one.map(|one| other.map(|other| term.map(|term| one.mul_add(other, sign * term))));
        let upper = self.vector(0)?[1];
        self.set_vector([Value::spanning(corners.as_flattened().as_flattened(), 64)?, upper])
    }

    fn convert(&mut self, bits: u32, rounded: fn(i128) -> f64) -> Option<()> {
        let source = self.instruction.op_count() - 1;
        let whole = self.read(source)?.whole(self.bits(source))?;
        self.set_real(&whole.signed().map(rounded), bits)
    }

    fn compare(&mut self, bits: u32) -> Option<()> {
        let ([low, high], [least, most]) = (self.real(0, bits)?, self.real(1, bits)?);
        self.machine.flags = Flags {
            zero: verdict(low == most && high == least, high < least || low > most),
            carry: verdict(high < least, low >= most),
            sign: Some(false),
            overflow: Some(false),
            parity: Some(false),
        };
        Some(())
    }
}
