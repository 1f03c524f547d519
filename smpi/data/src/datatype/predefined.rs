//! The predefined datatypes (MPI 4.0, sections 3.2.2 and 6.9.4), with the MPICH ABI's handles.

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
    ($($id:ident $name:literal $handle:literal $kind:ident $(($($of:ident),+))?;)*) => {
        /// A predefined datatype. It fills a word, so that a `Datatype` moves in two registers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[repr(usize)]
        pub(crate) enum Named {
            $($id,)*
        }

        const COUNT: usize = [$($name),*].len();
        static SHAPES: [Shape; COUNT] = [$(Named::$id.describe(),)*];

        impl Named {
            pub(crate) const fn kind(self) -> Kind {
                match self {
                    $(Named::$id => predefined!(@kind $kind $(($($of),+))?),)*
                }
            }

            pub(crate) fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub(super) fn handle(self) -> i32 {
                let handles: &[u32] = &[$($handle),*];
                handles[self as usize] as i32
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

            /// The predefined datatype that C programs know by `handle`.
            #[inline]
            pub fn from_handle(handle: i32) -> Option<Datatype> {
                /// Few handles share their lowest byte, so that nearly always names the type.
                static BY_LOW_BYTE: [(u32, Named); 256] = {
                    let mut table = [(0x4c00_0101, Named::CHAR); 256];
                    $(if ($handle as u32) >> 24 == 0x4c { table[($handle as u32 & 0xff) as usize] = ($handle, Named::$id); })*
                    table
                };
                #[inline(never)]
                fn search(handle: u32) -> Option<Named> {
                    match handle {
                        $($handle => Some(Named::$id),)*
                        _ => None,
                    }
                }
                let (known, named) = BY_LOW_BYTE[handle as usize & 0xff];
                if known == handle as u32 { Some(named.into()) } else { search(handle as u32).map(Datatype::from) }
            }
        }
    };
}

