//! Shows DataFusion the lake's tables, loading only those that a query names.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::{DataFusionError, Result};

use crate::{Lake, LakeResult, TableName};

pub(super) struct Tables {
    lake: Lake,
    names: Vec<TableName>,
}

impl Tables {
    pub async fn list(lake: &Lake) -> LakeResult<Self> {
        Ok(Self { lake: lake.clone(), names: lake.table_names().await? })
    }

    fn find(&self, name: &str) -> Option<&TableName> {
        self.names.iter().find(|known| known.as_str() == name)
    }
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}

#[async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        self.names.iter().map(TableName::to_string).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(name) = self.find(name) else { return Ok(None) };
        match self.lake.load(name).await.map_err(|error| DataFusionError::External(error.into()))? {
            Some(table) => Ok(Some(table.table_provider().await?)),
            None => Ok(None),
        }
    }
}
