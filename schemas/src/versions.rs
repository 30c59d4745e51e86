//! The released versions of each topic's schema, and the header that names one.

use std::sync::LazyLock;

use apache_avro::writer::datum::GenericDatumWriter;
use bytes::Bytes;
use serde::Serialize;

// A released file never changes. A new version goes last, and may only add fields with defaults, or make one nullable.
// Each has its Rabin fingerprint beside it, since apache-avro's differs from every other library's for logical types.
pub static PASTES: LazyLock<VersionedSchema> = LazyLock::new(|| {
    VersionedSchema::new(&[
        (0xdf5a_f656_9de1_953e, include_str!("../avro/paste.v1.avsc")),
        (0x5d83_d7fc_94eb_fe02, include_str!("../avro/paste.v2.avsc")),
    ])
});
pub static EVENTS: LazyLock<VersionedSchema> = LazyLock::new(|| {
    VersionedSchema::new(&[
        (0x51af_d723_6d64_28bf, include_str!("../avro/event.v1.avsc")),
        (0x0d2c_b204_8d0c_d1bc, include_str!("../avro/event.v2.avsc")),
    ])
});
pub static LOGS: LazyLock<VersionedSchema> = LazyLock::new(|| {
    VersionedSchema::new(&[
        (0x517f_6db8_8c42_af89, include_str!("../avro/log.v1.avsc")),
        (0xe21c_3279_2016_e9e6, include_str!("../avro/log.v2.avsc")),
    ])
});
pub static REJECTS: LazyLock<VersionedSchema> =
    LazyLock::new(|| VersionedSchema::new(&[(0x8df8_1665_e448_ffa2, include_str!("../avro/reject.v1.avsc"))]));
pub static CARRIED: LazyLock<VersionedSchema> =
    LazyLock::new(|| VersionedSchema::new(&[(0x8da0_30f0_7f2d_3d41, include_str!("../avro/carried.v1.avsc"))]));

const MAGIC: [u8; 2] = [0xC3, 0x01];

/// The most that apache-avro allocates for a field whose length is corrupt. The largest real field is a paste's body.
const MAX_FIELD_BYTES: usize = 2 << 20;

/// Every version of one topic's schema. Records are written in the newest and read in any.
pub struct VersionedSchema {
    pub versions: Vec<Version>,
}

pub struct Version {
    pub fingerprint: u64,
    pub text: String,
    pub schema: apache_avro::Schema,
}

impl VersionedSchema {
    /// Takes the fingerprint and the text of each version, oldest first.
    ///
    /// # Panics
    /// If a version is not a valid Avro schema.
    pub fn new(versions: &[(u64, &str)]) -> Self {
        apache_avro::util::max_allocation_bytes(MAX_FIELD_BYTES);
        let parse = |&(fingerprint, text): &(u64, &str)| {
            let schema = apache_avro::Schema::parse_str(text).expect("an Avro schema");
            Version { fingerprint, text: text.to_owned(), schema }
        };
        Self { versions: versions.iter().map(parse).collect() }
    }

    pub(crate) fn newest(&self) -> &Version {
        self.versions.last().expect("a schema has a first version")
    }

    /// The header of a record in the newest version, with room for the whole record.
    pub(crate) fn start_record(&self, expected_bytes: usize) -> Vec<u8> {
        let mut record = Vec::with_capacity(expected_bytes);
        record.extend(MAGIC);
        record.extend(self.newest().fingerprint.to_le_bytes());
        record
    }

    /// The bytes after the header, if the record is of this version, counted from 1.
    pub(crate) fn datum_of<'a>(&self, version: usize, record: &'a [u8]) -> Option<&'a [u8]> {
        record.strip_prefix(&MAGIC)?.strip_prefix(&self.versions[version - 1].fingerprint.to_le_bytes())
    }

    /// The version that a record's header names, and the bytes after the header.
    pub fn open<'a>(&self, record: &'a [u8]) -> Result<(&Version, &'a [u8]), DecodeError> {
        let header = record.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk);
        let (fingerprint, body) = header.ok_or(DecodeError::NotAvro)?;
        let fingerprint = u64::from_le_bytes(*fingerprint);
        let version = self.versions.iter().find(|version| version.fingerprint == fingerprint);
        Ok((version.ok_or(DecodeError::UnknownSchema(fingerprint))?, body))
    }
}

/// Why a record cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("not Avro single-object encoding: it does not start with C3 01 and a schema fingerprint")]
    NotAvro,
    /// A newer release may have written it.
    #[error("unknown schema, with fingerprint {:016x}", .0.swap_bytes())]
    UnknownSchema(u64),
    #[error("does not match its schema: {0}")]
    Malformed(String),
    /// A record of a foreign topic, which says that its key is deleted.
    #[error("it is a tombstone: it has no value")]
    Tombstone,
    /// A record of a foreign topic, and the whole cause.
    #[error("{0}")]
    Foreign(String),
}

/// Writes records in a schema's newest version.
pub(crate) struct Encoder {
    schema: &'static VersionedSchema,
    writer: GenericDatumWriter<'static>,
}

impl Encoder {
    pub fn new(schema: &'static VersionedSchema) -> Self {
        let writer = GenericDatumWriter::builder(&schema.newest().schema).build().expect("the schema names no other");
        Self { schema, writer }
    }

    pub fn encode(&self, record: &impl Serialize, expected_bytes: usize) -> Bytes {
        let mut out = self.schema.start_record(expected_bytes);
        self.writer.write_ser(&mut out, record).expect("each record type mirrors its schema");
        out.into()
    }
}
