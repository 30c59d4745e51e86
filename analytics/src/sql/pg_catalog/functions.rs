//! PostgreSQL's functions about itself and its casts to `regclass` and the like, as expressions that DataFusion has.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{DataType, Expr, Value, ValueWithSpan};
use spillway_domain::services::sql_wire::{DATABASE, Login};

use super::definitions::{INFORMATION_SCHEMA, PG_CATALOG};
use super::facts::relation_oid;
use crate::sql::postgres::{template, template_of};
use crate::sql::wire::{PgType, Scalar};

/// Each function, how many arguments its expression needs, and that expression.
const EXPRESSIONS: [(&str, usize, &str); 23] = [
    ("current_schema", 0, "'public'"),
    ("current_schemas", 1, "CASE WHEN $1 THEN ARRAY['pg_catalog', 'public'] ELSE ARRAY['public'] END"),
    ("pg_get_userbyid", 0, "'spillway'"),
    ("pg_encoding_to_char", 0, "'UTF8'"),
    ("pg_is_in_recovery", 0, "false"),
    ("pg_is_other_temp_schema", 0, "false"),
    ("pg_my_temp_schema", 0, "0"),
    ("pg_table_is_visible", 0, "true"),
    ("pg_type_is_visible", 0, "true"),
    ("pg_collation_is_visible", 0, "true"),
    ("array_upper", 2, "array_length($1, $2)"),
    ("array_lower", 2, "CASE WHEN array_length($1, $2) > 0 THEN 1 END"),
    ("quote_ident", 1, r#"CASE WHEN $1 ~ '^[a-z_][a-z0-9_]*$' THEN $1 ELSE '"' || replace($1, '"', '""') || '"' END"#),
    // The lake has no comments, defaults, constraints or partitions, and its sizes are not in pages.
    ("obj_description", 0, NO_TEXT),
    ("col_description", 0, NO_TEXT),
    ("shobj_description", 0, NO_TEXT),
    ("pg_get_expr", 0, NO_TEXT),
    ("pg_get_constraintdef", 0, NO_TEXT),
    ("pg_get_indexdef", 0, NO_TEXT),
    ("pg_get_partkeydef", 0, NO_TEXT),
    ("pg_size_pretty", 1, "$1 || ' bytes'"),
    ("pg_table_size", 0, "NULL::BIGINT"),
    ("pg_total_relation_size", 0, "NULL::BIGINT"),
];
const NO_TEXT: &str = "NULL::TEXT";
/// Whatever a user can see, they may read and no more.
const PRIVILEGE_TESTS: [&str; 5] = [
    "has_table_privilege",
    "has_schema_privilege",
    "has_database_privilege",
    "has_column_privilege",
    "has_any_column_privilege",
];
const NAMESPACES: [(i64, &str); 3] = [(11, PG_CATALOG), (2200, "public"), (13000, INFORMATION_SCHEMA)];

pub struct Functions<'a> {
    pub login: &'a Login,
    pub table_names: Vec<String>,
}

