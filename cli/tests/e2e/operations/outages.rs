//! A long outage of the log, a crash around a delete, and a worker that is cut off from the index.

use futures::{StreamExt, stream};
use serde_json::json;
use spillway_domain::stores::index::Collection;

use crate::support::{Deployment, lock_database, until};

const READS: usize = 3000;

#[tokio::test(flavor = "multi_thread")]
async fn events_outlast_an_outage_far_longer_than_their_buffer_and_a_restart_during_it() {
    // Room for a third of the reads.
    let deployment = Deployment::embedded().with("api.event_buffer_bytes", "128KiB");
    let node = deployment.start(["api"]).await;
    let (paste, doomed) = (node.upload("viral").await, node.upload("doomed").await);
    let outage = lock_database(&deployment, "log/events.db");
    stream::iter(0..READS).for_each_concurrent(2, async |_| drop(node.read(&paste.key).await)).await;
    node.delete(&doomed).await.expect(204);
    node.stop().await;
    drop(outage);

    // A node that stops sends all that it can first.
    deployment.start(["api"]).await.stop().await;
    deployment.run(["maintain"]).await;
    let kinds = deployment.sql("SELECT kind, count(*) AS n FROM events GROUP BY 1 ORDER BY 1").await;
    assert_eq!(kinds, json!([{ "kind": "delete", "n": 1 }, { "kind": "read", "n": READS }]));
}

#[cfg(debug_assertions)]
#[tokio::test(flavor = "multi_thread")]
async fn a_delete_has_one_event_if_it_took_effect_wherever_its_node_crashes() {
    use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};

    let deployment = Deployment::embedded();
    let mut pastes = Vec::new();
    for point in [Failpoint::RemoveWritten, Failpoint::RemoveQueued, Failpoint::RemoveEventAppended] {
        let node = deployment.command(["api"]).env(VARIABLE, format!("{}=crash", point.name())).start().await;
        let paste = node.upload("doomed").await;
        let request = node.request(reqwest::Method::DELETE, &format!("/api/v1/pastes/{}", paste.key));
        request.header("x-token", &paste.delete_token).send().await.ok();
        pastes.push(paste);
    }
    // Its client tries again, so two events wait for one removal.
    deployment.start(["api"]).await.delete(&pastes[1]).await.expect(204);
    deployment.run(["maintain"]).await;
    let deletes = "SELECT count(*) AS n, count(DISTINCT paste_id) AS pastes FROM events WHERE kind = 'delete'";
    assert_eq!(deployment.sql(deletes).await, json!([{ "n": 3, "pastes": 3 }]));
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_stops_when_its_lease_lapses_although_the_index_never_says_so() {
    let deployment = Deployment::empty().await;
    let (worker, index) = (deployment.start(["worker", "--only", "upkeep"]).await, deployment.stores().await.index);
    let lease = async || index.get(Collection::System, "lease/upkeep").await.unwrap();
    until("it has the lease", async || lease().await.is_some()).await;
    let _cut_off = lock_database(&deployment, "index/index.db");
    worker.logs("the lease `upkeep` lapsed").await;
}
