//! A paste as a file to save, and the images in its page.

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{CROSS_ORIGIN_RESOURCE_POLICY, HeaderValue};
use actix_web::web::Data;
use spillway_domain::files::image_type;

use crate::http::{HttpResult, Problem, download_reply, file_reply};
use crate::pages::Page;
use crate::read::Reader;

pub async fn download(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    let paste = &reading.row.paste;
    if paste.burn || paste.is_encrypted {
        return Ok(Page::reopen(&request).redirect(format_args!("/{}", paste.link)).finish());
    }
    let file = reading.as_one_file().await?;
    reading.complete().await?;
    Ok(download_reply(file))
}

/// The page was counted as the read, so this counts none. For the same reason no other site may embed it.
pub async fn image(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let no_image = || Problem::new(StatusCode::NOT_FOUND, "the paste has no such image");
    let index = request.match_info().query("number").parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let reading = reader.open(&request).await?.uncounted();
    let index = index.filter(|_| !reading.row.paste.burn).ok_or_else(no_image)?;
    let reply = reading.reply_with(async |reading| {
        let file = match reading.manifest().await? {
            Some(manifest) => {
                reading
                    .file(&manifest, manifest.files.get(index).filter(|it| it.is_image).ok_or_else(no_image)?)
                    .await?
            }
            None => reading.as_one_file().await?,
        };
        image_type(&file.bytes).ok_or_else(no_image)?;
        Ok(file_reply(file))
    });
    let mut reply = reply.await?;
    reply.headers_mut().insert(CROSS_ORIGIN_RESOURCE_POLICY, HeaderValue::from_static("same-origin"));
    Ok(reply)
}
