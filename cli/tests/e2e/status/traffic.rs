use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Deployment, eventually, until};

#[tokio::test(flavor = "multi_thread")]
async fn status_names_the_hottest_pastes_over_all_nodes_and_gives_no_unlisted_link() {
    let deployment = Deployment::embedded();
    let key = deployment.add_user("bo", "user").await;
    let (one, other) = (deployment.start(["api"]).await, deployment.start(["api"]).await);
    let unlisted = one.signed_in(&key).upload_with("visibility=unlisted", "viral").await;
    let public = one.upload_with("visibility=public", "liked").await;

    let hottest = eventually("both are listed", async || {
        // On each node it has fewer reads than the public paste has on one.
        join_all((0..30).flat_map(|_| [one.read(&unlisted.key), other.read(&unlisted.key)])).await;
        join_all((0..35).map(|_| one.read(&public.key))).await;
        let hottest = deployment.status().await["hottest"].clone();
        if hottest[0]["owner"] == "bo" && hottest[1].is_object() { Ok(hottest) } else { Err(hottest) }
    })
    .await;
    let facts = |paste: &Value| json!([paste["key"], paste["size"], paste["owner"]]);
    assert_eq!([facts(&hottest[0]), facts(&hottest[1])], [json!([null, 5, "bo"]), json!([public.key, 5, null])]);
    assert!(!deployment.status_text().await.contains(&unlisted.key));
    deployment.run(["maintain"]).await;
    let owned = deployment.sql("SELECT paste_id FROM pastes WHERE owner = 'bo'").await;
    assert_eq!(owned, json!([{ "paste_id": hottest[0]["paste_id"] }]));

    until("they have cooled", async || deployment.status().await["hottest"] == json!([])).await;
}
