//! A job's choice of algorithms, and its record of those that ran.

use std::cell::Cell;

use maquette_data::{Error, ErrorClass, Result};
use maquette_platforms::{MpiModel, Selector};

use super::rules::Facts;
use super::{Algorithm, Kind, simgrid};
use crate::Job;

const KINDS: usize = Kind::ALL.len();
const SELECTORS: [(&str, Selector); 4] = [
    ("default", Selector::SimGrid),
    ("mpich", Selector::Mpich),
    ("ompi", Selector::OpenMpi),
    ("open_mpi", Selector::OpenMpi),
];

#[derive(Clone, Copy)]
enum Choice {
    Rules(Selector),
    Named(Algorithm),
}

/// How often an algorithm ran. A call counts once, however many ranks made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Such as `allreduce`.
    pub collective: &'static str,
    /// Such as `ring`.
    pub algorithm: &'static str,
    /// How many calls.
    pub calls: u64,
}

pub(crate) struct Choices {
    by_kind: [Choice; KINDS],
    selector: Selector,
    /// What is wrong with the platform's names, for a caller that did not check them.
    mistake: Option<String>,
    calls: [[Cell<u64>; Algorithm::ALL.len()]; KINDS],
}

/// Fails, with a suggestion, if the model names a collective or an algorithm that does not exist.
pub fn check_algorithms(model: &MpiModel) -> std::result::Result<(), maquette_text::Error> {
    parse(model).map(drop)
}

fn parse(model: &MpiModel) -> std::result::Result<[Choice; KINDS], maquette_text::Error> {
    let unknown = |kind: &str, word, valid: Vec<&str>| maquette_text::Error::unknown(kind, word, valid);
    let plain = |name: &str| name.trim().to_lowercase().replace('-', "_");
    let mut given = [None; KINDS];
    for (collective, name) in &model.algorithms {
        let kinds = || Kind::ALL.iter().copied();
        let Some(kind) = kinds().find(|kind| kind.name() == plain(collective)) else {
            return Err(unknown("collective", collective, kinds().map(Kind::name).collect()));
        };
        let own = kind.algorithms().into_iter().map(|algorithm| (algorithm.name(), algorithm));
        let named = own
            .chain(kind.aliases().iter().copied())
            .map(|(name, algorithm)| (name, Choice::Named(algorithm)));
        let valid = named.chain(SELECTORS.map(|(name, selector)| (name, Choice::Rules(selector))));
        let Some((_, choice)) = valid.clone().find(|valid| valid.0 == plain(name)) else {
            let (what, valid) = (format!("{} algorithm", kind.name()), valid.map(|valid| valid.0).collect());
            if !simgrid::is_unsupported(kind, &plain(name)) {
                return Err(unknown(&what, name, valid));
            }
            let error = maquette_text::Error::new(format!("SimGrid's {what} `{name}` is not supported"));
            return Err(error.help(format!("choose from {}", valid.join(", "))));
        };
        given[kind as usize] = Some(choice);
    }
    let block = Kind::ReduceScatterBlock as usize;
    given[block] = given[block].or(given[Kind::ReduceScatter as usize]);
    Ok(given.map(|choice| choice.unwrap_or(Choice::Rules(model.selector))))
}

impl Choices {
    pub(crate) fn new(model: &MpiModel) -> Choices {
        let parsed = parse(model);
        Choices {
            mistake: parsed.as_ref().err().map(ToString::to_string),
            by_kind: parsed.unwrap_or([Choice::Rules(model.selector); KINDS]),
            selector: model.selector,
            calls: Default::default(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.mistake.as_ref().map_or(Ok(()), |text| Err(Error::new(ErrorClass::Other, text.clone())))
    }

    pub(super) fn choose(&self, facts: &Facts) -> Algorithm {
        facts.feasible(match self.by_kind[facts.kind as usize] {
            // SimGrid's names are for blocking calls alone.
            _ if !facts.blocking && self.selector == Selector::SimGrid => simgrid::select(facts),
            Choice::Rules(selector) => facts.select(selector),
            Choice::Named(algorithm) => algorithm,
        })
    }

    /// For a call that is part of a `whole` one. SimGrid's defaults are built from its other defaults.
    pub(super) fn choose_part(&self, whole: Kind, facts: &Facts) -> Algorithm {
        match self.by_kind[whole as usize] {
            Choice::Rules(Selector::SimGrid) => simgrid::select(facts),
            _ => self.choose(facts),
        }
    }

    pub(super) fn record(&self, kind: Kind, algorithm: Algorithm) {
        self.calls[kind as usize][algorithm as usize].update(|calls| calls + 1);
    }
}

impl Job {
    /// The algorithms that have run so far.
    pub fn collectives(&self) -> Vec<Usage> {
        let usage = |kind: Kind, algorithm: Algorithm| Usage {
            collective: kind.name(),
            algorithm: algorithm.name(),
            calls: self.choices().calls[kind as usize][algorithm as usize].get(),
        };
        let all = Kind::ALL
            .iter()
            .flat_map(|&kind| Algorithm::ALL.iter().map(move |&algorithm| usage(kind, algorithm)));
        all.filter(|usage| usage.calls > 0).collect()
    }
}
