//! A pastes bucket on which someone has turned versioning on.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use spillway_domain::paste::PasteKey;

use crate::fixtures::{unique_key, unique_name};
use crate::install::TestInstall;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_erased_paste_keeps_no_old_version_whenever_it_was_erased() {
    let mut install = TestInstall::shared().await;
    install.settings.s3.pastes_bucket = unique_name();
    let (blobs, client, bucket) = (install.init().await.blobs, install.s3_client(), &install.settings.s3.pastes_bucket);
    let bytes_kept = async |key: PasteKey| {
        let found = client.list_object_versions().bucket(bucket).prefix(format!("pastes/{key}")).send().await.unwrap();
        found.versions().iter().filter_map(|version| version.size()).sum::<i64>()
    };
    let [older, newer, earlier, alive] = [(); 4].map(|()| unique_key());
    blobs.put_if_absent(older, "text".into()).await.unwrap();

    // After the process has started.
    let on = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
    client.put_bucket_versioning().bucket(bucket).versioning_configuration(on).send().await.unwrap();
    for key in [newer, earlier, alive] {
        blobs.put_if_absent(key, "text".into()).await.unwrap();
    }
    blobs.replace(alive, "text".into()).await.unwrap();
    // As release `ac89db0` erased.
    client.put_object().bucket(bucket).key(format!("pastes/{earlier}")).send().await.unwrap();
    assert_eq!(bytes_kept(earlier).await, 4);

    for key in [older, newer] {
        blobs.erase(key).await.unwrap();
        assert_eq!((bytes_kept(key).await, blobs.is_erased(key).await.unwrap()), (0, true));
    }
    install.init().await.blobs.reclaim().await.unwrap();
    assert_eq!([bytes_kept(earlier).await, bytes_kept(alive).await], [0, 8]);
}
