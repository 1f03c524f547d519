//! What a command tells its user.

/// Tells the user why the command fails.
pub fn report(error: &dyn std::fmt::Display) {
    say(&format!("maquette: error: {error:#}\n"));
}

/// Writes to standard error. If that is closed, there is nobody left to tell.
pub fn say(text: &str) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Writes a word so that a shell reads it back.
pub fn quote(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=+/.,:@%".contains(c)) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Writes a command's result. A reader that has stopped, as `head` does, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    match std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written
            .map_err(|error| std::io::Error::other(format!("cannot write to standard output: {error}"))),
    }
}
