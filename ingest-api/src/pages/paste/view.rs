//! A paste's own page: reads and highlights what it shows, or asks before burning it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::{HttpRequest, HttpResponse};
use maud::html;
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;

use super::content::{Shown, View};
use super::{encrypted, files, title, token};
use crate::backpressure::Class;
use crate::highlight::{Highlighted, Highlighter};
use crate::http::{HttpResult, app_data};
use crate::pages::{Icon, Page, copyable};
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
