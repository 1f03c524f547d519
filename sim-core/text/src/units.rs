//! Quantities with units, as people write them: `100Gbps`, `12.5 GB/s`, `1.3us`, `32KiB`.
//!
//! Decimal prefixes shift the exponent of the written number, so a quantity that is printed and read
//! again keeps every bit.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use maquette_sim_core::Span;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::shorten;
use crate::{Error, Result};

/// A unit's worth in base units: a power of ten and a factor.
type Scale = (i32, f64);

/// One kind of quantity.
struct Dimension {
    name: &'static str,
    examples: &'static str,
    /// Whether a number means something without a unit.
    bare: bool,
    /// The range of values other than zero, and whether zero is allowed.
    range: (f64, f64, bool),
    unit: fn(&str) -> Option<Scale>,
    /// Units to print with, by their powers of ten, ascending.
    printed: &'static [(i32, &'static str)],
}

/// The scale of a lower-case multiplying prefix.
fn prefix(text: &str) -> Option<Scale> {
    const WORDS: [&str; 8] = ["kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta"];
    if text.is_empty() {
        return Some((0, 1.0));
    }
    let step = WORDS.iter().position(|word| word.as_bytes()[0] == text.as_bytes()[0])?;
    match &text[1..] {
        "i" => Some((0, 1024f64.powi(step as i32 + 1))),
        rest if rest.is_empty() || text == WORDS[step] => Some((3 * (step as i32 + 1), 1.0)),
        _ => None,
    }
}

/// The scale of a prefix followed by one of `names`, in any case.
fn prefixed(unit: &str, names: &[&str]) -> Option<Scale> {
    let unit = unit.to_lowercase();
    names.iter().find_map(|name| prefix(unit.strip_suffix(name)?))
}

/// `b` is a bit and `B` a byte. Where one case throughout hides which was meant, there is no unit.
fn bandwidth_unit(unit: &str) -> Option<Scale> {
    let bits = |(power, factor): Scale| (power, factor / 8.0);
    let amount = ["ps", "/s", "/sec", "/S"].iter().find_map(|per| unit.strip_suffix(per))?;
    if let Some(scale) = prefixed(amount, &["bit", "bits"]) {
        return Some(bits(scale));
    }
    let lower = amount.len() > 1 && amount == amount.to_lowercase();
    match prefixed(amount, &["b"]) {
        Some(scale) if amount.ends_with('B') => Some(scale),
        Some(_) if lower && !unit.ends_with("ps") => None,
        Some(scale) => Some(bits(scale)),
        None => prefixed(amount, &["byte", "bytes"]),
    }
}

fn time_unit(unit: &str) -> Option<Scale> {
    Some(match unit.to_lowercase().as_str() {
        "ps" | "psec" => (-12, 1.0),
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => (-9, 1.0),
        "us" | "µs" | "μs" | "usec" | "microsecond" | "microseconds" => (-6, 1.0),
        "ms" | "msec" | "millisecond" | "milliseconds" => (-3, 1.0),
        "s" | "sec" | "second" | "seconds" => (0, 1.0),
        "m" | "min" | "minute" | "minutes" => (0, 60.0),
        "h" | "hour" | "hours" => (0, 3_600.0),
        "d" | "day" | "days" => (0, 86_400.0),
        "w" => (0, 604_800.0),
        _ => return None,
    })
}

impl Dimension {
    fn parse(&self, text: &str, bare: bool) -> Result<f64> {
        let text = text.trim();
        let fault = |why: &str| Error::new(format!("`{}` {why}", shorten(text)));
        let examples = || format!("write a {} such as {}", self.name, self.examples);
        let (digits, exponent, unit) = split(text);
        if unit.starts_with(',') {
            return Err(fault("has a comma").help("use a point for decimals, and nothing between thousands"));
        }
        let number = |power: i32| format!("{digits}e{}", exponent.saturating_add(power)).parse::<f64>();
        let Ok(plain) = number(0) else {
            return Err(fault(&format!("is not a {}", self.name)).help(examples()));
        };
        let (power, factor) = match unit {
            "" if bare || plain == 0.0 => (0, 1.0),
            "" => return Err(fault("has no unit").help(examples())),
            _ => (self.unit)(unit).ok_or_else(|| {
                let either = self.name == "bandwidth" && prefixed(unit, &["bps", "b/s"]).is_some();
                fault(if either { "could mean bits or bytes" } else { "has an unknown unit" })
                    .help(examples())
            })?,
        };
        self.check(number(power).unwrap_or(f64::NAN) * factor)
    }

