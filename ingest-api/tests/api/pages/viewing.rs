use std::time::Duration;

use qrcode::QrCode;
use qrcode::render::svg;
use spillway_domain::services::statistics::{Counts, HourStats, PasteStats, Trend};
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_ingest_api::NodeRole;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between, encoded, shown_text};
use crate::app::{SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn a_title_and_a_text_stay_text_on_every_page() {
    let app = TestApp::start().await;
    let paste = app.paste(&format!("visibility=public&title={}", encoded(MARKUP)), MARKUP).await;
    let paste_id = app.row(&paste).await.paste.id;
    app.lake.trends.lock().push(Trend { paste_id, reads: 1234 });
    let browser = Browser::of(&app);
    for route in [paste.link(), paste.link() + "/fork", paste.link() + "/stats", "/public".into(), "/trending".into()] {
        assert_markup_is_text(&browser.page(&route).await);
    }
    assert_eq!(shown_text(&browser.page(&paste.link()).await), MARKUP);
    assert_has(&browser.page("/trending").await, "1,234 reads");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_view_is_a_read_and_a_visit() {
    let mut app = TestApp::start().await;
    let paste = app.paste("", "x").await;
    let id = app.row(&paste).await.paste.id;
    Browser::of(&app).page(&paste.link()).await;
    Browser::of(&app).page("/").await;
    app.stop().await;
    let events = app.rows(Topic::Events).await;
    let seen: Vec<_> =
        events.iter().map(|it| (it["kind"].as_str(), it["target"].as_str(), it["paste_id"].as_i64())).collect();
    let visit = Some("visit");
    assert_eq!(
        seen,
        [(Some("read"), None, Some(id)), (visit, Some("detail"), Some(id)), (visit, Some("screen"), None)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_confirmation_burns_a_paste_and_a_read_node_takes_it() {
    let app = TestApp::start().await;
    let paste = app.paste("burn=1&title=secret", "secret").await;
    let node = app.sibling(NodeRole::Read);
    let browser = Browser::of(&node);
    for page in ["", "/burn", "/fork", "/download", "/stats", "/delete", "/report", "/qr"] {
        let reply = browser.get(&(paste.link() + page)).await;
        assert!(reply.status < 400 && !reply.text().replace("leaked secrets", "").contains("secret"), "{page}");
    }
    let burn = paste.link() + "/burn";
    let page = browser.submit(&burn, &[]).await.is(200).text();
    assert_eq!(shown_text(&page), "secret");
    assert_has(&page, "data:application/octet-stream;base64,c2VjcmV0");
    browser.submit(&burn, &[]).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_has_the_exact_bytes_and_a_safely_spelt_name() {
    let app = TestApp::start().await;
    let paste = app.paste(&format!("title={}", encoded("é\";x.bin")), &b"\0\xff\r\n"[..]).await;
    assert_has(&Browser::of(&app).page(&paste.link()).await, "This paste is not text");
    let file = app.get(&(paste.link() + "/download")).reply().await.is(200);
    assert_eq!(file.body, &b"\0\xff\r\n"[..]);
    assert_eq!(file.header("content-disposition"), "attachment; filename*=UTF-8''%C3%A9-%3Bx.bin");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_qr_code_holds_the_link_with_its_lines_and_nothing_else() {
    let app = TestApp::with(|settings| settings.public_url = Some("https://example.org".into())).await;
    let link = app.paste("", "x").await.link();
    for (query, fragment) in [("", ""), ("?lines=f2-L3-L9", "#f2-L3-L9")] {
        let expected = QrCode::new(format!("https://example.org{link}{fragment}")).unwrap();
        let shown = app.get(&format!("{link}/qr{query}")).reply().await.is(200).text();
        assert!(shown == expected.render::<svg::Color<'_>>().build(), "{query}");
    }
    for lines in ["L1+https://example.org".to_owned(), "1".repeat(41)] {
        app.get(&format!("{link}/qr?lines={lines}")).reply().await.refuses(400, "`lines`");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_plot_the_chosen_measure_with_a_bar_for_each_quiet_hour_too() {
    let app = TestApp::start().await;
    let counts = |reads, likes| Counts { reads, likes, ..Counts::default() };
    let ago = |hours: u64, counts| HourStats { hour: time::now() - Duration::from_secs(hours * 3600), counts };
    let hours = vec![ago(48, counts(5000, 0)), ago(2, counts(70, 3))];
    *app.lake.stats.lock() = PasteStats { total: counts(5070, 3), last_accessed: None, hours };
    let (paste, browser) = (app.paste("", "x").await, Browser::of(&app));

    for (query, slots, filled) in
        [("", 24, &["70"][..]), ("over=week", 168, &["5000", "70"]), ("of=likes&over=month", 30, &["3"])]
    {
        let page = browser.page(&format!("{}/stats?{query}", paste.link())).await;
        assert_has(&page, "<strong>5,070</strong>");
        assert!(page.contains("of=likes") && !page.contains("shares"), "only a producer makes these");
        let bars: Vec<&str> = page.split("<rect").skip(1).map(|bar| between(bar, ": ", "</title>")).collect();
        assert_eq!(bars.len(), slots);
        assert_eq!(bars.into_iter().filter(|value| *value != "0").collect::<Vec<_>>(), filled);
    }
}
