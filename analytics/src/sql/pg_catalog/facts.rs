//! The tables beneath `tables.sql`: what the lake has, and who is asking.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use spillway_domain::services::sql_wire::Login;

use crate::sql::catalog::Relation;
use crate::sql::wire::{PgType, type_modifier};

/// PostgreSQL keeps the OIDs below this for itself.
const FIRST_USER_OID: u32 = 16_384;

type Table = Result<Arc<dyn TableProvider>>;

/// It follows from the name alone, so it is the same in every query and on every node.
pub fn relation_oid(name: &str) -> i32 {
    let hash =
        u32::from_le_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().expect("a hash has 32 bytes"));
    (FIRST_USER_OID + hash % (i32::MAX as u32 - FIRST_USER_OID)) as i32
}

pub fn relations(all: &[Relation]) -> Table {
    table([
        ("oid", numbers(all, |it| relation_oid(&it.name))),
        ("name", texts(all, |it| it.name.clone())),
        ("is_view", Arc::new(BooleanArray::from_iter(all.iter().map(|it| Some(it.is_view))))),
        ("query", Arc::new(StringArray::from_iter(all.iter().map(|it| it.query.as_deref())))),
        ("column_count", numbers(all, |it| it.schema.fields().len() as i32)),
    ])
}

pub fn columns(relations: &[Relation]) -> Table {
    let all = relations.iter().flat_map(|of| (1..).zip(of.schema.fields()).map(move |(place, it)| (of, place, it)));
    let all: Vec<_> = all.collect();
    table([
        ("relation_oid", numbers(&all, |(relation, ..)| relation_oid(&relation.name))),
        ("relation", texts(&all, |(relation, ..)| relation.name.clone())),
        ("place", numbers(&all, |(_, place, _)| *place)),
        ("name", texts(&all, |(.., field)| field.name().clone())),
        ("type_oid", numbers(&all, |(.., field)| PgType::of(field.data_type()).oid() as i32)),
        ("modifier", numbers(&all, |(.., field)| type_modifier(field.data_type()))),
    ])
}

pub fn types() -> Table {
    let all: Vec<_> = PgType::all().map(|it| (it, it.scalar.facts())).collect();
    table([
        ("oid", numbers(&all, |(it, _)| it.oid() as i32)),
        ("name", texts(&all, |(it, facts)| format!("{}{}", if it.is_array { "_" } else { "" }, facts.name))),
        ("sql_name", texts(&all, |(it, _)| it.sql_name())),
        ("size", numbers(&all, |(it, _)| it.size().into())),
        ("category", texts(&all, |(it, facts)| if it.is_array { "A" } else { facts.category }.into())),
        ("element_oid", numbers(&all, |(it, facts)| if it.is_array { facts.oid as i32 } else { 0 })),
        ("array_oid", numbers(&all, |(it, facts)| if it.is_array { 0 } else { facts.array_oid as i32 })),
    ])
}

pub fn login(login: &Login) -> Table {
    table([("name", texts(&[login], |it| it.user.clone()))])
}

pub fn settings(login: &Login) -> Table {
    let all: Vec<_> = login.settings.iter().collect();
    table([("name", texts(&all, |it| it.0.clone())), ("setting", texts(&all, |it| it.1.clone()))])
}

fn numbers<T>(rows: &[T], value: impl Fn(&T) -> i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(rows.iter().map(value)))
}

fn texts<T>(rows: &[T], value: impl Fn(&T) -> String) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.iter().map(value)))
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Table {
    let rows = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?;
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}
