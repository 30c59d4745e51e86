//! The pages, as HTML. What needs a real browser is in the end-to-end tests.

mod accounts;
mod admin;
mod destinations;
mod editing;
mod files;
mod head;
mod highlighting;
mod idempotent_forms;
mod layout;
mod new_paste;
mod viewing;

use reqwest::RequestBuilder;
use spillway_domain::accounts::Role;

use crate::app::{Reply, SendExt, TestApp};

/// It would run, if it were ever taken for markup.
const MARKUP: &str = r#""><script>alert(1)</script><img src=x onerror=alert(1)>"#;

struct Browser<'a> {
    app: &'a TestApp,
    cookie: String,
}

impl<'a> Browser<'a> {
    fn of(app: &'a TestApp) -> Self {
        Self { app, cookie: String::new() }
    }

    async fn logged_in(app: &'a TestApp, role: Role) -> Self {
        Self { app, cookie: app.log_in(role.name(), role).await }
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        let request = request.header("accept", "text/html,*/*;q=0.8").header("sec-fetch-site", "same-origin");
        request.header("cookie", &self.cookie).reply().await
    }

    async fn get(&self, path: &str) -> Reply {
        self.send(self.app.get(path)).await
    }

    async fn page(&self, path: &str) -> String {
        self.get(path).await.is(200).text()
    }

    async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(self.app.post(path).form(fields)).await
    }

    /// Keeps the cookie that a redirect sets, and returns where it leads.
    fn follow(&mut self, reply: Reply) -> String {
        let reply = reply.is(303);
        self.cookie = reply.header("set-cookie").split(';').next().unwrap().to_owned();
        reply.header("location").to_owned()
    }
}

#[track_caller]
fn between<'a>(page: &'a str, start: &str, end: &str) -> &'a str {
    let found = page.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("no {start}…{end} in {page:.3000}")).0
}

/// What a reader sees of a paste's text.
fn shown_text(page: &str) -> String {
    let pieces = between(page, r#" id="text""#, "</pre>").split('<');
    let text: String = pieces.map(|piece| piece.split_once('>').unwrap().1).collect();
    text.replace("&#13;", "\r").replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

#[track_caller]
fn assert_has(page: &str, wanted: &str) {
    assert!(page.contains(wanted), "no {wanted} in {page:.6000}");
}

#[track_caller]
fn assert_markup_is_text(page: &str) {
    assert_has(page, "&lt;script&gt;alert(1)");
    assert!(!page.contains("<script>") && !page.contains("<img src=x"), "{page}");
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
