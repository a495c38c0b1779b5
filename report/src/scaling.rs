//! How each measure grows with each integer param.

use super::{Measurement, Place, grouped};
use pgduel_model::stats;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Scaling {
    /// Its params are all but the one that varies.
    #[serde(flatten)]
    pub place: Place,
    pub over: String,
    pub measure: String,
    pub arm: String,
    /// Between the two largest sizes, where a quadratic term shows.
    #[serde(flatten)]
    pub top: Slope,
    /// Between all neighbouring sizes.
    pub slopes: Vec<Slope>,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Slope {
    pub from: i64,
    pub to: i64,
    pub exponent: Option<f64>,
    /// From the samples' noise alone.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Allowing for the host's drift between the two sizes.
    pub drift_low: Option<f64>,
    pub drift_high: Option<f64>,
    /// One size has CPU times and the other wall times, so there is no exponent.
    #[serde(skip)]
    pub mixes_clocks: bool,
}

impl Slope {
    pub(super) fn interval_text(&self) -> Option<String> {
        Some([self.drift_low?, self.drift_high?].map(super::number::exponent).join(".."))
    }
}

fn on_one_clock<'a>(sizes: [&'a Measurement; 2]) -> Option<[&'a [f64]; 2]> {
    let is_cpu_time =
        |size: &Measurement| size.subject.is_count || size.subject.pace.method.gives_cpu_time();
    let wall = |size: &'a Measurement| match is_cpu_time(size) {
        true => size.wall_samples.as_deref(),
        false => Some(&*size.samples),
    };
    if sizes.into_iter().all(is_cpu_time) {
        return Some(sizes.map(|size| &*size.samples));
    }
    Some([wall(sizes[0])?, wall(sizes[1])?])
}

pub(super) fn of(measurements: &[Measurement]) -> Vec<Scaling> {
    let sized =
        measurements.iter().filter(|it| it.subject.member.is_none()).flat_map(|measurement| {
            let params = measurement.subject.place.params.iter();
            params.filter_map(move |(name, value)| {
                Some((name, value.integer().filter(|size| *size > 0)?, measurement))
            })
        });
    let curves = grouped(sized, |(over, _, Measurement { subject, .. })| {
        let mut place = subject.place.clone();
        place.params.shift_remove(*over);
        (*over, &subject.measure, &subject.arm, place)
    });
    let scalings = curves.into_iter().filter_map(|((over, measure, arm, place), mut curve)| {
        curve.sort_by_key(|(_, size, _)| *size);
        let slopes: Vec<_> = (curve.array_windows())
            .map(|[(_, from, smaller), (_, to, larger)]| {
                let samples = on_one_clock([smaller, larger]);
                let estimate = samples
                    .and_then(|[smaller, larger]| stats::exponent((*from, smaller), (*to, larger)));
                let (drift_low, drift_high) =
                    estimate.and_then(|it| stats::with_drift(it, [*from, *to]).interval).unzip();
                let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
                Slope {
                    from: *from,
                    to: *to,
                    exponent: estimate.map(|estimate| estimate.value),
                    low,
                    high,
                    drift_low,
                    drift_high,
                    mixes_clocks: samples.is_none(),
                }
            })
            .collect();
        Some(Scaling {
            place,
            over: over.clone(),
            measure: measure.clone(),
            arm: arm.clone(),
            top: *slopes.last()?,
            slopes,
        })
    });
    scalings.collect()
}
