//! A trial of what operators ordinarily do, dealt from the seed between crashes.

use std::time::Duration;

use rand::prelude::*;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use tokio::time::sleep;

use super::harness::Trial;
use crate::support::{Deployment, Process, SavedIndex, SavedLog, Stack, eventually};

#[derive(Debug, Clone, Copy)]
enum Operation {
    RestoreIndex,
    LoseTail,
    Replay,
    BareMaintain,
    ClockJump,
    PauseFlow,
    Crash,
}

use Operation::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn seeded_operations_lose_and_repeat_nothing_on_one_machine() {
    deal(&Deployment::embedded(), None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn seeded_operations_lose_and_repeat_nothing_on_a_cluster() {
    let stack = Stack::own().await;
    let deployment = Deployment::on(&stack);
    deployment.run(["init"]).await;
    deal(&deployment, Some(&stack)).await;
}

async fn deal(deployment: &Deployment, stack: Option<&Stack>) {
    let mut trial = Trial::begin(deployment).await;
    let mut operations =
        [RestoreIndex, LoseTail, Replay, BareMaintain, ClockJump, PauseFlow, Crash].repeat(trial.plan.operations);
    operations.shuffle(&mut trial.rng);
    let mut operator = Operator { trial, stack, node: None, worker: None };
    operator.start_all().await;
    operator.upload_and_drain().await;
    for operation in operations {
        println!("{operation:?}");
        match operation {
            RestoreIndex => operator.restore_index().await,
            LoseTail => operator.lose_tail().await,
            Replay => operator.replay().await,
            BareMaintain => operator.maintain_untold().await,
            ClockJump => operator.jump_clock().await,
            PauseFlow => operator.pause_flow().await,
            Crash => operator.crash().await,
        }
        operator.start_all().await;
        operator.upload_and_drain().await;
    }
    let Operator { trial, node, worker, .. } = operator;
    trial.end(node.into_iter().chain(worker)).await;
}

/// Each operation begins with the clients at rest and the log drained.
struct Operator<'a> {
    trial: Trial,
    stack: Option<&'a Stack>,
    node: Option<Process>,
    worker: Option<Process>,
}

impl Operator<'_> {
    async fn restore_index(&mut self) {
        // Nothing is left for the sweeper, so no erasure or event is under way in the copy.
        self.trial.deployment.run(["maintain"]).await;
        let (saved, keys) = (SavedIndex::of(&self.trial.deployment).await, self.trial.keys());
        // A new node leases serial numbers that the copy knows nothing of.
        self.stop_node().await;
        self.start_all().await;
        self.upload_and_drain().await;
        self.trial.deployment.run(["maintain"]).await;
        self.stop_node().await;
        self.stop_worker().await;
        self.trial.deployment.status_names("no worker is running").await;
        // A keyspace that is half loaded has no install.
        let paused = self.trial.pause_watcher().await;
        saved.put_back(&self.trial.deployment).await;
        drop(paused);
        self.trial.roll_back_to(&keys);
        if self.trial.rng.random() {
            self.trial.deployment.run(["init"]).await;
        }
    }

    /// The log grows past where it had been before any worker looks, unless a cluster's worker runs throughout.
    async fn lose_tail(&mut self) {
        let saved = SavedLog::of(&self.trial.deployment, self.stack).await;
        self.upload_and_drain().await;
        let is_stalled = self.trial.rng.random() && self.stack.is_some();
        match &mut self.worker {
            Some(worker) if is_stalled => worker.signal("STOP"),
            _ => self.stop_worker().await,
        }
        saved.put_back(&self.trial.deployment).await;
        self.trial.upload(3 * self.trial.plan.round).await;
        self.worker.iter_mut().for_each(|worker| worker.signal("CONT"));
        self.start_all().await;
        self.trial.deployment.status_names("the log went back").await;
    }

    /// The first replay is killed, unless it is done by then.
    async fn replay(&mut self) {
        let deployment = &self.trial.deployment;
        let before = deployment.count("events").await;
        self.trial.allow(self.trial.plan.round);
        let doomed = deployment.command(["flow", "replay", "events"]).spawn();
        sleep(Duration::from_millis(self.trial.rng.random_range(0..3000))).await;
        drop(doomed);
        for flow in ["events", "pastes"] {
            assert!(deployment.count("events").await >= before);
            deployment.run(["flow", "replay", flow]).await;
        }
    }

    async fn maintain_untold(&mut self) {
        let hasty = self.trial.deployment.with("log.retention", "1ms").with("lake.history", "1ms");
        let starts = async || {
            let held = self.trial.stores.log.describe(Topic::Events).await.unwrap().held;
            held.into_values().map(|held| held.start).collect::<Vec<_>>()
        };
        let before = starts().await;
        self.trial.allow(self.trial.plan.round);
        hasty.run(["maintain"]).await;
        assert_eq!(starts().await, before, "it trimmed what the workers keep");
    }

    /// The log's clock jumps: the broker's, or the node's.
    async fn jump_clock(&mut self) {
        if let Some(stack) = self.stack {
            stack.restart_with_clock("kafka", "+3d").await;
            self.upload_and_drain().await;
            self.trial.deployment.status_names("some clock is wrong").await;
            stack.kill("kafka").await;
            stack.restore().await;
        } else {
            self.stop_node().await;
            let node = self.trial.deployment.command(["api"]).with_clock("+3d").start().await;
            self.trial.visit(self.node.insert(node));
            self.upload_and_drain().await;
            self.trial.deployment.status_names("some clock is wrong").await;
            self.stop_node().await;
        }
        assert!(
            self.trial.deployment.count("pastes WHERE date > current_date + 1").await > 0,
            "the clock did not jump"
        );

        let log = &self.trial.stores.log;
        let probe = eventually("the log is back", async || log.append(Topic::Events, "not Avro".into()).await).await;
        assert!(log.fetch(Topic::Events, probe).await.unwrap().unwrap().appended_at <= time::now());
    }

    async fn pause_flow(&mut self) {
        let flow = *["events", "pastes"].choose(&mut self.trial.rng).unwrap();
        self.trial.deployment.run(["flow", "pause", flow]).await;
        self.trial.upload(self.trial.plan.round).await;
        assert_eq!(self.trial.deployment.consumer(flow).await["state"], "paused");
        // A new worker sweeps at once.
        self.stop_worker().await;
        self.start_all().await;
        self.trial.upload(self.trial.plan.round).await;
        self.trial.deployment.run(["flow", "resume", flow]).await;
    }

    async fn crash(&mut self) {
        let (start, round) = (self.trial.acknowledged(), self.trial.plan.round);
        self.trial.allow(round);
        let moment = start + self.trial.rng.random_range(1..round);
        self.trial.reach(moment).await;
        self.trial.leave();
        self.trial.kill(self.node.take().into_iter().chain(self.worker.take())).await;
    }

    async fn upload_and_drain(&self) {
        self.trial.upload(self.trial.plan.round).await;
        self.trial.rest().await;
        self.trial.deployment.drained_within(self.trial.plan.drain_within).await;
    }

    async fn start_all(&mut self) {
        if self.worker.is_none() {
            self.worker = Some(self.trial.start("worker").await);
        }
        if self.node.is_none() {
            let node = self.trial.start("api").await;
            self.trial.visit(self.node.insert(node));
        }
    }

    async fn stop_node(&mut self) {
        self.trial.rest().await;
        self.trial.leave();
        self.node.take().unwrap().stop().await;
    }

    async fn stop_worker(&mut self) {
        self.worker.take().unwrap().stop().await;
    }
}
