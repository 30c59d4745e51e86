//! The traffic, made up from a seed. All of it says that it is synthetic.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const READS_A_PASTE: usize = 100;
const EVENTS_A_PASTE: usize = 12;
const LOG_LINES_A_PASTE: usize = 10;
const PEOPLE_A_PASTE: usize = 8;
/// One in so many reads is the viral paste's, all in one burst.
const SPIKE_ONE_IN: usize = 3;
/// One in so many events is posted twice, as a producer's retry would be.
const RETRY_ONE_IN: u32 = 25;

const SNIPPETS: [(&str, &str); 5] = [
    ("python", "print(sum(n * n for n in range(10)))\n"),
    ("rust", "fn main() { println!(\"Hello, Spillway\"); }\n"),
    ("sql", "SELECT kind, count(*) FROM events GROUP BY kind;\n"),
    ("sh", "tail -n 50 app.log | spillway paste\n"),
    ("markdown", "- Buy *oat* milk\n"),
];
const REFERRERS: [Option<&str>; 5] = [None, None, Some("search.example"), Some("chat.example"), Some("forum.example")];
const SPIKE_REFERRER: &str = "news.example";
const LOG_LINES: [(&str, &str, u32); 4] = [
    ("info", "served a request", 80),
    ("debug", "refreshed the cache", 10),
    ("warn", "a request was slow", 7),
    ("error", "the upstream timed out", 3),
];

/// Pastes are named by their place in `pastes`.
pub struct Traffic {
    pub pastes: Vec<Value>,
    pub reads: Vec<Read>,
    pub viral: usize,
    /// Who looks at the public list.
    pub browsers: Vec<usize>,
    pub events: Vec<Event>,
    pub log_lines: Vec<Value>,
    pub deletions: Vec<usize>,
}

pub struct Read {
    pub paste: usize,
    pub person: usize,
    pub referrer: Option<&'static str>,
}

#[derive(Clone)]
pub struct Event {
    /// A retry of the event has the same number.
    pub number: usize,
    pub paste: Option<usize>,
    pub members: Value,
}

struct Generator {
    rng: StdRng,
    pastes: usize,
}

impl Traffic {
    pub fn new(seed: u64, pastes: usize) -> Self {
        let mut generator = Generator { rng: StdRng::seed_from_u64(seed), pastes };
        let viral = pastes / 2;
        Self {
            pastes: (0..pastes).map(|index| generator.paste(index, index == viral)).collect(),
            reads: generator.reads(viral),
            viral,
            browsers: (0..pastes).map(|_| generator.person()).collect(),
            events: (0..pastes * EVENTS_A_PASTE).flat_map(|number| generator.event_and_retry(number)).collect(),
            log_lines: (0..pastes * LOG_LINES_A_PASTE).map(|_| generator.log_line()).collect(),
            deletions: (pastes - pastes / 20..pastes).collect(),
        }
    }
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    fn person(&mut self) -> usize {
        self.rng.random_range(0..self.pastes * PEOPLE_A_PASTE)
    }

    /// About as Zipf's law has it, so the first few are hot.
    fn popular_paste(&mut self) -> usize {
        let rank = (self.pastes as f64 + 1.0).powf(self.rng.random());
        (rank as usize).clamp(1, self.pastes) - 1
    }

    fn paste(&mut self, index: usize, is_viral: bool) -> Value {
        let (syntax, line) = self.pick(&SNIPPETS);
        let lines = 1 << self.rng.random_range(0..8);
        json!({
            "title": format!("Synthetic demo paste {}", index + 1),
            "text": format!("Made up by `spillway demo`.\n\n{}", line.repeat(lines)),
            "syntax": syntax,
            "visibility": if is_viral || self.rng.random_ratio(3, 5) { "public" } else { "unlisted" },
        })
    }

    fn reads(&mut self, viral: usize) -> Vec<Read> {
        let all = self.pastes * READS_A_PASTE;
        let spike = all / 2..all / 2 + all / SPIKE_ONE_IN;
        let read = |index| match spike.contains(&index) {
            // The viral paste's readers are new visitors, and each reads once.
            true => Read { paste: viral, person: index, referrer: Some(SPIKE_REFERRER) },
            false => Read { paste: self.popular_paste(), person: self.person(), referrer: self.pick(&REFERRERS) },
        };
        (0..all).map(read).collect()
    }

    fn event_and_retry(&mut self, number: usize) -> Vec<Event> {
        let kind = self.pick(&["like", "like", "like", "share", "visit", "visit", "visit", "follow", "unfollow"]);
        let (paste, target) = match kind {
            "like" | "share" => (Some(self.popular_paste()), None),
            "visit" => (None, Some(self.pick(&["profile", "image", "detail", "screen"]).to_owned())),
            _ => (None, Some(user_id(self.person()))),
        };
        let properties = json!({
            "synthetic": true,
            "media": self.pick(&["image", "audio", "video"]),
            "seconds": self.rng.random_range(1..300),
        });
        let members =
            json!({"kind": kind, "user_id": user_id(self.person()), "target": target, "properties": properties});
        vec![Event { number, paste, members }; 1 + usize::from(self.rng.random_ratio(1, RETRY_ONE_IN))]
    }

    fn log_line(&mut self) -> Value {
        let (level, message, _) = LOG_LINES.choose_weighted(&mut self.rng, |line| line.2).expect("weights above zero");
        let millis = if matches!(*level, "warn" | "error") { 1000..5000 } else { 2..120 };
        json!({
            "service": self.pick(&["demo-web", "demo-web", "demo-search", "demo-mail"]),
            "level": level,
            "message": message,
            "millis": self.rng.random_range(millis),
            "synthetic": true,
        })
    }
}

fn user_id(person: usize) -> String {
    format!("demo-user-{person}")
}
