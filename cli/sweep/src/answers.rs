//! What the saved results say.

use std::collections::BTreeMap;
use std::fmt;

use maquette_analysis::profile::{self, Comparison, Profile, Scaling};
use maquette_analysis::truth::Efficiency;
use maquette_sim_core::Span;
use serde::Serialize;

use crate::plan::{Plan, series_name};
use crate::point::Point;
use crate::probes::Probe;
use crate::statistics::{Law, interval, widened};
use crate::store::{Measures, Store};
use crate::study::Study;

/// The slow-down up to which latency counts as tolerated.
const TOLERATED: f64 = 1.05;
const MOST_LOSSES: usize = 8;
/// A law is carried to this many times the most ranks that were run.
pub(crate) const REACH: f64 = 4.0;

#[derive(Serialize)]
pub(crate) struct Sample {
    pub(crate) seed: u32,
    #[serde(flatten)]
    pub(crate) measures: Measures,
}

/// One rank count of a series, over its seeds.
#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) ranks: u32,
    pub(crate) seconds: f64,
    /// Half the width of the 95% interval, from the seeds' scatter and the uncertainty of measurement.
    pub(crate) interval_seconds: Option<f64>,
    pub(crate) speedup: f64,
    pub(crate) efficiency: f64,
    pub(crate) samples: Vec<Sample>,
}

impl Row {
    pub(crate) fn pop(&self) -> Option<Efficiency> {
        self.samples[0].measures.pop
    }
}

/// The share of the largest run that a call path itself takes beyond ideal scaling.
#[derive(Serialize)]
pub(crate) struct Loss {
    pub(crate) path: Vec<String>,
    pub(crate) loss: f64,
}

#[derive(Serialize)]
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) values: Vec<String>,
    /// Never empty.
    pub(crate) rows: Vec<Row>,
    pub(crate) below_threshold_at: Option<u32>,
    pub(crate) losses: Vec<Loss>,
    #[serde(rename = "extrapolation")]
    pub(crate) law: Option<Law>,
}

#[derive(Serialize)]
pub(crate) struct Response {
    pub(crate) probe: Probe,
    /// The time with the change, over that without.
    pub(crate) time_ratio: f64,
    /// Whether computation was measured anew, so that the host's noise is part of the change.
    pub(crate) noisy: bool,
}

#[derive(Serialize)]
pub(crate) struct Failure {
    pub(crate) point: String,
    pub(crate) reason: String,
    pub(crate) log: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {} ({})", self.point, self.reason, self.log)
    }
}

/// What Maquette said in the runs of some points.
#[derive(Serialize)]
pub(crate) struct Warning {
    message: String,
    /// Never empty.
    points: Vec<String>,
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} (at {}", self.message.replace(char::is_control, " "), self.points[0])?;
        match self.points.len() as u64 - 1 {
            0 => out.write_str(")"),
            more => write!(out, " and {})", maquette_text::counted(more, "other point")),
        }
    }
}

fn warnings<'a>(done: impl Iterator<Item = &'a Done<'a>>) -> Vec<Warning> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (point, measures) in done {
        measures.warnings.iter().for_each(|it| all.entry(it.clone()).or_default().push(point.label.clone()));
    }
    all.into_iter().rev().map(|(message, points)| Warning { message, points }).collect()
}

#[derive(Serialize)]
pub(crate) struct Answers {
    version: u32,
    pub(crate) command: Vec<String>,
    pub(crate) scaling: Scaling,
    pub(crate) threshold: f64,
    pub(crate) varied: Vec<String>,
    pub(crate) series: Vec<Series>,
    pub(crate) sensitivity: Vec<Response>,
    pub(crate) failures: Vec<Failure>,
    /// Warnings, and then notes.
    pub(crate) warnings: Vec<Warning>,
}

type Done<'a> = (&'a Point, Measures);

