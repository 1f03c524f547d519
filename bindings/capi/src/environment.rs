//! Starting and ending MPI, memory and enquiries (MPI 3.1, chapter 8).

use crate::attribute::delete_all;
use crate::prelude::*;
use crate::process::Phase;

pub(crate) fn mpi_init(me: &Process, _argc: usize, _argv: usize) -> Result<()> {
    require!(
        me.phase.get() == Phase::Fresh,
        Other,
        "MPI has been initialised before; that can be done only once"
    );
    me.phase.set(Phase::Running);
    me.record(|| maquette_smpi::action::Action::Init);
    me.perform(me.rank().init());
    Ok(())
}

pub(crate) fn mpi_init_thread(
    me: &Process,
    argc: usize,
    argv: usize,
    required: i32,
    provided: Out<i32>,
) -> Result<()> {
    mpi_init(me, argc, argv)?;
    me.thread_level.set(required.clamp(MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE) as u8);
    mpi_query_thread(me, provided)
}

pub(crate) fn mpi_query_thread(me: &Process, provided: Out<i32>) -> Result<()> {
    provided.answer(me.thread_level.get().into())
}

pub(crate) fn mpi_is_thread_main(_: &Process, flag: Out<bool>) -> Result<()> {
    flag.answer(!maquette_loader::on_other_thread() && maquette_loader::thread_id().is_none())
}

pub(crate) fn mpi_finalize(me: &Process) -> Result<()> {
    require!(me.phase.get() == Phase::Running, Other, "there is no MPI_Init for it to end");
    delete_all(me, MPI_COMM_SELF)?;
    delete_all(me, MPI_COMM_WORLD)?;
    me.phase.set(Phase::Finalized);
    // An open session may still communicate.
    if me.rare_if_any().is_some_and(|rare| rare.sessions > 0) {
        Ok(())
    } else {
        me.record(|| maquette_smpi::action::Action::Finalize);
        me.perform(me.rank().finalize())
    }
}

pub(crate) fn mpi_initialized(me: &Process, flag: Out<bool>) -> Result<()> {
    flag.answer(me.phase.get() != Phase::Fresh)
}

pub(crate) fn mpi_finalized(me: &Process, flag: Out<bool>) -> Result<()> {
    flag.answer(me.phase.get() == Phase::Finalized)
}

/// An aborted run fails even if the code, as an exit status, would be zero.
pub(crate) fn mpi_abort(me: &Process, _comm: Handle, code: i32) -> Result<()> {
    let call = me.rank().job().describe(me.rank().call());
    me.abort((code & 0xff).max(1), format!("rank {} called {call} with error code {code}", me.index()))
}

pub(crate) fn mpi_get_version(_: &Process, version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(MPI_VERSION);
    subversion.answer(MPI_SUBVERSION)
}

pub(crate) fn mpi_get_library_version(_: &Process, version: TextOut, length: Out<usize>) -> Result<()> {
    let text = concat!("Maquette ", env!("CARGO_PKG_VERSION"), ", a simulated MPI with the MPICH ABI");
    length.answer(version.set(text, MPI_MAX_LIBRARY_VERSION_STRING as usize))
}

pub(crate) fn mpi_get_processor_name(me: &Process, name: TextOut, length: Out<usize>) -> Result<()> {
    length.answer(name.set(me.host_name(), MPI_MAX_PROCESSOR_NAME as usize))
}

pub(crate) fn mpi_alloc_mem(_: &Process, size: usize, _: Info, base: Out<usize>) -> Result<()> {
    let address = maquette_loader::data::allocate(size.max(1));
    require!(!address.is_null(), NoMem, "cannot allocate {size} bytes");
    base.answer(address as usize)
}

pub(crate) fn mpi_free_mem(_: &Process, base: usize) -> Result<()> {
    // SAFETY: the program passed what `MPI_Alloc_mem` gave it.
    unsafe { libc::free(base as *mut _) };
    Ok(())
}

/// The standard gives it no effect: it is there for profiling tools to intercept.
pub(crate) fn mpi_pcontrol(_: &Process, _level: i32) -> Result<()> {
    Ok(())
}

pub(crate) fn mpix_gpu_query_support(_: &Process, _kind: i32, supported: Out<bool>) -> Result<()> {
    supported.answer(false)
}

pub(crate) fn mpix_query_cuda_support(_: &Process) -> Result<i32> {
    Ok(0)
}

pub(crate) use mpix_query_cuda_support as mpix_query_hip_support;
pub(crate) use mpix_query_cuda_support as mpix_query_ze_support;
