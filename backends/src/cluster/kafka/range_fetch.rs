//! Fetches a range of one partition's records, with a client that is in no group. Its calls block.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Message, TopicPartitionList};
use spillway_domain::stores::log::{Offset, Position, Record};

use super::brokers::{ErrorContext, is_connection_error, to_record};
use super::ffi;
use crate::record_limits::BatchBudget;

/// The first records of `range`, which begins at `start`; `None` if the log does not hold that offset.
pub fn read_from(
    client: &BaseConsumer<ErrorContext>,
    start: &TopicPartitionList,
    range: &Range<Offset>,
    wait: Duration,
) -> KafkaResult<Option<Vec<Record>>> {
    let (deadline, mut budget, mut records) = (Instant::now() + wait, BatchBudget::of_range(range), Vec::new());
    client.assign(start)?;
    let outcome = loop {
        if budget.is_spent() {
            break Ok(Some(records));
        }
        match client.poll(deadline.saturating_duration_since(Instant::now())) {
            Some(Ok(message)) if message.offset() < range.end => {
                budget.take(message.payload_len());
                let position = Position { partition: message.partition(), offset: message.offset() };
                let (millis, payload) = (message.timestamp().to_millis(), message.payload().unwrap_or_default());
                let key = message.key().filter(|_| client.context().0.are_foreign);
                records.push(to_record(position, millis, key, payload, &mut BytesMut::new()));
                if message.offset() + 1 == range.end || Instant::now() >= deadline {
                    break Ok(Some(records));
                }
            }
            // A broker that has lost the partition, and does not know it, ends early. That must not pass for markers.
            Some(Err(KafkaError::PartitionEOF(_))) if records.is_empty() && !has_passed(client, start, range) => {
                break Ok(None);
            }
            Some(Ok(_) | Err(KafkaError::PartitionEOF(_))) => break Ok(Some(records)),
            Some(Err(KafkaError::MessageConsumption(Code::AutoOffsetReset))) => break Ok(None),
            Some(Err(error)) if !is_connection_error(&error) => break Err(error),
            _ if Instant::now() < deadline => {}
            _ if records.is_empty() => break Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
            _ => break Ok(Some(records)),
        }
    };
    client.unassign().and(outcome)
}

/// Whether the broker that answered the last fetch has anything from the start of `range` on.
fn has_passed(client: &BaseConsumer<ErrorContext>, start: &TopicPartitionList, range: &Range<Offset>) -> bool {
    let end_of = |it: &TopicPartitionListElem| ffi::last_fetched_end(client.client(), it.topic(), it.partition());
    start.elements().iter().filter_map(end_of).any(|end| end > range.start)
}
