//! What people would use instead.

mod nginx;
mod wastebin;

use serde::de::DeserializeOwned;

pub use self::nginx::Nginx;
pub use self::wastebin::Wastebin;
use crate::support::{Deployment, repository};

/// Runs a script of this folder, and returns the JSON of its last line.
pub async fn python<T: DeserializeOwned>(deployment: &Deployment, script: &str, arguments: &[&str]) -> T {
    let python = std::env::var_os("SPILLWAY_TEST_PYTHON").expect("SPILLWAY_TEST_PYTHON, which compose/stack sets");
    let command = deployment.program(python).args([repository().join("cli/benches/spillway/peers").join(script)]);
    let printed = command.args(arguments).succeeds().await;
    serde_json::from_str(printed.lines().next_back().unwrap()).unwrap()
}
