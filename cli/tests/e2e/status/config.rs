use serde_json::{Value, json};
use spillway_domain::settings::Settings;

use crate::support::Deployment;

#[tokio::test]
async fn config_gives_each_setting_with_its_source_and_no_secret() {
    let deployment = Deployment::embedded();
    let file = deployment.write(
        "mine.toml",
        "profile = 'cluster'\n[s3]\naccess_key_id = 'me'\nsecret_access_key = 'hush-1'\nendpoint = 'http://me:hush-2@s3.example'\n",
    );
    let config = || {
        (deployment.bare_command(["--config", &file, "--set", "sql.max_rows=7", "config"]))
            .env("SPILLWAY_CASSANDRA__PASSWORD", "hush-3")
            .env("SPILLWAY_CASSANDRA__USERNAME", "me")
            .env("SPILLWAY_SQL__MEMORY", "1100000")
            .env("SPILLWAY_SQL__QUEUE", "3")
    };

    let shown: Value = serde_json::from_str(&config().args(["--json"]).succeeds().await).unwrap();
    assert_eq!(shown["sql.concurrency"], json!({ "value": Settings::default().sql.concurrency, "source": "default" }));
    assert_eq!((&shown["sql.max_rows"]["value"], &shown["sql.queue"]["value"]), (&json!(7), &json!(3)));
    assert_eq!(shown["sql.memory"]["value"], "1100000");
    for (key, source) in [("sql.max_rows", "--set"), ("sql.queue", "SPILLWAY_SQL__QUEUE"), ("s3.endpoint", "mine.toml")]
    {
        assert!(shown[key]["source"].as_str().unwrap().contains(source), "{key}: {}", shown[key]);
    }
    let text = config().succeeds().await;
    assert_eq!(toml::from_str::<toml::Table>(&text).unwrap()["sql"]["max_rows"].as_integer(), Some(7));
    assert!(!format!("{text}{shown}").contains("hush"), "{text}");
}
