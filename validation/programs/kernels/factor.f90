! Factors a diagonally dominant matrix into triangles.
function kernel(n, rounds) bind(c)
  use iso_c_binding
  implicit none
  integer(c_long), value :: n, rounds
  real(c_double) :: kernel
  real(c_double), allocatable :: a(:, :)
  integer(c_long) :: i, j, k, round

  allocate (a(n, n))
  do round = 1, rounds
    do concurrent(j=1:n, i=1:n)
      a(i, j) = mod(i*j + round, 7_c_long) + merge(9*n, 0_c_long, i == j)
    end do
    do k = 1, n - 1
      a(k + 1:, k) = a(k + 1:, k)/a(k, k)
      do j = k + 1, n
        do i = k + 1, n
          a(i, j) = a(i, j) - a(i, k)*a(k, j)
        end do
      end do
    end do
  end do
  kernel = a(n, n)
end function
