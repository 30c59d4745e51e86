//! What a browser sees.

use actix_web::web::ServiceConfig;
use spillway_domain::settings::Settings;

use crate::NodeRole;

pub struct Pages;

impl Pages {
    pub fn new(_settings: &Settings) -> Self {
        Self
    }
}

pub fn register(_app: &mut ServiceConfig, _role: NodeRole) {}
