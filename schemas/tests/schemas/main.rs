//! `released/` holds one record of every released version, written by fastavro. Those files never change.

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm};
use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use spillway_schemas::{
    CARRIED, Carried, DecodeError, Delivery, EVENTS, EventKind, EventRecord, Identity, LOGS, LogRecord, Origin, PASTES,
    PasteRecord, REJECTS, RejectRecord, VersionedSchema, Visibility, decode_batch, partition_key,
};

const PASTE_V1: &[u8] = include_bytes!("released/paste.v1.bin");
const PASTE_V2: &[u8] = include_bytes!("released/paste.v2.bin");
const EVENT_V1: &[u8] = include_bytes!("released/event.v1.bin");
const LOG_V1: &[u8] = include_bytes!("released/log.v1.bin");
const EVENT_V2: &[u8] = include_bytes!("released/event.v2.bin");
const LOG_V2: &[u8] = include_bytes!("released/log.v2.bin");
const REJECT_V1: &[u8] = include_bytes!("released/reject.v1.bin");
const WHEN: i64 = 1_798_761_600_000_001;

fn column(rows: &RecordBatch, name: &str) -> Vec<String> {
    (0..rows.num_rows()).map(|row| array_value_to_string(&rows[name], row).unwrap()).collect()
}

fn like(id: &str) -> Bytes {
    EventRecord::new(id, EventKind::Like, WHEN).encode()
}

fn fingerprint_of(schema: &str) -> u64 {
    match AvroSchema::new(schema.to_owned()).fingerprint(FingerprintAlgorithm::Rabin) {
        Ok(Fingerprint::Rabin(fingerprint)) => fingerprint,
        other => panic!("{other:?}"),
    }
}

fn released_paste() -> PasteRecord {
    PasteRecord {
        paste_id: 42,
        key: "aB3-x_9".into(),
        owner: Some("ops".into()),
        title: Some("Título".into()),
        syntax: Some("rust".into()),
        visibility: Visibility::Private,
        burn: true,
        size: 3,
        checksum: vec![7; 32].into(),
        created_at: WHEN,
        expires_at: Some(1_798_765_200_000_000),
        body: Bytes::from_static(b"\xff\x00\n"),
        long_key: Some("0123456789abcdefghijkA".into()),
        encrypted: true,
        files_size: Some(5_000_000),
        revision_of: Some("zY8_w-0".into()),
        revision: 4,
    }
}

#[test]
fn every_released_version_is_readable() {
    let plain = PasteRecord { encrypted: false, files_size: None, revision_of: None, revision: 1, ..released_paste() };
    assert_eq!(PasteRecord::decode(PASTE_V1).unwrap(), PasteRecord { long_key: None, ..plain });
    assert_eq!(PasteRecord::decode(PASTE_V2).unwrap(), released_paste());
    let pastes = decode_batch(&PASTES, &[PASTE_V1, PASTE_V2]).rows;
    assert_eq!(column(&pastes, "visibility"), ["private"; 2]);
    assert_eq!(column(&pastes, "revision_of"), ["", "zY8_w-0"]);
    let events = decode_batch(&EVENTS, &[EVENT_V1, EVENT_V2]).rows;
    let lines = decode_batch(&LOGS, &[LOG_V1, LOG_V2]).rows;
    assert_eq!(column(&events, "kind"), ["share"; 2]);
    assert_eq!(column(&lines, "message"), ["disk is 91% full"; 2]);
    for rows in [events, lines] {
        assert_eq!(column(&rows, "occurred_at"), ["2027-01-01T00:00:00.000001Z"; 2]);
        assert_eq!(column(&rows, "producer"), ["", "shop"]);
    }
    assert_eq!(RejectRecord::decode(REJECT_V1).unwrap().encode(), REJECT_V1);
}

