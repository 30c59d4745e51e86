//! The paste ids that the lake has seen, which a restored index must not give out again.

use spillway_domain::paste::{KEY_SPACE, PasteId};

use crate::delta::DataFile;
use crate::{Lake, LakeResult};

/// The highest `paste_id` in the table `pastes`, by its files' statistics; or 0.
pub async fn highest_paste_id(lake: &Lake) -> LakeResult<PasteId> {
    let files = DataFile::all(&lake.load_built_in("pastes").await?)?;
    let highest = files.iter().filter_map(|file| file.stats()["maxValues"]["paste_id"].as_i64());
    // A client that writes straight to the topic can send any id, and must not be able to exhaust the key space.
    Ok(highest.filter(|&id| id < KEY_SPACE / 2).max().unwrap_or(0))
}
