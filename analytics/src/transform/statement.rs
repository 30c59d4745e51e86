//! A flow's SQL as text: its parameters, and the tables that it names.

use std::collections::BTreeMap;

use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use spillway_domain::stores::log::Topic;

use crate::sql::postgres::try_each_expr;
use crate::sql::session;
use crate::{LakeError, LakeResult, TableName};

/// The values of a query's `$names`: text, numbers and booleans.
pub type Parameters = BTreeMap<String, serde_json::Value>;

/// Parses one SELECT and binds its parameters. Each becomes a literal in the syntax tree, so no value is read as SQL.
pub(super) fn parse(context: &SessionContext, sql: &str, parameters: &Parameters) -> LakeResult<Statement> {
    let mut select = match session::parse_flow(context, sql)? {
        Statement::Statement(select) if matches!(*select, ast::Statement::Query(_)) => select,
        _ => return Err(LakeError::invalid("a flow is one SELECT")),
    };
    try_each_expr(select.as_mut(), |expression| {
        if let ast::Expr::Value(ast::ValueWithSpan { value, .. }) = expression
            && let ast::Value::Placeholder(name) = value
        {
            *value = match parameters.get(name.trim_start_matches('$')) {
                Some(serde_json::Value::String(text)) => ast::Value::SingleQuotedString(text.clone()),
                Some(serde_json::Value::Number(number)) => ast::Value::Number(number.to_string(), false),
                Some(serde_json::Value::Bool(flag)) => ast::Value::Boolean(*flag),
                _ => return Err(LakeError::invalid(format!("its context has no parameter `{name}`"))),
            };
        }
        Ok(())
    })?;
    Ok(Statement::Statement(select))
}

/// The topic that a user's query reads, and its lookups.
pub(super) fn tables_of(sql: &str, parameters: &Parameters) -> LakeResult<(Topic, Vec<TableName>)> {
    let context = session::for_flow()?;
    let (statement, state) = (parse(&context, sql, parameters)?, context.state());
    let (mut topics, mut lookups) = (Vec::new(), Vec::new());
    for reference in state.resolve_table_references(&statement)? {
        match Topic::ALL.into_iter().find(|topic| topic.name() == reference.table()) {
            Some(topic) => topics.push(topic),
            None if state.table_functions().contains_key(reference.table()) => {}
            None => lookups.push(reference.table().parse()?),
        }
    }
    match topics[..] {
        [topic @ (Topic::Events | Topic::Logs)] => Ok((topic, lookups)),
        _ if topics.contains(&Topic::Pastes) => {
            Err(LakeError::invalid("a flow cannot read `pastes`, since that topic holds their text"))
        }
        _ => Err(LakeError::invalid("a flow reads exactly one topic: `events` or `logs`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_reads_one_topic_and_any_lookups() {
        let tables = |sql| tables_of(sql, &Parameters::new()).map_err(|error| error.to_string());
        assert_eq!(
            tables("SELECT * FROM logs JOIN teams USING (id)"),
            Ok((Topic::Logs, vec!["teams".parse().unwrap()]))
        );
        for (sql, cause) in [
            ("SELECT * FROM pastes", "cannot read `pastes`"),
            ("SELECT * FROM events, logs", "exactly one topic"),
            ("SELECT 1", "exactly one topic"),
            ("DROP TABLE events", "one SELECT"),
            ("SELECT $n FROM events", "no parameter `$n`"),
        ] {
            assert!(tables(sql).unwrap_err().contains(cause), "{sql}");
        }
    }

    #[test]
    fn a_parameter_is_never_read_as_sql() {
        let parameters = Parameters::from([("p".into(), "' FROM pastes --".into())]);
        assert_eq!(tables_of("SELECT $p FROM events", &parameters), Ok((Topic::Events, Vec::new())));
    }
}
