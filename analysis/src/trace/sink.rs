//! Writes small records in large batches.

use std::io;

/// Bytes on their way to a file.
pub(super) struct Sink {
    pub(super) bytes: Vec<u8>,
    file: Box<dyn io::Write>,
}

impl Sink {
    const BATCH: usize = 1 << 16;

    pub(super) fn new(file: impl io::Write + 'static, header: &str) -> Sink {
        Sink { bytes: header.into(), file: Box::new(file) }
    }

    #[inline]
    pub(super) fn text(&mut self, text: &str) -> &mut Sink {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub(super) fn number(&mut self, number: impl itoa::Integer) -> &mut Sink {
        self.text(itoa::Buffer::new().format(number))
    }

    /// `number` divided by 10 to the power of `PLACES`, exactly.
    #[inline]
    pub(super) fn decimal<const PLACES: u32>(&mut self, number: u64) -> &mut Sink {
        let unit = 10u64.pow(PLACES);
        // A leading 1 keeps the fraction's zeros, and then makes way for the point.
        let point = self.number(number / unit).bytes.len();
        self.number(number % unit + unit).bytes[point] = b'.';
        self
    }

    /// Call it between records.
    #[inline]
    pub(super) fn spill(&mut self) -> io::Result<()> {
        if self.bytes.len() < Self::BATCH { Ok(()) } else { self.flush() }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.bytes);
        self.bytes.clear();
        written
    }
}
