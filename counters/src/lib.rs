//! Compute bursts, their cost, and real and emulated PAPI counters.
