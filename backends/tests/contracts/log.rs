//! What every implementation of `Log` does.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use spillway_domain::Stores;
use spillway_domain::stores::log::{
    Checkpoint, Checkpoints, Consumer, Log, MAX_RECORD_BYTES, Offsets, POLL_BYTES, POLL_RECORDS, Partition, Polled,
    Position, READ_RECORDS, Record, Topic,
};
use spillway_schemas::{Delivery, EventKind, EventRecord, Identity, LogRecord, ServerEvent, mark_resent};

use crate::assertions::{assert_says, refusal, wait_until};

const WAIT: Duration = Duration::from_millis(200);

on_both_profiles!(
    with_own_topics: a_record_is_fetched_by_its_position,
    racing_appends_each_get_their_own_position,
    a_record_past_the_limit_is_refused_with_its_batch,
    a_consumer_gets_each_record_once_in_bounded_polls,
    a_pause_gives_nothing_and_skips_nothing,
    a_trim_removes_records_and_reuses_no_offset,
    a_trim_spares_all_that_it_does_not_name,
    a_group_shares_partitions_and_outlives_a_member,
    records_are_found_by_their_times,
    a_range_is_read_whole_in_bounded_parts,
    copies_of_a_record_share_a_partition_and_other_records_spread,
    the_mark_of_serial_numbers_is_the_last_one_set,
);

pub fn numbered_payloads(count: usize, bytes: usize) -> Vec<Bytes> {
    (0..count).map(|n| format!("{n:08}{}", " ".repeat(bytes - 8)).into()).collect()
}

pub async fn end_offsets(log: &dyn Log, topic: Topic) -> Offsets {
    log.describe(topic).await.unwrap().held.into_iter().map(|(partition, held)| (partition, held.end)).collect()
}

/// A group's only member, reading from offset 0.
pub async fn start_consumer(log: &dyn Log, topic: Topic) -> Box<dyn Consumer> {
    let mut consumer = log.subscribe(topic, "readers").await.unwrap();
    let is_assigned = |polled| matches!(polled, Polled::Assigned(partitions) if !partitions.is_empty());
    wait_until("it has partitions", async || is_assigned(consumer.poll(WAIT).await.unwrap())).await;
    consumer.start(&end_offsets(log, topic).await.into_keys().map(|partition| (partition, 0)).collect()).await.unwrap();
    consumer
}

/// At least `count` records.
pub async fn read(consumer: &mut dyn Consumer, count: usize) -> Vec<Record> {
    let mut records = Vec::new();
    wait_until("the records have come", async || {
        match consumer.poll(WAIT).await.unwrap() {
            Polled::Records(batch) => {
                let before_last = batch.records.iter().rev().skip(1).map(|record| record.payload.len());
                assert!(before_last.sum::<usize>() < POLL_BYTES && batch.records.len() <= POLL_RECORDS);
                assert!(batch.records.iter().all(|it| it.position.offset < batch.reached[&it.position.partition]));
                records.extend(batch.records);
            }
            other => assert_eq!(other, Polled::Nothing),
        }
        records.len() >= count
    })
    .await;
    records
}

#[track_caller]
fn assert_holds_exactly(records: &[Record], payloads: &[Bytes]) {
    let mut next = Offsets::new();
    for Record { position, .. } in records {
        assert_eq!(next.insert(position.partition, position.offset + 1).unwrap_or(0), position.offset);
    }
    let mut found: Vec<_> = records.iter().map(|record| record.payload.clone()).collect();
    found.sort();
    assert!(found == payloads, "{} records are not the {} appended", found.len(), payloads.len());
}

async fn a_record_is_fetched_by_its_position(Stores { log, .. }: Stores) {
    for payload in [Bytes::from("small"), Bytes::new(), vec![0xff; MAX_RECORD_BYTES].into()] {
        let before = Timestamp::now() - SignedDuration::from_millis(1);
        let position = log.append(Topic::Pastes, payload.clone()).await.unwrap();
        let record = log.fetch(Topic::Pastes, position).await.unwrap().unwrap();
        assert!(record.position == position && record.payload == payload);
        assert!((before..=Timestamp::now()).contains(&record.appended_at));

        assert_eq!(log.fetch(Topic::Events, position).await.unwrap(), None);
        for ahead in [1, 1000] {
            let unwritten = Position { offset: position.offset + ahead, ..position };
            assert_eq!(log.fetch(Topic::Pastes, unwritten).await.unwrap(), None);
        }
    }
}

