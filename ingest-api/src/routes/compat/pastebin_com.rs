//! pastebin.com's upload call: `POST /api/api_post.php`.

use actix_web::HttpResponse;
use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, WWW_AUTHENTICATE};
use actix_web::web::Data;
use bytes::Bytes;

use crate::body::{Body, Form, RequestBody};
use crate::http::{HttpResult, Problem, Urls};
use crate::routes::upload::acknowledge;
use crate::write::{UploadOptions, Uploader};

/// Each of a field's values, and the value of our option that it stands for.
type Translations = [(&'static str, &'static str)];

const PRIVACIES: &Translations = &[("0", "public"), ("1", "unlisted"), ("2", "private")];
/// `10M` is minutes, but `1M` and `6M` are months.
const EXPIRIES: &Translations = &[
    ("N", "never"),
    ("10M", "10m"),
    ("1H", "1h"),
    ("1D", "1d"),
    ("1W", "1w"),
    ("2W", "2w"),
    ("1M", "1mo"),
    ("6M", "6mo"),
    ("1Y", "1y"),
];
/// The API key alone names the owner, and there are no folders.
const IGNORED: [&str; 2] = ["api_user_key", "api_folder_key"];

pub async fn create(uploader: Data<Uploader>, urls: Urls, body: RequestBody) -> HttpResult {
    let request = body.request.clone();
    let mut form = Form::receive(body, uploader.rules.form_limit(&request)).await?;
    // Clients send their unused fields with empty values.
    form.parts.retain(|part| !part.content.is_empty() && !IGNORED.contains(&part.name.as_str()));
    if form.take("api_option")?.is_none_or(|option| option != "paste") {
        return Err(Problem::invalid("invalid api_option: the only one is `paste`"));
    }
    let owner = match form.take("api_dev_key")? {
        Some(api_key) => Some(uploader.callers.by_key(String::from_utf8_lossy(&api_key).trim()).await?.name),
        None => uploader.callers.name(&request).await?,
    };
    let mut upload = uploader.begin_as(&request, owner)?;
    take_options(&mut form, &mut upload.options)?;
    let text = form.take("api_paste_code")?.ok_or(Problem::invalid("api_paste_code was empty"))?;
    form.refuse_the_rest()?;

    let receipt = upload.store(Body { bytes: text, reservation: form.reservation }).await?;
    let url = urls.paste(receipt.key);
    Ok(acknowledge(&uploader, StatusCode::OK, receipt).insert_header(ContentType::plaintext()).body(url))
}

fn take_options(form: &mut Form, options: &mut UploadOptions) -> HttpResult<()> {
    for (option, value) in [
        ("title", form.take("api_paste_name")?),
        ("syntax", form.take("api_paste_format")?),
        ("visibility", take_translated(form, "api_paste_private", PRIVACIES)?),
        ("expires", take_translated(form, "api_paste_expire_date", EXPIRIES)?),
    ] {
        value.map_or(Ok(()), |value| options.set(option, &value))?;
    }
    Ok(())
}

fn take_translated(form: &mut Form, field: &str, translations: &Translations) -> HttpResult<Option<Bytes>> {
    let Some(value) = form.take(field)? else { return Ok(None) };
    let found = translations.iter().find(|(theirs, _)| value == *theirs).ok_or_else(|| {
        let known: Vec<_> = translations.iter().map(|(theirs, _)| *theirs).collect();
        Problem::invalid(format!("invalid {field}: it is one of {}", known.join(", ")))
    })?;
    Ok(Some(found.1.into()))
}

/// Whatever is wrong with a request is 422. A refusal that is worth a retry, here or on another node, keeps its status.
pub fn rewrite_error(reply: ServiceResponse) -> ServiceResponse {
    let mut reply = Problem::rewrite_error(reply, |problem| {
        let status = match problem.status.as_u16() {
            405 | 408 | 429 | 500.. => problem.status,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        HttpResponse::build(status).insert_header(ContentType::plaintext()).body(format!("Bad API request, {problem}"))
    });
    reply.headers_mut().remove(WWW_AUTHENTICATE);
    reply
}
