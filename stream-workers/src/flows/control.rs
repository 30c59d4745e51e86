//! Pausing, resuming, retuning, replaying and removing one flow.

use spillway_analytics::{LakeError, LakeResult, TableName};

use super::catalog::{Catalog, Control, Flow, State};
use crate::{Pipeline, sweeper};

impl Pipeline {
    pub async fn pause_flow(&self, name: &TableName) -> LakeResult<()> {
        self.control(name, |_, control| {
            control.state = State::Paused;
            Ok(())
        })
        .await
    }

    /// Also gives a failed flow another try.
    pub async fn resume_flow(&self, name: &TableName) -> LakeResult<()> {
        self.control(name, |_, control| {
            control.state = State::Running;
            Ok(())
        })
        .await
    }

    /// Sets all of `values`, or none.
    pub async fn tune_flow(&self, name: &TableName, values: &[(String, String)]) -> LakeResult<()> {
        self.control(name, |_, control| {
            Ok(values.iter().try_for_each(|(key, value)| control.overrides.set(key, value))?)
        })
        .await
    }

    /// Its table stays, and a flow of the same name would go on from where this one stopped.
    pub async fn remove_flow(&self, name: &TableName) -> LakeResult<()> {
        Catalog::update(&self.stores, |catalog| {
            if catalog.flow(name)?.name.is_built_in() {
                return Err(LakeError::Invalid(format!("`{name}` is built in: it can be paused, but not removed")));
            }
            catalog.definitions.remove(name);
            let control = catalog.touch(name);
            (control.state, control.overrides) = Default::default();
            Ok(())
        })
        .await
    }

    /// Deletes the rows for all that the log still holds, and has the workers make them anew.
    pub async fn replay_flow(&self, name: &TableName) -> LakeResult<()> {
        // Paused meanwhile, so that a long delete does not lose every race with the flow's own commits.
        let hold = |flow: Flow, control: &mut Control| match flow.state {
            State::Running => {
                control.state = State::Paused;
                Ok(flow)
            }
            state => Err(LakeError::Invalid(format!(
                "`{name}` is {}, so a replay would delete its rows and not make them again: resume it first",
                state.name()
            ))),
        };
        let flow = self.control(name, hold).await?;
        let rewound = sweeper::holding_start(self, flow.topic, self.rewind(&flow)).await;
        self.resume_flow(name).await.and(rewound)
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

    async fn rewind(&self, flow: &Flow) -> LakeResult<()> {
        // Planned first: no row is deleted for a query that can no longer run.
        let mut table = self.lake.flow_table(&flow.name, &flow.plan(self).await?, None).await?;
        let topic = self.stores.log.describe(flow.topic).await?;
        let starts = topic.held.iter().map(|(&partition, held)| (partition, held.start)).collect();
        table.rewind(&topic.incarnation, &starts).await
    }

    async fn control<R>(
        &self,
        name: &TableName,
        change: impl Fn(Flow, &mut Control) -> LakeResult<R>,
    ) -> LakeResult<R> {
        Catalog::update(&self.stores, |catalog| change(catalog.flow(name)?, catalog.touch(name))).await
    }
}
