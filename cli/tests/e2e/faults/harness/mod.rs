//! A trial: clients write to a deployment and keep a history of what it acknowledged, a SQL reader watches the lake, and a
//! scenario breaks things. `status` must name each fault, and clear by the end, when the stores are audited against the
//! history.
//!
//! The seed fixes what each client does and when each fault is dealt. It cannot fix how processes interleave.

// The drill of three sites shares this, and each uses its own part.
#![allow(dead_code, unused_imports)]

mod audit;
mod clients;
mod history;
mod plan;
mod snapshot;
mod watcher;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand::prelude::*;
use spillway_domain::Stores;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use self::clients::Visitor;
pub use self::history::{Disruption, Finding};
use self::history::{Fate, History};
pub use self::plan::Plan;
use crate::support::{Client, Deployment, PATIENCE, Process, until};

/// A dead worker keeps its partitions this long, and a trial waits that out many times.
const SESSION_TIMEOUT: &str = "2s";

/// How soon a delete holds on every node.
pub const GONE_WITHIN: Duration = Duration::from_secs(2);

/// A user's flow, which must hold each posted event once.
const VISITS: &str = "flows.visits.query = \"SELECT date, target FROM events WHERE kind = 'visit'\"";

pub struct Trial {
    pub deployment: Deployment,
    pub stores: Stores,
    pub plan: Plan,
    pub rng: StdRng,
    producer_key: String,
    board: Board,
    tasks: JoinSet<()>,
    begun: Instant,
}

/// What the scenario, the clients and the watcher share.
type Board = watch::Sender<State>;

#[derive(Default)]
struct State {
    /// Where requests go; `None` while no node is up.
    node: Option<Client>,
    /// Whether that is a load balancer, so that each request may reach another node.
    is_balanced: bool,
    /// Clients rest once this many pastes are acknowledged, so that a run's cost does not grow with its waits.
    quota: usize,
    /// How many clients are in the middle of a step.
    busy: usize,
    /// How often they have all rested. A scenario may then move the clock or the log, which ends the window of a retry.
    rests: usize,
    /// The watcher holds this while it queries.
    sql_turn: Arc<Mutex<()>>,
    history: History,
}

impl Trial {
    pub async fn begin(deployment: &Deployment) -> Self {
        let deployment = deployment.with("kafka.session_timeout", SESSION_TIMEOUT);
        let (plan, board) = (Plan::chosen(), Board::default());
        println!("{plan:?}");
        let mut rng = StdRng::seed_from_u64(plan.seed);
        let producer_key = deployment.add_user("producer", "producer").await;
        deployment.run(["flow", "apply", &deployment.write("visits.toml", VISITS)]).await;
        let mut tasks = JoinSet::new();
        for number in 0..plan.clients {
            tasks.spawn(Visitor::new(number, rng.random(), &producer_key, board.clone(), None).run());
        }
        tasks.spawn(watcher::run(deployment.clone(), board.clone()));
        Self {
            stores: deployment.stores().await,
            deployment,
            plan,
            rng,
            producer_key,
            board,
            tasks,
            begun: Instant::now(),
        }
    }

