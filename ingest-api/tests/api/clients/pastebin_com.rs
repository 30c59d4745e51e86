use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqwest::RequestBuilder;
use reqwest::multipart::Form;
use serde_json::json;
use spillway_domain::accounts::Role;

use super::pasted;
use crate::app::{MIB, SendExt, TestApp, TestPaste};
use crate::faults::Fault;
use crate::uploading::{AWKWARD, lifetime_seconds};

const PATH: &str = "/api/api_post.php";

fn post(app: &TestApp, fields: &str) -> RequestBuilder {
    app.post(PATH)
        .header("content-type", "application/x-www-form-urlencoded")
        .body(format!("api_option=paste&{fields}"))
}

fn code(text: &[u8]) -> String {
    format!("api_paste_code={}", percent_encode(text, NON_ALPHANUMERIC))
}

/// The reply is the bare URL, without a newline.
async fn upload(request: RequestBuilder) -> TestPaste {
    let reply = request.reply().await.is(200);
    pasted(&reply, reply.text().rsplit('/').next().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_code_reads_back_byte_for_byte_and_empty_fields_are_no_options() {
    let app = TestApp::start().await;
    let unused = "api_dev_key=&api_user_key=&api_folder_key=&api_paste_name=&api_paste_private=&api_paste_expire_date=";
    for text in [AWKWARD, &[1; MIB]] {
        let paste = upload(post(&app, &format!("{unused}&{}", code(text)))).await;
        assert!(app.read(&paste).await.is(200).body == text);
    }
    let form = Form::new().text("api_option", "paste").text("api_paste_code", "a+b%20").text("api_paste_private", "0");
    let shown = app.describe(&upload(app.post(PATH).multipart(form)).await).await;
    assert_eq!([&shown["text"], &shown["visibility"]], ["a+b%20", "public"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_dev_key_names_the_owner() {
    let app = TestApp::with(|settings| settings.auth.anonymous_pastes = false).await;
    let ada = app.user("ada", Role::User).await;
    let fields = "api_paste_code=a+b&api_paste_private=2&api_paste_name=My+notes&api_paste_format=python";
    assert!(post(&app, fields).reply().await.is(422).text().contains("anonymous"));
    let paste = upload(post(&app, &format!("api_dev_key={ada}&{fields}"))).await;
    app.read(&paste).await.is(404);
    let shown = app.get(&paste.api()).bearer_auth(&ada).reply().await.is(200).json();
    assert_eq!([&shown["text"], &shown["title"], &shown["syntax"]], ["a b", "My notes", "python"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_m_is_minutes_and_one_m_a_month() {
    let app = TestApp::with(|settings| settings.pastes.default_expiry = "5m".parse().unwrap()).await;
    let describe = async |date| {
        app.describe(&upload(post(&app, &format!("api_paste_code=x&api_paste_expire_date={date}"))).await).await
    };
    assert_eq!(describe("N").await["expires_at"], json!(null));
    for (date, seconds) in [("", 300), ("10M", 600), ("1H", 3600)] {
        assert_eq!(lifetime_seconds(&describe(date).await), seconds, "{date}");
    }
    for (date, days) in [("1D", 1), ("1W", 7), ("2W", 14), ("1M", 30), ("6M", 180), ("1Y", 365)] {
        assert_eq!(lifetime_seconds(&describe(date).await), days * 86_400, "{date}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_request_gets_422_with_its_cause_and_an_outage_503() {
    let app = TestApp::start().await;
    for (request, cause) in [
        (app.post(PATH).body("api_option=list"), "api_option"),
        (post(&app, "api_paste_code="), "api_paste_code was empty"),
        (post(&app, "api_paste_code=x&api_paste_code=y"), "twice"),
        (post(&app, "api_paste_code=x&api_dev_key=wrong"), "not valid"),
        (post(&app, "api_paste_code=x&api_paste_private=2"), "private"),
        (post(&app, "api_paste_code=x&api_paste_private=3"), "api_paste_private"),
        (post(&app, "api_paste_code=x&api_paste_expire_date=3M"), "api_paste_expire_date"),
        (post(&app, "api_paste_code=x&api_paste_expiry=1H"), "`api_paste_expiry`"),
        (post(&app, &"a=b&".repeat(90)), "at most 80"),
        (post(&app, &code(&vec![b'a'; MIB + 1])), "1,048,576"),
    ] {
        assert!(request.reply().await.refuses(422, cause).text().starts_with("Bad API request, "));
    }
    app.assert_nothing_stored().await;
    app.faults.set("log.append", Fault::Down);
    post(&app, "api_paste_code=x").reply().await.refuses(503, "Bad API request, ");
}
