use spillway_domain::paste::Permutation;
use spillway_domain::stores::index::PasteState;
use spillway_domain::time;
use spillway_schemas::{EventKind, EventRecord};

use crate::rig::Rig;

/// Past the first page of a pass.
const ERASED: i64 = 10_500;

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_event_removes_a_paste_only_if_its_text_is_erased() {
    let rig = Rig::new().await;
    let stores = &rig.pipeline.stores;
    let (whole, erased) = (rig.append_paste(1, b"whole", None).await, rig.append_paste(ERASED, b"erased", None).await);
    rig.pipeline.maintain().await.unwrap();
    stores.blobs.erase(erased.paste.key).await.unwrap();
    let mut missing = whole.clone();
    missing.paste.key = Permutation::new(&stores.install).key(2);
    stores.index.insert(&missing).await.unwrap();

    let delete = |id: i64| {
        let event_id = id.to_string();
        let event = EventRecord::new(&event_id, EventKind::Delete, time::now().as_microsecond());
        EventRecord { paste_id: Some(id), ..event }.encode()
    };
    rig.post((-1..=ERASED).map(delete)).await;
    rig.pipeline.maintain().await.unwrap();

    for (row, is_removed) in [(whole, false), (missing, false), (erased, true)] {
        assert_eq!(stores.index.find(row.paste.key).await.unwrap() == PasteState::Removed, is_removed);
    }
}