#[test]
fn only_a_record_that_its_producer_may_repeat_has_an_identity() {
    let item = |index| Some(Identity::BatchItem { producer: Some("shop"), batch_id: &[1, 2], index });
    let event = Some(Identity::Event { producer: Some("shop"), event_id: "e-1" });
    assert_eq!([EVENT_V2, LOG_V2, REJECT_V1].map(Identity::of), [event, item(70), item(71)]);
    let others =
        [EVENT_V1, LOG_V1, PASTE_V1, &like("own"), &LogRecord::default().encode()].map(|it| Identity::of(it).is_some());
    assert_eq!(others, [false; 5]);
}

#[test]
fn every_published_schema_has_a_released_record() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for schema in folder.join("avro").read_dir().unwrap() {
        let record = folder.join("tests/schemas/released").join(schema.unwrap().file_name()).with_extension("bin");
        assert!(record.exists(), "{} is missing", record.display());
    }
}

#[test]
fn each_version_has_the_fingerprint_of_its_text() {
    for version in [&PASTES, &EVENTS, &LOGS, &REJECTS, &CARRIED].into_iter().flat_map(|schema| &schema.versions) {
        let expected = fingerprint_of(&version.text);
        assert_eq!(version.fingerprint, expected, "{expected:#x} is the fingerprint of {}", version.text);
    }
}