async fn racing_appends_each_get_their_own_position(Stores { log, .. }: Stores) {
    let payloads: Vec<Bytes> = (0..200_usize).map(|n| vec![n as u8; 1 + n * n * 2].into()).collect();
    let appends = payloads.iter().map(|payload| log.append(Topic::Pastes, payload.clone()));
    for (position, payload) in futures::future::try_join_all(appends).await.unwrap().into_iter().zip(&payloads) {
        assert!(log.fetch(Topic::Pastes, position).await.unwrap().unwrap().payload == payload, "{position:?}");
    }
}

async fn a_record_past_the_limit_is_refused_with_its_batch(Stores { log, .. }: Stores) {
    let large = Bytes::from(vec![0; MAX_RECORD_BYTES + 1]);
    assert_says(&refusal(log.append(Topic::Logs, large.clone()).await), "past the limit");
    let unappended = log.append_all(Topic::Logs, vec!["small".into(), large]).await.unwrap_err();
    assert!(unappended.payloads.len() == 2 && !unappended.in_doubt);
    assert_eq!(end_offsets(&*log, Topic::Logs).await.values().sum::<i64>(), 0);
}

async fn a_consumer_gets_each_record_once_in_bounded_polls(Stores { log, .. }: Stores) {
    for (topic, payloads) in
        [(Topic::Events, numbered_payloads(10_000, 20)), (Topic::Logs, numbered_payloads(12, 300_000))]
    {
        log.append_all(topic, payloads.clone()).await.unwrap();
        let end_offsets = end_offsets(&*log, topic).await;
        let mut consumer = start_consumer(&*log, topic).await;
        assert_holds_exactly(&read(&mut *consumer, payloads.len()).await, &payloads);

        assert_eq!(log.committed(topic, "readers").await.unwrap(), Checkpoints::new());
        let checkpoints = log.checkpoints_at(topic, &end_offsets).await.unwrap();
        assert!(checkpoints.values().all(|it| it.last_record_at.is_some() == (it.offset > 0)));
        consumer.commit(&checkpoints).await.unwrap();
        consumer.leave().await;
        assert_eq!(log.committed(topic, "readers").await.unwrap(), checkpoints);
        assert_eq!(log.committed(topic, "others").await.unwrap(), Checkpoints::new());
    }
    assert!(
        end_offsets(&*log, Topic::Events).await.values().all(|&end| end > 0),
        "a batch spreads over the partitions"
    );
}

async fn a_pause_gives_nothing_and_skips_nothing(Stores { log, .. }: Stores) {
    let payloads = numbered_payloads(60, 100_000);
    log.append_all(Topic::Events, payloads.clone()).await.unwrap();
    let mut consumer = start_consumer(&*log, Topic::Events).await;
    let mut records = Vec::new();
    for pause in [WAIT, 8 * WAIT] {
        records.extend(read(&mut *consumer, 1).await);
        consumer.set_paused(true).unwrap();
        assert_eq!(consumer.poll(pause).await.unwrap(), Polled::Nothing);
        consumer.set_paused(false).unwrap();
    }
    records.extend(read(&mut *consumer, payloads.len() - records.len()).await);
    assert_holds_exactly(&records, &payloads);

    consumer.set_paused(true).unwrap();
    consumer.start(&records.iter().map(|record| (record.position.partition, 0)).collect()).await.unwrap();
    assert_holds_exactly(&read(&mut *consumer, payloads.len()).await, &payloads);
}

