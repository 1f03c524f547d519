! Diffuses heat through a cube.
function kernel(n, rounds) bind(c)
  use iso_c_binding
  implicit none
  integer(c_long), value :: n, rounds
  real(c_double) :: kernel
  real(c_double), allocatable :: u(:, :, :, :)
  integer(c_long) :: i, j, k, round, old, new

  allocate (u(0:n + 1, 0:n + 1, 0:n + 1, 0:1))
  do concurrent(old=0:1, k=0:n + 1, j=0:n + 1, i=0:n + 1)
    u(i, j, k, old) = mod(i + 3*j + 5*k, 11_c_long)
  end do
  do round = 1, rounds
    new = mod(round, 2_c_long)
    old = 1 - new
    do k = 1, n
      do j = 1, n
        do i = 1, n
          u(i, j, k, new) = 0.4d0*u(i, j, k, old) + 0.1d0*(u(i - 1, j, k, old) + u(i + 1, j, k, old) &
                            + u(i, j - 1, k, old) + u(i, j + 1, k, old) + u(i, j, k - 1, old) + u(i, j, k + 1, old))
        end do
      end do
    end do
  end do
  kernel = u(n/2, n/2, n/2, 1)
end function
