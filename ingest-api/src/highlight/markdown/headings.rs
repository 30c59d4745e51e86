//! The ids of a document's headings. Each has `h-` after the text's prefix, as no id of the page's own does.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Tag, TagEnd};

const MAX_SLUG_CHARS: usize = 100;

pub struct Headings<'a> {
    id_prefix: &'a str,
    in_order: std::vec::IntoIter<String>,
    /// Each slug that is taken, and the last number that was put after it to make another.
    taken: HashMap<String, usize>,
}

impl<'a> Headings<'a> {
    pub fn of(events: &[Event], id_prefix: &'a str) -> Self {
        let (mut slugs, mut taken, mut title) = (Vec::new(), HashMap::new(), None);
        for event in events {
            match (event, &mut title) {
                (Event::Start(Tag::Heading { .. }), _) => title = Some(String::new()),
                (Event::Text(text) | Event::Code(text), Some(title)) => title.push_str(text),
                (Event::SoftBreak | Event::HardBreak, Some(title)) => title.push(' '),
                (Event::End(TagEnd::Heading(_)), _) => {
                    slugs.push(take_unique(slug(&title.take().unwrap_or_default()), &mut taken));
                }
                _ => {}
            }
        }
        Self { id_prefix, in_order: slugs.into_iter(), taken }
    }

    /// Call it once for each heading, in order.
    pub fn next_id(&mut self) -> String {
        let slug = self.in_order.next().unwrap_or_default();
        self.id(&slug)
    }

    /// The id of the heading that a link's fragment names.
    pub fn find(&self, fragment: &str) -> Option<String> {
        let slug = slug(&percent_decode_str(fragment).decode_utf8_lossy());
        self.taken.contains_key(&slug).then(|| self.id(&slug))
    }

    fn id(&self, slug: &str) -> String {
        format!("{}h-{slug}", self.id_prefix)
    }
}

/// As GitHub spells it, so that a table of contents that was written for GitHub works.
fn slug(title: &str) -> String {
    let letters = title.chars().flat_map(char::to_lowercase).map(|letter| if letter == ' ' { '-' } else { letter });
    letters.filter(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_')).take(MAX_SLUG_CHARS).collect()
}

fn take_unique(wanted: String, taken: &mut HashMap<String, usize>) -> String {
    let (mut slug, mut number) = (wanted.clone(), taken.get(&wanted).copied().unwrap_or(0));
    while taken.contains_key(&slug) {
        number += 1;
        slug = format!("{wanted}-{number}");
    }
    taken.insert(slug.clone(), 0);
    taken.insert(wanted, number);
    slug
}
