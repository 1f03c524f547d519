//! What each worker does over time: in slices for the whole run, and exactly for as long as fits.

use std::ops::Range;

use indexmap::IndexMap;
use maquette_sim_core::{Message, Place, Transfer};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use super::flame::Flame;
use super::slices::halve;
use super::state::{STATES, State};
use crate::Context;
use crate::clock::picos;
use crate::truth::{Activity, Document};

const MOST_ROWS: u32 = 4096;
/// Over all rows, and in one.
const MOST_SLICES: [usize; 2] = [1 << 20, 4096];
/// Intervals and messages together.
const MOST_DETAILS: usize = 200_000;
const MOST_CRITICAL_STEPS: u64 = 20_000;
/// A state's share of a slice is written as one of these.
const LEVELS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// A row's first rank, and its lane among that rank's workers.
type Row = (u32, u32);

pub(super) struct Timeline {
    ranks_per_row: u32,
    lanes: u32,
    rows: IndexMap<Row, Vec<[f32; STATES]>, FxBuildHasher>,
    /// A slice lasts two to this power picoseconds.
    scale: u32,
    intervals: Vec<(Row, Range<u64>, State, Context)>,
    /// The sender's row and whether a library sent it, for each message under way.
    sent: FxHashMap<u64, (Row, bool)>,
    messages: Vec<(Row, Row, Range<u64>, u64, bool)>,
    /// When details no longer fitted.
    full_at: Option<u64>,
}

impl Timeline {
    pub(super) fn new(localities: u32) -> Timeline {
        let ranks_per_row = localities.div_ceil(MOST_ROWS).max(1);
        Timeline {
            ranks_per_row,
            lanes: (MOST_ROWS / localities.max(1)).max(1),
            rows: IndexMap::default(),
            scale: 0,
            intervals: Vec::new(),
            sent: FxHashMap::default(),
            messages: Vec::new(),
            // Exact intervals mean nothing in a row that ranks share.
            full_at: (ranks_per_row > 1).then_some(0),
        }
    }

    fn row(&self, locality: u32, worker: u32) -> Row {
        (locality - locality % self.ranks_per_row, worker % self.lanes)
    }

    fn note_detail(&mut self, now: u64) {
        if self.intervals.len() + self.messages.len() + self.sent.len() >= MOST_DETAILS {
            self.full_at.get_or_insert(now);
        }
    }

    /// Widens the slices until few enough reach `end`.
    fn fit(&mut self, end: u64) {
        let most = (MOST_SLICES[0] / self.rows.len().max(1)).min(MOST_SLICES[1]);
        while end >> self.scale >= most as u64 {
            self.scale += 1;
            for slices in self.rows.values_mut() {
                halve(slices, |one, other| std::array::from_fn(|state| one[state] + other[state]));
            }
        }
    }

    pub(super) fn add(&mut self, place: Place, state: State, context: Context, time: Range<u64>) {
        let row = self.row(place.locality, place.worker);
        self.fit(time.end);
        let (slices, scale) = (self.rows.entry(row).or_default(), self.scale);
        let last = (time.end - 1) >> scale;
        slices.resize(slices.len().max(last as usize + 1), [0.0; STATES]);
        for slice in time.start >> scale..=last {
            let (start, end) = (slice << scale, (slice << scale).saturating_add(1 << scale));
            slices[slice as usize][state as usize] += (time.end.min(end) - time.start.max(start)) as f32;
        }
        // What had begun when the details filled up is kept too: a few intervals for each worker.
        if self.full_at.is_none_or(|full_at| time.start < full_at) {
            self.note_detail(time.end);
            self.intervals.push((row, time, state, context));
        }
    }

    pub(super) fn send(&mut self, place: Place, message: &Message) {
        if self.full_at.is_none() && self.sent.len() < MOST_DETAILS {
            self.sent.insert(message.id, (self.row(place.locality, place.worker), message.internal));
        }
    }

    pub(super) fn arrive(&mut self, place: Place, transfer: &Transfer, now: u64) {
        if let Some((from, internal)) = self.sent.remove(&transfer.message) {
            let to = self.row(place.locality, 0);
            self.messages.push((from, to, picos(transfer.since)..now, transfer.bytes, internal));
            self.note_detail(now);
        }
    }

    pub(super) fn export(&mut self, truth: &Document, flame: &Flame) -> Value {
        let mut members = FxHashMap::<Row, u32>::default();
        for (rank, time) in (0..).zip(&truth.ranks) {
            for worker in 0..time.workers.max(1) {
                let row = self.row(rank, worker);
                *members.entry(row).or_default() += 1;
                self.rows.entry(row).or_default();
            }
        }
        self.rows.sort_keys();
        self.fit(truth.duration);
        let rows = self.rows.iter().map(|(row, slices)| {
            let workers = members.get(row).copied().unwrap_or(1);
            let mut shares = String::with_capacity(STATES * slices.len());
            for (index, slice) in (0_u64..).zip(slices) {
                let length = truth.duration.saturating_sub(index << self.scale).clamp(1, 1 << self.scale);
                let level = |time: &f32| (63.0 * time / length as f32 / workers as f32).round().min(63.0);
                shares.extend(slice.iter().map(|time| char::from(LEVELS[level(time) as usize])));
            }
            json!({"rank": row.0, "lane": row.1, "shares": shares})
        });
        let index = |row: &Row| self.rows.get_index_of(row).unwrap_or(0) as u64;
        let intervals = self.intervals.iter().flat_map(|(row, time, state, context)| {
            [index(row), time.start, time.end - time.start, *state as u64, flame.node_of(*context) as u64]
        });
        let messages = self.messages.iter().flat_map(|(from, to, time, bytes, internal)| {
            [index(from), index(to), time.start, time.end - time.start, *bytes, u64::from(*internal)]
        });
        let critical =
            thin(truth).into_iter().flat_map(|(rank, start, end)| [index(&self.row(rank, 0)), start, end]);
        json!({
            "ranksPerRow": self.ranks_per_row,
            "slice": 1_u64 << self.scale,
            "rows": rows.collect::<Vec<_>>(),
            "exactUntil": self.full_at.unwrap_or(truth.duration),
            "intervals": intervals.collect::<Vec<_>>(),
            "messages": messages.collect::<Vec<_>>(),
            "critical": critical.collect::<Vec<_>>(),
        })
    }
}

/// Where the critical path is on a rank, from when until when. A message is its two ends. If the steps are
/// too many, they are the longest in each stretch of time, and the first and the last.
fn thin(truth: &Document) -> Vec<(u32, u64, u64)> {
    let steps = &truth.critical_path.steps;
    let last_to_end = (0..).zip(&truth.ranks).min_by_key(|(_, time)| time.idle).map_or(0, |(rank, _)| rank);
    let mut stays = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        if step.activity == Activity::Transfer {
            let to = steps.get(index + 1).map_or(last_to_end, |next| next.rank);
            stays.extend([(step.rank, step.start, step.start), (to, step.end, step.end)]);
        } else {
            stays.push((step.rank, step.start, step.end));
        }
    }
    if stays.len() as u64 <= MOST_CRITICAL_STEPS {
        return stays;
    }
    let (stretch, inner) = (truth.duration / MOST_CRITICAL_STEPS + 1, &stays[1..stays.len() - 1]);
    let stretches = inner.chunk_by(|one, next| one.1 / stretch == next.1 / stretch);
    let longest = stretches.filter_map(|stays| stays.iter().max_by_key(|stay| stay.2 - stay.1));
    stays.first().into_iter().chain(longest).chain(stays.last()).copied().collect()
}
