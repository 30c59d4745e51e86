//! Decodes a source's records into the columns that one query reads, and finds the fields that have no column yet.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringBuilder};
use arrow::datatypes::{self, DataType, Schema, SchemaRef};
use foldhash::{HashMap, HashMapExt};
use parking_lot::Mutex;
use spillway_domain::StoreResult;
use spillway_domain::stores::log::Record;
use spillway_schemas::{DecodeError, Decoded};

use super::avro::WriterSchema;
use super::members::each_member;
use super::registry::{Lookup, RegistryClient};
use super::values::{Builder, Value};
use super::{ColumnType, Field, Format, MAX_COLUMNS, RECORD_KEY, Source};
use crate::{LakeError, LakeResult};

const MAX_FIELD_NAME_BYTES: usize = 256;
/// A few bytes of Avro can stand for megabytes of JSON, so a batch ends once it has made this much.
const MAX_BATCH_JSON_BYTES: usize = 32 << 20;
const MAX_CACHED_SCHEMAS: usize = 1000;
/// How much of a value a cause quotes.
const QUOTED_CHARS: usize = 48;

/// The schemas that a batch's records name, by id.
type Schemas = HashMap<u32, Lookup>;

pub struct SourceDecoder {
    /// With only the columns that are read, so that a fault in any other field rejects nothing.
    pub(crate) source: Source,
    /// Whether the query would select a new field too.
    reads_all: bool,
    /// Each field's place among the columns.
    places: HashMap<String, usize>,
    registry: RegistryClient,
    known_schemas: Mutex<HashMap<u32, Arc<WriterSchema>>>,
}

impl SourceDecoder {
    /// A decoder of every column.
    pub fn new(source: Source, registry: RegistryClient) -> Self {
        let places = source.columns.iter().zip(0..).map(|(column, place)| (column.field.name.clone(), place)).collect();
        Self { source, reads_all: true, places, registry, known_schemas: Mutex::default() }
    }

    pub(crate) fn reading_only(mut self, is_read: impl Fn(&str) -> bool) -> Self {
        self.source.columns.retain(|column| is_read(&column.name));
        Self { reads_all: false, ..Self::new(self.source, self.registry) }
    }

    /// The fields with no column, of the topic's newest schema and of these records.
    pub async fn new_fields(&self, records: &[Record]) -> StoreResult<Vec<Field>> {
        let mut found = NewFields::default();
        if let Format::Avro { registry } = &self.source.format
            && let Ok(newest) = self.registry.newest(registry, self.source.topic.name()).await?
        {
            self.note_fields_of(&newest, &mut found);
        }
        self.read(records, &self.schemas_of(records).await?, &mut found);
        Ok(found.0)
    }

    /// Fails with [`LakeError::NewFields`] rather than leave out a field that the query would select. It may read only
    /// the first of the records.
    pub(crate) async fn decode(&self, records: &[Record]) -> LakeResult<Decoded> {
        let mut found = NewFields::default();
        let decoded = self.read(records, &self.schemas_of(records).await?, &mut found);
        if found.0.is_empty() { Ok(decoded) } else { Err(LakeError::NewFields(found.0)) }
    }

    /// What `rejected` shows of a record: its text, or its key if it has no value. Bytes cannot be redacted.
    pub(crate) fn show(&self, record: &Record) -> Option<String> {
        if record.payload.is_empty() {
            return record.key.as_deref().map(|key| serde_json::json!({ RECORD_KEY: key_text(key) }).to_string());
        }
        let schema = split_schema_id(&record.payload)
            .and_then(|(id, _)| Some((id, Ok(self.known_schemas.lock().get(&id)?.clone()))));
        let json = self.json_of(&record.payload, &schema.into_iter().collect()).ok();
        json.or_else(|| as_text(&record.payload).map(Cow::from)).map(Cow::into_owned)
    }

    async fn schemas_of(&self, records: &[Record]) -> StoreResult<Schemas> {
        let mut schemas = Schemas::new();
        let Format::Avro { registry } = &self.source.format else { return Ok(schemas) };
        if self.known_schemas.lock().len() > MAX_CACHED_SCHEMAS {
            self.known_schemas.lock().clear();
        }
        for (id, _) in records.iter().filter_map(|record| split_schema_id(&record.payload)) {
            if let Entry::Vacant(entry) = schemas.entry(id) {
                let known = self.known_schemas.lock().get(&id).cloned();
                let found = match known {
                    Some(schema) => Ok(schema),
                    None => self.registry.by_id(registry, id).await?,
                };
                self.known_schemas.lock().extend(found.clone().ok().map(|schema| (id, schema)));
                entry.insert(found);
            }
        }
        Ok(schemas)
    }

