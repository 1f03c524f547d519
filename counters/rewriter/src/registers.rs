//! General registers, and sets of them and of the status flags.

use iced_x86::{Register, RflagsBits};

/// A general register, by its number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gpr(pub(crate) u8);

/// Bits 0 to 15 stand for general registers, and those above for flags.
pub(crate) type Set = u32;

pub(crate) const GENERAL: Set = 0xffff;
pub(crate) const FLAGS: Set = flags(
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF,
);

pub(crate) const fn flags(bits: u32) -> Set {
    (bits & 0x3f) << 16
}

impl Gpr {
    pub(crate) const STACK: Gpr = Gpr(4);
    /// Those that no landing pad expects to find intact.
    pub(crate) const VOLATILE: [Gpr; 9] =
        [Gpr(0), Gpr(1), Gpr(2), Gpr(6), Gpr(7), Gpr(8), Gpr(9), Gpr(10), Gpr(11)];

    /// The general register that `register` is a part of.
    pub(crate) fn of(register: Register) -> Option<Gpr> {
        register.is_gpr().then(|| Gpr(register.full_register().number() as u8))
    }

    pub(crate) fn bit(self) -> Set {
        1 << self.0
    }

    /// The name of its low `bytes`, four or eight, with its `%`.
    pub(crate) fn sized(self, bytes: usize) -> String {
        name(if bytes == 4 { Register::EAX } else { Register::RAX } + u32::from(self.0))
    }
}

impl std::fmt::Display for Gpr {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.sized(8))
    }
}

/// A register's name, with its `%`.
pub(crate) fn name(register: Register) -> String {
    format!("%{register:?}").to_lowercase()
}

/// The set that holds `register`, if it is a general one.
pub(crate) fn set_of(register: Register) -> Set {
    Gpr::of(register).map_or(0, Gpr::bit)
}
