//! Expressions with the answers that PostgreSQL documents, run in a session that has no tables.

use arrow::util::display::array_value_to_string;
use datafusion::prelude::{DataFrame, SessionContext};
use proptest::test_runner::{Config, RngSeed};

use super::*;

pub(super) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() }
}

async fn evaluate(expression: &str) -> Result<String> {
    let state = session(SessionContext::new().state())?;
    let sql = format!("SELECT ({expression})::text AS answer");
    let plan = plan(&state, state.sql_to_statement(&sql, &state.config_options().sql_parser.dialect)?).await?;
    Ok(array_value_to_string(DataFrame::new(state, plan).collect().await?[0].column(0), 0)?)
}

async fn assert_answers(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(evaluate(expression).await.expect(expression), *expected, "{expression}");
    }
}

async fn assert_refused(cases: &[(&str, &str)]) {
    for (expression, cause) in cases {
        let refusal = evaluate(expression).await.expect_err(expression).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn casts_read_and_write_text_as_postgresql_does() {
    assert_answers(&[
        ("' 42 '::integer", "42"),
        ("'1.005'::numeric(5, 2)", "1.01"),
        ("' Ye '::boolean", "true"),
        ("'of'::boolean", "false"),
        ("2.5::integer", "3"),
        ("'2.5'::float8::integer", "2"),
        ("'1e15'::float8", "1e+15"),
        ("'0.0001'::float8", "0.0001"),
        ("'-inf'::float8", "-Infinity"),
        ("TRY_CAST('x' AS integer) IS NULL", "true"),
        ("concat(true, 1)", "t1"),
    ])
    .await;
    assert_refused(&[
        ("'1.5'::integer", "is not an integer"),
        ("'2147483648'::integer", "out of range for INTEGER"),
        ("'o'::boolean", "neither true nor false"),
        ("'1e400'::float8", "out of range"),
        ("'1e40'::real", "out of range for a REAL"),
    ])
    .await;
}

#[tokio::test]
async fn time_patterns_follow_their_case_and_padding() {
    assert_answers(&[
        ("to_char(timestamp '2002-04-20 17:31:12.66', 'HH12:MI:SS.MS pm')", "05:31:12.660 pm"),
        ("to_char(date '2000-06-06', 'Day, DD MON')", "Tuesday  , 06 JUN"),
        ("to_char(date '2000-06-06', 'FMDay, FMDD \"day\" Q')", "Tuesday, 6 day 2"),
        ("to_char(date '2006-01-01', 'IYYY-IW')", "2005-52"),
        ("to_date('05 Dec 2000', 'DD Mon YYYY')", "2000-12-05"),
    ])
    .await;
    assert_refused(&[
        ("to_char(date '2000-06-06', 'DDth')", "`th` is not supported"),
        ("to_date('2000-13', 'YYYY-MM')", "does not fit"),
    ])
    .await;
}

#[tokio::test]
async fn times_are_truncated_and_taken_apart_by_the_calendar() {
    assert_answers(&[
        ("date_trunc('week', timestamp '2001-02-16 20:38:40')", "2001-02-12 00:00:00"),
        ("date_trunc('century', timestamp '2000-12-16')", "1901-01-01 00:00:00"),
        ("date_trunc('day', timestamptz '2001-02-16 20:38:40+00', 'Australia/Sydney')", "2001-02-16 13:00:00+00"),
        (
            "date_bin('15 minutes', timestamp '2020-02-11 15:44:17', timestamp '2001-01-01 00:02:30')",
            "2020-02-11 15:32:30",
        ),
        ("timestamptz '2001-02-16 20:38:40-05' AT TIME ZONE 'America/Denver'", "2001-02-16 18:38:40"),
        ("age(timestamp '2001-04-10', timestamp '1957-06-13')", "43 years 9 mons 27 days"),
        ("extract(isodow FROM timestamp '2001-02-18 20:38:40')", "7"),
        ("extract(minute FROM timestamp '2001-02-16 20:38:40')", "38"),
        ("extract(month FROM interval '2 years 13 months')", "1"),
    ])
    .await;
}

#[tokio::test]
async fn regular_expressions_have_postgresqls_syntax() {
    assert_answers(&[
        (r"regexp_replace('foobarbaz', 'b(..)', 'X\1Y', 'g')", "fooXarYXazY"),
        (r"regexp_replace('abc', 'b', '$1\&')", "a$1bc"),
        (r"regexp_replace('cats cat', '\mcat\M', 'dog')", "cats dog"),
        ("'é' ~ '^[[:alpha:]]$'", "true"),
        ("'&' ~ '[a&&b]'", "true"),
        ("'abc' SIMILAR TO '%(b|d)%'", "true"),
        ("'abc' SIMILAR TO 'a.c'", "false"),
    ])
    .await;
    assert_refused(&[(r"'a' ~ '\ba'", "backspace"), ("regexp_replace('ab', 'a|ab', '')", "longer alternative first")])
        .await;
}

#[tokio::test]
async fn intervals_compare_by_their_length() {
    assert_answers(&[
        ("interval '25 hours' > interval '1 day'", "true"),
        ("least(interval '25 hours', NULL, interval '1 day')", "1 day"),
        ("greatest(interval '25 hours', interval '1 day')", "25:00:00"),
    ])
    .await;
}

#[tokio::test]
async fn a_subquery_is_corrected_like_the_query_around_it() {
    assert_answers(&[("SELECT (SELECT 0.1 + 0.2)", "0.3"), ("1 NOT IN (SELECT NULL::integer) IS NULL", "true")]).await;
    assert_refused(&[("EXISTS (SELECT 1 WHERE 2147483647::integer + length('a') > 0)", "out of range")]).await;
}
