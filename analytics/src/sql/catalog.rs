//! Shows DataFusion the tables and views that a reader may see, loading only those that a query names.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use deltalake::DeltaTable;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use spillway_domain::services::sql::{Pin, Query, QueryError};
use spillway_domain::views::Views;

use super::unique_events::UniqueEvents;
use super::views;
use crate::delta::{history_start, of_table, version_at};
use crate::{Lake, LakeError, LakeResult, TableName};

const EVENTS: &str = "events";
const UNIQUE_EVENTS: &str = "unique_events";

pub(super) struct Catalog {
    lake: Lake,
    entries: BTreeMap<String, Entry>,
    as_of: Option<Timestamp>,
    is_restricted: bool,
    /// Each table is pinned as it is first loaded, so a query that names it twice sees one version.
    pub pin: Mutex<Pin>,
    /// The session in which views are planned. It holds this catalog.
    session: Weak<RwLock<SessionState>>,
}

enum Entry {
    Table(TableName),
    UniqueEvents,
    /// A saved view's query. It is planned with its reader's tables, so it gives no right to any other.
    View(String),
}

/// A table or a view, as tools list it.
pub(super) struct Relation {
    pub name: String,
    pub is_view: bool,
    pub query: Option<String>,
    /// Empty for a damaged table, or a view that no longer plans. Querying it gives the cause.
    pub schema: SchemaRef,
}

impl Catalog {
    pub async fn register(
        lake: &Lake,
        query: &Query,
        views: &Views,
        context: &SessionContext,
    ) -> LakeResult<Arc<Self>> {
        let may_read = |name: &str| query.tables.allows(name) || (name == UNIQUE_EVENTS && query.tables.allows(EVENTS));
        let tables = lake.table_names().await?.into_iter().map(|name| (name.to_string(), Entry::Table(name)));
        let tables = tables.chain([(UNIQUE_EVENTS.into(), Entry::UniqueEvents)]).filter(|(name, _)| may_read(name));
        let view = |name: &str| (name.to_owned(), Entry::View(views.saved[name].query.clone()));
        let catalog = Arc::new(Self {
            lake: lake.clone(),
            entries: tables.chain(views.readable(may_read).into_iter().map(view)).collect(),
            as_of: query.as_of,
            is_restricted: query.tables != Default::default(),
            pin: query.pin.clone().unwrap_or_default().into(),
            session: context.state_weak_ref(),
        });
        let schemas = context.catalog("datafusion").expect("every session has the default catalog");
        schemas.register_schema("public", catalog.clone())?;
        Ok(catalog)
    }

    /// In order of name.
    pub async fn relations(&self) -> LakeResult<Vec<Relation>> {
        let mut relations = Vec::new();
        for (name, entry) in &self.entries {
            let schema = match entry {
                Entry::Table(table) => self.stored_schema(table).await?,
                Entry::UniqueEvents => self.stored_schema(&TableName::built_in(EVENTS)).await?,
                Entry::View(query) => {
                    Some(views::columns(&self.state()?, query).await.unwrap_or(Schema::empty().into()))
                }
            };
            let is_view = !matches!(entry, Entry::Table(_));
            let query = if let Entry::View(query) = entry { Some(query.clone()) } else { None };
            relations.extend(schema.map(|schema| Relation { name: name.clone(), is_view, query, schema }));
        }
        Ok(relations)
    }

    async fn stored_schema(&self, name: &TableName) -> LakeResult<Option<SchemaRef>> {
        match self.load(name).await {
            Err(LakeError::Damaged(_)) => Ok(Some(Schema::empty().into())),
            loaded => loaded?.as_ref().map(of_table).transpose(),
        }
    }

    /// Puts DataFusion's complaint of a missing table in the lake's terms.
    pub fn explain(&self, error: DataFusionError) -> DataFusionError {
        let message = error.find_root().message();
        let missing = message.strip_prefix("table 'datafusion.public.").and_then(|it| it.strip_suffix("' not found"));
        DataFusionError::Plan(match (missing, self.as_of) {
            (None, _) => return error,
            (Some(name), Some(time)) if self.table_exist(name) => {
                format!("`{name}` has no version as old as {time}: it is newer, or was rewritten to forget a user")
            }
            (Some(name), _) if self.is_restricted => {
                let allowed = if self.entries.is_empty() { "none".into() } else { self.table_names().join(", ") };
                let cause = format!("`{name}` is not among the tables that you may read: {allowed}");
                return DataFusionError::External(QueryError::Forbidden(cause).into());
            }
            (Some(name), _) => format!("there is no table `{name}`: the lake has {}", self.table_names().join(", ")),
        })
    }

    pub fn state(&self) -> Result<SessionState> {
        Ok(self
            .session
            .upgrade()
            .ok_or_else(|| internal_datafusion_err!("the query's session has ended"))?
            .read()
            .clone())
    }

    async fn load(&self, name: &TableName) -> LakeResult<Option<DeltaTable>> {
        let Some(mut table) = self.lake.load_complete(name).await? else { return Ok(None) };
        let (id, newest) = (table.snapshot()?.metadata().id().to_owned(), table.snapshot()?.version());
        let pinned = self.pin.lock().versions.get(name.as_str()).cloned();
        let version = match (pinned, self.as_of) {
            (Some((pinned_id, version)), _)
                if pinned_id == id && (history_start(&table)?..=newest).contains(&version) =>
            {
                version
            }
            (Some(_), _) => {
                return Err(LakeError::invalid(format!(
                    "`{name}` has been rewritten since it was read: run the query again"
                )));
            }
            (None, Some(time)) => match version_at(&table, time).await? {
                Some(version) if version >= history_start(&table)? => version,
                _ => return Ok(None),
            },
            (None, None) => newest,
        };
        if version != newest {
            table.load_version(version).await?;
        }
        self.pin.lock().versions.insert(name.to_string(), (id, version));
        Ok(Some(table))
    }

    async fn rows_of(&self, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.load(name).await.map_err(|error| DataFusionError::External(error.into()))? {
            Some(table) => Ok(Some(table.table_provider().await?)),
            None => Ok(None),
        }
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.keys().fmt(f)
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Reports a damaged table as an ordinary one, so that it does not keep the others from being listed.
    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        if let Some(Entry::View(_)) = self.entries.get(name) {
            return Ok(Some(TableType::View));
        }
        match self.table(name).await {
            Err(DataFusionError::External(cause)) if matches!(cause.downcast_ref(), Some(LakeError::Damaged(_))) => {
                Ok(Some(TableType::Base))
            }
            table => Ok(table?.map(|table| table.table_type())),
        }
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(match self.entries.get(name) {
            Some(Entry::Table(table)) => self.rows_of(table).await?,
            Some(Entry::UniqueEvents) => {
                self.rows_of(&TableName::built_in(EVENTS)).await?.map(|rows| Arc::new(UniqueEvents(rows)) as _)
            }
            Some(Entry::View(query)) => Some(views::provider(&self.state()?, query).await?),
            None => None,
        })
    }
}
