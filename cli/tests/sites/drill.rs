//! The install of three sites, and the stages: each takes a site away under load, and brings it back.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use crate::balancer::Balancer;
use crate::harness::{Disruption, Trial};
use crate::network::{Fault, HUB, Network, SITES, address};
use crate::recovery::{stores_are_whole, workers_go_on};
use crate::site::Site;
use crate::slow_uploads::upload_across;
use crate::support::{Deployment, Process, Stack};
use crate::witnesses::Witnesses;

const WHOLE_WITHIN: Duration = Duration::from_secs(30);
/// Long enough past [`WHOLE_WITHIN`] to show that service stays whole.
const FAULT_LASTS: Duration = Duration::from_secs(40);
/// Behind a firewall a broker keeps its session and its partitions, so someone has to stop it.
const OPERATOR_TAKES: Duration = Duration::from_secs(15);
/// The load runs this long before a change, and after one.
const SETTLE: Duration = Duration::from_secs(5);
/// Each client takes about one step in this time, which leaves some of two cores to the six JVMs.
const PACE: Duration = Duration::from_secs(1);

pub struct Drill {
    pub network: Network,
    pub sites: Vec<Site>,
    pub trial: Trial,
    balancer: Balancer,
    /// Spillway's, by site.
    processes: BTreeMap<u8, Vec<Process>>,
    /// Stages that took too long, or failed requests. The drill goes on to its audit.
    shortfalls: Vec<String>,
}

impl Drill {
    pub async fn begin() -> Self {
        let (stack, hub) = (Stack::shared(), address(HUB));
        let network = Network::of(&stack);
        network.heal();
        let install = (Deployment::with_usual_names(&stack).with("kafka.partitions", 6))
            .with("trusted_proxies", hub)
            .with("kafka.session_timeout", "6s")
            .with("lake.commit_every", "2s")
            .with("writer.pack_every", "2s");
        let sites = Vec::from(SITES.map(|number| Site::new(&install, number)));
        stores_are_whole(&install).await;
        let init = sites[0].command(&["init"]).finish().await;
        assert!(init.status.success() && !init.stderr.contains("WARN"), "`init` said {}", init.stderr);

        let mut trial = Trial::begin(&install).await;
        let processes = join_all(sites.iter().map(async |site| (site.number, site.start_spillway().await))).await;
        let balancer = Balancer::start(&install);
        install.status_clears().await;
        trial.visit_balancer(&balancer.public);
        sites.iter().for_each(|site| trial.add_client_of(&site.writer));
        Self { network, sites, trial, balancer, processes: processes.into_iter().collect(), shortfalls: Vec::new() }
    }

    /// The steps of the manual.
    pub async fn drain(&mut self, number: u8) {
        let site = &self.sites[usize::from(number) - 1];
        let steps = async {
            sleep(SETTLE).await;
            self.balancer.set(&site.name, "drain").await;
            join_all(self.processes.remove(&number).unwrap().into_iter().map(Process::stop)).await;
            site.control_stores("stop").await;
            sleep(2 * SETTLE).await;
            site.control_stores("start").await;
            stores_are_whole(&site.deployment).await;
            self.processes.insert(number, site.start_spillway().await);
            self.balancer.set(&site.name, "ready").await;
            sleep(SETTLE).await;
        };
        let begun = Instant::now();
        let ((), disruptions) = under_load(&self.trial, steps).await;
        report("drained, stopped and brought back", begun, &disruptions);
        if disruptions.iter().any(|it| it.failure.is_some()) {
            self.shortfalls.push(format!("requests failed while {} was drained", site.name));
        }
    }

    pub async fn lose(&mut self, number: u8, fault: Fault) {
        let sites = self.sites.clone();
        let (site, survivor) = (&sites[usize::from(number) - 1], &sites[usize::from(number) % SITES.len()]);
        let witnesses = Witnesses::upload(&sites, site, survivor).await;
        let stage = async {
            self.do_without(site, fault, &witnesses).await;
            self.heal(site).await;
            witnesses.check().await;
        };
        tokio::select! {
            () = stage => {}
            () = witnesses.watch() => unreachable!(),
        }
    }

