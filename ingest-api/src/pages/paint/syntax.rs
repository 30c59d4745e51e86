//! Finds the tokens in source code. The grammars are loaded when the first page needs them.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::Expiry;
use moka::sync::Cache;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::{Ink, MAX_RUNS, Run, mark};

/// The time that a grammar takes can grow with a power of a line's length, so a longer line stays plain.
const MAX_LINE_BYTES: usize = 2000;
const CACHE_BYTES: u64 = 16 << 20;
const KEEP_FINISHED: Duration = Duration::from_secs(600);
/// Long enough to serve a crowd, and short enough that a busy moment does not leave a paste plain.
const KEEP_UNFINISHED: Duration = Duration::from_secs(5);

const MARKDOWN: &str = "Markdown";
/// Names that people and other pastebins use, and the grammars do not.
const ALIASES: [(&str, &str); 8] = [
    ("csharp", "cs"),
    ("golang", "go"),
    ("shell", "sh"),
    ("console", "sh"),
    ("docker", "dockerfile"),
    ("html5", "html"),
    ("jsx", "tsx"),
    ("text", "txt"),
];

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Comment,
    Text,
    Constant,
    Keyword,
    Function,
    Type,
    Name,
    Heading,
    Added,
    Removed,
}

impl Token {
    pub fn class(self) -> &'static str {
        match self {
            Self::Comment => "cmt",
            Self::Text => "str",
            Self::Constant => "num",
            Self::Keyword => "kw",
            Self::Function => "fn",
            Self::Type => "ty",
            Self::Name => "name",
            Self::Heading => "head",
            Self::Added => "ins",
            Self::Removed => "del",
        }
    }
}

/// The first that matches a scope decides.
static TOKENS: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let scopes = [
        ("comment markup.quote meta.diff.header", Token::Comment),
        ("entity.name.tag entity.other.attribute-name support.type.property-name meta.diff.range", Token::Name),
        ("markup.underline.link variable.other.readwrite.shell", Token::Name),
        ("string markup.raw", Token::Text),
        ("constant support.constant variable.language", Token::Constant),
        ("entity.name.function support.function support.macro variable.function", Token::Function),
        ("markup.heading markup.bold entity.name.section entity.name.table", Token::Heading),
        ("entity.name entity.other.inherited-class support.type support.class", Token::Type),
        ("keyword storage", Token::Keyword),
        ("markup.inserted", Token::Added),
        ("markup.deleted", Token::Removed),
    ];
    let each = |(names, token): (&'static str, Token)| {
        names.split(' ').map(move |name| (Scope::new(name).expect("a valid scope"), token))
    };
    scopes.into_iter().flat_map(each).collect()
});
static MAPPING_KEY: LazyLock<Scope> = LazyLock::new(|| Scope::new("meta.mapping.key").expect("a valid scope"));

/// Offsets and inks, but none of the text: a cached entry may outlive its paste.
#[derive(Default)]
pub struct Highlights {
    pub language: Option<&'static str>,
    pub(super) runs: Vec<Run>,
    pub is_unfinished: bool,
}

impl Highlights {
    pub fn is_markdown(&self) -> bool {
        self.language == Some(MARKDOWN)
    }
}

#[derive(Clone)]
pub struct Highlighter {
    known: Cache<blake3::Hash, Arc<Highlights>>,
}

impl Highlighter {
    pub fn new() -> Self {
        let weigh = |_: &blake3::Hash, highlights: &Arc<Highlights>| {
            const ENTRY_BYTES: usize = 256;
            (ENTRY_BYTES + size_of_val(&highlights.runs[..])).try_into().unwrap_or(u32::MAX)
        };
        Self { known: Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).expire_after(Ttl).build() }
    }

    pub fn recall(&self, text: &[u8], hint: &str) -> Option<Arc<Highlights>> {
        self.known.get(&digest(text, hint))
    }

    pub fn highlight(&self, text: &str, hint: &str, deadline: Instant) -> Arc<Highlights> {
        self.known.get_with(digest(text.as_bytes(), hint), || {
            let grammar = find_grammar(hint).or_else(|| {
                let first_line = text.lines().next().filter(|line| line.len() <= MAX_LINE_BYTES)?;
                GRAMMARS.find_syntax_by_first_line(first_line)
            });
            let grammar = grammar.filter(|grammar| grammar.name != GRAMMARS.find_syntax_plain_text().name);
            Arc::new(grammar.map(|grammar| parse(text, grammar, deadline)).unwrap_or_default())
        })
    }
}

