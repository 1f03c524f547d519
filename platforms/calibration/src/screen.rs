//! What launchers and terminals add to a program's output.

/// A line without the labels that say which rank printed it: `0: ` from `srun -l`, `[0] ` from
/// MPICH's `-prepend-rank`, and `[1,0]<stdout>:` from Open MPI's `--tag-output`, perhaps after a date.
pub(crate) fn unlabelled(line: &str) -> &str {
    let is_rank = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((_, rest)) = line.split_once("<stdout>:").or_else(|| line.split_once("<stderr>:")) {
        return rest;
    }
    let (word, rest) = line.trim_start().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    let bracketed = word.strip_prefix('[').and_then(|word| word.strip_suffix(']'));
    if word.strip_suffix(':').or(bracketed).is_some_and(is_rank) { rest } else { line }
}

/// Text without the escape sequences that colour it.
pub(crate) fn uncoloured(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once(char::is_alphabetic).map_or("", |(_, text)| text));
    std::iter::once(first).chain(rest).collect()
}
