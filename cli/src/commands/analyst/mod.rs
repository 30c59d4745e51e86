//! `import` and `demo`.

use spillway_domain::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Analyst {}

impl Analyst {
    pub async fn run(self, _settings: Settings) -> anyhow::Result<()> {
        match self {}
    }
}