    fn read(&self, records: &[Record], schemas: &Schemas, found: &mut NewFields) -> Decoded {
        let mut ids: Vec<_> = schemas.keys().collect();
        ids.sort();
        ids.into_iter().flat_map(|id| &schemas[id]).for_each(|schema| self.note_fields_of(schema, found));

        let mut columns: Vec<_> = self.source.columns.iter().map(|column| Builder::new(column.field.r#type)).collect();
        let (mut keys, mut unusable, mut json_bytes) = (StringBuilder::new(), Vec::new(), 0);
        for (index, record) in records.iter().enumerate() {
            if json_bytes > MAX_BATCH_JSON_BYTES {
                break;
            }
            let added = self.json_of(&record.payload, schemas).and_then(|json| {
                json_bytes += json.len();
                let values = self.values_of(&json, found).map_err(DecodeError::Foreign)?;
                columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
                keys.append_option(record.key.as_deref().map(key_text));
                Ok(())
            });
            unusable.extend(added.err().map(|cause| (index, cause)));
        }
        let columns = columns.into_iter().map(Builder::finish).chain([Arc::new(keys.finish()) as _]).collect();
        let rows = RecordBatch::try_new(self.source.schema(), columns).expect("each builder has its column's type");
        Decoded { rows, unusable }
    }

    fn json_of<'a>(&self, payload: &'a [u8], schemas: &Schemas) -> Result<Cow<'a, str>, DecodeError> {
        let json = match (&self.source.format, split_schema_id(payload)) {
            _ if payload.is_empty() => return Err(DecodeError::Tombstone),
            // Confluent's serializer of JSON also puts a schema's id first.
            (Format::Json, framed) => str::from_utf8(framed.map_or(payload, |(_, json)| json))
                .map(|json| json.trim_start_matches('\u{feff}').into())
                .map_err(|error| format!("not JSON: it is not UTF-8, from byte {} on", error.valid_up_to())),
            (Format::Avro { .. }, Some((id, datum))) if let Some(found) = schemas.get(&id) => {
                found.clone().and_then(|schema| schema.to_json(datum)).map(Cow::from)
            }
            _ => {
                Err("not Avro in Confluent's wire format: it does not start with a zero byte and a schema's id".into())
            }
        };
        json.map_err(DecodeError::Foreign)
    }

    /// A value for each column. Only a record that is otherwise good adds to `found`.
    fn values_of<'a>(&self, json: &'a str, found: &mut NewFields) -> Result<Vec<Value<'a>>, String> {
        let columns = &self.source.columns;
        let mut values: Vec<_> = columns.iter().map(|_| Value::Null).collect();
        let (mut next, mut misfit, mut others) = (0, None, Vec::new());
        each_member(json, |name, json| {
            // Most producers keep their fields in one order.
            let expected = columns.get(next).filter(|column| column.field.name == name).map(|_| next);
            let Some(place) = expected.or_else(|| self.places.get(&*name).copied()) else {
                return others
                    .extend(ColumnType::of_json(json).filter(|_| self.reads_all).map(|r#type| (name, r#type)));
            };
            next = place + 1;
            match Value::parse(json, columns[place].field.r#type) {
                Some(value) => values[place] = value,
                None => misfit = Some((&columns[place].field, json)),
            }
        })?;
        if let Some((Field { name, r#type }, json)) = misfit {
            let value: String = json.chars().take(QUOTED_CHARS).collect();
            return Err(format!(
                "`{name}` is {value}, which its {} column cannot hold: see the source's `columns`",
                r#type
            ));
        }
        if others.iter().any(|(name, _)| name.len() > MAX_FIELD_NAME_BYTES) {
            return Err(format!("a field's name is at most {MAX_FIELD_NAME_BYTES} bytes"));
        }
        if columns.len() + others.len() > MAX_COLUMNS {
            return Err(format!("a source has at most {MAX_COLUMNS} columns: select those that you need by name"));
        }
        // An Avro field has the type that its schema gives it.
        if self.source.format == Format::Json {
            others.into_iter().for_each(|(name, r#type)| found.note(Field { name: name.into(), r#type }));
        }
        Ok(values)
    }

    fn note_fields_of(&self, schema: &WriterSchema, found: &mut NewFields) {
        if self.reads_all && self.source.columns.len() < MAX_COLUMNS {
            schema.fields().into_iter().filter(|it| !self.places.contains_key(&it.name)).for_each(|it| found.note(it));
        }
    }
}

impl Source {
    /// The columns that come from a record itself.
    pub(crate) fn schema(&self) -> SchemaRef {
        let columns = self.columns.iter().map(|column| (column.name.as_str(), column.field.r#type.data_type()));
        let columns = columns.chain([(RECORD_KEY, DataType::Utf8)]);
        Arc::new(Schema::new(Vec::from_iter(columns.map(|(name, it)| datatypes::Field::new(name, it, true)))))
    }
}

#[derive(Default)]
struct NewFields(Vec<Field>);

impl NewFields {
    fn note(&mut self, field: Field) {
        let has_room = self.0.len() < MAX_COLUMNS;
        match self.0.iter_mut().find(|known| known.name == field.name) {
            Some(known) => known.r#type = known.r#type.widened(field.r#type),
            None => self.0.extend(has_room.then_some(field)),
        }
    }
}

/// Confluent's wire format is a zero byte, the id of a schema, and then the value.
fn split_schema_id(payload: &[u8]) -> Option<(u32, &[u8])> {
    let (id, value) = payload.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), value))
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// A key that is not text is written as PostgreSQL writes bytes.
fn key_text(key: &[u8]) -> Cow<'_, str> {
    as_text(key).map_or_else(|| format!("\\x{}", hex::encode(key)).into(), Cow::from)
}
