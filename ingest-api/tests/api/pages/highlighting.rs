use std::cell::Cell;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between, shown_text};
use crate::app::{MIB, TestApp, eventually};

/// The page of `text`, once it has `wanted`. On a busy machine the budget may run out first.
async fn highlighted(app: &TestApp, query: &str, suffix: &str, text: &str, wanted: &str) -> String {
    let link = app.paste(query, text.to_owned()).await.link() + suffix;
    let page = Cell::new(String::new());
    eventually(wanted, async || {
        let latest = Browser::of(app).page(&link).await;
        let has_it = latest.contains(wanted);
        page.set(latest);
        has_it
    })
    .await;
    page.take()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_language_comes_from_the_address_the_syntax_the_title_or_the_first_line() {
    let app = TestApp::start().await;
    let script = format!("#!/usr/bin/env python\nif नाम: print('{MARKUP}')\r\n\n");
    for (query, suffix) in [("syntax=json", ".py"), ("syntax=Python", ""), ("title=a.py", ""), ("", "")] {
        let page = highlighted(&app, query, suffix, &script, r#"<span class="kw">if</span>"#).await;
        assert_has(&page, "<li>Python</li>");
        assert_eq!(shown_text(&page), script);
    }
    highlighted(&app, "syntax=unheard-of", "", "if x", "<li>Plain text</li>").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_syntax_in_the_form_has_a_grammar() {
    let app = TestApp::start().await;
    let home = Browser::of(&app).page("/").await;
    let choices = between(&home, r#"name="syntax">"#, "</select>").split("<option").skip(3);
    for syntax in choices.map(|choice| between(choice, "\"", "\"")) {
        // A line that is too long to highlight, so that no grammar has to be compiled.
        let link = app.paste(&format!("syntax={syntax}"), "x".repeat(3000)).await.link();
        eventually(syntax, async || !Browser::of(&app).page(&link).await.contains("<li>Plain text</li>")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn text_that_is_past_the_budget_is_shown_whole_and_plain() {
    let app = TestApp::start().await;
    for text in ["[".repeat(100_000), "[1, 2, 3, 4, 5]\n".repeat(MIB / 16)] {
        let page = highlighted(&app, "syntax=json", "", &text, "too slow to highlight").await;
        assert!(shown_text(&page) == text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_megabyte_of_line_ends_makes_a_page_of_bounded_size() {
    let app = TestApp::start().await;
    let page = highlighted(&app, "", "", &"\n".repeat(MIB), "Only the first 20,000 lines are numbered").await;
    assert_has(&page, "1,048,576 lines");
    assert_eq!(shown_text(&page).len(), MIB);
    assert!(page.len() < 4 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn terminal_colours_become_classes_and_other_sequences_vanish() {
    let app = TestApp::start().await;
    let captured = "\x1b]0;title\x07\x1b[2K\x1b[1;31m<b>\nस\x1b[22mc\x1b[m \
                    \x1b[38;5;46;44md\x1b[0;38:2::0:0:255me\x1b[0m\x1b[38;5m!";
    let page = highlighted(&app, "", "", captured, "<li>Terminal output</li>").await;
    assert_eq!(shown_text(&page), "<b>\nसc de!");
    for (classes, text) in
        [("fg1 bold", "&lt;b&gt;\n"), ("fg1 bold", "स"), ("fg1", "c"), ("fg2 bg4", "d"), ("fg4", "e")]
    {
        assert_has(&page, &format!(r#"<span class="pen {classes}">{text}</span>"#));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_escape_sequence_hides_a_line() {
    let app = TestApp::start().await;
    let text = "echo a #\x1b[0m\x1b]\necho b\n#\x07\n";
    let page = highlighted(&app, "", "", text, "Escape sequences are left out").await;
    assert_eq!(shown_text(&page), "echo a #\necho b\n#\n");

    for (query, script) in [("syntax=sh", text.to_owned()), ("", format!("#!/bin/sh\n{text}"))] {
        assert_eq!(shown_text(&highlighted(&app, query, "", &script, "(bash)</li>").await), script);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn markdown_is_rendered_but_can_run_nothing_and_load_nothing() {
    let app = TestApp::start().await;
    let source = format!(
        "# Title\n\n{MARKUP}\n\n<script>alert(1)</script>\n\n\
         [bad](javascript:alert(1)) [worse](JaVa&#83;cript:x) ![burn](/raw/AAAAAAA)\n\n\
         [![badge](https://example.org/b.png)](https://example.org/?a=\"b) <me@example.org>\n\n\
         | n |\n|--:|\n| 1 |\n\n```json\n12\n```\n\n```{MARKUP}\n{MARKUP}\n```\n"
    );
    let page = highlighted(&app, "syntax=markdown", "", &source, r#"<code><span class="num">12</span>"#).await;
    assert_markup_is_text(&page);
    assert_eq!(shown_text(&page), source);
    let document = between(&page, r#"<div class="document">"#, "</div>");
    assert_has(document, r#"<h1 id="h-title">Title<"#);
    assert_has(document, r#"<td class="align-right">1</td>"#);
    assert!(!document.contains("<img"));
    assert_eq!(values(document, "href"), ["#h-title", "https://example.org/?a=%22b", "mailto:me@example.org"]);
}

fn values<'a>(html: &'a str, attribute: &str) -> Vec<&'a str> {
    html.split(&format!(" {attribute}=\"")).skip(1).map(|rest| rest.split_once('"').unwrap().0).collect()
}

async fn document(source: &str) -> String {
    let start = r#"<div class="document">"#;
    between(&highlighted(&TestApp::start().await, "syntax=md", "", source, start).await, start, "</div>").to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn headings_have_distinct_ids_that_are_none_of_the_pages_own() {
    let source = format!(
        "\u{feff}# Share\r[a](#share-1) [b](#Caf%C3%A9-au-lait) [c](#content)\r\
         # Share\n# Share 1\n# L1\n## Café *au* `lait`!\n# x {{#text}}\n# {MARKUP}"
    );
    let document = document(&source).await;
    let ids = ["h-share", "h-share-1", "h-share-1-1", "h-l1", "h-café-au-lait", "h-x-text"];
    assert_eq!(values(&document, "id")[..6], ids);
    assert_has(&document, r##"<a href="#h-share-1">a</a> <a href="#h-café-au-lait">b</a> <a>c</a>"##);
    assert_markup_is_text(&document);
}

#[tokio::test(flavor = "multi_thread")]
async fn bare_addresses_become_links_but_not_in_code_or_in_a_link() {
    let source = "1 < 2 (https://example.org/a_b_?c=1&d=2), www.example.org. & me@example.org <\n\n\
                  main.rs javascript://example.org/%0Aalert(1) `https://example.org/code` \
                  [https://example.org/text](https://example.org/target)\n\n    https://example.org/block";
    let document = document(source).await;
    let links = [
        "https://example.org/a_b_?c=1&amp;d=2",
        "https://www.example.org/",
        "mailto:me@example.org",
        "https://example.org/target",
    ];
    assert_eq!(values(&document, "href"), links);
    assert_eq!(values(&document, "rel"), ["nofollow ugc noreferrer"; 4]);
    for text in ["<p>1 &lt; 2 (<a", "</a>. &amp; <a", "</a> &lt;</p>"] {
        assert_has(&document, text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn footnotes_are_numbered_as_they_are_cited_and_listed_last() {
    let source =
        format!("[^text]: second\n\n[^unused]: third\n\na[^Share] b[^text] c[^share] d[^none]\n\n[^share]: {MARKUP}");
    let document = document(&source).await;
    assert_eq!(values(&document, "id"), ["fnref-1", "fnref-2", "fn-1", "fn-2"]);
    assert_eq!(values(&document, "href"), ["#fn-1", "#fn-2", "#fn-1", "#fnref-1", "#fnref-2"]);
    let places = ["d[^none]", "alert", "second", "third"].map(|text| document.find(text).unwrap());
    assert!(places.is_sorted(), "{document}");
    assert_markup_is_text(&document);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_title_that_names_no_language_leaves_terminal_output_its_colours() {
    let app = TestApp::start().await;
    for title in ["pytest-8.1", "build.log.1", "example.invalid", "logfile", "run.LOG"] {
        let (query, green) = (format!("title={title}"), r#"<span class="pen fg2">git"#);
        let page = highlighted(&app, &query, "", "\x1b[32mgti\x08\x08\x08git", green).await;
        assert_eq!(shown_text(&page), "git");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_holds_a_text_twice_only_if_it_shows_something_else() {
    let app = TestApp::start().await;
    for (text, shown, original) in [
        ("a\r\nb\n", "a\r\nb\n", None),
        ("a\rb", "a\nb", Some("YQ1i")),
        ("a\0b", "a␀b", Some("YQBi")),
        ("a\x08b", "b", Some("YQhi")),
    ] {
        let page = highlighted(&app, "", "", text, "</pre>").await;
        assert!(!page.contains(['\r', '\0']));
        assert_eq!((&*shown_text(&page), values(&page, "data-original").pop()), (shown, original));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn utf16_with_a_byte_order_mark_is_shown_as_text() {
    let app = TestApp::start().await;
    let paste = app.paste("", &b"\xff\xfe<\0\xe9\0\r\0\n\0"[..]).await;
    let page = Browser::of(&app).page(&paste.link()).await;
    assert_eq!(shown_text(&page), "<é\r\n");
    assert_has(&page, "<li>UTF-16</li>");
}
