//! From an event's name to where its values will come from.

use std::fmt;

use maquette_emulation as emulation;

use crate::meters::{Recorded, replayed};
use crate::real::{Papi, probe};
use crate::survey::hardware_obstacle;
use crate::units::strip_word;
use crate::{Error, Result, Source, preset_index, presets};

/// What the simulated program can do towards counting itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// An executable built without `--counters`.
    Plain,
    /// An executable built with `--counters`.
    Instrumented,
    /// Rust processes, which declare their work.
    Declaring,
    /// A recording, which has the counts of some events.
    Replayed {
        /// Those events.
        counted: &'static [Recorded],
        /// Whether it is of [`Program::Declaring`].
        declares: bool,
    },
}

impl Program {
    /// The events of a recording.
    pub(crate) fn recorded(self) -> Option<&'static [Recorded]> {
        if let Program::Replayed { counted, .. } = self { Some(counted) } else { None }
    }

    /// The kind of the executable that is running.
    pub fn running() -> Program {
        if emulation::is_present() { Program::Instrumented } else { Program::Plain }
    }
}

/// An event that this run can count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    /// Its name, without a source.
    pub(crate) name: String,
    pub(crate) source: Source,
}

/// How a value was obtained. A sum of unlike values carries each of their marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    /// Counted by this machine.
    pub const REAL: Marks = Marks(1);
    /// Scaled up from the part of the time for which the hardware counted it.
    pub const MULTIPLEXED: Marks = Marks(2);
    /// Counted by the program's own code.
    pub const EMULATED: Marks = Marks(4);
    /// Stated by the program.
    pub const DECLARED: Marks = Marks(8);
    /// Known to the simulator, as messages and link traffic are.
    pub const SIMULATED: Marks = Marks(16);
    /// Partly inferred from the sampled trips of a loop.
    pub const EXTRAPOLATED: Marks = Marks(32);
    const NAMES: [&str; 6] = ["real", "multiplexed", "emulated", "declared", "simulated", "extrapolated"];

    /// These marks, and `other`'s.
    pub fn and(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }
}

impl From<Source> for Marks {
    fn from(source: Source) -> Marks {
        match source {
            Source::Real => Marks::REAL,
            Source::Emulated => Marks::EMULATED,
            Source::Declared => Marks::DECLARED,
        }
    }
}

/// Words joined by `+`, such as `real+multiplexed`.
impl fmt::Display for Marks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = Marks::NAMES.iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        out.pad(&set.map(|(_, name)| *name).collect::<Vec<_>>().join("+"))
    }
}