predefined! {
    CHAR "MPI_CHAR" 0x4c000101 Integer(I8);
    SIGNED_CHAR "MPI_SIGNED_CHAR" 0x4c000118 Integer(I8);
    UNSIGNED_CHAR "MPI_UNSIGNED_CHAR" 0x4c000102 Integer(U8);
    BYTE "MPI_BYTE" 0x4c00010d Untyped;
    WCHAR "MPI_WCHAR" 0x4c00040e Integer(I32);
    SHORT "MPI_SHORT" 0x4c000203 Integer(I16);
    UNSIGNED_SHORT "MPI_UNSIGNED_SHORT" 0x4c000204 Integer(U16);
    INT "MPI_INT" 0x4c000405 Integer(I32);
    UNSIGNED "MPI_UNSIGNED" 0x4c000406 Integer(U32);
    LONG "MPI_LONG" 0x4c000807 Integer(I64);
    UNSIGNED_LONG "MPI_UNSIGNED_LONG" 0x4c000808 Integer(U64);
    LONG_LONG_INT "MPI_LONG_LONG_INT" 0x4c000809 Integer(I64);
    UNSIGNED_LONG_LONG "MPI_UNSIGNED_LONG_LONG" 0x4c000819 Integer(U64);
    FLOAT "MPI_FLOAT" 0x4c00040a Real(F32);
    DOUBLE "MPI_DOUBLE" 0x4c00080b Real(F64);
    LONG_DOUBLE "MPI_LONG_DOUBLE" 0x4c00100c Real(Extended);
    PACKED "MPI_PACKED" 0x4c00010f Untyped;
    LB "MPI_LB" 0x4c000010 Marker;
    UB "MPI_UB" 0x4c000011 Marker;
    INT8_T "MPI_INT8_T" 0x4c000137 Integer(I8);
    INT16_T "MPI_INT16_T" 0x4c000238 Integer(I16);
    INT32_T "MPI_INT32_T" 0x4c000439 Integer(I32);
    INT64_T "MPI_INT64_T" 0x4c00083a Integer(I64);
    UINT8_T "MPI_UINT8_T" 0x4c00013b Integer(U8);
    UINT16_T "MPI_UINT16_T" 0x4c00023c Integer(U16);
    UINT32_T "MPI_UINT32_T" 0x4c00043d Integer(U32);
    UINT64_T "MPI_UINT64_T" 0x4c00083e Integer(U64);
    C_BOOL "MPI_C_BOOL" 0x4c00013f Logical(U8);
    C_COMPLEX "MPI_C_COMPLEX" 0x4c000840 Complex(F32);
    C_DOUBLE_COMPLEX "MPI_C_DOUBLE_COMPLEX" 0x4c001041 Complex(F64);
    C_LONG_DOUBLE_COMPLEX "MPI_C_LONG_DOUBLE_COMPLEX" 0x4c002042 Complex(Extended);
    C_FLOAT16 "MPIX_C_FLOAT16" 0x4c000246 Real(F16);
    AINT "MPI_AINT" 0x4c000843 Integer(I64);
    OFFSET "MPI_OFFSET" 0x4c000844 Integer(I64);
    COUNT "MPI_COUNT" 0x4c000845 Integer(I64);
    CXX_BOOL "MPI_CXX_BOOL" 0x4c000133 Logical(U8);
    CXX_FLOAT_COMPLEX "MPI_CXX_FLOAT_COMPLEX" 0x4c000834 Complex(F32);
    CXX_DOUBLE_COMPLEX "MPI_CXX_DOUBLE_COMPLEX" 0x4c001035 Complex(F64);
    CXX_LONG_DOUBLE_COMPLEX "MPI_CXX_LONG_DOUBLE_COMPLEX" 0x4c002036 Complex(Extended);
    CHARACTER "MPI_CHARACTER" 0x4c00011a Integer(I8);
    LOGICAL "MPI_LOGICAL" 0x4c00041d Logical(I32);
    INTEGER "MPI_INTEGER" 0x4c00041b Integer(I32);
    INTEGER1 "MPI_INTEGER1" 0x4c00012d Integer(I8);
    INTEGER2 "MPI_INTEGER2" 0x4c00022f Integer(I16);
    INTEGER4 "MPI_INTEGER4" 0x4c000430 Integer(I32);
    INTEGER8 "MPI_INTEGER8" 0x4c000831 Integer(I64);
    REAL "MPI_REAL" 0x4c00041c Real(F32);
    DOUBLE_PRECISION "MPI_DOUBLE_PRECISION" 0x4c00081f Real(F64);
    REAL4 "MPI_REAL4" 0x4c000427 Real(F32);
    REAL8 "MPI_REAL8" 0x4c000829 Real(F64);
    REAL16 "MPI_REAL16" 0x4c00102b Real(Quad);
    COMPLEX "MPI_COMPLEX" 0x4c00081e Complex(F32);
    DOUBLE_COMPLEX "MPI_DOUBLE_COMPLEX" 0x4c001022 Complex(F64);
    COMPLEX8 "MPI_COMPLEX8" 0x4c000828 Complex(F32);
    COMPLEX16 "MPI_COMPLEX16" 0x4c00102a Complex(F64);
    COMPLEX32 "MPI_COMPLEX32" 0x4c00202c Complex(Quad);
    FLOAT_INT "MPI_FLOAT_INT" 0x8c000000 Pair(FLOAT, INT);
    DOUBLE_INT "MPI_DOUBLE_INT" 0x8c000001 Pair(DOUBLE, INT);
    LONG_INT "MPI_LONG_INT" 0x8c000002 Pair(LONG, INT);
    SHORT_INT "MPI_SHORT_INT" 0x8c000003 Pair(SHORT, INT);
    LONG_DOUBLE_INT "MPI_LONG_DOUBLE_INT" 0x8c000004 Pair(LONG_DOUBLE, INT);
    TWO_INT "MPI_2INT" 0x4c000816 Pair(INT, INT);
    TWO_INTEGER "MPI_2INTEGER" 0x4c000820 Pair(INTEGER, INTEGER);
    TWO_REAL "MPI_2REAL" 0x4c000821 Pair(REAL, REAL);
    TWO_DOUBLE_PRECISION "MPI_2DOUBLE_PRECISION" 0x4c001023 Pair(DOUBLE_PRECISION, DOUBLE_PRECISION);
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
