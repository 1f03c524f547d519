use maquette_data::{Buffer, Datatype, Distribution, ErrorClass, Order, external32};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A type map written out in full: each basic element's displacement and size.
type Map = Vec<(i64, i64)>;

/// A random datatype and its type map. Its bounds are held to MPICH's elsewhere.
fn random_type(random: &mut SmallRng, depth: u32) -> (Datatype, Map) {
    if depth == 0 {
        return match random.random_range(0..4) {
            0 => (Datatype::CHAR, vec![(0, 1)]),
            1 => (Datatype::INT, vec![(0, 4)]),
            2 => (Datatype::DOUBLE, vec![(0, 8)]),
            _ => (Datatype::SHORT_INT, vec![(0, 2), (4, 4)]),
        };
    }
    let (old, map) = random_type(random, depth - 1);
    let block = |old: &Datatype, map: &Map, length: u64, at: i64| -> Map {
        let starts = (0..length as i64).map(|index| at + index * old.extent());
        starts.flat_map(|start| map.iter().map(move |&(offset, size)| (start + offset, size))).collect()
    };
    let (count, length, stride) =
        (random.random_range(0..5), random.random_range(0..4), random.random_range(-4..5));
    let blocks: Vec<(u64, i64)> =
        (0..count).map(|_| (random.random_range(0..3), random.random_range(-6..6))).collect();
    let extent = old.extent();
    let (new, map) = match random.random_range(0..5) {
        0 => (old.contiguous(count), block(&old, &map, count, 0)),
        1 => (
            old.vector(count, length, stride),
            (0..count as i64).flat_map(|i| block(&old, &map, length, i * stride * extent)).collect(),
        ),
        2 => (
            old.indexed(blocks.clone()),
            blocks.iter().flat_map(|&(n, at)| block(&old, &map, n, at * extent)).collect(),
        ),
        3 => (old.resized(stride, random.random_range(-8..32)), map),
        _ => {
            let ((other, other_map), at) = (random_type(random, depth - 1), 4 * random.random_range(-4..8));
            let map = [block(&old, &map, length, 0), block(&other, &other_map, count, at)].concat();
            (Datatype::structure([(length, 0, old), (count, at, other)]), map)
        }
    };
    (new.unwrap(), map)
}

/// Where each byte of data in `count` elements is.
fn places(datatype: &Datatype, map: &Map, count: u64) -> Vec<i64> {
    let bytes =
        |start: i64| map.iter().flat_map(move |&(offset, size)| start + offset..start + offset + size);
    (0..count as i64).flat_map(|index| bytes(index * datatype.extent())).collect()
}

#[test]
fn any_range_of_a_random_type_moves_the_bytes_of_its_type_map() {
    let random = &mut SmallRng::seed_from_u64(1);
    for round in 0..3000 {
        let ((datatype, map), count) = (random_type(random, round % 4), random.random_range(1..4));
        let places = places(&datatype, &map, count);
        assert_eq!(datatype.size() * count, places.len() as u64);
        let (Some(&low), Some(&high)) = (places.iter().min(), places.iter().max()) else { continue };
        assert_eq!(datatype.span(count), low..high + 1);

        let mut memory: Vec<u8> = (low..=high).map(|_| random.random()).collect();
        let whole = Buffer::from_slice(&memory);
        let typed = whole.at(-low, count, datatype.clone());
        let start = random.random_range(0..places.len());
        let range = &places[start..random.random_range(start..=places.len())];
        let mut packed = vec![0; range.len()];
        typed.read(start as u64, &mut packed);
        assert_eq!(packed, range.iter().map(|at| memory[(at - low) as usize]).collect::<Vec<_>>());

        random.fill(packed.as_mut_slice());
        typed.write(start as u64, &packed);
        range.iter().zip(packed).for_each(|(at, byte)| memory[(at - low) as usize] = byte);
        assert_eq!(whole.to_vec::<u8>(), memory);
    }
}