impl serde::Serialize for Marks {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Splits `real::NAME`, `emulated::NAME` or `declared::NAME`.
pub(crate) fn split_source(name: &str) -> (Option<Source>, &str) {
    let sources = [Source::Real, Source::Emulated, Source::Declared];
    let split = |source: Source| Some((Some(source), strip_word(name, source.name())?.strip_prefix("::")?));
    sources.into_iter().find_map(split).unwrap_or((None, name))
}

/// Whether this is the name of an event, countable or not.
pub(crate) fn is_known(name: &str) -> bool {
    let (_, name) = split_source(name);
    // PAPI 7.2 crashes when it is asked about a preset with a qualifier.
    preset_index(name).is_some()
        || qualified_preset(name).is_none() && Papi::open().is_ok_and(|papi| papi.component(name).is_ok())
}

/// The preset in a name such as `PAPI_TOT_INS:u=1`.
fn qualified_preset(name: &str) -> Option<&str> {
    name.split_once(':').map(|(preset, _)| preset).filter(|preset| preset_index(preset).is_some())
}

/// Whether a program may use this name: a known event, or a counter of its own.
pub fn is_event(name: &str) -> bool {
    split_source(name).0 == Some(Source::Declared) || is_known(name)
}

/// Chooses a source for each event.
#[derive(Clone, Copy)]
pub(crate) struct Sources {
    pub(crate) program: Program,
    pub(crate) insist: Option<Source>,
}

impl Sources {
    /// Unless the user insists, a program that counts itself is believed first: the machine would count
    /// the counting too.
    pub(crate) fn resolve(self, written: &str) -> Result<Event> {
        let (prefix, name) = split_source(written);
        if let (Some(prefix), Some(insist)) = (prefix, self.insist)
            && prefix != insist
        {
            return Err(Error::new(format!("`{written}` contradicts `--counter-source {}`", insist.name())));
        }
        if let Program::Replayed { counted, declares } = self.program {
            // Declared work is recorded whole, so its events can be counted anew.
            let is_declared = prefix.or(self.insist).map_or(declares, |source| source == Source::Declared);
            return match replayed::find(counted, written, self.insist) {
                Some(event) => Ok(event),
                None if is_declared => Sources { program: Program::Declaring, ..self }.resolve(written),
                None => Err(replayed::not_counted(name, "")),
            };
        }
        let is_preset = preset_index(name).is_some();
        let name = if is_preset { name.to_ascii_uppercase() } else { name.to_owned() };
        let emulable = emulation::Event::from_name(&name).is_some();
        let source = prefix.or(self.insist).unwrap_or(match self.program {
            Program::Instrumented if emulable => Source::Emulated,
            Program::Declaring if is_preset => Source::Declared,
            _ => Source::Real,
        });
        let is_own =
            prefix == Some(Source::Declared) && strip_word(&name, "PAPI_").is_none() && !name.is_empty();
        let may_be_native =
            source == Source::Real && strip_word(&name, "PAPI_").is_none() && Papi::open().is_err();
        if !(is_own || may_be_native || is_known(&name)) {
            return Err(unknown(&name));
        }
        let refusal = |reason: &str| Error::new(format!("`{name}` cannot be {reason}"));
        match source {
            Source::Emulated if !emulable => {
                let names: Vec<&str> = emulation::Event::ALL.iter().map(|event| event.name()).collect();
                Err(refusal("emulated").help(format!("the emulated events are {}", names.join(", "))))
            }
            Source::Emulated if self.program != Program::Instrumented => {
                Err(refusal("emulated, because the program does not count itself").help(REBUILD))
            }
            Source::Real => match count_really(&name) {
                Ok(()) => Ok(Event { name, source }),
                Err((reason, remedy)) => {
                    let remedy = match prefix.or(self.insist) {
                        None if emulable => format!(
                            "to emulate it, {REBUILD}; if the program declares its work, ask for `declared::{name}`"
                        ),
                        _ => remedy,
                    };
                    Err(refusal(&format!("counted on this machine: {reason}")).help(remedy))
                }
            },
            Source::Emulated | Source::Declared => Ok(Event { name, source }),
        }
    }
}

pub(crate) const REBUILD: &str = "build the program with `maquette cc --counters` (or `c++`, `fc`)";

/// Fails with a reason and a remedy.
fn count_really(name: &str) -> Result<(), (String, String)> {
    let papi = Papi::open().map_err(|reason| match maquette_text::nearest(name, presets()) {
        Some(near) if near != name => (reason, format!("did you mean `{near}`? Otherwise, {}", Papi::REMEDY)),
        _ => (reason, Papi::REMEDY.to_owned()),
    })?;
    let remedy = "`maquette counters` lists what works here, and why the rest does not";
    probe(papi, name).map_err(|reason| (hardware_obstacle().unwrap_or(reason), remedy.into()))
}

fn unknown(name: &str) -> Error {
    if let Some(preset) = qualified_preset(name) {
        return Error::unknown("event", name, [preset])
            .help(format!("a preset takes no qualifier: write `{preset}`"));
    }
    let natives = Papi::open().map(Papi::events).unwrap_or_default().into_iter().map(|(name, _)| name);
    let near = maquette_text::nearest(name, presets().chain(natives));
    let mut help =
        near.map_or("`maquette counters` lists the events".into(), |near| format!("did you mean `{near}`?"));
    if Papi::open().is_ok_and(|papi| papi.component("perf::TASK-CLOCK").is_err()) {
        help += " (the installed PAPI offers no events on this machine; see `maquette counters`)";
    }
    Error::unknown("event", name, [""; 0]).help(help)
}
