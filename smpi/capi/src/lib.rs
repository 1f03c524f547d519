//! The C boundary: MPI entry points with the MPICH ABI.
