//! `compose/package`, given the binary that the tests built.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Deployment, PATIENCE, repository, until, within};

const IN_BOTH: [&str; 5] = [
    "lib/sysusers.d/spillway.conf",
    "share/bash-completion/completions/spillway",
    "share/fish/vendor_completions.d/spillway.fish",
    "share/doc/spillway/LICENSE",
    "share/doc/spillway/docs/operations.md",
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs dpkg and systemd's tools"]
async fn each_package_has_its_files_and_runs_a_paste_through_to_sql_outside_the_checkout() {
    let deployment = Deployment::embedded();
    let package = deployment.program(repository().join("compose/package"));
    let mut packaging = package.env("SPILLWAY_PACKAGE_BINARY", env!("CARGO_BIN_EXE_spillway")).spawn();
    // An unoptimised binary is large, and is compressed twice.
    within(5 * PATIENCE, "the packages are made", async || packaging.has_ended().then_some(()).ok_or(packaging.log()))
        .await;
    assert!(packaging.finish().await.status.success());
    let unpack = "mkdir local && tar -xf dist/*.tar.gz -C local --strip-components=1 && dpkg-deb -x dist/*.deb root \
                  && dpkg-deb --field dist/*.deb Depends";
    let depends = deployment.program("sh").args(["-c", unpack]).succeeds().await;
    assert!(depends.contains("libc6") && depends.contains("libssl"), "{depends}");

    for (prefix, zsh) in
        [(deployment.path("local"), "site-functions"), (deployment.path("root/usr"), "vendor-completions")]
    {
        let read = |file: &str| std::fs::read_to_string(prefix.join(file)).expect(file);
        assert!(IN_BOTH.into_iter().all(|file| !read(file).is_empty()));
        assert!(read(&format!("share/zsh/{zsh}/_spillway")).starts_with("#compdef spillway"));
        let licences = read("share/doc/spillway/THIRD-PARTY-LICENSES");
        for linked in ["datafusion ", "librdkafka", "Oniguruma", "# Syntaxes"] {
            assert!(licences.contains(linked), "no licence names {linked}");
        }
        assert!(!licences.contains("proptest"), "only the tests use it");
        check_links(&prefix.join("share/doc/spillway"));
        check_unit(&deployment, &prefix).await;
        paste_and_query(&prefix).await;
    }
}

fn check_links(manual: &Path) {
    let files = ["", "docs", "compose"].into_iter().flat_map(|folder| manual.join(folder).read_dir().unwrap());
    for page in files.map(|file| file.unwrap().path()).filter(|file| file.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.is_empty() && !link.contains("://")) {
            assert!(page.with_file_name(link).exists(), "{} links to {link}", page.display());
        }
    }
}

async fn check_unit(deployment: &Deployment, prefix: &Path) {
    let unit = std::fs::read_to_string(prefix.join("lib/systemd/system/spillway.service")).unwrap();
    let unit = deployment
        .write("spillway.service", unit.replace("ExecStart=", &format!("ExecStart={}/bin/", prefix.display())));
    let verified = deployment.program("systemd-analyze").args(["verify", &unit]).finish().await;
    assert!(verified.status.success() && !verified.stderr.contains("spillway"), "{}", verified.stderr);
}

/// With the package's own settings, but in a folder of the test's.
async fn paste_and_query(prefix: &Path) {
    let deployment = Deployment::embedded();
    let spillway = |arguments: &[&str]| {
        (deployment.program(prefix.join("bin/spillway")).args(["--config"]))
            .args([prefix.join("share/doc/spillway/spillway.toml")])
            .args(["--data-dir", "data", "--set", "api.event_spill_dir=data", "--set", "lake.commit_every=500ms"])
            .args(arguments)
    };
    let up = spillway(&["up"]).start().await;
    assert_eq!(up.read(&up.upload("packaged").await.key).await, "packaged");
    let query = ["sql", "--format", "json", "SELECT size FROM pastes JOIN events USING (paste_id) WHERE kind = 'read'"];
    until("the lake has the paste and its read", async || {
        serde_json::from_str::<Value>(&spillway(&query).succeeds().await).unwrap() == json!([{"size": 8}])
    })
    .await;
    up.stop().await;
}
