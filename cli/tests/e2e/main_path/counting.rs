//! The lake counts what happened, for any reader, and tells no secret.

use reqwest::Method;
use serde_json::json;

use crate::support::{Client, Contents, Deployment, Reply};

const TEXT: &str = "the text of a paste";
const TITLE: &str = "the-title-of-a-paste";
/// Named in a header only.
const ADDRESS: &str = "203.0.113.77";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python packages"]
async fn an_embedded_lake_counts_pastes_and_reads_and_holds_no_secret() {
    let deployment = Deployment::embedded();
    let visits = Visits::make(&deployment).await;
    visits.check_the_lake(&deployment).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn so_does_a_clusters_and_fastavro_reads_its_topics() {
    let deployment = Deployment::cluster().await;
    let visits = Visits::make(&deployment).await;

    for (topic, schema, field, value) in
        [("pastes", "paste.v2.avsc", "body", TEXT), ("events", "event.v2.avsc", "kind", "read")]
    {
        let read = deployment.python("read_topic.py", &[topic, schema]).await;
        assert_eq!(read["record"][field], value);
        assert_eq!(read["header"], format!("c301{}", read["fingerprint"].as_str().unwrap()));
    }
    visits.check_the_lake(&deployment).await;
}

/// Four pastes and four reads, with no worker running.
struct Visits {
    public_key: String,
    secrets: Vec<String>,
}

impl Visits {
    async fn make(deployment: &Deployment) -> Self {
        let api_key = deployment.add_user("ada", "user").await;
        let node = deployment.with("trusted_proxies", "127.0.0.1").start(["api"]).await;
        let ada = node.signed_in(&api_key);
        let mut secrets = [TEXT, TITLE, ADDRESS, &api_key].map(str::to_owned).to_vec();
        let mut public_key = String::new();
        for visibility in ["public", "unlisted", "private"] {
            let paste = ada.upload_with(&format!("visibility={visibility}&title={TITLE}"), TEXT).await;
            visit(&ada, Method::GET, &paste.key).await.expect(200);
            visit(&ada, Method::HEAD, &paste.key).await.expect(200);
            secrets.push(paste.delete_token);
            match visibility {
                "public" => public_key = paste.key,
                _ => secrets.push(paste.key),
            }
        }
        secrets.push(node.upload_with("visibility=public&burn=1", TEXT).await.key);
        visit(&node, Method::GET, &public_key).await.expect(200);
        visit(&node, Method::GET, "missing").await.expect(404);
        node.post("/", "").await.expect(400);
        node.stop().await;
        Self { public_key, secrets }
    }

    async fn check_the_lake(&self, deployment: &Deployment) {
        deployment.run(["maintain"]).await;
        assert_eq!((deployment.count("pastes").await, deployment.count("events WHERE kind = 'read'").await), (4, 4));

        let tables = deployment.python("read_lake.py", &[]).await;
        let rows = |table: &str| tables[table].as_array().unwrap().len();
        assert_eq!(json!([rows("pastes"), rows("events"), rows("rejected")]), json!([4, 4, 0]));

        let (values, files) = (tables.to_string(), Contents::of(deployment).await);
        assert!(values.contains(&self.public_key));
        for secret in &self.secrets {
            assert!(!values.contains(secret), "the lake has {secret:?} in {values}");
            let places = files.holding(secret);
            assert!(!places.iter().any(|place| place.starts_with("lake/")), "{secret:?} is in {places:?}");
        }
    }
}

/// As a browser behind a proxy would, coming from the paste's own page.
async fn visit(client: &Client, method: Method, key: &str) -> Reply {
    let request = client.request(method, &format!("/raw/{key}")).header("x-forwarded-for", ADDRESS);
    Reply::to(request.header("referer", format!("https://paste.example/{key}"))).await.unwrap()
}
