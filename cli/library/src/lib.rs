//! The shared library that turns an MPI executable into a simulation.

use {maquette_capi as _, maquette_fortran as _, maquette_loader as _};
