//! PostgreSQL's functions about itself and its casts to `regclass` and the like, as expressions that DataFusion has.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{DataType, Expr, Value, ValueWithSpan};
use spillway_domain::services::sql_wire::{DATABASE, Login};

use super::definitions::{DEFINITIONS, INFORMATION_SCHEMA, PG_CATALOG};
use super::facts::relation_oid;
use crate::sql::postgres::{template, template_of};
use crate::sql::wire::{PgType, Scalar};

/// Each function, how many arguments its expression needs, and that expression.
const EXPRESSIONS: [(&str, usize, &str); 21] = [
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
    // The lake has no comments, defaults, constraints or partitions, and its sizes are not in pages.
    ("obj_description", 0, NO_TEXT),
    ("col_description", 0, NO_TEXT),
    ("shobj_description", 0, NO_TEXT),
    ("pg_get_expr", 0, NO_TEXT),
    ("pg_get_constraintdef", 0, NO_TEXT),
    ("pg_get_indexdef", 0, NO_TEXT),
    ("pg_get_partkeydef", 0, NO_TEXT),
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
/// The words that PostgreSQL 15 quotes in a name.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case \
    cast char character check coalesce collate collation column concurrently constraint create cross current_catalog \
    current_date current_role current_schema current_time current_timestamp current_user dec decimal default \
    deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full grant \
    greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull join \
    lateral leading least left like limit localtime localtimestamp national natural nchar none normalize not notnull \
    null nullif numeric offset on only or order out outer overlaps overlay placing position precision primary real \
    references returning right row select session_user setof similar smallint some substring symmetric table \
    tablesample then time timestamp to trailing treat trim true union unique user using values varchar variadic \
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse \
    xmlpi xmlroot xmlserialize xmltable";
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
            ("quote_ident", [name]) => quote_ident(name),
            ("pg_size_pretty", [bytes]) => pretty_size(bytes),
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
    pub fn cast(&self, value: &Expr, to: &str) -> Result<Option<Expr>> {
        let names: Vec<_> = match to {
            "regclass" => self.relation_names().collect(),
            "regtype" => type_names().into_iter().chain(short_type_names()).collect(),
            "regnamespace" => NAMESPACES.map(|(oid, name)| (oid, name.into())).into(),
            "regproc" => return Ok(Some(template("replace($1, 'pg_catalog.', '')", [value]))),
            _ => return Ok(None),
        };
        let Some(literal) = text_of(value) else { return Ok(Some(name_of(value, names))) };
        let found = || names.iter().find(|(_, name)| *name == bare_name(literal)).map(|(oid, _)| *oid);
        match literal.parse().ok().or_else(found) {
            Some(oid) => Ok(Some(number(oid))),
            None => plan_err!("there is no {to} `{literal}`"),
        }
    }

    fn relation_names(&self) -> impl Iterator<Item = (i64, String)> {
        let system = DEFINITIONS.keys().filter(|(schema, _)| *schema == PG_CATALOG).map(|(_, name)| *name);
        self.table_names.iter().map(String::as_str).chain(system).map(|name| (relation_oid(name).into(), name.into()))
    }
}

fn quote_ident(name: &Expr) -> Expr {
    let is_plain = format!("$1 ~ '^[a-z_][a-z0-9_]*$' AND $1 !~ '^({})$'", KEYWORDS.replace(' ', "|"));
    template(&format!(r#"CASE WHEN {is_plain} THEN $1 ELSE '"' || replace($1, '"', '""') || '"' END"#), [name])
}

/// In the first unit of which there are fewer than 10,240, once rounded.
fn pretty_size(bytes: &Expr) -> Expr {
    let count = |power: u32| format!("CAST(round(CAST($1 AS NUMERIC(30, 0)) / {}) AS BIGINT)", 1024_u64.pow(power));
    let case = |(unit, power)| format!("WHEN abs({0}) < 10240 THEN {0} || ' {unit}' ", count(power));
    let cases: String = ["kB", "MB", "GB", "TB"].into_iter().zip(1..).map(case).collect();
    template(&format!("CASE WHEN abs($1) < 10240 THEN $1 || ' bytes' {cases} ELSE {} || ' PB' END", count(5)), [bytes])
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

/// A name without its schema and its quotes. One that had no quotes is in lower case.
fn bare_name(name: &str) -> String {
    let name = if name.contains('"') { name.replace('"', "") } else { name.to_lowercase() };
    name.strip_prefix("public.").or(name.strip_prefix("pg_catalog.")).unwrap_or(&name).into()
}

/// Null for an unknown name. The query reads the name as [`bare_name`] does.
fn oid_of(name: &Expr, names: impl IntoIterator<Item = (i64, String)>) -> Expr {
    const UNQUOTED: &str = r#"CASE WHEN $1 LIKE '%"%' THEN replace($1, '"', '') ELSE lower($1) END"#;
    let cases: String = names.into_iter().map(|(oid, name)| format!("WHEN '{name}' THEN {oid} ")).collect();
    template(&format!(r"CASE regexp_replace({UNQUOTED}, '^(public|pg_catalog)\.', '') {cases} END"), [name])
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