#[test]
fn element_counts_and_signatures_follow_the_type_map() {
    let random = &mut SmallRng::seed_from_u64(2);
    for round in 0..2000 {
        let [(one, one_map), (other, other_map)] = [0, 1].map(|_| random_type(random, round % 3));
        if one_map.is_empty() || other_map.is_empty() {
            continue;
        }
        // Each basic type here has its own size, so sizes are signatures.
        let elements = random.random_range(0..12);
        let sizes =
            |map: &Map| map.iter().cycle().take(elements).map(|entry| entry.1 as u64).collect::<Vec<_>>();
        let bytes: u64 = sizes(&one_map).iter().sum();
        assert_eq!(one.elements_in(bytes), Some(elements as u64));
        assert_eq!(one.bytes_of_elements(elements as u64), bytes);
        assert_eq!(one.matches(&other, bytes), sizes(&one_map) == sizes(&other_map));
        if sizes(&one_map).last().is_some_and(|&size| size > 1) {
            assert_eq!(one.elements_in(bytes - 1), None);
        }
    }
}

#[test]
fn a_matrix_is_transposed_between_two_scattered_layouts() {
    let n = 150;
    let column = Datatype::DOUBLE.vector(n, 1, n as i64).unwrap().resized(0, 8).unwrap();
    let from = Buffer::from_vec((0..n * n).map(|index| index as f64).collect());
    let to = Buffer::from_vec(vec![0.0; 2 * (n * n) as usize]);
    to.at(0, n * n, Datatype::DOUBLE.resized(0, 16).unwrap()).copy_from(&from.at(0, n, column));
    let expected: Vec<f64> = (0..n * n).flat_map(|index| [(index % n * n + index / n) as f64, 0.0]).collect();
    assert_eq!(to.to_vec::<f64>(), expected);
}

#[test]
fn a_distributed_array_deals_each_element_to_its_owner() {
    let matrix = Buffer::from_vec((0..7 * 10).collect::<Vec<i32>>());
    let dimensions = [(7, Distribution::Block(None), 2), (10, Distribution::Cyclic(Some(3)), 3)];
    for rank in 0..6 {
        let part = Datatype::INT.darray(rank as u64, &dimensions, Order::C).unwrap();
        let owned = (0..70).filter(|index| index / 10 / 4 == rank / 3 && index % 10 / 3 % 3 == rank % 3);
        assert_eq!(part.extent(), 280);
        assert_eq!(matrix.at(0, 1, part).to_vec::<i32>(), owned.collect::<Vec<_>>());
    }
}

#[test]
fn a_huge_type_costs_what_its_description_does() {
    let side = 1 << 18;
    let cube = Datatype::DOUBLE.subarray(&[(side, side / 2, 1); 3], Order::C).unwrap();
    assert_eq!((cube.size(), cube.extent()), (1 << 54, 1 << 57));
    assert_eq!(cube.elements_in(cube.size() - 8), Some((1 << 51) - 1));
    let mut last = Vec::new();
    cube.for_each_run(cube.size() - 8..cube.size(), |runs| last.extend(runs.offsets()));
    assert_eq!(last, [8 * (side / 2 * (side * side + side + 1)) as i64]);
}

#[test]
fn sizes_and_nesting_past_the_limits_are_refused() {
    let huge = Datatype::DOUBLE.contiguous(1 << 40).unwrap();
    assert_eq!(huge.contiguous(1 << 30).unwrap_err().class(), ErrorClass::Count);
    assert_eq!(huge.vector(2, 1, i64::MAX).unwrap_err().class(), ErrorClass::Count);
    let nested = |depth| (0..depth).try_fold(Datatype::INT, |inner, _| inner.duplicate());
    assert!(nested(512).is_ok());
    assert_eq!(nested(513).unwrap_err().class(), ErrorClass::Type);
}

#[test]
fn external32_is_big_endian_with_its_own_sizes() {
    let members = [(1, 0, Datatype::LONG), (1, 8, Datatype::C_COMPLEX), (1, 16, Datatype::LONG_DOUBLE)];
    let record = Datatype::structure(members).unwrap();
    // -2, 1 - 2i, and 1.5 in the x87's format.
    let native = [-2i64 as u64, 0xc000_0000_3f80_0000, 0xc000_0000_0000_0000, 0x3fff];
    let mut expected = vec![0xff, 0xff, 0xff, 0xfe, 0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0, 0x3f, 0xff, 0x80];
    expected.resize(28, 0);
    assert_eq!(external32::encode(&Buffer::from_slice(&native).at(0, 1, record.clone())), expected);
    let decoded = Buffer::from_slice(&[0u64; 4]);
    assert_eq!(external32::decode(&expected, &decoded.at(0, 1, record)), 32);
    assert_eq!(decoded.to_vec::<u64>(), native);
}
