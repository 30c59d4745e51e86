//! Avro's binary encoding of the few types that an event has.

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
        self.long(text.len() as i64);
        self.0.extend_from_slice(text.as_bytes());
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
    use crate::{Delivery, EVENTS, EventRecord};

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
    }
}
