//! The Fortran boundary: mpif.h, the mpi module and mpi_f08.