#[test]
fn we_write_the_same_bytes_as_fastavro() {
    let event = EventRecord {
        paste_id: Some(42),
        user_id: Some("u-7"),
        visitor: Some("v"),
        referrer_host: Some("example.org"),
        properties: Some(r#"{"n":1}"#),
        producer: Some("shop"),
        name: Some("Signed Up"),
        anonymous_id: Some("a-1"),
        delivery: Delivery::AtLeastOnce,
        ..EventRecord::new("e-1", EventKind::Share, WHEN)
    };
    let line = LogRecord {
        message: Some("disk is 91% full"),
        service: Some("api"),
        level: None,
        fields: Some(r#"{"pid":7}"#),
        occurred_at: Some(WHEN),
        producer: Some("shop"),
        batch_id: Some(&Bytes::from_static(&[1, 2])),
        batch_index: 70,
    };
    assert_eq!(released_paste().encode(), PASTE_V2);
    assert_eq!(event.encode(), EVENT_V2);
    assert_eq!(line.encode(), LOG_V2);
}

#[test]
fn records_from_before_and_after_a_new_optional_field_are_read_side_by_side() {
    let newest = include_str!("../../avro/event.v2.avsc");
    let mut next: serde_json::Value = serde_json::from_str(newest).unwrap();
    let region = serde_json::json!({"name": "region", "type": ["null", "string"], "default": null});
    next["fields"].as_array_mut().unwrap().push(region);
    let fingerprint = fingerprint_of(&next.to_string());
    let newer = [&[0xC3, 0x01], &fingerprint.to_le_bytes()[..], &like("new")[10..], b"\x02\x04eu"].concat();

    let decoded = decode_batch(
        &VersionedSchema::new(&[(fingerprint_of(newest), newest), (fingerprint, &next.to_string())]),
        &[&like("old"), &newer, &like("older")],
    );

    assert_eq!(decoded.unusable, []);
    assert_eq!(column(&decoded.rows, "event_id"), ["old", "new", "older"]);
    assert_eq!(column(&decoded.rows, "region"), ["", "eu", ""]);
    assert_eq!(decode_batch(&EVENTS, &[&newer]).unusable, [(0, DecodeError::UnknownSchema(fingerprint))]);
}

#[test]
fn each_kind_of_bad_record_is_set_aside_with_its_cause() {
    let good = like("ok");
    let mut bad_text = good.to_vec();
    bad_text[11] = 0xFF;
    let mut no_such_kind = good.to_vec();
    no_such_kind[13] = 100;
    let cases: [(&[u8], &str); 9] = [
        (b"", "not Avro"),
        (br#"{"kind": "like"}"#, "not Avro"),
        (LOG_V1, "unknown schema"),
        (&good[..10], "cut short"),
        (&good[..good.len() - 1], "does not match"),
        (&[&good[..], &good[..]].concat(), "bytes after its last field"),
        (&bad_text, "UTF"),
        (&no_such_kind, "does not match"),
        (&EventRecord::new("far", EventKind::Like, i64::MAX).encode(), "outside the years 1 to 9999"),
    ];
    for (bad, cause) in cases {
        let decoded = decode_batch(&EVENTS, &[&like("before"), bad, &like("after")]);
        assert_eq!(column(&decoded.rows, "event_id"), ["before", "after"], "{cause}");
        let [(1, error)] = &decoded.unusable[..] else { panic!("{cause}: {:?}", decoded.unusable) };
        assert!(error.to_string().contains(cause), "{error} should say {cause}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_record_never_harms_its_neighbours(at in 0..EVENT_V1.len(), damage: Vec<u8>, cut: bool) {
        let mut damaged = EVENT_V1.to_vec();
        damaged.splice(at..if cut { damaged.len() } else { at + 1 }, damage);

        let decoded = decode_batch(&EVENTS, &[&like("before"), &damaged, &like("after")]);

        let ids = column(&decoded.rows, "event_id");
        prop_assert_eq!(ids.len() + decoded.unusable.len(), 3);
        prop_assert_eq!([&ids[0], &ids[ids.len() - 1]], ["before", "after"]);
    }

    #[test]
    fn a_damaged_record_has_an_identity_only_if_it_decodes(is_event: bool, at: prop::sample::Index, byte: u8) {
        let (schema, record) = if is_event { (&*EVENTS, EVENT_V2) } else { (&*LOGS, LOG_V2) };
        let mut damaged = record.to_vec();
        *at.get_mut(&mut damaged) = byte;
        prop_assert!(Identity::of(&damaged).is_none() || decode_batch(schema, &[&damaged]).unusable.is_empty());
    }

    /// The API's tests read its records without Arrow, and rest on this.
    #[test]
    fn whatever_a_node_encodes_with_a_readable_time_decodes_to_arrow(
        text: String, other: Option<String>, number: i64, at in spillway_schemas::READABLE_MICROS,
    ) {
        let (other, id) = (other.as_deref(), Bytes::from(text.clone()));
        let event = EventRecord {
            paste_id: Some(number), user_id: other, properties: other, producer: other,
            ..EventRecord::new(&text, EventKind::Share, at)
        };
        let line = LogRecord {
            message: Some(&text), service: other, level: other, fields: other, occurred_at: Some(at), producer: other,
            batch_id: Some(&id), batch_index: number,
        };
        prop_assert_eq!(column(&decode_batch(&EVENTS, &[&event.encode()]).rows, "event_id"), [text.as_str()]);
        prop_assert_eq!(column(&decode_batch(&LOGS, &[&line.encode()]).rows, "message"), [text.as_str()]);
    }

    #[test]
    fn a_paste_reads_back_and_no_part_of_one_does(body: Vec<u8>, title: Option<String>, cut in 1..40usize) {
        let paste = PasteRecord { body: body.into(), title, ..released_paste() };
        let encoded = paste.encode();
        prop_assert_eq!(PasteRecord::decode(&encoded), Ok(paste));
        prop_assert!(PasteRecord::decode(&encoded[..encoded.len() - cut]).is_err());
    }
}

#[test]
fn a_record_that_is_carried_twice_keeps_its_time_its_places_and_its_partition() {
    let origins = [("first", 3, 70), ("second", 0, 9)];
    let origins = origins.map(|(incarnation, partition, offset)| Origin { incarnation, partition, offset });
    let plain = Carried { received_at: Some(WHEN), origins: Default::default(), record: EVENT_V2.into() };
    let twice = Carried::decode(&plain.encode(origins[0])).unwrap().encode(origins[1]);
    assert_eq!(twice, &include_bytes!("released/carried.v1.bin")[..]);

    let read = Carried::decode(&twice).unwrap();
    assert_eq!((read.received_at, &read.record[..]), (Some(WHEN), EVENT_V2));
    assert!(read.origins.iter().eq(origins));
    assert_eq!(partition_key(&twice).unwrap(), partition_key(EVENT_V2).unwrap());
    assert!((0..twice.len()).all(|length| Carried::decode(&twice.slice(..length)).is_none()));
}
