//! The pages, in a real browser. Each scenario is written in `python/browser.py`, and fails on any error in the console.

mod slow_link;

use serde_json::json;
use spillway_domain::stores::log::Topic;

use self::slow_link::SlowLink;
use crate::support::Deployment;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_visitor_makes_views_shares_burns_and_deletes_pastes() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let seen = deployment.python("browser.py", &["visitor", &node.url]).await;
    assert_eq!(node.read(seen["dropped"].as_str().unwrap()).await, "one\r\ntwo\r\n");
    for gone in ["burnt", "deleted"] {
        node.get(&format!("/raw/{}", seen[gone].as_str().unwrap())).await.expect(404);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn copy_gives_the_raw_text_whatever_its_line_ends_also_once_it_is_burnt() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    deployment.python("browser.py", &["copier", &node.url]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_phone_follows_a_documents_links_selects_a_range_and_shares_it() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    deployment.python("browser.py", &["on_a_phone", &node.url]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_admin_logs_in_runs_a_query_and_steers_a_flow_while_the_page_keeps_up() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    let api_key = deployment.add_user("root", "admin").await;
    deployment.stores().await.log.append(Topic::Logs, "junk".into()).await.unwrap();
    node.signed_in(&api_key).post_events(["like", "like", "share"].map(|kind| json!({"kind": kind}))).await;
    deployment.drained().await;

    let seen = deployment.python("browser.py", &["admin", &node.url, &api_key]).await;
    assert_eq!(seen["csv"], "kind,n\nlike,2\nshare,1\n", "the file has the grid's rows, and not the later like");
    let flow = deployment.consumer("logs").await;
    assert_eq!([&flow["state"], &flow["tuning"]["concurrency"]], ["paused", "3"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_analysts_query_outlives_back_a_refusal_and_a_login_and_its_chart_and_file_match_its_grid() {
    let deployment = Deployment::embedded().with("sql.max_rows", 600).with("sql.threads", 2);
    for piece in 0..4 {
        let ids: String = (0..60).map(|row| format!("{}\n", piece * 60 + row)).collect();
        let import = ["import", &deployment.write("piece.csv", format!("id\n{ids}")), "--table", "pieces"];
        deployment.run(import.into_iter().chain((piece > 0).then_some("--append"))).await;
    }
    let node = deployment.start(["api"]).await;
    deployment.python("browser.py", &["analyst", &node.url, &deployment.add_user("ada", "analyst").await]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn everything_works_with_javascript_off() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let api_key = deployment.add_user("root", "admin").await;
    let seen = deployment.python("browser.py", &["without_scripts", &node.url, &api_key]).await;
    for gone in ["burnt", "deleted"] {
        node.get(&format!("/raw/{}", seen[gone].as_str().unwrap())).await.expect(404);
    }
    assert_eq!(deployment.consumer("events").await["state"], "paused");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn on_a_slow_link_double_clicks_reloads_and_back_do_no_harm_with_or_without_javascript() {
    for scenario in ["impatient", "impatient_without_scripts"] {
        let deployment = Deployment::embedded();
        let node = deployment.start(["api"]).await;
        let (link, api_key) = (SlowLink::to(&node.url).await, deployment.add_user("root", "admin").await);
        let seen = deployment.python("browser.py", &[scenario, &link.url, &api_key]).await;

        let reports = node.signed_in(seen["api_key"].as_str().unwrap()).get("/api/v1/admin/reports").await.json();
        let report = &reports["items"][0];
        assert_eq!((&report["paste"]["key"], &report["count"]), (&seen["reported"], &json!(1)), "{scenario}");
        deployment.run(["maintain"]).await;
        assert_eq!(deployment.count("pastes").await, 2, "{scenario}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_author_gathers_files_outlives_a_refusal_edits_and_takes_out_a_revision() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let seen = deployment.python("browser.py", &["author", &node.url]).await;
    let shown = node.get(&format!("/api/v1/pastes/{}", seen["key"].as_str().unwrap())).await.json();
    let names: Vec<_> = shown["files"].as_array().unwrap().iter().map(|file| &file["name"]).collect();
    assert_eq!(json!([shown["revision"], names]), json!([2, ["text.py", "notes.txt", "image.png", "page.html"]]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn an_encrypted_burn_paste_outlives_a_cut_link_and_a_wrong_password() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    deployment.python("browser.py", &["secret_burner", &node.url]).await;
}
