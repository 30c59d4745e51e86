//! Read-only SQL on the lake's tables.

mod catalog;
mod desk;
mod format;
pub(crate) mod session;

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SQLOptions;

use self::catalog::Tables;
pub use self::format::{Format, write_results};
use crate::{Lake, LakeResult};

impl Lake {
    pub async fn query(&self, sql: &str) -> LakeResult<SendableRecordBatchStream> {
        let context = self.session().await?;
        let catalog = context.catalog("datafusion").expect("every session has the default catalog");
        catalog.register_schema("public", Arc::new(Tables::list(self).await?))?;
        // Otherwise `CREATE EXTERNAL TABLE` would read any file, and `COPY` write one.
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        Ok(context.sql_with_options(sql, read_only).await?.execute_stream().await?)
    }
}
