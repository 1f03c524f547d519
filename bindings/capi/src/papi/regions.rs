//! High-level regions. Each rank writes them in PAPI's format, which `papi_hl_output_writer.py` reads.

use std::ffi::{c_char, c_int};
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs, io};

use serde_json::{Map, Value, json};

use super::sets::EventSet;
use super::{Fault, Outcome, Ref, State, States, evaluate, timers, warn};
use crate::caller::Caller;

const DEFAULT_EVENTS: [&str; 4] = ["PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_FP_INS", "PAPI_FP_OPS"];
const CLOCKS: [&str; 2] = ["cycles", "real_time_nsec"];

/// One visit to a region. Each reading holds the clocks, then the events.
struct Region {
    name: String,
    parent: Option<usize>,
    start: Vec<i64>,
    reads: Vec<Vec<i64>>,
    end: Option<Vec<i64>>,
}

#[derive(Default)]
pub(super) struct Regions {
    pub(super) set: Option<EventSet>,
    events: Vec<String>,
    /// Those marked `=instant`, whose readings are given as they are.
    instants: Vec<String>,
    folder: PathBuf,
    all: Vec<Region>,
    open: Vec<usize>,
}

impl Regions {
    fn start(&mut self, me: &Caller) -> Outcome {
        if self.all.is_empty() {
            let asked = env::var("PAPI_EVENTS").unwrap_or_default();
            for word in asked.split(',').map(|word| word.replace(' ', "")).filter(|word| !word.is_empty()) {
                self.instants.extend(word.strip_suffix("=instant").map(String::from));
                self.events.push(word.trim_end_matches("=instant").trim_end_matches("=delta").to_owned());
            }
            if self.events.is_empty() {
                let works = |name: &&str| me.meters().event(name).is_ok();
                // If none works, the first says why.
                self.events = DEFAULT_EVENTS.into_iter().filter(works).map(String::from).collect();
                self.events.resize(self.events.len().max(1), DEFAULT_EVENTS[0].into());
            }
            let folder = PathBuf::from(env::var_os("PAPI_OUTPUT_DIRECTORY").unwrap_or_default())
                .join("papi_hl_output");
            self.folder = std::path::absolute(&folder).unwrap_or(folder);
        }
        self.set = Some(EventSet::started(me, &self.events)?);
        Ok(())
    }

    fn reading(&self, me: &Caller) -> Vec<i64> {
        let now = me.glance_at_clock().since_start();
        let clocks = [timers::cycles(me, now.as_secs_f64()), now.as_nanos().cast_signed()];
        clocks.into_iter().chain(self.set.iter().flat_map(|set| set.values(me))).collect()
    }

    /// The place in `open` of the innermost region of that name.
    fn find(&self, me: &Caller, name: &str) -> Outcome<usize> {
        let place = self.open.iter().rposition(|&region| self.all[region].name == name);
        place.ok_or_else(|| warn(me, Fault::NotRunning, format_args!("the region `{name}` has not begun")))
    }

    pub(super) fn is_used(&self) -> bool {
        !self.all.is_empty()
    }

    /// Readers expect the regions in order, and their names first.
    fn to_json(&self) -> String {
        let mut text = String::from("{");
        let ended =
            self.all.iter().enumerate().filter_map(|(id, region)| Some((id, region, region.end.as_ref()?)));
        for (written, (id, region, end)) in ended.enumerate() {
            let (comma, parent) =
                (if written == 0 { "" } else { "," }, region.parent.map_or(-1, |id| id as i64));
            let _ = write!(
                text,
                "{comma}\n\"{id}\":{{\"name\":{},\"parent_region_id\":\"{parent}\"",
                json!(region.name)
            );
            for (index, name) in CLOCKS.into_iter().chain(self.events.iter().map(String::as_str)).enumerate()
            {
                let start = if self.instants.iter().any(|it| it == name) { 0 } else { region.start[index] };
                let since_start = |reading: &Vec<i64>| json!((reading[index] - start).to_string());
                let reads = (1..)
                    .zip(&region.reads)
                    .map(|(number, read)| (format!("read_{number}"), since_start(read)));
                let mut parts: Map<String, Value> = reads.collect();
                let mut value = since_start(end);
                if !parts.is_empty() {
                    parts.insert("region_value".into(), value);
                    value = parts.into();
                }
                let _ = write!(text, ",{}:{value}", json!(name));
            }
            text.push('}');
        }
        text + "\n}"
    }

