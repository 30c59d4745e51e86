//! Work that would hold up a request thread: inflating bodies, parsing batches and hashing passwords.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use actix_web::http::StatusCode;
use spillway_domain::runtime::priority;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

use crate::backpressure::Class;
use crate::http::{HttpResult, Problem};

/// A pool for each class of request, so that none waits behind another's. Batches get the CPU after uploads and reads.
pub struct Offloads {
    by_class: [Offload; Class::ALL.len()],
    /// A low-priority runtime, whose one worker serves the jobs that ask a store. `None` once it is dropped.
    background: Option<Runtime>,
}

impl Offloads {
    pub fn new() -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).enable_all().thread_name("batches").on_thread_start(priority::lower_priority);
        let background = builder.build()?;
        let by_class = Class::ALL.map(|class| match class {
            Class::LogsAndSql | Class::EventsAndLists => Offload::on(background.handle().clone(), cores()),
            Class::Uploads | Class::Reads => Offload::on(Handle::current(), cores()),
        });
        Ok(Self { by_class, background: Some(background) })
    }

    pub fn of(&self, class: Class) -> &Offload {
        &self.by_class[class as usize]
    }
}

impl Drop for Offloads {
    /// A runtime's own `drop` would block, which is not allowed within another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.background.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs a few jobs at a time. Callers must bound the waiting jobs, by the bytes of their bodies or by their number.
pub struct Offload {
    runtime: Handle,
    cores: Arc<Semaphore>,
}

impl Offload {
    pub fn on(runtime: Handle, jobs_at_once: usize) -> Self {
        Self { runtime, cores: Arc::new(Semaphore::new(jobs_at_once)) }
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> HttpResult<T> + Send + 'static) -> HttpResult<T> {
        let core = Arc::clone(&self.cores).acquire_owned().await.expect("the semaphore is never closed");
        let finished = self.runtime.spawn_blocking(move || {
            let _core = core;
            job()
        });
        finished.await.map_err(|error| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed: its log says why").with_details(error)
        })?
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}
