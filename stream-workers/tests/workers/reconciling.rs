use spillway_domain::pack::Hour;
use spillway_domain::paste::Permutation;
use spillway_domain::stores::index::PasteState;
use spillway_domain::time;
use spillway_schemas::{EventKind, EventRecord};

use crate::fixture::Fixture;

/// Past the first page of a pass.
const ERASED: i64 = 10_500;

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_event_removes_a_paste_only_if_its_text_is_erased() {
    let fixture = Fixture::new().await;
    let stores = &fixture.pipeline.stores;
    let (whole, erased) =
        (fixture.append_paste(1, b"whole", None).await, fixture.append_paste(ERASED, b"erased", None).await);
    fixture.pipeline.maintain().await.unwrap();
    for pack in stores.blobs.packs(Hour::of(erased.paste.created_at)).await.unwrap() {
        stores.blobs.erase(pack, &[erased.paste.key].into()).await.unwrap();
    }
    let mut missing = whole.clone();
    missing.paste.key = Permutation::new(&stores.install).key(2);
    stores.index.insert(&missing).await.unwrap();

    let delete = |id: i64| {
        let event_id = id.to_string();
        let event = EventRecord::new(&event_id, EventKind::Delete, time::now().as_microsecond());
        EventRecord { paste_id: Some(id), ..event }.encode()
    };
    fixture.post((-1..=ERASED).map(delete)).await;
    fixture.pipeline.maintain().await.unwrap();

    for (row, is_removed) in [(whole, false), (missing, false), (erased, true)] {
        assert_eq!(stores.index.find(row.paste.key).await.unwrap() == PasteState::Removed, is_removed);
    }
}
