//! A consumer that takes fetched records many at a time. The rdkafka crate takes one, and reads the clock several times
//! for each.
//!
//! librdkafka's call for a batch would swallow a rebalance, so the records get a queue apart from the consumer's own.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{CString, c_int};
use std::ptr;
use std::time::Duration;

use bytes::BytesMut;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{TopicPartitionList, bindings as c};
use spillway_domain::stores::log::{Offset, Partition, Position, Record};

use super::brokers::to_record;
use super::ffi::{Owned, array};

const MESSAGES_A_CALL: usize = 512;
const PAYLOAD_BUFFER_BYTES: usize = 64 << 10;

pub enum Fetched {
    Record(Record),
    /// A partition has nothing more before this offset, which is past any transaction markers.
    End(Partition, Offset),
    Failed(KafkaError),
}

pub struct BatchConsumer<C: ConsumerContext> {
    /// Dropped before the consumer, which would wait for it.
    queue: RecordQueue,
    consumer: BaseConsumer<C>,
    taken: VecDeque<Fetched>,
    payloads: BytesMut,
    keeps_keys: bool,
}

struct RecordQueue(Owned<c::rd_kafka_queue_t>);

// SAFETY: librdkafka's queues have their own locks.
unsafe impl Send for RecordQueue {}

impl<C: ConsumerContext> BatchConsumer<C> {
    pub fn new(consumer: BaseConsumer<C>, keeps_keys: bool) -> Self {
        // SAFETY: the queue is fresh, and does not outlive its client.
        let queue =
            unsafe { Owned::new(c::rd_kafka_queue_new(consumer.client().native_ptr()), c::rd_kafka_queue_destroy) };
        let payloads = BytesMut::with_capacity(PAYLOAD_BUFFER_BYTES);
        Self { queue: RecordQueue(queue), consumer, taken: VecDeque::new(), payloads, keeps_keys }
    }

    /// For everything but records.
    pub fn base(&self) -> &BaseConsumer<C> {
        &self.consumer
    }

    /// Reads these partitions from their offsets, and no others. Nothing that was fetched earlier is returned.
    pub fn assign(&mut self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        self.taken.clear();
        self.consumer.assign(&TopicPartitionList::new())?;
        // Forwarding before the start keeps every record out of the consumer's own queue. The stop above undoes
        // forwarding, and is sure to have ended only once a later call has returned.
        self.forward(partitions)?;
        self.consumer.assign(partitions)?;
        self.forward(partitions)
    }

    fn forward(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        let client = self.consumer.client().native_ptr();
        for entry in partitions.elements() {
            let topic = CString::new(entry.topic())?;
            // SAFETY: the name is copied. A partition's queue is null only for a producer, and keeps a count on ours.
            unsafe {
                let source = c::rd_kafka_queue_get_partition(client, topic.as_ptr(), entry.partition());
                let source = Owned::new(source, c::rd_kafka_queue_destroy);
                c::rd_kafka_queue_forward(source.as_ptr(), self.queue.0.as_ptr());
            }
        }
        Ok(())
    }

    /// Waits only if nothing has been fetched.
    pub fn fetch(&mut self, wait: Duration) -> Option<Fetched> {
        if self.taken.is_empty() {
            self.take(MESSAGES_A_CALL, Duration::ZERO);
        }
        if self.taken.is_empty() && !wait.is_zero() {
            // The call waits until it has as many as it was asked for.
            self.take(1, wait);
        }
        self.taken.pop_front()
    }

    /// Has [`Self::fetch`] return it again.
    pub fn put_back(&mut self, fetched: Fetched) {
        self.taken.push_front(fetched);
    }

    fn take(&mut self, most: usize, wait: Duration) {
        let mut messages = [ptr::null_mut(); MESSAGES_A_CALL];
        let (room, millis) =
            (&mut messages[..most], c_int::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX));
        // SAFETY: the call fills at most `room`, and returns with how many messages.
        let count =
            unsafe { c::rd_kafka_consume_batch_queue(self.queue.0.as_ptr(), millis, room.as_mut_ptr(), room.len()) };
        for &message in &room[..usize::try_from(count).unwrap_or(0)] {
            // SAFETY: the message is ours, and is destroyed once it has been read.
            self.taken.push_back(unsafe {
                read(&*Owned::new(message, c::rd_kafka_message_destroy).as_ptr(), self.keeps_keys, &mut self.payloads)
            });
        }
    }
}

/// # Safety
/// `message` is one that librdkafka made.
unsafe fn read(message: &c::rd_kafka_message_t, keeps_key: bool, buffer: &mut BytesMut) -> Fetched {
    match Code::from(message.err) {
        // SAFETY: the caller's promise. The payload is copied.
        Code::NoError => unsafe {
            let position = Position { partition: message.partition, offset: message.offset };
            let millis = Some(c::rd_kafka_message_timestamp(message, ptr::null_mut())).filter(|millis| *millis != -1);
            let key = (keeps_key && !message.key.is_null()).then(|| array(message.key.cast(), message.key_len));
            Fetched::Record(to_record(position, millis, key, array(message.payload.cast(), message.len), buffer))
        },
        Code::PartitionEOF => Fetched::End(message.partition, message.offset),
        code => Fetched::Failed(KafkaError::MessageConsumption(code)),
    }
}
