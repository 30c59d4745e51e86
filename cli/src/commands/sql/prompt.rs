//! The prompt, and its history.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use spillway_analytics::sql::{is_blank, take_statement};

use crate::ops::logs::with_causes;

const STATEMENTS_REMEMBERED: usize = 1000;
const GREETING: &str = "End a statement with `;`. Try SHOW TABLES; or DESCRIBE events; and leave with Ctrl-D.";

pub async fn run(show: impl AsyncFn(String) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(STATEMENTS_REMEMBERED)?.build())?;
    let history = recall(&mut editor).inspect_err(|error| tracing::warn!("history is not kept: {error}")).ok();
    eprintln!("{GREETING}");
    let mut typed = String::new();
    loop {
        let prompt = if typed.is_empty() { "spillway> " } else { "     ...> " };
        match editor.readline(prompt) {
            Ok(line) if typed.is_empty() && is_one_of(&line, &["exit", "quit", "\\q"]) => return Ok(()),
            Ok(line) if typed.is_empty() && is_one_of(&line, &["help", "\\?"]) => eprintln!("{GREETING}"),
            Ok(line) => typed.extend([&line, "\n"]),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        while let Some(statement) = take_statement(&mut typed) {
            if is_blank(&statement) {
                continue;
            }
            editor.add_history_entry(statement.trim())?;
            if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
                tracing::warn!("history is not kept: {error}");
            }
            if let Err(error) = show(statement).await {
                eprintln!("error: {}", with_causes(&error));
            }
        }
        if is_blank(&typed) {
            typed.clear();
        }
    }
}

fn is_one_of(line: &str, words: &[&str]) -> bool {
    words.contains(&line.trim().trim_end_matches(';').to_lowercase().as_str())
}

/// Loads the history, and returns its file.
fn recall(editor: &mut DefaultEditor) -> anyhow::Result<PathBuf> {
    let folders = etcetera::choose_base_strategy()?;
    let folder = folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("spillway");
    std::fs::create_dir_all(&folder)?;
    let file = folder.join("sql_history");
    if file.exists() {
        editor.load_history(&file)?;
    }
    Ok(file)
}
