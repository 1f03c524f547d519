//! Checks that an executable can be simulated.
