//! SQL for remote analysts.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql_wire::{Login, WireColumn, WireDescription};
use crate::accounts::TableAccess;

pub const MAX_QUERY_BYTES: usize = 256 << 10;
/// As many as PostgreSQL's protocol can bind.
pub const MAX_PARAMETERS: usize = 65_535;

/// Only reads, and only the lake's tables. A query runs apart from the caller's threads and memory, within the `sql`
/// settings, and stops when its future is dropped.
#[async_trait]
pub trait QueryService: Send + Sync {
    /// The whole result or an error, never a part of it.
    async fn query(&self, query: Query, format: Format) -> Result<Bytes, QueryError>;

    /// The first `rows` rows of the result, to show on a page.
    async fn preview(&self, query: Query, rows: usize) -> Result<Preview, QueryError>;

    /// The whole result in PostgreSQL's encoding. `binary` says which columns are binary: none, all, or each by itself.
    async fn wire_result(&self, query: Query, binary: Vec<bool>) -> Result<WireResult, QueryError>;

    /// Plans a query whose parameters have no values yet.
    async fn describe(&self, query: Query) -> Result<WireDescription, QueryError>;

    /// Tables and views, in order of name.
    async fn tables(&self, access: &TableAccess) -> Result<Vec<Table>, QueryError>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub sql: String,
    /// Reads each table as of this time; by default, its newest version.
    pub as_of: Option<Timestamp>,
    pub tables: TableAccess,
    /// By the name or number after the `$`.
    pub parameters: BTreeMap<String, Parameter>,
    /// With one, even an empty one, the query gives the same rows whenever it is given the pin that it ends with.
    pub pin: Option<Pin>,
    /// With one, the query also sees PostgreSQL's catalog.
    pub login: Option<Login>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parameter {
    /// One JSON value, as it was written.
    Json(String),
    /// As PostgreSQL's protocol binds it. The type 0 leaves it to the query.
    Wire { type_oid: u32, is_binary: bool, value: Option<Bytes> },
}

/// What an earlier query read, so that another reads the same. A table that it does not name is read as it is now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// The value of `now()`.
    pub now: Option<Timestamp>,
    /// Each table's id, which a table that is made again does not keep, and its version.
    pub versions: BTreeMap<String, (String, u64)>,
}

/// A result in PostgreSQL's protocol.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireResult {
    pub columns: Vec<WireColumn>,
    pub pin: Pin,
    /// `DataRow` messages, one after another.
    #[serde(skip)]
    pub rows: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// An array of objects, with their nulls.
    Json,
    /// With a header. Text that a spreadsheet would run as a formula has a `'` put before it.
    Csv,
    /// Arrow's IPC streaming format.
    Arrow,
    Parquet,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv",
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    pub columns: Vec<Column>,
    /// Each value as text, in the order of `columns`; `None` is null.
    pub rows: Vec<Vec<Option<String>>>,
    /// The result has further rows.
    pub more: bool,
    pub pin: Pin,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// As SQL spells it: `TEXT`, `BIGINT`, `TIMESTAMP`.
    pub sql_type: String,
    pub is_number: bool,
}

/// A query's errors, by what the analyst should do. Each message is for the analyst, and names the cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum QueryError {
    /// Fix the query.
    #[error("{0}")]
    Invalid(String),
    /// Ask the operator for the table.
    #[error("{0}")]
    Forbidden(String),
    /// Ask for less: the text names the limit and its setting.
    #[error("{0}")]
    OverLimit(String),
    /// Try again in a moment.
    #[error("too many queries are running or waiting on this node: see `sql.concurrency` and `sql.queue`")]
    Busy,
    /// Try again later: the lake cannot be reached.
    #[error("{0}")]
    Unavailable(String),
    /// Tell the operator: the lake's store refuses access. The text may name hosts, so only the operator may see it.
    #[error("{0}")]
    Refused(String),
    /// Tell the operator: a table needs repair.
    #[error("{0}")]
    Damaged(String),
}
