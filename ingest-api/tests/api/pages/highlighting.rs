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
    assert_has(document, "<h1>Title</h1>");
    assert_has(document, r#"<td class="align-right">1</td>"#);
    assert!(!document.contains("<img"));
    let links: Vec<&str> = document.split(" href=").skip(1).map(|link| between(link, "\"", "\"")).collect();
    assert_eq!(links, ["https://example.org/?a=%22b", "mailto:me@example.org"]);
}
