//! What a register or a variable may hold, over all the trips that a proof covers.

/// A value. One that is the same in every trip is a [`Whole`] with one member, whatever its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Whole(Whole),
    /// A finite floating-point number of that many bits, from the first bound to the second.
    Real([f64; 2], u32),
    /// Left by the simulator, so no program depends on it. It may only be copied.
    Junk,
    /// It differs between trips in a way that is not known. It may only be copied.
    Stale,
}

/// A range of signed integers. Nothing is known of what lies above their `bits`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Whole {
    low: i64,
    high: i64,
    pub(crate) bits: u32,
    pub(crate) count: Option<Count>,
}

/// Says that the lowest `bits` are those of a counter at the start of the trip, plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Count {
    pub(crate) counter: u32,
    pub(crate) offset: i64,
    pub(crate) bits: u32,
}

/// `Some(true)` if something holds in every trip, and `Some(false)` if it holds in none.
pub(crate) fn verdict(always: bool, never: bool) -> Option<bool> {
    (always || never).then_some(always)
}

impl Whole {
    /// The integers from `low` to `high`, wrapped around as the processor does.
    pub(crate) fn new([low, high]: [i128; 2], bits: u32) -> Whole {
        let half = 1_i128 << (bits - 1);
        let wrapped = low << (128 - bits) >> (128 - bits);
        match high.checked_sub(low).and_then(|width| wrapped.checked_add(width)) {
            Some(high) if high < half => Whole { low: wrapped as i64, high: high as i64, bits, count: None },
            _ => Whole::any(bits),
        }
    }

    pub(crate) fn any(bits: u32) -> Whole {
        Whole { low: i64::MIN >> (64 - bits), high: i64::MAX >> (64 - bits), bits, count: None }
    }

    pub(crate) fn of(value: u64, bits: u32) -> Whole {
        Whole::new([value.into(); 2], bits)
    }

    pub(crate) fn signed(self) -> [i128; 2] {
        [self.low.into(), self.high.into()]
    }

    pub(crate) fn unsigned(self) -> [i128; 2] {
        let size = 1_i128 << self.bits;
        let straddles_zero = self.low < 0 && self.high >= 0;
        if straddles_zero { [0, size - 1] } else { self.signed().map(|bound| bound & (size - 1)) }
    }

    /// Its bits, if they are the same in every trip.
    pub(crate) fn known(self) -> Option<u64> {
        (self.low == self.high).then(|| self.unsigned()[0] as u64)
    }

    /// Cut to `bits`, or extended to them with its sign or with zeroes.
    pub(crate) fn resized(self, bits: u32, keeps_sign: bool) -> Whole {
        let bounds = if keeps_sign || bits <= self.bits { self.signed() } else { self.unsigned() };
        let count = self.count.map(|count| Count { bits: count.bits.min(bits), ..count });
        Whole { count, ..Whole::new(bounds, bits) }
    }

    pub(crate) fn plus(self, other: Whole) -> Whole {
        let ([low, high], [least, most]) = (self.signed(), other.signed());
        let moved = |counted: Whole, by: Whole| {
            let count = counted.count.filter(|_| by.low == by.high)?;
            Some(Count { offset: count.offset.wrapping_add(by.low), ..count })
        };
        let count = moved(self, other).or(moved(other, self));
        Whole { count, ..Whole::new([low + least, high + most], self.bits) }
    }

    pub(crate) fn negated(self) -> Whole {
        let [low, high] = self.signed();
        Whole::new([-high, -low], self.bits)
    }

    /// The bounds of the exact product of two signed numbers.
    pub(crate) fn product(self, other: Whole) -> [i128; 2] {
        let ([low, high], [least, most]) = (self.signed(), other.signed());
        let mut corners = [low * least, low * most, high * least, high * most];
        corners.sort_unstable();
        [corners[0], corners[3]]
    }

    pub(crate) fn times(self, other: Whole) -> Whole {
        if other.known() == Some(1) { self } else { Whole::new(self.product(other), self.bits) }
    }

    /// The result of a bitwise operation.
    pub(crate) fn combined(self, other: Whole, operation: fn(u64, u64) -> u64) -> Whole {
        let both = self.known().zip(other.known());
        both.map_or(Whole::any(self.bits), |(one, other)| Whole::of(operation(one, other), self.bits))
    }

