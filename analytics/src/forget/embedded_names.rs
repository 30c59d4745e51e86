//! Names that a flow has put into a longer text or a list. The list of requests has only hashes, so each run of words
//! is looked up in it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray};

/// A UUID counts as five words.
const MAX_WORDS_IN_A_NAME: usize = 8;

/// The column with its names replaced, if it has any. `pseudonym` is given a row and what may be a name in it.
pub(super) fn mask_column<'a>(
    column: &ArrayRef,
    pseudonym: &dyn Fn(usize, &str) -> Option<&'a str>,
) -> Option<ArrayRef> {
    if let Some(lists) = column.as_list_opt::<i32>() {
        let (field, offsets, values, nulls) = lists.clone().into_parts();
        // A sliced list array still holds the values of the rows outside the slice.
        let row_of = |item: usize| {
            offsets.partition_point(|&end| end as usize <= item).checked_sub(1).filter(|&row| row < lists.len())
        };
        let values = mask_column(&values, &|item, name| pseudonym(row_of(item)?, name))?;
        return Some(Arc::new(ListArray::new(field, offsets, values, nulls)));
    }
    let texts = column.as_string_opt::<i32>()?;
    let masked = texts.iter().enumerate().map(|(row, text)| mask_text(text?, |name| pseudonym(row, name)));
    let masked: Vec<Option<String>> = masked.collect();
    let merged = masked.iter().zip(texts).map(|(new, old)| new.as_deref().or(old));
    masked.iter().any(Option::is_some).then(|| Arc::new(merged.collect::<StringArray>()) as ArrayRef)
}

fn mask_text<'a>(text: &str, pseudonym: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    // Where a word, or a sign between words, starts or ends.
    let signs =
        text.char_indices().filter(|(_, it)| !it.is_alphanumeric()).flat_map(|(at, it)| [at, at + it.len_utf8()]);
    let mut edges: Vec<usize> = [0].into_iter().chain(signs).chain([text.len()]).collect();
    edges.dedup();
    let (mut masked, mut copied) = (String::new(), 0);
    for (place, &start) in edges.iter().enumerate() {
        let mut longest_first = edges[place + 1..].iter().take(2 * MAX_WORDS_IN_A_NAME).rev();
        if start >= copied
            && let Some((end, new)) = longest_first.find_map(|&end| Some((end, pseudonym(&text[start..end])?)))
        {
            masked.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    (copied > 0).then(|| masked + &text[copied..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_longest_run_of_whole_words_that_is_a_name_is_replaced() {
        let pseudonym =
            |name: &str| [("ada", "X"), ("ada-king", "Y")].into_iter().find(|it| it.0 == name).map(|it| it.1);
        assert_eq!(mask_text("é/ada-king, ada!", pseudonym).as_deref(), Some("é/Y, X!"));
        assert_eq!(mask_text("canada adam", pseudonym), None);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn text_that_names_nobody_is_left_alone(text: String) {
            prop_assert_eq!(mask_text(&text, |_| None), None);
        }
    }
}
