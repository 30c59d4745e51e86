//! An install moves to a cluster and back, under load; and the pause and the fence that make that safe.

use std::time::Duration;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::json;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::runtime::failpoint::{self, Failpoint};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::flows::rows;
use crate::support::{Client, Contents, Deployment, Reply, Stack, Traffic, Uploaded, until};

const FLOWS: &str = r#"
    flows.running = { from = "earliest", query = "SELECT event_id, received_at FROM events" }
    flows.paused = { from = "earliest", query = "SELECT event_id, received_at FROM events" }
"#;
const PACE: Duration = Duration::from_millis(60);

/// One of each thing that an install keeps.
struct Belongings {
    owners_key: String,
    private: Uploaded,
    edited: Uploaded,
    burn: Uploaded,
    burnt: Uploaded,
    deleted: Uploaded,
}

impl Belongings {
    async fn make(deployment: &Deployment, node: &Client, producer: &Client) -> Self {
        let owners_key = deployment.add_user("ada", "user").await;
        let private = node.signed_in(&owners_key).upload_with("visibility=private", "private").await;
        let edited = node.upload_with("visibility=public&expires=1y", "first").await;
        let files = ["large", "other"].map(|name| Part::text("x".repeat(MAX_PASTE_BYTES)).file_name(name));
        let files = files.into_iter().fold(Form::new(), |form, file| form.part("file", file));
        let edit = node.request(Method::PUT, &format!("/api/v1/pastes/{}", edited.key));
        Reply::to(edit.header("x-token", &edited.delete_token).multipart(files)).await.unwrap().expect(200);
        let [burn, burnt] = [node.upload_with("burn=1", "once").await, node.upload_with("burn=1", "once").await];
        node.read(&burnt.key).await;
        let deleted = node.upload("the deleted text").await;
        node.delete(&deleted).await.expect(204);
        producer.post_events([json!({ "kind": "visit", "user_id": "customer-7" })]).await;

        deployment.run(["forget", "--user-id", "customer-7", "--yes"]).await;
        deployment.run(["import", &deployment.write("regions.csv", "name\nnorth\n"), "--table", "regions"]).await;
        deployment.run(["view", "create", "north", "SELECT * FROM regions"]).await;
        deployment.run(["snapshot", "create", "before"]).await;
        Self { owners_key, private, edited, burn, burnt, deleted }
    }

