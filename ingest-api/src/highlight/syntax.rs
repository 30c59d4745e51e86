//! Finds the tokens in source code. The grammars are loaded when the first page needs them.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::Expiry;
use moka::sync::Cache;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::style::{MAX_RUNS, Style, StyleRun, Token, set_style};
use super::text::without_byte_order_mark;

/// The time that a grammar takes can grow with a power of a line's length, so a longer line stays plain.
const MAX_LINE_BYTES: usize = 2000;
const CACHE_BYTES: u64 = 16 << 20;
const FINISHED_TTL: Duration = Duration::from_secs(600);
/// The TTL of unfinished highlighting: enough for a burst of readers, yet a busy moment does not leave a paste plain.
const UNFINISHED_TTL: Duration = Duration::from_secs(5);

pub const MARKDOWN: &str = "Markdown";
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

/// The token for each grammar scope. The first matching entry wins.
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

/// Offsets and styles, but none of the text: a cached entry may outlive its paste.
#[derive(Default)]
pub struct Tokens {
    pub language: Option<&'static str>,
    pub(super) runs: Vec<StyleRun>,
    pub is_unfinished: bool,
}

#[derive(Clone)]
pub struct Tokenizer {
    cached: Cache<blake3::Hash, Arc<Tokens>>,
}

impl Tokenizer {
    pub fn new() -> Self {
        let weigh = |_: &blake3::Hash, tokens: &Arc<Tokens>| {
            const ENTRY_BYTES: usize = 256;
            (ENTRY_BYTES + size_of_val(&tokens.runs[..])).try_into().unwrap_or(u32::MAX)
        };
        Self {
            cached: Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).expire_after(HighlightsExpiry).build(),
        }
    }

    pub fn cached(&self, text: &[u8], hint: &str) -> Option<Arc<Tokens>> {
        self.cached.get(&digest(text, hint))
    }

    pub fn tokenize(&self, text: &str, hint: &str, deadline: Instant) -> Arc<Tokens> {
        self.cached.get_with(digest(text.as_bytes(), hint), || {
            let grammar = find_grammar(hint).or_else(|| {
                let first_line =
                    without_byte_order_mark(text).lines().next().filter(|line| line.len() <= MAX_LINE_BYTES)?;
                GRAMMARS.find_syntax_by_first_line(first_line)
            });
            let grammar = grammar.filter(|grammar| grammar.name != GRAMMARS.find_syntax_plain_text().name);
            Arc::new(grammar.map(|grammar| parse(text, grammar, deadline)).unwrap_or_default())
        })
    }
}

struct HighlightsExpiry;

impl Expiry<blake3::Hash, Arc<Tokens>> for HighlightsExpiry {
    fn expire_after_create(&self, _: &blake3::Hash, tokens: &Arc<Tokens>, _: Instant) -> Option<Duration> {
        Some(if tokens.is_unfinished { UNFINISHED_TTL } else { FINISHED_TTL })
    }
}

fn digest(text: &[u8], hint: &str) -> blake3::Hash {
    blake3::Hasher::new().update(&hint.len().to_le_bytes()).update(hint.as_bytes()).update(text).finalize()
}

/// Whether a text's first line may say which language it is in.
pub fn has_language_line(text: &[u8]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    ["#!", "<?", "<!", "diff "].iter().any(|opening| text.starts_with(opening.as_bytes()))
}

/// The grammars' licences, as Markdown. The grammars are in the binary, so the packages must include the licences.
pub fn grammar_licences() -> String {
    two_face::acknowledgement::listing().to_md()
}

pub fn is_language(name: &str) -> bool {
    find_grammar(name).is_some()
}

/// What the names of a language's files usually end in.
pub fn usual_extension(syntax: &str) -> Option<&'static str> {
    let mut extensions = find_grammar(syntax)?.file_extensions.iter().map(String::as_str);
    // `h` and `yml` stand for themselves. `markdown` and `c++` are names, though a few files end in them.
    let is_short = syntax.len() <= 3 && syntax.bytes().all(|byte| byte.is_ascii_alphanumeric());
    extensions.clone().find(|it| is_short && it.eq_ignore_ascii_case(syntax)).or(extensions.next())
}

pub fn is_markdown(hint: &str) -> bool {
    find_grammar(hint).is_some_and(|grammar| grammar.name == MARKDOWN)
}

fn find_grammar(hint: &str) -> Option<&'static SyntaxReference> {
    let by_name = |name: &str| {
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        GRAMMARS.find_syntax_by_token(alias.map_or(name, |(_, token)| token)).filter(|_| !name.is_empty())
    };
    // A number after a dot is a version, as in `pytest-8.1`, far more often than a section of the manual.
    let ending = hint.rsplit_once('.').map(|(_, ending)| ending).filter(|ending| ending.contains(char::is_alphabetic));
    by_name(hint).or_else(|| by_name(ending?))
}

fn parse(text: &str, grammar: &'static SyntaxReference, deadline: Instant) -> Tokens {
    let (mut state, mut scopes) = (ParseState::new(grammar), ScopeStack::new());
    let code = without_byte_order_mark(text);
    let (mut runs, mut start, mut is_unfinished) = (Vec::new(), text.len() - code.len(), false);
    for line in code.split_inclusive('\n') {
        let is_spent = Instant::now() >= deadline || runs.len() >= MAX_RUNS;
        let is_skipped = is_spent || line.len() > MAX_LINE_BYTES;
        if !is_skipped && let Some(styles) = parse_line(line, &mut state, &mut scopes) {
            styles.into_iter().for_each(|(offset, style)| set_style(&mut runs, start + offset, style));
        } else {
            set_style(&mut runs, start, Style::Plain);
            is_unfinished = true;
        }
        if is_spent {
            break;
        }
        start += line.len();
    }
    runs.shrink_to_fit();
    Tokens { language: Some(&grammar.name), runs, is_unfinished }
}

/// Each offset in a line at which its style may change, unless the grammar fails on the line.
fn parse_line(line: &str, state: &mut ParseState, scopes: &mut ScopeStack) -> Option<Vec<(usize, Style)>> {
    let mut styles = vec![(0, style_of(scopes))];
    for (offset, change) in state.parse_line(line, &GRAMMARS).ok()? {
        scopes.apply(&change).ok()?;
        styles.push((offset, style_of(scopes)));
    }
    Some(styles)
}

fn style_of(scopes: &ScopeStack) -> Style {
    /// Only this many innermost scopes are matched, so that a token costs the same however deeply the text nests.
    const INNERMOST: usize = 8;
    let innermost = || scopes.as_slice().iter().rev().take(INNERMOST);
    let token_of = |scope: &Scope| TOKENS.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    match innermost().find_map(token_of) {
        Some((_, Token::Text)) if innermost().any(|scope| MAPPING_KEY.is_prefix_of(*scope)) => {
            Style::Token(Token::Name)
        }
        Some((_, token)) => Style::Token(*token),
        None => Style::Plain,
    }
}
