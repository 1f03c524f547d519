//! Finds out which events really count on this machine.

use maquette_emulation as emulation;
use serde::Serialize;

use crate::real::{Papi, probe};

/// An event, and how it can be counted.
#[derive(Clone, Debug, Serialize)]
pub struct Availability {
    /// Its name.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Whether code built with `--counters` counts it.
    pub emulated: bool,
    /// Whether this machine has just counted it.
    pub real: bool,
    /// Why this machine cannot count it.
    pub reason: Option<String>,
}

/// What works on this machine, and why the rest does not.
#[derive(Clone, Debug, Serialize)]
pub struct Survey {
    /// The version of PAPI in use.
    pub papi: Option<String>,
    /// What stands in the way of real events.
    pub obstacles: Vec<String>,
    /// The emulated events, then the others that PAPI knows.
    pub events: Vec<Availability>,
}

impl Survey {
    /// Tries to start and read every event whose name `wanted` accepts.
    pub fn take(wanted: impl Fn(&str) -> bool) -> Survey {
        let papi = Papi::open();
        let emulated =
            emulation::Event::ALL.iter().map(|event| (event.name().into(), event.description().into()));
        let known = papi.clone().map(Papi::events).unwrap_or_default();
        let others = known.into_iter().filter(|(name, _)| emulation::Event::from_name(name).is_none());
        let examine = |(name, description): (String, String)| {
            let reason = papi.clone().and_then(|papi| probe(papi, &name)).err();
            let emulated = emulation::Event::from_name(&name).is_some();
            Availability { name, description, emulated, real: reason.is_none(), reason }
        };
        Survey {
            events: emulated.chain(others).filter(|(name, _)| wanted(name)).map(examine).collect(),
            obstacles: match &papi {
                Ok(papi) => obstacles(*papi),
                Err(reason) => vec![format!("{reason}; {}", Papi::REMEDY)],
            },
            papi: Papi::version(),
        }
    }
}

/// Why the processor's own events may fail, as far as the system tells.
pub(crate) fn hardware_obstacle() -> Option<String> {
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    match paranoia.map(|level| level.trim().parse::<i32>()) {
        Err(_) => return Some("this kernel has no perf events".into()),
        Ok(Ok(level @ 3..)) => {
            return Some(format!("kernel.perf_event_paranoid is {level}, and ordinary users need 2 or less"));
        }
        Ok(_) => {}
    }
    let is_core_pmu = |name: &str| name.starts_with("cpu") || name.starts_with("arm");
    let mut sources = std::fs::read_dir("/sys/bus/event_source/devices").ok()?.flatten();
    let absent = !sources.any(|source| is_core_pmu(&source.file_name().to_string_lossy()));
    absent.then(|| "the kernel sees no hardware counters (no PMU), as is usual in a virtual machine".into())
}

fn obstacles(papi: Papi) -> Vec<String> {
    let disabled = papi.disabled_components().into_iter();
    let mut obstacles: Vec<String> = hardware_obstacle().into_iter().collect();
    obstacles.extend(disabled.map(|(name, reason)| format!("PAPI's component {name} is disabled: {reason}")));
    if papi.component("perf::TASK-CLOCK").is_err() {
        obstacles.push("this PAPI offers not even the kernel's events; conda-forge's papi 7.2 does".into());
    }
    obstacles
}
