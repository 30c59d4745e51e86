//! A flow's SQL as text: its parameters, and the tables that it names.

use std::collections::{BTreeMap, HashSet};

use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use spillway_domain::stores::log::Topic;

use super::input::Input;
use crate::source::Source;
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

/// The tables that a user's query names.
pub fn tables_of(sql: &str, parameters: &Parameters) -> LakeResult<Vec<TableName>> {
    let context = session::for_flow()?;
    let (statement, state) = (parse(&context, sql, parameters)?, context.state());
    let references = state.resolve_table_references(&statement)?;
    let names = references.iter().map(|reference| reference.table());
    names.filter(|name| !state.table_functions().contains_key(*name)).map(|name| Ok(name.parse()?)).collect()
}

/// Which of `tables` is the topic: one of our own, or else `source`. The rest are lookups.
pub(super) fn take_topic(tables: &mut Vec<TableName>, source: Option<&Source>) -> LakeResult<Input> {
    let as_input = |name: &TableName| match source.filter(|source| source.name == *name) {
        Some(source) => Some(Input::Source(source.clone().into())),
        None => name.as_str().parse().ok().map(Input::Own),
    };
    let mut inputs: Vec<Input> = tables.iter().filter_map(as_input).collect();
    tables.retain(|name| as_input(name).is_none());
    if inputs.iter().any(|input| matches!(input, Input::Own(Topic::Pastes))) {
        return Err(LakeError::invalid("a flow cannot read `pastes`, since that topic holds their text"));
    }
    let only = inputs.pop().filter(|_| inputs.is_empty());
    only.ok_or_else(|| LakeError::invalid("a flow reads exactly one topic: `events`, `logs` or one of the `sources`"))
}

/// Every word of a query that may name a column. `None` if it may read any column, as `SELECT *` does.
pub(super) fn names_in(sql: &str) -> Option<HashSet<String>> {
    use Keyword::{EXCEPT, EXCLUDE, FROM, ILIKE, NATURAL, RENAME, REPLACE};
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let reads_all = |pair: &[Token]| match pair {
        [Token::Mul, Token::Word(next)] => [FROM, EXCEPT, EXCLUDE, ILIKE, RENAME, REPLACE].contains(&next.keyword),
        [Token::Mul, Token::Comma] => true,
        [Token::Word(word), _] => word.keyword == NATURAL,
        _ => false,
    };
    let name = |token: &Token| if let Token::Word(word) = token { Some(word.value.to_lowercase()) } else { None };
    (!tokens.windows(2).any(reads_all)).then(|| tokens.iter().filter_map(name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookups(sql: &str) -> Result<Vec<TableName>, String> {
        let mut tables = tables_of(sql, &Parameters::new()).map_err(|error| error.to_string())?;
        take_topic(&mut tables, None).map(|_| tables).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_wildcard_reads_columns_that_the_query_does_not_name() {
        assert!(
            ["SELECT * FROM t", "SELECT t.*, 1 FROM t", "SELECT a FROM t NATURAL JOIN u"]
                .iter()
                .all(|sql| names_in(sql).is_none())
        );
        let names = names_in("SELECT A * 2, '*,' FROM t JOIN (SELECT count(*) FROM u) ON true").unwrap();
        assert!(names.contains("a") && !names.contains("b"));
    }

    #[test]
    fn a_flow_reads_one_topic_and_any_lookups() {
        assert_eq!(lookups("SELECT * FROM logs JOIN teams USING (id)"), Ok(vec!["teams".parse().unwrap()]));
        for (sql, cause) in [
            ("SELECT * FROM pastes", "cannot read `pastes`"),
            ("SELECT * FROM events, logs", "exactly one topic"),
            ("SELECT 1", "exactly one topic"),
            ("DROP TABLE events", "one SELECT"),
            ("SELECT $n FROM events", "no parameter `$n`"),
        ] {
            assert!(lookups(sql).unwrap_err().contains(cause), "{sql}");
        }
    }

    #[test]
    fn a_parameter_is_never_read_as_sql() {
        let parameters = Parameters::from([("p".into(), "' FROM pastes --".into())]);
        assert_eq!(tables_of("SELECT $p FROM events", &parameters), Ok(vec![TableName::built_in("events")]));
    }
}
