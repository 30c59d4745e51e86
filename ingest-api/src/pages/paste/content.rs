//! The markup of a paste's page: its heading, a card for each file, and their buttons.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::files::image_type;
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;

use super::files::PageFile;
use super::{afterword, badges, facts, revision_query, share, text, title, token};
use crate::highlight::{Encoding, Highlighted, Text};
use crate::http::path_segment;
use crate::pages::{Icon, Page, copyable, humanize};
use crate::read::Reading;

pub struct View<'a> {
    pub install: &'a Install,
    pub page: &'a Page,
    pub reading: &'a Reading<'a>,
    pub paste: &'a Paste,
    pub files: Vec<Shown<'a>>,
}

pub struct Shown<'a> {
    pub number: usize,
    pub file: &'a PageFile,
    pub text: Option<Highlighted>,
}

impl View<'_> {
    pub fn content(&self) -> Markup {
        let Self { install, page, paste, files, .. } = self;
        let is_edited = self.reading.row.head.is_some();
        html! {
            @if paste.burn {
                p.notice.warn data-burnt {
                    (Icon::FLAME) span { "This paste is burnt. Once you leave this page, it is gone for good." }
                }
                noscript { img hidden src=(self.route("burnt")) alt=""; }
            } @else if !self.is_newest() {
                p.notice.warn {
                    (Icon::HISTORY)
                    span { "This is an older revision. " a href=(page.url(format_args!("/{}", paste.link))) { "See the newest" } "." }
                    @if token::may_edit(install, page, paste) { a.button href=(self.route("delete")) { "Delete this revision" } }
                }
            } @else if !is_edited && token::is_fresh(install, page, paste) {
                div.notice.good {
                    (Icon::TICK) span { "Pasted." } (copyable("fresh", "Link", &page.urls().paste(paste.link)))
                }
            }
            header.heading.split[files.len() > 1] {
                div {
                    h1 { bdi { (title(paste)) } (badges(paste)) }
                    ul.facts {
                        @match &files[..] {
                            [only] => @if let Some(text) = &only.text { (text::facts(text)) },
                            several => li { (humanize::count(several.len(), "file")) },
                        }
                        (facts(paste))
                        @if is_edited { (self.revision_facts()) }
                    }
                }
                @if files.len() > 1 && !paste.burn {
                    div.actions {
                        a.button href=(self.route("download")) download { (Icon::DOWNLOAD) span { "Download all" } }
                        (self.edit_button())
                        (share::button())
                    }
                }
            }
            @for shown in files { (self.card(shown)) }
            @if !paste.burn {
                (share::popover(page, paste.link, &self.query()))
                (afterword(page, paste, html! {
                    @if is_edited { a href=(self.route("history")) { (Icon::HISTORY) "History" } }
                    @if !token::may_edit(install, page, paste) {
                        a href=(page.url(format_args!("/{}/edit", paste.link))) rel="nofollow" { (Icon::PENCIL) "Edit" }
                    }
                }))
            }
        }
    }

    fn is_newest(&self) -> bool {
        self.page.query("revision").is_none() || self.reading.row.history().newest() == self.paste.revision()
    }

    /// The newest revision's links go on leading to whichever is newest.
    fn query(&self) -> String {
        if self.is_newest() { String::new() } else { revision_query(self.paste) }
    }

    fn route(&self, name: &str) -> String {
        self.page.url(format_args!("/{}/{name}{}", self.paste.link, self.query()))
    }

    fn revision_facts(&self) -> Markup {
        let stored = &self.reading.stored().paste;
        html! {
            li {
                "revision " (stored.revision())
                @if stored.revision_of.is_some() {
                    ", " (humanize::relative(stored.created_at)) ": " a href=(self.route("history")) { "what changed" }
                }
            }
        }
    }

    fn edit_button(&self) -> Markup {
        html! {
            @if self.is_newest() && token::may_edit(self.install, self.page, self.paste) {
                a.button href=(self.route("edit")) { (Icon::PENCIL) span { "Edit" } }
            }
        }
    }

    fn card(&self, shown: &Shown) -> Markup {
        let file = shown.file;
        let name = html! {
            @if self.paste.files_size.is_some() {
                h2.file-name { bdi { (file.name) } " " small { (ByteSize(file.size as u64).to_string()) } }
            }
        };
        if let Some(text) = &shown.text {
            return text::card(text, name, self.actions(shown));
        }
        let image_route = format!("/{}/image/{}{}", self.paste.link, shown.number, revision_query(self.paste));
        html! {
            article.card.paste {
                div.toolbar { (name) span.spacer {} (self.actions(shown)) }
                @if file.is_image {
                    @let embedded = self.embedded(file, |bytes| image_type(bytes).unwrap_or_default());
                    div.image { img src=(embedded.unwrap_or_else(|| self.page.url(image_route))) alt=(file.name); }
                } @else if file.bytes.as_ref().is_some_and(|bytes| Text::decode(bytes).is_none()) {
                    p.empty { "This " @if self.files.len() > 1 { "file" } @else { "paste" } " is not text. Download it to open it." }
                } @else {
                    p.empty { "This file is too large to show here. Download it to open it." }
                }
            }
        }
    }

    /// The server no longer has a burnt paste, so its links carry the bytes.
    fn embedded(&self, file: &PageFile, media_type: impl Fn(&[u8]) -> &'static str) -> Option<String> {
        let bytes = file.bytes.as_ref().filter(|_| self.paste.burn)?;
        Some(format!("data:{};base64,{}", media_type(bytes), BASE64_STANDARD.encode(bytes)))
    }

    /// The toolbar's buttons that follow Copy.
    fn actions(&self, Shown { file, text, .. }: &Shown) -> Markup {
        let (key, is_alone) = (self.paste.link, self.files.len() == 1);
        let raw = match is_alone {
            true => self.page.url(format_args!("/raw/{key}{}", self.query())),
            false => self.page.url(format_args!("/raw/{key}/{}{}", path_segment(&file.name), self.query())),
        };
        let download = self.embedded(file, |_| "application/octet-stream");
        let download = download.unwrap_or_else(|| if is_alone { self.route("download") } else { raw.clone() });
        html! {
            @if !self.paste.burn { a.button href=(raw) { (Icon::FILE) span { "Raw" } } }
            a.button href=(download) download=(file.name) { (Icon::DOWNLOAD) span { "Download" } }
            @if is_alone && !self.paste.burn {
                (self.edit_button())
                @if text.as_ref().is_some_and(|text| text.encoding != Encoding::Unknown) {
                    a.button href=(self.route("fork")) rel="nofollow" { (Icon::FORK) span { "New from this" } }
                }
                (share::button())
            }
        }
    }
}
