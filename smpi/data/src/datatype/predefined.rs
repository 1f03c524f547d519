//! The predefined datatypes (MPI 4.0, sections 3.2.2 and 6.9.4).

use super::{Datatype, Part, Repr, Shape};

/// How the machine represents a basic element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    /// C's `long double`.
    Extended,
    /// IEEE binary128.
    Quad,
}

impl Scalar {
    pub(crate) const fn size(self) -> u64 {
        match self {
            Scalar::I8 | Scalar::U8 => 1,
            Scalar::I16 | Scalar::U16 | Scalar::F16 => 2,
            Scalar::I32 | Scalar::U32 | Scalar::F32 => 4,
            Scalar::I64 | Scalar::U64 | Scalar::F64 => 8,
            Scalar::Extended | Scalar::Quad => 16,
        }
    }
}

/// What a predefined datatype holds, which decides the reductions that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    /// `MPI_BYTE` and `MPI_PACKED`, which match any type.
    Untyped,
    /// A value and its index, for `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair(Named, Named),
    /// `MPI_LB` and `MPI_UB`, which MPI 3.0 removed but old programs use.
    Marker,
}

macro_rules! predefined {
    (@kind Pair($value:ident, $index:ident)) => { Kind::Pair(Named::$value, Named::$index) };
    (@kind $kind:ident($scalar:ident)) => { Kind::$kind(Scalar::$scalar) };
    (@kind $kind:ident) => { Kind::$kind };
    (@parts Pair($value:ident, $index:ident)) => { const { &pair(Named::$value, Named::$index) } };
    (@parts $($other:tt)*) => { &[] };
    ($($id:ident $name:literal $kind:ident $(($($of:ident),+))?;)*) => {
        /// A predefined datatype. It fills a word, so that a `Datatype` moves in two registers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[repr(usize)]
        pub enum Named {
            $(#[doc = concat!("`", $name, "`.")] $id,)*
        }

        const COUNT: usize = [$($name),*].len();
        static SHAPES: [Shape; COUNT] = [$(Named::$id.describe(),)*];

        impl Named {
            /// Each, at the place of its number. Recordings store that, so a new one goes last.
            pub const ALL: [Named; COUNT] = [$(Named::$id,)*];

            pub(crate) const fn kind(self) -> Kind {
                match self {
                    $(Named::$id => predefined!(@kind $kind $(($($of),+))?),)*
                }
            }

            pub(crate) fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// The two members of a pair; nothing for a basic type.
            pub(super) fn parts(self) -> &'static [Part] {
                match self {
                    $(Named::$id => predefined!(@parts $kind $(($($of),+))?),)*
                }
            }
        }

        impl Datatype {
            $(
                #[doc = concat!("`", $name, "`.")]
                pub const $id: Datatype = Datatype(Repr::Named(Named::$id));
            )*
        }
    };
}

