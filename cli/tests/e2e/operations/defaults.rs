//! Safe as it comes.

use reqwest::Method;
use tokio::net::TcpSocket;

use crate::support::{Deployment, Reply, Stack, repository};

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn a_node_that_listens_on_every_address_gives_links_that_work() {
    let deployment = Deployment::embedded();
    // In a network namespace of its own, every address is only loopback.
    let script = r#"ip link set lo up; "$@" & node=$!
        ask() { curl --silent --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors --data text "$@"; }
        ask http://127.0.0.1:8080 --header 'Host: paste.example:81'
        ask http://0.0.0.0:8080
        ask http://127.0.0.1:8080 --http1.0 --header 'Host:'
        kill $node; wait"#;
    let command =
        deployment.command(["api", "--listen", "0.0.0.0:8080"]).behind(&["unshare", "-Urn", "sh", "-c", script, "sh"]);
    let output = command.succeeds().await;
    let links: Vec<_> =
        output.lines().filter_map(|line| Some(line.strip_prefix("http://")?.split_once('/')?.0)).collect();
    assert_eq!(links, ["paste.example:81", "127.0.0.1:8080", "127.0.0.1:8080"]);
    assert!(!output.contains("0.0.0.0"), "{output}");
}

#[tokio::test]
async fn the_tail_of_a_resumed_upload_is_no_paste() {
    let node = Deployment::embedded().start(["api"]).await;
    for (method, path) in [(Method::PUT, "/notes.txt"), (Method::POST, "/"), (Method::POST, "/documents")] {
        let request = node.request(method, path).header("content-range", "bytes 96-99/100").body("tail");
        assert!(Reply::to(request).await.unwrap().expect(400).text().contains("Content-Range"));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn aws_endpoint_url_reaches_both_buckets() {
    let deployment = Deployment::on(&Stack::shared());
    let mut settings = deployment.settings();
    let endpoint = settings.s3.endpoint.take().unwrap();
    let (id, secret) = (settings.s3.access_key_id.take().unwrap(), settings.s3.secret_access_key.take().unwrap().0);
    let config = deployment.write("aws.toml", toml::to_string(&settings).unwrap());
    // Bound but not listening, so that the port is ours and refuses every connection.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (deployment.bare_command(["--config", &config, "init"]).env("AWS_ENDPOINT_URL", endpoint))
        .env("AWS_ACCESS_KEY_ID", id)
        .env("AWS_SECRET_ACCESS_KEY", secret)
        // A client that missed the variable would ask for AWS there.
        .env("HTTPS_PROXY", format!("http://{}", closed.local_addr().unwrap()))
        .succeeds()
        .await;
    deployment.start(["api"]).await.upload("Hello").await;
    deployment.run(["maintain"]).await;
    assert_eq!(deployment.count("pastes").await, 1);
}

/// No image is built here, so this reads its recipe.
#[test]
fn the_images_data_folder_is_a_volume() {
    let recipe = std::fs::read_to_string(repository().join("compose/Dockerfile")).unwrap();
    let last = |word| recipe.lines().filter_map(|line| line.strip_prefix(word)).next_back().map(std::path::Path::new);
    let data = last("WORKDIR ").unwrap().join(spillway_domain::settings::Settings::default().data_dir);
    assert_eq!(last("VOLUME "), Some(&*data));
}
