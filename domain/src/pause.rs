//! Pausing an install's writes so that it can move, and fencing it once it has moved.
//!
//! A node acknowledges a write only if it saw no pause within [`GRACE`] of the write's end. So that long after a pause
//! is stored, every acknowledged write is in the stores, whatever any node is doing.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::stores::documents::Document;
use crate::stores::index::{Collection, Index};
use crate::{StoreError, StoreResult, check_format};

const DOCUMENT: Document<Pause> = Document::new(Collection::System, Pause::NAME);
const FORMAT: u32 = 1;
/// What is left of it after [`LOOK_EVERY`] is the time that a write in flight has to finish.
const GRACE: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub const PAUSED: &str = "writes are paused, until `spillway writes resume`";
pub const FENCED: &str =
    "this install has moved, and is fenced: to use it in place of the new one, `spillway fence --lift`";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Open,
    /// Nodes serve reads, and workers rest.
    Paused,
    /// No node or worker runs.
    Fenced,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    format: u32,
    /// Random. Two backups with the same one have no write between them.
    pub id: String,
    /// Whether every write that was acknowledged is in the stores.
    is_settled: bool,
    is_fenced: bool,
    /// In a copy: whether its source was fenced by then, and so would gain no further event.
    pub is_final: bool,
}

impl Pause {
    pub const NAME: &str = "pause";

    pub async fn load(index: &dyn Index) -> StoreResult<Option<Self>> {
        let found = DOCUMENT.get(index).await?;
        found.iter().try_for_each(|it| check_format("the record of a pause", it.format, FORMAT))?;
        Ok(found)
    }

    /// Returns once no node can acknowledge a write.
    pub async fn begin(index: &dyn Index) -> StoreResult<Self> {
        let id = format!("{:016x}", rand::random::<u64>());
        let pause = Self { format: FORMAT, id, is_settled: false, is_fenced: false, is_final: false };
        DOCUMENT.get_or_create(index, pause, None).await?;
        sleep(GRACE).await;
        let resumed = || StoreError::refused("someone else has just resumed writes");
        let settle = |pause: &mut Option<Self>| {
            let pause = pause.as_mut().ok_or_else(resumed)?;
            pause.is_settled = true;
            Ok(pause.clone())
        };
        DOCUMENT.update_if_any(index, settle).await
    }

    /// The pause, if [`Self::begin`] has returned.
    pub async fn settled(index: &dyn Index) -> StoreResult<Option<Self>> {
        Ok(Self::load(index).await?.filter(|it| it.is_settled))
    }

    /// A copy is paused too, so that at most one of the two takes writes, but only the source is fenced.
    pub fn for_copy(&self) -> Self {
        Self { is_fenced: false, is_final: self.is_fenced, ..self.clone() }
    }

    /// Returns once nodes take writes again.
    pub async fn end(index: &dyn Index) -> StoreResult<()> {
        let missed = "writes are not paused. If this install is moving here, its last pass was left out: do not use it";
        match DOCUMENT.revision(index).await?.ok_or_else(|| StoreError::refused(missed))? {
            found if found.value.is_fenced => Err(StoreError::refused(FENCED)),
            found if DOCUMENT.delete(index, &found).await? => {
                sleep(LOOK_EVERY + LOOK_EVERY / 4).await;
                Ok(())
            }
            _ => Err(StoreError::refused("someone else has just paused, resumed or fenced this install")),
        }
    }

    pub async fn set_fenced(index: &dyn Index, is_fenced: bool) -> StoreResult<()> {
        let not_paused = || StoreError::refused("writes are not paused, and only a paused install has a fence");
        let set = |pause: &mut Option<Self>| pause.as_mut().map(|it| it.is_fenced = is_fenced).ok_or_else(not_paused);
        DOCUMENT.update_if_any(index, set).await
    }
}

/// With the id, by which an operator tells a copy of this pause from one of a move that was given up.
impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pause {})", if self.is_fenced { FENCED } else { PAUSED }, self.id)
    }
}

impl Mode {
    pub async fn load(index: &dyn Index) -> StoreResult<Self> {
        Ok(Pause::load(index).await?.map_or(Self::Open, |it| if it.is_fenced { Self::Fenced } else { Self::Paused }))
    }

    /// Why nothing may be changed.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Self::Open => None,
            Self::Paused => Some(PAUSED),
            Self::Fenced => Some(FENCED),
        }
    }
}

/// Follows the install's mode. While the index is down, it stays as it was.
pub struct ModeWatch {
    index: Arc<dyn Index>,
    seen: watch::Sender<Seen>,
}

#[derive(Default)]
struct Seen {
    /// With the time at which the index was asked.
    latest: Option<(Mode, Instant)>,
    open_at: Option<Instant>,
}

impl ModeWatch {
    pub fn new(index: Arc<dyn Index>) -> Self {
        Self { index, seen: watch::Sender::default() }
    }

    pub async fn run(&self) -> Infallible {
        loop {
            // An outage is reported by the probes.
            self.look().await.ok();
            sleep(LOOK_EVERY).await;
        }
    }

    pub async fn look(&self) -> StoreResult<Mode> {
        let asked_at = Instant::now();
        let mode = Mode::load(&*self.index).await?;
        self.seen.send_modify(|seen| {
            seen.latest = seen.latest.filter(|&(_, at)| at > asked_at).or(Some((mode, asked_at)));
            seen.open_at = seen.open_at.max((mode == Mode::Open).then_some(asked_at));
        });
        Ok(mode)
    }

    /// Needs [`Self::run`] beside it.
    pub async fn until(&self, holds: impl Fn(Mode) -> bool) {
        let mut changes = self.seen.subscribe();
        changes.wait_for(|seen| seen.latest.is_some_and(|(mode, _)| holds(mode))).await.expect("this is the sender");
    }

    pub async fn may_begin_write(&self) -> StoreResult<bool> {
        let recent = self.seen.borrow().latest.filter(|(_, at)| at.elapsed() < GRACE);
        Ok(Mode::Open == if let Some((mode, _)) = recent { mode } else { self.look().await? })
    }

    /// Call this once the stores have the write.
    pub async fn may_acknowledge_write(&self) -> StoreResult<bool> {
        let was_open = self.seen.borrow().open_at.is_some_and(|at| at.elapsed() < GRACE);
        Ok(was_open || self.look().await? == Mode::Open)
    }
}
