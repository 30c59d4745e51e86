//! 0x0, "the null pointer": `POST /KEY` with the fields `token` and `delete`.

use actix_web::HttpRequest;
use actix_web::web::Data;

use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::{HttpResult, Problem};
use crate::remove::Remover;

const LIMIT: BodyLimit = BodyLimit {
    bytes: 4 << 10,
    rule: "a form that deletes a paste is at most 4 KiB: upload to `/`",
    ..BodyLimit::SMALL
};

pub async fn delete(remover: Data<Remover>, request: HttpRequest, body: RequestBody) -> HttpResult<&'static str> {
    let mut form = Form::receive(body, LIMIT).await?;
    if form.take("delete")?.is_none() {
        let cause = "post `token` and `delete` here to remove the paste, or edit it with `PUT /api/v1/pastes/KEY`";
        return Err(Problem::invalid(cause));
    }
    let token = form.take("token")?;
    form.refuse_the_rest()?;
    let token = token.as_deref().map(String::from_utf8_lossy);
    remover.delete_named(&request, token.as_deref()).await?;
    Ok("deleted\n")
}
