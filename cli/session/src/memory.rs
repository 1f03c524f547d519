//! The machine's memory. A run that needs more than there is says so, before the kernel kills it.

use std::alloc::{GlobalAlloc, Layout};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use maquette_text::{Bytes, counted};

/// Well below what a rank and a worker really take, so that no run that fits is refused.
const LEAST_PER_RANK: u64 = 256;
const LEAST_PER_WORKER: u64 = 128;
/// A run stops when less than this is left, if it is what has taken the rest.
const RESERVE: u64 = 128 << 20;

/// A figure in one of the kernel's tables, in bytes.
fn figure(table: &str, name: &str) -> Option<u64> {
    let line = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn table(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The least limit of this process's control group and those above it: a container's, or a batch job's.
fn group_limit() -> u64 {
    let own = table("/proc/self/cgroup");
    let own = own.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let limit =
        |group: &Path| table(Path::new("/sys/fs/cgroup").join(group).join("memory.max")).trim().parse().ok();
    Path::new(own).ancestors().filter_map(limit).min().unwrap_or(u64::MAX)
}

/// The bytes that are available without swapping, if the system says.
pub fn available_memory() -> Option<u64> {
    Some(figure(&table("/proc/meminfo"), "MemAvailable")?.min(group_limit()))
}

/// Refuses a run that cannot fit. `stack` is the least that each rank's stack takes.
pub(crate) fn check(ranks: usize, workers: u64, stack: u64) -> Result<()> {
    let machine = table("/proc/meminfo");
    let swap = figure(&machine, "SwapTotal").unwrap_or(0);
    let whole = figure(&machine, "MemTotal").unwrap_or(u64::MAX).min(group_limit()).saturating_add(swap);
    let whole =
        whole.min(rustix::process::getrlimit(rustix::process::Resource::As).current.unwrap_or(u64::MAX));
    let needed = ranks as u64 * (LEAST_PER_RANK + stack) + workers * LEAST_PER_WORKER;
    ensure!(
        needed <= whole,
        "{}{} need more than {:.2} of memory, and this process can have {:.2}: choose fewer",
        counted(ranks as u64, "rank"),
        if workers > 0 { format!(" and {}", counted(workers, "worker")) } else { String::new() },
        Bytes(needed as f64),
        Bytes(whole as f64),
    );
    Ok(())
}

/// What this process holds, if the machine has next to nothing left, and mostly for that reason.
fn hoard(machine: &str, process: &str, limit: u64) -> Option<u64> {
    let held = figure(process, "RssAnon")? + figure(process, "VmPTE")?;
    let left =
        figure(machine, "MemAvailable")?.min(limit.saturating_sub(held)) + figure(machine, "SwapFree")?;
    let whole = figure(machine, "MemTotal")?.min(limit);
    (left < RESERVE.min(whole / 20) && held > whole / 4).then_some(held)
}

/// Gives a test of whether the run must stop now, which says why.
pub(crate) fn gauge() -> impl Fn() -> Option<String> {
    let limit = group_limit();
    move || {
        let held = hoard(&table("/proc/meminfo"), &table("/proc/self/status"), limit)?;
        Some(format!("the run has taken {:.2} of memory, and there is no more{ADVICE}", Bytes(held as f64)))
    }
}

const ADVICE: &str =
    "\nUse fewer ranks or outputs, or look for a loop that sends messages which nobody receives.\n";

/// An allocator that ends the process with a message, where Rust would abort.
pub struct Candid<A>(pub A);

#[allow(unsafe_code, reason = "an allocator deals in raw memory")]
mod allocation {
    use super::*;

    #[inline]
    fn granted(memory: *mut u8) -> *mut u8 {
        if memory.is_null() { refused() } else { memory }
    }

    #[cold]
    fn refused() -> ! {
        for text in ["maquette: error: the system refuses more memory (see `ulimit -v`)", ADVICE] {
            let _ = rustix::io::write(rustix::stdio::stderr(), text.as_bytes());
        }
        // SAFETY: it only ends the process. Exit handlers might allocate.
        unsafe { libc::_exit(1) }
    }

    // SAFETY: every call is passed on as it is, under the same contract.
    unsafe impl<A: GlobalAlloc> GlobalAlloc for Candid<A> {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as above.
            granted(unsafe { self.0.alloc(layout) })
        }

        #[inline]
        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as above.
            granted(unsafe { self.0.alloc_zeroed(layout) })
        }

        #[inline]
        unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: as above.
            granted(unsafe { self.0.realloc(memory, layout, size) })
        }

        #[inline]
        unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
            // SAFETY: as above.
            unsafe { self.0.dealloc(memory, layout) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stops_only_if_it_has_itself_used_up_memory_and_swap() {
        let stops = |available: u64, swap: u64, held: u64, limit: u64| {
            let [available, swap, held] = [available, swap, held].map(|mebibytes| mebibytes << 10);
            let machine =
                format!("MemTotal: 8388608 kB\nMemAvailable:  {available} kB\nSwapFree: {swap} kB\n");
            hoard(&machine, &format!("RssAnon:\t{held} kB\nVmPTE:\t0 kB\n"), limit).is_some()
        };
        assert!(stops(100, 0, 7000, u64::MAX) && stops(7000, 0, 1000, 1 << 30));
        assert!(!stops(200, 0, 7000, u64::MAX) && !stops(100, 500, 7000, u64::MAX));
        assert!(!stops(100, 0, 50, u64::MAX) && !stops(7000, 0, 900, 1 << 30));
    }
}
