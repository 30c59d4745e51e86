use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use spillway_domain::accounts::Role;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;

use crate::app::{Reply, SendExt, TestApp, TestPaste};

struct Admin {
    app: TestApp,
    api_key: String,
}

impl Admin {
    async fn new() -> Self {
        let app = TestApp::start().await;
        Self { api_key: app.user("root", Role::Admin).await, app }
    }

    async fn reports(&self) -> Vec<Value> {
        let reply = self.app.get("/api/v1/admin/reports").bearer_auth(&self.api_key).reply().await.is(200);
        reply.json()["items"].as_array().unwrap().clone()
    }

    async fn delete(&self, path: &str) -> Reply {
        self.app.request(Method::DELETE, &format!("/api/v1/admin/{path}")).bearer_auth(&self.api_key).reply().await
    }
}

async fn report(app: &TestApp, paste: &TestPaste, reason: &str) -> Reply {
    app.post(&format!("{}/reports", paste.api())).json(&json!({"reason": reason})).reply().await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_sees_the_most_reported_paste_first_with_a_few_of_its_reasons() {
    let admin = Admin::new().await;
    let app = &admin.app;
    let (mild, vile) = (app.paste("burn=1", "x").await, app.paste_as(&app.user("bo", Role::User).await, "", "y").await);
    report(app, &mild, " spam\n").await.is(204);
    report(app, &mild, "spam").await.is(204);
    join_all((0..8).map(async |n| report(app, &vile, &format!("reason {n}")).await.is(204))).await;

    let [first, second] = &admin.reports().await[..] else { panic!("two pastes were reported") };
    assert_eq!((&first["paste"]["key"], &first["owner"], &first["count"]), (&json!(vile.key), &json!("bo"), &json!(8)));
    assert_eq!(first["reasons"].as_array().unwrap().len(), 5);
    assert_eq!((&second["reasons"], &second["count"]), (&json!(["spam"]), &json!(2)));
    app.read(&mild).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_needs_a_reason_and_a_paste_that_the_reporter_may_read() {
    let admin = Admin::new().await;
    let app = &admin.app;
    let (paste, private) = (app.paste("", "x").await, app.paste_as(&admin.api_key, "visibility=private", "y").await);
    report(app, &paste, " ").await.refuses(400, "1 to 500");
    report(app, &paste, &"é".repeat(501)).await.refuses(400, "1 to 500");
    report(app, &paste, &"x".repeat(20_000)).await.refuses(413, "16 KiB");
    report(app, &private, "spam").await.refuses(404, "no such paste");
    assert!(admin.reports().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_goes_when_it_is_dismissed_or_its_paste_is_gone() {
    let admin = Admin::new().await;
    let app = &admin.app;
    let pastes = join_all((0..3).map(|_| app.paste("", "x"))).await;
    join_all(pastes.iter().map(async |paste| report(app, paste, "spam").await.is(204))).await;
    let (harmless, harmful) = (app.row(&pastes[0]).await.paste.id, app.row(&pastes[1]).await.paste.id);

    for status in [204, 404] {
        admin.delete(&format!("reports/{harmless}")).await.is(status);
        admin.delete(&format!("pastes/{harmful}")).await.is(status);
    }
    app.delete(&pastes[2]).header("x-token", &pastes[2].token).reply().await.is(204);
    assert!(admin.reports().await.is_empty());
    assert!(app.stores.index.all(Collection::Reports).await.unwrap().is_empty());
    app.read(&pastes[1]).await.is(404);

    // Only an id's low 42 bits pick its key.
    admin.delete(&format!("pastes/{}", harmless + (1 << 42))).await.is(404);
    admin.delete("pastes/one").await.refuses(400, "whole number");
    app.read(&pastes[0]).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_learns_a_pastes_size_age_and_owner_but_not_its_link() {
    let admin = Admin::new().await;
    let (app, owner) = (&admin.app, admin.app.user("bo", Role::User).await);
    let paste = app.paste_as(&owner, "visibility=unlisted", "five!").await;
    let path = format!("/api/v1/admin/pastes/{}", app.row(&paste).await.paste.id);

    let facts = app.get(&path).bearer_auth(&admin.api_key).reply().await.is(200).json();
    assert_eq!((&facts["size"], &facts["owner"], &facts["key"]), (&json!(5), &json!("bo"), &Value::Null));
    assert_eq!(facts["created_at"], app.describe(&paste).await["created_at"]);
    app.get(&path).bearer_auth(&owner).reply().await.is(403);
    app.get("/api/v1/admin/pastes/99").bearer_auth(&admin.api_key).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_takedown_records_its_admin_and_a_holders_delete_is_none() {
    let mut admin = Admin::new().await;
    let (app, owner) = (&admin.app, admin.app.user("bo", Role::User).await);
    let pastes = join_all((0..4).map(|_| app.paste_as(&owner, "", "x"))).await;
    app.delete(&pastes[0]).bearer_auth(&owner).reply().await.is(204);
    app.delete(&pastes[1]).bearer_auth(&admin.api_key).reply().await.is(204);
    admin.delete(&format!("pastes/{}", app.row(&pastes[2]).await.paste.id)).await.is(204);
    admin.delete("users/bo/pastes").await.is(200);
    admin.app.stop().await;

    let rows = admin.app.rows(Topic::Events).await;
    let recorded: Vec<Value> = rows.iter().map(|row| json!([row["user_id"], row["properties"]])).collect();
    let takedown = json!(["root", r#"{"takedown":true}"#]);
    assert_eq!(recorded, [json!(["bo", null]), takedown.clone(), takedown.clone(), takedown]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_so_many_pastes_wait_for_an_admin() {
    let app = TestApp::start().await;
    let (early, late) = (app.paste("", "x").await, app.paste("", "y").await);
    report(&app, &early, "spam").await.is(204);
    let fill = async |n| app.stores.index.swap(Collection::Reports, &format!("-{n}"), None, "{}", None).await.unwrap();
    join_all((1..1000).map(fill)).await;
    report(&app, &late, "spam").await.refuses(429, "wait for an admin");
    report(&app, &early, "spam").await.is(204);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_removes_all_of_one_users_pastes_and_nobody_elses() {
    let admin = Admin::new().await;
    let app = &admin.app;
    let spammer = app.user("Spammer", Role::User).await;
    let spam = join_all((0..205).map(|_| app.paste_as(&spammer, "visibility=private", "buy"))).await;
    let bystanders = app.paste_as(&admin.api_key, "", "x").await;
    app.delete(&spam[0]).bearer_auth(&spammer).reply().await.is(204);

    let mut removed = 0;
    for _ in &spam {
        let purge = admin.delete("users/spammer/pastes").await.is(200).json();
        removed += purge["removed"].as_u64().unwrap();
        if purge["complete"] == true {
            break;
        }
    }
    assert_eq!(removed, 204);
    assert_eq!(app.get("/api/v1/pastes").bearer_auth(&spammer).reply().await.json()["items"], json!([]));
    app.read(&bystanders).await.is(200);
    admin.delete("users/nobody/pastes").await.refuses(404, "no user");
}
