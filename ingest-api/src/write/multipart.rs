//! What the parts of a multipart upload mean: the paste is the file parts, or else the one part that is not an option.

use jiff::Timestamp;
use spillway_domain::files::File;

use super::content::{Content, Received};
use super::options::{self, UploadOptions};
use super::rules::{PASTE_LIMIT, UploadRules};
use crate::body::{Form, Part, RequestBody};
use crate::file_names::text_name;
use crate::http::{HttpResult, Problem, quote};

/// The fields by which 0x0 and rustypaste fetch or shorten a link. Stored as a text, the link would pass for success.
const LINK_FIELDS: [&str; 4] = ["url", "shorten", "remote", "oneshot_url"];
/// 0x0's `expires` counts hours below this, and epoch milliseconds (from September 2001) above it.
const FIRST_EPOCH_MILLISECONDS: i64 = 1_000_000_000_000;

/// Returns the paste, and adds the other parts to `options`.
pub async fn receive_form(body: RequestBody, rules: &UploadRules, options: &mut UploadOptions) -> HttpResult<Received> {
    let limit = rules.form_limit(&body.request);
    let form = Form::receive(body, limit).await?;
    let (files, fields): (Vec<_>, Vec<_>) = form.parts.into_iter().partition(|part| part.file_name.is_some());
    let mut others = Vec::new();
    for field in fields {
        match field.name.as_str() {
            "expires" if let Some(expiry) = numeric_expiry(&field.content) => {
                options.set("expires", expiry.as_bytes())?
            }
            name if options::NAMES.contains(&name) => options.set(name, &field.content)?,
            // 0x0's way to ask for a link that is not listed, which is the default here.
            "secret" if !files.is_empty() => {}
            name if LINK_FIELDS.contains(&name) => {
                let cause = "this server neither fetches nor shortens links: send the text itself, as a file part";
                return Err(Problem::invalid(format!("the field `{name}` is refused, since {cause}")));
            }
            _ => others.push(field),
        }
    }
    // rustypaste asks for a burn paste by naming the part `oneshot`.
    options.burn |= files.iter().chain(&others).any(|part| part.name == "oneshot");
    Ok(Received { content: content(files, &others, options)?, reservation: form.reservation })
}

fn content(files: Vec<Part>, others: &[Part], options: &mut UploadOptions) -> HttpResult<Content> {
    let typed = match (files.is_empty(), others) {
        (true, []) => return Err(Problem::invalid("the form holds no paste: send it as a file part")),
        (true, [text]) => return Ok(Content::Text(text.content.clone())),
        (true, several) => {
            let names = several.iter().map(|part| quote(&part.name)).collect::<Vec<_>>().join(", ");
            return Err(Problem::invalid(format!(
                "of the parts {names}, one is the paste and the rest are unknown options"
            )));
        }
        (false, []) => None,
        (false, [text]) if text.name == "text" => Some(&text.content).filter(|it| !it.trim_ascii().is_empty()),
        (false, strays) => {
            let stray = strays.iter().find(|part| part.name != "text");
            return Err(
                stray.map_or(Problem::invalid("the field `text` is given twice"), |it| options::unknown(&it.name))
            );
        }
    };
    PASTE_LIMIT.check(typed.map_or(0, |text| text.len()))?;
    let typed = typed.map(|text| File { name: text_name(options.syntax.as_deref()), bytes: text.clone() });
    Content::of_files(typed.into_iter().chain(files.into_iter().map(File::from)).collect(), options)
}

/// 0x0's bare number, as an `expires` option.
fn numeric_expiry(value: &[u8]) -> Option<String> {
    match str::from_utf8(value).ok()?.trim().parse().ok()? {
        hours @ ..FIRST_EPOCH_MILLISECONDS => Some(format!("{hours}h")),
        milliseconds => Some(Timestamp::from_millisecond(milliseconds).ok()?.to_string()),
    }
}
