! Counts the 2,000 floating-point operations of one sweep.
program own_papi
  use mpi
  implicit none
  include 'f90papi.h'
  integer :: check, set, i
  integer(8) :: values(2)
  real(8) :: x(1000), y(1000)

  call MPI_Init(check)
  call MPI_Bcast(x, 1000, MPI_REAL8, 0, MPI_COMM_WORLD, check)
  y = 1
  check = PAPI_VER_CURRENT
  set = PAPI_NULL
  call PAPIF_library_init(check)
  call PAPIF_create_eventset(set, check)
  call PAPIF_add_event(set, PAPI_DP_OPS, check)
  call PAPIF_add_named_event(set, 'PAPI_FP_OPS  ', check)
  call MPI_Bcast(y, 1000, MPI_REAL8, 0, MPI_COMM_WORLD, check)
  call PAPIF_start(set, check)
  do i = 1, 1000
    y(i) = y(i) + 1.5d0 * x(i)
  end do
  call PAPIF_stop(set, values, check)
  print '(i0, 1x, i0, 1x, i0)', check, values
  call MPI_Bcast(y, 1000, MPI_REAL8, 0, MPI_COMM_WORLD, check)
  call MPI_Finalize(check)
end program
