//! What the parts of a multipart upload mean: the paste is the file part, or else the one part that is not an option.

use jiff::Timestamp;

use super::options::{self, UploadOptions};
use crate::body::{Body, Form, Part};
use crate::http::{HttpResult, Problem, quote};

/// 0x0's `expires` counts hours below this, and epoch milliseconds (from September 2001) above it.
const FIRST_EPOCH_MILLISECONDS: i64 = 1_000_000_000_000;

/// Returns the paste, and adds the other parts to `options`.
pub fn take_paste(form: Form, options: &mut UploadOptions) -> HttpResult<Body> {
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
            _ => others.push(field),
        }
    }
    let paste = the_paste(&files, &others)?;
    // rustypaste asks for a burn paste by naming the file part `oneshot`.
    options.burn |= paste.name == "oneshot";
    if let Some(name) = &paste.file_name {
        options.name_after(name);
    }
    Ok(Body { bytes: paste.content.clone(), reservation: form.reservation })
}

fn the_paste<'a>(files: &'a [Part], others: &'a [Part]) -> HttpResult<&'a Part> {
    match (files, others) {
        ([paste], []) | ([], [paste]) => Ok(paste),
        ([], []) => Err(Problem::invalid("the form holds no paste: send it as a file part")),
        ([_], [stray, ..]) => Err(options::unknown(&stray.name)),
        ([], several) => {
            let names = several.iter().map(|part| quote(&part.name)).collect::<Vec<_>>().join(", ");
            Err(Problem::invalid(format!("of the parts {names}, one is the paste and the rest are unknown options")))
        }
        _ => Err(Problem::invalid("the form holds several files: a paste is one")),
    }
}

/// 0x0's bare number, as an `expires` option.
fn numeric_expiry(value: &[u8]) -> Option<String> {
    match str::from_utf8(value).ok()?.trim().parse().ok()? {
        hours @ ..FIRST_EPOCH_MILLISECONDS => Some(format!("{hours}h")),
        milliseconds => Some(Timestamp::from_millisecond(milliseconds).ok()?.to_string()),
    }
}