async fn a_trim_removes_records_and_reuses_no_offset(Stores { log, .. }: Stores) {
    log.append_all(Topic::Pastes, numbered_payloads(100, 20)).await.unwrap();
    let before = log.describe(Topic::Pastes).await.unwrap();
    let last = Position { partition: 0, offset: before.held[&0].end - 1 };
    log.trim(Topic::Pastes, &[(0, last.offset)].into()).await.unwrap();
    log.reclaim().await.unwrap();
    assert_eq!(log.fetch(Topic::Pastes, Position { offset: last.offset - 1, ..last }).await.unwrap(), None);
    assert!(log.fetch(Topic::Pastes, last).await.unwrap().is_some());

    let mut consumer = start_consumer(&*log, Topic::Pastes).await;
    wait_until("it says that offset 0 is gone", async || match consumer.poll(WAIT).await.unwrap() {
        Polled::Records(batch) if batch.reached.contains_key(&0) => panic!("it skipped the gap"),
        polled => polled == Polled::OutOfRange,
    })
    .await;

    log.trim(Topic::Pastes, &before.held.keys().map(|&partition| (partition, i64::MAX)).collect()).await.unwrap();
    let after = log.describe(Topic::Pastes).await.unwrap();
    assert!(after.incarnation == before.incarnation && after.held.values().all(|held| held.is_empty()));
    let next = log.append(Topic::Pastes, "next".into()).await.unwrap();
    assert_eq!(next.offset, before.held[&next.partition].end);
}

/// The sweeper protects what is unread, and what is newer than the retention, only by the offsets that it gives.
async fn a_trim_spares_all_that_it_does_not_name(Stores { log, .. }: Stores) {
    for topic in Topic::OWN {
        log.append_all(topic, numbered_payloads(100, 20)).await.unwrap();
    }
    let held = async |topic| log.describe(topic).await.unwrap().held;
    let (pastes, mut events, logs) = (held(Topic::Pastes).await, held(Topic::Events).await, held(Topic::Logs).await);
    let none_so_old = log.end_of_older(Topic::Events, 0, events[&0].clone(), Timestamp::UNIX_EPOCH).await.unwrap();
    // No partition; no record; five records; and an offset that is trimmed already.
    for (below, start) in [(None, 0), (Some(none_so_old), 0), (Some(5), 5), (Some(2), 5)] {
        log.trim(Topic::Events, &below.map(|offset| (0, offset)).into_iter().collect()).await.unwrap();
        log.reclaim().await.unwrap();
        events.get_mut(&0).unwrap().start = start;
        assert_eq!(held(Topic::Events).await, events, "after a trim below {below:?}");
    }
    assert_eq!((held(Topic::Pastes).await, held(Topic::Logs).await), (pastes, logs));
    let left: i64 = events.values().map(|held| held.end - held.start).sum();
    assert_eq!((left, scan_all(&*log, Topic::Events).await.len()), (95, 95));
}

async fn a_group_shares_partitions_and_outlives_a_member(Stores { log, .. }: Stores) {
    let all: Vec<Partition> = end_offsets(&*log, Topic::Events).await.into_keys().collect();
    let mut members = vec![(start_consumer(&*log, Topic::Events).await, all.clone())];
    members.push((log.subscribe(Topic::Events, "readers").await.unwrap(), Vec::new()));
    while !members.is_empty() {
        let fair_share = all.len().div_ceil(members.len());
        wait_until("each partition has one member", async || {
            for (consumer, partitions) in &mut members {
                if let Polled::Assigned(assigned) = consumer.poll(WAIT).await.unwrap() {
                    *partitions = assigned;
                }
            }
            let mut taken: Vec<_> = members.iter().flat_map(|(_, partitions)| partitions.clone()).collect();
            taken.sort();
            taken == all && members.iter().all(|(_, partitions)| partitions.len() <= fair_share)
        })
        .await;
        members.remove(0).0.leave().await;
    }
}

async fn records_are_found_by_their_times(Stores { log, .. }: Stores) {
    log.append_all(Topic::Events, numbered_payloads(100, 20)).await.unwrap();
    let older = end_offsets(&*log, Topic::Events).await;
    let checkpoints = log.checkpoints_at(Topic::Events, &older).await.unwrap();
    // Kafka keeps times to the millisecond.
    let between = Timestamp::now() + SignedDuration::from_millis(1);
    wait_until("the clock has moved on", async || Timestamp::now() > between + SignedDuration::from_millis(1)).await;
    log.append_all(Topic::Events, numbered_payloads(100, 20)).await.unwrap();

    let topic = log.describe(Topic::Events).await.unwrap();
    for (time, expected) in [(Timestamp::UNIX_EPOCH, 0), (between, older[&0]), (Timestamp::MAX, topic.held[&0].end)] {
        assert_eq!(log.end_of_older(Topic::Events, 0, topic.held[&0].clone(), time).await.unwrap(), expected);
    }
    // One consumer has read what the log holds. The others read records that are gone, whose offsets newer ones have.
    let truncations = async |passed| {
        let checkpoint = Checkpoint { offset: older[&0] + passed, ..checkpoints[&0] };
        log.truncations(Topic::Events, &topic.incarnation, &[(0, checkpoint)].into()).await.unwrap()
    };
    assert_eq!(truncations(0).await, Offsets::new());
    for passed in [1, 1000] {
        assert_eq!(truncations(passed).await, Offsets::from([(0, older[&0])]));
    }
}

