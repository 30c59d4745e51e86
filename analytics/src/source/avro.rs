//! Writes an Avro datum as JSON, by the schema that it was written with.
//!
//! The libraries' decoders bound neither nesting nor the length of an array of nulls, and these records are strangers'.

use std::fmt::Write;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Names, NamespaceRef, ResolvedSchema, UuidSchema};
use arrow::datatypes::i256;
use spillway_schemas::Datum;
use uuid::Uuid;

use super::{ColumnType, Field};
use crate::sql::postgres::values::calendar::{DAY, clock_text};
use crate::sql::postgres::values::decimal::Decimal;
use crate::sql::postgres::values::time_text::timestamp_text;

const MAX_DEPTH: usize = 64;
const MAX_JSON_BYTES: usize = 16 << 20;
/// The one field of a topic whose schema is no record.
const WHOLE_VALUE: &str = "value";

pub struct WriterSchema {
    root: Schema,
    names: Names,
}

impl WriterSchema {
    /// `references` are the schemas that `text` names, each after those that it names itself.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let references = references.iter().map(|text| without_defaults(text)).collect::<Result<Vec<_>, _>>()?;
        let (root, others) =
            Schema::parse_str_with_list(&without_defaults(text)?, references).map_err(|error| error.to_string())?;
        let resolved = ResolvedSchema::new_with_schemata(others.iter().chain([&root]).collect());
        let names = resolved.map_err(|error| error.to_string())?.get_names().clone();
        let names = names.into_iter().map(|(name, schema)| (name, schema.clone())).collect();
        Ok(Self { root, names })
    }

    pub fn fields(&self) -> Vec<Field> {
        let field = |name: &str, schema| Field { name: name.into(), r#type: self.column_type(schema) };
        match self.top_record() {
            Some(Schema::Record(record)) => record.fields.iter().map(|it| field(&it.name, &it.schema)).collect(),
            _ => vec![field(WHOLE_VALUE, &self.root)],
        }
    }

    /// One JSON object.
    pub fn to_json(&self, datum: &[u8]) -> Result<String, String> {
        let mut writer = JsonWriter { names: &self.names, datum: Datum(datum), json: String::new() };
        match writer.value(&self.root, None, 0) {
            Some(()) if !writer.datum.0.is_empty() => Err("it has bytes after its last field".into()),
            Some(()) if self.top_record().is_some() => Ok(writer.json),
            Some(()) => Ok(format!("{{\"{WHOLE_VALUE}\":{}}}", writer.json)),
            None => Err(format!(
                "it does not match its schema, is nested over {MAX_DEPTH} deep, or has a time outside the years 1 to 9999"
            )),
        }
    }

    fn top_record(&self) -> Option<&Schema> {
        Some(only_variant(&self.root)).filter(|schema| matches!(schema, Schema::Record(_)))
    }

    fn column_type(&self, schema: &Schema) -> ColumnType {
        match only_variant(schema) {
            Schema::Boolean => ColumnType::Boolean,
            Schema::Int | Schema::Long => ColumnType::Bigint,
            Schema::Float | Schema::Double => ColumnType::Double,
            Schema::Date => ColumnType::Date,
            Schema::Decimal(it) => ColumnType::decimal(it.precision.get(), it.scale).unwrap_or(ColumnType::Text),
            Schema::Ref { name } if let Some(named) = self.names.get(name) => self.column_type(named),
            other if ticks_a_second(other).is_some() => ColumnType::Timestamp,
            _ => ColumnType::Text,
        }
    }
}

/// The type in a union of null and one type, or else the schema itself.
fn only_variant(schema: &Schema) -> &Schema {
    match schema {
        Schema::Union(union) if let [Schema::Null, only] | [only, Schema::Null] | [only] = union.variants() => only,
        _ => schema,
    }
}

fn ticks_a_second(schema: &Schema) -> Option<i128> {
    match schema {
        Schema::TimestampMillis | Schema::LocalTimestampMillis => Some(1_000),
        Schema::TimestampMicros | Schema::LocalTimestampMicros => Some(1_000_000),
        Schema::TimestampNanos | Schema::LocalTimestampNanos => Some(1_000_000_000),
        _ => None,
    }
}

/// Defaults are for readers' schemas, and registries hold some that the library would refuse.
fn without_defaults(schema: &str) -> Result<String, String> {
    fn strip(json: &mut serde_json::Value) {
        if let Some(object) = json.as_object_mut() {
            object.remove("default");
            object.values_mut().for_each(strip);
        }
        json.as_array_mut().into_iter().flatten().for_each(strip);
    }
    let mut json = serde_json::from_str(schema).map_err(|error| error.to_string())?;
    strip(&mut json);
    Ok(json.to_string())
}

/// Each method gives `None` if the datum is not valid, or passes a limit.
struct JsonWriter<'a> {
    names: &'a Names,
    datum: Datum<'a>,
    json: String,
}

impl<'a> JsonWriter<'a> {
    fn value(&mut self, schema: &Schema, namespace: NamespaceRef, depth: usize) -> Option<()> {
        (depth <= MAX_DEPTH && self.json.len() <= MAX_JSON_BYTES).then_some(())?;
        match schema {
            Schema::Record(record) => {
                self.json.push('{');
                for (place, field) in record.fields.iter().enumerate() {
                    write!(self.json, "{}\"{}\":", if place == 0 { "" } else { "," }, field.name).ok()?;
                    self.value(&field.schema, record.name.namespace().or(namespace), depth + 1)?;
                }
                self.json.push('}');
                Some(())
            }
            Schema::Array(array) => self.blocks(['[', ']'], |writer| writer.value(&array.items, namespace, depth + 1)),
            Schema::Map(map) => self.blocks(['{', '}'], |writer| {
                writer.scalar(&Schema::String)?;
                writer.json.push(':');
                writer.value(&map.types, namespace, depth + 1)
            }),
            Schema::Union(union) => {
                let variant = union.variants().get(usize::try_from(self.datum.long()?).ok()?)?;
                self.value(variant, namespace, depth)
            }
            Schema::Ref { name } => {
                let name = name.fully_qualified_name(namespace);
                self.value(self.names.get(&name)?, name.namespace(), depth)
            }
            scalar => self.scalar(scalar),
        }
    }

