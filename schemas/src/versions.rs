//! The released versions of each topic's schema, and the header that names one.

use std::sync::LazyLock;

use apache_avro::writer::datum::GenericDatumWriter;
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm};
use bytes::Bytes;
use serde::Serialize;

use crate::DecodeError;

// A released file never changes. A new version goes last, and may only add fields that have defaults, or let one be null.
pub static PASTES: LazyLock<Family> =
    LazyLock::new(|| Family::new(&[include_str!("../avro/paste.v1.avsc"), include_str!("../avro/paste.v2.avsc")]));
pub static EVENTS: LazyLock<Family> =
    LazyLock::new(|| Family::new(&[include_str!("../avro/event.v1.avsc"), include_str!("../avro/event.v2.avsc")]));
pub static LOGS: LazyLock<Family> =
    LazyLock::new(|| Family::new(&[include_str!("../avro/log.v1.avsc"), include_str!("../avro/log.v2.avsc")]));
pub static REJECTS: LazyLock<Family> = LazyLock::new(|| Family::new(&[include_str!("../avro/reject.v1.avsc")]));

const MAGIC: [u8; 2] = [0xC3, 0x01];

/// apache-avro believes a corrupt length up to this. The largest honest field is a paste's body.
const MAX_FIELD_BYTES: usize = 2 << 20;

/// Every version of one topic's schema. Records are written in the newest and read in any.
pub struct Family {
    versions: Vec<Version>,
}

pub(crate) struct Version {
    pub fingerprint: u64,
    pub for_arrow: AvroSchema,
    pub for_serde: apache_avro::Schema,
}

impl Family {
    /// Takes the text of each version, oldest first.
    ///
    /// # Panics
    /// If one is no Avro schema.
    pub fn new(texts: &[&str]) -> Self {
        apache_avro::util::max_allocation_bytes(MAX_FIELD_BYTES);
        Self { versions: texts.iter().map(|text| Version::new(text)).collect() }
    }

    pub(crate) fn newest(&self) -> &Version {
        self.versions.last().expect("a family has a first version")
    }

    /// The bytes after the header, if the record is of this version, counted from 1.
    pub(crate) fn datum_of<'a>(&self, version: usize, record: &'a [u8]) -> Option<&'a [u8]> {
        record.strip_prefix(&MAGIC)?.strip_prefix(&self.versions[version - 1].fingerprint.to_le_bytes())
    }

    /// The version that a record's header names, and the bytes after the header.
    pub(crate) fn open<'a>(&self, record: &'a [u8]) -> Result<(&Version, &'a [u8]), DecodeError> {
        let header = record.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk);
        let (fingerprint, body) = header.ok_or(DecodeError::NotAvro)?;
        let fingerprint = u64::from_le_bytes(*fingerprint);
        let version = self.versions.iter().find(|version| version.fingerprint == fingerprint);
        Ok((version.ok_or(DecodeError::UnknownSchema(fingerprint))?, body))
    }
}

impl Version {
    fn new(text: &str) -> Self {
        let for_arrow = AvroSchema::new(text.to_owned());
        // apache-avro's fingerprint differs from every other library's once a schema has a logical type.
        let Ok(Fingerprint::Rabin(fingerprint)) = for_arrow.fingerprint(FingerprintAlgorithm::Rabin) else {
            panic!("not an Avro schema: {text}");
        };
        Self { fingerprint, for_arrow, for_serde: apache_avro::Schema::parse_str(text).expect("an Avro schema") }
    }
}

/// Writes records in a family's newest version.
pub(crate) struct Encoder {
    fingerprint: u64,
    writer: GenericDatumWriter<'static>,
}

impl Encoder {
    pub fn new(family: &'static Family) -> Self {
        let version = family.newest();
        let writer = GenericDatumWriter::builder(&version.for_serde).build().expect("the schema names no other");
        Self { fingerprint: version.fingerprint, writer }
    }

    pub fn encode(&self, record: &impl Serialize, expected_bytes: usize) -> Bytes {
        let mut out = Vec::with_capacity(expected_bytes);
        out.extend(MAGIC);
        out.extend(self.fingerprint.to_le_bytes());
        self.writer.write_ser(&mut out, record).expect("each record type mirrors its schema");
        out.into()
    }
}