    pub(crate) fn and(self, other: Whole) -> Whole {
        match other.known() {
            Some(mask) if self.known().is_none() && other.low >= 0 && (mask + 1).is_power_of_two() => {
                self.remainder(i128::from(mask) + 1)
            }
            _ => self.combined(other, |one, other| one & other),
        }
    }

    /// The remainder of its unsigned value.
    pub(crate) fn remainder(self, divisor: i128) -> Whole {
        let [low, high] = self.unsigned();
        let wraps = low / divisor != high / divisor;
        Whole::new(if wraps { [0, divisor - 1] } else { [low % divisor, high % divisor] }, self.bits)
    }
}

impl Value {
    pub(crate) fn of(value: u64, bits: u32) -> Value {
        Value::Whole(Whole::of(value, bits))
    }

    /// The floating-point numbers of that size between the least and the greatest of `bounds`.
    pub(crate) fn spanning(bounds: &[f64], bits: u32) -> Option<Value> {
        let rounded = bounds.iter().map(|&bound| if bits == 32 { f64::from(bound as f32) } else { bound });
        let (low, high) = (rounded.clone().min_by(f64::total_cmp)?, rounded.max_by(f64::total_cmp)?);
        (low.is_finite() && high.is_finite()).then(|| match (low.total_cmp(&high).is_eq(), bits) {
            (true, 32) => Value::of((low as f32).to_bits().into(), 32),
            (true, _) => Value::of(low.to_bits(), 64),
            (false, _) => Value::Real([low, high], bits),
        })
    }

    /// Its lowest `bits`, of which some may be undefined.
    pub(crate) fn narrowed(self, bits: u32) -> Value {
        match self {
            Value::Whole(whole) if whole.bits > bits => Value::Whole(whole.resized(bits, true)),
            Value::Real(_, own) if own > bits => Value::Stale,
            _ => self,
        }
    }

    /// Its lowest `bits` as an integer, if all are defined.
    pub(crate) fn whole(self, bits: u32) -> Option<Whole> {
        if let Value::Whole(whole) = self.narrowed(bits) {
            Some(whole).filter(|it| it.bits == bits)
        } else {
            None
        }
    }

    /// Its bounds as a floating-point number of that size.
    pub(crate) fn real(self, bits: u32) -> Option<[f64; 2]> {
        if let Value::Real(bounds, own) = self {
            return (own == bits).then_some(bounds);
        }
        let known = self.known(bits)?;
        let number = if bits == 32 { f32::from_bits(known as u32).into() } else { f64::from_bits(known) };
        (!number.is_nan()).then_some([number; 2])
    }

    /// Its lowest `bits`, if they are the same in every trip.
    pub(crate) fn known(self, bits: u32) -> Option<u64> {
        self.whole(bits)?.known()
    }

    /// The bytes that are defined, lowest first, if they are the same in every trip.
    pub(crate) fn bytes(self) -> impl Iterator<Item = u8> {
        let known = if let Value::Whole(whole) = self { whole.known().zip(Some(whole.bits)) } else { None };
        known.into_iter().flat_map(|(known, bits)| known.to_le_bytes().into_iter().take(bits as usize / 8))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// A range near a place where numbers wrap around, and a member of it.
    fn sample(random: &mut SmallRng, bits: u32) -> (Whole, u64) {
        let low = [0, 1_i128 << (bits - 1), 1 << (bits / 2)][random.random_range(0..3)]
            + random.random_range(-9..9);
        let high = low + [0, 3, 1_000][random.random_range(0..3)];
        (Whole::new([low, high], bits), random.random_range(low..=high) as u64)
    }

    #[test]
    fn ranges_hold_what_the_processor_computes_from_their_members() {
        let random = &mut SmallRng::seed_from_u64(1);
        for bits in [8, 32, 64].into_iter().cycle().take(6_000) {
            let ((one, x), (other, y)) = (sample(random, bits), sample(random, bits));
            let unused = 64 - bits;
            for (range, member) in [
                (one.plus(other), x.wrapping_add(y)),
                (one.plus(other.negated()), x.wrapping_sub(y)),
                (one.times(other), x.wrapping_mul(y)),
                (one.and(other), x & y),
                (one.remainder(10), (x << unused >> unused) % 10),
                (one.resized(8, true), x),
                (one.resized(64, false), x << unused >> unused),
                (one.resized(64, true), ((x << unused) as i64 >> unused) as u64),
            ] {
                let member = (member << (64 - range.bits)) as i64 >> (64 - range.bits);
                assert!((range.low..=range.high).contains(&member), "{member} from {one:?} and {other:?}");
            }
        }
    }
}
