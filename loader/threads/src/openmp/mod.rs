//! OpenMP, through the entry points that GCC's compilers call (the libgomp ABI).

mod api;
pub(crate) mod environment;
mod loops;
mod schedule;
mod task;
pub(crate) mod team;

use std::ffi::c_void;

/// The body of a construct, which the compiler has made into a function.
type Body = unsafe extern "C" fn(*mut c_void);

/// What libgomp answers rightly without knowing of our threads.
const LEFT_ALONE: &[&str] = &[
    "get_wtime",
    "get_wtick",
    "alloc",
    "free",
    "calloc",
    "realloc",
    "aligned_alloc",
    "aligned_calloc",
    "init_allocator",
    "destroy_allocator",
    "get_default_allocator",
    "set_default_allocator",
    "get_num_devices",
    "get_default_device",
    "set_default_device",
    "get_initial_device",
    "get_device_num",
    "is_initial_device",
    "get_num_teams",
    "get_team_num",
    "get_max_task_priority",
    "get_supported_active_levels",
    "get_proc_bind",
    "get_num_places",
    "offload_register_ver",
    "offload_unregister_ver",
    "warning",
    "error",
];

pub(crate) fn replacement(name: &str) -> Option<usize> {
    let bare = name.strip_prefix("GOMP_").or_else(|| name.strip_prefix("omp_"))?;
    let modules = [team::replacement, loops::replacement, task::replacement, api::replacement];
    let is_left_alone = LEFT_ALONE.contains(&bare.trim_end_matches('_'));
    let supported = modules.into_iter().find_map(|replacement| replacement(name));
    supported.or_else(|| (!is_left_alone).then(|| crate::unsupported::stub(name)))
}
