//! A pastes bucket on which someone has turned versioning on.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use spillway_domain::lifecycle::bodies::Body;
use spillway_domain::stores::index::PasteRow;

use crate::fixtures::{erase, packed, search, unique_name, unstored};
use crate::install::TestInstall;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_erased_paste_keeps_no_old_version_whenever_it_was_erased() {
    let mut install = TestInstall::shared().await;
    install.settings.s3.pastes_bucket = unique_name();
    let (stores, client, bucket) = (install.init().await, install.s3_client(), &install.settings.s3.pastes_bucket);
    let versions_with = async |text: &str| {
        let mut count = 0;
        for version in client.list_object_versions().bucket(bucket).send().await.unwrap().versions() {
            let get = client.get_object().bucket(bucket).key(version.key().unwrap());
            let body = get.set_version_id(version.version_id.clone()).send().await.unwrap().body;
            count += usize::from(String::from_utf8_lossy(&body.collect().await.unwrap().to_vec()).contains(text));
        }
        count
    };
    // As release `ac89db0` stored and erased.
    let put_single = async |row: &PasteRow, text: &str| {
        let put = client.put_object().bucket(bucket).key(format!("pastes/{}", row.paste.key));
        put.body(text.as_bytes().to_vec().into()).send().await.unwrap();
    };
    let older = packed(&stores, ["secret", "kept"]).await;
    let singles = unstored(&stores, ["secret", "secret", "secret", "kept"]).await;
    put_single(&singles[0].row, "secret").await;

    // After the process has started.
    let on = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
    client.put_bucket_versioning().bucket(bucket).versioning_configuration(on).send().await.unwrap();
    let newer = packed(&stores, ["secret", "kept"]).await;
    for (single, text) in [(1, "secret"), (2, "secret"), (2, ""), (3, "kept"), (3, "kept")] {
        put_single(&singles[single].row, text).await;
    }
    assert_eq!(versions_with("secret").await, 5);

    for row in [&older[0], &newer[0], &singles[0].row, &singles[1].row] {
        erase(&stores, row).await.unwrap();
        assert_eq!(search(&stores, row).await, Body::Erased);
    }
    assert_eq!(versions_with("secret").await, 1);
    install.init().await.blobs.reclaim().await.unwrap();
    assert_eq!([versions_with("secret").await, versions_with("kept").await], [0, 4]);
    for row in [&older[1], &newer[1], &singles[3].row] {
        assert_eq!(search(&stores, row).await, Body::Sound("kept".into()));
    }
}
