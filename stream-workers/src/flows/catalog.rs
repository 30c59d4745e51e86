//! Every flow and context of an install: one document in the index, so that a change lands whole or not at all.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_analytics::forget::Mask;
use spillway_analytics::sink::FlowTable;
use spillway_analytics::transform::{FlowQuery, Parameters};
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::stores::documents::Document;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores, time};

use super::contexts::Contexts;
use super::tuning::Overrides;
use crate::Pipeline;

const DOCUMENT: Document<Catalog> = Document::new(Collection::System, "flows");

/// Each writes the table that is named after its topic. They are not stored, so a release can add columns to them.
const BUILT_IN: [(Topic, &str); 3] = [
    (Topic::Events, "SELECT * FROM events"),
    (Topic::Logs, "SELECT * FROM logs"),
    (
        Topic::Pastes,
        "SELECT paste_id, CASE WHEN visibility = 'public' AND NOT burn THEN key END AS key, owner, size, syntax, \
         visibility, burn, created_at, expires_at, date FROM pastes",
    ),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Rises with every change.
    pub(super) revision: u64,
    pub(super) contexts: Contexts,
    /// Users' flows.
    pub(super) definitions: BTreeMap<TableName, Definition>,
    /// What operators and workers have done to flows, the built-in ones included.
    controls: BTreeMap<TableName, Control>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    pub topic: Topic,
    pub query: String,
    pub context: Option<String>,
    /// Its context's values, with inheritance worked out.
    pub parameters: Parameters,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Control {
    /// The catalog's revision when this flow last changed.
    revision: u64,
    #[serde(default)]
    changed_at: Option<Timestamp>,
    pub state: State,
    pub overrides: Overrides,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    Paused,
    Failed {
        cause: String,
    },
}

impl State {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Failed { .. } => "failed",
        }
    }
}

/// One flow, as of one revision.
#[derive(Debug, Clone)]
pub struct Flow {
    pub name: TableName,
    pub topic: Topic,
    pub query: String,
    pub context: Option<String>,
    pub parameters: Parameters,
    pub state: State,
    pub(super) overrides: Overrides,
    pub(super) revision: u64,
    /// How many flows share `flows.total_bytes` with it, itself included.
    pub(super) sharers: usize,
}

impl Catalog {
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        Ok(DOCUMENT.get(&*stores.index).await?.unwrap_or_default())
    }

    /// Changes the stored catalog atomically. `change` may run more than once.
    pub(super) async fn update<R>(
        stores: &Stores,
        mut change: impl FnMut(&mut Self) -> LakeResult<R>,
    ) -> LakeResult<R> {
        let next_revision = |catalog: &mut Self| {
            catalog.revision += 1;
            change(catalog)
        };
        DOCUMENT.update(&*stores.index, next_revision).await
    }

    /// The built-in flows, then the others by name.
    pub fn flows(&self) -> impl Iterator<Item = Flow> {
        let built_in = BUILT_IN.into_iter().map(|(topic, query)| {
            let definition = Definition { topic, query: query.into(), context: None, parameters: Parameters::new() };
            (TableName::built_in(topic.name()), definition)
        });
        built_in.chain(self.definitions.clone()).map(|(name, Definition { topic, query, context, parameters })| {
            let sharers = self.definitions.len();
            let Control { revision, state, overrides, .. } = self.controls.get(&name).cloned().unwrap_or_default();
            Flow { name, topic, query, context, parameters, state, overrides, revision, sharers }
        })
    }

    pub(super) fn flow(&self, name: &TableName) -> LakeResult<Flow> {
        let found = self.flows().find(|flow| flow.name == *name);
        found.ok_or_else(|| LakeError::invalid(format!("there is no flow `{name}`: `spillway flow list` shows them")))
    }

    /// Also rises when the flow is removed.
    pub(super) fn revision_of(&self, name: &TableName) -> u64 {
        self.controls.get(name).map_or(0, |control| control.revision)
    }

    /// When it was last applied, resumed or otherwise changed.
    pub(crate) fn changed_at(&self, name: &TableName) -> Option<Timestamp> {
        self.controls.get(name)?.changed_at
    }

    /// Marks a flow as changed, which makes every worker start it afresh.
    pub(super) fn touch(&mut self, name: &TableName) -> &mut Control {
        let control = self.controls.entry(name.clone()).or_default();
        (control.revision, control.changed_at) = (self.revision, Some(time::now()));
        control
    }
}

impl Pipeline {
    pub(super) async fn plan_query(&self, sql: &str, parameters: &Parameters) -> LakeResult<FlowQuery> {
        match &self.runners {
            Some(runners) => FlowQuery::plan(&self.lake, sql, parameters, runners).await,
            None => FlowQuery::plan_trusted(&self.lake, sql, parameters, self.settings.flows.lookup_bytes).await,
        }
    }
}

impl Flow {
    /// Its query, and its table with every column of that query.
    pub(super) async fn open(&self, pipeline: &Pipeline) -> LakeResult<(FlowQuery, FlowTable)> {
        let Pipeline { stores, lake, .. } = pipeline;
        let query = self.plan(pipeline).await?;
        let mut table = FlowTable::open_or_create(lake, &self.name, &query, None).await?;
        table.widen(&query).await?;
        Ok((query.writing_to(table.schema()?).masked_by(Mask::load(stores).await?), table))
    }

    pub(crate) async fn plan(&self, pipeline: &Pipeline) -> LakeResult<FlowQuery> {
        match self.name.is_built_in() {
            true => self.plan_built_in().await,
            false => pipeline.plan_query(&self.query, &self.parameters).await,
        }
    }

    pub(super) async fn plan_built_in(&self) -> LakeResult<FlowQuery> {
        FlowQuery::plan_built_in(self.topic, &self.query).await
    }
}
