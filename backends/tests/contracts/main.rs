//! One contract suite a seam, run on both profiles.

#[tokio::test]
async fn a_fresh_folder_takes_a_record() {
    use spillway_domain::log::Topic;
    let folder = tempfile::tempdir().unwrap();
    let settings = spillway_domain::settings::Settings { data_dir: folder.path().into(), ..Default::default() };
    let stores = spillway_backends::init(&settings).await.unwrap();
    let position = stores.log.append(Topic::Pastes, "one".into()).await.unwrap();
    assert_eq!(stores.log.fetch(Topic::Pastes, position).await.unwrap().unwrap().payload, "one");
}
