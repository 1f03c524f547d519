//! Arithmetic in the general registers.

use iced_x86::{Mnemonic, Register};

use super::{Flags, RAX, RDX, Step};
use crate::waiting::value::{Value, Whole, verdict};

impl Flags {
    /// Those that follow from a result alone.
    fn of(result: Whole) -> Flags {
        let [low, high] = result.signed();
        Flags {
            zero: verdict(low == 0 && high == 0, low > 0 || high < 0),
            sign: verdict(high < 0, low >= 0),
            ..Flags::default()
        }
    }
}

/// Whether the exact results between two bounds leave the range that `first` and `last` bound.
fn leaves([low, high]: [i128; 2], [first, last]: [i128; 2]) -> Option<bool> {
    verdict(high < first || low > last, low >= first && high <= last)
}

/// A sum or a difference, with its flags.
fn add(one: Whole, other: Whole, subtracts: bool) -> (Whole, Flags) {
    let exact = |[low, high]: [i128; 2], [least, most]: [i128; 2]| {
        if subtracts { [low - most, high - least] } else { [low + least, high + most] }
    };
    let (result, all) = (one.plus(if subtracts { other.negated() } else { other }), Whole::any(one.bits));
    let carry = leaves(exact(one.unsigned(), other.unsigned()), all.unsigned());
    let overflow = leaves(exact(one.signed(), other.signed()), all.signed());
    (result, Flags { carry, overflow, ..Flags::of(result) })
}

fn logical(result: Whole) -> (Whole, Flags) {
    (result, Flags { carry: Some(false), overflow: Some(false), ..Flags::of(result) })
}

impl Step<'_> {
    fn whole(&mut self, operand: u32, bits: u32) -> Option<Whole> {
        self.read(operand)?.whole(bits)
    }

    pub(super) fn integer(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (mnemonic, operands) = (self.instruction.mnemonic(), self.instruction.op_count());
        match mnemonic {
            Cdq | Cqo => {
                let bits = if mnemonic == Cdq { 32 } else { 64 };
                let signs = self.machine.registers[RAX].whole(bits)?.signed().map(|bound| bound >> 64);
                self.set(RDX, bits, Value::Whole(Whole::new(signs, bits)))
            }
            Cdqe => self.set(RAX, 64, Value::Whole(self.machine.registers[RAX].whole(32)?.resized(64, true))),
            Movzx | Movsx | Movsxd => {
                let extended = self.whole(1, self.bits(1))?.resized(self.bits(0), mnemonic != Movzx);
                self.write(0, Value::Whole(extended))
            }
            Mul | Imul | Div | Idiv if operands == 1 => self.double_width(mnemonic),
            _ if operands > 0 && (8..=64).contains(&self.bits(0)) => {
                let (result, flags) = self.arithmetic(mnemonic, self.bits(0))?;
                self.machine.flags = flags;
                if matches!(mnemonic, Cmp | Test) { Some(()) } else { self.write(0, Value::Whole(result)) }
            }
            _ => None,
        }
    }

    fn arithmetic(&mut self, mnemonic: Mnemonic, bits: u32) -> Option<(Whole, Flags)> {
        use Mnemonic::*;
        let (operands, flags, number) =
            (self.instruction.op_count(), self.machine.flags, |it| Whole::of(it, bits));
        let is_with_itself =
            operands == 2 && self.register(0) != Register::None && self.register(0) == self.register(1);
        let mut pair = || self.whole(operands - 2, bits).zip(self.whole(operands - 1, bits));
        Some(match mnemonic {
            Xor | Sub if is_with_itself => logical(number(0)),
            Test if is_with_itself => logical(pair()?.0),
            Add | Sub | Cmp => pair().map(|(one, other)| add(one, other, mnemonic != Add))?,
            Adc | Sbb => {
                let (one, other) = pair()?;
                let result = add(one, other.plus(number(flags.carry?.into())), mnemonic == Sbb).0;
                (result, Flags::of(result))
            }
            And | Test => pair().map(|(one, other)| logical(one.and(other)))?,
            Or => pair().map(|(one, other)| logical(one.combined(other, |one, other| one | other)))?,
            Xor => pair().map(|(one, other)| logical(one.combined(other, |one, other| one ^ other)))?,
            Imul => pair().map(|(one, other)| (one.times(other), Flags::default()))?,
            Inc | Dec => {
                let (result, new) = add(self.whole(0, bits)?, number(1), mnemonic == Dec);
                (result, Flags { carry: flags.carry, ..new })
            }
            Neg => add(number(0), self.whole(0, bits)?, true),
            Not => (self.whole(0, bits)?.negated().plus(number(u64::MAX)), flags),
            Shl | Shr | Sar => {
                let (value, places) =
                    (self.whole(0, bits)?, self.read(1)?.known(8)? % u64::from(bits.max(32)));
                let shifted = match mnemonic {
                    Shl => value.signed().map(|bound| bound << places),
                    Shr => value.unsigned().map(|bound| bound >> places),
                    _ => value.signed().map(|bound| bound >> places),
                };
                let result = Whole::new(shifted, bits);
                (result, if places == 0 { flags } else { Flags::of(result) })
            }
            _ => return None,
        })
    }

    /// A product or a quotient in `rdx` and `rax`. Only positive numbers are divided.
    fn double_width(&mut self, mnemonic: Mnemonic) -> Option<()> {
        let bits = Some(self.bits(0)).filter(|&bits| bits >= 32)?;
        let (own, other) = (self.machine.registers[RAX].whole(bits)?, self.whole(0, bits)?);
        let (lower, upper) = match mnemonic {
            Mnemonic::Imul => (own.times(other), Whole::new(own.product(other).map(|it| it >> bits), bits)),
            Mnemonic::Mul => {
                let upper =
                    |end: usize| (own.unsigned()[end] as u128 * other.unsigned()[end] as u128) >> bits;
                (own.times(other), Whole::new([upper(0) as i128, upper(1) as i128], bits))
            }
            _ => {
                let is_plain = self.machine.registers[RDX].known(bits)? == 0 && own.signed()[0] >= 0;
                let divisor = other.known().filter(|_| is_plain && other.signed()[0] > 0).map(i128::from)?;
                (Whole::new(own.signed().map(|bound| bound / divisor), bits), own.remainder(divisor))
            }
        };
        self.machine.flags = Flags::default();
        self.set(RAX, bits, Value::Whole(lower))?;
        self.set(RDX, bits, Value::Whole(upper))
    }
}
