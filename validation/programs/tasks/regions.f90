! The regions of regions.c, from Fortran.
program regions
  use mpi
  implicit none
  integer :: error
  character(len=32) :: padded = 'generic_op'
  call MPI_Init(error)
  call maquette_rename_task('solver')
  call maquette_region_begin('algorithmA::update')
  call smpi_execute(0.001d0)
  call maquette_region_begin(padded)
  call smpi_execute(0.002d0)
  call maquette_sample('residual', 0.5d0)
  call maquette_region_end()
  call maquette_region_end()
  call MPI_Finalize(error)
end program
