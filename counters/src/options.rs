//! What the user asks of a run's counters.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
    /// Where the duration of computation comes from [default: measured]
    #[arg(long, value_name = "HOW")]
    pub compute: Option<Compute>,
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
    /// Leave out the CSV header
    #[arg(long, alias = "hpx:no-csv-header")]
    pub no_csv_header: bool,
}
