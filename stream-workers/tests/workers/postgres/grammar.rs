//! Makes queries from `grammar.txt`.

use std::collections::HashMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::blocks;

/// How deep expressions nest.
const DEPTH: u32 = 3;

pub struct Grammar(HashMap<String, Vec<String>>);

impl Grammar {
    pub fn load() -> Self {
        Self(blocks("grammar.txt").into_iter().collect())
    }

    pub fn query(&self, seed: u64) -> String {
        self.expand("query", "x", DEPTH, &mut StdRng::seed_from_u64(seed))
    }

    fn expand(&self, rule: &str, tables: &str, mut depth: u32, random: &mut StdRng) -> String {
        let mut forms = &self.0[rule];
        if let Some(leaves) = self.0.get(&format!("{rule}.leaf")) {
            if depth == 0 || random.random_bool(0.35) {
                forms = leaves;
            }
            depth = depth.saturating_sub(1);
        }
        let (form, any_type) = (forms.choose(random).unwrap(), self.0["type"].choose(random).unwrap());
        let mut text = String::new();
        for (index, piece) in form.split(['{', '}']).enumerate() {
            if index % 2 == 0 {
                text.extend(
                    piece
                        .chars()
                        .map(|it| if it == '@' { *tables.as_bytes().choose(random).unwrap() as char } else { it }),
                );
            } else if !piece.is_empty() {
                let (rule, tables) = piece.split_once(':').unwrap_or((piece, tables));
                text += &self.expand(&rule.replace('T', any_type), tables, depth, random);
            }
        }
        text
    }
}
