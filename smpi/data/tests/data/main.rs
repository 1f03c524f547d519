//! Datatypes, reductions and groups, held to naive models and to values worked out by hand.

mod datatypes;
mod groups;
mod reductions;
