//! SimGrid's platform files, versions 4 and 4.1, read into a [`Description`].

mod cluster;
mod element;
mod mend;
mod places;
mod profile;
mod values;
mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use maquette_text::{Error, Result, Seconds, read_text};

use self::element::{Element, File};
pub(crate) use self::mend::mend;
pub(crate) use self::places::Places;
use self::profile::Quantity;
use crate::description::{Conventions, Event, Zone};
use crate::{Description, cfg};

/// The most bytes of profiles, counting each use of one.
const MOST_PROFILE_BYTES: usize = 16 << 20;

/// More than a command line would replace; placing each takes a pass over the file.
const MOST_REFUSED: usize = 100;

/// A file's description, with what is known of its origin.
#[derive(Default)]
pub(crate) struct Reader {
    pub(crate) description: Description,
    pub(crate) places: Places,
    pub(crate) notes: Vec<String>,
    /// The keys in `<config>` whose values are errors, unless the command line replaces them.
    pub(crate) refused: Vec<(String, Error)>,
    configured: BTreeSet<String>,
    /// Where else to seek profiles.
    folders: Vec<PathBuf>,
    /// How many hosts cabinets have made.
    cabinet_hosts: usize,
    profile_bytes: usize,
}

/// Reads text that has been through [`mend`].
pub(crate) fn read(name: &str, text: &str) -> Result<Reader> {
    let file = File { name, text };
    let document = file.parse()?;
    let root = Element { node: document.root_element(), file };
    root.tag("platform")?;
    root.only("version")?.parse("version", |version| match version.parse::<f64>() {
        Ok(number) if (4.0..=5.0).contains(&number) => Ok(()),
        _ => Err(Error::new(format!("version {version} of SimGrid's format is not supported"))
            .help("convert the file to version 4.1 with SimGrid's `simgrid_update_xml`")),
    })?;

    let mut reader = Reader::default();
    reader.description.conventions = Some(Conventions::Simgrid);
    reader.place("", root);
    let mut tops = Vec::new();
    for child in root.children() {
        match child.tag("config random zone AS cluster cabinet peer trace trace_connect")? {
            "config" => reader.config(child)?,
            "random" | "trace" | "trace_connect" => {}
            _ => tops.push(child),
        }
    }
    // The file's one outermost zone is the description's top level.
    let mut world = match tops[..] {
        [only] if only.tag("zone AS").is_ok() => reader.zone(only, "")?,
        _ => reader.members(Zone::default(), tops.into_iter(), "")?,
    };
    reader.description.swap_zone(&mut world);

    let all = |tag| {
        document
            .descendants()
            .filter(|node| node.is_element())
            .map(|node| Element { node, file })
            .filter(move |element| element.is(tag))
    };
    let traces: BTreeMap<&str, Element> =
        all("trace").filter_map(|trace| Some((trace.get("id")?, trace))).collect();
    all("trace_connect").try_for_each(|connection| reader.connect(connection, &traces))?;
    Ok(reader)
}

impl Reader {
    fn place(&mut self, path: &str, element: Element) {
        self.places.0.insert(path.into(), element.offset());
    }

    fn config(&mut self, config: Element) -> Result<()> {
        for property in config.leaf("id")?.children() {
            let (key, value) =
                (property.only("id value")?.text("id")?, property.get("value").unwrap_or_default());
            if !self.configured.insert(key.clone()) {
                self.notes.push(format!("{key} is set twice in <config>; the first value holds"));
                continue;
            }
            for (key, value) in cfg::settings(&key, value) {
                match self.setting(key, value, property).map_err(|error| property.error(error)) {
                    Err(error) if self.refused.len() < MOST_REFUSED => self.refused.push((key.into(), error)),
                    result => result?,
                }
            }
        }
        Ok(())
    }

