//! Turns what counted code did in a burst into events and time.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use maquette_platforms::Processor;
use maquette_text::{Error, Result};

use crate::blocks::Blocks;
use crate::cache::{Hierarchy, LEVELS};
use crate::fit::Fit;
use crate::layout::{Row, VERSION};
use crate::report::{Report, abridged, readable};
use crate::sampler::Sampler;
use crate::trace::Tracer;
use crate::{Counts, Event, arch, cost, shared};

/// Above this share of the time, uncounted code and code outside the fit earn a warning.
const DOUBTFUL_SHARE: f64 = 0.2;

/// What a run asks of emulation.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Whether simulated time comes from the counts, rather than from a clock.
    pub counted: bool,
    /// How many levels of cache have their misses wanted as events.
    pub cache_levels: usize,
    /// A fit to use in place of the generic costs.
    pub fit: Option<PathBuf>,
    /// Where a measured run saves a fit, or a counted run adds its misses to one.
    pub save_fit: Option<PathBuf>,
}

/// What a rank did between [`Emulator::resume`] and [`Emulator::pause`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Burst {
    /// Its events.
    pub counts: Counts,
    /// Its estimated length on the rank's host.
    pub seconds: f64,
    /// The real time that sampling and the cache model took, unless time is counted.
    pub own_time: Duration,
}

/// Reads the counted code of this process. There can be only one, since the counters are global.
pub struct Emulator {
    counted: bool,
    /// The levels of cache that are modelled for every rank, whatever its host.
    levels: usize,
    processors: Vec<Host>,
    /// Each rank's place in `processors`.
    ranks: Vec<u32>,
    /// Each rank's caches, made when it is first traced.
    caches: Vec<Option<Box<Hierarchy>>>,
    rank: usize,
    /// Absent during a traced burst, for which counted code has it.
    tracer: Option<Box<Tracer>>,
    blocks: Blocks,
    /// Blocks met in this burst, with their runs and amounts.
    newcomers: Vec<(usize, &'static Row, u64, u64)>,
    fit: Option<Fit>,
    /// The fit to be saved, with what it held if this run adds misses.
    saving: Option<Option<Fit>>,
    sampler: Option<Sampler>,
    estimated_cycles: f64,
    measured_cycles: f64,
    notes: Vec<String>,
}

struct Host {
    processor: Processor,
    charges_misses: bool,
}

fn check_tracing() -> Result<()> {
    if arch::can_trace() {
        Ok(())
    } else {
        Err(Error::new("the cache model needs a real processor with AVX"))
    }
}

impl Emulator {
    /// Prepares to count ranks that run on `processors`, one for each.
    pub fn new(
        settings: &Settings,
        processors: impl Iterator<Item = impl Deref<Target = Processor>>,
    ) -> Result<Emulator> {
        if shared::versions().iter().any(|&version| version != VERSION) {
            return Err(Error::new("the program was built with `--counters` by another version of Maquette")
                .help("rebuild all of it with this one"));
        }
        let mut hosts: Vec<Host> = Vec::new();
        let mut place_of = |processor: &Processor| {
            hosts.iter().rposition(|host| host.processor == *processor).unwrap_or_else(|| {
                let charges_misses = settings.counted && processor.costs.misses == Some(true);
                hosts.push(Host { processor: processor.clone(), charges_misses });
                hosts.len() - 1
            }) as u32
        };
        let ranks = processors.map(|processor| place_of(&processor)).collect();

        let mut notes = Vec::new();
        let mut fit = settings.fit.as_deref().map(Fit::load).transpose()?;
        if let Some(fit) = &mut fit {
            let asked = hosts.iter().any(|host| host.charges_misses);
            fit.charges_misses = asked && fit.has_misses();
            hosts.iter_mut().for_each(|host| host.charges_misses = fit.charges_misses);
            if asked && !fit.has_misses() {
                notes.push(
                    "the fit holds no misses, so the platform's caches do not affect time; to add them, repeat \
                     the fitted run with `--compute counted --save-fit FILE`"
                        .to_owned(),
                );
            }
        }
        let saving = settings.save_fit.as_ref().map(|path| prepare_to_save(settings, path)).transpose()?;
        let timing = saving.is_some() && !settings.counted;
        let sampler = match Sampler::start(timing) {
            Err(error) if timing => {
                return Err(Error::new(format!("cannot sample the run to fit it: {error}")));
            }
            sampler => sampler.ok(),
        };
        let levels = if saving.is_some() && settings.counted { LEVELS } else { settings.cache_levels };
        if levels > 0 || hosts.iter().any(|host| host.charges_misses) {
            check_tracing()?;
        }
        let mut tracer = Box::<Tracer>::default();
        tracer.own_time = (!settings.counted).then_some(Duration::ZERO);
        Ok(Emulator {
            counted: settings.counted,
            levels,
            processors: hosts,
            ranks,
            caches: Vec::new(),
            rank: 0,
            tracer: Some(tracer),
            blocks: Blocks::default(),
            newcomers: Vec::new(),
            fit,
            saving,
            sampler,
            estimated_cycles: 0.0,
            measured_cycles: 0.0,
            notes,
        })
    }

