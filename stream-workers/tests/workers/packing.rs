use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use spillway_domain::lifecycle::{self, Unstored, into_packs};
use spillway_domain::pack::{Hour, MAX_BODY_BYTES, MAX_ENTRIES, PackName};
use spillway_domain::paste::{MAX_PASTE_BYTES, checksum};
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};

use crate::fixture::Fixture;

async fn pack_of(fixture: &Fixture, row: &PasteRow) -> PackName {
    let PasteState::Stored(row) = fixture.pipeline.stores.index.find(row.paste.key).await.unwrap() else { panic!() };
    row.place.unwrap().pack
}

#[tokio::test(flavor = "multi_thread")]
async fn pastes_share_a_pack_that_maintain_does_not_wait_for_and_their_erasures_share_an_edit() {
    let mut fixture = Fixture::with(|settings| settings.writer.pack_every = Some(Period::seconds(3600))).await;
    let writes = Arc::new(AtomicUsize::new(0));
    let counted = writes.clone();
    fixture.before_each_write(move || std::future::ready(Ok(_ = counted.fetch_add(1, Relaxed))));
    let (mut rows, mut packs) = (Vec::new(), BTreeSet::new());
    for id in 1..=40 {
        rows.push(fixture.append_paste(id, b"text", None).await);
    }
    fixture.pipeline.maintain().await.unwrap();
    for row in &rows {
        packs.insert(pack_of(&fixture, row).await);
    }
    let hours: BTreeSet<_> = rows.iter().map(|row| Hour::of(row.paste.created_at)).collect();
    assert_eq!((packs.len(), writes.swap(0, Relaxed)), (hours.len(), hours.len()));

    for row in &rows[1..] {
        lifecycle::remove(&*fixture.pipeline.stores.index, row).await.unwrap();
    }
    fixture.pipeline.maintain().await.unwrap();
    assert!((1..=packs.len()).contains(&writes.load(Relaxed)));
    assert_eq!([fixture.is_stored(&rows[0]).await, fixture.is_stored(&rows[1]).await], [true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pack_keeps_to_one_hour_and_its_limits_and_has_what_goes_first_at_its_end() {
    let template = Fixture::new().await.append_paste(1, b"", None).await;
    let paste = |id, bytes, change: &dyn Fn(&mut PasteRow)| {
        let mut row = template.clone();
        row.paste.id = id;
        change(&mut row);
        Unstored { row, body: vec![0; bytes].into() }
    };
    let ids = |pastes| {
        into_packs(pastes).iter().map(|pack| pack.iter().map(|it| it.row.paste.id).collect()).collect::<Vec<Vec<_>>>()
    };
    let in_days = |days: u64| Some(time::now() + Duration::from_hours(24 * days));
    let mixed = vec![
        paste(1, 1, &|row| row.paste.burn = true),
        paste(2, 1, &|row| row.paste.expires_at = in_days(1)),
        paste(3, 1, &|_| {}),
        paste(4, 1, &|row| row.paste.created_at += Duration::from_hours(1)),
        paste(5, 1, &|row| row.paste.expires_at = in_days(7)),
        paste(6, 1, &|_| {}),
    ];
    assert_eq!(ids(mixed), [vec![3, 6], vec![5, 2, 1], vec![4]]);
    let made_at = |id, time: &str| paste(id, 1, &|row| row.paste.created_at = time.parse().unwrap());
    assert_eq!(ids(vec![made_at(2, "2031-05-17T09:00:02Z"), made_at(1, "2031-05-17T09:00:01Z")]), [[1, 2]]);
    for (bytes, fit) in [(1, MAX_ENTRIES), (MAX_PASTE_BYTES, MAX_BODY_BYTES / MAX_PASTE_BYTES)] {
        let sizes = ids((0..=fit).map(|_| paste(1, bytes, &|_| {})).collect()).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes, [fit, 1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_comes_again_is_stored_once_and_another_paste_with_its_key_is_refused() {
    let fixture = Fixture::new().await;
    let (stores, row) = (&fixture.pipeline.stores, fixture.append_paste(1, b"text", None).await);
    let _workers = fixture.start_only(&["paste-writer"]);
    fixture.caught_up("paste-writer").await;
    let pack = pack_of(&fixture, &row).await;
    stores.log.append(Topic::Pastes, row.paste.encode("text".into())).await.unwrap();
    fixture.caught_up("paste-writer").await;

    let mut rival = row.paste.clone();
    rival.checksum = checksum(b"other");
    stores.log.append(Topic::Pastes, rival.encode("other".into())).await.unwrap();
    assert!(fixture.failure_of("paste-writer").await.contains("two pastes have the id 1"));
    assert_eq!(stores.blobs.packs(pack.hour).await.unwrap(), [pack]);
    assert!(fixture.is_stored(&row).await);
}
