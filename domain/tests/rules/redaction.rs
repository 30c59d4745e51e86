use base64::prelude::*;
use proptest::prelude::*;
use spillway_domain::install::Install;
use spillway_domain::paste::{LinkCipher, Permutation};
use spillway_domain::privacy::redaction::{Redactor, truncate};

fn install() -> Install {
    serde_json::from_value(serde_json::json!({"id": "test", "secret": vec![7; 32]})).unwrap()
}

/// `§` in each text stands for the secret.
#[track_caller]
fn assert_redacts(secret: &str, texts: &[&str]) {
    let redactor = Redactor::new(&install(), 1000);
    for text in texts {
        assert_eq!(redactor.redact(&text.replace('§', secret)), text.replace('§', "[redacted]"));
    }
}

/// Most look random enough to be taken for a token, but not all.
#[test]
fn every_long_key_is_redacted() {
    let (permutation, cipher, redactor) =
        (Permutation::new(&install()), LinkCipher::new(&install()), Redactor::new(&install(), 20_000));
    let links = (1..20_000).map(|id| permutation.key(id)).filter(|key| key.is_fit_to_issue());
    let is_plain = |link: &String| !link.contains(char::is_numeric) && link.matches(char::is_uppercase).count() < 5;
    let plain: Vec<_> = links.map(|key| cipher.lengthen(key).to_string()).filter(is_plain).collect();
    assert!(!plain.is_empty());
    plain.iter().for_each(|link| assert_eq!(redactor.redact(&format!("GET /{link}")), "GET /[redacted]"));
}

#[test]
fn every_issued_key_is_redacted_wherever_it_stands() {
    let permutation = Permutation::new(&install());
    for key in (1..200).map(|id| permutation.key(id)).filter(|key| key.is_fit_to_issue()) {
        let places = ["§", "GET /raw/§?x", "/§.rs", "paste_§-1", r#"{"§":"a\n§"}"#, "%2F§%20", r"\u002f§", "é§é"];
        assert_redacts(key.as_str(), &places);
        assert_redacts(key.as_str(), &["\x1b[1;32m§\x1b[0m", r"\u001b[m§", r"\x22§\x22", "%252F§"]);
    }
}

#[test]
fn credentials_are_redacted_by_their_form_or_their_name() {
    for token in ["spw_abc-DEF_1", "spl_abc", "zzGePL3fbLpVgWWp1pagwIGB", "zzGePLxfbLpVgWWpxpagwIGB"] {
        assert_redacts(token, &["§", "sent § twice", r#"{"x":"§"}"#]);
    }
    let named = [
        r#"{"password": "§", "n": 1}"#,
        r#"{"m":"{\"X-Api-Key\":\"§\"}"}"#,
        r#"{"Cookie": [§], "secret": {§}}"#,
        "login password=§ user=bob",
        "run --db-password § --fast",
        "<password>§</password>",
        r"first\tBearer §",
        "{'client_secret': '§'}",
        "?access_token=§&page=2",
        "Authorization: §\nAccept: */*",
        "sent Bearer § twice",
        "postgres://§@db/shop",
    ];
    assert_redacts("hunter2.hunter2", &named);
    assert_redacts("Ym9iOng", &["sent Basic § twice"]);
    assert_redacts("bob:p@s/s,", &["postgres://§@db/shop", "pwd=§ n=1"]);
    assert_redacts(r#""abc", "def""#, &[r#"{"token": [§]}"#]);
    assert_redacts(r#"a \"b\" c"#, &[r#"{"secret":"§"}"#]);
}

#[test]
fn addresses_are_redacted() {
    assert_redacts("203.0.113.7", &["§", "from §:443", "ip=§, §.", "/§/"]);
    for address in ["2001:db8::7", "2001:db8:0:1:2:3:4:5", "::1", "::ffff:203.0.113.7"] {
        assert_redacts(address, &["§", "[§]:443", r#"{"ip":"§"}"#]);
    }
}

#[test]
fn secrets_are_redacted_through_escapes() {
    for key in ["%31VW03%44d", r"1V\u005703Dd", r"\x31VW03Dd", "%2531VW03Dd", "1VW&#48;3D&#x64;"] {
        assert_redacts(key, &["§", "é /raw/§ %20"]);
    }
    assert_redacts("203%2E0%2E113%2E7", &["ip=§&n=1"]);
    assert_redacts("2001%3Adb8%3A%3A7", &["ip=§&n=1"]);
    let named = [
        "next=%2Flogin%3Fpassword%3D§%26n%3D1",
        "%7B%22token%22%3A%22§%22%7D",
        r#"{"pass\u0077ord": "§"}"#,
        r#"{"db": "postgres:\/\/§@db"}"#,
        "Bearer%20§",
        "a=Bearer+§",
        "d=%7B%22password%22%3A+%22§%22%7D",
        "d=mysql+--password+§",
        r#"{"m":"password:\t§"}"#,
        r#"{"m":"{\"password\":\n\"§\"}, Bearer\t§"}"#,
        "password&equals;§",
        "{&quot;secret&quot;:&quot;§&quot;}",
    ];
    assert_redacts("hunter2.hunter2", &named);
}

#[test]
fn base64_or_hexadecimal_text_that_holds_a_secret_is_redacted_whole() {
    for secret in ["1VW03Dd", "203.0.113.7", "pwd=a?~>b", "see /raw/%31VW03Dd", "pwd=пароль", "pwd:\tx1"] {
        let hex = hex::encode(secret);
        for encoded in [BASE64_STANDARD_NO_PAD.encode(secret), BASE64_URL_SAFE_NO_PAD.encode(secret), hex] {
            assert_redacts(&encoded, &["§", r#"{"state": "§=="}"#]);
            assert_redacts(&format!("/v/{encoded}"), &["GET § 200"]);
        }
    }
    let long = BASE64_STANDARD_NO_PAD.encode(format!("{:50}password=hunter2", ""));
    assert_redacts(&format!("{}\r\n{}", &long[..76], &long[76..]), &["a § b"]);
    assert_redacts(r"\nMTAuMS4yLjM", &[r#"{"m":"state:§="}"#]);
    assert_redacts("", &["aGVsbG8gd29ybGQ= 68656c6c6f20776f726c64 100%25 caf\\u00e9"]);
}

#[test]
fn ordinary_words_times_and_ids_stay() {
    let texts = [
        r#"{"user_id": 1234567, "message": "Timeout WARNING", "at": "2031-05-17T09:30:00.25+02:00"}"#,
        "IllegalArgumentException in Vec::add, version 1.2.3",
        "GET /search?q=visual+basic+tutorial+for+beginners, Visual Basic Tutorial",
        "GET /r?u=https%3A%2F%2Fexample.com&email=bob%40example.com",
        "9b2e4c1a-7d3f-4e8b-a6c5-0f1e2d3c4b5a",
    ];
    assert_redacts("", &texts);
}

#[test]
fn a_cut_leaves_no_part_of_a_word() {
    assert_eq!([truncate("from 203.0.113.77", 16), truncate("aé", 2), truncate("whole", 5)], ["from ", "", "whole"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_key_is_redacted_amid_any_text(before in r#"([:."\\%1aé ]|token=|://|\PC){0,20}"#, after: String) {
        let text = format!("{before} 1VW03Dd {after}");
        prop_assert!(!Redactor::new(&install(), 1).redact(&text).contains("1VW03Dd"));
    }
}
