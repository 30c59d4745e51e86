//! Requests' bodies: receiving them within limits, and reading them as JSON or as forms.

mod form;
mod receive;

pub use self::form::{Form, Part, is_multipart};
pub use self::receive::{Body, BodyLimit, BodyReceiver, RequestBody};
