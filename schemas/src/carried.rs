//! The envelope of a record that a backup or a restore brought from another log.

use bytes::Bytes;

use crate::CARRIED;
use crate::datum_reader::Datum;
use crate::datum_writer::DatumWriter;

/// Room for the header, the time, and an origin.
const ENVELOPE_BYTES: usize = 80;

/// A record's place in an earlier log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin<'a> {
    pub incarnation: &'a str,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Origin<'a> {
    fn read(datum: &mut Datum<'a>) -> Option<Self> {
        Some(Self { incarnation: datum.text()?, partition: datum.long()?.try_into().ok()?, offset: datum.long()? })
    }
}

/// Oldest first. They stay encoded, since only a flow that has yet to pass the record looks at them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origins(Bytes);

impl Origins {
    pub fn iter(&self) -> impl Iterator<Item = Origin<'_>> {
        let mut datum = Datum(&self.0);
        std::iter::from_fn(move || Origin::read(&mut datum))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Carried {
    /// In microseconds. `None` if the record goes by the time of the log that it is in.
    pub received_at: Option<i64>,
    pub origins: Origins,
    pub record: Bytes,
}

impl Carried {
    /// The record for the next log, once it has left its place `from` in this one.
    pub fn encode(&self, from: Origin) -> Bytes {
        let mut out = DatumWriter(CARRIED.start_record(ENVELOPE_BYTES + self.origins.0.len() + self.record.len()));
        out.optional(self.received_at, DatumWriter::long);
        out.long(self.origins.iter().count() as i64 + 1);
        out.0.extend_from_slice(&self.origins.0);
        out.text(from.incarnation);
        out.long(from.partition.into());
        out.long(from.offset);
        out.long(0);
        out.bytes(&self.record);
        out.0.into()
    }

    /// `None` if the record is anything else.
    pub fn decode(envelope: &Bytes) -> Option<Self> {
        let (received_at, origins, record) = fields_of(envelope)?;
        Some(Self { received_at, origins: Origins(envelope.slice_ref(origins)), record: envelope.slice_ref(record) })
    }
}

/// The record in an envelope. Any other record is returned as it is.
pub fn without_envelope(record: &[u8]) -> &[u8] {
    fields_of(record).map_or(record, |(.., record)| record)
}

fn fields_of(envelope: &[u8]) -> Option<(Option<i64>, &[u8], &[u8])> {
    let mut datum = Datum(CARRIED.datum_of(1, envelope)?);
    let (received_at, count) = (datum.nullable(Datum::time)?, datum.long()?);
    let start = datum.0;
    for _ in 0..count {
        Origin::read(&mut datum)?;
    }
    let origins = &start[..start.len() - datum.0.len()];
    // The array's end.
    datum.symbol(0)?;
    let record = datum.bytes()?;
    datum.0.is_empty().then_some((received_at, origins, record))
}
