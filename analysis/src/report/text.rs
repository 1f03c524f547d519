//! The program's names, as the page shows them.

const LONGEST_NAME: usize = 160;

pub(super) fn shorten(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}
