! Fortran reaches the same runtime. It passes under MPICH too.
program constructs
  use mpi
  use omp_lib
  implicit none
  integer :: rank, error, i, total, own, locked
  integer(omp_lock_kind) :: lock
  character(8) :: text
  common /private/ own
  !$omp threadprivate(/private/)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call omp_set_num_threads(3)
  call omp_init_lock(lock)
  total = 0
  locked = 0
  own = rank
  !$omp parallel copyin(/private/) private(text)
  write (text, '(i0)') own + omp_get_thread_num()
  !$omp do schedule(dynamic, 3) reduction(+:total)
  do i = 1, 100
    total = total + i
  end do
  read (text, *) own
  call omp_set_lock(lock)
  locked = locked + own
  call omp_unset_lock(lock)
  !$omp end parallel
  if (total /= 5050 .or. locked /= 3*rank + 3) error stop 'wrong'
  call MPI_Finalize(error)
end program
