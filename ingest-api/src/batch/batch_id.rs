//! Who posted a batch, and the idempotency id by which a retry is deduplicated.

use std::borrow::Cow;

use bytes::Bytes;
use spillway_domain::install::Install;
use spillway_domain::{UserName, to_json};
use spillway_schemas::Delivery;
use uuid::Builder;

use crate::events::new_event_id;
use crate::http::{HttpResult, Member};

const ID_BYTES: usize = 16;
const MAX_EVENT_ID_BYTES: usize = 256;

pub struct BatchSource {
    pub producer: UserName,
    /// `None` without an `Idempotency-Key`.
    pub batch_id: Option<Bytes>,
}

/// The id covers the body, and the charset if the body is read as text. So if an idempotency key is reused for other
/// items, they are not dropped as repeats.
pub fn batch_id(install: &Install, producer: &UserName, key: &[u8], body: &[u8], charset: Option<&str>) -> Bytes {
    let mut hasher = blake3::Hasher::new_keyed(&install.derive_key("spillway batch id v1"));
    hasher.update(to_json(&(producer, key, charset)).as_bytes()).update(body);
    Bytes::copy_from_slice(&hasher.finalize().as_bytes()[..ID_BYTES])
}

impl BatchSource {
    /// An event's id: its own, or one that a retry of the batch repeats, or else a random one.
    pub fn event_id<'a>(&self, own: Option<Member<'a>>, index: usize) -> HttpResult<(Cow<'a, str>, Delivery)> {
        let Some(own) = own else {
            return Ok(match self.repeatable_id(index) {
                Some(id) => (id.into(), Delivery::AtLeastOnce),
                None => (new_event_id().into(), Delivery::First),
            });
        };
        match own.text_or_integer()? {
            id if (1..=MAX_EVENT_ID_BYTES).contains(&id.len()) => Ok((id, Delivery::AtLeastOnce)),
            _ => Err(own.must_be(&format!("1 to {MAX_EVENT_ID_BYTES} bytes"))),
        }
    }

    fn repeatable_id(&self, index: usize) -> Option<String> {
        let mut id = [0; ID_BYTES];
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.batch_id.as_ref()?).update(&(index as u64).to_le_bytes()).finalize_xof().fill(&mut id);
        Some(Builder::from_custom_bytes(id).into_uuid().to_string())
    }
}