    /// A rank's file, of which these are the first thread's regions.
    fn document(&self, me: &Caller, threads: &[Regions]) -> String {
        let define = |name: &String| {
            let marks = me.meters().event(name).map(|id| me.meters().marks(id, me.index()).to_string());
            let kind = if self.instants.contains(name) { "instant" } else { "delta" };
            (name.clone(), json!({ "component": marks.unwrap_or_default(), "type": kind }))
        };
        let definitions = Value::Object(self.events.iter().map(define).collect());
        let megahertz = timers::cycles(me, 1e-6);
        let thread = |(number, regions): (usize, &Regions)| {
            format!(r#""{number}":{{"regions":{}}}"#, regions.to_json())
        };
        let threads = threads.iter().enumerate().map(thread).collect::<Vec<_>>().join(",");
        let processor = format!(
            r#""cpu_info":"Simulated processor","max_cpu_rate_mhz":"{megahertz}","min_cpu_rate_mhz":"{megahertz}""#
        );
        format!(
            r#"{{"papi_version":"7.2.0.0",{processor},"event_definitions":{definitions},"threads":{{{threads}}}}}"#
        ) + "\n"
    }

    /// The first rank to write moves an earlier run's folder aside, as PAPI does.
    fn write(&self, me: &Caller, threads: &[Regions]) -> io::Result<()> {
        #[derive(Default)]
        struct Cleared(bool);
        if !std::mem::replace(&mut me.shared::<Cleared>().0, true) && self.folder.exists() {
            let names = (1..u32::MAX).map(|number| self.folder.with_extension(number.to_string()));
            names
                .into_iter()
                .find(|name| !name.exists())
                .map_or(Ok(()), |free| fs::rename(&self.folder, free))?;
        }
        fs::create_dir_all(&self.folder)?;
        let text = self.document(me, threads);
        if env::var_os("PAPI_REPORT").is_some() {
            io::Write::write_all(&mut io::stdout(), text.as_bytes())?;
        }
        fs::write(self.folder.join(format!("rank_{:06}.json", me.index())), text)
    }
}

/// Writes the regions of a rank whose program has ended.
pub(crate) fn end_rank(me: &Caller) {
    let Some(state) = me.shared::<States>().remove(&me.index()) else { return };
    let State { thread, regions, mut others, .. } = *state;
    others.insert(thread, (None, None, regions));
    let threads: Vec<Regions> = others.into_values().map(|own| own.2).filter(Regions::is_used).collect();
    for name in threads.iter().flat_map(|regions| regions.open.iter().map(|&open| &regions.all[open].name)) {
        me.rank().job().warn(format!("the PAPI region `{name}` never ended, and is left out"));
    }
    if let Some(regions) = threads.first()
        && let Err(error) = regions.write(me, &threads)
    {
        me.rank().abort(1, format!("cannot write PAPI's regions to {}: {error}", regions.folder.display()));
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_hl_region_begin(name: Ref<c_char>) -> c_int {
    evaluate(|me, state| {
        let name = name.text()?.into_owned();
        if state.regions.set.is_none() {
            state.regions.start(me)?;
            state.subscribe(me).inspect_err(|_| state.regions.set = None)?;
            state.initialized = true;
        }
        let regions = &mut state.regions;
        let (parent, start) = (regions.open.last().copied(), regions.reading(me));
        regions.open.push(regions.all.len());
        regions.all.push(Region { name, parent, start, reads: Vec::new(), end: None });
        Ok(0)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_hl_read(name: Ref<c_char>) -> c_int {
    evaluate(|me, State { regions, .. }| {
        let (region, reading) = (regions.open[regions.find(me, &name.text()?)?], regions.reading(me));
        regions.all[region].reads.push(reading);
        Ok(0)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_hl_region_end(name: Ref<c_char>) -> c_int {
    evaluate(|me, State { regions, .. }| {
        let region = regions.open.remove(regions.find(me, &name.text()?)?);
        regions.all[region].end = Some(regions.reading(me));
        Ok(0)
    })
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn PAPI_hl_stop() -> c_int {
    evaluate(|me, state| {
        if !state.regions.open.is_empty() {
            return Err(Fault::Running);
        }
        state.regions.set.take().ok_or(Fault::NoEvent)?;
        state.subscribe(me).map(|()| 0)
    })
}