impl Functions<'_> {
    /// `None` for a function that is none of these.
    pub fn call(&self, name: &str, arguments: &[&Expr]) -> Result<Option<Expr>> {
        let setting = |name: &str| self.login.settings.get(&name.to_lowercase()).map(|value| text(value));
        Ok(Some(match (name, arguments) {
            ("current_user" | "session_user" | "user" | "current_role", []) => text(&self.login.user),
            ("current_database" | "current_catalog", []) => text(DATABASE),
            ("pg_backend_pid", []) => number(self.login.process_id.into()),
            ("version", []) => {
                template("'PostgreSQL ' || $1", [&setting("server_version").unwrap_or(Expr::value(Value::Null))])
            }
            ("current_setting", [name, may_be_missing @ ..]) if let Some(name) = text_of(name) => match setting(name) {
                Some(value) => value,
                None if may_be_missing.is_empty() => return plan_err!("there is no setting `{name}`"),
                None => template(NO_TEXT, []),
            },
            ("format_type", [oid, modifier]) => template(
                "$1 || CASE WHEN $2 > 0 THEN '(' || $2 / 65536 || ',' || ($2 % 65536 - 4) || ')' ELSE '' END",
                [&name_of(oid, type_names()), modifier],
            ),
            ("to_regtype", [name]) => oid_of(name, type_names().into_iter().chain(short_type_names())),
            ("to_regclass", [name]) => oid_of(name, self.relation_names()),
            ("pg_get_viewdef", [oid, ..]) => template(
                "(SELECT max(lake_view.query) FROM pg_catalog.lake_relations lake_view WHERE lake_view.oid = $1)",
                [oid],
            ),
            ("has_table_privilege", [.., table, privilege]) if text_of(table).is_some() => {
                template("$1 ~* 'select' AND $2 IS NOT NULL", [privilege, &oid_of(table, self.relation_names())])
            }
            (_, [.., privilege]) if PRIVILEGE_TESTS.contains(&name) => {
                template("$1 ~* 'select|usage|connect'", [privilege])
            }
            _ => match EXPRESSIONS.iter().find(|(known, needed, _)| *known == name && arguments.len() >= *needed) {
                Some((.., expression)) => template_of(expression, arguments),
                None => return Ok(None),
            },
        }))
    }

    /// A cast to one of the types that name an object. A literal gives the object's OID, and an OID its name.
    pub fn cast(&self, value: &Expr, to: &str) -> Option<Expr> {
        let names: Vec<_> = match to {
            "regclass" => self.relation_names().collect(),
            "regtype" => type_names().into_iter().chain(short_type_names()).collect(),
            "regnamespace" => NAMESPACES.map(|(oid, name)| (oid, name.into())).into(),
            "regproc" => return Some(template("replace($1, 'pg_catalog.', '')", [value])),
            _ => return None,
        };
        Some(match text_of(value).map(str::parse) {
            Some(Ok(oid)) => number(oid),
            Some(Err(_)) => oid_of(value, names),
            None => name_of(value, names),
        })
    }

    fn relation_names(&self) -> impl Iterator<Item = (i64, String)> {
        self.table_names.iter().map(|name| (relation_oid(name).into(), name.clone()))
    }
}

fn type_names() -> Vec<(i64, String)> {
    PgType::all().map(|it| (it.oid().into(), it.sql_name())).collect()
}

fn short_type_names() -> [(i64, String); Scalar::ALL.len()] {
    Scalar::ALL.map(Scalar::facts).map(|facts| (facts.oid.into(), facts.name.into()))
}

fn name_of(oid: &Expr, names: impl IntoIterator<Item = (i64, String)>) -> Expr {
    let cases: String = names.into_iter().map(|(oid, name)| format!("WHEN {oid} THEN '{name}' ")).collect();
    template(&format!("CASE CAST($1 AS BIGINT) {cases} END"), [oid])
}

/// The name may have its schema, and quotes.
fn oid_of(name: &Expr, names: impl IntoIterator<Item = (i64, String)>) -> Expr {
    let cases: String = names.into_iter().map(|(oid, name)| format!("WHEN '{name}' THEN {oid} ")).collect();
    template(&format!(r#"CASE regexp_replace(replace($1, '"', ''), '^(public|pg_catalog)\.', '') {cases} END"#), [name])
}

pub(super) fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        Expr::Nested(inner) | Expr::Cast { expr: inner, data_type: DataType::Text | DataType::Varchar(None), .. } => {
            text_of(inner)
        }
        _ => None,
    }
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn number(number: i64) -> Expr {
    Expr::Nested(Expr::value(Value::Number(number.to_string(), false)).into())
}

/// A query that calls each function.
#[cfg(test)]
pub fn examples() -> impl Iterator<Item = String> {
    let with_arguments = EXPRESSIONS.map(|(name, needed, _)| match (name, needed) {
        ("current_schemas", _) => format!("{name}(true)"),
        (_, 2) => format!("{name}(ARRAY[1], 1)"),
        _ => format!("{name}('a')"),
    });
    let others =
        ["format_type(25, -1)", "to_regtype('text')", "pg_get_viewdef(1)", "'public'::regnamespace", "version()"];
    with_arguments.into_iter().chain(others.map(String::from)).map(|call| format!("SELECT {call}"))
}
