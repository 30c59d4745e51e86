//! Parameter contexts: named sets of values that inherit from each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spillway_analytics::transform::Parameters;
use spillway_domain::Invalid;

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contexts(pub BTreeMap<String, Context>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub inherits: Vec<String>,
    pub params: Parameters,
}

impl Contexts {
    /// A context's own values win, then its parents' in order.
    pub fn resolve(&self, name: &str) -> Result<Parameters, Invalid> {
        let mut walk = Walk { contexts: self, path: Vec::new(), done: BTreeSet::new(), values: Parameters::new() };
        walk.visit(name)?;
        Ok(walk.values)
    }
}

struct Walk<'a> {
    contexts: &'a Contexts,
    path: Vec<&'a str>,
    /// The contexts visited so far. Visiting one a second time would add no values.
    done: BTreeSet<&'a str>,
    values: Parameters,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, name: &'a str) -> Result<(), Invalid> {
        if self.path.contains(&name) {
            return Err(Invalid(format!("contexts inherit in a cycle: {} → {name}", self.path.join(" → "))));
        }
        if self.path.len() == MAX_DEPTH {
            return Err(Invalid(format!("contexts inherit more than {MAX_DEPTH} deep")));
        }
        let context = self.contexts.0.get(name).ok_or_else(|| Invalid(format!("there is no context `{name}`")))?;
        if !self.done.insert(name) {
            return Ok(());
        }
        for (parameter, value) in &context.params {
            self.values.entry(parameter.clone()).or_insert_with(|| value.clone());
        }
        self.path.push(name);
        context.inherits.iter().try_for_each(|parent| self.visit(parent))?;
        self.path.pop();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(contexts: serde_json::Value) -> Result<serde_json::Value, String> {
        let contexts: Contexts = serde_json::from_value(contexts).unwrap();
        contexts.resolve("a").map(|values| json!(values)).map_err(|error| error.0)
    }

    #[test]
    fn own_values_win_and_then_each_parent_in_order() {
        let contexts = json!({
            "a": {"inherits": ["b", "c"], "params": {"x": "a"}},
            "b": {"inherits": ["d"], "params": {"x": "b", "y": "b"}},
            "c": {"inherits": ["d"], "params": {"y": "c", "z": "c"}},
            "d": {"inherits": [], "params": {"w": "d"}},
        });
        assert_eq!(resolve(contexts), Ok(json!({"w": "d", "x": "a", "y": "b", "z": "c"})));
    }

    #[test]
    fn a_cycle_or_a_missing_parent_is_refused_by_name() {
        let child = |parent| json!({"inherits": [parent], "params": {}});
        assert!(resolve(json!({"a": child("b"), "b": child("a")})).unwrap_err().contains("a → b → a"));
        assert!(resolve(json!({"a": child("b")})).unwrap_err().contains("no context `b`"));
    }
}
