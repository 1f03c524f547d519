//! Fits a platform to measurements of a real machine.