    /// Returns once `status` knows of it.
    pub async fn start(&self, service: &str) -> Process {
        let process = self.deployment.start([service]).await;
        let notice = format!(r#""pid":{},"#, process.id());
        let notices = async || self.stores.index.all(Collection::Notices).await.unwrap_or_default();
        until("it has announced itself", async || notices().await.iter().any(|(_, it)| it.contains(&notice))).await;
        process
    }

    /// SIGKILL for all at once, of which `status` must then tell.
    pub async fn kill(&self, processes: impl IntoIterator<Item = Process>) {
        let processes = Vec::from_iter(processes);
        let ids: Vec<u32> = processes.iter().map(Process::id).collect();
        processes.into_iter().for_each(Process::kill);
        for id in ids {
            self.status_names_process(id).await;
        }
    }

    pub async fn status_names_process(&self, id: u32) {
        self.deployment.status_names(&format!("(process {id} on")).await;
    }

    /// Sends the clients to this node.
    pub fn visit(&self, node: &Process) {
        self.board.send_modify(|state| state.node = Some(Client::clone(node)));
    }

    pub fn visit_balancer(&self, balancer: &Client) {
        self.board.send_modify(|state| (state.node, state.is_balanced) = (Some(balancer.clone()), true));
    }

    /// One more client, which keeps to this node whatever becomes of it. [`Self::rest`] does not wait for it.
    pub fn add_client_of(&mut self, node: &Client) {
        let (number, seed) = (self.tasks.len(), self.rng.random());
        self.tasks.spawn(Visitor::new(number, seed, &self.producer_key, self.board.clone(), Some(node.clone())).run());
    }

    /// Those since the last call.
    pub fn take_disruptions(&self) -> Vec<Disruption> {
        let mut taken = Vec::new();
        self.board.send_modify(|state| taken = std::mem::take(&mut state.history.disruptions));
        taken
    }

    /// Sends no new request. Those under way go on.
    pub fn leave(&self) {
        self.board.send_modify(|state| state.node = None);
    }

    pub fn acknowledged(&self) -> usize {
        self.board.borrow().history.pastes.len()
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.board.borrow().history.findings.clone()
    }

    /// Lets the clients go on for this many more pastes.
    pub fn allow(&self, pastes: usize) {
        let quota = self.acknowledged() + pastes;
        self.board.send_modify(|state| state.quota = quota);
    }

    /// Waits until this many pastes are acknowledged in all.
    pub async fn reach(&self, pastes: usize) {
        let mut board = self.board.subscribe();
        let reached = timeout(PATIENCE, board.wait_for(|state| state.history.pastes.len() >= pastes)).await.is_ok();
        assert!(reached, "only {} of {pastes} pastes were taken; {:?}", self.acknowledged(), self.findings());
    }

    pub async fn upload(&self, pastes: usize) {
        let goal = self.acknowledged() + pastes;
        self.allow(pastes);
        self.reach(goal).await;
    }

    /// Waits until every client has finished its step.
    pub async fn rest(&self) {
        self.board.send_modify(|state| state.quota = 0);
        until("the clients rest", async || self.board.borrow().busy == 0).await;
        self.board.send_modify(|state| state.rests += 1);
    }

    /// Keeps the SQL reader away until the result is dropped.
    pub async fn pause_watcher(&self) -> OwnedMutexGuard<()> {
        let turn = self.board.borrow().sql_turn.clone();
        turn.lock_owned().await
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.board.borrow().history.pastes.keys().cloned().collect()
    }

    /// The index has gone back to when it had only these pastes.
    pub fn roll_back_to(&self, keys: &BTreeSet<String>) {
        self.board.send_modify(|state| {
            let later = state.history.pastes.iter_mut().filter(|(key, _)| !keys.contains(*key));
            later.for_each(|(_, paste)| paste.fate = Fate::RolledBack);
        });
    }

    /// Keeps uploads going, `pastes` of them spread over `time`.
    pub async fn upload_over(&self, time: Duration, pastes: usize) {
        const STEPS: u32 = 10;
        for _ in 0..STEPS {
            tokio::join!(self.upload(pastes.div_ceil(STEPS as usize)), tokio::time::sleep(time / STEPS));
        }
    }

    /// Puts a record that no flow can use into `events`. The audit looks for it in `rejected`.
    pub async fn poison(&self) {
        self.stores.log.append(Topic::Events, "not Avro".into()).await.unwrap();
    }

    /// Waits for the running workers to store everything unaided and for `status` to clear, stops all `processes`, and
    /// audits the stores.
    pub async fn end(self, processes: impl IntoIterator<Item = Process>) {
        self.leave();
        self.deployment.drained_within(self.plan.drain_within).await;
        self.deployment.status_clears().await;
        let findings = self.audit(processes).await;
        assert!(findings.is_empty(), "{} findings: {:#?}", findings.len(), &findings[..findings.len().min(20)]);
    }

    pub async fn audit(mut self, processes: impl IntoIterator<Item = Process>) -> Vec<Finding> {
        let processes: Vec<Process> = processes.into_iter().collect();
        self.leave();
        self.deployment.drained_within(self.plan.drain_within).await;
        until("the SQL reader has seen the lake", async || self.board.borrow().history.looks > 0).await;
        self.tasks.abort_all();
        while let Some(ended) = self.tasks.join_next().await {
            assert!(ended.is_err_and(|error| error.is_cancelled()), "a client or the watcher panicked");
        }
        futures::future::join_all(processes.into_iter().map(Process::stop)).await;
        let (mut history, ran) = (self.board.send_replace(State::default()).history, self.begun.elapsed());
        let audited = audit::run(&self.deployment, &self.stores, &history).await;
        history.findings.extend(audited);
        println!("{history}; {ran:.0?}, and {:.0?} with the audit", self.begun.elapsed());
        history.findings
    }
}
