!     What Fortran's conventions change: special addresses, indices from
!     one, padded strings and callbacks. Needs at least two ranks.
      program classic
#ifdef MODULE
      use mpi
      implicit none
#else
      implicit none
      include 'mpif.h'
#endif
      integer e, rank, ranks, x, got, which, info, op, key, dup, length
      integer requests(2), status(MPI_STATUS_SIZE)
      integer(kind=MPI_ADDRESS_KIND) attribute, state
      logical flag
      character(len=12) text
      external larger, add_state

      call MPI_Init(e)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)

      x = rank
      call MPI_Op_create(larger, .true., op, e)
      call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_INTEGER, op,
     &    MPI_COMM_WORLD, e)
      call MPI_Op_free(op, e)
      if (x .ne. ranks - 1) stop 1

      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 7,
     &    MPI_COMM_WORLD, requests(2), e)
      call MPI_Send(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 7,
     &    MPI_COMM_WORLD, e)
      call MPI_Waitany(2, requests, which, status, e)
      if (which .ne. 2 .or. status(MPI_TAG) .ne. 7) stop 2
      if (status(MPI_SOURCE) .ne. mod(rank + ranks - 1, ranks)) stop 3
      call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, e)
      if (which .ne. MPI_UNDEFINED) stop 4

      call MPI_Info_create(info, e)
      call MPI_Info_set(info, ' colour  ', ' sea green ', e)
      text = 'xxxxxxxxxxxx'
      call MPI_Info_get(info, 'absent', 12, text, flag, e)
      if (flag) stop 5
      length = 12
      call MPI_Info_get_string(info, 'colour', length, text, flag, e)
      if (text .ne. 'sea green' .or. length .ne. 9) stop 6
      call MPI_Info_free(info, e)

      call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, attribute,
     &    flag, e)
      if (attribute .lt. 32767 .or. attribute .gt. huge(0)) stop 7
      state = rank
      attribute = 2_8**40
      call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN,
     &    key, state, e)
      call MPI_Comm_set_attr(MPI_COMM_WORLD, key, attribute, e)
      call MPI_Comm_dup(MPI_COMM_WORLD, dup, e)
      call MPI_Comm_get_attr(dup, key, attribute, flag, e)
      if (attribute .ne. 2_8**40 + rank) stop 8
      call MPI_Comm_free(dup, e)

      if (rank .eq. 0) print '(a)', 'right'
      call MPI_Finalize(e)
      end

      subroutine larger(a, b, n, datatype)
      integer n, datatype, a(n), b(n)
      b = max(a, b)
      end

      subroutine add_state(comm, key, state, old, new, flag, e)
      integer comm, key, e
      integer(kind=8) state, old, new
      logical flag
      new = old + state
      flag = .true.
      e = 0
      end
