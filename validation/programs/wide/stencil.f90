! Exchanges the rows of a grid, which are not contiguous, and logs each step. Usage: stencil STEPS
program stencil
  use mpi_f08
  implicit none
  integer :: rank, ranks, steps, step
  character(40) :: word
  double precision :: grid(0:17, 16), total
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call get_command_argument(1, word)
  read (word, *) steps
  grid = rank
  do step = 1, steps
    call MPI_Sendrecv(grid(16, :), 16, MPI_DOUBLE_PRECISION, mod(rank + 1, ranks), 0, grid(0, :), 16, &
                      MPI_DOUBLE_PRECISION, mod(rank + ranks - 1, ranks), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    grid(1:16, :) = (grid(0:15, :) + grid(1:16, :))/2
    call MPI_Allreduce(grid(1, 1), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    if (rank == 0) print *, step, total
  end do
  call MPI_Finalize()
end program
