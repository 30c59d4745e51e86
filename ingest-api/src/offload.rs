//! Work that would hold up a request thread: inflating bodies and parsing batches.

use std::num::NonZeroUsize;
use std::sync::Arc;

use actix_web::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::problem::Problem;

/// Runs one job a core. Those that wait hold their bodies, so the byte budget bounds them.
pub struct Offload {
    runtime: Handle,
    cores: Arc<Semaphore>,
}

impl Offload {
    pub fn on_this_runtime() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { runtime: Handle::current(), cores: Arc::new(Semaphore::new(cores)) }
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
            tracing::error!(%error, "reading a request's body failed");
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed while reading the body")
        })?
    }
}
