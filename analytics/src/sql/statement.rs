//! A query's text, and what is refused before it is planned.

use bytesize::ByteSize;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use spillway_domain::services::sql::{MAX_QUERY_BYTES, QueryError};

use super::failure;

const MAX_QUERY: ByteSize = ByteSize(MAX_QUERY_BYTES as u64);
/// The parser bounds nesting, but not `1 + 1 + …` or `… UNION …`, whose trees are as deep as they are long.
const MAX_OPERATORS: usize = 2000;
/// Leaves out the tables of `information_schema` itself.
const SHOW_TABLES: &str =
    "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1";

pub(super) fn check_size(sql: &str) -> Result<(), QueryError> {
    if sql.len() as u64 > MAX_QUERY.as_u64() {
        return Err(QueryError::OverLimit(format!("the query is longer than {MAX_QUERY}")));
    }
    Ok(())
}

pub(super) fn read(context: &SessionContext, sql: &str) -> Result<Statement, QueryError> {
    check_size(sql)?;
    if count_operators(sql) > MAX_OPERATORS {
        return Err(QueryError::OverLimit(format!(
            "the query has more than {MAX_OPERATORS} operators and keywords: use IN (…) for a list of values, or join \
             an imported table"
        )));
    }
    let state = context.state();
    let dialect = &state.config_options().sql_parser.dialect;
    match state.sql_to_statement(sql, dialect).map_err(failure::of_query)? {
        Statement::Statement(show) if is_show_tables(&show) => read(context, SHOW_TABLES),
        statement if only_reads(&statement) => Ok(statement),
        _ => Err(QueryError::Invalid(
            "SQL on the lake is read-only: use SELECT, EXPLAIN, SHOW TABLES or DESCRIBE".into(),
        )),
    }
}

/// Cuts the first statement that a `;` ends from the front of `text`.
pub fn take_statement(text: &mut String) -> Option<String> {
    let mut ends = text.match_indices(';').map(|(index, _)| index + 1);
    let end = ends.find(|&end| tokens(&text[..end]).last() == Some(&Token::SemiColon))?;
    Some(text.drain(..end).collect())
}

/// Whether there is nothing but space, comments and `;`.
pub fn is_blank(sql: &str) -> bool {
    let is_filler = |token: &Token| matches!(token, Token::Whitespace(_) | Token::SemiColon);
    Tokenizer::new(&GenericDialect, sql).tokenize().is_ok_and(|tokens| tokens.iter().all(is_filler))
}

/// Returns 0 for text that cannot be tokenized, so that the parser reports the error.
pub(super) fn count_operators(sql: &str) -> usize {
    tokens(sql).iter().filter(|token| may_deepen(token)).count()
}

fn tokens(sql: &str) -> Vec<Token> {
    Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default()
}

fn may_deepen(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_) | Token::Comma | Token::LParen | Token::RParen => false,
        Token::Number(..) | Token::SingleQuotedString(_) => false,
        _ => true,
    }
}

fn is_show_tables(statement: &ast::Statement) -> bool {
    matches!(statement, ast::Statement::ShowTables { .. }) && statement.to_string() == "SHOW TABLES"
}

fn only_reads(statement: &Statement) -> bool {
    use ast::Statement::*;
    match statement {
        Statement::Explain(explain) => only_reads(&explain.statement),
        Statement::Statement(statement) => match &**statement {
            Query(_) | ExplainTable { .. } | ShowColumns { .. } | ShowFunctions { .. } => true,
            Explain { statement: described, .. } => matches!(**described, Query(_)),
            _ => false,
        },
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_that_read_are_let_through() {
        let is_read = |sql| read(&SessionContext::new(), sql).is_ok();
        for sql in ["SELECT 1", "EXPLAIN SELECT 1", "SHOW TABLES", "DESCRIBE events"] {
            assert!(is_read(sql), "{sql}");
        }
        for sql in
            ["DELETE FROM t", "EXPLAIN ANALYZE DELETE FROM t", "COPY t TO 'f'", "SET a = 1", "SELECT 1; SELECT 2"]
        {
            assert!(!is_read(sql), "{sql}");
        }
    }

    #[test]
    fn a_long_chain_of_operators_is_over_the_limit_and_a_long_list_is_not() {
        let outcome = |sql: String| read(&SessionContext::new(), &sql);
        assert!(matches!(outcome(format!("SELECT 1{}", " + 1".repeat(2000))), Err(QueryError::OverLimit(_))));
        assert!(outcome(format!("SELECT 1 IN (1{})", ", 1".repeat(3000))).is_ok());
    }

    #[test]
    fn a_semicolon_in_quotes_or_a_comment_ends_no_statement() {
        let mut text = "SELECT ';' /* ; */; -- ;".to_owned();
        assert_eq!(take_statement(&mut text).as_deref(), Some("SELECT ';' /* ; */;"));
        assert!(take_statement(&mut text).is_none() && is_blank(&text));
    }
}
