//! The pool of a few child processes in which all users' flows of one worker plan and run their queries.
//!
//! A run gets a small part of `flows.timeout`, so that a costly record is soon found and holds up no other flow. Only a
//! record that is alone, in a fresh process and with all of that time, is judged to be over a limit.

mod child;
mod cpu_budget;
mod handle;
mod protocol;

use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use spillway_domain::install::Install;
use spillway_domain::settings::Settings;
use spillway_domain::to_json;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::child::serve;
use self::cpu_budget::CpuBudget;
use self::handle::ProcessHandle;
pub use self::protocol::COMMAND;
use self::protocol::{Outcome, PlanKey, Request};
use super::plan::{PlanSource, SelectError, Selection};
use crate::forget::Aliases;
use crate::sql::child_process::ChildConfig;
use crate::{LakeError, LakeResult};

/// Cheap to clone. It starts no process until one is needed.
#[derive(Clone)]
pub struct TransformPool(Arc<Pool>);

struct Pool {
    config: ChildConfig,
    idle: Mutex<Vec<ProcessHandle>>,
    slots: Semaphore,
    /// Half of the slots at most are spent on queries that have just passed a limit.
    suspects: Semaphore,
}

/// A query that any process can plan.
pub(super) struct RemotePlan {
    pool: Arc<Pool>,
    key: PlanKey,
    source: PlanSource,
    budget: Mutex<CpuBudget>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Usual,
    Last,
}

/// A query's columns, and those of them that copy a name.
type Planned = Result<(SchemaRef, Aliases), SelectError>;

/// A permit to use one process.
pub(super) struct Slot<'a> {
    attempt: Attempt,
    _permits: (SemaphorePermit<'a>, Option<SemaphorePermit<'a>>),
}

impl TransformPool {
    pub fn new(settings: &Settings, install: &Install) -> Self {
        let processes = settings.flows.processes.get().min(Semaphore::MAX_PERMITS);
        let (slots, suspects) = (Semaphore::new(processes), Semaphore::new(processes.div_ceil(2)));
        Self(Arc::new(Pool { config: ChildConfig::new(settings, install), idle: Mutex::default(), slots, suspects }))
    }

    pub(super) async fn plan(&self, source: PlanSource) -> LakeResult<(RemotePlan, SchemaRef, Aliases)> {
        let key = blake3::hash(to_json(&source).as_bytes()).into();
        let plan = RemotePlan { pool: self.0.clone(), key, source, budget: Mutex::default() };
        let mut attempt = Attempt::Usual;
        loop {
            let slot = self.0.reserve(attempt, false).await;
            let mut process = self.0.check_out(&slot, &key).await?;
            let planned = plan.plan_in(&mut process, attempt).await;
            self.0.check_in(process);
            match planned? {
                Ok((schema, aliases)) => return Ok((plan, schema, aliases)),
                Err(_) => attempt = Attempt::Last,
            }
        }
    }
}

impl RemotePlan {
    /// Waits until a process is free, and keeps it for a [`Self::select`].
    pub async fn reserve(&self) -> Slot<'_> {
        let is_suspect = self.budget().is_suspect;
        self.pool.reserve(Attempt::Usual, is_suspect).await
    }

    /// Whether the last run that succeeded could have taken twice as many rows.
    pub fn has_time_to_spare(&self) -> bool {
        self.budget().has_time_to_spare
    }

    fn budget(&self) -> MutexGuard<'_, CpuBudget> {
        self.budget.lock().expect("nothing panics under this lock")
    }

    pub async fn select(&self, slot: Option<Slot<'_>>, rows: &RecordBatch, max_bytes: usize) -> LakeResult<Selection> {
        let slot = match slot {
            Some(slot) => slot,
            None => self.reserve().await,
        };
        match self.try_select(slot, rows, max_bytes).await? {
            Err(SelectError::OverLimit(_)) if rows.num_rows() == 1 => {
                self.try_select(self.pool.reserve(Attempt::Last, true).await, rows, max_bytes).await
            }
            selection => Ok(selection),
        }
    }

    async fn try_select(&self, slot: Slot<'_>, rows: &RecordBatch, max_bytes: usize) -> LakeResult<Selection> {
        let attempt = slot.attempt;
        let mut process = self.pool.check_out(&slot, &self.key).await?;
        if !process.planned.contains(&self.key)
            && let Err(failure) = self.plan_in(&mut process, attempt).await?
        {
            return Ok(Err(failure));
        }
        let timeout = self.pool.config.settings.flows.timeout.0;
        let cpu_time = if attempt == Attempt::Last { timeout } else { self.budget().usual_time(timeout) };
        let request = Request::Select { key: self.key, max_bytes, cpu_time };
        let (outcome, selected) = process.call(&request, vec![rows.clone()]).await?;
        self.pool.check_in(process);
        match outcome {
            Outcome::Selected(took) => self.budget().note_run(took, timeout),
            Outcome::Refused(SelectError::OverLimit(_)) => self.budget().is_suspect = true,
            _ => {}
        }
        Ok(if let Outcome::Refused(failure) = outcome { Err(failure) } else { Ok(selected) })
    }

    /// Has a process plan the query. Returns the inner error only if a fresh process might succeed.
    async fn plan_in(&self, process: &mut ProcessHandle, attempt: Attempt) -> LakeResult<Planned> {
        match process.call(&Request::Plan { key: self.key, source: self.source.clone() }, Vec::new()).await? {
            (Outcome::Planned(aliases), empty) => {
                process.planned.insert(self.key);
                Ok(Ok((empty[0].schema(), aliases)))
            }
            (Outcome::Refused(failure @ SelectError::OverLimit(_)), _) if attempt == Attempt::Usual => Ok(Err(failure)),
            (Outcome::Refused(SelectError::OverLimit(cause)), _) => {
                Err(LakeError::invalid(format!("before it has read any record, {cause}")))
            }
            (Outcome::Refused(SelectError::Failed(cause)), _) => Err(LakeError::invalid(cause)),
            _ => unreachable!("a plan has no other outcome"),
        }
    }
}

impl Pool {
    async fn reserve(&self, attempt: Attempt, is_suspect: bool) -> Slot<'_> {
        const OPEN: &str = "the semaphore is never closed";
        let as_suspect = if is_suspect { Some(self.suspects.acquire().await.expect(OPEN)) } else { None };
        Slot { attempt, _permits: (self.slots.acquire().await.expect(OPEN), as_suspect) }
    }

    /// Prefers a process that has the plan and its lookups already. A handle dropped in mid-request kills its process.
    async fn check_out(&self, slot: &Slot<'_>, key: &PlanKey) -> LakeResult<ProcessHandle> {
        let idle = {
            let mut idle = self.idle.lock().expect("nothing panics under this lock");
            idle.retain_mut(ProcessHandle::is_usable);
            idle.sort_by_key(|process| process.planned.contains(key));
            idle.pop()
        };
        match idle.filter(|_| slot.attempt == Attempt::Usual) {
            Some(process) => Ok(process),
            None => ProcessHandle::start(&self.config).await,
        }
    }

    fn check_in(&self, mut process: ProcessHandle) {
        if process.is_usable() {
            self.idle.lock().expect("nothing panics under this lock").push(process);
        }
    }
}