    fn check(&self, value: f64) -> Result<f64> {
        let (least, most, zero) = self.range;
        if (least..=most).contains(&value) || (zero && value == 0.0) {
            return Ok(value + 0.0);
        }
        let least = self.print(if zero { 0.0 } else { least });
        let error = Error::new(format!("a {} of {} is out of range", self.name, self.print(value)));
        Err(error.help(format!("give one from {least} to {}", self.print(most))))
    }

    fn print(&self, value: f64) -> String {
        let exact = format!("{value:e}");
        let (digits, exponent, _) = split(&exact);
        let fitting = self.printed.iter().rfind(|(power, _)| *power <= exponent);
        let (power, unit) = fitting.unwrap_or(&self.printed[0]);
        match format!("{digits}e{}", exponent - power).parse::<f64>() {
            Ok(shifted) if (-4..7).contains(&(exponent - power)) => {
                // Shifting can round a number of 17 digits, which then keeps its exponent.
                let short = format!("{shifted}e{power}").parse() == Ok(value);
                if short {
                    format!("{shifted}{unit}")
                } else {
                    format!("{digits}e{}{unit}", exponent - power)
                }
            }
            Ok(_) => format!("{digits}e{}{unit}", exponent - power),
            Err(_) => exact,
        }
    }
}

/// Splits a quantity into its digits, exponent and unit.
fn split(text: &str) -> (String, i32, &str) {
    let end = text.find(|c: char| !c.is_ascii_digit() && !"+-._".contains(c)).unwrap_or(text.len());
    let (digits, rest) = (text[..end].replace('_', ""), &text[end..]);
    if let Some(tail) = rest.strip_prefix(['e', 'E']) {
        let end = tail.find(|c: char| !c.is_ascii_digit() && !"+-".contains(c)).unwrap_or(tail.len());
        if let Ok(exponent) = tail[..end].parse() {
            return (digits, exponent, tail[end..].trim());
        }
    }
    (digits, 0, rest.trim())
}

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident, $dimension:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
        pub struct $name(pub f64);

        impl $name {
            const DIMENSION: Dimension = $dimension;

            /// Reads it, taking a number without a unit to be in the base unit, as SimGrid does.
            pub fn parse_or_bare(text: &str) -> Result<$name> {
                Self::DIMENSION.parse(text, true).map($name)
            }
        }

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<$name> {
                Self::DIMENSION.parse(text, Self::DIMENSION.bare).map($name)
            }
        }

        /// Exact, unless a precision gives the number of significant digits.
        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                let rounded = out.precision().and_then(|digits| {
                    format!("{:.*e}", digits.saturating_sub(1), self.0).parse().ok()
                });
                out.write_str(&Self::DIMENSION.print(rounded.unwrap_or(self.0)))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$name, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                let Dimension { name, examples, bare, .. } = Self::DIMENSION;
                let number = if bare { json_schema!({"type": "number", "minimum": 0}) } else { json_schema!({"const": 0}) };
                json_schema!({
                    "description": format!("A {name} such as {examples}."),
                    "anyOf": [{"type": "string", "pattern": "^\\s*\\+?[0-9.]"}, number],
                })
            }
        }
    };
}

quantity!(
    /// Bytes a second.
    Bandwidth,
    Dimension {
        name: "bandwidth",
        examples: "`100Gbps` (bits) or `12.5GB/s` (bytes)",
        bare: false,
        range: (1e-3, 1e30, false),
        unit: bandwidth_unit,
        printed: &[(0, "B/s"), (3, "kB/s"), (6, "MB/s"), (9, "GB/s"), (12, "TB/s")],
    }
);

quantity!(
    /// A length of time in seconds.
    Seconds,
    Dimension {
        name: "time",
        examples: "`1.3us`, `20ms` or `2s`",
        bare: false,
        range: (f64::MIN_POSITIVE, 1e7, true),
        unit: time_unit,
        printed: &[(-12, "ps"), (-9, "ns"), (-6, "us"), (-3, "ms"), (0, "s")],
    }
);

quantity!(
    /// Floating-point operations a second.
    Speed,
    Dimension {
        name: "speed",
        examples: "`10Gf` or `2.5 GFlop/s`",
        bare: false,
        range: (1e-3, 1e30, false),
        unit: |unit| prefixed(unit, &["f", "flops", "flop/s", "flop"]),
        printed: &[(0, "f"), (3, "kf"), (6, "Mf"), (9, "Gf"), (12, "Tf")],
    }
);

