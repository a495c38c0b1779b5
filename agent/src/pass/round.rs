//! Takes a round: passes with the arms up one at a time, or all together, as the measures' methods demand.

use super::retake::{Retake, Tried};
use super::{Bench, Lineup, extras::Extras, habits::Habits, legs::Leg, plans};
use crate::arm::{Arm, Pacer};
use crate::step;
use crate::turns::{self, Taken, Terms};
use crate::{fault::Place, host};
use anyhow::{Result, bail};
use pgduel_model::event::{Choice, Reading};
use pgduel_model::plan::{Method, Metric, Pace};
use pgduel_model::{Concern, CoreList};

/// What a round is to take.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub arms: &'a [usize],
    /// Moves the arms on among the data folders.
    pub rotation: usize,
    pub habits: &'a Habits,
    /// By measure. A rehearsal has none for extras.
    pub choices: &'a [Choice],
    pub paces: &'a [Option<Pace>],
    /// Only in a rehearsal. By measure, how many times as long its pauses are as on a quiet host.
    pub pauses: Option<&'a [f64]>,
}

#[derive(Clone, Default)]
struct Value {
    number: f64,
    /// The host's meanwhile.
    speed: Option<f64>,
    timeline: Vec<f64>,
}

/// By measure, then by arm. `None` where an optional measure gave nothing.
type Values = Vec<Vec<Option<Value>>>;

impl<'a> Bench<'a> {
    /// Takes each measure that has a pace.
    pub(crate) fn take(&mut self, order: Order) -> Result<Tried<Vec<Reading>>> {
        let (point, habits) = (self.context.point, order.habits);
        let step_of: Vec<_> = point.measures_by_step().map(|(step, _)| step).collect();
        let wanted = order.paces.iter().zip(&step_of);
        let paces: Vec<_> =
            wanted.map(|(pace, step)| pace.filter(|_| !self.failures.contains_key(step))).collect();
        let (mut values, mut disturbance) =
            (vec![vec![None; self.context.arms.len()]; paces.len()], None);
        // The pacer's pauses would count in any other measure whose clock spans its step.
        for method in [Some(Method::Alternate), Some(Method::Pacer), None] {
            let belongs =
                |pace: &Pace| method.map_or(turns::needs_all_arms(pace), |it| it == pace.method);
            let paces: &Vec<_> = &paces.iter().map(|pace| pace.filter(belongs)).collect();
            let is_taken = |step: usize| {
                paces.iter().zip(&step_of).any(|(pace, own)| pace.is_some() && *own == step)
            };
            for leg in self
                .legs(habits)
                .iter()
                .filter(|leg| leg.iter().any(|(step, it)| it.is_some() && is_taken(*step)))
            {
                if method == Some(Method::Pacer) && self.pacer.is_none() {
                    let paced = habits.steps.iter().enumerate().filter(|(step, _)| is_taken(*step));
                    let lengths = paced.filter_map(|(step, it)| Some((step, it.times[0]?)));
                    self.pacer = Some(Pacer::start(self.context, &lengths.collect())?);
                }
                for arms in order.arms.chunks(if method.is_some() { 1 } else { order.arms.len() }) {
                    let rotation = method.is_none().then_some(order.rotation);
                    let lineup = Lineup {
                        arms,
                        rotation,
                        is_rehearsal: order.pauses.is_some(),
                        is_tight: habits.is_tight,
                    };
                    let (own, mut load) = (Order { paces, ..order }, None);
                    let (of_steps, of_pass) = self.pass(lineup, |bench, arms| {
                        load = shared_cores(own).map(host::OtherLoad::on);
                        bench.walk(arms, leg, own, &step_of, &mut values)
                    })?;
                    let of_load = load.and_then(|load| load.notable()).map(Retake::OtherLoad);
                    disturbance = disturbance.or(of_pass).or(of_steps).or(of_load);
                }
            }
        }
        let mut readings = Vec::new();
        for (index, (measure, by_arm)) in point.measures().zip(values).enumerate() {
            let Some(pace) = paces.get(index).copied().flatten() else { continue };
            match by_arm.iter().position(Option::is_none) {
                None => {
                    let reading = reading(index, &Vec::from_iter(by_arm.into_iter().flatten()));
                    let length =
                        |it: &f64| if measure.metric == Metric::Tps { it.recip() } else { *it };
                    if turns::needs_all_arms(&pace) {
                        self.shares[index].learn(reading.values.iter().map(length).collect());
                    }
                    readings.push(reading);
                }
                Some(_) if by_arm.iter().all(Option::is_none) => {
                    let message = format!(
                        "No arm gave a value for the optional measure {}, so it is left out.",
                        measure.name
                    );
                    self.context.journal.warn(Concern::MeasureAbsent.warning(message));
                }
                Some(arm) => {
                    let name = &self.context.arms[arm].name;
                    bail!(Place::saying(
                        arm,
                        format!(
                            "arm {name} gave no value for {}, though another arm did",
                            measure.name
                        )
                    ))
                }
            }
        }
        Ok((readings, disturbance))
    }

