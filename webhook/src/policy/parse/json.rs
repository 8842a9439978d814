//! Reads a JSON list one element at a time, so that a long policy is never held twice.
//!
//! jsonc-parser gives an element's tree, with positions and repeated keys. It cannot stream, and
//! no option makes it refuse a line break in a string. So serde_json walks the list and checks
//! each element's syntax and depth first.

use std::fmt;

pub use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};
use serde::Deserialize;
use serde::de::{Deserializer, Error as _, IgnoredAny, SeqAccess, Visitor};

const STRICT: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Hands each element of the top-level list to `take`, with the means to find its values' lines.
pub fn each_element(text: &str, take: impl FnMut(&Value, &mut Lines)) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_str(text);
    json.deserialize_any(Elements { text, take })?;
    json.end()
}

/// A value's type, for an error message.
pub fn kind(value: &Value) -> &'static str {
    match value {
        Value::NullKeyword(_) => "null",
        Value::BooleanLit(_) => "a boolean",
        Value::NumberLit(_) => "a number",
        Value::StringLit(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// Finds the lines of the current element's values, by counting from the last one that it found.
pub struct Lines<'t> {
    text: &'t [u8],
    element_start: usize,
    last_offset: usize,
    last_line: usize,
}

impl Lines<'_> {
    /// The line on which `value` starts, counted from 1.
    pub fn of(&mut self, value: &Value) -> usize {
        let offset = self.element_start + value.start();
        let between = &self.text[offset.min(self.last_offset)..offset.max(self.last_offset)];
        let breaks = between.iter().filter(|byte| **byte == b'\n').count();
        if offset < self.last_offset {
            self.last_line -= breaks;
        } else {
            self.last_line += breaks;
        }
        self.last_offset = offset;
        self.last_line
    }
}

/// Any value, with its syntax checked in full. `untagged` makes serde_json read it: a plain
/// `IgnoredAny` is skipped, with no limit on its depth.
#[derive(Deserialize)]
#[serde(untagged)]
enum Checked {
    Any(IgnoredAny),
}

struct Elements<'t, F> {
    text: &'t str,
    take: F,
}

impl<'de, F: FnMut(&Value, &mut Lines)> Visitor<'de> for Elements<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of rules")
    }

    /// Templates render an empty list as `null`.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let mut scanner = Scanner::new(self.text, &ScannerOptions::default());
        let mut lines =
            Lines { text: self.text.as_bytes(), element_start: 0, last_offset: 0, last_line: 1 };
        let bad = |error: ParseError| A::Error::custom(error.kind());
        while elements.next_element::<Checked>()?.is_some() {
            lines.element_start = skip_element(&mut scanner).map_err(bad)?;
            let element = &self.text[lines.element_start..scanner.token_end()];
            let parsed = parse_to_ast(element, &CollectOptions::default(), &STRICT).map_err(bad)?;
            let value = parsed.value.ok_or_else(|| A::Error::custom("expected value"))?;
            (self.take)(&value, &mut lines);
        }
        Ok(())
    }
}

/// Moves past a `[` or `,` and the element after it. Returns the offset after the `[` or `,`.
fn skip_element(scanner: &mut Scanner) -> Result<usize, ParseError> {
    scanner.scan()?;
    let (start, mut depth) = (scanner.token_end(), 0);
    while let Some(token) = scanner.scan()? {
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    Ok(start)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    #[test]
    fn nothing_but_json_is_read() {
        for element in [
            "{} // note",
            "{a: 1}",
            "[1,]",
            "[1 2]",
            "'a'",
            "0x1",
            "+1",
            ".5",
            "NaN",
            r#""\x41""#,
            "\"a\nb\"",
            "\u{A0}1",
        ] {
            assert!(each_element(&format!("[{element}\n]"), |_, _| {}).is_err(), "{element}");
        }
    }

    #[test]
    fn the_depth_is_limited_to_127() {
        let is_read =
            |depth| each_element(&("[".repeat(depth) + &"]".repeat(depth)), |_, _| {}).is_ok();
        assert_eq!([127, 128, 100_000].map(is_read), [true, false, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_list_is_read_exactly_if_it_is_json(
            pieces in vec(select(&["[", "]", "{", "}", ",", ",", "\"é]\":", "\"", "\\", "1", "null", "\n"][..]), 0..6),
        ) {
            let text = format!("[{}]", pieces.concat());
            let mut count = 0;
            let read = each_element(&text, |_, _| count += 1).ok().map(|()| count);
            let expected = serde_json::from_str::<Vec<serde_json::Value>>(&text).ok();
            prop_assert_eq!(read, expected.map(|list| list.len()));
        }

        #[test]
        fn each_value_has_its_line_in_any_order(gaps in vec(vec(0..3_usize, 1..4), 1..4)) {
            // Each number is the line that it stands on.
            let mut line = 1;
            let mut number = |gap: &usize| {
                line += gap;
                format!("{}{line}", "\n".repeat(*gap))
            };
            let lists: Vec<String> = gaps
                .iter()
                .map(|gaps| gaps.iter().map(&mut number).collect::<Vec<_>>().join(","))
                .collect();
            let read = each_element(&format!("[[{}]]", lists.join("],[")), |list, lines| {
                let numbers = &list.as_array().unwrap().elements;
                for number in numbers.iter().chain(numbers.iter().rev()) {
                    let line = lines.of(number).to_string();
                    assert_eq!(number.as_number_lit().unwrap().value, line);
                }
            });
            prop_assert!(read.is_ok());
        }
    }
}
