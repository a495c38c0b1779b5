//! From what a trial saw of a step to the method for its measure. `docs/method.md` gives the reasons.

use super::glimpse::paces_itself;
use super::observation::{Observation, Seen};
use super::paces::{self, alternate};
use pgduel_model::event::Choice;
use pgduel_model::plan::{Action, Method, Metric, Point, Sampling, ServerVerb, Step};
/// Shorter steps get too few slices to gain from lockstep.
const LOCKSTEP_FROM: f64 = 0.030;
/// For a step that is not repeated, to which interleave could give only one turn.
const LOCKSTEP_OF_ONE_RUN_FROM: f64 = 0.010;
/// And shorter ones too few to gain from the pacer.
const PACER_FROM: f64 = 0.1;
/// Of a whole step. A shorter one gives the trial too few glimpses to go by.
const TIMESHARE_FROM: f64 = 0.05;
const DO_NOT_FIT: &str = "the servers of all arms do not fit in memory together";
const SERVERS_CLOCK: &str =
    "its value comes from the server, whose clocks go on while it is stopped";

/// What bears on the choice for every measure of a point.
pub(super) struct Situation<'a> {
    pub sampling: &'a Sampling,
    pub steps: &'a [Step],
    /// In some arm.
    pub has_delay: bool,
    pub can_stop_backends: bool,
    pub fits_in_memory: bool,
}

impl<'a> Situation<'a> {
    pub(super) fn of(point: &'a Point, fits_in_memory: bool) -> Self {
        let (sampling, steps) = (&point.sampling, &point.workloads[0].steps);
        Self {
            sampling,
            steps,
            has_delay: point.workloads.iter().any(|it| it.has_delay()),
            can_stop_backends: crate::host::can_stop_backends(),
            fits_in_memory,
        }
    }

    /// Whether more than a session of pgduel's takes part in a step, so that turns must stop all of an arm.
    pub(super) fn needs_whole_arm(&self, step: &Step) -> bool {
        step.has_client() || !step.waits.is_empty() || !step.loads_beside(self.steps).is_empty()
    }
}

/// What rules out taking turns, whatever a trial would show.
pub(super) fn must_alternate(step: &Step, situation: &Situation) -> Option<&'static str> {
    let earlier = || situation.steps.iter().take_while(|it| it.number < step.number);
    let mut own_verbs = earlier().filter(|it| it.on == step.on).filter_map(Step::server_verb);
    let has_metric =
        |is_chosen: fn(&Metric) -> bool| step.measures().any(|it| is_chosen(&it.metric));
    let against_load = |load: &Step| match load.action.inner() {
        _ if load.measure.is_some() => Some("a step in the background is measured"),
        Action::Program(_) | Action::Shell(_) => Some("a program runs in the background"),
        action => paces_itself(action).map(|_| "a client in the background sleeps or waits"),
    };
    let of_loads =
        earlier().chain([step]).filter(|it| it.load_name().is_some()).find_map(against_load);
    match (&step.action, situation.sampling.method) {
        (Action::Server(_), _) => Some("it stops or starts the server"),
        (Action::Shell(_), _) => Some("a shell may start anything"),
        (Action::Stop(_) | Action::Nothing, _) => {
            Some("it waits for work that an earlier step has begun")
        }
        _ if situation.has_delay => Some("what is delayed goes on while an arm is stopped"),
        _ if of_loads.is_some() => of_loads,
        _ if earlier().any(|it| it.server_verb() == Some(ServerVerb::ColdStart)) => {
            Some("it follows a cold start")
        }
        _ if own_verbs.by_ref().last().is_some_and(|verb| !verb.leaves_it_running()) => {
            Some("the server is stopped")
        }
        _ if has_metric(|it| matches!(it, Metric::Latency(_) | Metric::Worst)) => {
            Some("turns would stretch its latencies")
        }
        _ if step.reads_output() => Some("its program's own clock goes on while it is stopped"),
        _ if has_metric(|it| *it == Metric::PeakMemory) => {
            Some("it measures memory, which needs no turns")
        }
        _ if !situation.needs_whole_arm(step) => None,
        _ if !suits_timeshare(step) => Some(SERVERS_CLOCK),
        (_, None | Some(Method::Timeshare)) => None,
        (Action::Sql(_), Some(_)) => Some("more than its backend takes part"),
        (_, Some(_)) => Some("a client program drives it"),
    }
}

