//! Grades a tool's findings against the truth.

use std::collections::BTreeMap;
use std::fmt;

use maquette_sim_core::Span;
use serde::Serialize;

use crate::findings::{Finding, Locus};
use crate::truth::{Delay, Document, Pattern, Wait};

/// What is asked of a tool.
#[derive(Clone, Debug)]
pub struct Standard {
    /// The patterns that it must find. By default, those that timestamps define.
    pub patterns: Option<Vec<Pattern>>,
    /// The fraction of the run's length below which lost time does not matter.
    pub threshold: f64,
    /// How far a severity may be off, as a fraction.
    pub tolerance: f64,
}

/// How one claim, or one omission, fares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// It is there, and its severity is within the tolerance.
    Found,
    /// It is there, but its severity is off.
    Misjudged,
    /// The tool says nothing of it.
    Missed,
    /// It is not there.
    Invented,
}

/// One line of a score.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Line {
    /// How it fares.
    pub verdict: Verdict,
    /// The pattern.
    pub pattern: Pattern,
    /// The rank, unless it is about all.
    pub rank: Option<u32>,
    /// Where the tool says that it is.
    #[serde(rename = "where")]
    pub place: Option<String>,
    /// Who the tool says was waited for.
    pub cause_rank: Option<u32>,
    /// Where it says that rank was.
    pub cause_where: Option<String>,
    /// The time really lost.
    pub true_seconds: f64,
    /// The time that the tool claims.
    pub claimed_seconds: f64,
    /// The difference, as a fraction of the true time or of the threshold, whichever is larger.
    pub error: f64,
}

/// A tool's grade.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    /// Whether every line says `Found`.
    pub passed: bool,
    /// The sum of the differences over the sum of the true times, or over the threshold if that is larger.
    pub severity_error: f64,
    /// Everything that matters.
    pub lines: Vec<Line>,
}

impl Score {
    /// Compares each claim with the waits that it covers. What no claim covers is missed.
    pub fn of(findings: &[Finding], truth: &Document, standard: &Standard) -> Score {
        let seconds = |picos| Span::from_picos(picos).as_secs_f64();
        let threshold = (standard.threshold * seconds(truth.duration)).max(f64::MIN_POSITIVE);
        let mut claims = BTreeMap::<_, f64>::new();
        for finding in findings {
            *claims.entry((finding.pattern, &finding.locus, &finding.cause)).or_default() += finding.seconds;
        }
        let delays = truth.delay_costs.iter().map(|&Delay { rank, path, time, .. }| Wait {
            pattern: Pattern::DelayCost,
            rank,
            path,
            cause_rank: None,
            cause_path: None,
            count: 1,
            time,
        });
        let delays: Vec<_> = delays.collect();
        // Each wait, with whether a claim covers it.
        let mut waits = BTreeMap::<_, Vec<(&Wait, bool)>>::new();
        for wait in truth.timestamp_waits.iter().chain(&truth.exact_waits).chain(&delays) {
            waits.entry((wait.pattern, wait.rank)).or_default().push((wait, false));
        }

        let mut lines = Vec::new();
        let mut add = |pattern, locus: &Locus, cause: &Locus, real: f64, claimed: f64| {
            let error = (claimed - real) / real.max(threshold);
            let verdict = match () {
                () if real < threshold && claimed < threshold => return,
                () if error.abs() <= standard.tolerance => Verdict::Found,
                () if claimed == 0.0 => Verdict::Missed,
                () if real < threshold => Verdict::Invented,
                () => Verdict::Misjudged,
            };
            lines.push(Line {
                verdict,
                pattern,
                rank: locus.rank,
                place: locus.place.clone(),
                cause_rank: cause.rank,
                cause_where: cause.place.clone(),
                true_seconds: real,
                claimed_seconds: claimed,
                error,
            });
        };
        let covers = |locus: &Locus, rank: Option<u32>, path: Option<usize>| {
            let steps = path.map_or(&[][..], |path| &truth.paths[path]);
            locus.rank.is_none_or(|claimed| rank == Some(claimed))
                && locus.place.as_ref().is_none_or(|place| steps.iter().any(|step| step.contains(place)))
        };
        for ((pattern, locus @ &Locus { rank, .. }, cause), claimed) in claims {
            let is_there = |wait: &Wait| {
                covers(locus, Some(wait.rank), Some(wait.path))
                    && covers(cause, wait.cause_rank, wait.cause_path)
            };
            let of_ranks =
                waits.range_mut((pattern, rank.unwrap_or(0))..=(pattern, rank.unwrap_or(u32::MAX)));
            let mut real = 0.0;
            for (wait, covered) in of_ranks.flat_map(|(_, waits)| waits).filter(|(wait, _)| is_there(wait)) {
                (real, *covered) = (real + seconds(wait.time), true);
            }
            add(pattern, locus, cause, real, claimed);
        }
        for ((pattern, rank), waits) in waits {
            let usual =
                pattern.is_from_timestamps() || findings.iter().any(|finding| finding.pattern == pattern);
            if standard.patterns.as_ref().map_or(usual, |patterns| patterns.contains(&pattern)) {
                add(
                    pattern,
                    &Locus { rank: Some(rank), place: None },
                    &Locus::default(),
                    waits.iter().filter(|wait| !wait.1).map(|wait| seconds(wait.0.time)).sum(),
                    0.0,
                );
            }
        }

        let total = |part: fn(&Line) -> f64| lines.iter().map(part).fold(0.0, |sum, part| sum + part);
        let off = total(|line| (line.claimed_seconds - line.true_seconds).abs());
        let severity_error = off / total(|line| line.true_seconds).max(threshold);
        Score { passed: lines.iter().all(|line| line.verdict == Verdict::Found), severity_error, lines }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.lines.is_empty() {
            writeln!(
                out,
                "{:<10}{:<22}{:>6}{:>11}{:>11}{:>9}  where",
                "verdict", "pattern", "rank", "true", "claimed", "error"
            )?;
        }
        for line in &self.lines {
            let rank = line.rank.map_or("all".to_owned(), |rank| rank.to_string());
            let [real, claimed] = [line.true_seconds, line.claimed_seconds].map(Span::from_secs_f64);
            let (error, place) =
                (100.0 * line.error, line.place.as_deref().unwrap_or_default().escape_debug());
            let row = format!(
                "{:<10}{:<22}{rank:>6}{real:>11}{claimed:>11}{error:>+8.1}%  {place}",
                line.verdict, line.pattern
            );
            let cause = [
                line.cause_rank.map(|rank| format!("rank {rank}")),
                line.cause_where.as_ref().map(|place| place.escape_debug().to_string()),
            ];
            let cause = cause.into_iter().flatten().collect::<Vec<_>>().join(" in ");
            let cause = if cause.is_empty() { cause } else { format!("  caused by {cause}") };
            writeln!(out, "{}{cause}", row.trim_end())?;
        }
        let verdicts = [Verdict::Found, Verdict::Misjudged, Verdict::Missed, Verdict::Invented];
        let counts = verdicts.map(|verdict| {
            format!("{} {verdict}", self.lines.iter().filter(|line| line.verdict == verdict).count())
        });
        let grade = if self.passed { "passed" } else { "failed" };
        writeln!(out, "{grade}: {}; error in severity {:.1}%", counts.join(", "), 100.0 * self.severity_error)
    }
}
