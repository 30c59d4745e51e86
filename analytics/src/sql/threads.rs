//! The threads on which users' SQL runs, within its process.

use std::io;
use std::num::NonZeroUsize;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// Enough for the deepest tree that `statement` lets through. Only the part in use takes memory.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// Threads with deep stacks, since DataFusion walks a query by recursion.
pub struct QueryThreads(Option<Runtime>);

impl QueryThreads {
    pub fn new(threads: NonZeroUsize) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads.get()).thread_name("query").thread_stack_size(STACK_BYTES).enable_all();
        Ok(Self(Some(builder.build()?)))
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.0.as_ref().expect("taken only by `drop`").spawn(work))
    }
}

impl Drop for QueryThreads {
    /// A runtime's own `drop` would block, which is not allowed within another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
