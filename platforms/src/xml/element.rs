//! XML elements, read with errors that point at them. Names and choices may be in any case.

use maquette_text::yaml::same_word;
use maquette_text::{Error, Result, position};
use roxmltree::{Document, Node, ParsingOptions};

#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub(super) name: &'a str,
    pub(super) text: &'a str,
}

impl<'a> File<'a> {
    pub(super) fn blame(self, error: Error, offset: usize) -> Error {
        let (line, column) = position(self.text, offset);
        error.at(self.name, self.text, line, column)
    }

    pub(super) fn parse(self) -> Result<Document<'a>> {
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        Document::parse_with_options(self.text, options).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at ").next().unwrap_or_default();
            let ended =
                matches!(error, roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream);
            let line = if ended { self.text.lines().count() } else { error.pos().row as usize };
            let help = "check that every element is closed, and every value is in straight quotes";
            Error::new(format!("malformed XML: {cause}")).help(help).at(
                self.name,
                self.text,
                line,
                error.pos().col as usize,
            )
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) node: Node<'a, 'a>,
    pub(super) file: File<'a>,
}

impl<'a> Element<'a> {
    pub(super) fn offset(self) -> usize {
        self.node.range().start
    }

    pub(super) fn error(self, error: Error) -> Error {
        self.file.blame(error, self.offset())
    }

    pub(super) fn error_at(self, name: &str, error: Error) -> Error {
        let attribute = self.node.attributes().find(|attribute| same_word(attribute.name(), name));
        self.file.blame(error, attribute.map_or(self.offset(), |found| found.range().start))
    }

    pub(super) fn is(self, tag: &str) -> bool {
        same_word(self.node.tag_name().name(), tag)
    }

    /// Which of the space-separated `tags` this is.
    pub(super) fn tag(self, tags: &'static str) -> Result<&'static str> {
        let own = self.node.tag_name().name();
        let refuse =
            |what: &str, help: &str| self.error(Error::new(format!("{what} not supported")).help(help));
        tags.split(' ').find(|tag| same_word(tag, own)).ok_or_else(|| match own {
            "include" => refuse("<include> is", "paste the file in its place"),
            "storage" | "storage_type" | "mount" => refuse("storage elements are", "use <disk>"),
            "vm" | "virtual_machine" => refuse("virtual machines are", "describe them as hosts"),
            "actor" | "process" => refuse("deployments are", "place ranks with --hostfile"),
            _ => self.error(Error::unknown("element", own, tags.split_whitespace())),
        })
    }

    pub(super) fn children(self) -> impl Iterator<Item = Element<'a>> {
        self.node.children().filter(Node::is_element).map(move |node| Element { node, ..self })
    }

    /// Checks that it has no attribute but the space-separated `names`.
    pub(super) fn only(self, names: &'static str) -> Result<Self> {
        let mut attributes = self.node.attributes().map(|attribute| attribute.name());
        match attributes.find(|own| !names.split(' ').any(|name| same_word(name, own))) {
            Some(own) => Err(self.error_at(own, Error::unknown("attribute", own, names.split(' ')))),
            None => Ok(self),
        }
    }

    /// Checks its attributes as `only` does, and that it holds nothing but properties.
    pub(super) fn leaf(self, names: &'static str) -> Result<Self> {
        self.children().try_for_each(|child| child.tag("prop").map(drop))?;
        self.only(names)
    }

    /// An attribute that is there and not empty.
    pub(super) fn get(self, name: &str) -> Option<&'a str> {
        let attribute = self.node.attributes().find(|attribute| same_word(attribute.name(), name))?;
        Some(attribute.value().trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn parse<T>(self, name: &str, parse: impl FnOnce(&'a str) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(parse).transpose().map_err(|error| self.error_at(name, error))
    }

    pub(super) fn need<T>(self, name: &str, parse: impl FnOnce(&'a str) -> Result<T>) -> Result<T> {
        let missing = || Error::missing(name).help(format!("add {name}=\"…\" to this element"));
        self.parse(name, parse)?.ok_or_else(|| self.error(missing()))
    }

    pub(super) fn text(self, name: &str) -> Result<String> {
        self.need(name, |text| Ok(text.into()))
    }

    /// What the attribute's word stands for.
    pub(super) fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.parse(name, |word| match choices.iter().find(|(choice, _)| same_word(choice, word)) {
            Some((_, meaning)) => Ok(*meaning),
            None if same_word(word, "wifi") => {
                Err(Error::new("Wi-Fi is not supported").help("model it as a shared link"))
            }
            None => Err(Error::unknown(name, word, choices.iter().map(|(choice, _)| choice))),
        })
    }
}
