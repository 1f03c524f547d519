//! MPI on the simulation kernel, with a safe Rust API.
