//! Type signatures (MPI 4.0, section 5.1.11): the sequence of basic types in a message.
//!
//! A signature is held as its length and a polynomial hash modulo the prime 2^61 - 1, so joining
//! two costs O(1) and repeating one n times O(log n). Types that the machine represents alike, such
//! as `MPI_INT`, `MPI_INT32_T` and `MPI_INTEGER`, count as the same.

use super::{Datatype, Kind, Named, Repr};

const PRIME: u128 = (1 << 61) - 1;
const BASE: u64 = 0x0123_4567_89ab_cdef;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    elements: u64,
    hash: u64,
    /// `BASE` to the power of `elements`.
    shift: u64,
}

fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = u128::from(a) * u128::from(b) + u128::from(c);
    ((wide & PRIME) + (wide >> 61)) as u64 % PRIME as u64
}

impl Signature {
    const EMPTY: Signature = Signature { elements: 0, hash: 0, shift: 1 };

    fn of(named: Named) -> Signature {
        let hash = match named.kind() {
            Kind::Marker => return Signature::EMPTY,
            Kind::Pair(value, index) => return Signature::of(value).then(Signature::of(index)),
            Kind::Untyped => 1,
            Kind::Integer(scalar) | Kind::Real(scalar) | Kind::Logical(scalar) => 2 + 2 * scalar as u64,
            Kind::Complex(scalar) => 3 + 2 * scalar as u64,
        };
        Signature { elements: 1, hash, shift: BASE }
    }

    fn then(self, next: Signature) -> Signature {
        Signature {
            elements: self.elements + next.elements,
            hash: multiply_add(self.hash, next.shift, next.hash),
            shift: multiply_add(self.shift, next.shift, 0),
        }
    }

    fn times(self, count: u64) -> Signature {
        (0..u64::BITS - count.leading_zeros()).rev().fold(Signature::EMPTY, |half, bit| {
            if count >> bit & 1 == 1 { half.then(half).then(self) } else { half.then(half) }
        })
    }
}

impl Datatype {
    fn signature(&self) -> Signature {
        match &self.0 {
            Repr::Named(named) => Signature::of(*named),
            Repr::Derived(derived) => *derived.signature.get_or_init(|| {
                derived.parts.iter().fold(Signature::EMPTY, |before, part| {
                    before.then(part.datatype.signature().times(part.length * part.repeat))
                })
            }),
        }
    }

    /// The signature of the first `bytes` of an array; none if they end within a basic element.
    fn prefix(&self, bytes: u64) -> Option<Signature> {
        if bytes == 0 {
            return Some(Signature::EMPTY);
        }
        let mut signature = self.signature().times(bytes.checked_div(self.size())?);
        let mut rest = bytes % self.size();
        for part in self.parts() {
            if rest == 0 {
                break;
            }
            let taken = rest.min(part.length * part.repeat * part.datatype.size());
            signature = signature.then(part.datatype.prefix(taken)?);
            rest -= taken;
        }
        (rest == 0).then_some(signature)
    }

    /// The basic elements in the first `bytes` of an array; none if they end within one.
    pub fn elements_in(&self, bytes: u64) -> Option<u64> {
        self.prefix(bytes).map(|signature| signature.elements)
    }

    /// The bytes that the first `elements` basic elements of an array take.
    pub fn bytes_of_elements(&self, elements: u64) -> u64 {
        let each = self.signature().elements;
        if each == 0 {
            return 0;
        }
        let (mut bytes, mut rest) = ((elements / each).saturating_mul(self.size()), elements % each);
        for part in self.parts() {
            if rest == 0 {
                break;
            }
            let taken = rest.min(part.length * part.repeat * part.datatype.signature().elements);
            bytes = bytes.saturating_add(part.datatype.bytes_of_elements(taken));
            rest -= taken;
        }
        bytes
    }

    /// Whether arrays of the two types have the same signature over their first `bytes`.
    /// Untyped bytes match anything.
    #[inline]
    pub fn matches(&self, other: &Datatype, bytes: u64) -> bool {
        self == other || self.matches_other(other, bytes)
    }

    fn matches_other(&self, other: &Datatype, bytes: u64) -> bool {
        let (ours, theirs) = (self.shape(), other.shape());
        ours.untyped
            || theirs.untyped
            || (ours.uniform.is_some() && ours.uniform == theirs.uniform)
            || self.prefix(bytes).is_some_and(|signature| other.prefix(bytes) == Some(signature))
    }
}