    /// Counts misses in this many levels from the next burst on; new ones start empty. Counted time does
    /// not change.
    pub fn enable_caches(&mut self, levels: usize) -> Result<()> {
        check_tracing()?;
        self.levels = self.levels.max(levels);
        Ok(())
    }

    fn host(&self) -> &Host {
        &self.processors[self.ranks[self.rank] as usize]
    }

    /// Starts a burst of `rank`. What ran since the last burst, such as a reduction operator
    /// called by MPI, belongs to no rank and is dropped.
    pub fn resume(&mut self, rank: u32) {
        shared::take_hits(|_| ());
        self.rank = rank as usize;
        let levels = if self.host().charges_misses { LEVELS } else { self.levels };
        let mut lent = self.tracer.take_if(|_| levels > 0);
        if let Some(tracer) = &mut lent {
            self.caches.resize_with(self.ranks.len(), || None);
            let caches = self.caches[self.rank].take();
            let by_owner = self.saving.is_some() || self.fit.as_ref().is_some_and(|fit| fit.charges_misses);
            let caches =
                caches.unwrap_or_else(|| Hierarchy::new(&self.host().processor.caches, by_owner).into());
            tracer.caches.insert(caches).levels = levels;
        }
        shared::start(lent);
        self.sampler.iter().for_each(Sampler::resume);
    }

    /// Ends the burst.
    pub fn pause(&mut self) -> Burst {
        let own_time = self.sampler.as_mut().map_or(Duration::ZERO, Sampler::pause);
        let mut burst = Burst { own_time, ..Burst::default() };
        let mut cycles = 0.0;
        shared::take_hits(|hit| match *hit.known_as {
            0 => {
                let place = self.blocks.meet(&hit, self.fit.as_ref());
                *hit.known_as = place + 1;
                self.newcomers.push((place, hit.row, hit.runs, hit.amount));
            }
            known_as => cycles += self.charge(known_as - 1, hit.row, hit.runs, hit.amount, &mut burst.counts),
        });
        while let Some((place, row, runs, amount)) = self.newcomers.pop() {
            self.blocks.choose_model(place);
            cycles += self.charge(place, row, runs, amount, &mut burst.counts);
        }
        if self.tracer.is_none() {
            cycles += self.collect_misses(&mut burst);
        }
        self.estimated_cycles += cycles;
        burst.counts[Event::LstIns] = burst.counts[Event::LdIns] + burst.counts[Event::SrIns];
        burst.counts[Event::TotCyc] = (cycles + 0.5) as u64;
        burst.seconds = cycles / self.host().processor.frequency;
        burst
    }

    /// Adds the events of a block's runs to `counts`, and returns their cycles.
    #[inline]
    fn charge(&mut self, place: usize, row: &Row, runs: u64, amount: u64, counts: &mut Counts) -> f64 {
        let Row { work, element, .. } = row;
        for (event, each) in [
            (Event::TotIns, work.instructions),
            (Event::LdIns, work.loads),
            (Event::SrIns, work.stores),
            (Event::BrIns, work.branches),
            (Event::BrCn, work.conditionals),
            (Event::FpIns, work.floats),
            (Event::FpOps, work.flops),
            (Event::SpOps, work.singles),
            (Event::DpOps, work.doubles),
            (Event::VecIns, work.vectors),
        ] {
            counts[event] = counts[event].wrapping_add(runs.wrapping_mul(each.into()));
        }
        let costs = &self.processors[self.ranks[self.rank] as usize].processor.costs;
        let block = &mut self.blocks.blocks[place];
        let mut cycles = runs as f64 * cost::block(costs, work);
        if element.bytes > 0 {
            counts[Event::LdIns] += amount * u64::from(element.loads);
            counts[Event::SrIns] += amount * u64::from(element.stores);
            cycles +=
                cost::library(costs, crate::library::Model::Copy, runs, amount * u64::from(element.bytes));
        } else if let Some(model) = block.model {
            let library = cost::library(costs, model, runs, amount);
            block.library_cycles += library;
            cycles += library;
        }
        block.runs = block.runs.wrapping_add(runs);
        block.instructions = block.instructions.wrapping_add(runs.wrapping_mul(work.instructions.into()));
        block.cycles += cycles;
        cycles * block.factor
    }

