//! Arguments that are computed from the point, such as `--cells={1000 * ranks}`.

use anyhow::{Context, Result, anyhow, ensure};

const HELP: &str =
    "A formula may use ranks, seed, px, py, pz, rows and columns. Write {{ and }} for plain braces.";

/// The largest divisor of `n` that is at most its `degree`th root.
fn divisor(n: u32, degree: u32) -> u32 {
    let small = (1..).take_while(|&d| u64::from(d).pow(degree) <= n.into());
    small.filter(|&d| n.is_multiple_of(d)).last().unwrap_or(1)
}

/// Three factors of `ranks` that are near each other, largest first.
fn grid(ranks: u32) -> [u32; 3] {
    let with = |z: u32| {
        let y = divisor(ranks / z, 2);
        let mut sides = [ranks / z / y, y, z];
        sides.sort_unstable_by(|a, b| b.cmp(a));
        sides
    };
    (1..=divisor(ranks, 3)).filter(|&z| ranks.is_multiple_of(z)).map(with).min().unwrap_or([ranks, 1, 1])
}

fn evaluate(formula: &str, ranks: u32, seed: u32) -> Result<f64> {
    let mut names = |name: &str, arguments: Vec<f64>| {
        Some(match (name, &arguments[..]) {
            ("ranks", []) => ranks.into(),
            ("seed", []) => seed.into(),
            ("px", []) => grid(ranks)[0].into(),
            ("py", []) => grid(ranks)[1].into(),
            ("pz", []) => grid(ranks)[2].into(),
            ("rows", []) => (ranks / divisor(ranks, 2)).into(),
            ("columns", []) => divisor(ranks, 2).into(),
            ("sqrt", [x]) => x.sqrt(),
            ("cbrt", [x]) => x.cbrt(),
            _ => return None,
        })
    };
    let value = fasteval::ez_eval(formula, &mut names).map_err(|error| match error {
        fasteval::Error::Undefined(name) => anyhow!("`{name}` is unknown"),
        _ => anyhow!("it is not arithmetic"),
    })?;
    ensure!(value.is_finite(), "it has no finite value at {ranks} ranks");
    Ok(value)
}

/// Replaces each formula in `text` with its value.
pub(crate) fn expand(text: &str, ranks: u32, seed: u32) -> Result<String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((plain, after)) = rest.split_once('{') {
        done += &plain.replace("}}", "}");
        if let Some(after) = after.strip_prefix('{') {
            (done, rest) = (done + "{", after);
            continue;
        }
        let (formula, after) =
            after.split_once('}').with_context(|| format!("`{text}` lacks a }}\n{HELP}"))?;
        let value = evaluate(formula, ranks, seed)
            .map_err(|error| anyhow!("cannot work out {{{formula}}}: {error}\n{HELP}"))?;
        (done, rest) = (format!("{done}{value}"), after);
    }
    Ok(done + &rest.replace("}}", "}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_follow_the_point() {
        let text = "-x{10*px},{py},{pz} {rows}x{columns} {round(cbrt(ranks))} {ranks/48} {{{seed}}}";
        assert_eq!(expand(text, 24, 7).unwrap(), "-x40,3,2 6x4 3 0.5 {7}");
        for bad in ["{rank}", "{ranks", "{}", "{1/0}", "{2 +}", "{é}"] {
            assert!(expand(bad, 4, 0).is_err(), "{bad}");
        }
    }

    #[test]
    fn grids_hold_every_rank() {
        (1..2000).for_each(|ranks| assert_eq!(grid(ranks).iter().product::<u32>(), ranks));
        (1..100).for_each(|side| assert_eq!(grid(side * side * side), [side; 3]));
    }
}
