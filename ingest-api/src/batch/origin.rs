//! Who posted a batch, and the id by which a retry of it is known.

use bytes::Bytes;
use encoding_rs::Encoding;
use spillway_domain::install::Install;
use spillway_domain::{UserName, to_json};
use uuid::Builder;

const ID_BYTES: usize = 16;

pub struct Origin {
    pub producer: UserName,
    /// `None` without an `Idempotency-Key`.
    pub batch_id: Option<Bytes>,
}

impl Origin {
    /// The id covers the body, and the charset if it is read as text, so a key that is used again for other items hides
    /// none of them.
    pub fn new(
        install: &Install,
        producer: UserName,
        idempotency_key: Option<&[u8]>,
        body: &[u8],
        charset: Option<&'static Encoding>,
    ) -> Self {
        let batch_id = idempotency_key.map(|key| {
            let mut hasher = blake3::Hasher::new_keyed(&install.derive_key("spillway batch id v1"));
            hasher.update(to_json(&(&producer, key, charset.map(Encoding::name))).as_bytes()).update(body);
            Bytes::copy_from_slice(&hasher.finalize().as_bytes()[..ID_BYTES])
        });
        Self { producer, batch_id }
    }

    /// For an event that has none of its own.
    pub fn event_id(&self, index: usize) -> Option<String> {
        let mut id = [0; ID_BYTES];
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.batch_id.as_ref()?).update(&(index as u64).to_le_bytes()).finalize_xof().fill(&mut id);
        Some(Builder::from_custom_bytes(id).into_uuid().to_string())
    }
}
