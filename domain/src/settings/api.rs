//! What an API node takes, and from whom.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use derive_more::Display;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{DAY, HOUR, count};
use crate::Invalid;
use crate::time::{Lifetime, Period};

const MINUTE: u64 = 60;
const LONGEST_RATE_PERIOD: Period = Period::seconds(365 * DAY);

sections! {
    Api {
        /// Bodies held at once, inflated ones included. Each class of request and each address has a share, past which it gets 503.
        inflight_bytes: ByteSize = ByteSize::mib(128),
        /// The process cache of bodies.
        cache_bytes: ByteSize = ByteSize::mib(64),
        /// How long a caching proxy may serve a public paste's bytes without asking. By default it keeps none.
        proxy_cache: Option<Period> = None,
        /// The server's own events that wait for the log in memory.
        event_buffer_bytes: ByteSize = ByteSize::mib(32),
        /// Those that wait on disk while the log is down. Past both they are dropped and counted.
        event_spill_bytes: ByteSize = ByteSize::gib(4),
        /// Where they wait. By default, in the data folder; for a cluster, in the temporary folder.
        event_spill_dir: Option<PathBuf> = None,
        /// Open connections, but no more than half of the process's file descriptors. More wait to be accepted.
        max_connections: NonZeroUsize = count(10_000),
        /// How long a client may stay idle, or take over a request's head or between two pieces of its body.
        idle_timeout: Period = Period::seconds(10),
        /// How long a client may take over a whole body; over a paste, this for each MiB.
        body_timeout: Period = Period::seconds(60),
        /// The bytes a second that a client must send or take, over each `idle_timeout`, once a body is past 32 KiB.
        min_rate: ByteSize = ByteSize::kib(4),
        /// How long after SIGTERM a node keeps serving while `/readyz` fails, so that a load balancer stops sending
        /// before it stops listening. It comes before `drain_within`. By default it stops listening at once.
        drain_notice: Option<Period> = None,
    }

    Auth {
        /// Whether someone with no API key and no login may paste.
        anonymous_pastes: bool = true,
        /// Whether reading, listing and pasting all need an API key or a login.
        require_login: bool = false,
        /// Whether anyone may make themselves an account, with the role `user`.
        sign_up: bool = false,
        /// How long a browser stays logged in.
        login_lifetime: Period = Period::seconds(30 * DAY),
    }

    Limits {
        /// Switches rate limits, not size limits.
        enabled: bool = true,
        /// Uploads with no API key or login, for each address.
        anonymous_uploads: Rate = Rate::new(60, MINUTE),
        /// Uploads, for each user.
        uploads: Rate = Rate::new(600, MINUTE),
        /// Requests for pastes that are not there, for each address and each user. Past it, no paste is served to them.
        misses: Rate = Rate::new(60, MINUTE),
        /// Tries to log in or to change a password, for each address.
        logins: Rate = Rate::new(10, MINUTE),
        /// Tries at one user's password, from all addresses together.
        password_tries: Rate = Rate::new(30, MINUTE),
        /// Tries to sign up, for each address.
        sign_ups: Rate = Rate::new(10, HOUR),
        /// Requests to begin or finish a login by single sign-on, for each address.
        sign_ons: Rate = Rate::new(120, MINUTE),
        /// Batches of events and of log lines together, for each user.
        batches: Rate = Rate::new(30_000, MINUTE),
        /// SQL queries, for each user.
        queries: Rate = Rate::new(120, MINUTE),
        /// Reports of abuse, for each address.
        reports: Rate = Rate::new(20, HOUR),
        /// Forms that a browser sends, for each address.
        forms: Rate = Rate::new(600, MINUTE),
        /// How many addresses and users each limit remembers. Past it, the one that has been quiet longest starts afresh.
        max_clients: NonZeroUsize = count(20_000),
    }

    Pastes {
        /// How soon after a paste is gone no store may hold its text or title; and after a user is forgotten, their name.
        erase_within: Period = Period::seconds(DAY),
        /// How long a paste lasts whose uploader does not say.
        default_expiry: Lifetime = Lifetime(None),
        /// The longest that an uploader may ask for.
        max_expiry: Lifetime = Lifetime(None),
        /// The most that a paste's files may hold in all.
        #[serde(deserialize_with = "size_of_files")]
        max_size: ByteSize = ByteSize::mib(10),
    }
}

impl Api {
    /// What `min_rate` comes to in one `idle_timeout`.
    pub fn least_bytes_a_window(&self) -> u64 {
        (self.min_rate.as_u64() as f64 * self.idle_timeout.0.as_secs_f64()) as u64
    }
}

impl Pastes {
    /// What a paste gets when its uploader asks for nothing: the default, cut to the maximum.
    pub fn usual_expiry(&self) -> Lifetime {
        Lifetime(self.default_expiry.0.into_iter().chain(self.max_expiry.0).min())
    }
}

fn size_of_files<'de, D: serde::Deserializer<'de>>(setting: D) -> Result<ByteSize, D::Error> {
    let (size, most) = (serde::Deserialize::deserialize(setting)?, ByteSize(crate::files::MAX_FILES_BYTES as u64));
    if size <= most { Ok(size) } else { Err(serde::de::Error::custom(format!("{size} is more than {most}"))) }
}

/// So many in a period, written `60/min` or `5/10s`. All of them may come at once, and then they are earned back evenly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr, Display)]
#[display("{count}/{per}")]
pub struct Rate {
    pub count: NonZeroU32,
    pub per: Period,
}

impl Rate {
    pub const fn new(count: u32, per_seconds: u64) -> Self {
        Self { count: NonZeroU32::new(count).expect("not zero"), per: Period::seconds(per_seconds) }
    }

    fn read(text: &str) -> Option<Self> {
        let (count, per) = text.split_once('/')?;
        let per = per.parse().or_else(|_| format!("1 {}", per.trim()).parse()).ok();
        Some(Self { count: count.trim().parse().ok()?, per: per.filter(|per| *per <= LONGEST_RATE_PERIOD)? })
    }
}

impl FromStr for Rate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let rule = "a count above zero in a period of at most a year";
        Self::read(text).ok_or_else(|| Invalid(format!("{text:?} is not a rate such as `60/min` or `5/10s`: {rule}")))
    }
}
