//! From marks to curves. Another spec, machine or compiler starts another curve, and so never shows as a step.

use super::{Mark, Purpose, Revision, Row};
use crate::{Digest, Params, describe_params, job::JobId, plan::Better};
use indexmap::IndexMap;
use std::collections::HashMap;

/// One measure on one host.
pub struct Curve<'a> {
    pub series: &'a str,
    pub host: &'a str,
    pub spec_key: Digest,
    pub params: &'a Params,
    pub measure: &'a str,
    pub better: Better,
    /// The latest. Values against earlier ones have been converted.
    pub anchor: &'a Revision,
    /// Oldest first.
    pub readings: Vec<Reading<'a>>,
    /// The other jobs of this spec and host.
    pub(super) duels: Vec<&'a Mark>,
}

#[derive(Clone)]
pub struct Reading<'a> {
    pub mark: &'a Mark,
    /// `None` where the commit failed.
    pub change: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// The job that measured these binaries. `None` where they are the anchor's.
    pub measured_by: Option<JobId>,
}

impl<'a> Reading<'a> {
    pub fn commit(&self) -> &'a Revision {
        &self.mark.commits[1]
    }

    /// The one that has its number, or else says why there is none.
    pub fn job(&self) -> JobId {
        self.measured_by.unwrap_or(self.mark.job)
    }

    fn scaled(self, factor: f64) -> Self {
        let scale = |change: f64| (1.0 + change) * factor - 1.0;
        Self {
            change: self.change.map(scale),
            interval: self.interval.map(|(low, high)| (scale(low), scale(high))),
            ..self
        }
    }
}

/// By the commit's hash.
type Readings<'a> = HashMap<&'a str, Reading<'a>>;

/// `marks` are in the order of their jobs.
pub fn curves(marks: &[Mark]) -> Vec<Curve<'_>> {
    let mut by_host = IndexMap::<_, Vec<_>>::new();
    marks.iter().for_each(|mark| {
        by_host.entry((&mark.series, &mark.host, mark.spec_key)).or_default().push(mark)
    });
    let mut all = Vec::new();
    for marks in by_host.into_values() {
        let (scans, duels): (Vec<_>, Vec<_>) =
            marks.into_iter().partition(|mark| mark.purpose == Purpose::Scan);
        // A commit that does not build has met no compiler that is on record, and goes with the job before.
        let mut conditions = scans.iter().find_map(|mark| mark.built).map(|built| built.conditions);
        let mut segments = IndexMap::<_, Vec<_>>::new();
        for mark in scans {
            conditions = mark.built.map(|built| built.conditions).or(conditions);
            segments.entry(conditions).or_default().push(mark);
        }
        for segment in segments.values() {
            let rows = segment.iter().flat_map(|mark| &mark.rows);
            let rows: IndexMap<_, _> =
                rows.map(|row| ((describe_params(&row.params), &row.measure), row)).collect();
            all.extend(rows.into_values().flat_map(|row| of_row(segment, row, &duels)));
        }
    }
    all
}

/// One, unless the anchor has moved without an overlap.
fn of_row<'a>(segment: &[&'a Mark], row: &'a Row, duels: &[&'a Mark]) -> Vec<Curve<'a>> {
    let mut by_anchor = IndexMap::<_, Vec<_>>::new();
    segment.iter().for_each(|mark| by_anchor.entry(&mark.commits[0].hash).or_default().push(*mark));
    let mut joined: Vec<(&Mark, Readings)> = Vec::new();
    for marks in by_anchor.into_values() {
        let mut own = readings(&marks, row);
        if let Some(factor) = joined.last().and_then(|(_, earlier)| factor_between(earlier, &own)) {
            for (hash, reading) in joined.pop().into_iter().flat_map(|(_, earlier)| earlier) {
                own.entry(hash).or_insert_with(|| reading.scaled(factor));
            }
        }
        joined.push((marks[0], own));
    }
    let curve = |(mark, readings): (&'a Mark, Readings<'a>)| {
        let mut readings: Vec<_> = readings.into_values().collect();
        readings.sort_by_key(|reading| (reading.commit().position, reading.mark.job));
        Curve {
            series: &mark.series,
            host: &mark.host,
            spec_key: mark.spec_key,
            params: &row.params,
            measure: &row.measure,
            better: row.better,
            anchor: &mark.commits[0],
            readings,
            duels: duels.to_vec(),
        }
    };
    joined.into_iter().map(curve).collect()
}

/// Of marks with one anchor.
fn readings<'a>(marks: &[&'a Mark], like: &Row) -> Readings<'a> {
    let result = |mark: &'a Mark| Some((mark.job, mark.row(&like.params, &like.measure)?));
    let measured = marks.iter().filter_map(|it| Some((it.built?.fingerprints[1], result(it)?)));
    let by_build: HashMap<_, _> = measured.collect();
    let reading = |mark: &&'a Mark| {
        let built = mark.built.filter(|_| mark.error.is_none());
        let (change, interval, measured_by) = match built.map(|built| built.fingerprints) {
            None => (None, None, None),
            Some([anchor, own]) if anchor == own => (Some(0.0), Some((0.0, 0.0)), None),
            Some([_, own]) => {
                let (job, row) = result(mark).or(by_build.get(&own).copied())?;
                (Some(row.change), row.interval, Some(job))
            }
        };
        Some((&*mark.commits[1].hash, Reading { mark, change, interval, measured_by }))
    };
    marks.iter().filter_map(reading).collect()
}

/// What turns the earlier anchor's ratios into the later one's, going by the commits that both have.
fn factor_between(earlier: &Readings, later: &Readings) -> Option<f64> {
    let shift = |(hash, reading): (&&str, &Reading)| {
        Some(reading.change?.ln_1p() - earlier.get(hash)?.change?.ln_1p())
    };
    let mut shifts: Vec<_> = later.iter().filter_map(shift).collect();
    shifts.sort_by(f64::total_cmp);
    (!shifts.is_empty()).then(|| (shifts.iter().sum::<f64>() / shifts.len() as f64).exp())
}
