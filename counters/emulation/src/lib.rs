//! Reads the counts of self-counting code, and models caches and cost.
