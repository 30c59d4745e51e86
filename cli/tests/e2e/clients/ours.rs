//! `spillway paste`, `get`, `rm` and `completions`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use futures::future::join_all;

use super::{BYTES, ClientFixture, TEXT};
use crate::support::{Command, Deployment};

impl ClientFixture {
    pub(super) fn spillway(&self, arguments: &[&str]) -> Command {
        self.at_home(self.deployment.bare_command(arguments)).env("SPILLWAY_URL", &self.api.url)
    }

    fn tokens_file(&self) -> PathBuf {
        self.home.path().join(".local/state/spillway/delete-tokens.json")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_is_made_read_and_deleted_without_an_account_or_a_data_folder() {
    let fixture = ClientFixture::new().await;
    let printed = fixture.spillway(&["paste"]).stdin(BYTES).succeeds().await;
    let (url, key) = (&fixture.api.url, fixture.key_in(&printed));
    assert_eq!(printed, format!("{url}/{key}\n"));
    for name in [key.clone(), format!("{url}/{key}.rs?wrap#L3"), format!("{url}/raw/{key}")] {
        let got = fixture.spillway(&["get", &name]).finish().await;
        assert_eq!((got.status.success(), &got.stdout[..], &got.stderr[..]), (true, BYTES, ""));
    }
    assert_eq!(std::fs::metadata(fixture.tokens_file()).unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(fixture.spillway(&["rm", printed.trim_end()]).succeeds().await, "");
    assert!(fixture.spillway(&["get", &key]).fails().await.contains("404 Not Found: no such paste"));
    assert!(!std::fs::read_to_string(fixture.tokens_file()).unwrap().contains(&key));
    assert!(!fixture.deployment.path("spillway-data").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn flags_and_the_files_name_become_the_options() {
    let fixture = ClientFixture::new().await;
    let paste = async |arguments: &[&str]| {
        let key = fixture.key_in(&fixture.spillway(&["paste"]).args(arguments).stdin(TEXT).succeeds().await);
        let shown = fixture.describe(&key).await;
        serde_json::json!(["title", "syntax", "visibility", "burn", "expires_at"].map(|member| &shown[member]))
    };
    let file = fixture.deployment.write("50% off #1?.py", TEXT);
    assert_eq!(paste(&[&file]).await, serde_json::json!(["50% off #1?.py", "py", "unlisted", false, null]));
    let flags = ["-", "-t", "a+b & c", "-s", "c++", "-v", "public", "--burn", "-e", "2999-05-17 09:30:00+02:00"];
    assert_eq!(paste(&flags).await, serde_json::json!(["a+b & c", "c++", "public", true, "2999-05-17T07:30:00Z"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn several_files_make_one_paste_which_is_edited_and_loses_a_revision() {
    let fixture = ClientFixture::new().await;
    let large = BYTES.repeat((2 << 20) / BYTES.len());
    let (text, binary) = (fixture.deployment.write("a \"b\" é.py", TEXT), fixture.deployment.write("shot.bin", &large));
    let link = fixture.spillway(&["paste", &text, &binary]).succeeds().await;
    let (link, key) = (link.trim_end(), fixture.key_in(&link));
    assert_eq!(fixture.describe(&key).await["files"][0]["name"], "a \"b\" é.py");
    assert!(fixture.spillway(&["get", link]).finish().await.stdout.starts_with(b"PK"));

    assert_eq!(fixture.spillway(&["paste", "--edit", link]).stdin("second").succeeds().await.trim_end(), link);
    assert_eq!(fixture.spillway(&["get", link]).succeeds().await, "second");
    assert!(fixture.spillway(&["get", link, "--revision", "1", "--file", "shot.bin"]).finish().await.stdout == large);
    let old_file = format!("{}/raw/{key}/a%20%22b%22%20%C3%A9.py?revision=1", fixture.api.url);
    assert_eq!(fixture.spillway(&["get", &old_file]).succeeds().await, TEXT);

    assert!(fixture.spillway(&["rm", &format!("{link}?revision=1")]).fails().await.contains("names a part"));
    fixture.spillway(&["rm", link, "--revision", "1"]).succeeds().await;
    assert!(fixture.spillway(&["get", &old_file]).fails().await.contains("no revision 1"));
    fixture.spillway(&["rm", link]).succeeds().await;

    // `script` gives it a terminal.
    let small = fixture.spillway(&["paste", &fixture.deployment.write("small.dat", BYTES)]).succeeds().await;
    std::fs::remove_file(fixture.deployment.path("small.dat")).unwrap();
    let get = format!("{} get {}", env!("CARGO_BIN_EXE_spillway"), small.trim_end());
    fixture
        .at_home(fixture.deployment.program("script"))
        .args(["--quiet", "--return", "--command", &get, "/dev/null"])
        .succeeds()
        .await;
    assert_eq!(std::fs::read(fixture.deployment.path("small.dat")).unwrap(), BYTES);

    for source in [&*binary, "-"] {
        let lone = fixture.spillway(&["paste", source]).stdin(large.clone()).succeeds().await;
        assert!(fixture.spillway(&["get", lone.trim_end()]).finish().await.stdout == large);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_key_opens_private_pastes_and_goes_to_no_other_server() {
    let (fixture, other) = tokio::join!(
        ClientFixture::at(Deployment::embedded().with("public_url", "http://127.0.0.1:1/p")),
        ClientFixture::new()
    );
    let api_key = fixture.deployment.add_user("ada", "user").await;
    let ada = |arguments: &[&str]| fixture.spillway(arguments).env("SPILLWAY_API_KEY", &api_key);

    // The link names the server otherwise than SPILLWAY_URL does.
    let link = ada(&["paste", "--visibility", "private"]).stdin(TEXT).succeeds().await;
    let key = link.trim_end().strip_prefix("http://127.0.0.1:1/p/").unwrap();
    assert_eq!(ada(&["get", link.trim_end()]).succeeds().await, TEXT);
    assert!(fixture.spillway(&["get", key]).fails().await.contains("no such paste"));
    std::fs::remove_file(fixture.tokens_file()).unwrap();
    ada(&["rm", key]).succeeds().await;

    // That server would answer a key that it does not know with 401.
    let theirs = other.api.upload("theirs").await;
    let link = format!("{}/{}", other.api.url, theirs.key);
    assert_eq!(ada(&["get", &link]).succeeds().await, "theirs");
    assert!(ada(&["rm", &link]).fails().await.contains("--token"));
    ada(&["rm", &link, "--token", &theirs.delete_token]).succeeds().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_runs_lose_no_token() {
    let fixture = ClientFixture::new().await;
    let links = join_all((0..8).map(|_| fixture.spillway(&["paste"]).stdin(TEXT).succeeds())).await;
    join_all(links.iter().map(|link| fixture.spillway(&["rm", &fixture.key_in(link)]).succeeds())).await;
    assert!(!std::fs::read_to_string(fixture.tokens_file()).unwrap().contains("token"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_of_tokens_that_cannot_be_read_is_left_alone_and_the_token_shown() {
    let fixture = ClientFixture::new().await;
    std::fs::create_dir_all(fixture.tokens_file().parent().unwrap()).unwrap();
    for (contents, cause) in [(r#"{"format": 3, "pastes": 7}"#, "upgrade Spillway"), (r#"{"format": 1, "#, "damaged")] {
        std::fs::write(fixture.tokens_file(), contents).unwrap();
        let pasted = fixture.spillway(&["paste"]).stdin(TEXT).finish().await;
        assert!(pasted.status.success() && pasted.stderr.contains(cause), "{pasted:?}");
        assert_eq!(std::fs::read_to_string(fixture.tokens_file()).unwrap(), contents);
        let key = fixture.key_in(&String::from_utf8(pasted.stdout).unwrap());
        fixture.spillway(&["rm", &key, "--token", pasted.stderr.split(", ").nth(1).unwrap()]).succeeds().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_names_its_cause() {
    let fixture = ClientFixture::new().await;
    let stranger = fixture.api.upload("x").await.key;
    // Bound and not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("http://{}", closed.local_addr().unwrap());
    for (command, cause) in [
        (fixture.spillway(&["paste"]), "standard input is empty"),
        (fixture.spillway(&["paste", "missing.txt"]), "cannot read missing.txt"),
        (fixture.spillway(&["paste"]).stdin(vec![1; (1 << 20) + 1]), "at most 1 MiB"),
        (fixture.spillway(&["paste", "--expires", "soon"]).stdin("x"), "cannot read the expiry \"soon\""),
        (fixture.spillway(&["paste", "--visibility", "private"]).stdin("x"), "set SPILLWAY_API_KEY"),
        (fixture.spillway(&["paste"]).stdin("x").env("SPILLWAY_API_KEY", "wrong"), "check SPILLWAY_API_KEY"),
        (fixture.spillway(&["paste"]).stdin("x").env("SPILLWAY_URL", &closed_url), "is a server running there?"),
        (fixture.spillway(&["paste"]).stdin("x").env("SPILLWAY_URL", "127.0.0.1"), "expected a URL"),
        (fixture.spillway(&["get", "short"]), "key is 7"),
        (fixture.spillway(&["get", &fixture.api.url]), "it has no key"),
        (fixture.spillway(&["rm", &stranger]), "no delete token is remembered"),
        (fixture.spillway(&["rm", &stranger, "--token", "-wrong"]), "403 Forbidden: the"),
    ] {
        let said = command.fails().await;
        assert!(said.contains(cause), "{said:?} does not mention {cause:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn completions_know_the_commands_and_their_flags() {
    let deployment = Deployment::embedded();
    for shell in ["bash", "zsh", "fish"] {
        let script = deployment.bare_command(["completions", shell]).succeeds().await;
        assert!(["paste", "maintain", "visibility", "unlisted"].iter().all(|word| script.contains(word)), "{shell}");
    }
    assert!(!deployment.path("spillway-data").exists());
}
