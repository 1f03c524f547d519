! Rank 0 tests a receive until rank 1 sends, after 1,000 s, and then spins on three clocks for
! 10 s each. It prints the time after each wait, and then how often it tested.
program loops
  use mpi
  implicit none
  integer :: rank, word, request, error
  integer(8) :: tests, first, now, rate
  logical :: flag
  double precision :: start, used

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) then
    call sleep(1000)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, error)
  else
    call MPI_Irecv(word, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, request, error)
    flag = .false.
    tests = 0
    do while (.not. flag)
      call MPI_Test(request, flag, MPI_STATUS_IGNORE, error)
      tests = tests + 1
    end do
    start = MPI_Wtime()
    print *, start
    do while (MPI_Wtime() < start + 10)
    end do
    print *, MPI_Wtime()
    call system_clock(first, rate)
    now = first
    do while (now - first < 10 * rate)
      call system_clock(now)
    end do
    print *, MPI_Wtime()
    call cpu_time(start)
    used = start
    do while (used < start + 10)
      call cpu_time(used)
    end do
    print *, MPI_Wtime(), tests
  end if
  call MPI_Finalize(error)
end program
