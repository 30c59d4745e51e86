//! `forget`.

use clap::builder::NonEmptyStringValueParser;
use spillway_domain::privacy::forgetting;
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::coordination::Policies;

use super::confirm::Confirm;

#[derive(clap::Args)]
pub struct Forget {
    /// As events have it in `user_id`; repeatable
    #[arg(long, value_name = "ID", required = true, allow_negative_numbers = true, value_parser = NonEmptyStringValueParser::new())]
    user_id: Vec<String>,
    #[command(flatten)]
    confirm: Confirm,
}

impl Forget {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let ids: Vec<String> = self.user_id.iter().map(|id| format!("{id:?}")).collect();
        self.confirm.ask(format!("Take {} out of the lake, its history and its snapshots?", ids.join(", "))).await?;
        for id in &self.user_id {
            forgetting::forget_user_id(&pipeline.stores, id).await?;
        }
        say_when(pipeline).await
    }
}

pub async fn say_when(pipeline: &Pipeline) -> anyhow::Result<()> {
    let within = Policies::load(&pipeline.stores).await?.for_command(&pipeline.settings).pastes.erase_within;
    eprintln!("The workers rewrite the lake within {within}. `spillway maintain` does it now.");
    Ok(())
}
