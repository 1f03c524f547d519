//! Patterns for the names of ranks, hosts and links: `*`, `?` and sets of numbers such as `[0-3,8]`.

use std::ops::RangeInclusive;

/// Numbers and inclusive ranges, separated by commas.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    pub(crate) fn parse(text: &str) -> Option<Numbers> {
        let range = |part| maquette_text::range(part).filter(|range| !range.is_empty());
        text.split(',').map(range).collect::<Option<_>>().map(Numbers)
    }

    fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Byte(u8),
    AnyByte,
    AnyText,
    /// A whole run of digits.
    Number(Numbers),
}

/// A pattern that a whole name must match, in either case.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern(Vec<Piece>);

impl Pattern {
    pub(crate) fn parse(text: &str) -> Option<Pattern> {
        let mut pieces = Vec::new();
        let mut at = 0;
        while let Some(&byte) = text.as_bytes().get(at) {
            at += 1;
            pieces.push(match byte {
                b'*' => Piece::AnyText,
                b'?' => Piece::AnyByte,
                b'[' => {
                    let (inside, _) = text[at..].split_once(']')?;
                    at += inside.len() + 1;
                    Piece::Number(Numbers::parse(inside)?)
                }
                _ => Piece::Byte(byte),
            });
        }
        Some(Pattern(pieces))
    }

    /// A pattern for an index, where a set of numbers needs no brackets.
    pub(crate) fn parse_index(text: &str) -> Option<Pattern> {
        if let Some(numbers) = Numbers::parse(text) {
            return Some(Pattern(vec![Piece::Number(numbers)]));
        }
        let numeric = |piece: &Piece| !matches!(piece, Piece::Byte(byte) if !byte.is_ascii_digit());
        Pattern::parse(text).filter(|pattern| !pattern.0.is_empty() && pattern.0.iter().all(numeric))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let name = name.as_bytes();
        // Only the latest `*` ever needs to take more, which keeps matching quadratic at worst.
        let (mut piece, mut at, mut retry) = (0, 0, None);
        loop {
            let taken = match (self.0.get(piece), name.get(at)) {
                (None, None) => return true,
                (Some(Piece::AnyText), _) => {
                    retry = Some((piece, at + 1));
                    Some(0)
                }
                (Some(Piece::AnyByte), Some(_)) => Some(1),
                (Some(Piece::Byte(wanted)), Some(byte)) => wanted.eq_ignore_ascii_case(byte).then_some(1),
                (Some(Piece::Number(numbers)), Some(_)) => {
                    number_at(name, at).filter(|&(number, _)| numbers.contains(number)).map(|(_, len)| len)
                }
                _ => None,
            };
            (piece, at) = match (taken, retry) {
                (Some(len), _) => (piece + 1, at + len),
                (None, Some((star, from))) if from <= name.len() => (star, from),
                (None, _) => return false,
            };
        }
    }

    /// The indices below `count` that match, in order.
    pub(crate) fn indices(&self, count: u32) -> Vec<u32> {
        match &self.0[..] {
            [Piece::AnyText] => (0..count).collect(),
            [Piece::Number(Numbers(ranges))] => {
                let within = |range: &RangeInclusive<u64>| range.clone().take_while(|&n| n < count.into());
                let mut indices: Vec<u32> = ranges.iter().flat_map(within).map(|n| n as u32).collect();
                indices.sort_unstable();
                indices.dedup();
                indices
            }
            _ => (0..count).filter(|index| self.matches(&index.to_string())).collect(),
        }
    }
}

/// The value and length of the digits that start at `at`.
fn number_at(name: &[u8], at: usize) -> Option<(u64, usize)> {
    let len = name[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some((str::from_utf8(&name[at..at + len]).ok()?.parse().ok()?, len))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn naive(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|at| naive(rest, &name[at..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|b| [*b, b'?'].contains(first)) && naive(rest, &name[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn wildcards_match_as_a_naive_search_does(pattern in "[ab*?]{0,6}", name in "[ab]{0,7}") {
            prop_assert_eq!(Pattern::parse(&pattern).unwrap().matches(&name), naive(pattern.as_bytes(), name.as_bytes()));
        }
    }

    #[test]
    fn numbers_match_whole() {
        let pattern = Pattern::parse("node-[1-3,10].*").unwrap();
        assert!(pattern.matches("node-10.lab") && pattern.matches("NODE-002.lab"));
        assert!(!pattern.matches("node-11.lab") && !pattern.matches("node-.lab"));
        assert_eq!(Pattern::parse_index("8,2-4,3").unwrap().indices(8), [2, 3, 4]);
        assert_eq!(Pattern::parse_index("1*").unwrap().indices(12), [1, 10, 11]);
        assert_eq!((Pattern::parse_index("3-1"), Pattern::parse("a[1")), (None, None));
    }
}
