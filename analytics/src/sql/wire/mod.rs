//! Values in PostgreSQL's protocol: their types, parameters on the way in, and rows on the way out.
//!
//! arrow-pg is not used, since its `numeric` holds 28 digits of our 38.

mod names;
mod numeric;
mod parameter;
mod rows;
mod types;

pub(super) use self::names::ColumnNames;
pub(super) use self::parameter::{BoundValue, decode_parameter, split_array};
pub(super) use self::rows::{columns_of, encode_rows};
pub(super) use self::types::{PgType, Scalar, type_modifier};
use super::postgres::values::calendar::DAY;

/// PostgreSQL counts its dates and times from the year 2000.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS * DAY;
