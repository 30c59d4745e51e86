//! Parquet's values as text, and nested ones as JSON. Arrow's own JSON has null for NaN, and fails on a map of numbers.

use std::slice::Iter;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use jiff::SignedDuration;
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::schema::types::{Type, TypePtr};
use serde_json::json;

use super::cells::{Cell, CellKind};
use super::dates::EPOCH;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
/// The deepest nesting allowed in a schema. A list or a map takes two levels.
const MAX_DEPTH: usize = 64;

/// What Arrow would misread: it wraps an INT96 after 2262, drops an interval's months, and leaves the rest as bytes.
#[derive(Clone, Copy)]
pub(super) enum RawType {
    Int96,
    Interval,
    Uuid,
    Text,
}

impl RawType {
    pub fn of(leaf: &Type) -> Option<Self> {
        match (leaf.get_basic_info().logical_type_ref(), leaf.get_basic_info().converted_type()) {
            (_, ConvertedType::INTERVAL) => Some(Self::Interval),
            (Some(LogicalType::Uuid), _) => Some(Self::Uuid),
            (_, ConvertedType::ENUM) => Some(Self::Text),
            _ => (leaf.get_physical_type() == PhysicalType::INT96).then_some(Self::Int96),
        }
    }

    fn text(self, bytes: &[u8]) -> Result<String> {
        let word = |index: usize| i64::from(u32::from_le_bytes(bytes.as_chunks().0[index]));
        Ok(match self {
            Self::Int96 => {
                let day = EPOCH.checked_add(SignedDuration::from_hours((word(2) - JULIAN_DAY_OF_EPOCH) * 24))?;
                day.checked_add(SignedDuration::from_nanos(word(1) << 32 | word(0)))?.to_string()
            }
            Self::Interval => format!("P{}M{}DT{}.{:03}S", word(0), word(1), word(2) / 1000, word(2) % 1000),
            Self::Uuid => uuid::Uuid::from_slice(bytes)?.to_string(),
            Self::Text => str::from_utf8(bytes)?.to_owned(),
        })
    }
}

/// The same schema with each INT96 and interval as the 12 plain bytes that it is stored in.
pub(super) fn with_raw_leaves(node: &TypePtr, depth: usize) -> Result<TypePtr> {
    Ok(Arc::new(match &**node {
        _ if depth > MAX_DEPTH => Err(format!("`{}` is nested more than {MAX_DEPTH} deep", node.name()))?,
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| with_raw_leaves(field, depth + 1)).collect::<Result<_>>()?;
            Type::GroupType { basic_info: basic_info.clone(), fields }
        }
        leaf if matches!(RawType::of(leaf), Some(RawType::Int96 | RawType::Interval)) => {
            let raw = Type::primitive_type_builder(leaf.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(12);
            raw.with_repetition(leaf.get_basic_info().repetition()).build()?
        }
        leaf => leaf.clone(),
    }))
}

pub(super) fn cells(array: &ArrayRef, leaves: &[Option<RawType>]) -> Result<Vec<Option<Cell>>> {
    // A column of bytes comes this way only if it is wanted as text.
    let leaves = if array.data_type().is_binary() { &[leaves[0].or(Some(RawType::Text))] } else { leaves };
    let kind = if array.data_type().is_numeric() { CellKind::Typed } else { CellKind::String };
    Ok(texts(array, &mut leaves.iter(), false)?.into_iter().map(|text| Some(Cell { text: text?, kind })).collect())
}

fn texts(array: &ArrayRef, leaves: &mut Iter<Option<RawType>>, as_json: bool) -> Result<Vec<Option<String>>> {
    let mut json = |array: &ArrayRef| -> Result<Vec<String>> {
        Ok(texts(array, leaves, true)?.into_iter().map(|text| text.unwrap_or("null".into())).collect())
    };
    let nulls = array.logical_nulls();
    let rows = (0..array.len()).map(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(row));
    let items = |all: &[String], ends: &[i32], row: usize| all[ends[row] as usize..ends[row + 1] as usize].join(",");
    let key = |key: &String| if key.starts_with('"') { key.clone() } else { json!(key).to_string() };
    Ok(match array.data_type() {
        Struct(fields) => {
            let members = array.as_struct().columns().iter().map(json).collect::<Result<Vec<_>>>()?;
            let member = |index: usize, row: usize| format!("{}:{}", json!(fields[index].name()), members[index][row]);
            let object = |row| (0..fields.len()).map(|index| member(index, row)).collect::<Vec<_>>().join(",");
            rows.map(|row| Some(format!("{{{}}}", object(row?)))).collect()
        }
        Map(..) => {
            let (keys, values) = (json(array.as_map().keys())?, json(array.as_map().values())?);
            let all: Vec<String> = keys.iter().zip(values).map(|(it, value)| format!("{}:{value}", key(it))).collect();
            rows.map(|row| Some(format!("{{{}}}", items(&all, array.as_map().offsets(), row?)))).collect()
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            let lists = cast(array, &List(item.clone()))?;
            let all = json(lists.as_list::<i32>().values())?;
            rows.map(|row| Some(format!("[{}]", items(&all, lists.as_list().offsets(), row?)))).collect()
        }
        Dictionary(_, values) => texts(&cast(array, values)?, leaves, as_json)?,
        // A printed UTC offset has no seconds, but some zones' historical offsets did.
        Timestamp(unit, Some(zone)) if &**zone != "UTC" => {
            texts(&cast(array, &Timestamp(*unit, Some("UTC".into())))?, leaves, as_json)?
        }
        leaf => {
            let encoded = leaves.next().copied().flatten().and_then(|it| Some((it, cast(array, &Binary).ok()?)));
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            let text = |row| {
                let text = match &encoded {
                    Some((encoded, bytes)) => encoded.text(bytes.as_binary::<i32>().value(row))?,
                    None => formatter.value(row).try_to_string()?,
                };
                let is_bare = *leaf == Boolean || (leaf.is_numeric() && text.ends_with(char::is_numeric));
                Ok(if as_json && !is_bare { json!(text).to_string() } else { text })
            };
            rows.map(|row| row.map(text).transpose()).collect::<Result<_>>()?
        }
    })
}
