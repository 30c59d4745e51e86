//! Encrypted pastes, passed between a browser, our client and PrivateBin's `pbincli`.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{BYTES, ClientFixture};
use crate::support::{Contents, Deployment};

/// Each text and title has this in it, and so has the password.
const MARK: &str = "confidential";
const PASSWORD: &str = "confidential pässword";

/// Passes connections on to a node, and keeps all that clients send.
async fn record_requests(listener: TcpListener, node: String, sent: Arc<Mutex<Vec<u8>>>) {
    while let Ok((client, _)) = listener.accept().await {
        let (mut from_client, mut to_client) = client.into_split();
        let (mut from_node, mut to_node) = TcpStream::connect(&node).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_node, &mut to_client).await });
        let sent = sent.clone();
        tokio::spawn(async move {
            let mut piece = Vec::new();
            while let Ok(1..) = from_client.read_buf(&mut piece).await {
                sent.lock().unwrap().extend(&piece);
                to_node.write_all(&std::mem::take(&mut piece)).await.ok();
            }
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn each_client_reads_what_the_others_encrypt_and_nothing_on_one_machine_holds_a_text_or_key() {
    exchange(Deployment::embedded()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn each_client_reads_what_the_others_encrypt_and_nothing_on_a_cluster_holds_a_text_or_key() {
    exchange(Deployment::cluster().await).await;
}

async fn exchange(deployment: Deployment) {
    let (listener, sent) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let fixture = ClientFixture::at(deployment.with("public_url", &*url)).await;
    tokio::spawn(record_requests(listener, fixture.api.url.replace("http://", ""), Arc::clone(&sent)));
    let spillway = |arguments: &[&str]| fixture.spillway(arguments).env("SPILLWAY_URL", &url);
    let pbincli = |arguments: &[&str]| fixture.tool("pbincli", arguments).args(["--server", &format!("{url}/")]);
    let text_by = |maker| format!("{MARK} by {maker}: \"नमस्ते\" <b>😀</b>\n\tend\n");

    let ours =
        spillway(&["paste", "--encrypt", "--password", "--title", MARK]).env("SPILLWAY_PASTE_PASSWORD", PASSWORD);
    let ours = ours.stdin(text_by("spillway")).succeeds().await.trim_end().to_owned();
    let printed = pbincli(&["send", "--password", PASSWORD, "--text", &text_by("pbincli")]).succeeds().await;
    let theirs =
        printed.split_whitespace().find(|word| word.starts_with(&url) && word.contains('#')).unwrap().to_owned();
    let to_read = json!({ &ours: text_by("spillway"), &theirs: text_by("pbincli") }).to_string();
    let made = deployment.python("browser.py", &["exchanger", &url, &to_read, &text_by("a browser"), PASSWORD]).await;
    let browsers = made["link"].as_str().unwrap().to_owned();

    let links = [("spillway", ours), ("pbincli", theirs), ("a browser", browsers)];
    for (maker, link) in &links {
        assert_eq!(spillway(&["get", link]).stdin(format!("{PASSWORD}\n")).succeeds().await, text_by(maker));
        pbincli(&["get", "--password", PASSWORD, link]).succeeds().await;
        let key = link.split(['?', '#']).nth(1).unwrap();
        assert_eq!(
            std::fs::read_to_string(fixture.home.path().join(format!("paste-{key}.txt"))).unwrap(),
            text_by(maker)
        );
    }
    // The browser's paste has an attachment too.
    for folder in [fixture.home.path(), &deployment.path("")] {
        assert!(std::fs::read(folder.join("confidential.png")).unwrap().starts_with(b"\x89PNG"));
    }

    let in_log = Contents::of(&deployment).await;
    deployment.run(["maintain"]).await;
    let (in_packs, sent) =
        (Contents::of(&deployment).await, String::from_utf8_lossy(&sent.lock().unwrap()).into_owned());
    assert!(
        sent.matches(r#""ct":"#).count() >= 3
            && !in_log.holding("gcm").is_empty()
            && !in_packs.holding("gcm").is_empty()
    );
    for secret in links.iter().map(|(_, link)| link.split_once('#').unwrap().1).chain([MARK]) {
        assert!(!sent.contains(secret) && !fixture.node.log().contains(secret), "{secret}");
        assert_eq!([in_log.holding(secret), in_packs.holding(secret)].concat(), [""; 0], "{secret}");
    }

    let field = |label| printed.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
    pbincli(&["delete", &format!("pasteid={}&deletetoken={}", field("PasteID:"), field("Delete token:"))])
        .succeeds()
        .await;
    assert!(spillway(&["get", &links[1].1]).fails().await.contains("no such paste"));
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_wrong_password_nor_a_link_without_its_key_loses_a_burn_paste() {
    let fixture = ClientFixture::new().await;
    let paste =
        fixture.spillway(&["paste", "--encrypt", "--burn", "--password"]).env("SPILLWAY_PASTE_PASSWORD", PASSWORD);
    let link = paste.stdin(MARK).succeeds().await.trim_end().to_owned();
    let (keyless, _) = link.split_once('#').unwrap();
    assert!(fixture.spillway(&["get", keyless]).fails().await.contains("whole link"));
    assert!(fixture.spillway(&["get", &link[..link.len() - 9]]).fails().await.contains("cut short"));

    assert!(fixture.spillway(&["get", &link]).stdin("wrong\n").fails().await.contains("run this again"));
    assert_eq!(fixture.spillway(&["get", &link]).stdin(format!("wrong\n{PASSWORD}\n")).succeeds().await, MARK);
    assert!(fixture.spillway(&["get", &link]).stdin(PASSWORD).fails().await.contains("no such paste"));
}

#[tokio::test(flavor = "multi_thread")]
async fn bytes_that_are_no_text_go_as_the_one_attachment() {
    let fixture = ClientFixture::new().await;
    let link = fixture.spillway(&["paste", "--encrypt"]).stdin(BYTES).succeeds().await;
    assert_eq!(fixture.spillway(&["get", link.trim_end()]).finish().await.stdout, BYTES);
    let file = fixture.deployment.write("a.bin", BYTES);
    assert!(fixture.spillway(&["paste", "--encrypt", &file, &file]).fails().await.contains("one attachment at most"));
    assert!(
        fixture.spillway(&["paste", "--edit", link.trim_end()]).stdin("x").fails().await.contains("cannot be edited")
    );
}
