//! Work that would hold up a request thread: inflating bodies, parsing batches and hashing passwords.

use std::num::NonZeroUsize;
use std::sync::Arc;

use actix_web::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::problem::Problem;

/// Runs a few jobs at a time. Its callers bound those that wait: by the bytes of their bodies, or by their number.
pub struct Offload {
    runtime: Handle,
    cores: Arc<Semaphore>,
}

impl Offload {
    /// One job a core.
    pub fn on_this_runtime() -> Self {
        Self::at_most(cores())
    }

    pub fn at_most(jobs: usize) -> Self {
        Self { runtime: Handle::current(), cores: Arc::new(Semaphore::new(jobs)) }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let core = Arc::clone(&self.cores).acquire_owned().await.expect("the semaphore is never closed");
        let finished = self.runtime.spawn_blocking(move || {
            let _core = core;
            job()
        });
        finished.await.map_err(|error| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed: its log says why").because(error)
        })?
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}
