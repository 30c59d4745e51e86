//! Other pastebins' protocols, so that their clients work unchanged.

use actix_web::web::ServiceConfig;

use crate::NodeRole;

pub fn register(_app: &mut ServiceConfig, _role: NodeRole) {}