    /// Arrays and maps come in blocks, each after its count. A negative count is followed by the block's size.
    fn blocks(&mut self, [open, close]: [char; 2], mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.json.push(open);
        let first = self.json.len();
        while let Some(count) = Some(self.datum.long()?).filter(|&count| count != 0) {
            if count < 0 {
                self.datum.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.json.extend((self.json.len() > first).then_some(','));
                item(self)?;
            }
        }
        self.json.push(close);
        Some(())
    }

    fn scalar(&mut self, schema: &Schema) -> Option<()> {
        let value: serde_json::Value = match schema {
            Schema::Null => serde_json::Value::Null,
            Schema::Boolean => (*[false, true].get(usize::from(self.take(1)?[0]))?).into(),
            Schema::Int | Schema::Long => self.datum.long()?.into(),
            // By way of its shortest digits, so that 0.1 stays 0.1.
            Schema::Float => float(f32::from_le_bytes(self.take(4)?.try_into().ok()?).to_string().parse().ok()?),
            Schema::Double => float(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Schema::String | Schema::Uuid(UuidSchema::String) => self.datum.text()?.into(),
            Schema::Enum(choice) => choice.symbols.get(usize::try_from(self.datum.long()?).ok()?)?.as_str().into(),
            Schema::Bytes => hex::encode(self.datum.bytes()?).into(),
            Schema::Fixed(fixed) | Schema::Duration(fixed) => hex::encode(self.take(fixed.size)?).into(),
            Schema::Uuid(UuidSchema::Bytes) => Uuid::from_slice(self.datum.bytes()?).ok()?.to_string().into(),
            Schema::Uuid(UuidSchema::Fixed(_)) => Uuid::from_slice(self.take(16)?).ok()?.to_string().into(),
            Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), scale, .. }) => {
                return decimal(self.take(fixed.size)?, *scale as i64, &mut self.json);
            }
            Schema::Decimal(DecimalSchema { scale, .. }) => {
                return decimal(self.datum.bytes()?, *scale as i64, &mut self.json);
            }
            Schema::BigDecimal => {
                let mut parts = Datum(self.datum.bytes()?);
                return decimal(parts.bytes()?, parts.long()?, &mut self.json);
            }
            Schema::Date => instant(i128::from(self.datum.long()?) * i128::from(DAY))?[..10].into(),
            Schema::TimeMillis => time_of_day(self.datum.long()?.checked_mul(1000)?)?.into(),
            Schema::TimeMicros => time_of_day(self.datum.long()?)?.into(),
            time => instant((i128::from(self.datum.long()?) * 1_000_000).div_euclid(ticks_a_second(time)?))?.into(),
        };
        write!(self.json, "{value}").ok()
    }

    fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.datum.0.split_off(..bytes)
    }
}

fn float(number: f64) -> serde_json::Value {
    if number.is_finite() { number.into() } else { number.to_string().replace("inf", "Infinity").into() }
}

/// `units` are in two's complement, with the highest byte first.
fn decimal(units: &[u8], scale: i64, json: &mut String) -> Option<()> {
    const MAX_SCALE: i64 = 76;
    let mut bytes = [if units.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 }; 32];
    bytes[32_usize.checked_sub(units.len())?..].copy_from_slice(units);
    let units = i256::from_be_bytes(bytes);
    match scale {
        0..=MAX_SCALE => write!(json, "{}", Decimal { units, scale: scale as i32 }).ok(),
        _ => write!(json, "{units}e{}", scale.checked_neg()?).ok(),
    }
}

fn instant(micros: i128) -> Option<String> {
    let micros = i64::try_from(micros).ok().filter(|micros| spillway_schemas::READABLE_MICROS.contains(micros))?;
    Some(timestamp_text(micros).ok()?.replace(' ', "T") + "Z")
}

fn time_of_day(micros: i64) -> Option<String> {
    (0..DAY).contains(&micros).then(|| clock_text(micros))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TREE: &str = r#"{"type": "record", "name": "Tree", "namespace": "test", "fields": [
        {"name": "nulls", "type": {"type": "array", "items": "null"}},
        {"name": "child", "type": ["null", "Tree"], "default": "not even valid"}]}"#;

    fn tree(datum: &[u8]) -> Result<String, String> {
        WriterSchema::parse(TREE, &[]).unwrap().to_json(datum)
    }

    #[test]
    fn a_datum_is_read_whole_or_not_at_all() {
        let json = r#"{"nulls":[null,null],"child":{"nulls":[],"child":null}}"#;
        assert_eq!(tree(&[3, 0, 0, 2, 0, 0]).as_deref(), Ok(json));
        assert!(tree(&[0]).is_err() && tree(&[0, 0, 0]).is_err());
    }

    #[test]
    fn endless_nesting_and_endless_nulls_are_refused() {
        assert!(tree(&[0, 2].repeat(100_000)).is_err());
        assert!(tree(&[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0, 0]).is_err());
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn whatever_is_read_is_json(datum in prop::collection::vec(0..6_u8, 0..8)) {
            if let Ok(json) = tree(&datum) {
                prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
            }
        }
    }
}
