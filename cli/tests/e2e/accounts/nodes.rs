use std::time::Duration;

use reqwest::Method;
use tokio::time::sleep;

use super::{Browser, PASSWORD, set_password};
use crate::support::{Client, Deployment, Reply};

/// The manual's promises. A test waits them out, and then looks once.
const DELETE_HOLDS_WITHIN: Duration = Duration::from_secs(2);
const LOGIN_ENDS_WITHIN: Duration = Duration::from_secs(5);

const TEXT: &str = "for my eyes only";
const TITLE: &str = "diary";

on_both_profiles!(any_node_knows_who_is_asking_and_what_is_gone);

async fn any_node_knows_who_is_asking_and_what_is_gone(deployment: Deployment) {
    let (writer, reader) =
        tokio::join!(deployment.start(["api", "--role", "write"]), deployment.start(["api", "--role", "read"]));
    a_private_paste_is_its_owners_alone_on_every_route(&deployment, &writer, &reader).await;
    a_delete_holds_on_every_node(&writer, &reader).await;
    a_login_starts_and_ends_on_every_node(&deployment, &writer, &reader).await;
    tokio::join!(writer.stop(), reader.stop());
}

async fn a_private_paste_is_its_owners_alone_on_every_route(deployment: &Deployment, writer: &Client, reader: &Client) {
    let (owner, admin) = tokio::join!(deployment.add_user("owner", "user"), deployment.add_user("root", "admin"));
    let key = writer.signed_in(&owner).upload_with(&format!("visibility=private&title={TITLE}"), TEXT).await.key;
    let routes = ["/raw/KEY", "/raw/KEY.txt", "/KEY", "/share/KEY", "/documents/KEY", "/api/v1/pastes/KEY"];
    let routes = routes.into_iter().chain(["/api/v1/pastes/KEY/stats", "/KEY/stats"]);
    let requests: Vec<_> = routes.flat_map(|route| [(route, "*/*"), (route, "text/html")]).collect();
    let ask = async |node: &Client, (route, accept): (&str, &str), key: &str| {
        Reply::to(node.request(Method::GET, &route.replace("KEY", key)).header("accept", accept)).await.unwrap()
    };

    // The first round finds every cache cold, and the owner's reads warm them for the second.
    for node in [reader, reader, writer] {
        for stranger in [node.clone(), node.signed_in(&admin)] {
            for &request in &requests {
                let (refusal, miss) = (ask(&stranger, request, &key).await, ask(&stranger, request, "AAAAAAA").await);
                assert_eq!(refusal.status, 404, "{request:?}");
                assert_eq!(refusal.text().replace(&key, "AAAAAAA"), miss.text(), "{request:?}");
            }
            for list in ["/api/v1/public", "/api/v1/trending", "/api/v1/pastes"] {
                assert!(!stranger.get(list).await.text().contains(&key), "{list}");
            }
        }
        for &request in &requests {
            let reply = ask(&node.signed_in(&owner), request, &key).await.expect(200);
            assert_eq!(reply.headers["cache-control"], "no-store", "{request:?}");
            assert!(request.0.ends_with("stats") || reply.text().contains(TEXT), "{request:?}");
        }
    }
}

async fn a_delete_holds_on_every_node(writer: &Client, reader: &Client) {
    let paste = writer.upload("soon gone").await;
    for node in [reader, writer] {
        assert_eq!(node.read(&paste.key).await, "soon gone");
    }
    let raw = format!("/raw/{}", paste.key);
    writer.delete(&paste).await.expect(204);
    writer.get(&raw).await.expect(404);
    sleep(DELETE_HOLDS_WITHIN).await;
    reader.get(&raw).await.expect(404);
}

async fn a_login_starts_and_ends_on_every_node(deployment: &Deployment, writer: &Client, reader: &Client) {
    let join = async |name| {
        deployment.add_user(name, "user").await;
        set_password(deployment, name, PASSWORD).await;
        let browser = Browser::log_in(writer, name).await;
        assert!(browser.is_logged_in(reader).await && browser.is_logged_in(writer).await);
        browser
    };
    let (stays, leaves, changes, banned) = tokio::join!(join("stays"), join("leaves"), join("changes"), join("banned"));

    leaves.ask(writer, Method::POST, "/api/v1/logout").await.expect(204);
    tokio::join!(set_password(deployment, "changes", "battery staple"), deployment.run(["user", "disable", "banned"]));
    sleep(LOGIN_ENDS_WITHIN).await;
    for node in [reader, writer] {
        assert!(stays.is_logged_in(node).await);
        for browser in [&leaves, &changes, &banned] {
            assert!(!browser.is_logged_in(node).await);
        }
    }
}
