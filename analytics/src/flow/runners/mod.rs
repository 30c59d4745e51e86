//! Runners: the few child processes in which all users' flows of one worker plan and run their queries.
//!
//! A run gets a small part of `flows.timeout`, so that a costly record is soon found and holds up no other flow. Only a
//! record that is alone, in a fresh runner and with all of that time, is judged to be over a limit.

mod child;
mod cost;
mod process;
mod protocol;

use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use spillway_domain::install::Install;
use spillway_domain::settings::Settings;
use spillway_domain::to_json;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::child::serve;
use self::cost::Cost;
use self::process::Runner;
use self::protocol::{Outcome, PlanKey, Request};
use super::plan::{Refusal, Selection, Source};
use crate::child_process::Briefing;
use crate::forget::Aliases;
use crate::{LakeError, LakeResult};

/// The command of this same program that calls [`serve`].
pub const COMMAND: &str = "flow-runner";

/// Cheap to clone. It starts no process until one is needed.
#[derive(Clone)]
pub struct Runners(Arc<Pool>);

struct Pool {
    briefing: Briefing,
    idle: Mutex<Vec<Runner>>,
    slots: Semaphore,
    /// Half of the slots at most are spent on queries that have just passed a limit.
    suspects: Semaphore,
}

/// A query that any runner can plan.
pub(super) struct RemotePlan {
    pool: Arc<Pool>,
    key: PlanKey,
    source: Source,
    cost: Mutex<Cost>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Try {
    Usual,
    Last,
}

/// A runner that is out of the pool. If it is dropped in mid-request, the process is killed.
struct Loan<'a> {
    runner: Runner,
    _slot: Slot<'a>,
}

/// The right to one runner.
pub(super) struct Slot<'a> {
    attempt: Try,
    _permits: (SemaphorePermit<'a>, Option<SemaphorePermit<'a>>),
}

impl Runners {
    pub fn new(settings: &Settings, install: &Install) -> Self {
        let processes = settings.flows.processes.get().min(Semaphore::MAX_PERMITS);
        let (slots, suspects) = (Semaphore::new(processes), Semaphore::new(processes.div_ceil(2)));
        Self(Arc::new(Pool { briefing: Briefing::new(settings, install), idle: Mutex::default(), slots, suspects }))
    }

    /// With the query's columns, and those of them that copy a name.
    pub(super) async fn plan(&self, source: Source) -> LakeResult<(RemotePlan, SchemaRef, Aliases)> {
        let key = blake3::hash(to_json(&source).as_bytes()).into();
        let plan = RemotePlan { pool: self.0.clone(), key, source, cost: Mutex::default() };
        let mut attempt = Try::Usual;
        loop {
            let mut loan = self.0.borrow(self.0.reserve(attempt, false).await, &key).await?;
            let planned = plan.teach(&mut loan.runner, attempt).await;
            self.0.give_back(loan);
            match planned? {
                Ok((schema, aliases)) => return Ok((plan, schema, aliases)),
                Err(_) => attempt = Try::Last,
            }
        }
    }
}

impl RemotePlan {
    /// Waits until a runner is free, and keeps it for a [`Self::select`].
    pub async fn reserve(&self) -> Slot<'_> {
        let is_suspect = self.cost().is_suspect;
        self.pool.reserve(Try::Usual, is_suspect).await
    }

    /// Whether the last run that succeeded could have taken twice as many rows.
    pub fn has_time_to_spare(&self) -> bool {
        self.cost().has_time_to_spare
    }

    fn cost(&self) -> MutexGuard<'_, Cost> {
        self.cost.lock().expect("nothing panics under this lock")
    }

    pub async fn select(&self, slot: Option<Slot<'_>>, rows: &RecordBatch, max_bytes: usize) -> LakeResult<Selection> {
        let slot = match slot {
            Some(slot) => slot,
            None => self.reserve().await,
        };
        match self.try_select(slot, rows, max_bytes).await? {
            Err(Refusal::OverLimit(_)) if rows.num_rows() == 1 => {
                self.try_select(self.pool.reserve(Try::Last, true).await, rows, max_bytes).await
            }
            selection => Ok(selection),
        }
    }

    async fn try_select(&self, slot: Slot<'_>, rows: &RecordBatch, max_bytes: usize) -> LakeResult<Selection> {
        let attempt = slot.attempt;
        let mut loan = self.pool.borrow(slot, &self.key).await?;
        if !loan.runner.planned.contains(&self.key)
            && let Err(refusal) = self.teach(&mut loan.runner, attempt).await?
        {
            return Ok(Err(refusal));
        }
        let timeout = self.pool.briefing.settings.flows.timeout.0;
        let cpu_time = if attempt == Try::Last { timeout } else { self.cost().usual_time(timeout) };
        let request = Request::Select { key: self.key, max_bytes, cpu_time };
        let (outcome, selected) = loan.runner.ask(&request, vec![rows.clone()]).await?;
        self.pool.give_back(loan);
        match outcome {
            Outcome::Selected(took) => self.cost().note_run(took, timeout),
            Outcome::Refused(Refusal::OverLimit(_)) => self.cost().is_suspect = true,
            _ => {}
        }
        Ok(if let Outcome::Refused(refusal) = outcome { Err(refusal) } else { Ok(selected) })
    }

    /// Has a runner plan the query. It is refused only if a fresh runner might do better.
    async fn teach(&self, runner: &mut Runner, attempt: Try) -> LakeResult<Result<(SchemaRef, Aliases), Refusal>> {
        match runner.ask(&Request::Plan { key: self.key, source: self.source.clone() }, Vec::new()).await? {
            (Outcome::Planned(aliases), empty) => {
                runner.planned.insert(self.key);
                Ok(Ok((empty[0].schema(), aliases)))
            }
            (Outcome::Refused(refusal @ Refusal::OverLimit(_)), _) if attempt == Try::Usual => Ok(Err(refusal)),
            (Outcome::Refused(Refusal::OverLimit(cause)), _) => {
                Err(LakeError::Invalid(format!("before it has read any record, {cause}")))
            }
            (Outcome::Refused(Refusal::Failed(cause)), _) => Err(LakeError::Invalid(cause)),
            _ => unreachable!("a plan has no other outcome"),
        }
    }
}

impl Pool {
    async fn reserve(&self, attempt: Try, is_suspect: bool) -> Slot<'_> {
        const OPEN: &str = "the semaphore is never closed";
        let as_suspect = if is_suspect { Some(self.suspects.acquire().await.expect(OPEN)) } else { None };
        Slot { attempt, _permits: (self.slots.acquire().await.expect(OPEN), as_suspect) }
    }

    /// If it can, it lends a runner that has the plan and its lookups already.
    async fn borrow<'a>(&self, slot: Slot<'a>, key: &PlanKey) -> LakeResult<Loan<'a>> {
        let idle = {
            let mut idle = self.idle.lock().expect("nothing panics under this lock");
            idle.retain_mut(Runner::is_usable);
            idle.sort_by_key(|runner| runner.planned.contains(key));
            idle.pop()
        };
        let runner = match idle.filter(|_| slot.attempt == Try::Usual) {
            Some(runner) => runner,
            None => Runner::start(&self.briefing).await?,
        };
        Ok(Loan { runner, _slot: slot })
    }

    fn give_back(&self, mut loan: Loan<'_>) {
        if loan.runner.is_usable() {
            self.idle.lock().expect("nothing panics under this lock").push(loan.runner);
        }
    }
}
