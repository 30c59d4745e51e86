//! Pausing, resuming, retuning, failing and removing one flow, and dropping a table that no flow needs.

use spillway_analytics::lake::drop_table;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::transform::FlowQuery;
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::stores::log::{Offsets, TopicState};

use super::catalog::{Catalog, Control, Flow, State};
use super::commit::Committer;
use crate::Pipeline;

impl Pipeline {
    pub async fn pause_flow(&self, name: &TableName) -> LakeResult<()> {
        self.control(name, |control| {
            control.state = State::Paused;
            Ok(())
        })
        .await
    }

    /// Also gives a failed flow another try.
    pub async fn resume_flow(&self, name: &TableName) -> LakeResult<()> {
        self.control(name, |control| {
            control.state = State::Running;
            Ok(())
        })
        .await
    }

    /// Sets all of `values`, or none.
    pub async fn tune_flow(&self, name: &TableName, values: &[(String, String)]) -> LakeResult<()> {
        self.control(name, |control| {
            Ok(values.iter().try_for_each(|(key, value)| control.overrides.set(key, value))?)
        })
        .await
    }

    /// Its table stays, and a flow of the same name would go on from where this one stopped.
    pub async fn remove_flow(&self, name: &TableName) -> LakeResult<()> {
        Catalog::update(&self.stores, |catalog| {
            if catalog.flow(name)?.name.is_built_in() {
                return Err(LakeError::invalid(format!("`{name}` is built in: it can be paused, but not removed")));
            }
            catalog.definitions.remove(name);
            let control = catalog.touch(name);
            (control.state, control.overrides) = Default::default();
            Ok(())
        })
        .await
    }

    /// For an import, or the table of a flow that is removed.
    pub async fn drop_table(&self, name: &TableName) -> LakeResult<()> {
        for flow in Catalog::load(&self.stores).await?.flows().filter(|flow| !flow.name.is_built_in()) {
            let joins_it = FlowQuery::lookups_of(&flow.query, &flow.parameters).is_ok_and(|it| it.contains(name));
            if flow.name == *name || joins_it {
                let (user, verb) = (&flow.name, if joins_it { "joins" } else { "writes" });
                return Err(LakeError::invalid(format!(
                    "the flow `{user}` {verb} `{name}`: first remove it, with `spillway flow rm {user}`"
                )));
            }
        }
        drop_table(&self.lake, name).await
    }

    /// Has each flow's table note which of its columns copy a name, as one that has not run since an upgrade has yet to.
    pub(crate) async fn record_flows_columns(&self) -> LakeResult<()> {
        let flows: Vec<_> = Catalog::load(&self.stores).await?.flows().filter(|it| !it.name.is_built_in()).collect();
        for flow in flows {
            match flow.open(self).await {
                Ok(_) | Err(LakeError::Invalid(_) | LakeError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Stops a flow on every worker, unless it has been changed since the revision that failed.
    pub(super) async fn fail_flow(&self, failed: &Flow, cause: &str) -> LakeResult<()> {
        Catalog::update(&self.stores, |catalog| {
            if catalog.revision_of(&failed.name) == failed.revision {
                catalog.touch(&failed.name).state = State::Failed { cause: cause.to_owned() };
            }
            Ok(())
        })
        .await
    }

    /// Fails a flow that is too far behind, and moves it on to `starts` with a note of the range that it misses.
    pub(crate) async fn fail_and_skip(&self, name: &TableName, topic: &TopicState, starts: &Offsets) -> LakeResult<()> {
        let cause = format!(
            "it was more than the {} of `log.max_unread` behind, and has lost the records that `rejected` notes: resume it",
            self.settings.log.max_unread
        );
        tracing::error!(flow = name.as_str(), "failed: {cause}");
        self.control(name, |control| {
            control.state = State::Failed { cause: cause.clone() };
            Ok(())
        })
        .await?;
        let flow = Catalog::load(&self.stores).await?.flow(name)?;
        let Some(table) = FlowTable::open(&self.lake, name).await? else { return Ok(()) };
        let mut trimmed = topic.clone();
        trimmed.held.iter_mut().for_each(|(partition, held)| held.start = starts[partition]);
        let partitions: Vec<_> = starts.keys().copied().collect();
        Committer::resume(self, &flow, table, &trimmed, &partitions).await.map(drop)
    }

    async fn control(&self, name: &TableName, change: impl Fn(&mut Control) -> LakeResult<()>) -> LakeResult<()> {
        Catalog::update(&self.stores, |catalog| catalog.flow(name).and_then(|_| change(catalog.touch(name)))).await
    }
}
