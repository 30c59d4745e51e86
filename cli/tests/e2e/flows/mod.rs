//! Posted events, logs and flows.

mod examples;
mod lookups;
mod posting;
mod retrying;
mod steering;

use serde_json::Value;

use crate::support::{Deployment, repository};

/// Each row as an array of its values.
pub async fn rows(deployment: &Deployment, query: &str) -> Value {
    let Value::Array(objects) = deployment.sql(query).await else { panic!("`sql` prints an array") };
    objects.iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
}

fn example(name: &str) -> String {
    repository().join("examples").join(name).to_str().unwrap().to_owned()
}

/// The first block of code in this language on a page of the docs.
pub fn documented(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let (_, from_block) = text.split_once(&format!("```{language}\n")).unwrap();
    from_block.split_once("```").unwrap().0.to_owned()
}