    /// Takes a leg's measures that have a pace. Another step runs whole, if a later one may depend on it.
    fn walk(
        &mut self,
        arms: &mut [Arm<'a>],
        leg: &Leg,
        order: Order,
        step_of: &[usize],
        values: &mut Values,
    ) -> Result<Option<Retake>> {
        let pace_of = |measure: Option<usize>| measure.zip(*order.paces.get(measure?)?);
        // The steps right after the last of those may check it. The settings are read after all steps.
        let is_first = arms.iter().any(|arm| self.in_force[arm.index].is_none());
        let last = leg.iter().rposition(|(_, measure)| pace_of(*measure).is_some()).unwrap_or(0);
        let steps = arms[0].steps;
        let is_load = |(step, _): &(usize, _)| steps[*step].load_name().is_some();
        // The value of a load covers all the steps beside it.
        let loads = Vec::from_iter(
            leg.iter()
                .filter(|it| is_load(it))
                .filter_map(|(step, it)| Some((*step, pace_of(*it)?.0))),
        );
        let end =
            (last + 1..leg.len()).find(|at| !is_first && loads.is_empty() && leg[*at].1.is_some());
        let mut disturbance = None;
        for &(step, measure) in &leg[..end.unwrap_or(leg.len())] {
            let Some((measure, pace)) = pace_of(measure).filter(|_| !is_load(&(step, measure)))
            else {
                let is_inert = order.habits.steps[step].is_inert && loads.is_empty();
                one_by_one(arms, |arm| {
                    if is_inert {
                        plans::only_plan(arm, step)
                    } else {
                        self.run(order.habits, arm, step)
                    }
                })?;
                continue;
            };
            one_by_one(arms, |arm| self.warm(order.habits, arm, step))?;
            let counting =
                order.extras_of(measure, step_of).map(|_| Extras::begin(arms, step)).transpose()?;
            let terms = Terms {
                pace,
                repeats: order.habits.steps[step].repeats(&steps[step]),
                stretch: *self.stretches.entry(step).or_insert(1),
                cores: order.choices[measure].cores.as_ref(),
                shares: &self.shares[measure],
                pacer: self.pacer.as_mut().filter(|_| pace.method == Method::Pacer),
                pauses: order.pauses.map(|all| all[measure]),
            };
            let mut taken = turns::run(arms, step, terms)?;
            if let Some(counting) = counting {
                let stretch = self.stretches.get_mut(&step).filter(|_| self.may_stretch);
                disturbance = counting.end(arms, &mut taken, stretch)?.or(disturbance);
            }
            for (arm, taken) in arms.iter_mut().zip(taken) {
                self.check_rows(arm, step, &taken.means)?;
                order.keep(arm, measure, step_of, taken, values);
            }
            one_by_one(arms, |_| Ok(()))?;
        }
        for arm in &mut *arms {
            for step in Vec::from_iter(arm.loads.keys().copied()) {
                arm.at(step, |arm| {
                    step::stop_load(arm, step, loads.iter().any(|(load, _)| *load == step))
                })?;
            }
        }
        for (step, measure) in loads {
            let given = |arm: &mut Arm| {
                arm.at(step, |arm| {
                    Ok(Taken { means: step::means_of_load(arm, step)?, speed: None })
                })
            };
            let mut taken = arms.iter_mut().map(given).collect::<Result<Vec<_>>>()?;
            Extras::begin(arms, step)?.end(arms, &mut taken, None)?;
            arms.iter()
                .zip(taken)
                .for_each(|(arm, taken)| order.keep(arm, measure, step_of, taken, values));
        }
        arms.iter_mut().try_for_each(|arm| self.read_settings(arm)).map(|()| disturbance)
    }
}

impl Order<'_> {
    /// Those of a measure's step, if they are to be taken.
    fn extras_of(&self, measure: usize, step_of: &[usize]) -> Option<Vec<usize>> {
        let extras = Vec::from_iter(
            (measure + 1..self.paces.len()).filter(|it| step_of[*it] == step_of[measure]),
        );
        extras.iter().any(|extra| self.paces[*extra].is_some()).then_some(extras)
    }

