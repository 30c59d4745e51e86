//! Each UTC day's random salt. Once a salt is deleted, nobody can test an address against that day's visitors.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::{StoreResult, time};

const SALTS: Documents<Salt> = Documents::new(Collection::Salts, "");
const DAY_SECONDS: i64 = 24 * 60 * 60;
/// How long a salt outlives its day, for slow clocks and for events that waited in the buffer.
const GRACE_SECONDS: i64 = 10 * 60;

type Salt = [u8; 32];
/// Days since 1970.
type Day = i64;

pub struct Salts {
    index: Arc<dyn Index>,
    latest: Option<(Day, Salt)>,
}

impl Salts {
    pub fn new(index: Arc<dyn Index>) -> Self {
        Self { index, latest: None }
    }

    /// `None` if that day's salt is gone. A new salt would count the day's visitors twice.
    pub async fn at(&mut self, at: Timestamp) -> StoreResult<Option<Salt>> {
        let day = at.as_second().div_euclid(DAY_SECONDS);
        if let Some((_, salt)) = self.latest.filter(|(latest, _)| *latest == day) {
            return Ok(Some(salt));
        }
        let Some(ttl) = ttl_of(day) else { return Ok(None) };
        let (index, document) = (&*self.index, SALTS.named(day));
        let salt = match document.get(index).await? {
            Some(salt) => salt,
            None => document.get_or_create(index, rand::random(), Some(ttl)).await?,
        };
        self.latest = Some((day, salt));
        Ok(Some(salt))
    }

    pub fn forget_expired(&mut self) {
        self.latest.take_if(|(day, _)| ttl_of(*day).is_none());
    }
}

fn ttl_of(day: Day) -> Option<Duration> {
    let seconds = (day + 1) * DAY_SECONDS + GRACE_SECONDS - time::now().as_second();
    (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()))
}
