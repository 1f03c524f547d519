//! The ready-made platforms.

macro_rules! embed {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../ready-made/", $name, ".yaml")))),*] };
}

const PLATFORMS: &[(&str, &str)] = embed!(
    "default",
    "laptop",
    "classroom",
    "fat-tree",
    "dragonfly",
    "torus",
    "two-sites",
    "million",
    "loggp",
    "ideal"
);

/// The names of the ready-made platforms.
pub fn ready_made() -> impl Iterator<Item = &'static str> {
    PLATFORMS.iter().map(|(name, _)| *name)
}

pub(crate) fn find(name: &str) -> Option<&'static str> {
    PLATFORMS.iter().find(|(known, _)| maquette_text::yaml::same_word(known, name)).map(|(_, text)| *text)
}
