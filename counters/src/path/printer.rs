//! `--print-counter`: writes samples as the run goes, in HPX's formats.

use std::cell::RefCell;
use std::fs::OpenOptions;
use std::io::{self, BufWriter, Write};
use std::rc::{Rc, Weak};

use maquette_sim_core::{Event, Kernel, Span, Time};

use super::name::{interval, split_label};
use super::{Counter, Registry, Value};
use crate::{Error, Format, Options, Result};

struct Printed {
    counter: Counter,
    label: Option<String>,
    resets: bool,
}

impl Printed {
    /// Reads the counter, and tells the tools.
    fn sample(&mut self, kernel: &Kernel) -> Value {
        let value = self.counter.read(self.resets);
        if value.as_f64().is_finite() {
            kernel
                .emit(self.counter.place, Event::Sample { name: self.counter.path(), value: value.as_f64() });
        }
        value
    }
}

pub(crate) struct Printer {
    printed: Vec<Printed>,
    format: Format,
    needs_header: bool,
    kernel: Kernel,
    destination: String,
    out: BufWriter<Box<dyn Write>>,
    samples: u64,
    failure: Option<io::Error>,
}

impl Printer {
    /// Finds the counters that `options` names, if any, and starts sampling them.
    pub(crate) fn start(
        options: &Options,
        registry: impl Fn() -> Registry,
    ) -> Result<Option<Rc<RefCell<Printer>>>> {
        let every = options.print_counter_interval.as_deref().map(interval).transpose();
        let every = every
            .map_err(|error| error.from_origin("--print-counter-interval"))?
            .filter(|span| !span.is_zero());
        if options.list_counters {
            let lines: String = registry().list()?.into_iter().map(|path| path + "\n").collect();
            io::stdout()
                .write_all(lines.as_bytes())
                .map_err(|error| cannot_write("standard output", &error))?;
        }
        if options.paths().next().is_none() {
            if every.is_some() || options.print_counter_destination.is_some() {
                return Err(
                    Error::new("there is no counter to print").help("name one with `--print-counter=PATH`")
                );
            }
            return Ok(None);
        }
        let registry = registry();
        let mut printed = Vec::new();
        for (argument, resets) in options.paths() {
            let (label, path) = split_label(argument);
            // A spreadsheet would take some other beginnings for formulas.
            if let Some(label) = label.filter(|label| !label.starts_with(char::is_alphanumeric)) {
                return Err(Error::new(format!(
                    "the label `{label}` does not start with a letter or a digit"
                )));
            }
            let counters = registry.query(path)?;
            let several = counters.len() > 1;
            for (index, counter) in counters.into_iter().enumerate() {
                let label =
                    label.map(|label| if several { format!("{label}#{index}") } else { label.to_owned() });
                printed.push(Printed { counter, label, resets });
            }
        }

        let file = options
            .print_counter_destination
            .as_deref()
            .filter(|path| !["cout", "-"].iter().any(|name| path == name));
        let destination = file.map_or("standard output".into(), |path| path.display().to_string());
        let out: Box<dyn Write> = match file {
            None => Box::new(io::stdout()),
            Some(path) if path == "none" => Box::new(io::sink()),
            Some(path) => {
                let file = OpenOptions::new().create(true).append(true).open(path);
                Box::new(file.map_err(|error| cannot_write(&destination, &error))?)
            }
        };
        let kernel = registry.kernel.clone();
        let printer = Rc::new(RefCell::new(Printer {
            printed,
            format: options.print_counter_format,
            needs_header: options.print_counter_format != Format::Normal && !options.no_csv_header,
            kernel: kernel.clone(),
            destination,
            out: BufWriter::new(out),
            samples: 0,
            failure: None,
        }));
        if let Some(every) = every {
            kernel.launch_background(print_every(every, Rc::downgrade(&printer), kernel.clone()));
        }
        Ok(Some(printer))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn print(&mut self) {
        if self.failure.is_none() {
            self.failure = self.write_sample().err();
        }
    }

    fn write_sample(&mut self) -> io::Result<()> {
        self.samples += 1;
        let time = seconds(self.kernel.now());
        if std::mem::take(&mut self.needs_header) {
            write!(self.out, "time [s]")?;
            for Printed { counter, label, .. } in &self.printed {
                let name =
                    label.as_deref().filter(|_| self.format == Format::CsvShort).unwrap_or(counter.path());
                let unit =
                    if counter.unit().is_empty() { String::new() } else { format!(" [{}]", counter.unit()) };
                write!(self.out, ",{}", quoted(&format!("{name}{unit} ({})", counter.marks())))?;
            }
            writeln!(self.out)?;
        }
        if self.format == Format::Normal {
            for printed in &mut self.printed {
                let (value, counter) = (printed.sample(&self.kernel), &printed.counter);
                let (path, unit, marks) = (quoted(counter.path()), counter.unit(), counter.marks());
                writeln!(self.out, "{path},{},{time},[s],{value},[{unit}],{marks}", self.samples)?;
            }
        } else {
            write!(self.out, "{time}")?;
            for printed in &mut self.printed {
                write!(self.out, ",{}", printed.sample(&self.kernel))?;
            }
            writeln!(self.out)?;
        }
        self.out.flush()
    }

    /// Prints the last sample.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.print();
        self.failure.as_ref().map_or(Ok(()), |error| Err(cannot_write(&self.destination, error)))
    }
}

async fn print_every(every: Span, printer: Weak<RefCell<Printer>>, kernel: Kernel) {
    loop {
        kernel.sleep(every).await;
        let Some(printer) = printer.upgrade() else { return };
        printer.borrow_mut().print();
    }
}

fn cannot_write(destination: &str, error: &io::Error) -> Error {
    Error::new(format!("cannot write counters to {destination}: {error}"))
}

/// Six decimals as in HPX, and as many more as it takes to be exact.
fn seconds(time: Time) -> String {
    const PICOS: u64 = 1_000_000_000_000;
    let picos = time.since_start().as_picos();
    let decimals = format!("{:012}", picos % PICOS);
    format!("{}.{:0<6}", picos / PICOS, decimals.trim_end_matches('0'))
}

fn quoted(field: &str) -> String {
    if field.contains([',', '"', '\n', '\r']) {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field.into()
    }
}
