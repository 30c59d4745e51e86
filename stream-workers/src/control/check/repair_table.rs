//! Checks one table, and rebuilds its lost rows from their source: the log, or `events` for `paste_stats`.

use futures::FutureExt;
use futures::future::{BoxFuture, LocalBoxFuture, OptionFuture};
use spillway_analytics::dead_letters::DeadLetterWriter;
use spillway_analytics::lake::{CheckDepth, Damage, MissingRecords, check_table};
use spillway_analytics::repair::{can_recount, finish_repair, missing_records, remove_broken_files};
use spillway_analytics::rollup::Rollup;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::transform::Reject;
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreError, time};
use tokio_util::task::AbortOnDropHandle;

use super::findings::{CheckOptions, Finding};
use crate::control::replay::replay;
use crate::flow_catalog::{Catalog, Flow, FlowState};
use crate::workers::deduplication::trimming::earliest_starts;
use crate::workers::flow::FlowRunner;
use crate::workers::sweeper::trim_log::with_trim_lease;

/// Rounds of repair. A damaged Delta log hides damaged data files, and a writer may add to either meanwhile.
const MAX_ROUNDS: usize = 4;

type Work<T> = BoxFuture<'static, LakeResult<T>>;

struct Repair {
    depth: CheckDepth,
    accept_loss: bool,
    findings: Vec<Finding>,
}

/// Repairs tables and replays flows. A repair replays the rows that it removed, and a replay repairs the table first.
pub struct TableRepairer(pub(crate) FlowRunner);

impl TableRepairer {
    /// Returns once the flow's rows are rebuilt for every record that the log still holds.
    pub fn replay_flow<'a>(&'a self, name: &'a TableName) -> LocalBoxFuture<'a, LakeResult<()>> {
        Box::pin(async move {
            let flow = Catalog::load(&self.0.stores).await?.flow(name)?;
            if flow.state != FlowState::Running {
                return Err(LakeError::invalid(format!("`{name}` is {}: resume it first", flow.state.name())));
            }
            let (topic, repairer) = (flow.topic, Self(self.0.following_workers().await?));
            let work = async move {
                // A broken file can be replaced only as a whole.
                let mut repair = Repair { depth: CheckDepth::Sizes, accept_loss: false, findings: Vec::new() };
                repairer.repair(&flow.name, Some(&flow), &mut repair).await?;
                replay(&repairer.0, flow, None).await
            };
            self.without_trims(topic, work.boxed()).await
        })
    }

    pub(crate) async fn check_table(&self, name: &TableName, options: &CheckOptions) -> LakeResult<Vec<Finding>> {
        let flow = Catalog::load(&self.0.stores).await?.flows().find(|flow| flow.name == *name);
        let examination = async {
            if flow.is_some() {
                self.0.lake.check_log_is_kept(name).await?;
            }
            check_table(&self.0.lake, name, options.depth, None).await
        };
        let found: Vec<String> = match examination.await {
            Err(LakeError::Damaged(beyond_repair)) => return Ok(vec![Finding::left(beyond_repair.to_string())]),
            damage => damage?.lines().collect(),
        };
        if found.is_empty() || !options.repair {
            return Ok(found.into_iter().map(Finding::left).collect());
        }
        let (topic, name) = (flow.as_ref().map(|flow| flow.topic), name.clone());
        let repairer = Self(self.0.following_workers().await?);
        let mut repair = Repair { depth: options.depth, accept_loss: options.accept_loss, findings: Vec::new() };
        let work = async move {
            match repairer.repair(&name, flow.as_ref(), &mut repair).await {
                Err(outage) if outage.is_outage() => return Err(outage),
                Err(cause) => {
                    let note = Some(cause.to_string());
                    repair.findings.iter_mut().for_each(|it| (it.is_repaired, it.note) = (false, note.clone()));
                }
                Ok(()) => {}
            }
            Ok(repair.findings)
        };
        match topic {
            Some(topic) => self.without_trims(topic, work.boxed()).await,
            None => work.await,
        }
    }

