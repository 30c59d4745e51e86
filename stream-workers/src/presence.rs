//! Each node and worker keeps a notice of itself and of how it finds the stores. The notice outlives its heartbeat, so
//! `status` can name a process that has died or hangs.

use std::convert::Infallible;
use std::fmt;
use std::sync::LazyLock;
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

use crate::Pipeline;
use crate::notices::Notices;
use crate::probe::{PROBE_WITHIN, Trouble, Troubles};

const PROCESSES: Documents<Process> = Documents::new(Collection::Notices, "process/");
const PROCESS_KEEP: Duration = Duration::from_secs(60);
const HEARTBEATS: Documents<bool> = Documents::new(Collection::Notices, "heartbeat/");
const HEARTBEAT_KEEP: Duration = Duration::from_secs(16);
const RENEWALS_A_KEEP: u32 = 4;
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// How long the index may hold up a start or a stop.
const ANNOUNCE_WITHIN: Duration = Duration::from_secs(3);

/// The same for all processes that see each other's ids.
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
    pub troubles: Troubles,
    /// What upkeep has found in the lake.
    pub damage: Option<Trouble>,
    /// Chores that fail, and incidents.
    pub warnings: Vec<String>,
}

pub struct Presence {
    pipeline: Pipeline,
    role: Role,
    troubles: watch::Sender<Troubles>,
}

impl Presence {
    /// It takes the place of one lost process of its role.
    pub async fn announce(pipeline: &Pipeline, role: Role) -> Self {
        let presence = Self { pipeline: pipeline.clone(), role, troubles: watch::Sender::default() };
        let announcing = async {
            presence.beat().await?;
            presence.publish(&pipeline.id, Some(&presence.process())).await?;
            let notices = Notices::load(&*pipeline.stores.index).await?;
            match lost(&notices)?.into_iter().find(|(_, process)| process.role == role) {
                Some((id, _)) => presence.replace(&id, &notices).await,
                None => Ok(()),
            }
        };
        // It is published again soon.
        timeout(ANNOUNCE_WITHIN, announcing).await.ok();
        presence
    }

    /// Keeps the notice current, and logs each store's troubles and recoveries.
    pub async fn keep_up(&self) -> Infallible {
        tokio::select! {
            never = self.keep_probing() => never,
            never = self.keep_publishing() => never,
        }
    }

    /// Why this process cannot work, if waiting will not help or it cannot even say so.
    pub fn unreadiness(&self) -> impl Fn() -> Option<String> + Send + Sync + use<> {
        let troubles = self.troubles.subscribe();
        move || {
            let troubles = troubles.borrow();
            let grave = troubles.iter().find(|(store, it)| **store == Store::Index || it.state == StoreState::Refusing);
            grave.map(|(_, trouble)| trouble.cause.clone())
        }
    }

    pub async fn withdraw(self) {
        if !matches!(timeout(ANNOUNCE_WITHIN, self.publish(&self.pipeline.id, None)).await, Ok(Ok(()))) {
            tracing::warn!("the index is unavailable, so `status` will take this process for lost, for a minute");
        }
    }

    async fn keep_probing(&self) -> Infallible {
        loop {
            let mut found = self.pipeline.probe_stores(PROBE_WITHIN).await;
            let before = self.troubles.borrow().clone();
            for store in Store::ALL {
                match (before.get(&store), found.get_mut(&store)) {
                    (None, Some(new)) => tracing::warn!(store = store.name(), "{}", new.cause),
                    (Some(old), Some(new)) => new.since = old.since,
                    (Some(old), None) => tracing::info!(store = store.name(), since = %old.since, "a store is back"),
                    (None, None) => {}
                }
            }
            self.troubles.send_if_modified(|troubles| std::mem::replace(troubles, found) != *troubles);
            sleep(PROBE_EVERY).await;
        }
    }

    async fn keep_publishing(&self) -> Infallible {
        let (mut last, mut changes): (Option<(Process, Instant)>, _) = (None, self.troubles.subscribe());
        loop {
            timeout(HEARTBEAT_KEEP / RENEWALS_A_KEEP, changes.changed()).await.ok();
            let process = self.process();
            let is_current =
                |(old, at): &(Process, Instant)| *old == process && at.elapsed() < PROCESS_KEEP / RENEWALS_A_KEEP;
            // The probes say so if the index is down.
            if self.beat().await.is_ok()
                && !last.as_ref().is_some_and(is_current)
                && self.publish(&self.pipeline.id, Some(&process)).await.is_ok()
            {
                last = Some((process, Instant::now()));
            }
        }
    }

    fn process(&self) -> Process {
        let (troubles, chores) = (self.troubles.borrow().clone(), &self.pipeline.chores);
        Process {
            role: self.role,
            host: gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            pid: Pid::this().as_raw(),
            machine: MACHINE.clone(),
            damage: chores.damage(),
            warnings: [chores.lines(troubles.is_empty()), incidents::recent()].concat(),
            troubles,
        }
    }

    async fn beat(&self) -> StoreResult<()> {
        HEARTBEATS.named(&self.pipeline.id).put(&*self.pipeline.stores.index, Some(&true), HEARTBEAT_KEEP).await
    }

    async fn publish(&self, id: &str, process: Option<&Process>) -> StoreResult<()> {
        PROCESSES.named(id).put(&*self.pipeline.stores.index, process, PROCESS_KEEP).await
    }

    /// Its reports go first: without its notice, they would pass for a live worker's.
    async fn replace(&self, id: &str, notices: &Notices) -> StoreResult<()> {
        notices.withdraw_reports(&*self.pipeline.stores.index, id).await?;
        self.publish(id, None).await
    }
}

/// The processes that have ended without stopping, or have no heartbeat, with their ids.
pub fn lost(notices: &Notices) -> StoreResult<Vec<(String, Process)>> {
    Ok(alive_and_lost(notices)?.1)
}

pub fn alive(notices: &Notices) -> StoreResult<Vec<Process>> {
    Ok(alive_and_lost(notices)?.0.into_iter().map(|(_, process)| process).collect())
}

type Processes = Vec<(String, Process)>;

fn alive_and_lost(notices: &Notices) -> StoreResult<(Processes, Processes)> {
    let heartbeats = notices.of(&HEARTBEATS)?;
    let is_alive =
        |(id, process): &(String, Process)| heartbeats.iter().any(|it| it.0 == *id) && !process.has_ended_here();
    Ok(notices.of(&PROCESSES)?.into_iter().partition(is_alive))
}

impl Process {
    /// On this machine that is known at once.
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
