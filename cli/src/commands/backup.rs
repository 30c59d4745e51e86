//! `backup`.

use spillway_domain::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Backup {}

impl Backup {
    pub async fn run(self, _settings: Settings) -> anyhow::Result<()> {
        match self {}
    }
}
