//! The tokens of the pastes that this user made, so that `rm` and `paste --edit` need no account.
//!
//! The file is only ever replaced whole, so a reader needs no lock. A file that cannot be read is never written over.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::check_format;
use spillway_domain::paste::LinkKey;

use super::link::BaseUrl;
use super::state;

/// Format 1 is the same, but has no long keys.
const FORMAT: u32 = 2;
const FILE: &str = "delete-tokens.json";
/// Past this many tokens, the oldest are forgotten.
const MAX_PASTES: usize = 10_000;
const LOCK_WITHIN: Duration = Duration::from_secs(30);
const LOCK_RETRY: Duration = Duration::from_millis(10);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SavedToken {
    pub key: LinkKey,
    /// The server that the paste was sent to.
    pub server: BaseUrl,
    /// What the paste's link starts with.
    pub public_url: BaseUrl,
    pub token: String,
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Contents<Pastes> {
    format: u32,
    #[serde(default)]
    pastes: Pastes,
}

pub struct Tokens {
    folder: PathBuf,
}

impl Tokens {
    pub fn of_user() -> anyhow::Result<Self> {
        Ok(Self { folder: state::folder()? })
    }

    pub fn find(&self, base: &BaseUrl, key: LinkKey) -> anyhow::Result<Option<SavedToken>> {
        let matches = |it: &SavedToken| it.key == key && [&it.server, &it.public_url].contains(&base);
        Ok(self.load()?.into_iter().rfind(matches))
    }

    pub fn change(&self, edit: impl FnOnce(&mut Vec<SavedToken>)) -> anyhow::Result<()> {
        let cannot_write = || format!("cannot write to {}", self.folder.display());
        let _lock = self.lock().with_context(cannot_write)?;
        let (mut pastes, now) = (self.load()?, Timestamp::now());
        pastes.retain(|paste| paste.expires_at.is_none_or(|expiry| expiry > now));
        edit(&mut pastes);
        self.store(&pastes[pastes.len().saturating_sub(MAX_PASTES)..]).with_context(cannot_write)
    }

    fn load(&self) -> anyhow::Result<Vec<SavedToken>> {
        let file = self.folder.join(FILE);
        let json = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let damaged = || format!("{} is damaged, and must be mended or moved away", file.display());
        // The stamp alone comes first, since a newer format's pastes may have any shape.
        let stamp: Contents<serde::de::IgnoredAny> = serde_json::from_slice(&json).with_context(damaged)?;
        check_format(file.display(), stamp.format, FORMAT)?;
        Ok(serde_json::from_slice::<Contents<_>>(&json).with_context(damaged)?.pastes)
    }

    fn store(&self, pastes: &[SavedToken]) -> anyhow::Result<()> {
        state::replace(&self.folder.join(FILE), &serde_json::to_vec_pretty(&Contents { format: FORMAT, pastes })?)
    }

    /// The lock is held until the returned file is dropped, or this process dies.
    fn lock(&self) -> anyhow::Result<File> {
        let file = state::open(&self.folder.join(format!("{FILE}.lock")))?;
        let deadline = Instant::now() + LOCK_WITHIN;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(LOCK_RETRY),
                Err(TryLockError::WouldBlock) => bail!("another `spillway` holds the lock"),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }
}
