//! A description with its origin, so that every mistake can be shown where it was made.

use std::path::Path;

use maquette_text::{Error, Result, decode, read_bytes, yaml};

use crate::build::{self, Context};
use crate::cfg::{self, Change};
use crate::description::VERSION;
use crate::{Description, Platform, catalogue, xml};

/// More than MPI has; finding a place takes a pass over the file.
const MOST_COLLECTIVES: usize = 24;

/// A platform as read from a file or chosen by name, before it is built.
pub struct Source {
    description: Description,
    file: String,
    text: String,
    /// For XML, where each part of the description came from.
    elements: Option<xml::Places>,
    changes: Vec<Change>,
    /// The keys in an XML file whose values are errors, until options replace them.
    refused: Vec<(String, Error)>,
    context: Context,
}

/// Loads a file or a ready-made platform, or with no `spec` one that fits `ranks`, then applies `--cfg` pairs.
pub fn load(spec: Option<&str>, ranks: Option<u32>, cfg: &[(String, String)]) -> Result<Platform> {
    Source::open(spec.unwrap_or("default"))?.configure(cfg)?.build(ranks)
}

impl Source {
    /// Reads the file `spec`, or else takes the ready-made platform of that name.
    pub fn open(spec: &str) -> Result<Source> {
        let path = Path::new(spec);
        match catalogue::find(spec) {
            Some(text) if !path.is_file() => Source::parse(&spec.to_lowercase(), text),
            _ if path.exists() => Source::parse(spec, &read(path)?),
            _ => Err(not_found(path)),
        }
    }

    /// Reads YAML or XML `text`. Messages call it `file`, and profiles are sought beside that.
    pub fn parse(file: &str, text: &str) -> Result<Source> {
        let name = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut source = Source {
            description: Description::default(),
            file: file.into(),
            text: text.into(),
            elements: None,
            changes: Vec::new(),
            refused: Vec::new(),
            context: Context { name, ..Context::default() },
        };
        if text.trim_start().starts_with('<') {
            source.text = xml::mend(file, text)?;
            let read = xml::read(file, &source.text)?;
            (source.description, source.elements) = (read.description, Some(read.places));
            (source.context.notes, source.refused) = (read.notes, read.refused);
        } else {
            let tree = yaml::parse(file, text)?;
            source.description =
                check_version(&tree).and_then(|()| yaml::typed(&tree)).map_err(|e| source.blame(e))?;
        }
        // Seconds on an unknown machine are scaled from the speed as written, so that `--cfg` can try faster hosts.
        source.context.written_speed = build::first_speed(&mut source.description);
        Ok(source)
    }

    /// Applies `--cfg` pairs in order: SimGrid's keys, and paths such as `cluster.bandwidth`.
    pub fn configure(mut self, cfg: &[(String, String)]) -> Result<Source> {
        for (key, value) in cfg.iter().flat_map(|(key, value)| cfg::settings(key, value)) {
            let origin = format!("--cfg={key}:{}", maquette_text::shorten(value));
            self.refused.retain(|(refused, _)| !yaml::same_word(refused, key));
            let applied = cfg::apply(&mut self.description, key, value, &mut self.context.notes);
            let paths = applied.map_err(|error| error.from_origin(&origin))?;
            self.changes.extend(paths.into_iter().map(|keys| Change { keys, origin: origin.clone() }));
        }
        Ok(self)
    }

    /// What was read, with the changes made to it.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Checks the description and makes the platform. A cluster that gives no size fits `ranks`.
    pub fn build(&self, ranks: Option<u32>) -> Result<Platform> {
        if let Some((_, error)) = self.refused.first() {
            return Err(error.clone());
        }
        let context = Context { ranks, ..self.context.clone() };
        let mut platform =
            build::platform(self.description.clone(), &context).map_err(|error| self.blame(error))?;
        let place =
            |collective| self.blame(Error::new("").under(collective).under("algorithms").under("mpi"));
        platform.algorithm_places =
            self.description.mpi.algorithms.keys().take(MOST_COLLECTIVES).map(place).collect();
        Ok(platform)
    }

    /// Gives an error the place that its keys lead to.
    fn blame(&self, error: Error) -> Error {
        let keys = error.keys();
        if let Some(change) = self.changes.iter().rfind(|change| keys.starts_with(&change.keys)) {
            return error.from_origin(&change.origin);
        }
        let place = match &self.elements {
            Some(elements) => elements.locate(&self.text, keys),
            None => yaml::locate(&self.text, keys),
        };
        match place {
            Some((line, column)) => error.at(&self.file, &self.text, line, column),
            None => error.from_origin(&self.file),
        }
    }
}

fn read(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display().to_string(), read_bytes(path)?);
    if bytes.starts_with(b"\x7fELF") || path.extension().is_some_and(|extension| extension == "cpp") {
        let error = Error::new("SimGrid's compiled platforms are not supported");
        return Err(error.help("describe the machine in YAML, or in SimGrid's XML").from_origin(name));
    }
    // SimGrid takes any bytes, and older files have Latin-1 in their comments.
    if bytes.trim_ascii_start().starts_with(b"<") {
        let chunks = bytes.utf8_chunks();
        let text = chunks
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|&byte| byte.into())));
        bytes = text.collect::<String>().into_bytes();
    }
    decode(&name, &bytes)
}

/// A newer format's unknown keys are not the first thing to complain of.
fn check_version(tree: &serde_yaml::Value) -> Result<()> {
    let version = tree.get("version").and_then(serde_yaml::Value::as_u64);
    version.map_or(Ok(()), |version| build::check_version(version.try_into().unwrap_or(VERSION + 1)))
}

fn not_found(path: &Path) -> Error {
    let spec = path.display().to_string();
    let folder = path.parent().unwrap_or(path);
    let listed = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten().take(10_000);
    let mut files: Vec<String> =
        listed.map(|entry| folder.join(entry.file_name()).display().to_string()).collect();
    files.retain(|file| [".yaml", ".yml", ".xml"].iter().any(|extension| file.ends_with(extension)));
    files.sort();
    let names: Vec<&str> = crate::ready_made().collect();
    let help =
        match maquette_text::nearest(&spec, names.iter().copied().chain(files.iter().map(String::as_str))) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("give a YAML or XML file, or one of {}", names.join(", ")),
        };
    Error::new(format!("there is no platform file or ready-made platform `{spec}`")).help(help)
}
