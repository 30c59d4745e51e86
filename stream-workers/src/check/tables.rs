//! Checks one table, and builds what it has lost from whatever it was made of.

use spillway_analytics::damage::{Damage, Depth, Extent};
use spillway_analytics::flow::Reject;
use spillway_analytics::{LakeError, LakeResult, TableName};

use super::{CheckOptions, Finding};
use crate::Pipeline;
use crate::deduplication::trimming::earliest_starts;
use crate::flows::{Catalog, Flow, replay};

/// A damaged log hides damaged data, and a writer may add to either meanwhile.
const MAX_ROUNDS: usize = 4;

impl Pipeline {
    pub(super) async fn check_table(&self, name: &TableName, options: &CheckOptions) -> LakeResult<Vec<Finding>> {
        let found: Vec<String> = self.lake.examine(name, options.depth, None).await?.lines().collect();
        if found.is_empty() || !options.repair {
            return Ok(found.into_iter().map(Finding::left).collect());
        }
        let flow = Catalog::load(&self.stores).await?.flows().find(|flow| flow.name == *name);
        let (topic, pipeline, name) = (flow.as_ref().map(|flow| flow.topic), self.clone(), name.clone());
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
        depth: Depth,
        accept_loss: bool,
        findings: &mut Vec<Finding>,
    ) -> LakeResult<()> {
        let mut damage = self.lake.examine(name, depth, None).await?;
        if damage.files.is_empty() {
            findings.extend(damage.lines().map(|fault| Finding { fault, is_repaired: true, note: None }));
        }
        for _ in 0..MAX_ROUNDS {
            if damage.files.is_empty() {
                break;
            }
            self.cut_out(&damage, flow, accept_loss, findings).await?;
            damage = self.lake.examine(name, depth, None).await?;
        }
        let unbuilt = damage.unbuilt.take();
        damage.into_result()?;
        let Some(extent) = unbuilt else { return Ok(()) };
        match flow {
            Some(flow) => replay(self.clone(), flow.clone(), Some(extent)).await?,
            None if name.as_str() == "paste_stats" => self.rollup().recount().await?,
            None => {}
        }
        self.lake.finish_repair(name).await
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
            _ if !damage.holds_rows() => (Extent::default(), true),
            Some(flow) => self.extent_in_log(damage, flow).await?,
            None => (Extent::default(), name.as_str() == "paste_stats" && self.lake.can_recount(damage).await?),
        };
        let note = (!is_recoverable).then(|| "whichever of its rows could not be made again are lost".to_owned());
        findings.extend(damage.lines().take(damage.files.len()).map(|fault| Finding {
            fault,
            is_repaired: true,
            note: note.clone(),
        }));
        if !is_recoverable && !accept_loss {
            return Err(LakeError::Damaged(format!(
                "some rows of `{name}` may be past rebuilding from the log: put the broken files back from a backup, or \
                 give those rows up with `spillway check --repair --accept-loss`"
            )));
        }
        // Planned first: a flow that cannot run could not put back what is cut out.
        let query = match flow {
            Some(flow) => Some(flow.plan(self).await?),
            None => None,
        };
        self.lake.cut_out(damage, extent, query.as_ref(), &self.stores).await?;
        for file in damage.files.iter().filter(|_| !is_recoverable) {
            // It has no place in the log, so the file's name is what keeps the note from landing twice.
            self.lake.commit_rejects(&self.stores, name, &file.path, vec![Reject::lost_file(&file.path)]).await?;
        }
        Ok(())
    }

    /// With whether the log surely holds all of it.
    async fn extent_in_log(&self, damage: &Damage, flow: &Flow) -> LakeResult<(Extent, bool)> {
        let topic = self.stores.log.describe(flow.topic).await?;
        let starts = earliest_starts(&self.stores, flow.topic, &topic).await?;
        let (extent, is_sure) = self.lake.extent_of(damage, &topic).await?;
        let is_held = extent.0.iter().all(|(partition, range)| range.start >= starts[partition]);
        Ok((extent, is_sure && is_held))
    }
}
