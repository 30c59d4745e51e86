//! `snapshot` and `tables`.

use spillway_domain::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Lake {}

impl Lake {
    pub async fn run(self, _settings: Settings) -> anyhow::Result<()> {
        match self {}
    }
}
