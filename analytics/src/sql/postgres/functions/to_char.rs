//! `to_char`, `to_date` and `to_timestamp` with PostgreSQL's patterns, such as `YYYY-MM`. DataFusion's know only
//! those of `strftime`, and copy any other to the result.

use std::fmt::Write;

use arrow::datatypes::DataType;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDateTime};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};

use crate::delta::utc_timestamp;
use crate::sql::postgres::cast::{Cast, timestamp};
use crate::sql::postgres::kernel::binary;
use crate::sql::postgres::typed::{Kind, Typed};
use crate::sql::postgres::values::calendar::{civil, micros};

/// Each field and its `strftime` form, listed before its own prefixes. A field with no form is computed or refused.
#[rustfmt::skip]
const FIELDS: [(&str, &str); 46] = [
    ("HH24", "%H"), ("HH12", "%I"), ("HH", "%I"), ("MI", "%M"), ("SSSS", ""), ("SS", "%S"), ("MS", "%3f"), ("US", "%6f"),
    ("AM", "%p"), ("PM", "%p"), ("A.M.", ""), ("P.M.", ""), ("Y,YYY", ""), ("YYYY", "%Y"), ("YYY", ""), ("YY", "%y"),
    ("Y", ""), ("IYYY", "%G"), ("IDDD", ""), ("ID", "%u"), ("IW", "%V"), ("I", ""), ("MONTH", "%B"), ("MON", "%b"),
    ("MM", "%m"), ("DAY", "%A"), ("DY", "%a"), ("DDD", "%j"), ("DD", "%d"), ("D", ""), ("WW", ""), ("W", ""), ("Q", ""),
    ("TZ", ""), ("OF", ""), ("BC", ""), ("AD", ""), ("B.C.", ""), ("A.D.", ""), ("CC", ""), ("J", ""), ("RM", ""),
    ("FF", ""), ("FX", ""), ("TM", ""), ("TH", ""),
];

enum Piece<'a> {
    Text(&'a str),
    Field { name: &'static str, form: &'static str, written: &'a str, is_padded: bool },
}

pub fn to_char(time: Typed, pattern: Typed) -> Result<Typed> {
    if !time.kind().is_datetime() {
        return plan_err!("to_char takes a date or a timestamp: for anything else, use round, extract and CAST");
    }
    let time = timestamp(time)?;
    let zone = if time.kind() == Kind::Timestamptz { "UTC" } else { "" };
    Ok(binary("to_char", [time, pattern.text()?], DataType::Utf8, move |&time: &i64, pattern: &str| {
        let (time, mut text) = (civil(time)?, String::new());
        if time.year() < 1 {
            return exec_err!("to_char cannot write a time before the year 1");
        }
        if is_strftime(pattern) {
            return match write!(text, "{}", time.and_utc().format(pattern)) {
                Ok(()) => Ok(Some(text)),
                Err(_) => exec_err!("'{pattern}' is not a pattern: write it like 'YYYY-MM-DD HH24:MI'"),
            };
        }
        for piece in pieces(pattern) {
            text += &write_piece(piece, time, zone)?;
        }
        Ok((!pattern.is_empty()).then_some(text))
    }))
}

/// A field that the pattern lacks takes its lowest value.
pub fn from_char(text: Typed, pattern: Typed) -> Result<Typed> {
    Ok(binary("to_timestamp", [text.text()?, pattern.text()?], utc_timestamp(), |text: &str, pattern: &str| {
        let form = pieces(pattern).map(|piece| match piece {
            Piece::Text(text) => Ok(text.replace('%', "%%")),
            // PostgreSQL reads `MS` and `US` as a fraction, and `YY` by another century's rule.
            Piece::Field { form: "" | "%y" | "%G" | "%V" | "%u", written, .. } => Err(unknown_field(written)),
            Piece::Field { form, .. } => Ok(form.to_owned()),
        });
        let form = form.collect::<Result<String>>()?;
        let read = || {
            let mut parsed = Parsed::new();
            chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(&form)).ok()?;
            let (year, nanos) = (parsed.year()?, parsed.nanosecond().unwrap_or(0));
            let date = match parsed.ordinal() {
                Some(day) => chrono::NaiveDate::from_yo_opt(year, day),
                None => chrono::NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), parsed.day().unwrap_or(1)),
            };
            let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
            date?.and_hms_nano_opt(hour, parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0), nanos)
        };
        read().map(micros).ok_or_else(|| exec_datafusion_err!("'{text}' does not fit the pattern '{pattern}'"))
    }))
}

/// In PostgreSQL such a pattern makes nonsense, so it can only be meant as `strftime`'s.
pub fn is_strftime(pattern: &str) -> bool {
    pattern.split('%').skip(1).any(|rest| rest.starts_with(|it: char| it.is_ascii_alphabetic() || "+-.:".contains(it)))
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (text, after) = quoted.split_once('"').unwrap_or((quoted, ""));
            rest = after;
            return Some(Piece::Text(text));
        }
        let unpadded = rest.strip_prefix("FM").or(rest.strip_prefix("fm"));
        rest = unpadded.unwrap_or(rest);
        let field = FIELDS.iter().find(|(name, _)| rest.get(..name.len()).is_some_and(|start| spells(start, name)));
        let (written, after) = rest.split_at(field.map_or(rest.chars().next()?.len_utf8(), |(name, _)| name.len()));
        rest = after;
        Some(match field {
            Some(&(name, form)) => Piece::Field { name, form, written, is_padded: unpadded.is_none() },
            None => Piece::Text(written),
        })
    })
}

/// A field is in capitals or in small letters. One that is a name may also begin with a capital.
fn spells(written: &str, name: &str) -> bool {
    written == name
        || written == name.to_ascii_lowercase()
        || (["Month", "Mon", "Day", "Dy"].contains(&written) && written.eq_ignore_ascii_case(name))
}

fn write_piece(piece: Piece<'_>, time: NaiveDateTime, zone: &str) -> Result<String> {
    let (name, form, written, is_padded) = match piece {
        Piece::Text("\\") => return Err(unknown_field("\\")),
        Piece::Text(text) => return Ok(text.into()),
        Piece::Field { name, form, written, is_padded } => (name, form, written, is_padded),
    };
    let text = match name {
        "D" => time.weekday().number_from_sunday().to_string(),
        "WW" => format!("{:02}", time.ordinal0() / 7 + 1),
        "W" => (time.day0() / 7 + 1).to_string(),
        "Q" => time.quarter().to_string(),
        "TZ" => zone.into(),
        "YYYY" => format!("{:04}", time.year()),
        "IYYY" => format!("{:04}", time.iso_week().year()),
        _ if form.is_empty() => return Err(unknown_field(written)),
        _ => time.format(form).to_string(),
    };
    let text = match name {
        "MONTH" | "DAY" if is_padded => format!("{text:9}"),
        "MS" | "US" => text,
        _ if !is_padded && let Ok(number) = text.parse::<u32>() => number.to_string(),
        _ => text,
    };
    Ok(match written {
        _ if written == name => text.to_uppercase(),
        _ if written.starts_with(char::is_uppercase) => text,
        _ => text.to_lowercase(),
    })
}

fn unknown_field(written: &str) -> datafusion::common::DataFusionError {
    exec_datafusion_err!(
        "the pattern's `{written}` is not supported here: use YYYY, MM, DD, HH24, MI, SS, Mon or Dy, and put other \
         letters in double quotes"
    )
}
