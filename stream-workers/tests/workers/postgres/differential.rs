//! Seeded queries, each of which must get PostgreSQL's answer or a refusal.
//!
//! `SPILLWAY_TEST_QUERIES=20000` makes the long form, and `SPILLWAY_TEST_SEED` chooses other queries and rows.
//! `SPILLWAY_TEST_JOINS=1` keeps to those that may have a join.

use futures::StreamExt;

use super::grammar::Grammar;
use super::verdict::Verdict;
use super::{Pair, join_methods};

const QUICK_QUERIES: u64 = 300;
/// Then the tables are made afresh, with other rows.
const QUERIES_A_ROUND: u64 = 1000;
const MOST_REFUSED: f64 = 0.03;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run compose/stack test"]
async fn seeded_queries_get_the_answer_of_postgresql_or_a_refusal() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (wanted, first_seed) = (setting("SPILLWAY_TEST_QUERIES", QUICK_QUERIES), setting("SPILLWAY_TEST_SEED", 1));
    let (grammar, only_joins) = (Grammar::load(), setting("SPILLWAY_TEST_JOINS", 0) == 1);
    let (mut right, mut wrong, mut refused, mut unanswered) = (0, 0, 0, 0);

    for seed in first_seed.. {
        let left = wanted.saturating_sub(right + wrong + refused).min(QUERIES_A_ROUND);
        if left == 0 {
            break;
        }
        let pair = &Pair::new(seed).await;
        let queries = (0..1 << 32).map(|number| grammar.query(seed << 32 | number));
        let queries =
            queries.filter(|query| !only_joins || join_methods(query).count() > 1).take((left + left / 5 + 1) as usize);
        let mut verdicts =
            futures::stream::iter(queries).map(|query| async move { (pair.judge(&query).await, query) }).buffered(2);
        while let Some((verdict, query)) = verdicts.next().await {
            match &verdict {
                Verdict::Right => right += 1,
                Verdict::Wrong(_) => wrong += 1,
                Verdict::Refused(_) => refused += 1,
                Verdict::BothFail | Verdict::OnlyWeAnswer(_) => unanswered += 1,
            }
            if !matches!(verdict, Verdict::Right | Verdict::BothFail) {
                println!("seed {seed}: {query}\n    {verdict:?}");
            }
        }
        assert!(unanswered < right, "PostgreSQL fails on most queries");
        println!("so far: {right} right, {wrong} wrong, {refused} refused; PostgreSQL failed on {unanswered} more");
    }
    assert_eq!(wrong, 0);
    assert!((refused as f64) < MOST_REFUSED * (right + refused) as f64, "{refused} refused, {right} right");
}
