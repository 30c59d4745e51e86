//! The pastes that are read most now, over all nodes.

use std::collections::HashMap;

use futures::future::try_join_all;
use spillway_domain::notices::traffic::Traffic;
use spillway_domain::paste::{PasteId, Permutation};
use spillway_domain::services::pipeline::HotPaste;
use spillway_domain::stores::index::PasteState;
use spillway_domain::{StoreResult, Stores, time};

const SHOWN: usize = 5;

pub async fn among(stores: &Stores, nodes: &[Traffic]) -> StoreResult<Vec<HotPaste>> {
    let mut rates: HashMap<PasteId, f64> = HashMap::new();
    for &(paste, rate) in nodes.iter().flat_map(|node| &node.reads_a_second) {
        *rates.entry(paste).or_default() += rate;
    }
    let mut rates = Vec::from_iter(rates);
    rates.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    let keys = Permutation::new(&stores.install);
    let found = try_join_all(rates.iter().take(SHOWN).map(|&(id, _)| stores.index.find(keys.key(id)))).await?;
    let describe = |(state, (paste_id, reads_per_second))| match state {
        PasteState::Stored(row) if !row.paste.is_expired(time::now()) => Some(HotPaste {
            paste_id,
            key: row.paste.is_listed().then(|| row.paste.link.to_string()),
            reads_per_second,
            size: row.paste.content_size(),
            created_at: row.paste.created_at,
            owner: row.paste.owner.as_ref().map(ToString::to_string),
        }),
        _ => None,
    };
    Ok(found.into_iter().zip(rates).filter_map(describe).collect())
}
