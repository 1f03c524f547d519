//! What a trace shows of a run, and how a real measurement would have distorted it.
//!
//! Nothing here acts on the simulation, so the truth stays exact.

use std::io;
use std::ops::RangeInclusive;

use maquette_sim_core::Span;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustc_hash::{FxHashMap, FxHashSet};

use super::record::{Definitions, Format, Phase, Record, Track, message_flow, task_flow};

/// The part of a run to trace.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The ranks.
    pub ranks: Vec<RangeInclusive<u32>>,
    /// The time since the start. Regions are cut to fit.
    pub window: RangeInclusive<Span>,
    /// Whether to show the messages inside blocking collectives.
    pub internals: bool,
}

/// The faults of a real measurement. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Degradation {
    /// Each rank's clock is ahead by a random amount up to this.
    pub offset: Span,
    /// Each rank's clock is fast or slow by a random fraction up to this, which is below 1.
    pub drift: f64,
    /// Each record delays all later ones of its worker by this.
    pub overhead: Span,
    /// Unless zero, only the regions that are open at multiples of this are seen, and no messages.
    pub sampling: Span,
    /// The chance that a counter is not running during a burst, which is below 1. What it does count
    /// is scaled up to make good.
    pub multiplexing: f64,
    /// The chance that a call or a region goes unrecorded, with all that is in it.
    pub loss: f64,
}

struct Timeline {
    track: Track,
    offset: u64,
    drift: f64,
    stack: Vec<(u32, Option<Phase>, u32)>,
    /// How many regions of the stack have been entered in the trace. The rest wait to be seen.
    shown: usize,
    /// The depth from which regions are being lost.
    lost_from: Option<usize>,
    /// The true time of the latest event.
    latest: u64,
    records: u64,
}

pub(super) struct Lens {
    pub(super) names: Definitions,
    /// Each with its first error, after which it is left alone.
    formats: Vec<(Box<dyn Format>, io::Result<()>)>,
    ranks: Vec<RangeInclusive<u32>>,
    window: (u64, u64),
    faults: Degradation,
    seed: u64,
    random: SmallRng,
    tracks: FxHashMap<(u32, Option<u32>), usize>,
    timelines: Vec<Timeline>,
    /// The one that was asked for last.
    last: usize,
    /// Arrows whose start is in the trace, and whose end is yet to come.
    flows: FxHashSet<u64>,
    end: u64,
}

impl Lens {
    pub(super) fn has_failed(&self) -> bool {
        self.formats.iter().any(|(_, result)| result.is_err())
    }

    pub(super) fn new(formats: Vec<Box<dyn Format>>, scope: Scope, faults: Degradation, seed: u64) -> Lens {
        Lens {
            names: Definitions::default(),
            formats: formats.into_iter().map(|format| (format, Ok(()))).collect(),
            ranks: scope.ranks,
            window: (scope.window.start().as_picos(), scope.window.end().as_picos()),
            faults,
            seed,
            random: SmallRng::seed_from_u64(seed),
            tracks: FxHashMap::default(),
            timelines: Vec::new(),
            last: 0,
            flows: FxHashSet::default(),
            end: 0,
        }
    }

    pub(super) fn sees(&self, rank: u32) -> bool {
        self.ranks.iter().any(|range| range.contains(&rank))
    }

    pub(super) fn track(&mut self, rank: u32, worker: Option<u32>) -> usize {
        // Events come in runs from one worker.
        if self.timelines.get(self.last).is_none_or(|it| (it.track.rank, it.track.worker) != (rank, worker)) {
            self.last = self.find_track(rank, worker);
        }
        self.last
    }

    #[inline(never)]
    fn find_track(&mut self, rank: u32, worker: Option<u32>) -> usize {
        *self.tracks.entry((rank, worker)).or_insert_with(|| {
            // The workers of a rank share its clock.
            let mut random = SmallRng::seed_from_u64(self.seed ^ (u64::from(rank) + 1) << 32);
            self.timelines.push(Timeline {
                track: Track { id: self.timelines.len() as u32, rank, worker },
                offset: random.random_range(0..=self.faults.offset.as_picos()),
                drift: self.faults.drift * random.random_range(-1.0..=1.0),
                stack: Vec::new(),
                shown: 0,
                lost_from: None,
                latest: 0,
                records: 0,
            });
            self.timelines.len() - 1
        })
    }

    pub(super) fn innermost(&self, track: usize) -> Option<u32> {
        self.timelines[track].stack.last().map(|open| open.0)
    }

