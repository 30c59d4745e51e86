//! How a flow's table may change with its query: it keeps its topic and its columns, and can gain more columns.

use arrow::datatypes::Schema;
use deltalake::DeltaTable;
use spillway_domain::stores::log::Topic;

use crate::delta::{CommitRetry, DATE, LoadedTable, of_table, single_attempt, to_delta, topic_of};
use crate::sql::sql_type;
use crate::transform::FlowQuery;
use crate::{Lake, LakeError, LakeResult, TableName};

/// Refuses a query that does anything to its table's shape but add columns.
pub async fn check_schema_change(lake: &Lake, name: &TableName, query: &FlowQuery) -> LakeResult<()> {
    let Some(table) = lake.load(name).await? else { return Ok(()) };
    check_topic(&table, name, query.topic())?;
    let stored = of_table(&table)?;
    let refuse = |change: String| {
        Err(LakeError::invalid(format!(
            "{change}; a changed query may only add columns, so use a new flow's name, after `spillway flow rm {name}` if its source has changed"
        )))
    };
    for old in stored.fields() {
        match query.schema().field_with_name(old.name()) {
            Err(_) => return refuse(format!("its table has the column `{}`, which the query drops", old.name())),
            Ok(new) if new.data_type() != old.data_type() => {
                let (column, from, to) = (old.name(), sql_type(old.data_type()), sql_type(new.data_type()));
                return refuse(format!("the column `{column}` would change from {from} to {to}"));
            }
            Ok(_) => {}
        }
    }
    if stored.column_with_name(DATE).is_none() && !query.partition_by().is_empty() {
        return refuse(format!("adding `{DATE}` would partition a table that is not partitioned"));
    }
    Ok(())
}

pub(super) async fn widen(loaded: &mut LoadedTable, query: &FlowQuery) -> LakeResult<()> {
    add_columns(loaded, query).await?;
    let mut retry = CommitRetry::new();
    while let Some(properties) = query.aliases.missing_from(&loaded.table)? {
        let change = loaded.table.clone().set_tbl_properties().with_properties(properties);
        retry.settle(change.with_raise_if_not_exists(false).with_commit_properties(single_attempt()).await).await?;
        loaded.refresh().await?;
    }
    Ok(())
}

async fn add_columns(loaded: &mut LoadedTable, query: &FlowQuery) -> LakeResult<()> {
    let mut retry = CommitRetry::new();
    loop {
        let stored = of_table(&loaded.table)?;
        let is_new = |name: &str| stored.column_with_name(name).is_none();
        let added: Vec<_> = query.schema().fields().iter().filter(|field| is_new(field.name())).cloned().collect();
        if added.is_empty() {
            return Ok(());
        }
        let widening = loaded.table.clone().add_columns().with_fields(to_delta(&Schema::new(added))?);
        retry.settle(widening.with_commit_properties(single_attempt()).await).await?;
        loaded.refresh().await?;
    }
}

pub(super) fn check_topic(table: &DeltaTable, name: &TableName, topic: Topic) -> LakeResult<()> {
    match topic_of(table)? {
        Some(stored) if stored == topic.to_string() => Ok(()),
        Some(stored) => Err(LakeError::invalid(format!("the table `{name}` is fed by `{stored}`, not by `{topic}`"))),
        None => Err(LakeError::invalid(format!("`{name}` is an imported table: give the flow another name"))),
    }
}
