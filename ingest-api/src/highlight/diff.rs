//! What changed between two texts, line by line.

use std::time::Instant;

use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

const CONTEXT_LINES: usize = 3;
const MAX_SHOWN_LINES: usize = 5000;

/// Past `deadline` the diff is still true, but no longer the shortest.
pub fn render(old: &str, new: &str, deadline: Instant) -> Markup {
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old, new);
    let hunks = diff.grouped_ops(CONTEXT_LINES);
    let mut lines = hunks.iter().flat_map(|hunk| hunk.iter().flat_map(|op| diff.iter_changes(op)).enumerate());
    let number = |index: Option<usize>| index.map(|it| it + 1);
    html! {
        div.grid tabindex="0" role="region" aria-label="Changes" {
            table.diff {
                @for (place, line) in lines.by_ref().take(MAX_SHOWN_LINES) {
                    @let text = line.value().trim_end_matches(['\r', '\n']);
                    tr.hunk[place == 0] {
                        td { @if let Some(it) = number(line.old_index()) { (it) } }
                        td { @if let Some(it) = number(line.new_index()) { (it) } }
                        @match line.tag() {
                            ChangeTag::Equal => td { span { (text) } },
                            ChangeTag::Delete => td { del { (text) } },
                            ChangeTag::Insert => td { ins { (text) } },
                        }
                    }
                }
            }
        }
        @if lines.next().is_some() { p.caveats { "Only the first " (MAX_SHOWN_LINES) " lines of the changes are shown." } }
    }
}
