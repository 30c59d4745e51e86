//! One process's workers: starts a consumer for each flow as flows come and go, and stops them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreResult;
use spillway_domain::runtime::supervisor::supervise;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::consumer::{self, Job};
use crate::flows::{Catalog, FlowJob, Orders};
use crate::notices::{self, Report, Reporter, Vitals};
use crate::paste_writer::{self, PasteWriter};
use crate::progress::Reader;
use crate::retention::Recorder;
use crate::{Pipeline, sweeper, upkeep};

/// How often a worker reads the flows and publishes its vitals.
const ROUND: Duration = Duration::from_secs(1);

impl Pipeline {
    /// Runs the paste writer, the flows, the sweeper and upkeep until `stop`, and drains. If `only` names any, runs
    /// those alone.
    pub async fn run_workers(&self, only: &[String], stop: CancellationToken) -> LakeResult<()> {
        self.run_crew(only, Some(Recorder::new(&self.settings, only)), stop).await
    }

    /// A one-off command has no `policy` to record.
    pub(crate) async fn run_crew(
        &self,
        only: &[String],
        policy: Option<Recorder>,
        stop: CancellationToken,
    ) -> LakeResult<()> {
        let catalog = Catalog::load(&self.stores).await?;
        let readers = Reader::all(&catalog);
        let known: Vec<&str> = readers.iter().map(Reader::name).chain([sweeper::NAME, upkeep::NAME]).collect();
        if let Some(unknown) = only.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(LakeError::invalid(format!("no worker is named `{unknown}`; there are {}", known.join(", "))));
        }
        let mut crew = Crew {
            pipeline: self,
            only,
            orders: watch::Sender::new(Orders { catalog, hurry: false, read_at: Instant::now() }),
            members: BTreeMap::new(),
            tasks: TaskTracker::new(),
            reporter: Reporter::new(&self.id),
            policy,
            stop,
        };
        crew.work().await;
        Ok(())
    }
}

struct Crew<'a> {
    pipeline: &'a Pipeline,
    only: &'a [String],
    orders: watch::Sender<Orders>,
    members: BTreeMap<String, Member>,
    tasks: TaskTracker,
    reporter: Reporter,
    policy: Option<Recorder>,
    stop: CancellationToken,
}

struct Member {
    vitals: watch::Receiver<Vitals>,
    dismissal: CancellationToken,
}

impl Crew<'_> {
    async fn work(&mut self) {
        let stop = self.stop.clone();
        if self.runs(sweeper::NAME) {
            let pipeline = self.pipeline.clone();
            let sweeping = supervise(sweeper::NAME, move || sweeper::run(pipeline.clone()));
            self.tasks.spawn(stop.clone().run_until_cancelled_owned(sweeping));
        }
        if self.runs(upkeep::NAME) {
            let (pipeline, stop) = (self.pipeline.clone(), stop.clone());
            self.tasks.spawn(supervise(upkeep::NAME, move || upkeep::run(pipeline.clone(), stop.clone())));
        }
        self.hire(PasteWriter(self.pipeline.clone()));
        stop.run_until_cancelled(self.follow_orders()).await;

        self.tasks.close();
        self.tasks.wait().await;
        let stores = &self.pipeline.stores;
        let stopped = OptionFuture::from(self.policy.take().map(|policy| policy.record_stop(stores)));
        let farewell = async {
            let (reported, recorded) =
                tokio::join!(self.reporter.publish(stores.index.as_ref(), Report::new()), stopped);
            reported.and(recorded.unwrap_or(Ok(())))
        };
        if !matches!(timeout(ROUND, farewell).await, Ok(Ok(()))) {
            tracing::warn!("the index is unavailable, so `status` will list this worker for a little longer");
        }
    }

    async fn follow_orders(&mut self) {
        let mut was_reachable = true;
        self.staff_flows();
        loop {
            let exchange = self.exchange_notices().await;
            match (&exchange, was_reachable) {
                (Err(error), true) => tracing::warn!("going on with the flows as they were: {error}"),
                (Ok(()), false) => tracing::info!("following changes to the flows again"),
                _ => {}
            }
            was_reachable = exchange.is_ok();
            self.staff_flows();
            sleep(ROUND).await;
        }
    }

    async fn exchange_notices(&mut self) -> StoreResult<()> {
        let stores = &self.pipeline.stores;
        let read_at = Instant::now();
        let (catalog, hurry) =
            tokio::try_join!(Catalog::load(stores), notices::is_asked_to_hurry(stores.index.as_ref()))?;
        self.orders.send_replace(Orders { catalog, hurry, read_at });
        if let Some(policy) = &mut self.policy {
            policy.record_if_due(stores).await?;
        }
        let report = self.members.iter().map(|(name, member)| (name.clone(), member.vitals.borrow().clone())).collect();
        self.reporter.publish(stores.index.as_ref(), report).await
    }

    fn staff_flows(&mut self) {
        let flows: Vec<_> = self.orders.borrow().catalog.flows().collect();
        let is_needed = |name: &str| name == paste_writer::NAME || flows.iter().any(|flow| flow.name.as_str() == name);
        for (_, member) in self.members.extract_if(.., |name, _| !is_needed(name)) {
            member.dismissal.cancel();
        }
        for flow in flows {
            self.hire(FlowJob::new(self.pipeline.clone(), flow.name, flow.topic, self.orders.subscribe()));
        }
    }

    fn hire(&mut self, job: impl Job) {
        if self.runs(job.name()) && !self.members.contains_key(job.name()) {
            let (vitals_sender, vitals) = watch::channel(Vitals::default());
            let dismissal = self.stop.child_token();
            self.members.insert(job.name().to_owned(), Member { vitals, dismissal: dismissal.clone() });
            let (job, pipeline) = (Arc::new(job), self.pipeline.clone());
            let start = move || consumer::run(job.clone(), pipeline.clone(), vitals_sender.clone(), dismissal.clone());
            self.tasks.spawn(supervise("a consumer", start));
        }
    }

    fn runs(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }
}
