//! Why a request is refused, and the two ways to say it: a plain line, or an RFC 9457 document.

use std::borrow::Cow;
use std::time::Duration;

use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{ALLOW, ContentType, RETRY_AFTER, WWW_AUTHENTICATE};
use actix_web::{HttpResponse, ResponseError};
use serde::Serialize;
use serde_json::json;
use spillway_domain::accounts::AccountError;
use spillway_domain::services::pipeline::ControlError;
use spillway_domain::services::sql::QueryError;
use spillway_domain::{Cause, Invalid, StoreError};
use utoipa::ToSchema;

pub const DOCUMENT_TYPE: &str = "application/problem+json";
/// The `Retry-After` for a refusal of unknown duration.
const SOON: Duration = Duration::from_secs(1);
/// Enough of someone's input to recognise it in a message.
const QUOTED_CHARS: usize = 48;

pub type HttpResult<T = HttpResponse> = Result<T, Problem>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    pub status: StatusCode,
    pub cause: Cow<'static, str>,
    /// The underlying error. It is logged and never sent, since it may name hosts and paths.
    #[source]
    pub details: Option<Box<Cause>>,
    allow: Option<String>,
    retry_after_seconds: Option<u64>,
}

/// An RFC 9457 problem document.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Document<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    /// The cause.
    detail: &'a str,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        let retry_after_seconds = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(SOON.as_secs());
        Self { status, cause: cause.into(), details: None, allow: None, retry_after_seconds }
    }

    pub fn invalid(cause: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn unauthorized(cause: &'static str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, cause)
    }

    pub fn forbidden(cause: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause)
    }

    /// One answer for a paste that is unknown, expired, removed or someone else's, so that it tells nothing.
    pub fn no_paste() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no such paste")
    }

    pub fn no_revision(number: u32) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("the paste has no revision {number}"))
    }

    pub fn wrong_method(cause: impl Into<Cow<'static, str>>, allow: String) -> Self {
        Self { allow: Some(allow), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, cause) }
    }

    pub fn unavailable(cause: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub fn too_many(cause: impl Into<Cow<'static, str>>, wait: Duration) -> Self {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        Self { retry_after_seconds: Some(seconds.max(1)), ..Self::new(StatusCode::TOO_MANY_REQUESTS, cause) }
    }

    /// A store's failure. The client learns `cause`, and only the log gets the `details`.
    pub fn outage(cause: impl Into<Cow<'static, str>>, details: impl Into<Cause>) -> Self {
        Self::unavailable(cause).with_details(details)
    }

    pub fn with_details(self, details: impl Into<Cause>) -> Self {
        Self { details: Some(Box::new(details.into())), ..self }
    }

    /// The problem behind an error reply.
    pub fn of(reply: &ServiceResponse) -> Option<&Self> {
        reply.response().error()?.as_error()
    }

    /// Rewrites an error reply in another format. It keeps its other headers, and its problem for the log.
    pub fn rewrite_error(reply: ServiceResponse, render: impl FnOnce(&Self) -> HttpResponse) -> ServiceResponse {
        let Some(rendered) = Self::of(&reply).map(render) else { return reply };
        reply.map_body(|head, _| {
            head.status = rendered.status();
            for (name, value) in rendered.headers() {
                head.headers.insert(name.clone(), value.clone());
            }
            rendered.into_body()
        })
    }

    /// Rewrites an error reply as a problem document.
    pub fn as_document(reply: ServiceResponse) -> ServiceResponse {
        Self::rewrite_error(reply, |Self { status, cause, .. }| {
            let title = status.canonical_reason().unwrap_or_default();
            let document = Document { r#type: "about:blank", title, status: status.as_u16(), detail: cause };
            HttpResponse::build(*status).content_type(DOCUMENT_TYPE).body(format!("{}\n", json!(document)))
        })
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut head = HttpResponse::build(self.status);
        if let Some(seconds) = self.retry_after_seconds {
            head.insert_header((RETRY_AFTER, seconds));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            head.insert_header((WWW_AUTHENTICATE, "Bearer"));
        }
        if let Some(methods) = &self.allow {
            head.insert_header((ALLOW, methods.as_str()));
        }
        head.insert_header(ContentType::plaintext()).body(format!("{self}\n"))
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid(cause): Invalid) -> Self {
        Self::invalid(cause)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match &error {
            StoreError::Unavailable { store, .. } => Self::outage(format!("{store} is unavailable: try again"), error),
            StoreError::Refused(_) => Self::outage("a store refuses this node: its log tells the operator why", error),
        }
    }
}

impl From<AccountError> for Problem {
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::Taken(_) | AccountError::TooManyKeys => Self::new(StatusCode::CONFLICT, error.to_string()),
            AccountError::NoUser(_) | AccountError::NoKey => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            AccountError::Disabled | AccountError::SignOnOnly(_) => Self::forbidden(error.to_string()),
            AccountError::SignOnLapsed => Self::new(StatusCode::UNAUTHORIZED, error.to_string()),
            AccountError::Invalid(error) => error.into(),
            AccountError::Store(error) => error.into(),
        }
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Invalid(cause) => Self::invalid(cause),
            QueryError::Forbidden(cause) => Self::forbidden(cause),
            QueryError::OverLimit(cause) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, cause),
            QueryError::Busy => Self::too_many(error.to_string(), SOON),
            QueryError::Unavailable(details) => Self::outage("the lake is unavailable: try again", details),
            QueryError::Refused(details) => StoreError::refused(details).into(),
            QueryError::Damaged(cause) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause),
        }
    }
}

impl From<ControlError> for Problem {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Invalid(cause) => Self::invalid(cause),
            ControlError::Store(error) => error.into(),
        }
    }
}

/// Quotes a client's input for a message, short and on one line.
pub fn quote(text: &str) -> String {
    format!("`{}`", text.chars().take(QUOTED_CHARS).collect::<String>().escape_debug())
}
