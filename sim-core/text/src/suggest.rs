//! Finding the word that a user meant.

/// Longer words are not typing mistakes, and comparing them is slow.
const LONGEST: usize = 200;

/// How many characters must be added, dropped, changed or swapped to turn one word into the other.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(one, other)
}

/// The valid word nearest to `word`, ignoring case, if one is near enough to be a slip.
pub fn nearest<S: AsRef<str>>(word: &str, valid: impl IntoIterator<Item = S>) -> Option<S> {
    if word.len() > LONGEST {
        return None;
    }
    let word = word.to_lowercase();
    let tolerance = (word.chars().count() / 3).clamp(1, 5);
    let distance = |candidate: &str| {
        if candidate.len() > LONGEST {
            return None;
        }
        let candidate = candidate.to_lowercase();
        let edits = edits(&word, &candidate);
        let abbreviates = word.len() >= 3 && candidate.contains(&word);
        (edits <= tolerance || abbreviates).then_some(edits)
    };
    let near = valid.into_iter().filter_map(|candidate| Some((distance(candidate.as_ref())?, candidate)));
    near.min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

/// A remedy for the unknown `word`: "did you mean `x`?", or else the first few valid words.
pub fn suggest<S: AsRef<str>>(word: &str, valid: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 20;
    let valid: Vec<S> = valid.into_iter().collect();
    if let Some(near) = nearest(word, &valid) {
        return format!("did you mean `{}`?", near.as_ref());
    }
    let shown: Vec<String> = valid.iter().take(SHOWN).map(|word| format!("`{}`", word.as_ref())).collect();
    match valid.len() {
        0 => "there is none to choose from".into(),
        1 => format!("the only choice is {}", shown[0]),
        2..=SHOWN => format!("choose from {}", shown.join(", ")),
        _ => format!("choose from {}, …", shown[..8].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_recognised_and_other_words_are_not() {
        let keys = ["bandwidth", "latency", "hosts"];
        assert_eq!(nearest("bandwith", keys), Some("bandwidth"));
        assert_eq!(nearest("LATNECY", keys), Some("latency"));
        assert_eq!(nearest("lat", keys), Some("latency"));
        assert_eq!(nearest("colour", keys), None);
        assert_eq!(suggest("colour", keys), "choose from `bandwidth`, `latency`, `hosts`");
    }
}
