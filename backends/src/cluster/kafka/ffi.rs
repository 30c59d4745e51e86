//! Calls of librdkafka that the rdkafka crate does not wrap. Those for fetched records are in `batch_consumer`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings::rd_kafka_admin_op_t as Operation;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, bindings as c};
use spillway_domain::stores::log::Partition;

use super::leader_watch::{Leaders, address};

/// How long after its own timeout librdkafka may take to report it.
const TIMEOUT_SLACK_MILLIS: c_int = 1000;

pub struct TopicDescription {
    pub id: String,
    pub partitions: Partition,
    /// Of each partition.
    pub replicas: Vec<Replicas>,
    pub leaders: Leaders,
}

pub type Replicas = Vec<Broker>;

pub struct Broker {
    pub id: i32,
    /// `None` also for a broker that is down.
    pub rack: Option<String>,
}

/// The partition's high watermark, as the reply to the last fetch gave it.
pub fn last_fetched_end<C: ClientContext>(client: &Client<C>, topic: &str, partition: Partition) -> Option<i64> {
    let (topic, mut low, mut high) = (CString::new(topic).ok()?, 0, 0);
    // SAFETY: the client is alive, the name ends with a zero, and no pointer is kept.
    let code = unsafe {
        c::rd_kafka_get_watermark_offsets(client.native_ptr(), topic.as_ptr(), partition, &mut low, &mut high)
    };
    (Code::from(code) == Code::NoError).then_some(high)
}

/// Asks a broker, never the client's cache.
pub fn describe_topic<C: ClientContext>(
    client: &Client<C>,
    name: &str,
    wait: Duration,
) -> KafkaResult<TopicDescription> {
    describe_topic_at(client, None, name, wait)
}

/// Asks the broker with this id, or any.
pub fn describe_topic_at<C: ClientContext>(
    client: &Client<C>,
    broker: Option<i32>,
    name: &str,
    wait: Duration,
) -> KafkaResult<TopicDescription> {
    let name = CString::new(name)?;
    // SAFETY: librdkafka copies what a request is given. What is read from the event is checked for null or counted,
    // and is not kept past the event.
    unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let names = Owned(names, c::rd_kafka_TopicCollection_destroy);
        let event = request(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, broker, wait, |options, queue| {
            c::rd_kafka_DescribeTopics(client.native_ptr(), names.0, options, queue);
        })?;
        let topic = first(event.0, c::rd_kafka_DescribeTopics_result_topics)?;
        check(c::rd_kafka_TopicDescription_error(topic))?;
        let (id, mut partitions) = (c::rd_kafka_TopicDescription_topic_id(topic), 0);
        let infos = c::rd_kafka_TopicDescription_partitions(topic, &raw mut partitions);
        let replicas = array(infos, partitions).iter().map(|&info| replicas_of(info)).collect();
        let leaders = array(infos, partitions).iter().map(|&info| leader_of(info)).collect();
        let (high, low) = (c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id));
        if (high, low) == (0, 0) {
            // Topics have had ids since Kafka 2.8.
            return Err(KafkaError::AdminOp(Code::UnsupportedVersion));
        }
        let (id, partitions) = (format!("{high:016x}{low:016x}"), partitions as Partition);
        Ok(TopicDescription { id, partitions, replicas, leaders })
    }
}

/// # Safety
/// `partition` is alive.
unsafe fn leader_of(partition: *const c::rd_kafka_TopicPartitionInfo_t) -> Option<String> {
    // SAFETY: the node and its host are null, or live as long as `partition`.
    unsafe {
        let node = Some(c::rd_kafka_TopicPartitionInfo_leader(partition)).filter(|node| !node.is_null())?;
        let host = Some(c::rd_kafka_Node_host(node)).filter(|host| !host.is_null())?;
        Some(address(&CStr::from_ptr(host).to_string_lossy(), c::rd_kafka_Node_port(node)))
    }
}

/// # Safety
/// `partition` is alive.
unsafe fn replicas_of(partition: *const c::rd_kafka_TopicPartitionInfo_t) -> Replicas {
    let mut count = 0;
    // SAFETY: the array has the length that is reported, and its nodes and their racks live as long as `partition`.
    unsafe {
        let nodes = c::rd_kafka_TopicPartitionInfo_replicas(partition, &raw mut count);
        let broker = |&node| {
            let rack = c::rd_kafka_Node_rack(node);
            let rack = (!rack.is_null()).then(|| CStr::from_ptr(rack).to_string_lossy().into_owned());
            Broker { id: c::rd_kafka_Node_id(node), rack }
        };
        array(nodes, count).iter().map(broker).collect()
    }
}

/// A pointer from librdkafka, and the function that frees it.
pub struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null or fresh, and `destroy` is its own destructor.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        Self(pointer, destroy)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each `Owned` is made of a fresh pointer and that pointer's own destructor.
            unsafe { self.1(self.0) }
        }
    }
}

/// Sends one admin request and waits for its result, on a queue of its own.
fn request<C: ClientContext>(
    client: &Client<C>,
    operation: Operation,
    broker: Option<i32>,
    wait: Duration,
    send: impl FnOnce(*const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> KafkaResult<Owned<c::rd_kafka_event_t>> {
    let millis = c_int::from(u16::try_from(wait.as_millis()).unwrap_or(u16::MAX)).max(1);
    // SAFETY: the client is alive while it is borrowed. A request that outlasts us holds its own count on the queue.
    unsafe {
        let queue = Owned(c::rd_kafka_queue_new(client.native_ptr()), c::rd_kafka_queue_destroy);
        let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), operation);
        let options = Owned(options, c::rd_kafka_AdminOptions_destroy);
        check_code(c::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, ptr::null_mut(), 0))?;
        if let Some(id) = broker {
            check_code(c::rd_kafka_AdminOptions_set_broker(options.0, id, ptr::null_mut(), 0))?;
        }
        send(options.0, queue.0);
        let event = Owned(c::rd_kafka_queue_poll(queue.0, millis + TIMEOUT_SLACK_MILLIS), c::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(KafkaError::AdminOp(Code::OperationTimedOut));
        }
        check_code(c::rd_kafka_event_error(event.0))?;
        Ok(event)
    }
}

/// # Safety
/// `event` is alive, and is of the type that `items` takes.
unsafe fn first<T>(
    event: *const c::rd_kafka_event_t,
    items: unsafe extern "C" fn(*const c::rd_kafka_event_t, *mut usize) -> *mut *const T,
) -> KafkaResult<*const T> {
    let mut count = 0;
    // SAFETY: `items` returns an array of the length that it reports.
    let items = unsafe { array(items(event, &raw mut count), count) };
    items.first().copied().ok_or(KafkaError::AdminOp(Code::BadMessage))
}

/// # Safety
/// `start` is null, or points at `count` items that outlive `'a`.
pub unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `error` is null or alive.
unsafe fn check(error: *const c::rd_kafka_error_t) -> KafkaResult<()> {
    // SAFETY: the caller's promise.
    if error.is_null() { Ok(()) } else { check_code(unsafe { c::rd_kafka_error_code(error) }) }
}

fn check_code(code: c::rd_kafka_resp_err_t) -> KafkaResult<()> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(KafkaError::AdminOp(code)),
    }
}