    async fn without_trims<T: Send + 'static>(&self, topic: Topic, work: Work<T>) -> LakeResult<T> {
        // The work runs as its own task, so that long computing does not hold up the lease's renewal.
        let work = async { AbortOnDropHandle::new(tokio::spawn(work)).await };
        let busy = || StoreError::unavailable("the log", format!("another replay of `{topic}` is under way"));
        with_trim_lease(&self.0.stores, topic, work).await?.ok_or_else(busy)?.map_err(StoreError::refused)?
    }

    /// `repair.findings` are accurate only if the repair succeeds. The caller holds the trim lease of the flow's topic.
    async fn repair(&self, name: &TableName, flow: Option<&Flow>, repair: &mut Repair) -> LakeResult<()> {
        let mut damage = check_table(&self.0.lake, name, repair.depth, None).await?;
        if damage.files.is_empty() {
            repair.findings.extend(damage.lines().map(Finding::repaired));
        }
        for _ in 0..MAX_ROUNDS {
            if damage.files.is_empty() {
                break;
            }
            self.cut_out(&damage, flow, repair).await?;
            damage = check_table(&self.0.lake, name, repair.depth, None).await?;
        }
        let unbuilt = damage.missing.take();
        damage.into_result()?;
        let Some(extent) = unbuilt else { return Ok(()) };
        match flow {
            Some(flow) => {
                // The log is checked again: the table loads only now, and a killed repair may have let a trim through.
                if repair.findings.iter().all(|it| it.note.is_none()) && !self.log_holds(&extent, flow).await? {
                    give_up(name, repair.accept_loss, &mut repair.findings)?;
                    let file = format!("a file of `{name}` that was repaired at {:.0}", time::now());
                    self.note_loss(name, &file).await?;
                }
                replay(&self.0, flow.clone(), Some(extent)).await?;
            }
            None if name.as_str() == "paste_stats" => {
                Rollup::new(&self.0.lake, &self.0.stores, self.0.settings.lake.upkeep_memory).recount().await?
            }
            None => {}
        }
        finish_repair(&self.0.lake, name).await
    }

    async fn cut_out(&self, damage: &Damage, flow: Option<&Flow>, repair: &mut Repair) -> LakeResult<()> {
        let name = &damage.table;
        let (extent, is_recoverable) = match flow {
            _ if !damage.holds_rows() => (MissingRecords::default(), true),
            Some(flow) => {
                let topic = self.0.stores.log.describe(flow.topic).await?;
                let extent = missing_records(&self.0.lake, damage, &topic).await?;
                let is_held = self.log_holds(&extent, flow).await?;
                (extent, is_held)
            }
            None => (Default::default(), name.as_str() == "paste_stats" && can_recount(&self.0.lake, damage).await?),
        };
        let first = repair.findings.len();
        repair.findings.extend(damage.lines().take(damage.files.len()).map(Finding::repaired));
        if !is_recoverable {
            give_up(name, repair.accept_loss, &mut repair.findings[first..])?;
        }
        // The query is planned first: a flow that cannot run could not rebuild the rows that the repair removes.
        let query = OptionFuture::from(flow.map(|flow| self.0.planner.plan(flow))).await.transpose()?;
        remove_broken_files(&self.0.lake, damage, extent, query.as_ref(), &self.0.stores).await?;
        for file in damage.files.iter().filter(|_| !is_recoverable) {
            self.note_loss(name, &file.path).await?;
        }
        Ok(())
    }

    /// The loss note has no log offset, so the file's name is the key that keeps the note from landing twice.
    async fn note_loss(&self, name: &TableName, file: &str) -> LakeResult<()> {
        DeadLetterWriter::new(&self.0.lake, &self.0.stores, name, file).commit(vec![Reject::lost_file(file)]).await
    }

    /// Whether the log surely holds all of `extent`. While the table does not load, only the log's start is checked.
    async fn log_holds(&self, extent: &MissingRecords, flow: &Flow) -> LakeResult<bool> {
        let (log, topic) = (&*self.0.stores.log, self.0.stores.log.describe(flow.topic).await?);
        let starts = earliest_starts(&self.0.stores, flow.topic, &topic).await?;
        if extent.ranges.iter().any(|(partition, range)| starts.get(partition).is_none_or(|&it| range.start < it)) {
            return Ok(false);
        }
        let table = match FlowTable::open(&self.0.lake, &flow.name).await {
            Ok(Some(table)) => table,
            Ok(None) | Err(LakeError::Damaged(_)) => return Ok(true),
            Err(error) => return Err(error),
        };
        let lineage = table.offsets().lineage(&topic.incarnation);
        let read = table.offsets().checkpoints(&lineage, topic.held.keys().copied());
        let has_its_tail = log.truncations(flow.topic, &topic.incarnation, &read).await?.is_empty();
        Ok(has_its_tail && extent.lineages.iter().all(|it| *it == *lineage))
    }
}

/// Fails unless the operator has agreed to lose rows.
fn give_up(name: &TableName, accept_loss: bool, findings: &mut [Finding]) -> LakeResult<()> {
    if !accept_loss {
        return Err(LakeError::damaged(format!(
            "some rows of `{name}` may be past rebuilding from the log: put the broken files back from a backup, or give \
             those rows up with `spillway check --repair --accept-loss`"
        )));
    }
    findings.iter_mut().for_each(|it| it.note = Some("whichever of its rows could not be made again are lost".into()));
    Ok(())
}
