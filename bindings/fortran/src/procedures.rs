//! The procedures that only Fortran has.

use crate::section::Descriptor;
use crate::x86_64::export;

type Unused = usize;
type Ierror<'a> = Option<&'a mut i32>;

fn succeed(ierror: Ierror) {
    if let Some(ierror) = ierror {
        *ierror = 0;
    }
}

extern "C" fn equal(a: &i32, b: &i32) -> i32 {
    i32::from(a == b)
}

extern "C" fn unequal(a: &i32, b: &i32) -> i32 {
    i32::from(a != b)
}

include!(concat!(env!("OUT_DIR"), "/comparisons.rs"));

extern "C" fn no_copy(_: Unused, _: Unused, _: Unused, _: Unused, _: Unused, flag: &mut i32, ierror: Ierror) {
    *flag = 0;
    succeed(ierror);
}
export!(no_copy: mpi_null_copy_fn_ mpi_comm_null_copy_fn_ mpi_type_null_copy_fn_ mpi_win_null_copy_fn_
    __mpi_f08_callbacks_MOD_mpi_comm_null_copy_fn __mpi_f08_callbacks_MOD_mpi_type_null_copy_fn
    __mpi_f08_callbacks_MOD_mpi_win_null_copy_fn);

extern "C" fn no_delete(_: Unused, _: Unused, _: Unused, _: Unused, ierror: Ierror) {
    succeed(ierror);
}
export!(no_delete: mpi_null_delete_fn_ mpi_comm_null_delete_fn_ mpi_type_null_delete_fn_ mpi_win_null_delete_fn_
    __mpi_f08_callbacks_MOD_mpi_comm_null_delete_fn __mpi_f08_callbacks_MOD_mpi_type_null_delete_fn
    __mpi_f08_callbacks_MOD_mpi_win_null_delete_fn);

extern "C" fn dup<T: Copy>(
    _: Unused,
    _: Unused,
    _: Unused,
    from: &T,
    to: &mut T,
    flag: &mut i32,
    ierror: Ierror,
) {
    (*to, *flag) = (*from, 1);
    succeed(ierror);
}
export!(dup::<i32>: mpi_dup_fn_);
export!(dup::<isize>: mpi_comm_dup_fn_ mpi_type_dup_fn_ mpi_win_dup_fn_ __mpi_f08_callbacks_MOD_mpi_comm_dup_fn
    __mpi_f08_callbacks_MOD_mpi_type_dup_fn __mpi_f08_callbacks_MOD_mpi_win_dup_fn);

/// That the compiler cannot see into it is all that `MPI_F_sync_reg` is for.
extern "C" fn nothing() {}
export!(nothing: mpi_f_sync_reg_ pmpi_f_sync_reg_ mpi_f_sync_reg_f08ts_ mpi_conversion_fn_null_
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null);

/// C's form of a conversion function.
pub(crate) fn conversion(given: usize) -> usize {
    let null =
        [mpi_conversion_fn_null_ as *const (), __mpi_f08_callbacks_MOD_mpi_conversion_fn_null as *const ()];
    if null.contains(&(given as *const ())) { 0 } else { given }
}

extern "C" fn copy_status(from: &[i32; 5], to: &mut [i32; 5], ierror: Ierror) {
    *to = *from;
    succeed(ierror);
}
export!(copy_status: mpi_status_f2f08_f08_ mpi_status_f082f_f08_
    __mpi_f08_types_MOD_mpi_status_f2f08 __mpi_f08_types_MOD_mpi_status_f082f);

unsafe extern "C" fn size_of_element(descriptor: usize, size: &mut i32, ierror: Ierror) {
    // SAFETY: the interface asks for a descriptor.
    *size = unsafe { Descriptor::at(descriptor) }.element_bytes() as i32;
    succeed(ierror);
}
export!(size_of_element: mpi_sizeof_f08ts_
    __mpi_f08_types_MOD_mpi_sizeof_character __mpi_f08_types_MOD_mpi_sizeof_logical
    __mpi_f08_types_MOD_mpi_sizeof_xint8 __mpi_f08_types_MOD_mpi_sizeof_xint16
    __mpi_f08_types_MOD_mpi_sizeof_xint32 __mpi_f08_types_MOD_mpi_sizeof_xint64
    __mpi_f08_types_MOD_mpi_sizeof_xreal32 __mpi_f08_types_MOD_mpi_sizeof_xreal64
    __mpi_f08_types_MOD_mpi_sizeof_xreal128 __mpi_f08_types_MOD_mpi_sizeof_xcomplex32
    __mpi_f08_types_MOD_mpi_sizeof_xcomplex64 __mpi_f08_types_MOD_mpi_sizeof_xcomplex128);

/// `MPI_Sizeof` in MPICH's `mpi` module, which has a procedure for each type.
extern "C" fn size<const BYTES: i32>(_: Unused, size: &mut i32, ierror: Ierror) {
    *size = BYTES;
    succeed(ierror);
}
export!(size::<1>: __mpi_sizeofs_MOD_mpi_sizeof_ch __mpi_sizeofs_MOD_mpi_sizeof_chv
    __mpi_sizeofs_MOD_mpi_sizeof_i1 __mpi_sizeofs_MOD_mpi_sizeof_i1v);
export!(size::<2>: __mpi_sizeofs_MOD_mpi_sizeof_i2 __mpi_sizeofs_MOD_mpi_sizeof_i2v);
export!(size::<4>: __mpi_sizeofs_MOD_mpi_sizeof_i __mpi_sizeofs_MOD_mpi_sizeof_iv __mpi_sizeofs_MOD_mpi_sizeof_l
    __mpi_sizeofs_MOD_mpi_sizeof_lv __mpi_sizeofs_MOD_mpi_sizeof_r __mpi_sizeofs_MOD_mpi_sizeof_rv);
export!(size::<8>: __mpi_sizeofs_MOD_mpi_sizeof_i8 __mpi_sizeofs_MOD_mpi_sizeof_i8v __mpi_sizeofs_MOD_mpi_sizeof_d
    __mpi_sizeofs_MOD_mpi_sizeof_dv __mpi_sizeofs_MOD_mpi_sizeof_cx __mpi_sizeofs_MOD_mpi_sizeof_cxv);
