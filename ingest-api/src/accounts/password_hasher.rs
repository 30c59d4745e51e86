//! Hashes and checks passwords off the request threads, so few at a time that a flood of logins cannot starve reads.

use spillway_domain::accounts::{Password, PasswordHash};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::backpressure::{Offload, cores};
use crate::http::{HttpResult, Problem};

/// Passwords are hashed on half of the cores, up to this many at once. Each hash takes 19 MiB.
const MAX_AT_ONCE: usize = 4;
const MAX_WAITING: usize = 32;

pub struct PasswordHasher {
    offload: Offload,
    slots: Semaphore,
}

impl PasswordHasher {
    pub fn on_this_runtime() -> Self {
        let at_once = (cores() / 2).clamp(1, MAX_AT_ONCE);
        Self { offload: Offload::on(Handle::current(), at_once), slots: Semaphore::new(at_once + MAX_WAITING) }
    }

    pub(super) async fn hash(&self, password: Password) -> HttpResult<PasswordHash> {
        self.run(move || password.hash()).await
    }

    /// A password of an invalid length matches no hash, and is not hashed.
    pub(super) async fn check(&self, offered: &str, hash: Option<PasswordHash>) -> HttpResult<bool> {
        let Ok(password) = offered.parse::<Password>() else { return Ok(false) };
        self.run(move || password.matches(hash.as_ref())).await
    }

    async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> HttpResult<T> {
        let full = |_| Problem::unavailable("the server is checking as many passwords as it may: try again");
        let _slot = self.slots.try_acquire().map_err(full)?;
        self.offload.run(|| Ok(job())).await
    }
}