quantity!(
    /// Cycles a second.
    Frequency,
    Dimension {
        name: "frequency",
        examples: "`2.4GHz`",
        bare: false,
        range: (1.0, 1e15, false),
        unit: |unit| prefixed(unit, &["hz"]),
        printed: &[(0, "Hz"), (3, "kHz"), (6, "MHz"), (9, "GHz")],
    }
);

quantity!(
    /// A number of bytes.
    Bytes,
    Dimension {
        name: "size",
        examples: "`4096`, `32KiB` or `1MB`",
        bare: true,
        range: (1.0, 1e18, true),
        unit: |unit| prefixed(unit, &["b", "byte", "bytes"]),
        printed: &[(0, "B"), (3, "kB"), (6, "MB"), (9, "GB")],
    }
);

quantity!(
    /// A share of something, where 1 is all of it.
    Fraction,
    Dimension {
        name: "fraction",
        examples: "`5%` or `0.05`",
        bare: true,
        range: (1e-12, 1e6, true),
        unit: |unit| (unit == "%").then_some((-2, 1.0)),
        printed: &[(-2, "%")],
    }
);

impl Bandwidth {
    /// So many gigabits a second.
    pub fn gbps(gigabits: f64) -> Bandwidth {
        Bandwidth(gigabits * 125e6)
    }
}

impl Seconds {
    /// So many microseconds.
    pub fn micros(micros: f64) -> Seconds {
        Seconds(micros / 1e6)
    }

    /// The nearest span of simulated time.
    pub fn span(self) -> Span {
        Span::from_secs_f64(self.0)
    }
}

impl Bytes {
    /// The nearest whole number.
    pub fn count(self) -> u64 {
        self.0.round() as u64
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn units_read_as_people_mean_them() {
        for text in ["100Gbps", "100 gbps", "100Gb/s", "100 Gbit/s", "12.5 GB/s", "12.5GBps", "1.25e4MB/s"] {
            assert_eq!(text.parse(), Ok(Bandwidth(12.5e9)), "{text}");
        }
        assert_eq!("1GiBps".parse(), Ok(Bandwidth(1_073_741_824.0)));
        assert_eq!("2EBps".parse(), Ok(Bandwidth(2e18)));
        for text in ["1.3us", "1.3 µs", "1300NS", "1.3e-6s", "+.0013ms"] {
            assert_eq!(text.parse(), Ok(Seconds(1.3e-6)), "{text}");
        }
        for text in ["2Gf", "2 GFLOPS", "2gigaflops", "2000 Mflop/s"] {
            assert_eq!(text.parse(), Ok(Speed(2e9)), "{text}");
        }
        assert_eq!("32 KiB".parse(), Ok(Bytes(32_768.0)));
        assert_eq!("5 %".parse(), Ok(Fraction(0.05)));
        assert_eq!("0".parse(), Ok(Seconds(0.0)));
    }

    #[test]
    fn doubtful_quantities_are_refused() {
        let cases = [
            ("100", "has no unit"),
            ("10GBPS", "bits or bytes"),
            ("10gb/s", "bits or bytes"),
            ("1,5GB/s", "has a comma"),
            ("10 parsecs", "unknown unit"),
            ("10éb/s", "unknown unit"),
            ("-1GB/s", "out of range"),
            ("0", "out of range"),
            ("1e999Bps", "out of range"),
            ("NaN", "is not a bandwidth"),
        ];
        for (text, cause) in cases {
            let error = text.parse::<Bandwidth>().unwrap_err();
            assert!(error.message().contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn printing_and_reading_keeps_every_bit(digits in 1.0..10.0f64, power in -16..6) {
            let time = Seconds(digits * 10f64.powi(power));
            prop_assert_eq!(time.to_string().parse(), Ok(time));
            let bandwidth = Bandwidth(digits * 10f64.powi(power + 16));
            prop_assert_eq!(bandwidth.to_string().parse(), Ok(bandwidth));
        }

        #[test]
        fn no_text_panics(text in "[0-9eE.+-]{0,12}\\PC{0,5}") {
            prop_assert!(text.parse::<Bandwidth>().ok().is_none_or(|value| value.0 > 0.0));
        }
    }
}
