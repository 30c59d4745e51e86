//! The optimiser drops any key of `GROUP BY`, `ORDER BY` or `DISTINCT` that follows from a unique column. It still
//! treats a column as unique after `unnest` has repeated its rows, and after an outer join has added nulls to it.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::kernel::opaque;
use super::projection::map_columns;
use super::typed::Typed;

/// The same rows, with no column that is known to be unique.
pub(super) fn hide(input: LogicalPlan) -> Result<LogicalPlan> {
    let known = input.schema().functional_dependencies().clone();
    let is_unique = |index: usize| known.iter().any(|key| key.source_indices.contains(&index));
    map_columns(input, |index, column| Ok(if is_unique(index) { opaque(column) } else { column }))
}

/// A key that the optimiser will keep.
pub(super) fn protect(key: Typed, input: &DFSchema) -> Typed {
    let is_doubtful = input.functional_dependencies().iter().any(|unique| unique.nullable);
    if is_doubtful && matches!(key.expr, Expr::Column(_)) { opaque(key) } else { key }
}
