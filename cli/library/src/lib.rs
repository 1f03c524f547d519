//! The shared library that turns an MPI executable into a simulation.
