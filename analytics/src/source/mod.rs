//! A foreign Kafka topic as a table: each field of its records is a column, and new fields add columns.
//!
//! `avro` turns a record into JSON with a schema from `registry`, so that `decoder` reads both formats alike.

mod avro;
mod decoder;
mod members;
mod registry;
mod values;

use serde::{Deserialize, Serialize};
use spillway_domain::stores::log::Topic;
use url::Url;

pub use self::decoder::SourceDecoder;
pub use self::registry::RegistryClient;
use crate::TableName;
use crate::import::column_name;
use crate::source_field::RECORD_KEY;
pub use crate::source_field::{ColumnType, Field};

/// A record with a field past this many is rejected, so that a producer cannot widen a table without end.
pub const MAX_COLUMNS: usize = 500;
const MAX_NAME_BYTES: usize = 60;
/// What a flow's query sees beside the fields.
const TAKEN_NAMES: [&str; 6] = [RECORD_KEY, "received_at", "date", "log_incarnation", "log_partition", "log_offset"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub name: TableName,
    pub topic: Topic,
    pub format: Format,
    /// In the order in which they were found.
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    /// In Confluent's wire format.
    Avro {
        registry: Url,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub field: Field,
}

impl Source {
    /// Gives a column to each field that has none, while there is room.
    pub fn add_columns(&mut self, fields: impl IntoIterator<Item = Field>) {
        for field in fields {
            if self.columns.len() < MAX_COLUMNS && self.columns.iter().all(|column| column.field.name != field.name) {
                self.columns.push(Column { name: self.free_name(&field.name), field });
            }
        }
    }

    /// Sets the type of a field, which may also be called by its column's name. An unknown one gets a column.
    pub fn declare(&mut self, Field { name, r#type }: Field) {
        let place = self.columns.iter().position(|column| column.field.name == name);
        match place.or_else(|| self.columns.iter().position(|column| column.name == name.to_lowercase())) {
            Some(place) => self.columns[place].field.r#type = r#type,
            None => self.add_columns([Field { name, r#type }]),
        }
    }

    /// The name that an import would give the column, with a number if that is taken.
    fn free_name(&self, field: &str) -> String {
        let mut plain = column_name(field);
        plain.retain(|c| c.is_alphanumeric() || c == '_');
        plain.truncate(plain.floor_char_boundary(MAX_NAME_BYTES));
        let plain = if plain.is_empty() { "field".into() } else { plain };
        let is_free = |name: &String| !TAKEN_NAMES.contains(&&**name) && self.columns.iter().all(|it| it.name != *name);
        let mut names = [plain.clone()].into_iter().chain((2..).map(|copy| format!("{plain}_{copy}")));
        names.find(is_free).expect("the numbers do not end")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_gets_a_name_of_its_own_that_needs_no_quotes() {
        let (name, topic) = ("orders".parse().unwrap(), Topic::foreign("orders").unwrap());
        let mut source = Source { name, topic, format: Format::Json, columns: Vec::new() };
        let fields = ["orderId", "OrderID", "orderId", "date", "@timestamp", "user-agent", "", "?"];
        source.add_columns(fields.map(|name| Field { name: name.into(), r#type: ColumnType::Text }));
        let names: Vec<_> = source.columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names, ["orderid", "orderid_2", "date_2", "timestamp", "user_agent", "field", "field_2"]);
    }
}
