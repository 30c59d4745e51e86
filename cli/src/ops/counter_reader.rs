//! Lets the process read one of its own counters, which a recorder can only render as text.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use metrics::{Counter, CounterFn, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

/// Passes everything on to a recorder, and also counts the counter called `name` into `total`.
pub struct CounterReader<R> {
    pub inner: R,
    pub name: &'static str,
    pub total: Arc<AtomicU64>,
}

impl<R: Recorder> Recorder for CounterReader<R> {
    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        let counter = self.inner.register_counter(key, metadata);
        if key.name() != self.name {
            return counter;
        }
        Counter::from_arc(Arc::new(Both([counter, Counter::from_arc(self.total.clone())])))
    }

    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        self.inner.register_gauge(key, metadata)
    }

    fn register_histogram(&self, key: &Key, metadata: &Metadata<'_>) -> Histogram {
        self.inner.register_histogram(key, metadata)
    }

    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner.describe_counter(name, unit, help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner.describe_gauge(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.inner.describe_histogram(name, unit, help);
    }
}

struct Both([Counter; 2]);

impl CounterFn for Both {
    fn increment(&self, value: u64) {
        self.0.iter().for_each(|counter| counter.increment(value));
    }

    fn absolute(&self, value: u64) {
        self.0.iter().for_each(|counter| counter.absolute(value));
    }
}
