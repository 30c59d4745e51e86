//! Pausing, resuming, retuning and removing one flow, and dropping a table that no flow needs.

use spillway_analytics::lake::drop_table;
use spillway_analytics::transform::tables_of;
use spillway_analytics::{Lake, LakeError, LakeResult, TableName};
use spillway_domain::Stores;
use spillway_domain::views::Views;

use crate::flow_catalog::{Catalog, FlowState};

pub struct FlowManager<'a>(pub &'a Stores);

impl FlowManager<'_> {
    pub async fn pause(&self, name: &TableName) -> LakeResult<()> {
        Catalog::set_state(self.0, name, FlowState::Paused).await
    }

    /// Also gives a failed flow another try.
    pub async fn resume(&self, name: &TableName) -> LakeResult<()> {
        Catalog::set_state(self.0, name, FlowState::Running).await
    }

    /// Sets all of `values`, or none.
    pub async fn tune(&self, name: &TableName, values: &[(String, String)]) -> LakeResult<()> {
        let set = |catalog: &mut Catalog| {
            let control = catalog.flow(name).map(|_| catalog.touch(name))?;
            Ok(values.iter().try_for_each(|(key, value)| control.overrides.set(key, value))?)
        };
        Catalog::update(self.0, set).await
    }

    /// The flow's table stays, and a new flow of the same name would resume from the table's offsets.
    pub async fn remove(&self, name: &TableName) -> LakeResult<()> {
        Catalog::update(self.0, |catalog| {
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

    /// Drops an imported table, or the table of a removed flow.
    pub async fn drop_table(&self, lake: &Lake, name: &TableName) -> LakeResult<()> {
        for flow in Catalog::load(self.0).await?.flows().filter(|flow| !flow.name.is_built_in()) {
            let names_it = tables_of(&flow.query, &flow.parameters).is_ok_and(|it| it.contains(name));
            let joins_it = names_it && !name.is_built_in() && flow.source.is_none_or(|source| source.name != *name);
            if flow.name == *name || joins_it {
                let (user, verb) = (&flow.name, if joins_it { "joins" } else { "writes" });
                return Err(LakeError::invalid(format!(
                    "the flow `{user}` {verb} `{name}`: first remove it, with `spillway flow rm {user}`"
                )));
            }
        }
        Views::load(&*self.0.index).await?.check_unread(name.as_str())?;
        drop_table(lake, name).await
    }
}
