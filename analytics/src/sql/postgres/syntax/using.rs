//! Outer joins with `USING`. The shared column has a value from whichever side has a row, where DataFusion takes one
//! side's. So such a join becomes one with `ON`, and each mention of the column says which side it means.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, Join, JoinConstraint, JoinOperator, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::nodes::{normalized, table_name, template};

/// A column that several tables share.
struct Merged {
    name: Ident,
    value: Expr,
    tables: Vec<Ident>,
}

pub(super) fn needs_merging(chain: &TableWithJoins, has_wildcard: bool) -> bool {
    chain.joins.iter().any(|join| {
        let (constraint, is_left) = match &join.join_operator {
            JoinOperator::Right(it) | JoinOperator::RightOuter(it) | JoinOperator::FullOuter(it) => (it, false),
            JoinOperator::Left(it) | JoinOperator::LeftOuter(it) => (it, true),
            _ => return false,
        };
        // DataFusion takes a named column from the left side, but for `*` from the table whose name sorts first.
        matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural) && (has_wildcard || !is_left)
    })
}

pub(super) fn rewrite(select: &mut Select, order: &mut [&mut Expr]) -> Result<()> {
    let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    if select.from.iter().any(|chain| needs_merging(chain, has_wildcard)) {
        return merge(select, order);
    }
    // After an inner join only the order of `*` is at stake, in which the shared columns come first.
    let is_using = |join: &Join| {
        matches!(
            join.join_operator,
            JoinOperator::Join(JoinConstraint::Using(_)) | JoinOperator::Inner(JoinConstraint::Using(_))
        )
    };
    if has_wildcard && matches!(&select.from[..], [chain] if matches!(&chain.joins[..], [join] if is_using(join))) {
        let mut merged = select.clone();
        if merge(&mut merged, order).is_ok() {
            *select = merged;
        }
    }
    Ok(())
}

fn merge(select: &mut Select, order: &mut [&mut Expr]) -> Result<()> {
    let unsupported =
        || plan_datafusion_err!("this outer join cannot have USING or NATURAL: write ON, and coalesce(a.k, b.k)");
    let [chain] = &mut select.from[..] else { return Err(unsupported()) };
    let relations = [&chain.relation].into_iter().chain(chain.joins.iter().map(|join| &join.relation));
    let tables: Vec<Ident> = relations.map(table_name).collect::<Option<_>>().ok_or_else(unsupported)?;
    let merged = join_on(chain, &tables).ok_or_else(unsupported)?;

    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) if options.to_string().is_empty() => {
                items.extend(every_column(&merged, &tables))
            }
            SelectItem::Wildcard(_) => {
                return plan_err!("with an outer join's USING, name the columns in place of `*`");
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if find(&merged, &name).is_some() => {
                items.push(SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name });
            }
            other => items.push(other),
        }
    }
    select.projection = items;
    substitute(select, &merged);
    for key in order {
        let is_alias = |item: &SelectItem| matches!((item, &**key), (SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(name)) if normalized(alias) == normalized(name));
        if !select.projection.iter().any(is_alias) {
            substitute(*key, &merged);
        }
    }
    Ok(())
}

/// `None` if the text alone does not say which table has a column.
fn join_on(chain: &mut TableWithJoins, tables: &[Ident]) -> Option<Vec<Merged>> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Left, LeftOuter, Right, RightOuter};
    let mut merged: Vec<Merged> = Vec::new();
    for (index, join) in chain.joins.iter_mut().enumerate() {
        let (constraint, shared_value) = match &mut join.join_operator {
            JoinOperator::Join(it) | Inner(it) | Left(it) | LeftOuter(it) | CrossJoin(it) => (it, "$1"),
            Right(it) | RightOuter(it) => (it, "$2"),
            FullOuter(it) => (it, "coalesce($1, $2)"),
            _ => return None,
        };
        substitute(constraint, &merged);
        let names = match constraint {
            JoinConstraint::Using(names) => std::mem::take(names),
            JoinConstraint::Natural => return None,
            _ => continue,
        };
        let mut condition = None;
        for name in names {
            let name = name.0.last()?.as_ident()?.clone();
            let column = |table: &Ident| Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
            if index == 0 {
                merged.push(Merged { name: name.clone(), value: column(&tables[0]), tables: vec![tables[0].clone()] });
            }
            let (shared, right) = (find(&merged, &name)?, column(&tables[index + 1]));
            let equal = template("$1 = $2", [&merged[shared].value, &right]);
            condition = Some(condition.map_or(equal.clone(), |before| template("$1 AND $2", [&before, &equal])));
            merged[shared].value = template(shared_value, [&merged[shared].value, &right]);
            merged[shared].tables.push(tables[index + 1].clone());
        }
        *constraint = JoinConstraint::On(condition?);
    }
    Some(merged)
}

fn every_column(merged: &[Merged], tables: &[Ident]) -> Vec<SelectItem> {
    let shared = merged.iter().map(|it| SelectItem::ExprWithAlias { expr: it.value.clone(), alias: it.name.clone() });
    let rest = tables.iter().map(|table| {
        let names =
            merged.iter().filter(|it| it.tables.contains(table)).map(|it| Ident::new(normalized(&it.name)).into());
        let options = WildcardAdditionalOptions {
            opt_exclude: Some(ExcludeSelectItem::Multiple(names.collect())),
            ..Default::default()
        };
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table.clone().into()), options)
    });
    shared.chain(rest).collect()
}

fn find(merged: &[Merged], name: &Ident) -> Option<usize> {
    merged.iter().position(|it| normalized(&it.name) == normalized(name))
}

/// A subquery is left alone, since the name may be its own column's.
fn substitute(within: &mut impl VisitMut, merged: &[Merged]) {
    struct Substitute<'a> {
        merged: &'a [Merged],
        depth: usize,
    }

    impl VisitorMut for Substitute<'_> {
        type Break = Infallible;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
            if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
                && let Some(index) = find(self.merged, name)
            {
                *expr = self.merged[index].value.clone();
            }
            ControlFlow::Continue(())
        }
    }

    let ControlFlow::Continue(()) = within.visit(&mut Substitute { merged, depth: 0 });
}
