//! A flow's columns that copy a user's name from another column. The table records them, since it outlives the query.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, TryCast};
use deltalake::DeltaTable;
use serde::{Deserialize, Serialize};

use super::{ANONYMOUS_ID, PRODUCER, TARGET, USER_ID, is_named};
use crate::LakeResult;

/// A table property's name is this prefix and a column's name. Its value is the column's origins, comma-separated.
const PROPERTY_PREFIX: &str = "spillway.copy_of.";
/// A marker among a column's origins: the name's case or outer spaces may have changed.
pub(super) const FOLDED: &str = "folded";
/// A marker among a column's origins: the name may be only part of the value, within a longer text or a list.
pub(super) const EMBEDDED: &str = "embedded";
/// Functions that return one of their arguments.
const CHOOSING: [&str; 4] = ["coalesce", "nvl", "ifnull", "nullif"];
const FOLDING: [&str; 6] = ["lower", "upper", "initcap", "btrim", "ltrim", "rtrim"];
/// What the names of our own casts start with.
const CAST_PREFIX: &str = "as ";

/// The source columns whose user names a column copies.
pub(super) type Origins = BTreeSet<String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aliases(BTreeMap<String, Origins>);

impl Aliases {
    pub(crate) fn of_plan(plan: &LogicalPlan, is_topic: impl Fn(&LogicalPlan) -> bool) -> Self {
        let columns = plan.schema().fields().iter().map(|field| field.name().clone()).zip(origins(plan, &is_topic));
        Self(columns.filter(|(name, origins)| origins.iter().any(|origin| origin != name)).collect())
    }

    pub(crate) fn of_table(table: &DeltaTable) -> LakeResult<Self> {
        let parse = |(name, value): (&String, &String)| {
            Some((name.strip_prefix(PROPERTY_PREFIX)?.to_owned(), value.split(',').map(str::to_owned).collect()))
        };
        Ok(Self(table.snapshot()?.metadata().configuration().iter().filter_map(parse).collect()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn and(mut self, other: &Self) -> Self {
        for (name, origins) in &other.0 {
            self.0.entry(name.clone()).or_default().extend(origins.iter().cloned());
        }
        self
    }

    /// The properties to set, if the table lacks any of these origins. Recorded origins stay, for the older rows.
    pub(crate) fn missing_from(&self, table: &DeltaTable) -> LakeResult<Option<HashMap<String, String>>> {
        let recorded = Self::of_table(table)?;
        let all = recorded.clone().and(self);
        let property = |(name, origins): (&String, &Origins)| {
            (format!("{PROPERTY_PREFIX}{name}"), Vec::from_iter(origins.iter().cloned()).join(","))
        };
        Ok((all != recorded).then(|| all.0.iter().map(property).collect()))
    }

    pub(super) fn has(&self, column: &str, origin: &str) -> bool {
        self.0.get(column).is_some_and(|origins| origins.contains(origin))
    }
}

/// The origins of each output column of a plan node.
fn origins(step: &LogicalPlan, is_topic: &impl Fn(&LogicalPlan) -> bool) -> Vec<Origins> {
    let inputs: Vec<(&DFSchema, Vec<Origins>)> =
        step.inputs().into_iter().map(|input| (input.schema().as_ref(), origins(input, is_topic))).collect();
    let by_name = |column: &Column| {
        let found = inputs.iter().find_map(|(schema, origins)| Some(&origins[schema.maybe_index_of_column(column)?]));
        found.cloned().unwrap_or_default()
    };
    let by_place = |place| inputs.iter().filter_map(|(_, origins)| origins.get(place)).flatten().cloned().collect();
    let columns = step.schema().columns();
    match step {
        LogicalPlan::TableScan(_) => {
            let names: &[&str] = if is_topic(step) { &[USER_ID, ANONYMOUS_ID, TARGET, PRODUCER] } else { &[USER_ID] };
            let own = |column: Column| {
                names.iter().filter(|name| is_named(&column.name, name)).map(ToString::to_string).collect()
            };
            columns.into_iter().map(own).collect()
        }
        LogicalPlan::Projection(projection) => projection.expr.iter().map(|it| copied_by(it, &by_name)).collect(),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => (0..columns.len()).map(by_place).collect(),
        _ => columns.iter().map(by_name).collect(),
    }
}

fn copied_by(value: &Expr, by_name: &impl Fn(&Column) -> Origins) -> Origins {
    match value {
        Expr::Column(column) => by_name(column),
        Expr::Alias(alias) => copied_by(&alias.expr, by_name),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => copied_by(expr, by_name),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
            results.flat_map(|result| copied_by(result, by_name)).collect()
        }
        _ => {
            let mut origins = Origins::new();
            let mut gather = |part: &Expr| {
                origins.extend(copied_by(part, by_name));
                Ok(TreeNodeRecursion::Continue)
            };
            value.apply_children(&mut gather).expect("gathering does not fail");
            let change = match value {
                Expr::ScalarFunction(call)
                    if CHOOSING.contains(&call.name()) || call.name().starts_with(CAST_PREFIX) =>
                {
                    None
                }
                Expr::ScalarFunction(call) if FOLDING.contains(&call.name()) => Some(FOLDED),
                _ => Some(EMBEDDED),
            };
            origins.extend(change.filter(|_| !origins.is_empty()).map(str::to_owned));
            origins
        }
    }
}