    /// Adds the burst's misses to its counts, and returns the cycles charged for them.
    fn collect_misses(&mut self, burst: &mut Burst) -> f64 {
        let tracer = self.tracer.insert(shared::stop_tracing().expect("a traced burst has the tracer"));
        let host = &self.processors[self.ranks[self.rank] as usize];
        burst.own_time += tracer.own_time.as_mut().map(std::mem::take).unwrap_or_default();
        let caches = tracer.caches.take().expect("a traced burst has caches");
        let caches = self.caches[self.rank].insert(caches);
        caches.flush();
        let mut cycles = 0.0;
        for (owner, misses) in caches.tally.take() {
            for event in Event::ALL {
                if let Some(level) = event.cache_level() {
                    // A level that the host lacks passes on every miss of its last one.
                    let [scattered, sequential] = misses[level.min(host.processor.caches.len()) - 1];
                    burst.counts[event] += scattered + sequential;
                }
            }
            let stalls = cost::stalls(&host.processor.caches, &misses);
            let function = owner.and_then(|owner| self.blocks.owner(owner));
            cycles += stalls * function.as_ref().map_or(1.0, |function| function.stall_factor);
            function.into_iter().for_each(|function| function.stalls += stalls);
        }
        if host.charges_misses { cycles } else { 0.0 }
    }

    /// Tells how long the burst that just ended really took, scaled to its host.
    pub fn measured(&mut self, seconds: f64) {
        self.measured_cycles += seconds * self.host().processor.frequency;
    }

    /// Ends the run, and makes the fit if one was asked for.
    pub fn finish(&mut self) -> Result<Report> {
        if shared::saw_other_threads() {
            let error = Error::new(
                "counted code ran in threads that are not simulated, so emulated values are wrong",
            );
            return Err(
                error.help("use GCC's OpenMP, link libraries and do not `dlopen` them, or use one thread")
            );
        }
        let samples = self.sampler.take().map(|mut sampler| std::mem::take(&mut sampler.samples));
        let shares = self.blocks.attribute(&samples.unwrap_or_default());
        let traced = !self.caches.is_empty();
        let mut report = Report::new(&self.blocks, self.estimated_cycles, shares, traced);
        report.notes = std::mem::take(&mut self.notes);
        report.warnings = self.warnings(&report);
        report.fit = self.saving.take().map(|earlier| match earlier {
            None if traced => Err(tracing_spoils_timing()),
            None => Ok((Fit::new(&self.blocks, self.measured_cycles)?.to_json(), "saved")),
            Some(mut fit) => fit.add_misses(&self.blocks).map(|()| (fit.to_json(), "added cache misses to")),
        });
        Ok(report)
    }

    fn warnings(&self, report: &Report) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.counted && self.fit.is_none() && report.host_uncounted_share > Some(DOUBTFUL_SHARE) {
            warnings.push(
                "much of the program is not counted, so its time is a guess; build its libraries with \
                 `--counters`, or use a fit"
                    .into(),
            );
        }
        if let Some(fit) = &self.fit {
            let cycles =
                |place: &usize| self.blocks.blocks[*place].cycles * self.blocks.blocks[*place].factor;
            let strangers = self.blocks.functions.iter().filter(|function| !fit.knows(function.fingerprint));
            let mut strangers: Vec<(f64, &String)> = strangers
                .map(|function| (function.blocks.values().map(cycles).sum(), &function.name))
                .collect();
            strangers.sort_by(|a, b| b.0.total_cmp(&a.0));
            let share = strangers.iter().map(|(cycles, _)| cycles).sum::<f64>() / self.estimated_cycles;
            if share > DOUBTFUL_SHARE {
                warnings.push(format!(
                    "{:.0}% of the cycles were in functions that changed or did not run when the fit was made \
                     ({}); fit again",
                    100.0 * share,
                    abridged(strangers.into_iter().map(|(_, name)| readable(name)))
                ));
            }
        }
        warnings
    }
}

fn tracing_spoils_timing() -> Error {
    Error::new("cannot fit a run that counts cache misses, since tracing slows it")
        .help("leave the miss events out of the measured run")
}

/// The fit that a counted run adds to. Fails now if none could be made later.
fn prepare_to_save(settings: &Settings, path: &Path) -> Result<Option<Fit>> {
    match (settings.counted, settings.cache_levels > 0) {
        (false, true) => Err(tracing_spoils_timing()),
        (false, false) => Ok(None),
        (true, _) if !path.exists() => {
            Err(Error::new("a counted run only adds misses to a fit, and this one does not exist yet")
                .from_origin(path.display().to_string())
                .help("make it first, with `--compute measured`"))
        }
        (true, _) => Fit::load(path).map(Some),
    }
}