async fn the_mark_of_serial_numbers_is_the_last_one_set(Stores { log, .. }: Stores) {
    for serial in [1000, 2000] {
        log.set_serial_mark(serial).await.unwrap();
        assert_eq!(log.serial_mark().await.unwrap().map(|mark| mark.serial), Some(serial));
    }
}

async fn scan_all(log: &(dyn Log + 'static), topic: Topic) -> Vec<Record> {
    let mut all = Vec::new();
    for (partition, held) in log.describe(topic).await.unwrap().held {
        let mut scan = log.scan(topic, partition, held);
        while let Some(records) = scan.next().await.unwrap() {
            assert!(records.len() <= READ_RECORDS);
            all.extend(records);
        }
    }
    all
}

async fn a_range_is_read_whole_in_bounded_parts(Stores { log, .. }: Stores) {
    let payloads = numbered_payloads(3 * READ_RECORDS, 20);
    log.append_all(Topic::Events, payloads.clone()).await.unwrap();
    assert_holds_exactly(&scan_all(&*log, Topic::Events).await, &payloads);

    let offsets = async |range| {
        let records = log.read(Topic::Events, 0, range).await.unwrap();
        records.map(|records| records.iter().map(|record| record.position.offset).collect::<Vec<_>>())
    };
    let end = end_offsets(&*log, Topic::Events).await[&0];
    assert_eq!((offsets(5..7).await, offsets(end - 1..end + 9).await), (Some(vec![5, 6]), Some(vec![end - 1])));
    assert_eq!(offsets(end..end + 1).await, None);
    assert!(log.scan(Topic::Events, 0, end..end + 1).next().await.is_err());
    log.trim(Topic::Events, &[(0, 6)].into()).await.unwrap();
    assert_eq!((offsets(5..7).await, offsets(6..7).await), (None, Some(vec![6])));
}

async fn copies_of_a_record_share_a_partition_and_other_records_spread(Stores { log, .. }: Stores) {
    let ids: Vec<String> = (0..100).map(|id| format!("event-{id}")).collect();
    let read = |id| EventRecord { paste_id: Some(1), ..EventRecord::new(id, EventKind::Read, 0) };
    let reads: Vec<Bytes> = ids.iter().map(|id| read(id).encode()).collect();
    let posted: Vec<Bytes> =
        ids.iter().map(|id| EventRecord { delivery: Delivery::AtLeastOnce, ..read(id) }.encode()).collect();
    let line = |id: &String| LogRecord { batch_id: Some(&id.clone().into()), ..LogRecord::default() }.encode();
    let lines: Vec<Bytes> = ids.iter().map(line).collect();
    let resent = reads.iter().cloned().map(mark_resent).collect();
    for (topic, first, again) in
        [(Topic::Events, reads, resent), (Topic::Logs, lines.clone(), lines), (Topic::Pastes, posted.clone(), posted)]
    {
        log.append_all(topic, first).await.unwrap();
        log.append_all(topic, again).await.unwrap();
        let mut partitions = HashMap::new();
        for Record { position, payload, .. } in scan_all(&*log, topic).await {
            let id =
                format!("{:?} {:?}", Identity::of(&payload), ServerEvent::of(&payload).map(|event| event.event_id));
            assert_eq!(*partitions.entry(id).or_insert(position.partition), position.partition);
        }
        let used: HashSet<_> = partitions.values().collect();
        assert_eq!((partitions.len(), used.len()), (ids.len(), end_offsets(&*log, topic).await.len()));
    }
}
