//! What the forms that create and edit a paste have in common. `compose.js` is their script.

use actix_web::http::header::LOCATION;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use maud::{Markup, html};
use spillway_domain::files::{File, MAX_FILES};
use spillway_domain::paste::{MAX_PASTE_BYTES, MAX_TITLE_CHARS};

use super::files::MAX_SHOWN_BYTES;
use crate::backpressure::Class;
use crate::body::{BodyLimit, Form};
use crate::http::{HttpResult, Problem, app_data};
use crate::pages::{Icon, Page, assets, error_notice, token_field};
use crate::write::{ENVELOPE_BYTES, UploadRules};

/// The field by which the script says that it sends the form itself, so that a refusal leaves the page as it is.
const SCRIPTED: &str = "scripted";

/// The usual syntaxes, as `VALUE=NAME` or a name that is its own value. The API takes any that the grammars know.
const SYNTAXES: &str = "text=Plain text,Markdown,Bash,C,csharp=C#,cpp=C++,Clojure,CSS,CSV,Dart,Diff,Dockerfile,Elixir,\
    Erlang,Go,GraphQL,Haskell,HTML,INI,Java,JavaScript,JSON,Julia,Kotlin,LaTeX,Log,Lua,Makefile,nginx,Nix,OCaml,Perl,\
    PHP,Protobuf,Python,R,Ruby,Rust,Scala,SQL,Swift,Terraform,TOML,TypeScript,XML,YAML,Zig";

/// A browser sends each line end of a text box as two bytes.
pub fn limit(request: &HttpRequest) -> BodyLimit {
    let files = app_data::<UploadRules>(request).file_limit();
    BodyLimit { bytes: files.bytes + 2 * MAX_SHOWN_BYTES + ENVELOPE_BYTES, ..files }
}

/// How a form was sent, which decides the form of the reply.
#[derive(Clone, Copy)]
pub struct Sender {
    is_script: bool,
    has_files: bool,
    is_too_long_to_return: bool,
}

impl Sender {
    pub fn take(form: &mut Form) -> HttpResult<Self> {
        let has_files = form.parts.iter().any(|part| part.file_name.is_some());
        let typed_bytes: usize =
            form.parts.iter().filter(|part| part.file_name.is_none()).map(|it| it.content.len()).sum();
        let is_too_long_to_return = typed_bytes > 2 * MAX_SHOWN_BYTES;
        Ok(Self { is_script: form.take(SCRIPTED)?.is_some(), has_files, is_too_long_to_return })
    }

    /// A script would follow a redirect itself, and that would count as a read.
    pub fn go_to(self, page: &Page, route: String) -> HttpResponseBuilder {
        if !self.is_script {
            return page.redirect(route);
        }
        let mut reply = HttpResponse::Ok();
        reply.insert_header((LOCATION, page.url(route)));
        reply
    }

    /// `form` renders the form again, with what was sent. A browser lets no page choose files for its user.
    pub fn refuse(
        self,
        page: &Page,
        title: &str,
        mut problem: Problem,
        form: impl FnOnce(&Problem) -> Markup,
    ) -> HttpResult {
        if self.is_script || self.is_too_long_to_return {
            return Err(problem);
        }
        if self.has_files {
            problem.cause = format!("{}. Choose the files again", problem.cause).into();
        }
        page.render_large_form(Class::Uploads, title, form(&problem), Some(&problem))
    }
}

pub fn take_files(form: &mut Form) -> Vec<File> {
    form.parts.extract_if(.., |part| part.file_name.is_some()).map(File::from).collect()
}

/// A text box's text, with the line ends that the box has and not those that it sends.
pub fn typed_text(form: &Form, name: &str) -> Bytes {
    form.text(name).replace("\r\n", "\n").into()
}

pub struct Composer<'a> {
    pub page: &'a Page,
    pub rules: &'a UploadRules,
    pub action: String,
    pub title: &'a str,
    pub refusal: Option<&'a Problem>,
}

impl Composer<'_> {
    pub fn render(self, texts: Markup, options: Markup) -> Markup {
        let Self { page, rules, action, title, refusal } = self;
        html! {
            (assets::script(page.url(""), "compose.js"))
            (error_notice(refusal))
            p #refusal.notice.bad hidden { (Icon::WARNING) span role="alert" {} }
            // With `autocomplete`, a browser would keep the text in its history, and Back would show it.
            form.card.composer method="post" action=(page.url(action)) enctype="multipart/form-data" autocomplete="off"
                data-max-bytes=(MAX_PASTE_BYTES) data-max-files=(MAX_FILES) data-max-size=(rules.file_limit().bytes) {
                (token_field())
                input.title name="title" value=(title) maxlength=(MAX_TITLE_CHARS) dir="auto"
                    placeholder="Title (optional)" aria-label="Title";
                (texts)
                div.attachment {
                    input type="file" name="file" multiple aria-label="Files";
                    ul.chosen-files {}
                }
                div.options { (options) }
            }
        }
    }
}

pub fn text_box(name: &str, label: &str, text: &str, is_first: bool) -> Markup {
    html! {
        // A browser drops a line end that comes straight after the tag.
        textarea name=(name) dir="auto" spellcheck="false" autocapitalize="off" autofocus[is_first] aria-label=(label)
            placeholder="Paste or type here, or drop files" { "\n" (text) }
    }
}

pub fn syntax_choice(chosen: &str) -> Markup {
    choice("Syntax", "syntax", syntaxes(), chosen)
}

/// `chosen` is offered too, if it is not among the `options`.
pub fn choice(label: &str, name: &str, options: impl Iterator<Item = (String, String)>, chosen: &str) -> Markup {
    let mut options: Vec<_> = options.collect();
    if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
        options.push((chosen.to_owned(), chosen.to_owned()));
    }
    html! {
        div.field {
            label for=(name) { (label) }
            select id=(name) name=(name) {
                @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
            }
        }
    }
}

fn syntaxes() -> impl Iterator<Item = (String, String)> {
    let named = SYNTAXES.split(',').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    [("", "Automatic")].into_iter().chain(named).map(|(value, name)| (value.to_lowercase(), name.to_owned()))
}
