//! The fields of one of our small forms.

use actix_web::HttpRequest;
use actix_web::web::Payload;

use crate::body::Limit;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::form::Form;

/// Room for the longest query, with each byte spelt as three.
pub const FIELDS_LIMIT: Limit = Limit { bytes: 256 << 10, rule: "this form is at most 256 KiB", ..Limit::SMALL };

pub struct Fields(pub Form);

impl Fields {
    pub async fn receive(node: &Node, request: &HttpRequest, payload: Payload) -> Result<Self, Problem> {
        Form::receive(node, request, payload, FIELDS_LIMIT).await.map(Self)
    }

    /// Empty if it was not sent.
    pub fn get(&self, name: &str) -> String {
        self.all().find(|(found, _)| found == name).map(|(_, value)| value).unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        self.0.parts.iter().map(|part| (part.name.clone(), String::from_utf8_lossy(&part.content).into_owned()))
    }
}
