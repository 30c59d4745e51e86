//! Splits a client's text into statements, and tells those that a session answers itself from queries for the lake.

use spillway_domain::services::sql::{MAX_PARAMETERS, MAX_QUERY_BYTES};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::error::{NOT_SUPPORTED, OVER_LIMIT, READ_ONLY, SYNTAX_ERROR, SqlError, SqlResult};

const WRITES: [&str; 16] = [
    "insert", "update", "delete", "merge", "truncate", "create", "alter", "drop", "grant", "revoke", "comment",
    "vacuum", "analyze", "reindex", "refresh", "lock",
];
const UNSUPPORTED: [&str; 10] =
    ["copy", "declare", "fetch", "move", "prepare", "execute", "listen", "notify", "call", "do"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Empty,
    /// Its text, and its highest `$n`.
    Query(String, usize),
    /// Whether its reads are to be repeatable, if it says.
    Begin(Option<bool>),
    Commit,
    Rollback,
    /// It takes or releases one, and has this tag.
    Savepoint(&'static str),
    RollbackToSavepoint,
    /// The `SET TRANSACTION` of this transaction.
    SetRepeatable(Option<bool>),
    /// With no value, it goes back to its default.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    ResetAll,
    Show(String),
    /// With no name, all prepared statements.
    Deallocate(Option<String>),
    DiscardAll,
    /// It has this tag, and nothing to do.
    Nothing(&'static str),
    Refused(SqlError),
}

/// Leaves out empty statements.
pub fn split(text: &str) -> SqlResult<Vec<Command>> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(SqlError::new(OVER_LIMIT, format!("the query is longer than {} KiB", MAX_QUERY_BYTES >> 10)));
    }
    let mut tokens = (Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location())
        .map_err(|error| SqlError::new(SYNTAX_ERROR, format!("cannot parse the query: {error}")))?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let mut offsets = Offsets { text, offset: 0, at: Location::new(1, 1) };
    let statements = tokens.split(|it| it.token == Token::SemiColon).filter_map(|tokens| {
        let range = offsets.of(tokens.first()?.span.start)..offsets.of(tokens.last()?.span.end);
        Some(classify(&text[range], tokens))
    });
    Ok(statements.collect())
}

/// Turns lines and columns, which only rise, into offsets in bytes.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    at: Location,
}

impl Offsets<'_> {
    fn of(&mut self, location: Location) -> usize {
        while let Some(next) = self.text[self.offset..].chars().next().filter(|_| self.at < location) {
            self.offset += next.len_utf8();
            self.at = if next == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        self.offset
    }
}

fn classify(text: &str, tokens: &[TokenWithSpan]) -> Command {
    let words: Vec<String> = tokens.iter().map(|it| word_of(&it.token)).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let set = |name: &str, value: Option<&str>| Command::Set {
        name: name.into(),
        value: value.map(Into::into),
        is_local: false,
    };
    match &words[..] {
        ["begin", modes @ ..] | ["start", "transaction", modes @ ..] => Command::Begin(is_repeatable(modes)),
        ["rollback", .., "to", "savepoint", _] | ["rollback", .., "to", _] => Command::RollbackToSavepoint,
        ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Command::Commit,
        ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Command::Rollback,
        ["savepoint", _] => Command::Savepoint("SAVEPOINT"),
        ["release", ..] => Command::Savepoint("RELEASE"),
        ["set", "transaction", modes @ ..] => Command::SetRepeatable(is_repeatable(modes)),
        ["set", "session", "characteristics", "as", "transaction", modes @ ..] => match is_repeatable(modes) {
            Some(is_repeatable) => set("default_transaction_isolation", Some(isolation_name(is_repeatable))),
            None => Command::Nothing("SET"),
        },
        ["set", "local", rest @ ..] => assignment(rest, true),
        ["set", "session", rest @ ..] | ["set", rest @ ..] => assignment(rest, false),
        ["reset", "all"] => Command::ResetAll,
        ["reset", "time", "zone"] => set("timezone", None),
        ["reset", name] => set(name, None),
        ["show", "time", "zone"] => Command::Show("timezone".into()),
        ["show", "transaction", "isolation", "level"] => Command::Show("transaction_isolation".into()),
        ["show", name] if !["tables", "functions"].contains(name) => Command::Show(name.to_lowercase()),
        ["deallocate", .., "all"] => Command::Deallocate(None),
        ["deallocate", .., name] => Command::Deallocate(Some(name.to_string())),
        ["discard", "all"] => Command::DiscardAll,
        // Pools send these before they hand a connection on.
        ["discard", _] => Command::Nothing("DISCARD"),
        ["unlisten", _] => Command::Nothing("UNLISTEN"),
        ["close", "all"] => Command::Nothing("CLOSE CURSOR ALL"),
        [first, ..] if WRITES.contains(first) => {
            Command::Refused(SqlError::new(READ_ONLY, "SQL on the lake is read-only"))
        }
        [first, ..] if UNSUPPORTED.contains(first) => Command::Refused(SqlError::new(
            NOT_SUPPORTED,
            format!("{} is not supported: send a SELECT", first.to_uppercase()),
        )),
        _ => {
            let number = |it: &TokenWithSpan| match &it.token {
                Token::Placeholder(name) => name.strip_prefix('$')?.parse::<usize>().ok(),
                _ => None,
            };
            Command::Query(text.into(), tokens.iter().filter_map(number).max().unwrap_or(0).min(MAX_PARAMETERS))
        }
    }
}

/// A keyword or a name in lower case, unless it was quoted; a string without its quotes.
fn word_of(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
        other => other.to_string(),
    }
}

fn assignment(words: &[&str], is_local: bool) -> Command {
    let (name, value) = match words {
        ["time", "zone", value @ ..] => ("timezone", value),
        ["names", value @ ..] => ("client_encoding", value),
        ["schema", value @ ..] => ("search_path", value),
        [name, "=" | "to", value @ ..] => (*name, value),
        _ => return Command::Refused(SqlError::new(SYNTAX_ERROR, "write SET name = value")),
    };
    let value = (value != ["default"]).then(|| value.concat());
    Command::Set { name: name.to_lowercase(), value, is_local }
}

/// A transaction that only reads is serializable once its reads are repeatable.
fn is_repeatable(modes: &[&str]) -> Option<bool> {
    modes.contains(&"isolation").then(|| modes.contains(&"repeatable") || modes.contains(&"serializable"))
}

pub fn isolation_name(is_repeatable: bool) -> &'static str {
    if is_repeatable { "repeatable read" } else { "read committed" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_end_only_at_a_semicolon_outside_quotes_and_comments() {
        let commands = split(";BEGIN; -- é;\r\nSELECT 'é;', $$;$$ /* ; */,\n\t$2;;set TIME ZONE 'UTC'").unwrap();
        let zone = Command::Set { name: "timezone".into(), value: Some("UTC".into()), is_local: false };
        assert_eq!(
            commands,
            [Command::Begin(None), Command::Query("SELECT 'é;', $$;$$ /* ; */,\n\t$2".into(), 2), zone]
        );
    }
}
