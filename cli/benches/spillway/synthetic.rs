//! Made-up records for the lake, from a seed.

use bytes::Bytes;
use jiff::Timestamp;
use rand::prelude::*;
use spillway_schemas::{Delivery, EventKind, EventRecord, LogRecord, PasteRecord, Visibility};

pub const PASTES: u64 = 100_000;
const PEOPLE: u64 = 500_000;
/// Of each thousand events.
const KINDS: [(EventKind, u32); 7] = [
    (EventKind::Read, 860),
    (EventKind::Impression, 80),
    (EventKind::Visit, 30),
    (EventKind::Like, 18),
    (EventKind::Share, 5),
    (EventKind::Follow, 5),
    (EventKind::Unfollow, 2),
];
const REFERRERS: [Option<&str>; 5] = [None, None, None, Some("news.example.org"), Some("chat.example.com")];
const AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Mobile Safari/537.36",
    "curl/8.5.0",
];

pub struct Synthetic(SmallRng);

impl Synthetic {
    pub fn new() -> Self {
        Self(SmallRng::seed_from_u64(1))
    }

    /// Ids and visitors are as long and as random as the server's own.
    pub fn event(&mut self, at: Timestamp) -> Bytes {
        let id = uuid::Builder::from_random_bytes(self.0.random()).into_uuid().to_string();
        let kind = KINDS.choose_weighted(&mut self.0, |(_, weight)| *weight).unwrap().0;
        let (event, person) = (EventRecord::new(&id, kind, at.as_microsecond()), self.0.random_range(0..PEOPLE));
        let paste_id = Some(self.popular(PASTES).cast_signed());
        if matches!(kind, EventKind::Read | EventKind::Impression) {
            let visitor = format!("{:032x}", SmallRng::seed_from_u64(person).random::<u128>());
            let (agent, referrer_host) = (Some(AGENTS[person as usize % AGENTS.len()]), self.pick(&REFERRERS));
            return EventRecord { paste_id, visitor: Some(&visitor), agent, referrer_host, ..event }.encode();
        }
        let (user, followed) = (format!("user-{person}"), format!("user-{}", self.popular(PEOPLE)));
        let (media, longest) = self.pick(&[("image", 20), ("audio", 200), ("video", 600)]);
        let properties = format!(r#"{{"media":"{media}","seconds":{}}}"#, self.0.random_range(1..longest));
        let event =
            EventRecord { user_id: Some(&user), producer: Some("app"), delivery: Delivery::AtLeastOnce, ..event };
        match kind {
            EventKind::Visit => EventRecord { target: Some("detail"), properties: Some(&properties), ..event },
            EventKind::Follow | EventKind::Unfollow => EventRecord { target: Some(&followed), ..event },
            _ => EventRecord { paste_id, ..event },
        }
        .encode()
    }

    pub fn paste(&mut self, paste_id: u64, at: Timestamp) -> Bytes {
        let record = PasteRecord {
            paste_id: paste_id.cast_signed(),
            key: format!("k{paste_id:06}"),
            owner: None,
            title: None,
            syntax: self.pick(&[None, None, None, Some("python"), Some("python"), Some("rust")]).map(str::to_owned),
            visibility: self.pick(&[Visibility::Public, Visibility::Unlisted]),
            burn: false,
            size: self.popular(1 << 20).cast_signed(),
            checksum: Bytes::new(),
            created_at: at.as_microsecond(),
            expires_at: None,
            body: Bytes::new(),
            long_key: None,
            encrypted: false,
            files_size: None,
            revision_of: None,
            revision: 1,
        };
        record.encode()
    }

    pub fn log_line(&mut self, at: Timestamp) -> Bytes {
        let (order, millis) = (self.0.random_range(0..1_000_000), self.0.random_range(1..900));
        let (message, fields) = (format!("GET /api/orders/{order} finished"), format!(r#"{{"millis":{millis}}}"#));
        let service = Some(self.pick(&["web", "web", "web", "search", "search", "mail"]));
        let level = Some(if order % 20 == 0 { "error" } else { "info" });
        LogRecord {
            message: Some(&message),
            service,
            level,
            fields: Some(&fields),
            occurred_at: Some(at.as_microsecond()),
            ..LogRecord::default()
        }
        .encode()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    /// From 1 to `most`, about as Zipf's law has it.
    fn popular(&mut self, most: u64) -> u64 {
        (most as f64).powf(self.0.random()) as u64
    }
}
