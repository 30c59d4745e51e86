//! Checks one table, and builds what it has lost from whatever it was made of.

use spillway_analytics::dead_letters::DeadLetterWriter;
use spillway_analytics::lake::{CheckDepth, Damage, MissingRecords, check_table};
use spillway_analytics::repair::{can_recount, finish_repair, missing_records, remove_broken_files};
use spillway_analytics::sink::FlowTable;
use spillway_analytics::transform::Reject;
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::time;

use super::{CheckOptions, Finding};
use crate::Pipeline;
use crate::deduplication::trimming::earliest_starts;
use crate::flows::{Catalog, Flow, replay};

/// A damaged log hides damaged data, and a writer may add to either meanwhile.
const MAX_ROUNDS: usize = 4;

impl Pipeline {
    pub(super) async fn check_table(&self, name: &TableName, options: &CheckOptions) -> LakeResult<Vec<Finding>> {
        let flow = Catalog::load(&self.stores).await?.flows().find(|flow| flow.name == *name);
        let examination = async {
            if flow.is_some() {
                self.lake.check_log_is_kept(name).await?;
            }
            check_table(&self.lake, name, options.depth, None).await
        };
        let found: Vec<String> = match examination.await {
            Err(LakeError::Damaged(beyond_repair)) => return Ok(vec![Finding::left(beyond_repair.to_string())]),
            damage => damage?.lines().collect(),
        };
        if found.is_empty() || !options.repair {
            return Ok(found.into_iter().map(Finding::left).collect());
        }
        let (topic, pipeline, name) =
            (flow.as_ref().map(|flow| flow.topic), self.following_workers().await?, name.clone());
        let (depth, accept_loss) = (options.depth, options.accept_loss);
        let work = async move {
            let mut findings = Vec::new();
            match pipeline.repair_table(&name, flow.as_ref(), depth, accept_loss, &mut findings).await {
                Err(outage) if outage.is_outage() => return Err(outage),
                Err(cause) => {
                    findings.iter_mut().for_each(|it| (it.is_repaired, it.note) = (false, Some(cause.to_string())))
                }
                Ok(()) => {}
            }
            Ok(findings)
        };
        match topic {
            Some(topic) => self.keeping_from_trims(topic, work).await,
            None => work.await,
        }
    }

    /// `findings` are as they stand if it succeeds. The caller keeps the flow's topic from trims.
    pub(crate) async fn repair_table(
        &self,
        name: &TableName,
        flow: Option<&Flow>,
        depth: CheckDepth,
        accept_loss: bool,
        findings: &mut Vec<Finding>,
    ) -> LakeResult<()> {
        let mut damage = check_table(&self.lake, name, depth, None).await?;
        if damage.files.is_empty() {
            findings.extend(damage.lines().map(Finding::repaired));
        }
        for _ in 0..MAX_ROUNDS {
            if damage.files.is_empty() {
                break;
            }
            self.cut_out(&damage, flow, accept_loss, findings).await?;
            damage = check_table(&self.lake, name, depth, None).await?;
        }
        let unbuilt = damage.missing.take();
        damage.into_result()?;
        let Some(extent) = unbuilt else { return Ok(()) };
        match flow {
            Some(flow) => {
                // Asked again: only now does the table load, and a killed repair may have let the log move on.
                if findings.iter().all(|it| it.note.is_none()) && !self.log_holds(&extent, flow).await? {
                    give_up(name, accept_loss, findings)?;
                    self.note_loss(name, &format!("a file of `{name}` that was repaired at {:.0}", time::now()))
                        .await?;
                }
                replay(self.clone(), flow.clone(), Some(extent)).await?;
            }
            None if name.as_str() == "paste_stats" => self.rollup().recount().await?,
            None => {}
        }
        finish_repair(&self.lake, name).await
    }

    async fn cut_out(
        &self,
        damage: &Damage,
        flow: Option<&Flow>,
        accept_loss: bool,
        findings: &mut Vec<Finding>,
    ) -> LakeResult<()> {
        let name = &damage.table;
        let (extent, is_recoverable) = match flow {
            _ if !damage.holds_rows() => (MissingRecords::default(), true),
            Some(flow) => {
                let extent = missing_records(&self.lake, damage, &self.stores.log.describe(flow.topic).await?).await?;
                let is_held = self.log_holds(&extent, flow).await?;
                (extent, is_held)
            }
            None => {
                (MissingRecords::default(), name.as_str() == "paste_stats" && can_recount(&self.lake, damage).await?)
            }
        };
        let first = findings.len();
        findings.extend(damage.lines().take(damage.files.len()).map(Finding::repaired));
        if !is_recoverable {
            give_up(name, accept_loss, &mut findings[first..])?;
        }
        // Planned first: a flow that cannot run could not put back what is cut out.
        let query = match flow {
            Some(flow) => Some(flow.plan(self).await?),
            None => None,
        };
        remove_broken_files(&self.lake, damage, extent, query.as_ref(), &self.stores).await?;
        for file in damage.files.iter().filter(|_| !is_recoverable) {
            self.note_loss(name, &file.path).await?;
        }
        Ok(())
    }

    /// The note has no place in the log, so the file's name is what keeps it from landing twice.
    async fn note_loss(&self, name: &TableName, file: &str) -> LakeResult<()> {
        DeadLetterWriter::new(&self.lake, &self.stores, name, file).commit(vec![Reject::lost_file(file)]).await
    }

    /// Whether the log surely has all of these records. While the table does not load, only its start can be checked.
    async fn log_holds(&self, extent: &MissingRecords, flow: &Flow) -> LakeResult<bool> {
        let (log, topic) = (&*self.stores.log, self.stores.log.describe(flow.topic).await?);
        let starts = earliest_starts(&self.stores, flow.topic, &topic).await?;
        if extent.ranges.iter().any(|(partition, range)| starts.get(partition).is_none_or(|&it| range.start < it)) {
            return Ok(false);
        }
        let table = match FlowTable::open(&self.lake, &flow.name).await {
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
    for finding in findings {
        finding.note = Some("whichever of its rows could not be made again are lost".into());
    }
    Ok(())
}
