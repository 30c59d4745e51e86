//! A real HAProxy with its cache on, before a node that has `api.proxy_cache`.

use tokio::net::TcpStream;

use crate::support::{Client, Deployment, eventually, free_address, until};

const READS: u64 = 20;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn a_proxy_serves_a_public_paste_by_itself_for_a_few_seconds_and_never_an_unlisted_one() {
    let deployment = Deployment::embedded().with("api.proxy_cache", "3s");
    let (node, address) = (deployment.start(["api"]).await, free_address());
    let configuration = format!(
        "defaults\n mode http\n timeout connect 10s\n timeout client 30s\n timeout server 30s\n\
         cache pastes\n total-max-size 4\n\
         listen public\n bind {address}\n http-request cache-use pastes\n http-response cache-store pastes\n server node {}\n",
        node.url.trim_start_matches("http://")
    );
    let _haproxy = deployment.program("haproxy").args(["-f", &deployment.write("cache.cfg", configuration)]).spawn();
    eventually("HAProxy listens", async || TcpStream::connect(address).await).await;
    let proxy = Client::new(&format!("http://{address}"));

    let (public, unlisted) = (node.upload_with("visibility=public", "viral").await, node.upload("quiet").await);
    for _ in 0..READS {
        assert_eq!([proxy.read(&public.key).await, proxy.read(&unlisted.key).await], ["viral", "quiet"]);
    }
    node.delete(&public).await.expect(204);
    until("the proxy has let it go", async || proxy.get(&format!("/raw/{}", public.key)).await.status == 404).await;
    node.stop().await;
    deployment.run(["maintain"]).await;
    let reads_of = async |visibility| {
        deployment
            .count(&format!("events JOIN pastes USING (paste_id) WHERE kind = 'read' AND visibility = '{visibility}'"))
            .await
    };
    assert!(reads_of("public").await < READS && reads_of("unlisted").await == READS);
}