/// Whether its value can be had from the wall time of an arm's turns.
fn suits_timeshare(step: &Step) -> bool {
    matches!(step.metric(), Some(Metric::Time | Metric::Tps))
}

/// Whether timeshare is to be chosen, unless glimpses of the whole arms speak against it.
pub(super) fn may_timeshare(step: &Step, seen: &[Seen], situation: &Situation) -> bool {
    let backends = || seen.iter().filter_map(|arm| arm.backend);
    let lacks_lockstep = !situation.can_stop_backends
        && backends().all(|it| it.escape().is_none() && it.one_repeat() >= TIMESHARE_FROM);
    let is_wanted = match situation.sampling.method {
        None => {
            situation.needs_whole_arm(step)
                || lacks_lockstep
                || backends().any(|it| it.has_helpers())
        }
        Some(asked) => asked == Method::Timeshare,
    };
    is_wanted && suits_timeshare(step)
}

/// The choice, and what is wrong with the method that was asked for, if anything. `seen` is by arm.
pub(super) fn choose(
    step: &Step,
    seen: &[Seen],
    situation: &Situation,
) -> (Choice, Option<&'static str>) {
    if let Some(reason) = must_alternate(step, situation) {
        return (
            alternate(reason),
            Some(reason).filter(|_| situation.needs_whole_arm(step) || situation.has_delay),
        );
    }
    let backends: Vec<_> = seen.iter().filter_map(|arm| arm.backend).collect();
    if !may_timeshare(step, seen, situation) {
        return for_one_backend(step, &backends, situation);
    }
    let (asked, arms) = (situation.sampling.method, || seen.iter().filter_map(|arm| arm.whole));
    let length = arms().map(|arm| arm.seconds).fold(f64::INFINITY, f64::min);
    let objection = arms()
        .find_map(|arm| arm.objection())
        .or((!situation.fits_in_memory).then_some(DO_NOT_FIT))
        .or((length < TIMESHARE_FROM).then_some("it takes under 50 ms in all"));
    let escape = backends.iter().find_map(Observation::escape);
    match objection {
        None => {
            let reason = match (asked, step.has_client()) {
                (Some(_), _) => "as asked",
                (None, true) => "a client program drives it, without waiting",
                (None, false) if situation.needs_whole_arm(step) => {
                    "more than its backend takes part, without waiting"
                }
                (None, false) => escape.unwrap_or("lockstep needs Linux's scheduler statistics"),
            };
            let processes = arms().map(|arm| arm.processes).max().unwrap_or(0);
            (paces::timeshare(situation.sampling.slice_seconds, processes, reason), None)
        }
        Some(_) if asked.is_none() && !situation.needs_whole_arm(step) && escape.is_none() => {
            for_one_backend(step, &backends, situation)
        }
        Some(reason) => (alternate(reason), asked.and(objection)),
    }
}

