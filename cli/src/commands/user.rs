//! `user`.

use spillway_domain::accounts::{self, Role, UserName};
use spillway_stream_workers::Pipeline;

#[derive(clap::Subcommand)]
pub enum User {
    /// Make a user and print their API key, which cannot be shown again
    Add {
        name: UserName,
        /// user, producer, analyst or admin
        #[arg(long, default_value = "user")]
        role: Role,
    },
}

impl User {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let Self::Add { name, role } = self;
        println!("{}", accounts::add_user(pipeline.stores.index.as_ref(), name, role).await?);
        Ok(())
    }
}
