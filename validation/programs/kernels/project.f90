! Takes one vector's component out of another, in single precision and array syntax.
function kernel(n, rounds) bind(c)
  use iso_c_binding
  implicit none
  integer(c_long), value :: n, rounds
  real(c_double) :: kernel
  real(c_float), allocatable :: x(:), y(:)
  real(c_float) :: length
  integer(c_long) :: i, round

  allocate (x(n), y(n))
  do i = 1, n
    x(i) = mod(i, 5_c_long)
    y(i) = mod(i, 3_c_long)
  end do
  do round = 1, rounds
    length = dot_product(x, y)/real(64*n*round, c_float)
    y = y - length*x
  end do
  kernel = y(n/2)
end function