    fn setting(&mut self, key: &str, value: &str, property: Element) -> Result<()> {
        if key == "path" {
            self.folders.push(value.into());
        } else if !cfg::is_simgrid_key(key) {
            // SimGrid takes other keys for the user's own.
            self.notes.push(format!("the setting {key} in <config> has no effect"));
        } else if !cfg::is_set_by_smpirun(key) {
            for keys in cfg::apply(&mut self.description, key, value, &mut self.notes)? {
                self.place(&format!(".{}", keys.join(".")), property);
            }
        } else if !value.eq_ignore_ascii_case("SMPI") {
            self.notes
                .push(format!("{key} in <config> has no effect: as under smpirun, the command line sets it"));
        }
        Ok(())
    }

    /// Adds the profile that `element` names in `attribute`, if it does.
    fn profile_file(
        &mut self,
        element: Element,
        attribute: &str,
        quantity: Quantity,
        target: &str,
    ) -> Result<()> {
        let Some(name) = element.get(attribute) else { return Ok(()) };
        let beside = Path::new(element.file.name).with_file_name(name);
        let elsewhere = self.folders.iter().map(|folder| folder.join(name));
        let Some(path) = [beside, name.into()].into_iter().chain(elsewhere).find(|path| path.is_file())
        else {
            let error = Error::new(format!("there is no profile `{name}`"));
            return Err(
                element.error_at(attribute, error.help("give its path from the platform file's folder"))
            );
        };
        let text = read_text(&path)?;
        let events = profile::events(&text, quantity, target, None);
        let events =
            events.map_err(|(line, error)| error.at(&path.display().to_string(), &text, line + 1, 1))?;
        self.add_events(events, text.len(), element)
    }

    fn add_events(&mut self, events: Vec<Event>, bytes: usize, element: Element) -> Result<()> {
        self.profile_bytes += bytes;
        if self.profile_bytes > MOST_PROFILE_BYTES {
            let error =
                Error::new(format!("the profiles take more than {} MiB in all", MOST_PROFILE_BYTES >> 20));
            return Err(element.error(error.help("use shorter ones, which may repeat")));
        }
        for event in events {
            self.place(&format!(".events.{}", self.description.events.len()), element);
            self.description.events.push(event);
        }
        Ok(())
    }

    fn connect(&mut self, connection: Element, traces: &BTreeMap<&str, Element>) -> Result<()> {
        let kinds = [
            ("HOST_AVAIL", Quantity::HostState),
            ("SPEED", Quantity::HostSpeed),
            ("LINK_AVAIL", Quantity::LinkState),
            ("BANDWIDTH", Quantity::Bandwidth),
            ("LATENCY", Quantity::Latency),
        ];
        let quantity =
            connection.leaf("kind trace element")?.choice("kind", &kinds)?.unwrap_or(Quantity::HostState);
        let (name, target) = (connection.text("trace")?, connection.text("element")?);
        let unknown = || connection.error_at("trace", Error::unknown("trace", &name, traces.keys()));
        let trace = traces.get(name.as_str()).ok_or_else(unknown)?;
        // A negative period means none.
        let period = |text: &str| Seconds::parse_or_bare(if text.starts_with('-') { "0" } else { text });
        let period = trace.leaf("id file periodicity")?.parse("periodicity", period)?;
        if trace.get("file").is_some() {
            if period.is_some_and(|period| period.0 > 0.0) {
                self.notes.push(format!(
                    "the periodicity of {name} has no effect, as in SimGrid: its file sets it"
                ));
            }
            return self.profile_file(*trace, "file", quantity, &target);
        }
        let text: String =
            trace.node.children().filter(|node| node.is_text()).filter_map(|node| node.text()).collect();
        let events = profile::events(&text, quantity, &target, period).map_err(|(line, error)| {
            let first = maquette_text::position(trace.file.text, trace.offset()).0;
            error.at(trace.file.name, trace.file.text, first + line, 1)
        })?;
        self.add_events(events, text.len(), connection)
    }
}
