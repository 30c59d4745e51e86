//! What other users of the machine, and whoever holds a backup, can see; and what the operator is told of a proxy.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use spillway_domain::stores::index::Collection;

use crate::support::{Contents, Deployment, Reply, until};

#[tokio::test(flavor = "multi_thread")]
async fn the_data_folder_is_closed_to_other_users_but_stays_open_to_a_group() {
    let deployment = Deployment::empty().await;
    let folders = [deployment.path("data"), deployment.path("data/lake")];
    let modes = || folders.each_ref().map(|folder| fs::metadata(folder).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes(), [0o700; 2]);
    for (set, kept) in [(0o755, 0o700), (0o750, 0o750)] {
        folders.iter().for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(set)).unwrap());
        deployment.run(["tables"]).await;
        assert_eq!(modes(), [kept; 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_holds_no_salt() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    node.read(&node.upload("text").await.key).await;
    node.stop().await;
    let (_, salt) = deployment.stores().await.index.all(Collection::Salts).await.unwrap().pop().unwrap();
    deployment.run(["backup", "copy"]).await;
    assert_eq!(Contents::of(&deployment.with("data_dir", deployment.path("copy"))).await.holding(&salt), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn status_names_the_setting_that_a_proxy_is_missing_from() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    node.get("/healthz").await.expect(200);
    assert!(!deployment.status_text().await.contains("trusted_proxies"));
    Reply::to(node.request(Method::GET, "/").header("x-forwarded-for", "203.0.113.7")).await.unwrap();
    let warning = "a proxy at 127.0.0.1 that is not in `trusted_proxies`";
    until("status warns", async || deployment.status_text().await.contains(warning)).await;
}
