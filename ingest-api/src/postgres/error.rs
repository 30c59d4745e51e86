//! Why a statement or a login is refused, with its SQLSTATE.

use actix_web::http::StatusCode;

use crate::http::Problem;

pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const NOT_SUPPORTED: &str = "0A000";
pub const INVALID_VALUE: &str = "22023";
pub const READ_ONLY: &str = "25006";
pub const NO_TRANSACTION: &str = "25P01";
pub const FAILED_TRANSACTION: &str = "25P02";
pub const IDLE_TOO_LONG: &str = "25P03";
pub const NO_STATEMENT: &str = "26000";
pub const NO_LOGIN: &str = "28000";
pub const WRONG_PASSWORD: &str = "28P01";
pub const NO_PORTAL: &str = "34000";
pub const NO_DATABASE: &str = "3D000";
pub const BAD_QUERY: &str = "42000";
pub const SYNTAX_ERROR: &str = "42601";
pub const NO_SETTING: &str = "42704";
pub const NAME_TAKEN: &str = "42P05";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const OVER_LIMIT: &str = "54000";
pub const CANCELLED: &str = "57014";
pub const SHUTTING_DOWN: &str = "57P01";

pub type SqlResult<T = ()> = Result<T, SqlError>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SqlError {
    pub code: &'static str,
    pub message: String,
}

impl SqlError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The fields of an `ErrorResponse` or a `NoticeResponse`.
    pub fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        let message = self.message.replace('\0', "\u{fffd}");
        vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', self.code.into()), (b'M', message)]
    }
}

impl From<Problem> for SqlError {
    fn from(Problem { status, cause, details, .. }: Problem) -> Self {
        if let Some(details) = details {
            tracing::warn!("a query on `sql.listen` failed: {details}");
        }
        let code = match status {
            StatusCode::BAD_REQUEST => BAD_QUERY,
            StatusCode::UNAUTHORIZED => WRONG_PASSWORD,
            StatusCode::FORBIDDEN => "42501",
            StatusCode::UNPROCESSABLE_ENTITY => OVER_LIMIT,
            StatusCode::TOO_MANY_REQUESTS => "53400",
            StatusCode::SERVICE_UNAVAILABLE => "58000",
            _ => "XX000",
        };
        Self::new(code, cause)
    }
}
