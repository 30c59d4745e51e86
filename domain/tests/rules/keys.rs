use aes::Aes256;
use base64::alphabet::URL_SAFE;
use fpe::ff1::{FF1, FlexibleNumeralString};
use proptest::prelude::*;
use spillway_domain::install::Install;
use spillway_domain::paste::{KEY_SPACE, LinkCipher, LinkKey, PasteKey, Permutation, TokenRights};

fn install() -> Install {
    serde_json::from_value(serde_json::json!({"id": "test", "secret": vec![7; 32]})).unwrap()
}

fn key(text: &str) -> PasteKey {
    text.parse().unwrap()
}

fn link(text: &str) -> LinkKey {
    text.parse().unwrap()
}

/// Were these to change, new pastes could take the keys of stored ones.
#[test]
fn the_permutation_and_the_delete_token_never_change() {
    let permutation = Permutation::new(&install());
    assert_eq!([1, 2, KEY_SPACE - 1].map(|id| permutation.key(id).to_string()), ["1VW03Dd", "iZje56y", "gurjOYL"]);
    assert_eq!(link("abcdefg").token(&install(), TokenRights::Delete), "zzGePL3fbLpVgWWp1pagwIGB");
}

#[test]
fn a_long_key_leads_to_its_paste_and_no_near_miss_leads_anywhere() {
    let (permutation, cipher) = (Permutation::new(&install()), LinkCipher::new(&install()));
    assert_eq!(cipher.lengthen(permutation.key(1)).as_str(), "HkGAUOvYBdcBsSji2ARViQ");
    for key in (1..200).map(|id| permutation.key(id)) {
        let link = cipher.lengthen(key);
        let text = link.as_str();
        assert_eq!((text.len(), cipher.resolve(text.parse().unwrap())), (22, Some(key)));
        assert!(text.starts_with(char::is_alphanumeric) && text.ends_with(char::is_alphanumeric), "{text}");
        assert_eq!(LinkCipher::new(&Install::random()).resolve(link), None);
        for place in 0..text.len() {
            let other = if &text[place..=place] == "B" { "C" } else { "B" };
            let near = [&text[..place], other, &text[place + 1..]].concat();
            assert_eq!(cipher.resolve(near.parse().unwrap()), None, "{near}");
        }
    }
}

#[test]
fn another_install_has_other_keys_and_tokens() {
    let (ours, theirs) = (install(), Install::random());
    assert_ne!(Permutation::new(&ours).key(1), Permutation::new(&theirs).key(1));
    for rights in [TokenRights::Delete, TokenRights::EditAndDelete] {
        assert_eq!(link("abcdefg").rights_of(&ours, &link("abcdefg").token(&ours, rights)), Some(rights));
        assert_eq!(link("abcdefg").rights_of(&ours, &link("abcdefg").token(&theirs, rights)), None);
        assert_eq!(link("abcdefg").rights_of(&ours, &link("abcdefh").token(&ours, rights)), None);
    }
}

#[test]
fn keys_that_spell_a_route_or_have_an_outer_dash_are_not_issued() {
    for unfit in ["healthz", "metrics", "-bcdefg", "abcdef_"] {
        assert!(!key(unfit).is_fit_to_issue(), "{unfit}");
    }
    assert!(key("a-c_efg").is_fit_to_issue());
}

#[test]
fn only_seven_characters_of_the_alphabet_are_a_key() {
    for text in ["", "abcdef", "abcdefgh", "abc/efg", "abcdeé"] {
        assert!(text.parse::<PasteKey>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_key_is_what_the_library_makes_of_its_serial_numbers_digits(id in 0..KEY_SPACE) {
        let cipher = FF1::<Aes256>::new(&install().derive_key("spillway paste key v1"), 64).unwrap();
        let digits: Vec<u16> = (0..7).rev().map(|place| (id / 64_i64.pow(place) % 64) as u16).collect();
        let mixed = Vec::from(cipher.encrypt(&[], &FlexibleNumeralString::from(digits)).unwrap());
        let expected: String = mixed.iter().filter_map(|&digit| URL_SAFE.as_str().chars().nth(digit.into())).collect();
        prop_assert_eq!(Permutation::new(&install()).key(id), key(&expected));
    }

    #[test]
    fn a_key_leads_back_to_its_serial_number_so_no_two_share_one(id in 0..KEY_SPACE) {
        let permutation = Permutation::new(&install());
        prop_assert_eq!(permutation.id(key(permutation.key(id).as_str())), id);
    }
}
