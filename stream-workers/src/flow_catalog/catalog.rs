//! Every flow, source and context of an install: one document in the index, so that a change lands whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_analytics::source::{Field, Source};
use spillway_analytics::transform::Parameters;
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::settings::Settings;
use spillway_domain::stores::documents::Document;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores, time};

use super::contexts::Contexts;
use super::tuning::{Overrides, Tuning};

const DOCUMENT: Document<Catalog> = Document::new(Collection::System, "flows");

/// Each built-in flow writes the table named after its topic. They are not stored, so a release can add columns.
const BUILT_IN: [(Topic, &str); 3] =
    [(Topic::Events, "SELECT * FROM events"), (Topic::Logs, "SELECT * FROM logs"), (Topic::Pastes, PASTES_QUERY)];
const PASTES_QUERY: &str = "SELECT paste_id, CASE WHEN visibility = 'public' AND NOT burn THEN key END AS key, owner, \
    coalesce(files_size, size) AS size, syntax, visibility, burn, created_at, expires_at, date \
    FROM pastes WHERE revision_of IS NULL";

pub type Sources = BTreeMap<TableName, Arc<Source>>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Rises with every change.
    pub(crate) revision: u64,
    pub(crate) contexts: Contexts,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sources: Sources,
    /// Users' flows.
    pub(crate) definitions: BTreeMap<TableName, Definition>,
    /// The state that operators and workers have set for each flow, including the built-in flows.
    controls: BTreeMap<TableName, FlowStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub topic: Topic,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<TableName>,
    pub query: String,
    pub context: Option<String>,
    /// The values of the flow's context, with inheritance worked out.
    pub parameters: Parameters,
    /// False if release `ac89db0` stored it, and it has not been applied since.
    #[serde(default)]
    pub sees_new_columns: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FlowStatus {
    /// The catalog's revision when this flow last changed.
    revision: u64,
    #[serde(default)]
    changed_at: Option<Timestamp>,
    pub state: FlowState,
    pub overrides: Overrides,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FlowState {
    #[default]
    Running,
    Paused,
    Failed {
        cause: String,
    },
}

impl FlowState {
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
    /// `None` for one of our own topics.
    pub source: Option<Arc<Source>>,
    pub query: String,
    pub context: Option<String>,
    pub parameters: Parameters,
    pub(crate) sees_new_columns: bool,
    pub state: FlowState,
    pub(crate) overrides: Overrides,
    pub(crate) revision: u64,
    /// How many flows share `flows.total_bytes`, this flow included.
    pub(crate) sharers: usize,
}

impl Catalog {
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        Ok(DOCUMENT.get(&*stores.index).await?.unwrap_or_default())
    }

    /// Changes the stored catalog atomically. `change` may run more than once.
    pub async fn update(stores: &Stores, mut change: impl FnMut(&mut Self) -> LakeResult<()>) -> LakeResult<()> {
        let next_revision = |catalog: &mut Self| {
            catalog.revision += 1;
            change(catalog)
        };
        DOCUMENT.update(&*stores.index, next_revision).await
    }

    /// Changes one flow, which must exist.
    pub(crate) async fn set_state(stores: &Stores, name: &TableName, state: FlowState) -> LakeResult<()> {
        Self::update(stores, |catalog| catalog.flow(name).map(|_| catalog.touch(name).state = state.clone())).await
    }

    /// Gives a flow's source columns for these fields. Its other flows go on until they meet one of the fields too.
    pub(crate) async fn add_columns(stores: &Stores, flow: &Flow, fields: &[Field]) -> LakeResult<()> {
        let add = |catalog: &mut Self| {
            let stored = flow.source.as_ref().and_then(|source| catalog.sources.get_mut(&source.name));
            if let Some(source) = stored.filter(|source| source.topic == flow.topic) {
                Arc::make_mut(source).add_columns(fields.iter().cloned());
            }
            Ok(())
        };
        Self::update(stores, add).await
    }

    /// Our own topics, and those that flows read.
    pub(crate) fn topics(&self) -> BTreeSet<Topic> {
        self.flows().map(|flow| flow.topic).collect()
    }

    /// The built-in flows, then the others by name.
    pub fn flows(&self) -> impl Iterator<Item = Flow> {
        let built_in = BUILT_IN.into_iter().map(|(topic, query)| {
            let (source, context, parameters) = Default::default();
            let definition =
                Definition { topic, source, query: query.into(), context, parameters, sees_new_columns: true };
            (TableName::built_in(topic.name()), definition)
        });
        built_in.chain(self.definitions.clone()).map(
            |(name, Definition { topic, source, query, context, parameters, sees_new_columns })| {
                let (source, sharers) =
                    (source.and_then(|name| self.sources.get(&name).cloned()), self.definitions.len());
                let FlowStatus { revision, state, overrides, .. } =
                    self.controls.get(&name).cloned().unwrap_or_default();
                Flow {
                    name,
                    topic,
                    source,
                    query,
                    context,
                    parameters,
                    sees_new_columns,
                    state,
                    overrides,
                    revision,
                    sharers,
                }
            },
        )
    }

    pub(crate) fn flow(&self, name: &TableName) -> LakeResult<Flow> {
        let found = self.flows().find(|flow| flow.name == *name);
        found.ok_or_else(|| LakeError::invalid(format!("there is no flow `{name}`: `spillway flow list` shows them")))
    }

    /// A flow's revision, which also rises when the flow is removed.
    pub(crate) fn revision_of(&self, name: &TableName) -> u64 {
        self.controls.get(name).map_or(0, |control| control.revision)
    }

    /// When the flow was last applied, resumed or otherwise changed.
    pub(crate) fn changed_at(&self, name: &TableName) -> Option<Timestamp> {
        self.controls.get(name)?.changed_at
    }

    /// Marks a flow as changed, which makes every worker start it afresh.
    pub(crate) fn touch(&mut self, name: &TableName) -> &mut FlowStatus {
        let control = self.controls.entry(name.clone()).or_default();
        (control.revision, control.changed_at) = (self.revision, Some(time::now()));
        control
    }
}

impl Flow {
    pub fn tuning(&self, settings: &Settings) -> Tuning {
        self.tuning_among(self.sharers, settings)
    }

    pub(crate) fn tuning_among(&self, sharers: usize, settings: &Settings) -> Tuning {
        let share = if self.name.is_built_in() {
            u64::MAX
        } else {
            settings.flows.total_bytes.as_u64() / sharers.max(1) as u64
        };
        self.overrides.tuning(share, settings)
    }
}
