use std::rc::Rc;

use maquette_data::{Buffer, Datatype, Element, ErrorClass, Op};

/// `input op inout`, with the values taken for elements of `datatype`.
fn reduce<T: Element>(op: Op, datatype: Datatype, input: &[T], inout: &[T]) -> Vec<T> {
    op.check(&datatype).unwrap();
    let count = size_of_val(input) as u64 / datatype.extent() as u64;
    let result = Buffer::from_slice(inout);
    op.apply(
        &Buffer::from_slice(input).at(0, count, datatype.clone()).snapshot(),
        &result.at(0, count, datatype),
    );
    result.to_vec()
}

#[test]
fn integers_wrap_and_keep_their_sign() {
    let (a, b) = ([-1i8, 100, 0, 6], [2i8, 100, 5, 3]);
    assert_eq!(reduce(Op::SUM, Datatype::SIGNED_CHAR, &a, &b), [1, -56, 5, 9]);
    assert_eq!(reduce(Op::PROD, Datatype::SIGNED_CHAR, &a, &b), [-2, 16, 0, 18]);
    assert_eq!(reduce(Op::MAX, Datatype::SIGNED_CHAR, &a, &b), [2, 100, 5, 6]);
    assert_eq!(reduce(Op::MIN, Datatype::UNSIGNED_CHAR, &a, &b), [2, 100, 0, 3]);
    assert_eq!(reduce(Op::LXOR, Datatype::SIGNED_CHAR, &a, &b), [0, 0, 1, 0]);
    assert_eq!(reduce(Op::BXOR, Datatype::BYTE, &a, &b), [-3, 0, 5, 5]);
}

#[test]
fn complex_and_extended_numbers_have_their_own_arithmetic() {
    assert_eq!(reduce(Op::PROD, Datatype::C_DOUBLE_COMPLEX, &[1.0, 2.0], &[3.0, 4.0]), [-5.0, 10.0]);
    // 1 + 2^-63 needs every bit of the x87's format, and 1 + 2^-112 every bit of binary128.
    assert_eq!(
        reduce(Op::SUM, Datatype::LONG_DOUBLE, &[1u64 << 63, 0x3fff], &[1 << 63, 0x3fff - 63]),
        [1 << 63 | 1, 0x3fff]
    );
    assert_eq!(
        reduce(Op::SUM, Datatype::REAL16, &[0u64, 0x3fff << 48], &[0, (0x3fff - 112) << 48]),
        [1, 0x3fff << 48]
    );
}

#[test]
fn a_tie_goes_to_the_lower_index_and_padding_is_left_alone() {
    // Each is a long in two halves, an index, and padding.
    let (a, b) = ([5, 0, 1, -1, 5, 0, 9, -1, 7, 0, 9, -1], [5, 0, 2, 8, 5, 0, 2, 8, 5, 0, 2, 8]);
    assert_eq!(reduce(Op::MAXLOC, Datatype::LONG_INT, &a, &b), [5, 0, 1, 8, 5, 0, 2, 8, 7, 0, 9, 8]);
    assert_eq!(reduce(Op::MINLOC, Datatype::LONG_INT, &a, &b), [5, 0, 1, 8, 5, 0, 2, 8, 5, 0, 2, 8]);
}

#[test]
fn a_user_operation_sees_elements_where_their_datatype_puts_them() {
    let second_of_two = Datatype::INT.indexed([(1, 1)]).unwrap().resized(0, 8).unwrap();
    let subtract = |input: &Buffer, inout: &Buffer| {
        for offset in [4, 12] {
            let [a, b] = [input, inout].map(|buffer| buffer.at(offset, 1, Datatype::INT));
            b.write(0, &(a.to_vec::<i32>()[0] - b.to_vec::<i32>()[0]).to_ne_bytes());
        }
    };
    assert_eq!(
        reduce(Op::user(false, Rc::new(subtract)), second_of_two, &[0, 10, 0, 20], &[7, 1, 7, 2]),
        [7, 9, 7, 18]
    );
}

#[test]
fn undefined_pairs_of_operation_and_type_are_refused() {
    let mixed = Datatype::structure([(1, 0, Datatype::INT), (1, 8, Datatype::DOUBLE)]).unwrap();
    let pairs = [
        (Op::BAND, Datatype::DOUBLE),
        (Op::MAX, Datatype::COMPLEX),
        (Op::MINLOC, Datatype::INT),
        (Op::REPLACE, Datatype::INT),
        (Op::SUM, mixed),
    ];
    for (op, datatype) in pairs {
        assert_eq!(op.check(&datatype).unwrap_err().class(), ErrorClass::Op, "{op} on {datatype}");
    }
}
