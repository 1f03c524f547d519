//! MPI datatypes, buffers, reduction operations and groups.
