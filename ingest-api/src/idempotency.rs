//! The header `Idempotency-Key`, which uploads and batches take.

use actix_web::HttpRequest;

use crate::problem::Problem;

const MAX_KEY_BYTES: usize = 255;

pub fn key(request: &HttpRequest) -> Result<Option<&[u8]>, Problem> {
    let Some(key) = request.headers().get("idempotency-key") else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Problem::invalid(format!("an Idempotency-Key is 1 to {MAX_KEY_BYTES} bytes")));
    }
    Ok(Some(key.as_bytes()))
}
