//! A record as JSON, read without Arrow, which these tests do not build.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use jiff::SignedDuration;
use jiff::civil::date;
use serde_json::Value;
use spillway_domain::stores::log::Topic;
use spillway_schemas::READABLE_MICROS;

/// Panics at whatever the lake would reject. Nulls are left out.
pub fn row(topic: Topic, record: &[u8]) -> Value {
    let (version, mut datum) = topic.schemas().unwrap().open(record).unwrap();
    let reader = GenericDatumReader::builder(&version.schema).build().unwrap();
    let Avro::Record(fields) = reader.read_value(&mut datum).unwrap() else { panic!("not a record") };
    assert!(datum.is_empty(), "there are bytes after the last field");
    Value::Object(fields.into_iter().map(|(name, value)| (name, json(value))).filter(|(_, it)| !it.is_null()).collect())
}

fn json(value: Avro) -> Value {
    match value {
        Avro::Union(_, value) => json(*value),
        Avro::Bytes(bytes) => hex::encode(bytes).into(),
        Avro::TimestampMicros(micros) => {
            assert!(READABLE_MICROS.contains(&micros), "{micros} is outside the years 1 to 9999");
            let digits = [(1_000_000, 0), (1000, 3)].iter().find(|(unit, _)| micros % unit == 0).map_or(6, |it| it.1);
            // `Timestamp` ends a day before the year 9999 does.
            format!("{:.digits$}Z", date(1970, 1, 1).at(0, 0, 0, 0) + SignedDuration::from_micros(micros)).into()
        }
        other => other.try_into().unwrap(),
    }
}
