! As steady.c, with a stencil on an allocatable array and an automatic one.
! Usage: steady KIB STEPS even|slow|spike
program steady
  use mpi
  implicit none
  real(8), allocatable :: field(:)
  real(8) :: start, since, busy, whole, total
  character(16) :: word, pattern
  integer :: rank, ranks, error, kib, steps, step, times, i

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, word)
  read (word, *) kib
  call get_command_argument(2, word)
  read (word, *) steps
  call get_command_argument(3, pattern)
  field = [(real(i, 8), i = 1, kib * 64)]
  call smooth(field, size(field))
  call MPI_Barrier(MPI_COMM_WORLD, error)

  busy = 0
  start = MPI_Wtime()
  do step = 0, steps - 1
    times = 1
    if (pattern == "slow" .and. rank == ranks / 2) times = 2
    if (pattern == "spike" .and. rank == mod(step * 37, ranks)) times = 30
    since = MPI_Wtime()
    do i = 1, times
      call smooth(field, size(field))
    end do
    busy = busy + (MPI_Wtime() - since)
    call MPI_Allreduce(field(2), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  whole = MPI_Wtime() - start
  call MPI_Reduce(busy, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, MPI_COMM_WORLD, error)
  if (rank == 0) print '(a, es15.9, a, es15.9)', "compute=", total / ranks / steps, " step=", whole / steps
  call MPI_Finalize(error)

contains

  subroutine smooth(values, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: values(n)
    real(8) :: means(n)
    means(2:n - 1) = (values(1:n - 2) + values(3:n)) / 2
    values(2:n - 1) = (values(2:n - 1) + means(2:n - 1)) / 2
  end subroutine
end program
