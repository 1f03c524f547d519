! Opens an input and an output in the same way, as Fortran does unless told. The input says how many
! barriers to make. If it is 9, the program also rewrites it, as it would a restart file.
program units
  use mpi_f08
  implicit none
  integer :: rank, rounds, round
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 0) then
    call execute_command_line('echo start >> runs')
    open (10, file='deck')
    read (10, *) rounds
    if (rounds == 9) then
      rewind (10)
      write (10, *) 1
    end if
    close (10)
  end if
  call MPI_Bcast(rounds, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
  do round = 1, rounds
    call MPI_Barrier(MPI_COMM_WORLD)
  end do
  call MPI_Finalize()
end program
