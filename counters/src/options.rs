//! What the user asks of a run's counters.

use std::path::PathBuf;

use clap::ValueEnum;
use maquette_emulation::Event;
use maquette_platforms::Platform;
use serde::{Deserialize, Serialize};

use crate::event::{Sources, is_known, split_source};
use crate::path::named_events;
use crate::{Error, Program, Result, units};

/// Where the duration of a burst comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compute {
    /// The processor time that it takes on this machine
    Measured,
    /// Its counters, through the host's cost model
    Counted,
    /// Only the work that the program declares
    None,
}

/// Where the values of an event come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// This machine, through PAPI
    Real,
    /// Code built with --counters
    Emulated,
    /// Only what the program declares
    Declared,
}

impl Source {
    pub(crate) fn name(self) -> &'static str {
        ["real", "emulated", "declared"][self as usize]
    }
}

/// How counters are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// One line for each value
    #[default]
    Normal,
    /// One column for each counter, one row for each sample
    Csv,
    /// As csv, with the labels of --print-counter=LABEL,PATH as headings
    CsvShort,
}

/// The options of a run that concern computation and counters.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "counters")]
#[command(next_help_heading = "Computation and counters")]
#[serde(default)]
pub struct Options {
    /// Where the duration of computation comes from [default: measured; counted if cache misses are emulated]
    #[arg(long, value_name = "HOW")]
    pub compute: Option<Compute>,
    /// Count computation with the costs that --save-fit found for this program
    #[arg(long, value_name = "FILE")]
    pub fit: Option<PathBuf>,
    /// Fit the cost model to this run, and save the fit
    #[arg(long, value_name = "FILE")]
    pub save_fit: Option<PathBuf>,
    /// Insist that every event comes from this source
    #[arg(long, value_name = "SOURCE")]
    pub counter_source: Option<Source>,
    /// Print a counter, such as '/papi{locality#*/total}/PAPI_TOT_INS'; see `maquette counters`
    #[arg(long, value_name = "PATH", alias = "hpx:print-counter")]
    pub print_counter: Vec<String>,
    /// Print a counter, and reset it each time
    #[arg(long, value_name = "PATH", alias = "hpx:print-counter-reset")]
    pub print_counter_reset: Vec<String>,
    /// Reset every counter each time it is printed
    #[arg(long, alias = "hpx:reset-counters")]
    pub reset_counters: bool,
    /// Also print at this interval of simulated time, such as 250us (a bare number is in ms)
    #[arg(long, value_name = "TIME", alias = "hpx:print-counter-interval")]
    pub print_counter_interval: Option<String>,
    /// How to print counters
    #[arg(long, value_name = "FORMAT", default_value = "normal", alias = "hpx:print-counter-format")]
    pub print_counter_format: Format,
    /// Print counters to this file, not to standard output
    #[arg(long, value_name = "FILE", alias = "hpx:print-counter-destination")]
    pub print_counter_destination: Option<PathBuf>,
    /// Before the run, print the path of each counter that it has
    #[arg(long, alias = "hpx:list-counters")]
    pub list_counters: bool,
    /// Leave out the CSV header
    #[arg(long, alias = "hpx:no-csv-header")]
    pub no_csv_header: bool,
}

impl Options {
    /// Where the duration of bursts comes from, on a platform that may have turned measurement off.
    pub(crate) fn compute_on(&self, platform: &Platform, program: Program) -> Result<Compute> {
        match (self.compute, &self.fit) {
            (None | Some(Compute::Counted), Some(_)) => Ok(Compute::Counted),
            (Some(_), Some(_)) => Err(Error::new("`--fit` applies only to `--compute counted`")),
            (Some(Compute::None), None) if self.save_fit.is_some() => {
                Err(Error::new("with `--compute none` there is nothing for `--save-fit` to fit"))
            }
            (Some(compute), None) => Ok(compute),
            (None, None) if self.save_fit.is_some() => Ok(Compute::Measured),
            (None, None) if !platform.compute.measure => Ok(Compute::None),
            // The time of code that feeds the cache model says little of the program's own.
            (None, None) if program == Program::Instrumented && self.emulates_caches(platform) => {
                Ok(Compute::Counted)
            }
            (None, None) => Ok(Compute::Measured),
        }
    }

    /// Each counter to print, and whether printing resets it.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&str, bool)> {
        let kept = self.print_counter.iter().map(|path| (path.as_str(), self.reset_counters));
        kept.chain(self.print_counter_reset.iter().map(|path| (path.as_str(), true)))
    }

    /// The events, or patterns of events, that units and paths name.
    fn events<'a>(&'a self, platform: &'a Platform) -> impl Iterator<Item = &'a str> {
        let setting = platform.compute.papi_events.as_deref().unwrap_or_default();
        let units = units::parse(setting, &is_known).unwrap_or_default();
        let in_units = units.into_iter().flat_map(|unit| unit.events).map(|word| word.text);
        in_units.chain(self.paths().flat_map(|(path, _)| named_events(path)))
    }

    fn emulates_caches(&self, platform: &Platform) -> bool {
        let is_miss = |written: &str| {
            let (source, name) = split_source(written);
            let pattern = glob::Pattern::new(&name.to_ascii_uppercase()).unwrap_or_default();
            let mut misses = Event::ALL.into_iter().filter(|event| event.cache_level().is_some());
            source.or(self.counter_source).is_none_or(|source| source == Source::Emulated)
                && misses.any(|event| pattern.matches(event.name()))
        };
        self.events(platform).any(is_miss)
    }

    fn uses_cost_model(&self) -> bool {
        self.compute == Some(Compute::Counted) || self.fit.is_some() || self.save_fit.is_some()
    }

    /// Whether a source file must be built with `--counters` for this run: for counted time, or for an event
    /// that only emulation gives. A program that `calls_papi` may ask for any event.
    pub fn needs_emulation(&self, platform: &Platform, calls_papi: bool) -> bool {
        if matches!(self.counter_source, Some(Source::Real | Source::Declared)) {
            return false;
        }
        let works = |program, name| Sources { program, insist: self.counter_source }.resolve(name).is_ok();
        let is_pattern = |name: &str| name.contains(['*', '?', '[']) && !name.contains("::");
        let mut names = self.events(platform).chain(calls_papi.then_some("PAPI_TOT_INS"));
        self.uses_cost_model()
            || names.any(|name| {
                is_pattern(name) || !works(Program::Plain, name) && works(Program::Instrumented, name)
            })
    }
}
