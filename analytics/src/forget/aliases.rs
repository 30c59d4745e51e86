//! The columns of a flow that copy a user's name under another heading. The table records them, since it outlives the query.

use std::collections::{BTreeMap, HashMap};

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, TryCast};
use deltalake::DeltaTable;

use super::subject::{PRODUCER, TARGET, USER_ID};
use crate::LakeResult;

/// Followed by the column's name. The property's value is the topic's column.
const PROPERTY_PREFIX: &str = "spillway.copy_of.";
const SOURCES: [&str; 3] = [USER_ID, TARGET, PRODUCER];
/// Their result can be one of their arguments.
const PASS_THROUGH: [&str; 9] = ["coalesce", "nvl", "ifnull", "nullif", "lower", "upper", "btrim", "ltrim", "rtrim"];
/// What the names of our own casts start with.
const CAST_PREFIX: &str = "as ";

#[derive(Debug, Clone, Default)]
pub(crate) struct Aliases(BTreeMap<String, String>);

impl Aliases {
    pub fn of_plan(plan: &LogicalPlan, is_topic: impl Fn(&LogicalPlan) -> bool) -> Self {
        let columns = plan.schema().fields().iter().map(|field| field.name()).zip(sources(plan, &is_topic));
        let renamed = columns.filter_map(|(name, source)| Some((name, source.filter(|source| source != name)?)));
        Self(renamed.map(|(name, source)| (name.clone(), source.to_owned())).collect())
    }

    pub fn of_table(table: &DeltaTable) -> LakeResult<Self> {
        let properties = table.snapshot()?.metadata().configuration().iter();
        let ours =
            properties.filter_map(|(name, value)| Some((name.strip_prefix(PROPERTY_PREFIX)?.into(), value.clone())));
        Ok(Self(ours.collect()))
    }

    /// The properties to give a table, if it lacks any.
    pub fn missing_from(&self, table: &DeltaTable) -> LakeResult<Option<HashMap<String, String>>> {
        let recorded = Self::of_table(table)?;
        let missing = self.0.iter().filter(|(name, _)| recorded.source_of(name).is_none());
        let properties: HashMap<_, _> =
            missing.map(|(name, source)| (format!("{PROPERTY_PREFIX}{name}"), source.clone())).collect();
        Ok((!properties.is_empty()).then_some(properties))
    }

    pub(super) fn source_of(&self, column: &str) -> Option<&str> {
        self.0.get(column).map(String::as_str)
    }
}

/// For each column of a step, the topic's column that it copies.
type Sources = Vec<Option<&'static str>>;

fn sources(step: &LogicalPlan, is_topic: &impl Fn(&LogicalPlan) -> bool) -> Sources {
    let inputs: Vec<(&DFSchema, Sources)> =
        step.inputs().into_iter().map(|input| (input.schema().as_ref(), sources(input, is_topic))).collect();
    let by_name =
        |column: &Column| inputs.iter().find_map(|(schema, found)| found[schema.maybe_index_of_column(column)?]);
    let columns = step.schema().columns();
    match step {
        _ if is_topic(step) => columns.iter().map(|it| SOURCES.into_iter().find(|name| *name == it.name)).collect(),
        LogicalPlan::Projection(projection) => projection.expr.iter().map(|it| copied_by(it, &by_name)).collect(),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            (0..columns.len()).map(|place| inputs.iter().find_map(|(_, found)| *found.get(place)?)).collect()
        }
        _ => columns.iter().map(by_name).collect(),
    }
}

fn copied_by(value: &Expr, by_name: &impl Fn(&Column) -> Option<&'static str>) -> Option<&'static str> {
    match value {
        Expr::Column(column) => by_name(column),
        Expr::Alias(alias) => copied_by(&alias.expr, by_name),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => copied_by(expr, by_name),
        Expr::Case(case) => {
            let mut results = case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr);
            results.find_map(|result| copied_by(result, by_name))
        }
        Expr::ScalarFunction(call) if PASS_THROUGH.contains(&call.name()) || call.name().starts_with(CAST_PREFIX) => {
            call.args.iter().find_map(|argument| copied_by(argument, by_name))
        }
        _ => None,
    }
}
