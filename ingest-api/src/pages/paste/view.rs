//! A paste's own page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::files::image_type;
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;

use super::files::{self, PageFile};
use super::{afterword, badges, encrypted, facts, revision_query, share, text, title, token};
use crate::backpressure::Class;
use crate::highlight::{Encoding, Highlighted, Highlighter, Text};
use crate::http::{HttpResult, app_data, path_segment};
use crate::pages::{Icon, Page, copyable, humanize};
use crate::read::{Reader, Reading};

/// After this long, the rest of a paste's files are shown plain.
const HIGHLIGHT_FOR: Duration = Duration::from_millis(1500);

/// Short lines make 90 times their size in markup. Once a page has this much, its further texts are only linked.
const MAX_MARKUP_BYTES: usize = 4 << 20;

/// The field by which a burn's confirmation says that the browser runs no script.
pub const WITHOUT_SCRIPTS: &str = "without_scripts";

pub struct PasteViewer {
    pub reader: Arc<Reader>,
    pub highlighter: Highlighter,
    pub install: Install,
}

/// `extension` is what follows the key in the address, and picks the syntax.
pub async fn show(request: &HttpRequest, extension: Option<&str>) -> HttpResult {
    let (viewer, page) = (app_data::<PasteViewer>(request), Page::open(request).await?);
    let reading = viewer.reader.open(request).await?;
    if reading.row.paste.burn && !reading.row.paste.is_encrypted {
        return Ok(ask_before_burning(&viewer.install, &page, &reading.row.paste));
    }
    viewer.render(&page, reading, extension).await
}

impl PasteViewer {
    pub(super) async fn render(&self, page: &Page, reading: Reading<'_>, extension: Option<&str>) -> HttpResult {
        let paste = &reading.row.paste;
        if paste.is_encrypted {
            return Ok(encrypted::render(&self.install, page, paste));
        }
        let (paste_id, mut shown, until) = (paste.id, Vec::new(), Instant::now() + HIGHLIGHT_FOR);
        let files = files::load(&reading).await?;
        // A burnt page has each file in Base64, an image twice, and the page is then copied into its layout.
        let embedded = if paste.burn { 6 * paste.content_size() as usize } else { 0 };
        let (mut reservation, mut markup_bytes) =
            (self.reader.budget.reserve(Class::Reads, &page.request, embedded)?, 0);
        for (number, file) in (1..).zip(&files) {
            let hint = match paste.files_size {
                Some(_) => Some(if Instant::now() < until { &*file.name } else { "text" }),
                // A phrase such as `pytest tests/a.py` is about a file, and is not one.
                None => {
                    extension.or(paste.syntax.as_deref()).or(paste.title.as_deref().filter(|it| reads_as_file_name(it)))
                }
            };
            let id_prefix = if number == 1 { String::new() } else { format!("f{number}-") };
            let text = match file.text.as_ref().filter(|_| markup_bytes < MAX_MARKUP_BYTES) {
                Some(text) => Some(self.highlighter.run(&page.request, text, hint, &id_prefix).await?),
                None => None,
            };
            let size = text.as_ref().map_or(0, Highlighted::size);
            markup_bytes += size;
            reservation.grow(size)?;
            shown.push(Shown { number, file, text });
        }
        let view = View { install: &self.install, page, reading: &reading, paste, files: shown };
        let content = view.content();
        drop((view, reservation));
        let reply = page.render_large(Class::Reads, title(paste), content)?;

        // Highlighting takes time, in which the paste may have gone.
        self.reader.pastes.require_alive(paste).await?;
        reading.complete().await?;
        page.count_visit("detail", Some(paste_id));
        Ok(reply)
    }
}

fn reads_as_file_name(title: &str) -> bool {
    !title.contains([' ', '/', '\\']) && (title.contains('.') || title.ends_with("file"))
}

/// Shows nothing that the author wrote, not even the title.
fn ask_before_burning(install: &Install, page: &Page, paste: &Paste) -> HttpResponse {
    let (key, is_author) = (paste.link, token::rights(install, page, paste).is_some());
    let content = html! {
        section.card.message.fiery {
            (Icon::FLAME)
            h1 { "This paste can be read only once" }
            @if is_author {
                p { "Pass this link on. The first person to open the paste destroys it, and that includes you." }
                (copyable("link", "Link", &page.urls().paste(key)))
            } @else {
                p { "Opening it destroys it. Be ready to copy what you need." }
            }
            form.actions method="post" action=(page.url(format_args!("/{key}/burn"))) {
                // The script removes this field, so a form sent before the script loads also counts as unscripted.
                input type="hidden" name=(WITHOUT_SCRIPTS) value="true" data-unscripted;
                button.primary[!is_author] { "Open and burn" }
                @if is_author { a.button href=(page.url(format_args!("/{key}/delete"))) { "Delete" } }
            }
        }
    };
    page.render("Burn after reading", content)
}

struct View<'a> {
    install: &'a Install,
    page: &'a Page,
    reading: &'a Reading<'a>,
    paste: &'a Paste,
    files: Vec<Shown<'a>>,
}

struct Shown<'a> {
    number: usize,
    file: &'a PageFile,
    text: Option<Highlighted>,
}

impl View<'_> {
    fn content(&self) -> Markup {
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
