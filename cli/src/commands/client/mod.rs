//! `paste`, `get`, `rm` and `completions`.

use spillway_domain::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Client {}

impl Client {
    pub async fn run(self, _settings: Settings) -> anyhow::Result<()> {
        match self {}
    }
}
