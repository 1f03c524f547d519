//! A YAML file read whole, with its mistakes shown in place.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{Error, Result, read_text};

/// The text of a YAML file, kept so that mistakes found later can be shown in it.
pub struct YamlFile {
    name: String,
    text: String,
}

impl YamlFile {
    /// Reads a file as a `T`.
    pub fn read<T: DeserializeOwned>(path: &Path) -> Result<(T, YamlFile)> {
        let file = YamlFile { name: path.display().to_string(), text: read_text(path)? };
        let tree = super::parse(&file.name, &file.text)?;
        Ok((super::typed(&tree).map_err(|error| file.blame(error, &[]))?, file))
    }

    /// Places an error at the value that `keys` and list positions lead to.
    pub fn blame(&self, error: Error, keys: &[String]) -> Error {
        match super::locate(&self.text, &[keys, error.keys()].concat()) {
            Some((line, column)) => error.at(&self.name, &self.text, line, column),
            None => error.from_origin(&self.name),
        }
    }
}
