//! Reads the output of our benchmark, of `osu_latency` and `osu_bw`, of NetPIPE, of the Intel MPI
//! Benchmarks and of STREAM.
//!
//! Lines that are no part of a table, such as titles and a launcher's chatter, are passed over.
//! A line that starts like a row of the table must be one.

use maquette_text::{Error, Result};

use crate::Measurements;
use crate::screen::{uncoloured, unlabelled};

/// More different sizes than this are refused: fitting takes their square.
const MOST_SIZES: usize = 4096;
const LARGEST_MESSAGE: u64 = 1 << 40;
const MOST_CORES: u32 = 1 << 20;
const FORMATS: &str = "give the whole output of osu_latency (with its `# Size  Latency (us)` line), osu_bw, \
                       NetPIPE, IMB-MPI1 PingPong, STREAM, or Maquette's own benchmark";

/// A line in lower case, cut into fields.
struct Line<'a> {
    file: &'a str,
    text: &'a str,
    number: usize,
    original: &'a str,
    fields: Vec<String>,
}

impl Line<'_> {
    fn has(&self, word: &str) -> bool {
        self.fields.iter().any(|field| field.trim_start_matches('#').starts_with(word))
    }

    fn error(&self, field: usize, message: String) -> Error {
        let content = unlabelled(self.original);
        let offset = self.fields.get(field).and_then(|field| content.to_ascii_lowercase().find(field));
        let column = self.original.chars().count() - content[offset.unwrap_or(0)..].chars().count() + 1;
        Error::new(message).at(self.file, self.text, self.number, column)
    }

    fn is_row(&self) -> bool {
        self.fields[0].starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            && self.value(0).is_some()
            || self.fields.len() > 1
                && self.fields.iter().all(|field| field.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn value(&self, field: usize) -> Option<f64> {
        self.fields.get(field)?.parse().ok()
    }

    fn positive(&self, field: usize, what: &str) -> Result<f64> {
        self.value(field).filter(|value| (1e-15..1e18).contains(value)).ok_or_else(|| {
            let help =
                "write a positive number, with a decimal point and no other separator; or delete the line";
            self.error(field, format!("expected {what}")).help(help)
        })
    }

    fn cores(&self, field: usize) -> Result<u32> {
        let count = self.fields.get(field).and_then(|digits| digits.trim_start_matches('=').parse().ok());
        count.filter(|count| (1..=MOST_CORES).contains(count)).ok_or_else(|| {
            let help = format!("write a whole number from 1 to {MOST_CORES}; or delete the line");
            self.error(field, "expected a number of cores".into()).help(help)
        })
    }

    fn size(&self, field: usize) -> Result<u64> {
        let whole = |digits: &String| digits.trim_end_matches(".0").parse().ok();
        self.fields.get(field).and_then(whole).filter(|&size| size <= LARGEST_MESSAGE).ok_or_else(|| {
            let help = "write a whole number of bytes, up to 2^40, without separators; or delete the line";
            self.error(field, "expected a message size".into()).help(help)
        })
    }
}

fn lines<'a>(file: &'a str, text: &'a str) -> impl Iterator<Item = Line<'a>> {
    text.lines().zip(1..).filter_map(move |(original, number)| {
        let content = uncoloured(unlabelled(original));
        // Among blanks or semicolons, a comma inside a field may be a decimal one: it stays, to be refused.
        let is_blank = |c: char| c.is_whitespace() || ";|\"".contains(c);
        let commas_separate = !content.trim_matches(is_blank).contains(is_blank)
            || !content.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let fields = content
            .split(|c| is_blank(c) || c == ',' && commas_separate)
            .map(|field| field.trim_matches(','));
        let fields: Vec<_> =
            fields.filter(|field| !field.is_empty()).take(16).map(str::to_ascii_lowercase).collect();
        (!fields.is_empty()).then_some(Line { file, text, number, original, fields })
    })
}

/// The table that the lines read so far have announced.
#[derive(Clone, Copy)]
enum Table {
    None,
    Own,
    OsuLatency,
    OsuBandwidth,
    NetPipe,
    ImbPingPong,
    /// Of another of the Intel MPI Benchmarks, which come in the same file.
    ImbOther,
}

impl Measurements {
    /// Adds what a benchmark printed. `file` names it in errors.
    pub fn read(&mut self, file: &str, text: &str) -> Result<()> {
        let (mut table, mut rows) = (Table::None, 0);
        let mut threads = None;
        for line in lines(file, text) {
            if line.has("maquette") && line.has("calibration") {
                table = Table::Own;
            } else if line.has("osu") && line.has("test") {
                let others = [
                    "all",
                    "bcast",
                    "broadcast",
                    "barrier",
                    "gather",
                    "scatter",
                    "reduce",
                    "bi-dir",
                    "multi",
                    "mpi_",
                ];
                if others.into_iter().any(|other| line.has(other)) {
                    return Err(line
                        .error(0, "this OSU test does not time messages from one rank to another".into())
                        .help(FORMATS));
                }
            } else if line.has("size") && (line.has("latency") || line.has("bandwidth")) {
                table = osu_table(&line)?;
            } else if line.fields.len() == 3 && line.fields[..2] == ["#", "benchmarking"] {
                table = if line.fields[2] == "pingpong" { Table::ImbPingPong } else { Table::ImbOther };
            } else if line.has("-->") && line.has("times") {
                self.read_netpipe_log(&line)?;
                rows += 1;
            } else if line.has("number")
                && line.has("threads")
                && (line.has("requested") || line.has("counted"))
            {
                threads = Some(line.cores(line.fields.len() - 1)?);
            } else if line.fields[0].trim_end_matches(':') == "triad" {
                if line.fields.len() > 5 {
                    let error = line.error(1, "expected STREAM's best rate, and three times".into());
                    return Err(error.help("write numbers with a decimal point and no other separator"));
                }
                // Of runs on several numbers of threads, the fastest shows what the memory can do.
                let rate = 1e6 * line.positive(1, "STREAM's best rate, in MB/s")?;
                self.dram = Some(self.dram.map_or(rate, |best| best.max(rate)));
                self.cores = self.cores.max(threads);
                self.credit("STREAM");
                rows += 1;
            } else if line.is_row() {
                if matches!(table, Table::None) && netpipe_row(&line).is_ok() {
                    table = Table::NetPipe;
                }
                rows += usize::from(self.read_row(table, &line)?);
            } else if matches!(table, Table::Own) {
                self.read_setting(&line)?;
            }
            if self.pingpong.sizes().max(self.gap.sizes()) > MOST_SIZES {
                let error = line.error(0, format!("there are more than {MOST_SIZES} message sizes"));
                return Err(error.help("keep a few sizes for each power of two"));
            }
        }
        if rows == 0 {
            return Err(Error::new("there is no table of message times here")
                .help(FORMATS)
                .from_origin(file));
        }
        Ok(())
    }

    fn credit(&mut self, source: &'static str) {
        if !self.sources.contains(&source) {
            self.sources.push(source);
        }
    }

    /// Says whether the line belongs to a table.
    fn read_row(&mut self, table: Table, line: &Line) -> Result<bool> {
        match table {
            Table::None | Table::ImbOther => return Ok(false),
            Table::ImbPingPong if line.has("time-out") || line.has("out-of-mem") => return Ok(false),
            Table::ImbPingPong => {
                self.pingpong.add(line.size(0)?, line.positive(2, "a time in microseconds")? * 1e-6);
                self.credit("IMB's PingPong");
            }
            Table::Own => {
                let columns = [&mut self.pingpong, &mut self.exchange, &mut self.gap, &mut self.send];
                for (series, field) in columns.into_iter().zip(1..) {
                    series.add(line.size(0)?, line.positive(field, "a time in seconds")?);
                }
                self.credit("Maquette's benchmark");
            }
            Table::OsuLatency => {
                self.pingpong.add(line.size(0)?, line.positive(1, "a latency in microseconds")? * 1e-6);
                self.credit("osu_latency");
            }
            Table::OsuBandwidth => {
                let bytes = line.size(0)?;
                self.gap.add(bytes, bytes as f64 / (line.positive(1, "a bandwidth in MB/s")? * 1e6));
                self.credit("osu_bw");
            }
            Table::NetPipe => {
                let (bytes, seconds) = netpipe_row(line)?;
                self.pingpong.add(bytes, seconds);
                self.credit("NetPIPE");
            }
        }
        Ok(true)
    }

    /// Such as `4 bytes  100 times -->  56.02 Mbps in  0.54 usec`, or from version 5
    /// `1.024 KB  100 times -->  3.810 Gbps  in  2.150 usecs`.
    fn read_netpipe_log(&mut self, line: &Line) -> Result<()> {
        // The field before one of these units, and the unit's worth.
        let before = |units: &[(&str, f64)]| {
            line.fields.iter().skip(1).zip(0..).find_map(|(field, before)| {
                units
                    .iter()
                    .find(|(unit, _)| *unit == field.trim_end_matches('s'))
                    .map(|unit| (before, unit.1))
            })
        };
        let bytes = match before(&[("kb", 1e3), ("mb", 1e6), ("gb", 1e9)]) {
            Some((field, unit)) => (line.positive(field, "a message size")? * unit).round() as u64,
            None => line.size(before(&[("byte", 1.0), ("b", 1.0)]).map_or(0, |(field, _)| field))?,
        };
        let times = [("nsec", 1e-9), ("usec", 1e-6), ("msec", 1e-3), ("sec", 1.0)];
        let (field, unit) = before(&times).unwrap_or((line.fields.len(), 0.0));
        self.pingpong
            .add(bytes.min(LARGEST_MESSAGE), line.positive(field, "a time, followed by `usec`")? * unit);
        self.credit("NetPIPE");
        Ok(())
    }

    fn read_setting(&mut self, line: &Line) -> Result<()> {
        let words = || unlabelled(line.original).split_whitespace().skip(1);
        match line.fields[0].as_str() {
            "version:" if line.value(1) != Some(1.0) => {
                let error = line.error(1, "this Maquette reads version 1 of the benchmark's output".into());
                return Err(
                    error.help("run the benchmark that `maquette calibrate --print-benchmark` prints")
                );
            }
            "library:" => self.library = Some(words().collect::<Vec<_>>().join(" ")),
            "hosts:" => self.hosts = words().map(String::from).collect(),
            "eager-below:" => self.eager_below = Some(line.size(1)?),
            "speed:" => self.speed = Some(line.positive(1, "flops a second")?),
            "cores:" => self.cores = Some(line.cores(1)?),
            "dram:" => self.dram = Some(line.positive(1, "bytes a second")?),
            "wtime:" => self.wtime = Some(line.positive(1, "a time in seconds")?),
            "test:" => self.test = Some(line.positive(1, "a time in seconds")?),
            "iprobe:" => self.iprobe = Some(line.positive(1, "a time in seconds")?),
            _ => {}
        }
        Ok(())
    }
}

/// The table under a heading such as `# Size  Avg Latency(us)`.
fn osu_table(heading: &Line) -> Result<Table> {
    let columns =
        heading.fields.concat().replace('#', "").replace("(bytes)", "").replace("avg", "").replace('µ', "u");
    if columns.starts_with("sizelatency(us)") {
        Ok(Table::OsuLatency)
    } else if columns.starts_with("sizebandwidth(mb/s)") {
        Ok(Table::OsuBandwidth)
    } else if columns.starts_with("size")
        || columns.starts_with("latency")
        || columns.starts_with("bandwidth")
    {
        let error = heading.error(0, "these columns or their units are not OSU's".into());
        Err(error.help("the columns must be `Size`, and then `Latency (us)` or `Bandwidth (MB/s)`"))
    } else {
        Ok(Table::None)
    }
}

/// NetPIPE's files have no heading, but each row checks itself. Version 3 writes bytes, Mibit/s and
/// seconds; version 5 writes bytes, three rates in Gbit/s, and microseconds.
fn netpipe_row(line: &Line) -> Result<(u64, f64)> {
    let (bytes, rate) = (line.size(0)?, line.positive(1, "a rate")?);
    let bits = bytes as f64 * 8.0;
    let (seconds, from_rate) = match line.fields.len() {
        5 => (line.positive(4, "a time in microseconds")? * 1e-6, bits / (rate * 1e9)),
        _ => (line.positive(2, "a time in seconds")?, bits / (rate * 1_048_576.0)),
    };
    if !(0.8..1.25).contains(&(seconds / from_rate)) {
        let error = line.error(1, "this rate does not agree with the row's size and time".into());
        return Err(error.help("give NetPIPE's file as it was written, from a run in one direction"));
    }
    // Version 3 rounds its times to 10 ns, so there the rate is the more exact.
    Ok((
        bytes,
        if line.fields.len() != 5 && (seconds - from_rate).abs() < 1e-8 { from_rate } else { seconds },
    ))
}