predefined! {
    CHAR "MPI_CHAR" Integer(I8);
    SIGNED_CHAR "MPI_SIGNED_CHAR" Integer(I8);
    UNSIGNED_CHAR "MPI_UNSIGNED_CHAR" Integer(U8);
    BYTE "MPI_BYTE" Untyped;
    WCHAR "MPI_WCHAR" Integer(I32);
    SHORT "MPI_SHORT" Integer(I16);
    UNSIGNED_SHORT "MPI_UNSIGNED_SHORT" Integer(U16);
    INT "MPI_INT" Integer(I32);
    UNSIGNED "MPI_UNSIGNED" Integer(U32);
    LONG "MPI_LONG" Integer(I64);
    UNSIGNED_LONG "MPI_UNSIGNED_LONG" Integer(U64);
    LONG_LONG_INT "MPI_LONG_LONG_INT" Integer(I64);
    UNSIGNED_LONG_LONG "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    FLOAT "MPI_FLOAT" Real(F32);
    DOUBLE "MPI_DOUBLE" Real(F64);
    LONG_DOUBLE "MPI_LONG_DOUBLE" Real(Extended);
    PACKED "MPI_PACKED" Untyped;
    LB "MPI_LB" Marker;
    UB "MPI_UB" Marker;
    INT8_T "MPI_INT8_T" Integer(I8);
    INT16_T "MPI_INT16_T" Integer(I16);
    INT32_T "MPI_INT32_T" Integer(I32);
    INT64_T "MPI_INT64_T" Integer(I64);
    UINT8_T "MPI_UINT8_T" Integer(U8);
    UINT16_T "MPI_UINT16_T" Integer(U16);
    UINT32_T "MPI_UINT32_T" Integer(U32);
    UINT64_T "MPI_UINT64_T" Integer(U64);
    C_BOOL "MPI_C_BOOL" Logical(U8);
    C_COMPLEX "MPI_C_COMPLEX" Complex(F32);
    C_DOUBLE_COMPLEX "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    C_LONG_DOUBLE_COMPLEX "MPI_C_LONG_DOUBLE_COMPLEX" Complex(Extended);
    C_FLOAT16 "MPIX_C_FLOAT16" Real(F16);
    AINT "MPI_AINT" Integer(I64);
    OFFSET "MPI_OFFSET" Integer(I64);
    COUNT "MPI_COUNT" Integer(I64);
    CXX_BOOL "MPI_CXX_BOOL" Logical(U8);
    CXX_FLOAT_COMPLEX "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CXX_DOUBLE_COMPLEX "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CXX_LONG_DOUBLE_COMPLEX "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(Extended);
    CHARACTER "MPI_CHARACTER" Integer(I8);
    LOGICAL "MPI_LOGICAL" Logical(I32);
    INTEGER "MPI_INTEGER" Integer(I32);
    INTEGER1 "MPI_INTEGER1" Integer(I8);
    INTEGER2 "MPI_INTEGER2" Integer(I16);
    INTEGER4 "MPI_INTEGER4" Integer(I32);
    INTEGER8 "MPI_INTEGER8" Integer(I64);
    REAL "MPI_REAL" Real(F32);
    DOUBLE_PRECISION "MPI_DOUBLE_PRECISION" Real(F64);
    REAL4 "MPI_REAL4" Real(F32);
    REAL8 "MPI_REAL8" Real(F64);
    REAL16 "MPI_REAL16" Real(Quad);
    COMPLEX "MPI_COMPLEX" Complex(F32);
    DOUBLE_COMPLEX "MPI_DOUBLE_COMPLEX" Complex(F64);
    COMPLEX8 "MPI_COMPLEX8" Complex(F32);
    COMPLEX16 "MPI_COMPLEX16" Complex(F64);
    COMPLEX32 "MPI_COMPLEX32" Complex(Quad);
    FLOAT_INT "MPI_FLOAT_INT" Pair(FLOAT, INT);
    DOUBLE_INT "MPI_DOUBLE_INT" Pair(DOUBLE, INT);
    LONG_INT "MPI_LONG_INT" Pair(LONG, INT);
    SHORT_INT "MPI_SHORT_INT" Pair(SHORT, INT);
    LONG_DOUBLE_INT "MPI_LONG_DOUBLE_INT" Pair(LONG_DOUBLE, INT);
    TWO_INT "MPI_2INT" Pair(INT, INT);
    TWO_INTEGER "MPI_2INTEGER" Pair(INTEGER, INTEGER);
    TWO_REAL "MPI_2REAL" Pair(REAL, REAL);
    TWO_DOUBLE_PRECISION "MPI_2DOUBLE_PRECISION" Pair(DOUBLE_PRECISION, DOUBLE_PRECISION);
}

/// The members of a C struct that holds a value and its index.
const fn pair(value: Named, index: Named) -> [Part; 2] {
    const fn member(named: Named, offset: u64, before: u64) -> Part {
        let datatype = Datatype(Repr::Named(named));
        Part { datatype, offset: offset as i64, length: 1, repeat: 1, stride: 0, before }
    }
    let size = value.describe().size;
    [member(value, 0, 0), member(index, size.next_multiple_of(index.describe().size), size)]
}

impl Named {
    #[inline]
    pub(crate) fn shape(self) -> &'static Shape {
        &SHAPES[self as usize]
    }

    const fn describe(self) -> Shape {
        let (size, alignment) = match self.kind() {
            Kind::Integer(scalar) | Kind::Real(scalar) | Kind::Logical(scalar) => {
                (scalar.size(), scalar.size())
            }
            Kind::Complex(scalar) => (2 * scalar.size(), scalar.size()),
            Kind::Untyped => (1, 1),
            Kind::Marker => (0, 1),
            Kind::Pair(value, index) => return self.describe_pair(value.describe(), index.describe()),
        };
        Shape {
            size,
            // MPI 4.0, table 14.2.
            external_size: match self {
                Named::LONG | Named::UNSIGNED_LONG => 4,
                Named::WCHAR => 2,
                _ => size,
            },
            runs: 1,
            extent: size as i64,
            true_upper: size as i64,
            alignment: alignment as u8,
            uniform: if size == 0 { None } else { Some(self) },
            untyped: matches!(self.kind(), Kind::Untyped),
            ..Shape::EMPTY
        }
    }

    const fn describe_pair(self, value: Shape, index: Shape) -> Shape {
        let end = value.size.next_multiple_of(index.size) + index.size;
        let alignment = if value.size > index.size { value.size } else { index.size };
        Shape {
            size: value.size + index.size,
            external_size: value.external_size + index.external_size,
            runs: 2,
            extent: end.next_multiple_of(alignment) as i64,
            true_upper: end as i64,
            alignment: alignment as u8,
            contiguous: end == value.size + index.size,
            uniform: Some(self),
            ..Shape::EMPTY
        }
    }
}

impl From<Named> for Datatype {
    #[inline]
    fn from(named: Named) -> Datatype {
        Datatype(Repr::Named(named))
    }
}
