//! Takes a consumer's fetched records many at a time. The rdkafka crate takes one, and reads the clock several times
//! for each.
//!
//! librdkafka's call for a batch would swallow a rebalance, so the records get a queue apart from the consumer's own.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::{CString, c_int};
use std::ptr;
use std::time::Duration;

use bytes::BytesMut;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, TopicPartitionList, bindings as c};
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

/// It must be dropped before its client, which would wait for it.
pub struct RecordQueue {
    queue: Owned<c::rd_kafka_queue_t>,
    taken: VecDeque<Fetched>,
    payloads: BytesMut,
}

// SAFETY: librdkafka's queues have their own locks.
unsafe impl Send for RecordQueue {}

impl RecordQueue {
    pub fn new<C: ClientContext>(client: &Client<C>) -> Self {
        // SAFETY: the client is alive while it is borrowed.
        let queue = Owned(unsafe { c::rd_kafka_queue_new(client.native_ptr()) }, c::rd_kafka_queue_destroy);
        Self { queue, taken: VecDeque::new(), payloads: BytesMut::with_capacity(PAYLOAD_BUFFER_BYTES) }
    }

    /// Has what these partitions fetch come here, until their fetching is stopped.
    pub fn receive<C: ClientContext>(&self, client: &Client<C>, partitions: &TopicPartitionList) -> KafkaResult<()> {
        for entry in partitions.elements() {
            let topic = CString::new(entry.topic())?;
            // SAFETY: the name is copied. A partition's queue is null only for a producer, and keeps its own count on ours.
            unsafe {
                let source = c::rd_kafka_queue_get_partition(client.native_ptr(), topic.as_ptr(), entry.partition());
                let source = Owned(source, c::rd_kafka_queue_destroy);
                assert!(!source.0.is_null(), "the client is a consumer");
                c::rd_kafka_queue_forward(source.0, self.queue.0);
            }
        }
        Ok(())
    }

    /// Forgets what was taken for an earlier assignment. librdkafka itself drops what it still holds of one.
    pub fn clear(&mut self) {
        self.taken.clear();
    }

    /// Waits only if nothing has been fetched.
    pub fn next(&mut self, wait: Duration) -> Option<Fetched> {
        if self.taken.is_empty() {
            self.take(MESSAGES_A_CALL, Duration::ZERO);
        }
        if self.taken.is_empty() && !wait.is_zero() {
            // The call waits until it has as many as it was asked for.
            self.take(1, wait);
        }
        self.taken.pop_front()
    }

    /// Has [`Self::next`] return it again.
    pub fn put_back(&mut self, fetched: Fetched) {
        self.taken.push_front(fetched);
    }

    fn take(&mut self, most: usize, wait: Duration) {
        let mut messages = [ptr::null_mut(); MESSAGES_A_CALL];
        let (room, millis) =
            (&mut messages[..most], c_int::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX));
        // SAFETY: the call fills at most `room`, and returns with how many messages.
        let count = unsafe { c::rd_kafka_consume_batch_queue(self.queue.0, millis, room.as_mut_ptr(), room.len()) };
        for &message in &room[..usize::try_from(count).unwrap_or(0)] {
            let message = Owned(message, c::rd_kafka_message_destroy);
            // SAFETY: the message is ours, and alive until the end of this turn.
            self.taken.push_back(unsafe { read(&*message.0, &mut self.payloads) });
        }
    }
}

/// # Safety
/// `message` is one that librdkafka made.
unsafe fn read(message: &c::rd_kafka_message_t, buffer: &mut BytesMut) -> Fetched {
    match Code::from(message.err) {
        // SAFETY: the caller's promise. The payload is copied.
        Code::NoError => unsafe {
            let position = Position { partition: message.partition, offset: message.offset };
            let millis = Some(c::rd_kafka_message_timestamp(message, ptr::null_mut())).filter(|millis| *millis != -1);
            Fetched::Record(to_record(position, millis, array(message.payload.cast(), message.len), buffer))
        },
        Code::PartitionEOF => Fetched::End(message.partition, message.offset),
        code => Fetched::Failed(KafkaError::MessageConsumption(code)),
    }
}
