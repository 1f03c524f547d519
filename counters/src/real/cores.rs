//! Keeps the thread on the cores that count its events.
//!
//! Each kind of core in a hybrid Intel processor has a PMU of its own, and an event stands still while its
//! thread is on the other kind. PAPI takes an event for the performance cores' unless it names another PMU.
#![allow(unsafe_code)]

use std::fs;
use std::path::Path;

const PMUS: &str = "/sys/bus/event_source/devices";
/// How libpfm's names for the efficient cores' PMUs end: Gracemont, Crestmont and Skymont.
const EFFICIENT: [&str; 3] = ["_grt", "_cmt", "_skt"];

/// The processors of one kind.
pub(super) struct Cores(Vec<usize>);

/// The thread stays on some cores until this is dropped.
pub(super) struct Pinned(libc::cpu_set_t);

impl Cores {
    /// Those that count these events, unless any core does.
    pub(super) fn counting(names: &[&str]) -> Result<Option<Cores>, String> {
        Cores::among(Path::new(PMUS), names)
    }

    fn among(pmus: &Path, names: &[&str]) -> Result<Option<Cores>, String> {
        let list = |pmu: &str| fs::read_to_string(pmus.join(pmu).join("cpus")).ok();
        let (Some(performance), Some(efficient)) = (list("cpu_core"), list("cpu_atom")) else {
            return Ok(None);
        };
        let mut of_cores = names.iter().filter_map(|name| is_of_efficient_cores(name));
        let Some(is_efficient) = of_cores.next() else { return Ok(None) };
        if of_cores.any(|other| other != is_efficient) {
            return Err("some count only on performance cores, and others only on efficient ones".into());
        }
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let list = if is_efficient { efficient } else { performance };
        Ok(Some(Cores(list.trim().split(',').filter_map(range).flatten().collect())))
    }

    pub(super) fn pin(&self) -> Result<Pinned, String> {
        // SAFETY: zeros are an empty set, the calls are told the sets' size, and each number is within it.
        unsafe {
            let (mut before, mut wanted) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut before);
            for &core in self.0.iter().filter(|&&core| core < libc::CPU_SETSIZE as usize) {
                if libc::CPU_ISSET(core, &before) {
                    libc::CPU_SET(core, &mut wanted);
                }
            }
            match libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &wanted) {
                0 => Ok(Pinned(before)),
                _ => Err("this process may use none of the cores that count them; widen its affinity".into()),
            }
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the call is told the set's size.
        unsafe { libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &self.0) };
    }
}

/// Nothing for an event that no core counts: another component's, or one of the kernel's own.
fn is_of_efficient_cores(name: &str) -> Option<bool> {
    let name = name.to_ascii_lowercase();
    let pmu = name.split_once("::").map_or("", |(pmu, _)| pmu);
    let is_software = pmu == "perf"
        && ["clock", "faults", "switches", "migrations", "::cs"].iter().any(|word| name.contains(word));
    (!is_software && !name.contains(":::")).then(|| EFFICIENT.iter().any(|end| pmu.ends_with(end)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_choose_their_kind_of_core() {
        let pmus = tempfile::tempdir().unwrap();
        let cores = |names: &[&str]| Cores::among(pmus.path(), names).map(|cores| cores.map(|it| it.0));
        assert_eq!(cores(&["PAPI_TOT_INS"]), Ok(None));
        for (pmu, list) in [("cpu_core", "0-2,7\n"), ("cpu_atom", "4-5\n")] {
            fs::create_dir(pmus.path().join(pmu)).unwrap();
            fs::write(pmus.path().join(pmu).join("cpus"), list).unwrap();
        }
        assert_eq!(cores(&["PAPI_TOT_INS", "adl_glc::INST_RETIRED"]), Ok(Some(vec![0, 1, 2, 7])));
        assert_eq!(cores(&["perf::TASK-CLOCK", "adl_grt::INST_RETIRED"]), Ok(Some(vec![4, 5])));
        assert_eq!(cores(&["perf::PAGE-FAULTS", "rapl:::PACKAGE_ENERGY"]), Ok(None));
        assert!(cores(&["PAPI_TOT_INS", "adl_grt::INST_RETIRED"]).is_err());
    }

    #[test]
    fn a_thread_is_pinned_and_let_go() {
        let allowed = || {
            let status = fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
        };
        let before = allowed();
        let first = before.split(['-', ',']).next().unwrap();
        let pinned = Cores(vec![first.parse().unwrap()]).pin().unwrap();
        assert_eq!(allowed(), first);
        drop(pinned);
        assert_eq!(allowed(), before);
        assert!(Cores(Vec::new()).pin().is_err());
    }
}
