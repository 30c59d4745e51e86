//! The bound on the bytes that requests and replies hold at once. Nobody waits for room: past it they get 503.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use bytesize::ByteSize;

use crate::problem::Problem;

#[derive(Clone)]
pub struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit: limit.as_u64().try_into().unwrap_or(usize::MAX), used: Arc::default() }
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Problem> {
        let mut reservation = Reservation { budget: self.clone(), bytes: 0 };
        reservation.grow(bytes)?;
        Ok(reservation)
    }
}

/// One request's share, given back when it is dropped.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    /// The only holder may pass the limit, so that no setting refuses a lawful request for ever.
    pub fn grow(&mut self, more: usize) -> Result<(), Problem> {
        let fits = |used: usize| more == 0 || used == self.bytes || used + more <= self.budget.limit;
        if self.budget.used.fetch_update(Relaxed, Relaxed, |used| fits(used).then_some(used + more)).is_err() {
            metrics::counter!("spillway_requests_shed_total").increment(1);
            return Err(Problem::unavailable("the server holds as many bytes in flight as it may: try again"));
        }
        self.bytes += more;
        Ok(())
    }

    /// Trades the share for a reply's bytes, which count until the last of them is sent. It cannot fail.
    pub fn carry(mut self, reply: Vec<u8>) -> Bytes {
        self.budget.used.fetch_add(reply.len(), Relaxed);
        self.budget.used.fetch_sub(self.bytes, Relaxed);
        self.bytes = reply.len();
        counted(reply.into_boxed_slice().into(), Arc::new(self))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// The same bytes, keeping `reservation` for as long as anything refers to them.
pub fn counted(bytes: Bytes, reservation: Arc<Reservation>) -> Bytes {
    struct Counted {
        bytes: Bytes,
        _reservation: Arc<Reservation>,
    }

    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Counted { bytes, _reservation: reservation })
}
