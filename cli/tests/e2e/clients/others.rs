//! Real clients, unchanged. Most talk to a public service by default, so each run names the node's address.

use super::{BYTES, ClientFixture, TEXT};
use crate::support::{Command, repository};

impl ClientFixture {
    pub(super) fn tool(&self, program: &str, arguments: &[&str]) -> Command {
        self.at_home(Command::new(program, self.home.clone()).args(arguments))
    }

    fn curl(&self, arguments: &[&str]) -> Command {
        self.tool("curl", &["--silent", "--show-error", "--fail"]).args(arguments)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn curl_pastes_in_each_of_its_habits() {
    let fixture = ClientFixture::new().await;
    let (file, root) = (fixture.deployment.write("notes.txt", BYTES), format!("{}/", fixture.api.url));
    let habits: [&[&str]; 7] = [
        &["--data-binary", &format!("@{file}")],
        &["-F", &format!("file=@{file}")],
        &["-F", "file=@-"],
        &["-F", "sprunge=<-"],
        &["-T", &file, "-H", "Expect: 100-continue"],
        &["-T", "-"],
        &["-F", &format!("oneshot=@{file}"), "-H", "expire:10min"],
    ];
    for habit in habits {
        let printed = fixture.curl(habit).args([&root]).stdin(BYTES).succeeds().await;
        assert_eq!(fixture.api.read(&fixture.key_in(&printed)).await, BYTES, "{habit:?}");
    }
    let link = fixture.curl(&["-T", "-", &root]).stdin(TEXT).succeeds().await;
    assert_eq!(fixture.curl(&[link.trim_end()]).succeeds().await, TEXT);
    assert!(fixture.curl(&[&root]).succeeds().await.contains(&format!("curl -T FILE {root}")));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs other clients"]
async fn pastebinit_pastes_with_the_site_file_in_the_docs() {
    let mut fixture = ClientFixture::new().await;
    let api_key = fixture.deployment.add_user("ada", "user").await;
    let docs = std::fs::read_to_string(repository().join("docs/clients.md")).unwrap();
    let (_, from_the_file) = docs.split_once("```ini\n").unwrap();
    let (site_file, _) = from_the_file.split_once("```").unwrap();
    let site_file = site_file.replace("127.0.0.1:8080", fixture.api.url.trim_start_matches("http://"));
    let folder = fixture.home.path().join(".pastebin.d");
    std::fs::create_dir(&folder).unwrap();

    std::fs::write(folder.join("spillway.conf"), &site_file).unwrap();
    let printed = fixture.tool("pastebinit", &["-b", &fixture.api.url]).stdin(TEXT).succeeds().await;
    assert_eq!(fixture.api.read(&fixture.key_in(&printed)).await, TEXT);

    std::fs::write(folder.join("spillway.conf"), site_file.replace("key =\n", &format!("key = {api_key}\n"))).unwrap();
    let arguments = ["-b", &fixture.api.url, "-t", "My notes", "-f", "python", "-P", "2"];
    let key = fixture.key_in(&fixture.tool("pastebinit", &arguments).stdin(TEXT).succeeds().await);
    fixture.api = fixture.api.signed_in(&api_key);
    let shown = fixture.describe(&key).await;
    let found = ["text", "title", "syntax", "visibility"].map(|member| shown[member].clone());
    assert_eq!(found, [TEXT, "My notes", "python", "private"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs other clients"]
async fn hastebins_clients_print_links_that_read_back() {
    let fixture = ClientFixture::new().await;
    let script = "require('hastebin-gen')(process.argv[2], { url: process.argv[1] }).then(console.log)";
    for client in [
        fixture.tool("posthaste", &["--url", &fixture.api.url, "--timeout", "120"]).stdin(TEXT),
        fixture.tool("node", &["--eval", script, &fixture.api.url, TEXT]),
    ] {
        let printed = client.succeeds().await;
        let path = printed.trim().strip_prefix(&fixture.api.url).unwrap();
        assert_eq!(fixture.api.get(path).await.expect(200).body, TEXT);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs other clients"]
async fn nptr_uploads_a_secret_file_and_deletes_it_with_the_token_that_it_kept() {
    let fixture = ClientFixture::new().await;
    let file = fixture.deployment.write("notes.txt", BYTES);
    let key =
        fixture.key_in(&fixture.tool("0x0", &["-i", &fixture.api.url, "upload", "--secret", &file]).succeeds().await);
    assert_eq!(fixture.api.read(&key).await, BYTES);
    fixture.tool("0x0", &["-i", &fixture.api.url, "delete", &format!("{}/{key}", fixture.api.url)]).succeeds().await;
    fixture.api.get(&format!("/raw/{key}")).await.expect(404);
}
