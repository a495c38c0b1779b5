//! The one loop that does a pass or a round again.

use super::{Bench, habits::Habits, suspension};
use crate::fault::{self, Place};
use crate::postgres::{SqlError, TimedOut};
use anyhow::{Error, Result, anyhow};
use pgduel_model::event::{Choice, FailedIn, Fault, Warning};
use pgduel_model::{Concern, limits};
use std::{path::PathBuf, time::Duration};

/// How often something is tried before what disturbs it counts as lasting.
const TRIES: usize = 5;
/// So that the errors of a thousand queries fit in one message.
const FAILURE_BYTES: usize = 600;

/// Why samples do not count. None depends on the measured values, but the last, which comes only before the first pair.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Retake {
    #[error("pgduel was suspended during a round, so that round was dropped and taken again.")]
    Suspended,
    #[error("A sample wrote to {}, which the arms had in common. That round was dropped, and taken again with a copy for each arm.", .0.display())]
    LinkWritten(PathBuf),
    #[error("The arms' data did not stay in memory, so samples read it from the disk.")]
    DiskReads,
    #[error("Samples created WAL segments, and would need {0} made ahead.")]
    WalCreated(usize),
    #[error("Other programs kept {0:.1} cores busy among those on which whole arms took turns.")]
    OtherLoad(f64),
    #[error("A sample had too few transactions for a percentile, so pgbench gets more time.")]
    FewTransactions,
}

impl Retake {
    fn warning(&self) -> Warning {
        let concern = match self {
            Self::Suspended => Concern::Suspended,
            Self::LinkWritten(_) => Concern::LinkWritten,
            Self::DiskReads => Concern::DiskReads,
            Self::WalCreated(_) => Concern::WalCreated,
            Self::OtherLoad(_) => Concern::CoresShared,
            Self::FewTransactions => Concern::FewTransactions,
        };
        concern.warning(self.to_string())
    }
}

/// A value, and what has disturbed the samples that it comes from.
pub(crate) type Tried<T> = (T, Option<Retake>);

impl Bench<'_> {
    /// Does `work`, whose samples do not count, until it has not been interrupted.
    pub(crate) fn persisting<T>(
        &mut self,
        habits: &Habits,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.until_undisturbed(habits, &mut [], |bench, _| Ok((work(bench)?, None)), |_, _| true)
    }

    /// `remedy` is asked before each further try. It may change the choices, and says whether trying can help.
    /// Where it cannot, the value stands and the point's verdicts are withheld.
    pub(crate) fn until_undisturbed<T>(
        &mut self,
        habits: &Habits,
        choices: &mut [Choice],
        mut work: impl FnMut(&mut Self, &[Choice]) -> Result<Tried<T>>,
        mut remedy: impl FnMut(&Retake, &mut [Choice]) -> bool,
    ) -> Result<T> {
        let (context, mut tries) = (self.context, 0);
        loop {
            let (outcome, was_suspended) = suspension::watching(|| work(self, choices))?;
            let (value, reason) = match outcome {
                // That spoils its timeouts too.
                _ if was_suspended => (None, Retake::Suspended),
                Ok((value, None)) => return Ok(value),
                Ok((value, Some(reason))) => (Some(value), reason),
                Err(error) => match error.downcast() {
                    Ok(reason) => (None, reason),
                    Err(_)
                        if !context.task.cancel.is_requested()
                            && context.task.outwaits_low_disk(context.journal)? =>
                    {
                        continue;
                    }
                    Err(error) => {
                        self.give_up_query(habits, error)?;
                        continue;
                    }
                },
            };
            context.task.cancel.check()?;
            tries += usize::from(!matches!(reason, Retake::LinkWritten(_)));
            match value {
                None if tries >= TRIES => {
                    let error = anyhow!(
                        "pgduel was suspended in each of {TRIES} tries at one round, so no timing can be trusted"
                    );
                    return Err(fault::blamed(error, Fault::Host));
                }
                None => context.journal.warn(reason.warning()),
                Some(value)
                    if tries >= TRIES
                        || self.is_disturbed_for_good
                        || !remedy(&reason, choices) =>
                {
                    // A remedy that was cut short has not failed.
                    context.task.cancel.check()?;
                    self.is_disturbed_for_good = true;
                    context.journal.withhold([], &[], reason.warning());
                    return Ok(value);
                }
                Some(_) => context
                    .journal
                    .log(format!("{}: taking a round again. {reason}", context.label)),
            }
        }
    }

    /// Gives the error back, unless it is that of a suite's query and others are left.
    pub(crate) fn give_up_query(&mut self, habits: &Habits, error: Error) -> Result<()> {
        let (context, left) =
            (self.context, self.steps().iter().filter(|(_, measure)| measure.is_some()).count());
        let place = error.downcast_ref::<Place>().and_then(|place| Some((place.arm, place.step?)));
        let is_query =
            |(_, (step, _)): &(_, (usize, _))| context.point.workloads[0].steps[*step].is_member();
        let Some((arm, (query, ran_for))) =
            place.filter(is_query).filter(|_| left > 1 && fault::of(&error) == Fault::Job)
        else {
            return Err(error);
        };
        let is_timeout =
            error.is::<TimedOut>() || SqlError::code_of(&error) == Some(SqlError::TIMEOUT);
        let given = ran_for.min(Duration::from_secs_f64(context.point.sampling.timeout_seconds));
        let has_passed = |other: &usize| {
            *other != arm
                && habits.steps[query].times[*other].is_some_and(|it| !is_timeout || 2 * it < given)
        };
        let failed_in = FailedIn {
            arm,
            is_timeout,
            passed: (0..context.arms.len()).filter(has_passed).collect(),
        };
        let message = format!(
            "{:#}",
            context.task.unless_stopping::<()>(Err(error))?.expect_err("it was given one")
        );
        context.journal.log(format!("{}: {message}", context.label));
        self.failures.insert(query, (limits::clip(&message, FAILURE_BYTES), failed_in));
        Ok(())
    }
}