fn for_one_backend(
    step: &Step,
    arms: &[Observation],
    situation: &Situation,
) -> (Choice, Option<&'static str>) {
    let metric = step.metric();
    let one_repeat = arms.iter().map(Observation::one_repeat).fold(f64::INFINITY, f64::min);
    let length = one_repeat * step.repeat as f64;
    let asked = situation.sampling.method;

    // It is meant to be longer, and a hiccup in the trial must not cost it lockstep.
    let is_counted_by_trial = step.auto.is_some() && step.repeat > 1;
    let shortest = if step.repeat == 1 { LOCKSTEP_OF_ONE_RUN_FROM } else { LOCKSTEP_FROM };
    let against_turns = (!situation.fits_in_memory).then_some(DO_NOT_FIT);
    let escape = arms.iter().find_map(Observation::escape);
    let against_lockstep = escape.or(match metric {
        _ if !situation.can_stop_backends => Some("turns need Linux's scheduler statistics"),
        Some(Metric::Time) if arms.iter().any(Observation::has_short_statements) => {
            Some("its statements are short")
        }
        Some(Metric::Time) if asked.is_none() && !is_counted_by_trial && length < shortest => {
            Some("it is too short for slices")
        }
        Some(Metric::Time) => None,
        _ => Some(SERVERS_CLOCK),
    });
    let spans_steps = matches!(metric, Some(Metric::Result | Metric::Notice(_)))
        && step.repeat == 1
        && step.number > 1;
    let against_interleave = escape.or(spans_steps
        .then_some("without `repeat`, its value may span steps, and so another arm's turn"));

    let lockstep = |reason| paces::lockstep(situation.sampling.slice_seconds, length, reason);
    let interleave = |reason| {
        paces::interleave(situation.sampling.slice_seconds, one_repeat, step.repeat, reason)
    };
    let pacer = |reason| paces::pacer(situation.sampling.slice_seconds, length, reason);
    let is_worth_pacing = length >= PACER_FROM;
    // A lack of memory is named last, since more of it would not cure the others.
    match (asked, against_lockstep, against_interleave.or(against_turns)) {
        (Some(Method::Alternate), ..) => (alternate("as asked"), None),
        (Some(Method::Interleave), _, objection) => (interleave("as asked"), objection),
        (Some(Method::Lockstep), None, _) => (lockstep("as asked"), against_turns),
        (Some(Method::Timeshare), _, None) => (interleave(SERVERS_CLOCK), Some(SERVERS_CLOCK)),
        (Some(Method::Timeshare), _, Some(reason)) => (alternate(reason), Some(SERVERS_CLOCK)),
        (Some(Method::Pacer), None, _) => (pacer("as asked"), None),
        (Some(Method::Pacer), Some(reason), _) => (alternate(reason), Some(reason)),
        (None, None, _) if against_turns.is_some() && is_worth_pacing => (
            pacer("the arms do not fit in memory together, so a pacer takes out the host's speed"),
            None,
        ),
        (None, None, None) => (lockstep("one backend does all the work, without waiting"), None),
        (_, objection, Some(reason)) => (alternate(reason), asked.and(objection)),
        (_, Some(reason), None) => (interleave(reason), asked.and(Some(reason))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::glimpse::Glimpses;
    use Method::{Alternate, Interleave, Lockstep, Timeshare};
    use pgduel_model::plan::{Measure, Pairs};

    const BUSY: Observation = Observation {
        wall: 0.6,
        cpu: 0.6,
        queued: 0.0,
        helpers: 0.0,
        statements: 1,
        repeats: 1,
        sleeps: Some(0),
    };

    fn chosen(
        seen: Observation,
        metric: Metric,
        asked: Option<Method>,
        adjust: fn(&mut Situation),
    ) -> (Choice, bool) {
        let measure = Measure::new("m".into(), metric, "s");
        let step = Step {
            repeat: seen.statements,
            measure: Some(measure),
            ..Step::new(1, Action::Sql(Vec::new()))
        };
        let sampling = Sampling {
            pairs: Pairs::Exactly(6),
            looks: Vec::new(),
            margin: 0.02,
            method: asked,
            timeout_seconds: 1.0,
            time_seconds: None,
            slice_seconds: None,
            layouts: None,
            gate: None,
            rows: None,
        };
        let mut situation = Situation {
            sampling: &sampling,
            steps: &[],
            has_delay: false,
            can_stop_backends: true,
            fits_in_memory: true,
        };
        adjust(&mut situation);
        let arms = [BUSY, seen].map(|it| {
            let it = Observation { statements: seen.statements, repeats: seen.statements, ..it };
            let waits = (100.0 * (it.idle_share() - it.helpers / it.wall)) as usize;
            let whole = Glimpses { seconds: it.wall, count: 100, waits, ..Glimpses::default() };
            Seen { backend: Some(it), whole: Some(whole) }
        });
        let (choice, objection) = choose(&step, &arms, &situation);
        (choice, objection.is_some())
    }

    #[test]
    fn any_arm_whose_work_escapes_its_backend_rules_out_lockstep() {
        for (seen, method) in [
            (BUSY, Lockstep),
            // Steal lengthens the wall time, but the backend never sleeps.
            (Observation { cpu: 0.4, ..BUSY }, Lockstep),
            (Observation { cpu: 0.3, queued: 0.295, sleeps: Some(3), ..BUSY }, Lockstep),
            (Observation { cpu: 0.58, sleeps: Some(1), ..BUSY }, Alternate),
            (Observation { helpers: 0.15, ..BUSY }, Timeshare),
            // I/O workers that copy from the system's cache, and ones that wait for the disk.
            (Observation { cpu: 0.55, helpers: 0.05, sleeps: Some(90), ..BUSY }, Timeshare),
            (Observation { cpu: 0.2, helpers: 0.15, sleeps: Some(90), ..BUSY }, Alternate),
            (Observation { wall: 0.008, cpu: 0.008, ..BUSY }, Interleave),
            (Observation { wall: 0.02, cpu: 0.02, ..BUSY }, Lockstep),
            (Observation { wall: 0.02, cpu: 0.02, statements: 5, ..BUSY }, Interleave),
            // Slices run across repeats.
            (Observation { statements: 100, ..BUSY }, Lockstep),
            (Observation { cpu: 0.3, statements: 5000, ..BUSY }, Interleave),
        ] {
            assert_eq!(chosen(seen, Metric::Time, None, |_| ()).0.pace.method, method, "{seen:?}");
        }
    }

    #[test]
    fn what_the_host_cannot_do_is_never_chosen() {
        let on_a_mac = Observation { sleeps: None, cpu: 0.5, statements: 1000, ..BUSY };
        assert_eq!(
            chosen(on_a_mac, Metric::Time, None, |it| it.can_stop_backends = false).0.pace.method,
            Interleave
        );
        let long = Observation { sleeps: None, ..BUSY };
        assert_eq!(
            chosen(long, Metric::Time, None, |it| it.can_stop_backends = false).0.pace.method,
            Timeshare
        );
        let too_large =
            |seen, metric| chosen(seen, metric, None, |it| it.fits_in_memory = false).0.pace.method;
        assert_eq!(too_large(BUSY, Metric::Time), Method::Pacer);
        assert_eq!(too_large(BUSY, Metric::Notice("x".into())), Alternate);
        assert_eq!(too_large(Observation { helpers: 0.3, ..BUSY }, Metric::Time), Alternate);
    }

    #[test]
    fn wait_that_rules_out_the_pacer_is_the_reason_given() {
        let sleeping = Observation { cpu: 0.3, sleeps: Some(9), ..BUSY };
        let (choice, _) = chosen(sleeping, Metric::Time, None, |it| it.fits_in_memory = false);
        assert_eq!(choice, alternate("its backend sleeps or waits"));
    }

    #[test]
    fn invalid_method_that_is_asked_for_draws_an_objection() {
        let sleeping = Observation { cpu: 0.0, sleeps: Some(1), ..BUSY };
        for (seen, metric, asked, expected) in [
            (sleeping, Metric::Time, Lockstep, (Alternate, true)),
            (sleeping, Metric::Time, Interleave, (Interleave, true)),
            (BUSY, Metric::Notice("x".into()), Lockstep, (Interleave, true)),
            (BUSY, Metric::Time, Lockstep, (Lockstep, false)),
            (BUSY, Metric::Time, Timeshare, (Timeshare, false)),
            (sleeping, Metric::Time, Timeshare, (Alternate, true)),
            (BUSY, Metric::Notice("x".into()), Timeshare, (Interleave, true)),
        ] {
            let (choice, objects) = chosen(seen, metric, Some(asked), |_| ());
            assert_eq!((choice.pace.method, objects), expected);
        }
    }
}