    /// Makes four reads.
    async fn assert_whole(&self, deployment: &Deployment, node: &Client) {
        let owner = node.signed_in(&self.owners_key);
        assert_eq!(owner.read(&self.private.key).await, "private");
        assert_eq!(owner.get("/api/v1/pastes").await.json()["items"][0]["key"], self.private.key);
        assert_eq!(node.read(&format!("{}?revision=1", self.edited.key)).await, "first");
        assert_eq!(node.read(&format!("{}/large", self.edited.key)).await.len(), MAX_PASTE_BYTES);
        assert_eq!(node.read(&self.burn.key).await, "once");
        node.delete(&self.edited).await.expect(204);
        for gone in [&self.private, &self.burn, &self.burnt, &self.deleted, &self.edited] {
            node.get(&format!("/raw/{}", gone.key)).await.expect(404);
        }
        assert_eq!(rows(deployment, "SELECT name FROM north").await, json!([["north"]]));
        assert!(deployment.run(["snapshot", "verify", "before"]).await.contains("intact"));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_install_moves_to_a_cluster_and_back_while_it_serves() {
    let (first, last) = (Deployment::embedded(), Deployment::embedded());
    let cluster = Deployment::on(&Stack::shared()).with("kafka.partitions", 3);
    let producers_key = first.add_user("shop", "producer").await;
    first.run(["flow", "apply", &first.write("flows.toml", FLOWS)]).await;
    let node = first.start(["up"]).await;
    let belongings = Belongings::make(&first, &node, &node.signed_in(&producers_key)).await;
    first.run(["flow", "pause", "paused"]).await;
    let viral = node.upload("viral").await.key;
    let traffic = Traffic::new(&node, &producers_key, PACE, vec![(viral.clone(), "viral".into())]);

    let there_and_back = async {
        let node = traffic.follow_move(&first, node, &cluster).await;
        assert!(first.refuses(["up", "--listen", "127.0.0.1:0"]).await.contains("fenced"));
        cluster.run(["flow", "replay", "running"]).await;
        traffic.follow_move(&cluster, node, &last).await
    };
    let node = traffic.during(there_and_back).await;
    assert_eq!(*traffic.failed_reads.borrow(), [""; 0]);
    let pastes = traffic.pastes.take();
    for (key, text) in &pastes {
        assert_eq!(node.read(key).await, text);
    }
    belongings.assert_whole(&last, &node).await;
    node.stop().await;

    last.run(["flow", "resume", "paused"]).await;
    last.run(["maintain"]).await;
    last.run(["flow", "replay", "events"]).await;
    let reads = traffic.reads.get() + pastes.len() as u64 + 5;
    let counts = "SELECT count(*) FILTER (WHERE kind = 'read') AS a, (SELECT sum(reads) FROM paste_stats) AS b,
        count(*) FILTER (WHERE target = 'moving') AS c, (SELECT count(*) FROM pastes) AS d, (SELECT count(*) FROM rejected) AS e,
        count(DISTINCT log_incarnation) AS f FROM events";
    assert_eq!(
        rows(&last, counts).await,
        json!([[reads, reads, traffic.posted.get(), traffic.uploads.get() + 6, 0, 3]])
    );
    let visitors = "SELECT count(DISTINCT visitor) FROM events WHERE kind = 'read' AND user_id IS NULL GROUP BY date";
    assert!(rows(&last, visitors).await.as_array().unwrap().iter().all(|day| day[0] == 1));
    let all = async |table| rows(&last, &format!("SELECT event_id, received_at FROM {table} ORDER BY 1, 2")).await;
    let events = all("events").await;
    assert!(all("running").await == events && all("paused").await == events, "the flows have other rows than `events`");
    let contents = Contents::of(&last).await;
    assert_eq!(contents.holding("the deleted text"), [""; 0]);
    assert!(contents.holding("customer-7").iter().all(|place| place.starts_with("log/")));
    last.run(["check"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_refuses_every_write_and_a_fence_stops_every_process() {
    let deployment = Deployment::embedded();
    let mut node = deployment.start(["up"]).await;
    let (kept, burn) = (node.upload("kept").await, node.upload_with("burn=1", "once").await);
    for command in [&["fence"][..], &["writes", "resume"]] {
        assert!(deployment.refuses(command).await.contains("not paused"), "{command:?}");
    }
    let stall = format!("{}=stall", Failpoint::SnapshotCopied.name());
    let mut overtaken = deployment.command(["snapshot", "create", "late"]).env(failpoint::VARIABLE, stall).spawn();
    until("it stalls", async || overtaken.is_stalled()).await;
    let mut slow = TcpStream::connect(node.url.trim_start_matches("http://")).await.unwrap();
    slow.write_all(b"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\nConnection: close\r\n\r\nsl").await.unwrap();

    deployment.run(["writes", "pause"]).await;
    overtaken.signal("CONT");
    assert!(overtaken.finish().await.stderr.contains("a move may have missed it"));
    let mut reply = String::new();
    slow.write_all(b"ow").await.and(slow.read_to_string(&mut reply).await).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503"), "a write that the pause overtook got {reply}");
    for reply in [node.post("/", "new").await, node.delete(&kept).await, node.get(&format!("/raw/{}", burn.key)).await]
    {
        assert!(reply.expect(503).text().contains("paused"));
    }
    assert_eq!(node.read(&kept.key).await, "kept");
    node.get("/readyz").await.expect(200);
    for command in [&["user", "add", "ada"][..], &["maintain"], &["flow", "pause", "events"], &["status"]] {
        assert!(deployment.refuses(command).await.contains("spillway writes resume"), "{command:?}");
    }

    let (new, backup) = (deployment.blank(), &deployment.backup_path());
    deployment.run(["backup", backup]).await;
    new.run(["restore", backup]).await;
    new.start(["api"]).await.stop().await;
    deployment.run(["fence"]).await;
    assert!(node.finish().await.status.success());
    assert!(new.refuses(["restore", backup]).await.contains("back up again"));
    assert_eq!(deployment.count("events").await, 0, "a worker ran during the pause");
    for command in [&["worker"][..], &["writes", "resume"]] {
        assert!(deployment.refuses(command).await.contains("fence --lift"), "{command:?}");
    }
    deployment.run(["fence", "--lift"]).await;
    let node = deployment.start(["up"]).await;
    node.post("/", "new").await.expect(503);
    deployment.run(["writes", "resume"]).await;
    deployment.drained().await;
    assert_eq!(node.read(&burn.key).await, "once");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_last_pass_of_a_move_that_was_given_up_is_told_from_this_ones() {
    let old = Deployment::embedded();
    let (new, backup) = (old.blank(), &old.backup_path());
    let pause = async || {
        let said = old.command(["writes", "pause"]).finish().await.stderr;
        said.split_once("(pause ").expect("the pause is named").1.split_once(')').unwrap().0.to_owned()
    };
    old.run(["init"]).await;
    let given_up = pause().await;
    old.run(["backup", backup]).await;
    new.run(["restore", backup]).await;
    old.run(["writes", "resume"]).await;

    let second = pause().await;
    let status = new.refuses(["status"]).await;
    assert!(status.contains(&given_up) && !status.contains(&second), "{status}");

    old.run(["fence"]).await;
    new.run(["writes", "resume"]).await;
    new.run(["init"]).await;
    old.run(["backup", backup]).await;
    assert!(new.refuses(["restore", backup]).await.contains("keep the old side"));
}
