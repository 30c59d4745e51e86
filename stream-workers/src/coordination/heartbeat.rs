//! Each node and worker publishes a notice that describes the process and the stores' faults that it sees. The notice
//! outlives its heartbeat, so `status` can name a process that has died or hangs.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{Pid, gethostname, getpgid};
use serde::{Deserialize, Serialize};
use spillway_domain::StoreResult;
use spillway_domain::runtime::incidents;
use spillway_domain::services::pipeline::{Store, StoreState};
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::Collection;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::notices::{Notices, REPORTS, WorkerReport};
use super::store_probe::{Fault, Faults, PROBE_WITHIN, StoreProbe};
use super::task_failures::TaskFailures;
use crate::consumer::Health;

const PROCESSES: Documents<Process> = Documents::new(Collection::Notices, "process/");
const PROCESS_TTL: Duration = Duration::from_secs(60);
const HEARTBEATS: Documents<bool> = Documents::new(Collection::Notices, "heartbeat/");
const HEARTBEAT_TTL: Duration = Duration::from_secs(16);
const RENEWALS_PER_TTL: u32 = 4;
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// How long the index may hold up a start or a stop.
const ANNOUNCE_WITHIN: Duration = Duration::from_secs(3);

/// Identifies this boot and PID namespace: the same for all processes that see each other's ids.
static MACHINE: LazyLock<Option<String>> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").ok()?.display()))
});

/// The command that a process runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Up,
    Api,
    Worker,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub role: Role,
    host: String,
    pid: i32,
    machine: Option<String>,
    #[serde(rename = "troubles")]
    pub faults: Faults,
    /// What upkeep has found in the lake.
    pub damage: Option<Fault>,
    /// Tasks that fail, and incidents.
    pub warnings: Vec<String>,
}

pub struct Heartbeat {
    pub(crate) id: Arc<str>,
    pub(crate) role: Role,

    pub(crate) probe: StoreProbe,
    pub(crate) failures: Arc<TaskFailures>,
    pub(crate) faults: watch::Sender<Faults>,
}

impl Heartbeat {
    /// This process takes the place of one lost process of its role.
    pub async fn announce(&self) {
        let announcing = async {
            self.beat().await?;
            self.publish(&self.id, Some(&self.process())).await?;
            let notices = Notices::load(&*self.probe.stores.index).await?;
            let lost = Members::of(&notices)?.lost;
            let Some((id, _)) = lost.iter().find(|(_, process)| process.role == self.role) else { return Ok(()) };
            // The lost process's reports go first: without its notice, they would pass for a live worker's.
            notices.withdraw_reports(&*self.probe.stores.index, id).await?;
            self.publish(id, None).await
        };
        // A failure is ignored, since `run` publishes the notice again soon.
        timeout(ANNOUNCE_WITHIN, announcing).await.ok();
    }

    /// Keeps the notice current, and logs each store's faults and recoveries.
    pub async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.keep_probing() => never,
            never = self.keep_publishing() => never,
        }
    }

    /// Why this process is not ready: a store refuses it, so waiting will not help, or the index is down.
    pub fn unreadiness(&self) -> impl Fn() -> Option<String> + Send + Sync + use<> {
        let faults = self.faults.subscribe();
        move || {
            let faults = faults.borrow();
            let grave = faults.iter().find(|(store, it)| **store == Store::Index || it.state == StoreState::Refusing);
            grave.map(|(_, fault)| fault.cause.clone())
        }
    }

    pub async fn withdraw(self) {
        if !matches!(timeout(ANNOUNCE_WITHIN, self.publish(&self.id, None)).await, Ok(Ok(()))) {
            tracing::warn!("the index is unavailable, so `status` will take this process for lost, for a minute");
        }
    }

    async fn keep_probing(&self) -> Infallible {
        loop {
            let mut found = self.probe.faults(PROBE_WITHIN).await;
            let before = self.faults.borrow().clone();
            for store in Store::ALL {
                match (before.get(&store), found.get_mut(&store)) {
                    (None, Some(new)) => tracing::warn!(store = store.name(), "{}", new.cause),
                    (Some(old), Some(new)) => new.since = old.since,
                    (Some(old), None) => tracing::info!(store = store.name(), since = %old.since, "a store is back"),
                    (None, None) => {}
                }
            }
            self.faults.send_if_modified(|faults| std::mem::replace(faults, found) != *faults);
            sleep(PROBE_EVERY).await;
        }
    }

    async fn keep_publishing(&self) -> Infallible {
        let (mut last, mut changes): (Option<(Process, Instant)>, _) = (None, self.faults.subscribe());
        loop {
            timeout(HEARTBEAT_TTL / RENEWALS_PER_TTL, changes.changed()).await.ok();
            let process = self.process();
            let is_current =
                |(old, at): &(Process, Instant)| *old == process && at.elapsed() < PROCESS_TTL / RENEWALS_PER_TTL;
            // A failed heartbeat is not reported here: the probes report an index that is down.
            if self.beat().await.is_ok()
                && !last.as_ref().is_some_and(is_current)
                && self.publish(&self.id, Some(&process)).await.is_ok()
            {
                last = Some((process, Instant::now()));
            }
        }
    }

    fn process(&self) -> Process {
        let (faults, failures) = (self.faults.borrow().clone(), &self.failures);
        Process {
            role: self.role,
            host: gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            pid: Pid::this().as_raw(),
            machine: MACHINE.clone(),
            damage: failures.damage(),
            warnings: [failures.lines(faults.is_empty()), incidents::recent()].concat(),
            faults,
        }
    }

    async fn beat(&self) -> StoreResult<()> {
        HEARTBEATS.named(&self.id).put(&*self.probe.stores.index, Some(&true), HEARTBEAT_TTL).await
    }

    async fn publish(&self, id: &str, process: Option<&Process>) -> StoreResult<()> {
        PROCESSES.named(id).put(&*self.probe.stores.index, process, PROCESS_TTL).await
    }
}

/// The nodes and workers that have a notice.
pub struct Members {
    pub alive: Vec<Process>,
    /// The processes that have ended without stopping, or have no heartbeat, with their ids.
    pub lost: Vec<(String, Process)>,
    /// The reports of the workers that are not lost.
    pub reports: Vec<WorkerReport>,
}

impl Members {
    pub fn health_of(&self, consumer: &str) -> Vec<&Health> {
        self.reports.iter().filter_map(|report| report.get(consumer)).collect()
    }

    pub fn of(notices: &Notices) -> StoreResult<Self> {
        let heartbeats = notices.of(&HEARTBEATS)?;
        let has_heartbeat = |id: &str| heartbeats.iter().any(|it| it.0 == id);
        let (alive, lost): (Vec<_>, Vec<_>) =
            notices.of(&PROCESSES)?.into_iter().partition(|(id, it)| has_heartbeat(id) && !it.has_ended_here());
        let reports =
            notices.of(&REPORTS)?.into_iter().filter(|(name, _)| !lost.iter().any(|it| name.starts_with(&it.0)));
        Ok(Self { reports: reports.map(|it| it.1).collect(), alive: alive.into_iter().map(|it| it.1).collect(), lost })
    }
}

impl Process {
    /// Whether the process ran on this machine and has ended, which is known without waiting for its heartbeat.
    pub fn has_ended_here(&self) -> bool {
        self.machine.is_some()
            && self.machine == *MACHINE
            && getpgid(Some(Pid::from_raw(self.pid))) == Err(Errno::ESRCH)
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Api => "api",
            Self::Worker => "worker",
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`spillway {}` (process {} on {})", self.role.name(), self.pid, self.host)
    }
}
