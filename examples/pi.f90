! Integrates 4 / (1 + x^2) from 0 to 1, which gives pi.
program pi
  use mpi_f08
  implicit none
  integer, parameter :: strips = 100000
  integer :: rank, ranks, i
  real(8) :: area = 0

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  do i = rank, strips - 1, ranks
    area = area + 4 / (1 + ((i + 0.5d0) / strips)**2) / strips
  end do
  call MPI_Allreduce(MPI_IN_PLACE, area, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  if (rank == 0) print '(a, f10.8)', 'pi is ', area
  call MPI_Finalize()
end program
