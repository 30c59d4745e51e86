//! Avro's binary encoding of the few types that an event or a log line has.

pub(crate) struct DatumWriter(pub Vec<u8>);

impl DatumWriter {
    /// Also an enum's or a union's index. Zigzag, then seven bits a byte.
    pub fn long(&mut self, value: i64) {
        let mut rest = (value << 1 ^ value >> 63).cast_unsigned();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.0.extend_from_slice(bytes);
    }

    /// A union of null and one other type.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::EventKind::*;
    use crate::versions::Encoder;
    use crate::{Delivery, EVENTS, EventRecord, LOGS, LogRecord};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_event_has_the_bytes_that_the_library_gives_it(
            (id, texts, paste_id, occurred_at) in any::<(String, [Option<String>; 10], Option<i64>, i64)>(),
            kind in prop::sample::select(&[Read, Impression, Like, Share, Follow, Unfollow, Visit, Delete, Track, Page, Screen, Identify, Group, Alias][..]),
            delivery in prop::sample::select(&[Delivery::AtLeastOnce, Delivery::First, Delivery::Resent][..]),
        ) {
            let [user_id, target, visitor, referrer_host, agent, properties, producer, name, anonymous_id, context] =
                texts.each_ref().map(Option::as_deref);
            let event = EventRecord {
                event_id: &id, kind, paste_id, user_id, target, visitor, referrer_host, agent, properties, occurred_at, producer,
                name, anonymous_id, context, delivery,
            };
            prop_assert_eq!(event.encode(), Encoder::new(&EVENTS).encode(&event, 0));
        }

        #[test]
        fn so_has_a_log_line(texts: [Option<String>; 5], occurred_at: Option<i64>, id: Option<Vec<u8>>, batch_index: i64) {
            let ([message, service, level, fields, producer], id) = (texts.each_ref().map(Option::as_deref), id.map(Into::into));
            let line = LogRecord { message, service, level, fields, occurred_at, producer, batch_id: id.as_ref(), batch_index };
            prop_assert_eq!(line.encode(), Encoder::new(&LOGS).encode(&line, 0));
        }
    }
}