fn losses(done: &[Done<'_>], scaling: Scaling, store: &Store) -> anyhow::Result<Vec<Loss>> {
    let mut explained = done.iter().map(|done| done.0).filter(|point| point.explained);
    let (Some(small), Some(large)) = (explained.next(), explained.next_back()) else { return Ok(Vec::new()) };
    let [small, large] =
        [small, large].map(|point| Profile::read(&store.profile(point)).map(|all| all.summary()));
    let Comparison { tree, differences, .. } =
        Comparison::of([&small?, &large?], profile::TIME, Some(scaling))?;
    let mut own: Vec<_> = differences.iter().map(|difference| difference.loss).collect();
    for (node, difference) in tree.nodes().iter().zip(&differences).skip(1) {
        own[node.parent as usize] -= difference.loss;
    }
    let mut worst: Vec<_> = own.into_iter().zip(0..).filter(|&(loss, _)| loss >= 0.001).collect();
    worst.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(worst.into_iter().take(MOST_LOSSES).map(|(loss, node)| Loss { path: tree.path(node), loss }).collect())
}

fn rows(done: &[Done<'_>], scaling: Scaling) -> Vec<Row> {
    let mut base = None;
    let row = |same: &[Done<'_>]| {
        let ranks = same[0].0.ranks;
        let (seconds, scatter) = interval(&same.iter().map(|done| done.1.seconds).collect::<Vec<_>>());
        let doubt = |(_, it): &Done<'_>| Some(it.uncertainty? * it.decisive_seconds);
        let interval_seconds = widened(scatter, &same.iter().filter_map(doubt).collect::<Vec<_>>());
        let (fewest, base_seconds) = *base.get_or_insert((ranks, seconds));
        let ratio = if seconds == base_seconds { 1.0 } else { base_seconds / seconds };
        let growth = f64::from(ranks) / f64::from(fewest);
        let speedup = if scaling == Scaling::Weak { ratio * growth } else { ratio };
        let samples =
            same.iter().map(|(point, measures)| Sample { seed: point.seed, measures: measures.clone() });
        Row {
            ranks,
            seconds,
            interval_seconds,
            speedup,
            efficiency: speedup / growth,
            samples: samples.collect(),
        }
    };
    done.chunk_by(|a, b| a.0.ranks == b.0.ranks).map(row).collect()
}

impl Answers {
    pub(crate) fn of(study: &Study, plan: &Plan, store: &Store) -> Answers {
        let (mut done, mut probed, mut failures) =
            (vec![Vec::new(); plan.series.len()], Vec::new(), Vec::new());
        for point in &plan.points {
            match (store.load(point), point.probe) {
                (Ok(measures), None) => done[point.series].push((point, measures)),
                (Ok(measures), Some(_)) => probed.push((point, measures)),
                (Err(reason), _) => {
                    let log = format!("logs/{}", store.log(point).file_name().unwrap_or_default().display());
                    failures.push(Failure { point: point.label.clone(), reason, log });
                }
            }
        }
        let response = |(point, changed): &Done<'_>| {
            let (run, probe) = (&point.kin.run, point.probe?);
            let base = done[0].iter().find(|(point, base)| point.kin.run == *run && base.seconds > 0.0)?;
            let noisy = changed.compute == "measured" && !changed.replayed;
            Some(Response { probe, time_ratio: changed.seconds / base.1.seconds, noisy })
        };
        let series = |(done, values): (&Vec<Done<'_>>, &Vec<String>)| {
            let rows = rows(done, study.scaling);
            let times: Vec<_> = rows.iter().map(|row| (f64::from(row.ranks), row.seconds)).collect();
            Series {
                name: series_name(study, values),
                values: values.clone(),
                below_threshold_at: rows
                    .iter()
                    .find(|row| row.efficiency < study.threshold)
                    .map(|row| row.ranks),
                losses: losses(done, study.scaling, store).unwrap_or_else(|error| {
                    maquette_session::say(&format!(
                        "maquette: warning: no call paths; --fresh makes them again: {error}\n"
                    ));
                    Vec::new()
                }),
                law: Law::fit(&times),
                rows,
            }
        };
        Answers {
            version: 1,
            command: study.command.clone(),
            scaling: study.scaling,
            threshold: study.threshold,
            varied: study.vary.keys().cloned().collect(),
            series: done.iter().zip(&plan.series).filter(|(done, _)| !done.is_empty()).map(series).collect(),
            sensitivity: probed.iter().filter_map(response).collect(),
            failures,
            warnings: warnings(done.iter().flatten().chain(&probed)),
        }
    }

    /// Whether any point left files.
    pub(crate) fn has_files(&self) -> bool {
        let rows = self.series.iter().flat_map(|series| &series.rows);
        rows.flat_map(|row| &row.samples).any(|sample| sample.measures.files.is_some())
    }

    /// Where the time of computation came from.
    pub(crate) fn basis(&self) -> &'static str {
        match self.series.first().map(|series| series.rows[0].samples[0].measures.compute.as_str()) {
            Some("measured") => "Times are simulated, with computation measured on the host.",
            Some("counted") => "Times are simulated, with computation estimated from counters.",
            _ => "Times are simulated, with declared work only.",
        }
    }

    /// A series' conclusions, in sentences.
    pub(crate) fn findings(&self, series: &Series) -> Vec<String> {
        let (threshold, most) = (percent(self.threshold), series.rows[series.rows.len() - 1].ranks);
        let mut lines = vec![match series.below_threshold_at {
            Some(ranks) => format!("Efficiency falls below {threshold} at {ranks} ranks."),
            None => format!("Efficiency stays at or above {threshold} up to {most} ranks."),
        }];
        lines.extend(series.losses.first().map(|Loss { path, loss }| {
            format!("Most scaling is lost in {}: {} of the largest run.", path.join(" > "), percent(*loss))
        }));
        lines.extend(series.law.map(|law| {
            let (far, error) = (REACH * f64::from(most), percent(law.held_out_error));
            let forecast = match law.at(far) {
                time if time > 0.0 => Span::from_secs_f64(time).to_string(),
                _ => "no valid time".into(),
            };
            format!("Extrapolation, not simulated: {law} gives {forecast} at p = {far}; its error on held-out points is {error}.")
        }));
        lines
    }

    /// What the probes showed, in sentences.
    pub(crate) fn responses(&self) -> Vec<String> {
        let change = |Response { probe, time_ratio, noisy }: &Response| {
            let caveat = if *noisy { ", with the noise of a new measurement" } else { "" };
            format!("With {probe}, time changes by {:+.1}%{caveat}.", 100.0 * (time_ratio - 1.0))
        };
        let mut lines: Vec<_> = self.sensitivity.iter().map(change).collect();
        let mut curve = vec![(1.0, 1.0)];
        for response in &self.sensitivity {
            if let Probe::Latency(times) = response.probe {
                curve.push((f64::from(times), response.time_ratio));
            }
        }
        let slower = percent(TOLERATED - 1.0);
        match (curve.windows(2).find(|pair| pair[1].1 > TOLERATED), curve[curve.len() - 1].0) {
            (Some(&[(x0, y0), (x1, y1)]), _) => {
                let times = x0 + (x1 - x0) * (TOLERATED - y0) / (y1 - y0);
                lines.push(format!("It tolerates about {times:.2} times the latency before it is {slower} slower (interpolated)."));
            }
            (_, most) if most > 1.0 => {
                lines.push(format!("It tolerates {most} times the latency, and is not {slower} slower."))
            }
            _ => {}
        }
        lines
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
