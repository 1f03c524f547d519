//! The list of transfers, kept in a file until the document is written.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::{Document, TransferTime};

/// The items of a JSON array.
pub(super) struct Listing {
    file: BufWriter<File>,
    is_empty: bool,
    error: Option<io::Error>,
}

impl Listing {
    pub(super) fn new(file: File) -> Listing {
        Listing { file: BufWriter::with_capacity(1 << 16, file), is_empty: true, error: None }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub(super) fn extend(&mut self, transfers: &[TransferTime]) {
        if self.error.is_none() {
            let add = |transfer| {
                self.file.write_all(if std::mem::take(&mut self.is_empty) { b"" } else { b"," })?;
                Ok(serde_json::to_writer(&mut self.file, transfer)?)
            };
            self.error = transfers.iter().try_for_each(add).err();
        }
    }

    /// Writes a document that lists no transfers, with these in their place.
    pub(super) fn write(&mut self, document: &Document, out: &mut dyn Write) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        let text = serde_json::to_vec(document)?;
        assert!(text.ends_with(br#""transfers":[]}"#), "the transfers come last");
        let (start, end) = text.split_at(text.len() - 2);
        out.write_all(start)?;
        self.file.rewind()?;
        io::copy(self.file.get_mut(), out)?;
        out.write_all(end)
    }
}
