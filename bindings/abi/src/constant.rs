//! The numeric constants.

use std::sync::LazyLock;

use crate::{Kind, full_name, table_lines};

/// A named integer or predefined handle.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Such as `MPI_COMM_WORLD`.
    pub name: String,
    /// [`Kind::Int`], [`Kind::Keyval`] or a [`Kind::Handle`].
    pub kind: Kind,
    /// Its value in C. In Fortran, a predefined [`Kind::Keyval`] other than `MPI_KEYVAL_INVALID` is one
    /// more, and then yields the attribute itself instead of its address.
    pub value: i32,
}

/// Every numeric constant of `mpi.h`.
pub fn constants() -> &'static [Constant] {
    static CONSTANTS: LazyLock<Vec<Constant>> = LazyLock::new(|| {
        let mut kind = Kind::Int;
        let mut constants = Vec::new();
        for line in table_lines(include_str!("constants.txt")) {
            match line.strip_prefix("== ") {
                Some(word) => kind = Kind::parse(word),
                None => constants.extend(line.split(' ').map(|entry| parse(entry, kind))),
            }
        }
        constants
    });
    &CONSTANTS
}

fn parse(entry: &str, kind: Kind) -> Constant {
    let (name, digits) = entry.split_once('=').expect("a constant is NAME=VALUE");
    let value = match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).map(u32::cast_signed),
        None => digits.parse(),
    };
    Constant { name: full_name(name), kind, value: value.expect("a constant is a 32-bit integer") }
}