    /// What a multiplexed counter makes of one burst's count.
    pub(super) fn multiplex(&mut self, count: u64) -> f64 {
        let idle = self.faults.multiplexing;
        if idle > 0.0 && self.random.random_bool(idle) { 0.0 } else { (count as f64 / (1.0 - idle)).round() }
    }

    /// The first moment from `time` on at which the tool looks.
    fn next_look(&self, time: u64) -> u64 {
        match self.faults.sampling.as_picos() {
            0 => time.max(self.window.0),
            period => time.max(self.window.0).checked_next_multiple_of(period).unwrap_or(u64::MAX),
        }
    }

    fn emit(&mut self, track: usize, time: u64, record: &Record) {
        let line = &mut self.timelines[track];
        let delay = self.faults.overhead.as_picos().saturating_mul(line.records);
        let drifted = time.saturating_add_signed((time as f64 * line.drift) as i64);
        let time = drifted.saturating_add(line.offset).saturating_add(delay);
        for (format, result) in self.formats.iter_mut().filter(|(_, result)| result.is_ok()) {
            if line.records == 0 {
                *result = format.record(&self.names, line.track, time, &Record::Begin);
            }
            if result.is_ok() {
                *result = format.record(&self.names, line.track, time, record);
            }
        }
        line.records += 1;
        self.end = self.end.max(time);
    }

    /// Moves a track on to `time`, and enters the regions that have been seen since its last event.
    /// Gives the time at which to record, which never falls.
    #[inline]
    fn advance(&mut self, track: usize, time: u64) -> u64 {
        let line = &mut self.timelines[track];
        let time = time.max(line.latest);
        let since = std::mem::replace(&mut line.latest, time);
        if line.shown < line.stack.len() {
            self.reveal(track, since, time);
        }
        time
    }

    fn reveal(&mut self, track: usize, since: u64, time: u64) {
        let look = self.next_look(since);
        // A sample sees what is open at its instant, and so not what closes then.
        if look > time.min(self.window.1) || look == time && !self.faults.sampling.is_zero() {
            return;
        }
        let line = &self.timelines[track];
        for depth in line.shown..line.lost_from.unwrap_or(line.stack.len()) {
            let (region, phase, stack) = self.timelines[track].stack[depth];
            let phase =
                phase.map(|phase| Phase { created: self.flows.remove(&task_flow(phase.task)), ..phase });
            self.emit(track, look, &Record::Enter(region, phase, stack));
            self.timelines[track].shown = depth + 1;
        }
    }

    pub(super) fn enter(&mut self, track: usize, time: u64, region: u32, phase: Option<Phase>, stack: u32) {
        let time = self.advance(track, time);
        let line = &mut self.timelines[track];
        if self.faults.loss > 0.0 && phase.is_none() && self.random.random_bool(self.faults.loss) {
            line.lost_from.get_or_insert(line.stack.len());
        }
        line.stack.push((region, phase, stack));
        self.reveal(track, time, time);
    }

    pub(super) fn leave(&mut self, track: usize, time: u64) {
        let time = self.advance(track, time);
        let line = &mut self.timelines[track];
        let Some((region, ..)) = line.stack.pop() else { return };
        line.lost_from.take_if(|depth| *depth == line.stack.len());
        if line.shown > line.stack.len() {
            line.shown -= 1;
            self.emit(track, self.next_look(time).min(self.window.1), &Record::Leave(region));
        }
    }

    /// Records something that takes no time.
    pub(super) fn point(&mut self, track: usize, time: u64, record: Record) {
        let time = self.advance(track, time);
        let is_value = matches!(record, Record::Value(..));
        let inside = (self.window.0..=self.window.1).contains(&time);
        let is_seen = inside
            && self.timelines[track].lost_from.is_none()
            && (is_value || self.faults.sampling.is_zero());
        let has_start = match &record {
            Record::Send(message) => is_seen && self.flows.insert(message_flow(message)),
            Record::Create(task) => is_seen && self.flows.insert(task_flow(*task)),
            // A window leaves no receive without its send; a tool that loses records does.
            Record::Receive(message) => self.flows.remove(&message_flow(message)) || self.faults.loss > 0.0,
            _ => true,
        };
        if is_seen && has_start {
            self.emit(track, self.next_look(time).min(self.window.1), &record);
        }
    }

    pub(super) fn finish(&mut self, end: u64) -> Vec<io::Result<()>> {
        for track in 0..self.timelines.len() {
            while !self.timelines[track].stack.is_empty() {
                self.leave(track, end);
            }
        }
        let formats = std::mem::take(&mut self.formats).into_iter();
        formats
            .map(|(mut format, result)| result.and_then(|()| format.finish(&self.names, self.end)))
            .collect()
    }
}
