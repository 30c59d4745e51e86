//! The form that edits a paste: a box for each of its texts, and room for more files.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::files::File;
use spillway_domain::paste::Paste;

use super::composer::{Composer, Sender, syntax_choice, take_files, text_box, typed_text};
use super::files::{self, PageFile};
use super::{line_ends, revision_query, title, token};
use crate::backpressure::{Class, MemoryBudget};
use crate::body::Form;
use crate::file_names::{base_name, make_distinct};
use crate::highlight::Encoding;
use crate::http::{HttpResult, Problem};
use crate::pages::Page;
use crate::read::{Reader, Reading};
use crate::write::{Content, Editor, Received};

pub async fn show_form(reader: Data<Reader>, editor: Data<Editor>, page: Page) -> HttpResult {
    let reading = reader.open(&page.request).await?;
    let paste = &reading.row.paste;
    if paste.burn || paste.is_encrypted {
        return Ok(page.redirect(format_args!("/{}", paste.link)).finish());
    }
    let content = form(&editor, &page, paste, &files::load(&reading).await?, None, None);
    let reply = page.render_large(Class::Reads, &format!("Edit {}", title(paste)), content)?;
    reading.complete().await?;
    Ok(reply)
}

/// The form's address names the revision that it was filled from.
pub async fn save((reader, editor): (Data<Reader>, Data<Editor>), page: Page, mut sent: Form) -> HttpResult {
    let (sender, base) = (Sender::take(&mut sent)?, reader.open(&page.request).await?);
    let paste = &base.row.paste;
    let Err(mut problem) = store(&editor, &reader.budget, &page, &base, &mut sent).await else {
        return Ok(sender.go_to(&page, format!("/{}", paste.link)).finish());
    };
    if problem.status == StatusCode::PRECONDITION_FAILED {
        problem.cause =
            format!("{}, so nothing was saved. Copy your changes, and open Edit again", problem.cause).into();
    }
    if paste.burn || paste.is_encrypted {
        return Err(problem);
    }
    let files = files::load(&base).await?;
    sender.refuse(&page, "Edit", problem, |it| form(&editor, &page, paste, &files, Some(&sent), Some(it)))
}

async fn store(
    editor: &Editor,
    budget: &MemoryBudget,
    page: &Page,
    base: &Reading<'_>,
    sent: &mut Form,
) -> HttpResult<()> {
    let paste = &base.row.paste;
    let mut edit = editor.begin(&page.request, paste.link, Some(&token::sent(page, sent))).await?;
    for (name, old) in [("title", &paste.title), ("syntax", &paste.syntax)] {
        if sent.has(name) && sent.text(name) != old.as_deref().unwrap_or_default() {
            edit.options.set(name, sent.text(name).as_bytes())?;
        }
    }
    let (added, mut files) = (take_files(sent), Vec::new());
    let is_replaced = |old: &File| added.iter().any(|new| base_name(&new.name) == Some(&old.name));
    for (number, old) in (1..).zip(base.files().await?) {
        if !sent.has(&format!("remove{number}")) && !is_replaced(&old) {
            let typed = sent.has(&box_name(number)).then(|| typed_text(sent, &box_name(number)));
            files.push(File {
                bytes: typed.map_or_else(|| old.bytes.clone(), |it| line_ends::restore(&old.bytes, &it)),
                ..old
            });
        }
    }
    let is_one_text = paste.files_size.is_none() && files.len() == 1 && added.is_empty();
    files.extend(added);
    let content = match paste.files_size {
        None if is_one_text => Content::Text(files.remove(0).bytes),
        None => Content::of_files(files, &mut edit.options)?,
        Some(_) => make_distinct(&mut files).map(|()| Content::Files(files))?,
    };
    let reservation = budget.reserve(Class::Uploads, &page.request, 0)?;
    edit.store(Received { content, reservation }, |newest| newest.number() == paste.revision()).await.map(drop)
}

/// A text box would damage any other text. That can be replaced by a file.
fn fit_for_box(file: &PageFile) -> Option<&str> {
    let text = file.text.as_ref().filter(|text| text.encoding == Encoding::Utf8)?.as_str();
    (!text.contains('\0')).then_some(text)
}

fn box_name(number: usize) -> String {
    format!("text{number}")
}

/// `sent` is a form that was refused.
fn form(
    editor: &Editor,
    page: &Page,
    paste: &Paste,
    files: &[PageFile],
    sent: Option<&Form>,
    refusal: Option<&Problem>,
) -> Markup {
    let value =
        |name: &str, old: Option<&str>| sent.map_or_else(|| old.unwrap_or_default().to_owned(), |it| it.text(name));
    let texts = html! {
        @for (number, file) in (1..).zip(files) {
            @let (text, remove) = (fit_for_box(file), format!("remove{number}"));
            @if paste.files_size.is_some() || text.is_none() {
                div.file-row {
                    h2.file-name { bdi { (file.name) } " " small { (ByteSize(file.size as u64).to_string()) } }
                    label.check { input type="checkbox" name=(remove) checked[sent.is_some_and(|it| it.has(&remove))]; "Remove" }
                }
            }
            @if text.is_some() {
                @let label = if paste.files_size.is_some() { &file.name } else { "Text" };
                (text_box(&box_name(number), label, &value(&box_name(number), text), number == 1))
            } @else {
                p.quiet { "Only UTF-8 text of up to 1 MiB can be edited here. To replace this, add a file of the same name." }
            }
        }
    };
    let options = html! {
        @if paste.files_size.is_none() { (syntax_choice(&value("syntax", paste.syntax.as_deref()))) }
        @if !token::may_edit(&editor.store.stores.install, page, paste) { (token::field(page, &value("token", None))) }
        button.primary title="Ctrl+Enter" { "Save" }
        a.button href=(page.url(format_args!("/{}", paste.link))) { "Cancel" }
    };
    let (action, title) =
        (format!("/{}/edit{}", paste.link, revision_query(paste)), value("title", paste.title.as_deref()));
    html! {
        h1.unseen { "Edit" }
        (Composer { page, rules: &editor.rules, action, title: &title, refusal }.render(texts, options))
        @if !token::may_edit(&editor.store.stores.install, page, paste) {
            p.hint { "Saving needs the token that came with the upload, as " code { "X-Token" } ". The paste's owner can log in instead." }
        }
        p.hint { "Earlier revisions stay readable under History. To take out a secret, delete them there." }
    }
}
