//! The catalog's tables, as `tables.sql` defines them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{ObjectName, ObjectNamePart};

use crate::sql::postgres::normalized;

pub const PG_CATALOG: &str = "pg_catalog";
pub const INFORMATION_SCHEMA: &str = "information_schema";

/// The tables of `tables.sql`, by schema and name.
pub static DEFINITIONS: LazyLock<HashMap<(&str, &str), Definition>> = LazyLock::new(|| {
    let statements = include_str!("tables.sql").split("\nCREATE ").skip(1);
    statements.map(|statement| Definition::parse(statement).expect("a view or a table")).collect()
});

pub struct Definition {
    pub query: String,
    /// Whether it can never have a row.
    pub is_empty: bool,
}

impl Definition {
    fn parse(statement: &str) -> Option<((&str, &str), Self)> {
        let (kind, rest) = statement.split(';').next()?.split_once(' ')?;
        let (name, body) = rest.split_once(' ')?;
        let null = |column: &str| column.trim().split_once(' ').map(|(name, it)| format!("NULL::{it} AS {name}"));
        let query = match kind {
            "VIEW" => body.strip_prefix("AS")?.to_owned(),
            _ => {
                let columns = body.strip_prefix('(')?.strip_suffix(')')?.split(',').map(null);
                format!("SELECT {} WHERE false", columns.collect::<Option<Vec<_>>>()?.join(", "))
            }
        };
        Some((name.split_once('.').unwrap_or((PG_CATALOG, name)), Self { query, is_empty: kind != "VIEW" }))
    }
}

/// `pg_catalog` needs no naming, as it is first on every search path.
pub fn system_table(name: &ObjectName, local_names: &HashSet<String>) -> Option<&'static Definition> {
    let (schema, table) = match &parts_of(name)[..] {
        [table] if !local_names.contains(table) => (PG_CATALOG.to_owned(), table.clone()),
        [.., schema, table] => (schema.clone(), table.clone()),
        _ => return None,
    };
    DEFINITIONS.iter().find(|(name, _)| **name == (&*schema, &*table)).map(|(_, definition)| definition)
}

pub fn parts_of(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(ObjectNamePart::as_ident).map(normalized).collect()
}
