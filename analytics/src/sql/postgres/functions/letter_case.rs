//! Upper and lower case, mapped one character to one. DataFusion's functions turn ß into SS.

use arrow::datatypes::DataType;

use crate::sql::postgres::kernel::unary;
use crate::sql::postgres::typed::Typed;

pub fn upper(text: Typed) -> Typed {
    unary("upper", text, DataType::Utf8, |text: &str| {
        Ok(if text.is_ascii() { text.to_ascii_uppercase() } else { text.chars().map(capital).collect() })
    })
}

pub fn lower(text: Typed) -> Typed {
    unary("lower", text, DataType::Utf8, |text: &str| {
        Ok(if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(small).collect() })
    })
}

pub fn initcap(text: Typed) -> Typed {
    unary("initcap", text, DataType::Utf8, |text: &str| {
        let before = [' '].into_iter().chain(text.chars());
        let change =
            |(letter, before): (char, char)| if before.is_alphanumeric() { small(letter) } else { capital(letter) };
        Ok(text.chars().zip(before).map(change).collect::<String>())
    })
}

fn capital(letter: char) -> char {
    let mut capitals = letter.to_uppercase();
    capitals.next().filter(|_| capitals.len() == 0).unwrap_or(letter)
}

fn small(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}
