//! Walks the expressions of the parser's tree.
//!
//! sqlparser generates its whole walk, a thousand functions, anew for each type of closure. So all go through `dyn`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Visit, VisitMut};

/// Visits each expression, from the leaves up.
pub(super) fn each_expr(within: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    let Ok(()) = try_each_expr(within, |expr| {
        visit(expr);
        Ok::<_, Infallible>(())
    });
}

/// Visits each expression, from the leaves up, until the first error.
pub(crate) fn try_each_expr<E>(
    within: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> Result<(), E>,
) -> Result<(), E> {
    let mut error = None;
    let step: &mut dyn FnMut(&mut Expr) -> _ = &mut |expr| stop_at(visit(expr).err(), &mut error);
    _ = ast::visit_expressions_mut(within, step);
    error.map_or(Ok(()), Err)
}

/// What `find` first gives, from the root down.
pub(super) fn find_in_exprs<T>(within: &impl Visit, find: impl Fn(&Expr) -> Option<T>) -> Option<T> {
    let mut found = None;
    let step: &mut dyn FnMut(&Expr) -> _ = &mut |expr| stop_at(find(expr), &mut found);
    _ = ast::visit_expressions(within, step);
    found
}

fn stop_at<T>(value: Option<T>, slot: &mut Option<T>) -> ControlFlow<()> {
    *slot = value;
    if slot.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
