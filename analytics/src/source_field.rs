//! A field of a foreign topic's records: its type as a flows file spells it, and the type that a JSON value suggests.

use std::str::FromStr;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use spillway_domain::Invalid;

/// The column of a record's key.
pub(crate) const RECORD_KEY: &str = "record_key";

/// A member of a topic's records, as its producers spell it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub r#type: ColumnType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr)]
#[display(rename_all = "UPPERCASE")]
pub enum ColumnType {
    /// Also holds any other value, as JSON.
    Text,
    Bigint,
    Double,
    Boolean,
    Timestamp,
    Date,
    #[display("DECIMAL({_0}, {_1})")]
    Decimal(u8, u8),
}

impl ColumnType {
    pub(crate) fn decimal(digits: usize, scale: usize) -> Option<Self> {
        let fits = (1..=DECIMAL128_MAX_PRECISION.into()).contains(&digits) && scale <= digits;
        fits.then_some(Self::Decimal(digits as u8, scale as u8))
    }

    /// The narrowest type that holds a JSON value as it is. `None` for null.
    pub(crate) fn of_json(json: &str) -> Option<Self> {
        Some(match json.as_bytes().first()? {
            b'n' => return None,
            b't' | b'f' => Self::Boolean,
            b'"' | b'{' | b'[' => Self::Text,
            _ if json.parse::<i64>().is_ok() => Self::Bigint,
            _ if json.contains(['.', 'e', 'E']) => Self::Double,
            _ => Self::Text,
        })
    }

    /// A type that holds the values of both.
    pub(crate) fn widened(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Bigint | Self::Double, Self::Bigint | Self::Double) => Self::Double,
            _ => Self::Text,
        }
    }
}

impl FromStr for ColumnType {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.to_ascii_uppercase().replace(' ', "");
        let decimal = || {
            let sizes = name.strip_prefix("DECIMAL(").or(name.strip_prefix("NUMERIC("))?.strip_suffix(')')?;
            let (digits, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
            Self::decimal(digits.parse().ok()?, scale.parse().ok()?)
        };
        match name.as_str() {
            "TEXT" | "VARCHAR" | "JSON" => Ok(Self::Text),
            "BIGINT" | "INTEGER" | "INT" => Ok(Self::Bigint),
            "DOUBLE" | "DOUBLEPRECISION" | "FLOAT" => Ok(Self::Double),
            "BOOLEAN" => Ok(Self::Boolean),
            "TIMESTAMP" | "TIMESTAMPTZ" => Ok(Self::Timestamp),
            "DATE" => Ok(Self::Date),
            _ => decimal().ok_or_else(|| {
                let known =
                    "TEXT, BIGINT, DOUBLE, BOOLEAN, TIMESTAMP, DATE or DECIMAL(digits, places) of up to 38 digits";
                Invalid(format!("unknown type {text:?}: write {known}"))
            }),
        }
    }
}
