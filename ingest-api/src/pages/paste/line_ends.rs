//! A text box turns every line end into LF. This gives an edited text its own back.

use std::time::{Duration, Instant};

use bytes::Bytes;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// Past this, more lines count as new.
const COMPARE_FOR: Duration = Duration::from_millis(50);

/// A line that was left alone keeps its end, be that LF, CRLF or CR. Any other gets the end that most lines have.
pub fn restore(old: &Bytes, typed: &Bytes) -> Bytes {
    let (old_text, typed_text) = (String::from_utf8_lossy(old), String::from_utf8_lossy(typed));
    if !old_text.contains('\r') {
        return typed.clone();
    }
    let (old_lines, old_ends) = split(&old_text);
    let (new_lines, mut new_ends) = split(&typed_text);
    let usual = if old_ends.iter().filter(|&&end| end == "\r\n").count() * 2 > old_ends.len() { "\r\n" } else { "\n" };
    new_ends.fill(usual);
    for change in
        capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(Instant::now() + COMPARE_FOR))
    {
        if let DiffOp::Equal { old_index, new_index, len } = change {
            let ends = new_ends.iter_mut().skip(new_index).zip(old_ends.iter().skip(old_index));
            ends.take(len).for_each(|(new, old)| *new = old);
        }
    }
    new_lines.into_iter().zip(new_ends.into_iter().chain([""])).flat_map(<[_; 2]>::from).collect::<String>().into()
}

/// The lines, and the ends of all but the last.
fn split(mut text: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut lines, mut ends) = (Vec::new(), Vec::new());
    while let Some(at) = text.find(['\r', '\n']) {
        let (line, rest) = text.split_at(at);
        let (end, rest) = rest.split_at(if rest.starts_with("\r\n") { 2 } else { 1 });
        lines.push(line);
        ends.push(end);
        text = rest;
    }
    lines.push(text);
    (lines, ends)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_that_were_edited_change() {
        for (old, typed, expected) in [
            ("a\r\nb\nc\rd", "a\nb\nc\nd", "a\r\nb\nc\rd"),
            ("1%\r2%\nSECRET\n", "1%\n2%\ngone\n", "1%\r2%\ngone\n"),
            ("a\r\nb\r\nc", "new\na\nc\nend\n", "new\r\na\r\nc\r\nend\r\n"),
        ] {
            assert_eq!(restore(&old.into(), &typed.into()), expected);
        }
    }
}