    async fn do_without(&mut self, site: &Site, fault: Fault, witnesses: &Witnesses<'_>) {
        let fault_at = Instant::now() + SETTLE;
        let slow_uploads =
            (fault == Fault::PowerCut).then(|| upload_across(&self.balancer.public, fault_at, FAULT_LASTS));
        let losing = async {
            sleep_until(fault_at).await;
            self.network.deal(site.number, fault);
            if fault == Fault::Firewall {
                sleep(OPERATOR_TAKES).await;
                site.control("kill", "kafka").await;
            }
            let lost_at = Instant::now();
            let killing = async {
                if fault == Fault::PowerCut {
                    self.processes.remove(&site.number).unwrap().into_iter().for_each(Process::kill);
                    site.control_stores("kill").await;
                }
            };
            let (workers, removals) = (workers_go_on(&*self.trial.stores.log), witnesses.remove_over(WHOLE_WITHIN));
            (lost_at, tokio::join!(workers, removals, killing, sleep(FAULT_LASTS)).0)
        };
        let (((lost_at, workers_took), disruptions), uploads_took) =
            tokio::join!(under_load(&self.trial, losing), OptionFuture::from(slow_uploads));
        let mut took = report(&format!("without {}", site.name), lost_at, &disruptions).max(workers_took);
        println!("  the workers had gone on after {workers_took:.1?}");
        if let Some(uploads_took) = uploads_took {
            println!("  the uploads that were half sent had ended after {uploads_took:.1?}");
            took = took.max(uploads_took);
        }
        if took > WHOLE_WITHIN && fault != Fault::Firewall {
            self.shortfalls.push(format!("without {}, service was whole only after {took:.1?}", site.name));
        }
    }

    /// It starts only what was killed.
    async fn heal(&mut self, site: &Site) {
        let healed_at = Instant::now();
        let healing = async {
            self.network.heal();
            site.control_stores("start").await;
            if let Entry::Vacant(killed) = self.processes.entry(site.number) {
                killed.insert(site.start_spillway().await);
            }
            tokio::join!(self.balancer.set(&site.name, "ready"), stores_are_whole(&site.deployment));
            println!("  {} was back, with all its copies, after {:.1?}", site.name, healed_at.elapsed());
            sleep(SETTLE).await;
        };
        let ((), disruptions) = under_load(&self.trial, healing).await;
        report("healing", healed_at, &disruptions);
        if disruptions.iter().any(|it| it.failure.is_some() && it.ended > healed_at + WHOLE_WITHIN) {
            self.shortfalls.push(format!("requests failed long after {} was healed", site.name));
        }
    }

    pub async fn end(self) {
        let install = self.trial.deployment.clone();
        self.trial.end(self.processes.into_values().flatten()).await;
        assert_eq!(install.sql("SELECT flow, cause FROM rejected WHERE cause LIKE 'lost:%'").await, json!([]));
        assert!(self.shortfalls.is_empty(), "{:#?}", self.shortfalls);
    }
}

/// Keeps the clients going during `work`, and lets them finish, so that a request that hangs is counted too.
async fn under_load<T>(trial: &Trial, work: impl Future<Output = T>) -> (T, Vec<Disruption>) {
    let load = async {
        loop {
            trial.allow(1);
            sleep(PACE).await;
        }
    };
    let before = trial.acknowledged();
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = load => unreachable!(),
    };
    trial.rest().await;
    assert!(trial.acknowledged() > before, "no paste was acknowledged");
    (outcome, trial.take_disruptions())
}

/// Returns how long after `since` the last request ended that failed or was slow.
fn report(what: &str, since: Instant, disruptions: &[Disruption]) -> Duration {
    let failed = disruptions.iter().filter(|it| it.failure.is_some()).count();
    let last = disruptions.iter().map(|it| it.ended - since).max().unwrap_or_default();
    let slow = disruptions.len() - failed;
    println!("  {what}: {failed} requests failed and {slow} were slow, none after {last:.1?}");
    let mut causes = BTreeMap::<_, Vec<_>>::new();
    for it in disruptions {
        causes.entry(it.failure.as_deref().unwrap_or("slow")).or_default().push(it.ended - since);
    }
    for (cause, ends) in causes {
        println!("    {} from {:.1?} to {:.1?}: {cause}", ends.len(), ends[0], ends[ends.len() - 1]);
    }
    last
}
