//! Read-only SQL on the lake's tables: `statement` checks a query, `parameters` binds it, `catalog` finds its tables,
//! `postgres` plans it, and `result_formats` or `wire` writes its results. A remote analyst's query runs in
//! `analyst_process`, within limits. `pg_catalog` is what PostgreSQL's clients expect to find.

pub mod analyst_process;
mod catalog;
pub(crate) mod child_process;
mod count_distinct;
mod failure;
mod joins;
mod memory_pool;
mod merge_join;
mod parameters;
mod pg_catalog;
pub(crate) mod postgres;
mod query;
mod result_columns;
mod result_formats;
pub(crate) mod session;
mod statement;
mod threads;
mod types;
mod unique_events;
mod upkeep_session;
mod view_check;
mod views;
mod wire;

pub use self::joins::JoinMethod;
pub use self::query::{Results, check_as_of, diagnose, query, query_within, run_analyst_query};
pub use self::result_formats::{Format, OutputError, read_arrow, write_results};
pub use self::session::QueryResources;
pub use self::statement::{is_blank, take_statement};
pub use self::threads::QueryThreads;
pub(crate) use self::types::{describe, sql_type};
pub(crate) use self::upkeep_session::UpkeepSession;
pub use self::view_check::check_view;
