//! `/statistics`: a counter's samples over simulated time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use maquette_sim_core::{Kernel, Span, Time};

use super::counter::{Counter, Node, Value};
use super::name::{Name, interval};
use crate::{Error, Result};

/// Summaries of values that need not be kept. The variance is Welford's, which cannot cancel below zero.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    count: u64,
    sum: Value,
    squared_deviations: f64,
    pub(super) least: Value,
    pub(super) most: Value,
}

impl Moments {
    pub(super) fn of(values: impl IntoIterator<Item = Value>) -> Moments {
        let zero = Value::Integer(0);
        let mut moments = Moments { count: 0, sum: zero, squared_deviations: 0.0, least: zero, most: zero };
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }

    fn add(&mut self, value: Value) {
        if self.count == 0 {
            (self.least, self.most) = (value, value);
        }
        let before = if self.count == 0 { value } else { self.mean() };
        self.count += 1;
        self.sum = self.sum.plus(value);
        self.squared_deviations +=
            (value.as_f64() - before.as_f64()) * (value.as_f64() - self.mean().as_f64());
        self.least = std::cmp::min_by(self.least, value, Value::order);
        self.most = std::cmp::max_by(self.most, value, Value::order);
    }

    pub(super) fn mean(&self) -> Value {
        self.sum.over(Value::Integer(self.count.into()))
    }

    /// Of the whole population.
    pub(super) fn variance(&self) -> f64 {
        self.squared_deviations / self.count as f64
    }
}

pub(super) fn median(mut values: Vec<Value>) -> Value {
    values.sort_by(Value::order);
    values[(values.len() - 1) / 2].plus(values[values.len() / 2]).over(Value::Integer(2))
}

/// The median has no such function: it needs the samples themselves.
type Summary = Option<fn(&Moments) -> Value>;

const SUMMARIES: [(&str, Summary); 5] = [
    ("average", Some(Moments::mean)),
    ("stddev", Some(|moments| Value::Fraction(moments.variance().sqrt()))),
    ("min", Some(|moments| moments.least)),
    ("max", Some(|moments| moments.most)),
    ("median", None),
];

pub(super) struct Statistic {
    pub(super) sampled: Counter,
    summary: Summary,
    resets_sampled: bool,
    kernel: Kernel,
    interval: Span,
    due: Time,
    /// How many of the latest samples count, if not all.
    window: Option<usize>,
    samples: VecDeque<Value>,
    moments: Moments,
}

impl Statistic {
    /// One statistic for each of `sampled`, as `name` describes it, and the process that feeds them.
    pub(super) fn start(name: &Name, sampled: Vec<Counter>, kernel: &Kernel) -> Result<Vec<Counter>> {
        let kind = name.counter.to_ascii_lowercase();
        let rolling = kind.strip_prefix("rolling_");
        let Some(&(_, summary)) = SUMMARIES.iter().find(|(known, _)| *known == rolling.unwrap_or(&kind))
        else {
            let names = SUMMARIES.iter().flat_map(|(name, _)| [name.to_string(), format!("rolling_{name}")]);
            return Err(Error::unknown("statistic", name.counter, names));
        };
        let bad = || {
            let window = if rolling.is_some() { "WINDOW," } else { "" };
            Error::new(format!("`{kind}` cannot take `@{}`", name.parameters.unwrap_or_default())).help(
                format!("it takes `@INTERVAL,{window}RESET`, where RESET is 0 or 1 and nothing else is zero"),
            )
        };
        let mut parameters = name.parameters.into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let interval = interval(parameters.next().unwrap_or("1000"))?;
        let window =
            rolling.map(|_| parameters.next().unwrap_or("10").parse().map_err(|_| bad())).transpose()?;
        let reset = parameters.next().unwrap_or("0");
        if interval.is_zero()
            || window == Some(0)
            || !["0", "1"].contains(&reset)
            || parameters.next().is_some()
        {
            return Err(bad());
        }

        let due = kernel.now() + interval;
        let mut watched = Vec::new();
        let watch = |sampled: Counter| {
            let parameters = name.parameters.map(|list| format!("@{list}")).unwrap_or_default();
            let (path, unit) = (format!("/statistics{{{}}}/{kind}{parameters}", sampled.path), sampled.unit);
            let place = sampled.place;
            let statistic = Rc::new(RefCell::new(Statistic {
                sampled,
                summary,
                resets_sampled: reset == "1",
                kernel: kernel.clone(),
                interval,
                due,
                window,
                samples: VecDeque::new(),
                moments: Moments::of([]),
            }));
            watched.push(Rc::downgrade(&statistic));
            Counter { path, unit, place, node: Node::Statistic(statistic) }
        };
        let counters = sampled.into_iter().map(watch).collect();
        kernel.launch_background(feed(watched, kernel.clone(), due, interval));
        Ok(counters)
    }

    /// Whoever comes first at the due instant takes the sample, so a reader never misses it.
    fn sample_if_due(&mut self) {
        if self.kernel.now() < self.due {
            return;
        }
        self.due = self.due + self.interval;
        let value = self.sampled.read(self.resets_sampled);
        // A quotient of two idle counters says nothing about the other intervals.
        if !value.as_f64().is_finite() {
            return;
        }
        self.moments.add(value);
        if self.window.is_some() || self.summary.is_none() {
            self.samples.push_back(value);
        }
        if self.window.is_some_and(|window| self.samples.len() > window) {
            self.samples.pop_front();
        }
    }

    /// Until there is a sample, the counter's present value stands in for one.
    pub(super) fn read(&mut self, reset: bool) -> Value {
        self.sample_if_due();
        let present = (self.moments.count == 0).then(|| self.sampled.value());
        let samples = self.samples.iter().copied().chain(present);
        let value = match self.summary {
            Some(summary) if self.window.is_none() && present.is_none() => summary(&self.moments),
            Some(summary) => summary(&Moments::of(samples)),
            None => median(samples.collect()),
        };
        if reset {
            self.samples.clear();
            self.moments = Moments::of([]);
        }
        value
    }
}

async fn feed(mut statistics: Vec<Weak<RefCell<Statistic>>>, kernel: Kernel, mut due: Time, interval: Span) {
    while !statistics.is_empty() {
        kernel.sleep_until(due).await;
        due = due + interval;
        statistics.retain(|statistic| {
            statistic.upgrade().map(|alive| alive.borrow_mut().sample_if_due()).is_some()
        });
    }
}
