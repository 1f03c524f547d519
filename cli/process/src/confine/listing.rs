//! The entries of a folder that holds both shared files and a program's own, as `getdents64` gives them.

use std::collections::VecDeque;
use std::fs::DirEntry;
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;

/// The bytes of an entry before its name: the file's number, an offset, the entry's length and the type.
const HEADER: usize = 8 + 8 + 2 + 1;

/// The entries that the program has yet to be given.
pub(super) struct Listing(VecDeque<Vec<u8>>);

impl Listing {
    pub(super) fn of(folder: &Path, entries: &[DirEntry]) -> io::Result<Listing> {
        let dots =
            [".", ".."].map(|name| Ok((folder.join(name).metadata()?.ino(), libc::DT_DIR, name.into())));
        let entries = entries.iter().map(|entry| {
            let kind = entry.metadata().map_or(libc::DT_UNKNOWN, |file| (file.mode() >> 12) as u8);
            io::Result::Ok((entry.ino(), kind, entry.file_name()))
        });
        let records = dots.into_iter().chain(entries).zip(1_u64..).map(|(entry, next)| {
            let (number, kind, name) = entry?;
            let length = (HEADER + name.len() + 1).next_multiple_of(8);
            let (number, next, size) =
                (number.to_ne_bytes(), next.to_ne_bytes(), (length as u16).to_ne_bytes());
            let mut record = [&number[..], &next, &size, &[kind], name.as_encoded_bytes()].concat();
            record.resize(length, 0);
            Ok(record)
        });
        records.collect::<io::Result<_>>().map(Listing)
    }

    /// The next entries, as many as fit in `room` bytes.
    pub(super) fn next(&mut self, room: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some(record) = self.0.pop_front_if(|record| bytes.len() + record.len() <= room) {
            bytes.extend(record);
        }
        bytes
    }
}
