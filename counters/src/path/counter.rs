//! One counter: a value that can be read, and reset without disturbing any other.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use maquette_sim_core::Place;

use super::statistic::{self, Statistic};
use crate::Marks;

/// A counter's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An exact count.
    Integer(i128),
    /// A quotient or a statistic. It is NaN where it is undefined, as after a division by zero.
    Fraction(f64),
}

impl Value {
    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        match self {
            Value::Integer(value) => value as f64,
            Value::Fraction(value) => value,
        }
    }

    /// Exact for as long as integers can hold the result.
    fn combine(
        self,
        other: Value,
        exact: fn(i128, i128) -> Option<i128>,
        rough: fn(f64, f64) -> f64,
    ) -> Value {
        if let (Value::Integer(left), Value::Integer(right)) = (self, other)
            && let Some(result) = exact(left, right)
        {
            return Value::Integer(result);
        }
        Value::Fraction(rough(self.as_f64(), other.as_f64()))
    }

    pub(super) fn plus(self, other: Value) -> Value {
        self.combine(other, i128::checked_add, |a, b| a + b)
    }

    fn minus(self, other: Value) -> Value {
        self.combine(other, i128::checked_sub, |a, b| a - b)
    }

    fn times(self, other: Value) -> Value {
        self.combine(other, i128::checked_mul, |a, b| a * b)
    }

    pub(super) fn over(self, other: Value) -> Value {
        self.combine(other, |a, b| (a.checked_rem(b)? == 0).then(|| a / b), |a, b| a / b)
    }

    pub(super) fn order(&self, other: &Value) -> std::cmp::Ordering {
        match (self, other) {
            (Value::Integer(left), Value::Integer(right)) => left.cmp(right),
            _ => self.as_f64().total_cmp(&other.as_f64()),
        }
    }
}

/// Every digit, never an exponent; `invalid` where the value is undefined.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Integer(value) => value.fmt(out),
            Value::Fraction(value) if value.is_finite() => value.fmt(out),
            Value::Fraction(_) => out.pad("invalid"),
        }
    }
}

/// Running totals, one for each worker, rank or link.
pub(crate) trait Gauge {
    fn read(&self, index: u32) -> u64;

    fn marks(&self, _index: u32) -> Marks {
        Marks::SIMULATED
    }
}

impl<F: Fn(u32) -> u64> Gauge for F {
    fn read(&self, index: u32) -> u64 {
        self(index)
    }
}

/// Reduces the values of an `/arithmetics` counter's operands, of which there is at least one.
pub(super) type Operation = fn(Vec<Value>) -> Value;

fn fold(values: Vec<Value>, step: fn(Value, Value) -> Value) -> Value {
    values.into_iter().reduce(step).unwrap_or(Value::Integer(0))
}

/// Each operation, and whether its result has the unit of its operands.
pub(super) const OPERATIONS: [(&str, Operation, bool); 10] = [
    ("add", |values| fold(values, Value::plus), true),
    ("subtract", |values| fold(values, Value::minus), true),
    ("multiply", |values| fold(values, Value::times), false),
    ("divide", |values| fold(values, Value::over), false),
    ("mean", |values| statistic::Moments::of(values).mean(), true),
    ("variance", |values| Value::Fraction(statistic::Moments::of(values).variance()), false),
    ("median", statistic::median, true),
    ("min", |values| statistic::Moments::of(values).least, true),
    ("max", |values| statistic::Moments::of(values).most, true),
    ("count", |values| Value::Integer(values.len() as i128), false),
];

/// The sum of some of a gauge's values.
pub(super) struct Sum {
    pub(super) gauge: Rc<dyn Gauge>,
    pub(super) parts: Range<u32>,
    /// What it was at the last reset, unless it cannot be reset.
    pub(super) base: Option<i128>,
}

impl Sum {
    fn read(&mut self, reset: bool) -> i128 {
        let sum: i128 = self.parts.clone().map(|part| i128::from(self.gauge.read(part))).sum();
        sum - self.base.as_mut().map_or(0, |base| if reset { std::mem::replace(base, sum) } else { *base })
    }

    fn marks(&self) -> Marks {
        self.parts.clone().map(|part| self.gauge.marks(part)).fold(Marks::default(), Marks::and)
    }
}

pub(super) enum Node {
    Sum(Sum),
    /// With the value while the divisor is zero.
    Ratio(Box<[Sum; 2]>, u64),
    Arithmetic(Operation, Vec<Counter>),
    Statistic(Rc<RefCell<Statistic>>),
}

/// A counter with no wildcard left in its path.
pub struct Counter {
    pub(super) path: String,
    pub(super) unit: &'static str,
    pub(super) place: Place,
    pub(super) node: Node,
}

impl Counter {
    /// Its full path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its unit, such as `ns` or `bytes`; empty for a plain number.
    pub fn unit(&self) -> &'static str {
        self.unit
    }

    /// How its value is obtained.
    pub fn marks(&self) -> Marks {
        match &self.node {
            Node::Sum(sum) => sum.marks(),
            Node::Ratio(sums, _) => sums[0].marks(),
            Node::Arithmetic(_, operands) => {
                operands.iter().map(Counter::marks).fold(Marks::default(), Marks::and)
            }
            Node::Statistic(statistic) => statistic.borrow().sampled.marks(),
        }
    }

    /// Its value now, since the start or its last reset.
    pub fn value(&mut self) -> Value {
        self.read(false)
    }

    /// Returns its value and starts it afresh.
    pub fn reset(&mut self) -> Value {
        self.read(true)
    }

    pub(super) fn read(&mut self, reset: bool) -> Value {
        match &mut self.node {
            Node::Sum(sum) => Value::Integer(sum.read(reset)),
            Node::Ratio(sums, empty) => {
                let [top, bottom] = sums.each_mut().map(|sum| sum.read(reset));
                Value::Integer(top.checked_div(bottom).unwrap_or((*empty).into()))
            }
            Node::Arithmetic(operation, operands) => {
                let values: Vec<Value> = operands.iter_mut().map(|operand| operand.read(reset)).collect();
                let undefined = values.iter().copied().find(|value| !value.as_f64().is_finite());
                undefined.unwrap_or_else(|| operation(values))
            }
            Node::Statistic(statistic) => statistic.borrow_mut().read(reset),
        }
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.path)
    }
}
