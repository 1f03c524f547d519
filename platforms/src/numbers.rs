//! Lists of ranges such as `0-3,7`, and patterns of names such as `node-[0-3,7]` and `gpu-*`.

use std::ops::RangeInclusive;

use maquette_text::{Error, Result, range, shorten};

/// The most hosts that a platform may have, and the most ranks that may be placed on it.
pub(crate) const MOST_HOSTS: u32 = 1 << 24;

/// Distinct numbers in the order written, stored as ranges.
#[derive(Clone, Debug)]
pub(crate) struct Numbers {
    /// In the order written.
    runs: Vec<Run>,
    /// The same, in ascending order.
    sorted: Vec<Run>,
    /// Shorter numbers are padded with zeros to this many digits.
    pub(crate) width: usize,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    first: u32,
    last: u32,
    /// How many numbers precede it in the list.
    position: u32,
}

impl Numbers {
    /// Zero and the numbers after it. `count` must not be zero.
    pub(crate) fn below(count: u32) -> Numbers {
        let runs = vec![Run { first: 0, last: count - 1, position: 0 }];
        Numbers { sorted: runs.clone(), runs, width: 0 }
    }

    pub(crate) fn parse(text: &str) -> Result<Numbers> {
        let fault = |why: String| Error::new(why).help("write numbers and ranges such as `0-3,7`");
        let (mut runs, mut width, mut position) = (Vec::new(), 0, 0u64);
        for part in text.split(',').map(str::trim) {
            let digits = part.bytes().take_while(u8::is_ascii_digit).count();
            if digits > 1 && part.starts_with('0') {
                width = digits.min(20);
            }
            let Some((first, last)) = range::<u32>(part).map(RangeInclusive::into_inner) else {
                return Err(fault(format!("`{}` is not a number or a range below 2^32", shorten(part))));
            };
            if last < first {
                return Err(fault(format!("the range `{part}` runs backward")));
            }
            runs.push(Run { first, last, position: position as u32 });
            position += u64::from(last - first) + 1;
            if position > MOST_HOSTS.into() {
                return Err(too_many_hosts());
            }
        }
        let mut sorted = runs.clone();
        sorted.sort_by_key(|run| run.first);
        match sorted.windows(2).find(|pair| pair[0].last >= pair[1].first) {
            Some(pair) => {
                Err(Error::new(format!("{} is listed twice", pair[1].first)).help("list each number once"))
            }
            None => Ok(Numbers { runs, sorted, width }),
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.position + (run.last - run.first) + 1)
    }

    /// The number at `position`, which is below `len`.
    pub(crate) fn get(&self, position: u32) -> u32 {
        let run = self.runs[self.runs.partition_point(|run| run.position <= position) - 1];
        run.first + (position - run.position)
    }

    pub(crate) fn position(&self, number: u32) -> Option<u32> {
        let run = self.sorted.get(self.sorted.partition_point(|run| run.last < number))?;
        (run.first <= number).then(|| run.position + (number - run.first))
    }

    /// The position of the number that is spelled exactly as `digits`.
    pub(crate) fn position_of_text(&self, digits: &str) -> Option<u32> {
        let number: u32 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
        let length = number.checked_ilog10().map_or(1, |log| log as usize + 1).max(self.width);
        self.position(number).filter(|_| digits.len() == length)
    }

    /// The positions at which each range starts and ends.
    pub(crate) fn bounds(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flat_map(|run| [run.position, run.position + (run.last - run.first)])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().flat_map(|run| run.first..=run.last)
    }
}

pub(crate) fn too_many_hosts() -> Error {
    Error::new(format!("this makes more than the limit of {MOST_HOSTS} hosts"))
        .help("describe a smaller machine")
}

/// What a pattern stands for.
pub(crate) enum Pattern<'a> {
    /// A prefix, numbers in brackets, and a suffix.
    Range(&'a str, Numbers, &'a str),
    /// Text in which `*` stands for any characters.
    Glob(&'a str),
    /// One name.
    Name(&'a str),
}

/// The patterns in a comma-separated list.
pub(crate) fn patterns(list: &str) -> impl Iterator<Item = Result<Pattern<'_>>> {
    let mut inside = false;
    let separates = move |c| {
        inside = c == '[' || (inside && c != ']');
        c == ',' && !inside
    };
    list.split(separates).map(str::trim).map(|pattern| {
        let range = pattern.split_once('[').and_then(|(prefix, rest)| Some((prefix, rest.split_once(']')?)));
        Ok(match range {
            Some((prefix, (numbers, suffix))) => Pattern::Range(prefix, Numbers::parse(numbers)?, suffix),
            None if pattern.contains('*') => Pattern::Glob(pattern),
            None => Pattern::Name(pattern),
        })
    })
}

/// Whether `name` matches `glob`, in which `*` stands for any characters.
pub(crate) fn glob_matches(glob: &str, name: &str) -> bool {
    let mut pieces = glob.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_follow_the_written_order() {
        let numbers = Numbers::parse("10-12, 3,5 - 6").unwrap();
        let listed = [10, 11, 12, 3, 5, 6];
        assert_eq!(numbers.iter().collect::<Vec<_>>(), listed);
        for (position, number) in (0..).zip(listed) {
            assert_eq!((numbers.get(position), numbers.position(number)), (number, Some(position)));
        }
        assert_eq!((numbers.position(4), numbers.position_of_text("03")), (None, None));
        assert_eq!(Numbers::parse("008-120").unwrap().position_of_text("009"), Some(1));
    }

    #[test]
    fn a_star_stands_for_any_characters() {
        assert!(glob_matches("node-*", "node-12") && glob_matches("*-1*.org", "a-12.org"));
        assert!(!glob_matches("a*a", "a") && !glob_matches("*x*", "node"));
    }
}
