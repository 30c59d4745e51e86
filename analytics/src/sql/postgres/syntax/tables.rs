//! What follows `FROM`.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Ident, SetExpr, TableAlias, TableFactor, TableSample, TableSampleKind, TableSampleUnit,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::nodes::{table_name, template};
use super::using;

pub(super) fn rewrite(table: &mut TableFactor, subqueries: &mut usize) -> Result<()> {
    match table {
        TableFactor::Table { with_ordinality: true, .. } | TableFactor::Function { with_ordinality: true, .. } => {
            return plan_err!("WITH ORDINALITY is not supported: select row_number() OVER (…)");
        }
        TableFactor::Table { version, partitions, with_hints, .. }
            if version.is_some() || !partitions.is_empty() || !with_hints.is_empty() =>
        {
            return plan_err!("a table takes no version, partition or hint here: use --as-of, or WHERE");
        }
        TableFactor::NestedJoin { table_with_joins, .. } if using::needs_merging(table_with_joins, true) => {
            return plan_err!("an outer join in parentheses cannot have USING or NATURAL: write ON");
        }
        // DataFusion takes two adjacent projections that read alike for one, so that `SELECT n + 1 AS n FROM (SELECT
        // n + 1 AS n …)` adds 1. A name on each subquery keeps them apart.
        TableFactor::Derived { alias: alias @ None, .. } => {
            *subqueries += 1;
            *alias = Some(named(Ident::new(format!("subquery_{subqueries}"))));
        }
        _ => {}
    }
    if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = table
        && let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
            sample.take()
    {
        *table = sampled(table.clone(), *sample)?;
    }
    Ok(())
}

/// `TABLESAMPLE` takes each row by itself, with the given chance, whichever method is named.
fn sampled(table: TableFactor, sample: TableSample) -> Result<TableFactor> {
    let (TableSample { quantity: Some(share), seed: None, bucket: None, offset: None, .. }, Some(name)) =
        (sample, table_name(&table))
    else {
        return plan_err!(
            "write a sample as TABLESAMPLE BERNOULLI (percent), or a repeatable one as WHERE md5(id) < '1'"
        );
    };
    if share.unit == Some(TableSampleUnit::Rows) {
        return plan_err!("TABLESAMPLE takes a percentage: for a number of rows, write ORDER BY random() LIMIT n");
    }
    let mut subquery = Parser::new(&PostgreSqlDialect {}).try_with_sql("SELECT * FROM t")?.parse_query()?;
    if let SetExpr::Select(select) = &mut *subquery.body {
        select.from[0].relation = table;
        select.selection = Some(template("random() * 100 < $1", [&share.value]));
    }
    Ok(TableFactor::Derived { lateral: false, subquery, alias: Some(named(name)), sample: None })
}

fn named(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}
