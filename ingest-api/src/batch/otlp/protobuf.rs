//! OTLP's binary encoding.

use std::iter::from_fn;

use base64::prelude::{BASE64_STANDARD, Engine};
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};
use serde_json::Value;

use super::encoding::{Children, Decoder, Encoding, Level};
use super::line::{Attributes, Line, scope_attributes};
use crate::http::{HttpResult, Problem};

pub struct Protobuf;

/// `google.rpc.Status`, whose code OTLP does not use.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl Encoding for Protobuf {
    fn media_type(&self) -> &'static str {
        "application/x-protobuf"
    }

    fn response(&self, partial_success: Option<(usize, String)>) -> Vec<u8> {
        let partial_success = partial_success.map(|(count, error_message)| ExportLogsPartialSuccess {
            rejected_log_records: count as i64,
            error_message,
        });
        ExportLogsServiceResponse { partial_success }.encode_to_vec()
    }

    fn status(&self, message: &str) -> Vec<u8> {
        Status { message: message.into() }.encode_to_vec()
    }
}

impl Decoder for Protobuf {
    fn open(level: Level, message: &[u8]) -> HttpResult<(Option<&[u8]>, Children<'_>)> {
        let (header_tag, child_tag) = if matches!(level, Level::Request) { (0, 1) } else { (1, 2) };
        let mut header = None;
        for field in nested(message) {
            let (tag, bytes) = field.map_err(invalid)?;
            header = if tag == header_tag { Some(bytes) } else { header };
        }
        let children = nested(message).flatten().filter(move |(tag, _)| *tag == child_tag);
        Ok((header, Box::new(children.map(|(_, bytes)| bytes))))
    }

    fn attributes(level: Level, header: &[u8]) -> HttpResult<Attributes> {
        if matches!(level, Level::Resource) {
            return Ok(attributes_of(Resource::decode(header).map_err(invalid)?.attributes));
        }
        let scope = InstrumentationScope::decode(header).map_err(invalid)?;
        Ok(scope_attributes(scope.name, scope.version, attributes_of(scope.attributes)))
    }

    fn line(record: &[u8]) -> HttpResult<Line> {
        let record = LogRecord::decode(record).map_err(invalid)?;
        Ok(Line {
            time_nanos: record.time_unix_nano,
            observed_nanos: record.observed_time_unix_nano,
            severity_number: record.severity_number,
            severity_text: record.severity_text,
            body: value_of(record.body),
            attributes: attributes_of(record.attributes),
            trace_id: hex::encode(record.trace_id),
            span_id: hex::encode(record.span_id),
            event_name: record.event_name,
        })
    }
}

fn invalid(error: DecodeError) -> Problem {
    Problem::invalid(error.to_string())
}

/// The tag and the bytes of each field of a message that may be a message itself. Read no further than an error.
fn nested(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, &[u8]), DecodeError>> {
    let mut next_field = move || {
        while !message.is_empty() {
            let (tag, wire_type) = decode_key(&mut message)?;
            let mut field = message;
            skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
            if wire_type == WireType::LengthDelimited {
                let length = decode_varint(&mut field)? as usize;
                return Ok(Some((tag, &field[..length])));
            }
        }
        Ok(None)
    };
    from_fn(move || next_field().transpose())
}

fn attributes_of(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, value_of(pair.value))).collect()
}

/// prost refuses a message that is nested over 100 deep, which bounds this recursion.
fn value_of(any: Option<AnyValue>) -> Value {
    match any.and_then(|any| any.value) {
        Some(Any::StringValue(text)) => text.into(),
        Some(Any::BoolValue(flag)) => flag.into(),
        Some(Any::IntValue(number)) => number.into(),
        Some(Any::DoubleValue(number)) if number.is_finite() => number.into(),
        Some(Any::DoubleValue(number)) => number.to_string().replace("inf", "Infinity").into(),
        Some(Any::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(Any::ArrayValue(array)) => array.values.into_iter().map(Some).map(value_of).collect(),
        Some(Any::KvlistValue(list)) => attributes_of(list.values).into_iter().collect(),
        // The other kind of value is for profiles alone.
        _ => Value::Null,
    }
}
