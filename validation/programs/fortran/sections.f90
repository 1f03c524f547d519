! Seeded random array sections as buffers, against Fortran's own assignment. Needs two ranks.
program sections
  use mpi_f08
  implicit none
  integer, asynchronous :: a(7, 6, 5), b(7, 6, 5)
  integer :: expected(7, 6, 5), rank, round, i, n, lo(3), hi(3), by(3)
  integer(8) :: seed = 1
  type(MPI_Request) :: request
  type(MPI_Status) :: status

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  a = reshape([(i + 1000 * rank, i = 1, size(a))], shape(a))
  do round = 1, 200
    do i = 1, 3
      lo(i) = draw(size(a, i))
      hi(i) = draw(size(a, i))
      by(i) = sign(draw(3), hi(i) - lo(i))
    end do
    associate (from => a(lo(1):hi(1):by(1), lo(2):hi(2):by(2), lo(3):hi(3):by(3)), &
               to => b(lo(1):hi(1):by(1), lo(2):hi(2):by(2), lo(3):hi(3):by(3)))
      n = size(from)
      b = 0
      to = from + 1000 * (1 - 2 * rank)
      expected = b
      b = 0
      call MPI_Irecv(to, n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, request)
      call MPI_Send(from, int(n, MPI_COUNT_KIND), MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD)
      call MPI_Wait(request, status)
      call MPI_Get_count(status, MPI_INTEGER, i)
      if (any(b /= expected) .or. i /= n .or. request /= MPI_REQUEST_NULL) stop 1

      to = to + from
      expected = b
      to = from
      call MPI_Allreduce(MPI_IN_PLACE, to, count=n, datatype=MPI_INTEGER, op=MPI_SUM, comm=MPI_COMM_WORLD)
      if (any(b /= expected)) stop 2
    end associate
  end do
  if (command_argument_count() > 0) then
    call MPI_Iallreduce(a(1, :, 1), b(1, :, 1), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
  end if
  if (rank == 0) print '(a)', 'right'
  call MPI_Finalize()
contains
  integer function draw(most)
    integer, intent(in) :: most
    seed = mod(seed * 48271, 2147483647_8)
    draw = int(mod(seed, int(most, 8))) + 1
  end function
end program
