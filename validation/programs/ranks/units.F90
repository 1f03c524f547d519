! Each rank has its own units, saved variables and random numbers, and STOP ends one rank.
program units
  use mpi
  implicit none
#ifndef BALLAST
#define BALLAST 1
#endif
  integer, save :: large(BALLAST) = 0
  integer :: rank, ranks, error, value, status, seeds
  real :: expected(2), drawn(2)
  character(16) :: name

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)

  write (name, '(a,i0)') 'unit.', rank
  open (10, file=name)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  write (10, '(i0)') rank

  large(BALLAST) = rank
  call MPI_Allreduce(MPI_IN_PLACE, large(BALLAST), 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (large(BALLAST) /= ranks*(ranks - 1)/2) error stop 'wrong sum'

  call random_seed(size=seeds)
  call random_seed(put=spread(rank + 1, 1, seeds))
  call random_number(expected)
  call random_seed(put=spread(rank + 1, 1, seeds))
  call random_number(drawn(1))
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call random_number(drawn(2))
  if (any(drawn /= expected)) error stop 'shared random numbers'

  value = -1
  if (rank /= 0) read (*, *, iostat=status) value
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) read (*, *) value

  write (*, '(i0,a)', advance='no') rank, ' read '
  call MPI_Barrier(MPI_COMM_WORLD, error)
  write (*, '(i0)') value
  call MPI_Finalize(error)
  if (rank == 0) stop
  call sleep(1)
  print '(i0,a)', rank, ' outlives rank 0'
end program
