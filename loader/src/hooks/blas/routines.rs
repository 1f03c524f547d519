//! The routines that a BLAS divides among its threads, and the wrappers through which they are called.

use std::ffi::CStr;

use super::Blas;
use crate::local::RankLocal;
use crate::memory;

/// Without their letter for the type. Every library divides these.
const MATRIX_MATRIX: &[&str] =
    &["gemm", "gemm3m", "gemmt", "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm"];
/// All but BLIS do these.
const OTHERS: &[&str] =
    &["gemv", "ger", "geru", "gerc", "symv", "hemv", "getrf", "getrs", "gesv", "potrf", "trtri", "lauum"];

/// Whether `blas` divides the routine that goes by `name` in one of its interfaces.
pub(super) fn is_divided(blas: Blas, name: &CStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let name = ["scipy_", "cblas_", "lapacke_", "bli_"]
        .iter()
        .fold(&*name, |name, start| name.trim_start_matches(start));
    let name = ["_", "64", "_", "_work"].iter().fold(name, |name, end| name.trim_end_matches(end));
    let is_listed =
        |stem: &str| MATRIX_MATRIX.contains(&stem) || blas != Blas::Blis && OTHERS.contains(&stem);
    name.strip_prefix(['s', 'd', 'c', 'z']).is_some_and(is_listed) || blas == Blas::Blis && is_listed(name)
}

/// The function behind each wrapper that is in use. Never swapped.
static TARGETS: RankLocal<Vec<(usize, Blas)>> = RankLocal::new(Vec::new());

/// No routine takes more than these. Any that it does not take are read from its caller's frame, and ignored.
macro_rules! with_arguments {
    ($($word:ident)*) => {
        type Routine = unsafe extern "C-unwind" fn(f64, f64, $($word: usize),*) -> usize;

        unsafe extern "C-unwind" fn wrapper<const ROW: usize, const COLUMN: usize>(alpha: f64, beta: f64, $($word: usize),*) -> usize {
            // SAFETY: the program's own call.
            forward(ROW * WRAPPERS[0].len() + COLUMN, &|routine| unsafe { routine(alpha, beta, $($word),*) })
        }
    };
}
with_arguments!(a b c d e f g h i j k l m n o p q r s t);

#[inline(never)]
fn forward(index: usize, call: &dyn Fn(Routine) -> usize) -> usize {
    let (address, blas) = TARGETS.with(|targets| targets[index]);
    // SAFETY: `wrap` was given a routine's address.
    let routine = unsafe { std::mem::transmute::<usize, Routine>(memory::for_resident(address)) };
    super::divide(blas, || call(routine))
}

macro_rules! wrappers {
    (@row $row:literal [$($column:literal)*]) => { [$(wrapper::<$row, $column>),*] };
    ($($row:literal)* x $columns:tt) => { [$(wrappers!(@row $row $columns)),*] };
}
static WRAPPERS: [[Routine; 20]; 20] = wrappers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 x [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19]);

/// The address of a wrapper for the routine at `address`, unless all are in use.
pub(super) fn wrap(address: usize, blas: Blas) -> Option<usize> {
    let index = TARGETS.with(|targets| {
        targets.iter().position(|target| target.0 == address).unwrap_or_else(|| {
            targets.push((address, blas));
            targets.len() - 1
        })
    });
    WRAPPERS.as_flattened().get(index).map(|&wrapper| wrapper as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routines_are_known_in_every_interface() {
        for name in [
            c"dgemm_",
            c"DGEMM",
            c"cblas_ztrsm",
            c"scipy_cblas_sgemm64_",
            c"dsyrk_64_",
            c"LAPACKE_dpotrf_work",
        ] {
            assert!(is_divided(Blas::Open, name), "{name:?}");
        }
        assert!(is_divided(Blas::Blis, c"bli_gemm") && is_divided(Blas::Blis, c"bli_dgemm"));
        for (blas, name) in [(Blas::Open, c"ddot_"), (Blas::Open, c"dgemm_nn"), (Blas::Blis, c"dgemv_")] {
            assert!(!is_divided(blas, name), "{name:?}");
        }
    }
}
