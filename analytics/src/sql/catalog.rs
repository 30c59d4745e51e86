//! Shows DataFusion the lake's tables and its view, loading only those that a query names.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use deltalake::DeltaTable;
use jiff::Timestamp;
use spillway_domain::accounts::TableAccess;
use spillway_domain::services::sql::{QueryError, Table};

use super::describe;
use super::unique_events::UniqueEvents;
use crate::delta::{history_start, of_table, version_at};
use crate::{Lake, LakeError, LakeResult, TableName};

const EVENTS: &str = "events";
const UNIQUE_EVENTS: &str = "unique_events";

pub(super) struct Catalog {
    lake: Lake,
    names: Vec<TableName>,
    as_of: Option<Timestamp>,
    is_restricted: bool,
}

impl Catalog {
    pub async fn list(lake: &Lake, as_of: Option<Timestamp>, access: &TableAccess) -> LakeResult<Self> {
        let mut names = lake.table_names().await?;
        names.push(TableName::built_in(UNIQUE_EVENTS));
        names.retain(|name| access.allows(name.as_str()) || (name.as_str() == UNIQUE_EVENTS && access.allows(EVENTS)));
        names.sort();
        Ok(Self { lake: lake.clone(), names, as_of, is_restricted: *access != TableAccess::All })
    }

    pub fn register(self, context: &SessionContext) -> LakeResult<Arc<Self>> {
        let tables = Arc::new(self);
        let catalog = context.catalog("datafusion").expect("every session has the default catalog");
        catalog.register_schema("public", tables.clone())?;
        Ok(tables)
    }

    pub async fn with_columns(&self) -> LakeResult<Vec<Table>> {
        let mut tables = Vec::new();
        for name in &self.names {
            let columns = match self.load(name).await {
                Ok(Some(table)) => describe(&*of_table(&table)?),
                Ok(None) => continue,
                // A damaged table lists no columns. Querying it reports the damage.
                Err(LakeError::Damaged(_)) => Vec::new(),
                Err(error) => return Err(error),
            };
            tables.push(Table { name: name.to_string(), columns });
        }
        Ok(tables)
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
                let allowed = if self.names.is_empty() { "none".into() } else { self.table_names().join(", ") };
                let cause = format!("`{name}` is not among the tables that you may read: {allowed}");
                return DataFusionError::External(QueryError::Forbidden(cause).into());
            }
            (Some(name), _) => format!("there is no table `{name}`: the lake has {}", self.table_names().join(", ")),
        })
    }

    fn find(&self, name: &str) -> Option<&TableName> {
        self.names.iter().find(|known| known.as_str() == name)
    }

    /// For the view, loads its underlying table.
    async fn load(&self, name: &TableName) -> LakeResult<Option<DeltaTable>> {
        let stored = if name.as_str() == UNIQUE_EVENTS { &TableName::built_in(EVENTS) } else { name };
        match (self.lake.load_complete(stored).await?, self.as_of) {
            (Some(mut table), Some(time)) => {
                let Some(version) = version_at(&table, time).await? else { return Ok(None) };
                if version < history_start(&table)? {
                    return Ok(None);
                }
                table.load_version(version).await?;
                Ok(Some(table))
            }
            (newest, _) => Ok(newest),
        }
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        self.names.iter().map(TableName::to_string).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Reports a damaged table as an ordinary one, so that it does not keep the others from being listed.
    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        match self.table(name).await {
            Err(DataFusionError::External(cause)) if matches!(cause.downcast_ref(), Some(LakeError::Damaged(_))) => {
                Ok(Some(TableType::Base))
            }
            table => Ok(table?.map(|table| table.table_type())),
        }
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(name) = self.find(name) else { return Ok(None) };
        let loaded = self.load(name).await.map_err(|error| DataFusionError::External(error.into()))?;
        let Some(table) = loaded else { return Ok(None) };
        let rows = table.table_provider().await?;
        Ok(Some(if name.as_str() == UNIQUE_EVENTS { Arc::new(UniqueEvents(rows)) } else { rows }))
    }
}