    fn keep(
        &self,
        arm: &Arm,
        measure: usize,
        step_of: &[usize],
        Taken { means, speed }: Taken,
        values: &mut Values,
    ) {
        let own = means.values.first().copied().flatten();
        values[measure][arm.index] = own.map(|number| Value { number, speed, ..Value::default() });
        let extras = self
            .extras_of(measure, step_of)
            .into_iter()
            .flatten()
            .zip(&arm.steps[step_of[measure]].extras);
        for ((index, extra), number) in extras.zip(means.values.iter().skip(1)) {
            let timeline =
                if extra.metric == Metric::Worst { means.timeline.clone() } else { Vec::new() };
            values[index][arm.index] = number.map(|number| Value { number, speed: None, timeline });
        }
    }
}

/// Each arm then stands still, if there are others.
fn one_by_one<'a>(
    arms: &mut [Arm<'a>],
    mut work: impl FnMut(&mut Arm<'a>) -> Result<()>,
) -> Result<()> {
    let are_several = arms.len() > 1;
    arms.iter_mut()
        .try_for_each(|arm| work(arm).and_then(|()| if are_several { arm.park() } else { Ok(()) }))
}

/// The cores on which whole arms take turns, if any do; `None` within stands for all. Other programs take
/// another part of one arm's turns than of another's, so the ratio would be wrong.
fn shared_cores(order: Order) -> Option<Option<CoreList>> {
    let all = order.paces.iter().zip(order.choices);
    let shared = all.filter(|(pace, _)| pace.is_some_and(|it| it.method == Method::Timeshare));
    let cores = shared.map(|(_, it)| it.cores.as_ref().map(|it| &it.server.0 | &it.client.0));
    let all = cores.reduce(|one, other| Some(&one? | &other?))?;
    Some(all.map(CoreList).or_else(host::allowed_cores))
}

/// Each arm's value as it would be at the mean speed of the round, if the pacer has taken that.
fn reading(measure: usize, by_arm: &[Value]) -> Reading {
    let plain: Vec<_> = by_arm.iter().map(|it| it.number).collect();
    let Some(speeds) = by_arm.iter().map(|it| it.speed).collect::<Option<Vec<_>>>() else {
        let timelines =
            by_arm.iter().map(|it| it.timeline.clone()).filter(|it| !it.is_empty()).collect();
        return Reading { measure, values: plain, plain: Vec::new(), timelines };
    };
    let mean = speeds.iter().sum::<f64>() / speeds.len() as f64;
    let values = plain.iter().zip(speeds).map(|(value, speed)| value * speed / mean).collect();
    Reading { measure, values, plain, timelines: Vec::new() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn same_work_at_half_the_speed_reads_the_same() {
        let value =
            |(number, speed)| super::Value { number, speed: Some(speed), timeline: Vec::new() };
        let reading = super::reading(0, &[(3.0, 200.0), (6.0, 100.0)].map(value));
        assert_eq!((reading.values, reading.plain), (vec![4.0, 4.0], vec![3.0, 6.0]));
    }
}
