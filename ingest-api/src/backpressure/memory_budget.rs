//! Load shedding: bounds the bytes that requests and replies hold at once. A request past its share gets 503 at once.
//!
//! Each class has an eighth of the budget to itself. The other half is a pool, which closes to low-priority classes as
//! it fills. A client's first request may take any room that its class has. A client with several requests may hold
//! only as much as it leaves free, and its large requests leave the last eighth to new clients.

use std::collections::HashMap;
use std::mem::replace;
use std::sync::Arc;

use actix_web::HttpRequest;
use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;

use crate::http::{HttpResult, Problem};
use crate::limits::ClientId;

/// actix copies a smaller reply into its connection's own buffer at once. No smaller body is worth guarding.
pub const LARGE_BODY_BYTES: usize = 32 << 10;
/// A large reservation grows by this much, so that a batch does not take the lock for each item.
const STEP_BYTES: usize = 64 << 10;
/// With a small request, a client may hold this many times the room that it leaves free: others may share its address.
const SMALL_REQUESTS_FAVOUR: usize = 3;

/// The kinds of request, in the order in which they are shed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    LogsAndSql,
    EventsAndLists,
    /// Pastes, and the small bodies of other writes.
    Uploads,
    Reads,
}

impl Class {
    pub const ALL: [Self; 4] = [Self::LogsAndSql, Self::EventsAndLists, Self::Uploads, Self::Reads];

    /// How full the pool may be, in eighths, for this class to take from it.
    fn ceiling(self) -> usize {
        [4, 5, 7, 8][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["logs_and_sql", "events_and_lists", "uploads", "reads"][self as usize]
    }
}

#[derive(Clone)]
pub struct MemoryBudget(Arc<Mutex<Usage>>);

struct Usage {
    limit: usize,
    by_class: [usize; Class::ALL.len()],
    by_client: HashMap<Holder, usize>,
    /// One request of each class may be outside the budget, so that no setting refuses a valid request for ever.
    is_overdrawn: [bool; Class::ALL.len()],
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Holder {
    class: Class,
    client: ClientId,
}

impl Usage {
    /// The bytes that a class can still reserve.
    fn room(&self, class: Class) -> usize {
        let (own_part, eighth_of_pool) = (self.limit / 8, self.limit / 16);
        let from_pool = |other: Class| self.by_class[other as usize].saturating_sub(own_part);
        let taken: usize = Class::ALL.into_iter().filter(|&other| other != class).map(from_pool).sum();
        let open_to_it = (class.ceiling() * eighth_of_pool).saturating_sub(taken);
        (own_part + open_to_it).saturating_sub(self.by_class[class as usize])
    }

    /// The bytes that a class can reserve on an idle node.
    fn most_room(&self, class: Class) -> usize {
        self.limit / 8 + class.ceiling() * (self.limit / 16)
    }

    fn resize(&mut self, holder: &Holder, from: usize, to: usize) {
        let of_class = &mut self.by_class[holder.class as usize];
        *of_class = *of_class + to - from;
        match self.by_client.get(holder).unwrap_or(&0) + to - from {
            0 => self.by_client.remove(holder),
            held => self.by_client.insert(holder.clone(), held),
        };
    }
}

impl MemoryBudget {
    pub fn new(limit: ByteSize) -> Self {
        let (by_class, by_client, is_overdrawn) = Default::default();
        let limit = limit.as_u64().try_into().unwrap_or(usize::MAX);
        Self(Arc::new(Mutex::new(Usage { limit, by_class, by_client, is_overdrawn })))
    }

    pub fn reserve(&self, class: Class, request: &HttpRequest, bytes: usize) -> HttpResult<Reservation> {
        self.reserve_as(class, ClientId::of(request), bytes)
    }

    pub fn reserve_as(&self, class: Class, client: ClientId, bytes: usize) -> HttpResult<Reservation> {
        self.reserve_for(Holder { class, client }, bytes)
    }

    /// Counts a reply's bytes until the last of them is sent.
    pub fn hold_reply(&self, class: Class, request: &HttpRequest, reply: Vec<u8>) -> HttpResult<Bytes> {
        Ok(self.reserve(class, request, reply.len())?.into_reply(reply))
    }

    fn reserve_for(&self, holder: Holder, bytes: usize) -> HttpResult<Reservation> {
        let mut reservation = Reservation { budget: self.clone(), holder, used: 0, held: Some(0) };
        // A reply may be held for long, so it takes the overdraft only if it would not fit even on an idle node.
        let may_overdraw = bytes > self.0.lock().most_room(reservation.holder.class);
        reservation.hold(bytes, may_overdraw)?;
        reservation.used = bytes;
        Ok(reservation)
    }
}

/// One request's share of the budget, given back when it is dropped.
pub struct Reservation {
    budget: MemoryBudget,
    holder: Holder,
    used: usize,
    /// What the budget counts for this request; `None` if it is its class's overdraft.
    held: Option<usize>,
}

impl Reservation {
    pub fn grow(&mut self, more: usize) -> HttpResult<()> {
        self.make_room(more)?;
        self.used += more;
        Ok(())
    }

    /// Makes sure that the reservation can grow by this much later.
    pub fn make_room(&mut self, more: usize) -> HttpResult<()> {
        self.hold(self.used + more, true)
    }

