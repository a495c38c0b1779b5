//! From values to places along an axis, with round ticks.

const MAX_TICKS: usize = 7;

pub(crate) struct Axis {
    pub label: String,
    pub ticks: Vec<(f64, String)>,
    is_log: bool,
    ends: (f64, f64),
}

fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

/// Keeps evenly spaced ones.
fn thinned<T>(ticks: Vec<T>) -> impl Iterator<Item = T> {
    let step = ticks.len().div_ceil(MAX_TICKS).max(1);
    ticks.into_iter().step_by(step)
}

/// Multiples of 1, 2 or 5 times a power of ten that span the range.
fn round_values(low: f64, high: f64) -> Vec<f64> {
    let rough = (high - low).max(high.abs() * 1e-2).max(1e-12) / 5.0;
    let power = 10_f64.powf(rough.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|it| it * power >= rough).unwrap_or(10.0);
    let first = (low / step).floor();
    let count = ((high / step).ceil() - first).clamp(1.0, 2.0 * MAX_TICKS as f64) as u32;
    (0..=count).map(|index| (first + f64::from(index)) * step).collect()
}

impl Axis {
    pub(crate) fn linear(
        label: &str,
        values: impl Iterator<Item = f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let (low, high) = extremes(values);
        let ticks = round_values(low, high);
        Self {
            label: label.to_owned(),
            ends: (ticks[0], ticks[ticks.len() - 1]),
            ticks: ticks.into_iter().map(|tick| (tick, show(tick))).collect(),
            is_log: false,
        }
    }

    /// For positive values.
    pub(crate) fn log(
        label: &str,
        values: impl Iterator<Item = f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let (low, high) = extremes(values);
        let (low, high) = (low / 1.1, high * 1.1);
        let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
        let factors: &[f64] = if high / low > 100.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let mut ticks: Vec<_> = match high / low {
            ..8.0 => round_values(low, high),
            _ => powers
                .flat_map(|power| factors.iter().map(move |it| it * 10_f64.powi(power)))
                .collect(),
        };
        ticks.retain(|tick| (low..=high).contains(tick));
        Self {
            label: format!("{label}, log scale"),
            ends: (low.ln(), high.ln()),
            ticks: thinned(ticks).map(|tick| (tick, show(tick))).collect(),
            is_log: true,
        }
    }

    /// With ticks at given, ascending places, and room at both ends.
    pub(crate) fn at(label: &str, ticks: Vec<(f64, String)>, is_log: bool) -> Self {
        let (low, high) = extremes(ticks.iter().map(|(at, _)| if is_log { at.ln() } else { *at }));
        let room = ((high - low) * 0.05).max(if is_log { 0.05 } else { 0.5 });
        Self {
            label: if is_log { format!("{label}, log scale") } else { label.to_owned() },
            ends: (low - room, high + room),
            ticks: thinned(ticks).collect(),
            is_log,
        }
    }

    /// From 0 to 1.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let value = if self.is_log { value.ln() } else { value };
        ((value - self.ends.0) / (self.ends.1 - self.ends.0)).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Axis;

    #[test]
    fn axes_hold_their_values_and_have_ticks_whatever_the_range() {
        for values in [[1.0, 1.0], [1e-9, 1e9], [0.41, 0.43], [3.0, 70.0], [1e300, 1.1e300]] {
            let show = |tick: f64| tick.to_string();
            for axis in [
                Axis::linear("", values.into_iter(), show),
                Axis::log("", values.into_iter(), show),
            ] {
                let [low, high] = values.map(|value| axis.share(value));
                assert!((2..=15).contains(&axis.ticks.len()), "{values:?}: {:?}", axis.ticks);
                assert!(values[0] == values[1] && low == high || high - low > 0.15, "{values:?}");
            }
        }
    }
}