struct Ttl;

impl Expiry<blake3::Hash, Arc<Highlights>> for Ttl {
    fn expire_after_create(&self, _: &blake3::Hash, highlights: &Arc<Highlights>, _: Instant) -> Option<Duration> {
        Some(if highlights.is_unfinished { KEEP_UNFINISHED } else { KEEP_FINISHED })
    }
}

fn digest(text: &[u8], hint: &str) -> blake3::Hash {
    blake3::Hasher::new().update(&hint.len().to_le_bytes()).update(hint.as_bytes()).update(text).finalize()
}

/// Whether its first line may say which language it is in.
pub fn names_itself(text: &[u8]) -> bool {
    ["#!", "<?", "<!", "diff "].iter().any(|opening| text.starts_with(opening.as_bytes()))
}

pub fn is_language(name: &str) -> bool {
    find_grammar(name).is_some()
}

pub fn is_markdown(hint: &str) -> bool {
    find_grammar(hint).is_some_and(|grammar| grammar.name == MARKDOWN)
}

fn find_grammar(hint: &str) -> Option<&'static SyntaxReference> {
    let by_name = |name: &str| {
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        GRAMMARS.find_syntax_by_token(alias.map_or(name, |(_, token)| token)).filter(|_| !name.is_empty())
    };
    by_name(hint).or_else(|| by_name(hint.rsplit_once('.')?.1))
}

fn parse(text: &str, grammar: &'static SyntaxReference, deadline: Instant) -> Highlights {
    let (mut state, mut scopes) = (ParseState::new(grammar), ScopeStack::new());
    let (mut runs, mut start, mut is_unfinished) = (Vec::new(), 0, false);
    for line in text.split_inclusive('\n') {
        let is_spent = Instant::now() >= deadline || runs.len() >= MAX_RUNS;
        let is_skipped = is_spent || line.len() > MAX_LINE_BYTES;
        if is_skipped || parse_line(line, start, &mut state, &mut scopes, &mut runs).is_err() {
            mark(&mut runs, start, Ink::Plain);
            is_unfinished = true;
        }
        if is_spent {
            break;
        }
        start += line.len();
    }
    runs.shrink_to_fit();
    Highlights { language: Some(&grammar.name), runs, is_unfinished }
}

/// Adds the runs of a line that begins at `start`, unless the grammar fails on it.
fn parse_line(
    line: &str,
    start: usize,
    state: &mut ParseState,
    scopes: &mut ScopeStack,
    runs: &mut Vec<Run>,
) -> Result<(), syntect::Error> {
    let mut inks = vec![(0, ink_of(scopes))];
    for (offset, change) in state.parse_line(line, &GRAMMARS)? {
        scopes.apply(&change)?;
        inks.push((offset, ink_of(scopes)));
    }
    inks.into_iter().for_each(|(offset, ink)| mark(runs, start + offset, ink));
    Ok(())
}

fn ink_of(scopes: &ScopeStack) -> Ink {
    /// Keeps the cost of a token the same however deeply the text nests.
    const INNERMOST: usize = 8;
    let innermost = || scopes.as_slice().iter().rev().take(INNERMOST);
    let token_of = |scope: &Scope| TOKENS.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    match innermost().find_map(token_of) {
        Some((_, Token::Text)) if innermost().any(|scope| MAPPING_KEY.is_prefix_of(*scope)) => Ink::Token(Token::Name),
        Some((_, token)) => Ink::Token(*token),
        None => Ink::Plain,
    }
}