    fn hold(&mut self, needed: usize, may_overdraw: bool) -> HttpResult<()> {
        let Some(held) = self.held.filter(|&held| held < needed) else { return Ok(()) };
        let wanted = if needed <= STEP_BYTES { needed } else { needed.next_multiple_of(STEP_BYTES) };
        let (class, mut usage) = (self.holder.class, self.budget.0.lock());
        let others = usage.by_client.get(&self.holder).unwrap_or(&0) - held;
        let is_fair = |left: usize| match (others, wanted) {
            (0, _) => true,
            (_, ..=STEP_BYTES) => others + wanted <= left.saturating_mul(SMALL_REQUESTS_FAVOUR),
            _ => (others + wanted).max(usage.limit / 8) <= left,
        };
        let left = usage.room(class).checked_sub(wanted - held);
        if left.is_some_and(is_fair) {
            usage.resize(&self.holder, held, wanted);
            self.held = Some(wanted);
        } else if may_overdraw && wanted >= others && !replace(&mut usage.is_overdrawn[class as usize], true) {
            // The overdraft is for one large request, and not for one of a client's many.
            usage.resize(&self.holder, held, 0);
            self.held = None;
        } else {
            drop(usage);
            metrics::counter!("spillway_requests_shed_total", "class" => class.name()).increment(1);
            return Err(Problem::unavailable(match left {
                Some(_) => "your address has as many bytes in flight as it may: try again",
                None => "the server holds as many bytes in flight as it may: try again",
            }));
        }
        Ok(())
    }

    /// Trades the share for a reply's bytes, which count until the last of them is sent. It cannot fail.
    pub fn into_reply(mut self, reply: Vec<u8>) -> Bytes {
        if let Some(held) = &mut self.held {
            self.budget.0.lock().resize(&self.holder, replace(held, reply.len()), reply.len());
        }
        with_guard(reply.into_boxed_slice().into(), self)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut usage = self.budget.0.lock();
        match self.held {
            Some(held) => usage.resize(&self.holder, held, 0),
            None => usage.is_overdrawn[self.holder.class as usize] = false,
        }
    }
}

/// The same bytes, keeping `guard` for as long as anything refers to them.
pub fn with_guard(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<G> {
        bytes: Bytes,
        _guard: G,
    }

    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Guarded { bytes, _guard: guard })
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const MIB: usize = 1 << 20;

    fn holder(class: Class, client: u32) -> Holder {
        Holder { class, client: ClientId::at(Some(Ipv4Addr::from_bits(client).into())) }
    }

    /// Each of `clients` takes a mebibyte at a time, until it is refused.
    fn fill(budget: &MemoryBudget, class: Class, clients: u32) -> Vec<Reservation> {
        let all_of = |client| std::iter::from_fn(move || budget.reserve_for(holder(class, client), MIB).ok());
        (0..clients).flat_map(all_of).collect()
    }

    #[test]
    fn a_client_gets_half_of_what_is_free_for_its_class() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        assert_eq!(Class::ALL.map(|class| fill(&budget, class, 1).len()), [24, 28, 36, 40]);
    }

    #[test]
    fn a_filling_pool_closes_to_the_lesser_classes_first_and_each_keeps_its_own_part() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        let rooms_beside = |reads: usize| {
            let read = |client| budget.reserve_for(holder(Class::Reads, client as u32), MIB).unwrap();
            let _reads: Vec<_> = (0..reads).map(read).collect();
            Class::ALL.map(|class| budget.0.lock().room(class) / MIB)
        };
        assert_eq!(rooms_beside(16), [48, 56, 72, 64]);
        assert_eq!(rooms_beside(48), [16, 24, 40, 32]);
        assert_eq!(rooms_beside(56), [16, 16, 32, 24]);
        assert_eq!(rooms_beside(72), [16, 16, 16, 8]);
    }

    #[test]
    fn crowds_of_every_class_stay_within_the_limit_and_one_request_each_and_give_it_all_back() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        let held = Class::ALL.map(|class| fill(&budget, class, 200));
        assert!(held.iter().all(|of_class| of_class.len() >= 16));
        assert!(held.iter().map(Vec::len).sum::<usize>() <= 128 + Class::ALL.len());
        drop(held);
        let usage = budget.0.lock();
        assert_eq!((usage.by_class, usage.by_client.len(), usage.is_overdrawn), ([0; 4], 0, [false; 4]));
    }

    #[test]
    fn a_newcomer_has_room_beside_a_dozen_greedy_clients() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        let _held = fill(&budget, Class::Uploads, 12);
        assert!(budget.reserve_for(holder(Class::Uploads, 99), MIB).is_ok());
    }

    #[test]
    fn the_largest_batch_passes_beside_the_largest_result_whose_reader_gets_no_second_one() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        let reserve = |client, bytes| budget.reserve_for(holder(Class::LogsAndSql, client), bytes);
        let _result = reserve(1, 32 * MIB).unwrap();
        assert!(reserve(1, 32 * MIB).is_err());
        assert!(reserve(2, 0).unwrap().grow(40 * MIB).is_ok());
    }

    #[test]
    fn one_request_larger_than_the_budget_passes_beside_small_ones_and_a_second_does_not() {
        let budget = MemoryBudget::new(ByteSize::mib(128));
        let reserve = |bytes| budget.reserve_for(holder(Class::LogsAndSql, 1), bytes);
        let (_before, _huge) = (reserve(MIB).unwrap(), reserve(200 * MIB).unwrap());
        assert!(reserve(MIB).is_ok() && reserve(200 * MIB).is_err());
    }
}
