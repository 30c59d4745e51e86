//! One process's workers: starts a consumer for each flow as flows come and go, and stops them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture, join};
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreResult;
use spillway_domain::runtime::restart::supervise;
use spillway_domain::stores::log::{Topic, flow_group};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::consumer::{Handler, Health, Subscription, run_consumer};
use crate::coordination::{COMMIT_EARLY, PolicyWriter, Reporter, WorkerReport};
use crate::flow_catalog::{Catalog, Flow};
use crate::workers::flow::{FlowHandler, FlowRunner, Instructions};
use crate::workers::lag::Reader;
use crate::workers::paste_writer::{self, PasteWriter};
use crate::workers::sweeper::{self, Sweeper};
use crate::workers::upkeep::{self, Upkeep};

/// How often a worker reads the flows and publishes its health.
const SYNC_EVERY: Duration = Duration::from_secs(1);

/// The workers that one process may run.
pub struct Supervisor {
    pub(crate) id: Arc<str>,
    pub(crate) flows: FlowRunner,
    pub(crate) sweeper: Sweeper,
    pub(crate) upkeep: Upkeep,
}

impl Supervisor {
    /// Runs the paste writer, the flows, the sweeper and upkeep until `stop`, and drains. If `only` names any, runs
    /// only the named workers.
    pub fn run<'a>(&'a self, only: &'a [String], stop: CancellationToken) -> BoxFuture<'a, LakeResult<()>> {
        Box::pin(self.work(only, Some(PolicyWriter::new(&self.flows.settings, only)), stop))
    }

    /// A one-off command has no `policy` to record.
    pub async fn work(&self, only: &[String], policy: Option<PolicyWriter>, stop: CancellationToken) -> LakeResult<()> {
        let catalog = Catalog::load(&self.flows.stores).await?;
        let readers = Reader::all(&catalog);
        let known: Vec<&str> = readers.iter().map(Reader::name).chain([sweeper::NAME, upkeep::NAME]).collect();
        if let Some(unknown) = only.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(LakeError::invalid(format!("no worker is named `{unknown}`; there are {}", known.join(", "))));
        }
        let instructions = watch::Sender::new(Instructions { catalog, commit_early: false, read_at: Instant::now() });
        let (reporter, consumers, tasks) = (Reporter::new(&self.id), BTreeMap::new(), TaskTracker::new());
        let mut running =
            RunningWorkers { flows: &self.flows, only, instructions, consumers, tasks, reporter, policy, stop };
        running.work(self.sweeper.clone(), self.upkeep.clone()).await;
        Ok(())
    }
}

struct RunningWorkers<'a> {
    flows: &'a FlowRunner,
    only: &'a [String],
    instructions: watch::Sender<Instructions>,
    consumers: BTreeMap<String, RunningConsumer>,
    tasks: TaskTracker,
    reporter: Reporter,
    policy: Option<PolicyWriter>,
    stop: CancellationToken,
}

struct RunningConsumer {
    health: watch::Receiver<Health>,
    stop: CancellationToken,
}

impl RunningWorkers<'_> {
    async fn work(&mut self, sweeper: Sweeper, upkeep: Upkeep) {
        let (stop, stores) = (self.stop.clone(), &self.flows.stores);
        if self.runs(sweeper::NAME) {
            let sweeping = supervise(sweeper::NAME, move || sweeper.clone().run());
            self.tasks.spawn(stop.clone().run_until_cancelled_owned(sweeping));
        }
        if self.runs(upkeep::NAME) {
            let stop = stop.clone();
            self.tasks.spawn(supervise(upkeep::NAME, move || upkeep.clone().run(stop.clone())));
        }
        let (settings, instructions) = (self.flows.settings.clone(), self.instructions.subscribe());
        let writer = PasteWriter { stores: stores.clone(), settings, instructions };
        self.start_consumer(writer, paste_writer::NAME, paste_writer::NAME.into(), Topic::Pastes);
        stop.run_until_cancelled(self.follow_catalog()).await;

        self.tasks.close();
        self.tasks.wait().await;
        let recorded = OptionFuture::from(self.policy.take().map(|policy| policy.record_stop(stores)));
        let sign_off = join(self.reporter.publish(&*stores.index, WorkerReport::new()), recorded);
        if !matches!(timeout(SYNC_EVERY, sign_off).await, Ok((Ok(()), None | Some(Ok(()))))) {
            tracing::warn!("the index is unavailable, so `status` will list this worker for a little longer");
        }
    }

    async fn follow_catalog(&mut self) {
        let mut was_reachable = true;
        self.sync_flows();
        loop {
            let exchange = self.exchange_notices().await;
            match (&exchange, was_reachable) {
                (Err(error), true) => tracing::warn!("going on with the flows as they were: {error}"),
                (Ok(()), false) => tracing::info!("following changes to the flows again"),
                _ => {}
            }
            was_reachable = exchange.is_ok();
            self.sync_flows();
            sleep(SYNC_EVERY).await;
        }
    }

    async fn exchange_notices(&mut self) -> StoreResult<()> {
        let (stores, read_at) = (&self.flows.stores, Instant::now());
        let request = async { COMMIT_EARLY.get(&*stores.index).await };
        let (catalog, request) = tokio::try_join!(Catalog::load(stores), request)?;
        self.instructions.send_replace(Instructions { catalog, commit_early: request.is_some(), read_at });
        if let Some(policy) = &mut self.policy {
            policy.record_if_due(stores).await?;
        }
        let report = self.consumers.iter().map(|(name, it)| (name.clone(), it.health.borrow().clone())).collect();
        self.reporter.publish(stores.index.as_ref(), report).await
    }

    fn sync_flows(&mut self) {
        let flows: Vec<_> = self.instructions.borrow().catalog.flows().collect();
        let is_needed = |name: &str| name == paste_writer::NAME || flows.iter().any(|flow| flow.name.as_str() == name);
        for (_, consumer) in self.consumers.extract_if(.., |name, _| !is_needed(name)) {
            consumer.stop.cancel();
        }
        for Flow { name, topic, .. } in flows {
            let (runner, instructions) = (self.flows.clone(), self.instructions.subscribe());
            let handler = FlowHandler { runner, name: name.clone(), instructions };
            self.start_consumer(handler, name.as_str(), flow_group(name.as_str()), topic);
        }
    }

    fn start_consumer(&mut self, handler: impl Handler, name: &str, group: String, topic: Topic) {
        if self.runs(name) && !self.consumers.contains_key(name) {
            let (health, stop) = (watch::Sender::default(), self.stop.child_token());
            self.consumers.insert(name.into(), RunningConsumer { health: health.subscribe(), stop: stop.clone() });
            let (log, drain_within) = (self.flows.stores.log.clone(), self.flows.settings.drain_within.0);
            let (handler, to) =
                (Arc::new(handler), Subscription { name: name.into(), group, topic, log, health, drain_within });
            self.tasks.spawn(supervise("a consumer", move || run_consumer(handler.clone(), to.clone(), stop.clone())));
        }
    }

    fn runs(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }
}
