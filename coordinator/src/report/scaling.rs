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
    pub low: Option<f64>,
    pub high: Option<f64>,
}

impl Slope {
    pub(super) fn interval_text(&self) -> Option<String> {
        Some([self.low?, self.high?].map(super::number::exponent).join(".."))
    }
}

pub(super) fn of(measurements: &[Measurement]) -> Vec<Scaling> {
    let sized = measurements.iter().flat_map(|measurement| {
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
                let estimate = stats::exponent((*from, &smaller.samples), (*to, &larger.samples));
                let (low, high) = estimate.and_then(|estimate| estimate.interval).unzip();
                Slope {
                    from: *from,
                    to: *to,
                    exponent: estimate.map(|estimate| estimate.value),
                    low,
                    high,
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
