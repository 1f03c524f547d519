//! Counters named as HPX names them: `/object{instance}/counter@parameters`.

mod counter;
mod name;
mod printer;
mod registry;
mod statistic;

pub use counter::{Counter, Value};
pub(crate) use name::named_events;
pub(crate) use printer::Printer;
pub use registry::{FAMILIES, Family, Registry, Scope};
