//! What a query takes and gives when it comes by PostgreSQL's protocol. Types go by PostgreSQL's OIDs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The one database.
pub const DATABASE: &str = "spillway";
pub const TEXT_OID: u32 = 25;

/// What `current_user` and `current_setting` give.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub user: String,
    pub process_id: i32,
    /// By their names in lower case.
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireColumn {
    pub name: String,
    pub type_oid: u32,
    /// -1 for a type of no fixed size.
    pub type_size: i16,
    /// A `numeric`'s digits and scale, and otherwise -1.
    pub type_modifier: i32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireDescription {
    pub parameter_oids: Vec<u32>,
    pub columns: Vec<WireColumn>,
}

/// The entry for item `index` in a list that has none for "all the default", one for all, or one for each.
pub fn is_binary(formats: &[bool], index: usize) -> bool {
    formats.get(if formats.len() == 1 { 0 } else { index }).copied().unwrap_or(false)
}
