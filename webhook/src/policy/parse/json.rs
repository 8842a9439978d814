//! JSON values that know their line, read one list element at a time.

use std::cell::Cell;
use std::{fmt, io};

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

#[derive(Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Null,
    Bool,
    Number,
    Text(String),
    List(Vec<Node>),
    /// In the order of the text, repeated keys included.
    Object(Vec<(String, Node)>),
}

impl Value {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }
}

/// Hands each element of the top-level list to `take`, so that a long policy is never held twice.
pub fn each_element(text: &str, take: impl FnMut(Node)) -> serde_json::Result<()> {
    let line = Cell::new(1);
    let mut json = serde_json::Deserializer::from_reader(LineCounter {
        rest: text.as_bytes(),
        after_newline: false,
        line: &line,
    });
    json.deserialize_any(Elements(Located(&line), take))?;
    json.end()
}

/// Gives the parser a byte at a time, and keeps `line` at the line of the last one.
struct LineCounter<'a> {
    rest: &'a [u8],
    after_newline: bool,
    line: &'a Cell<usize>,
}

impl io::Read for LineCounter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some((&byte, rest))) = (buffer.first_mut(), self.rest.split_first())
        else {
            return Ok(0);
        };
        self.line
            .update(|line| line + usize::from(self.after_newline));
        (*slot, self.rest, self.after_newline) = (byte, rest, byte == b'\n');
        Ok(1)
    }
}

struct Elements<'a, F>(Located<'a>, F);

impl<'de, F: FnMut(Node)> Visitor<'de> for Elements<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of rules")
    }

    /// Templates render an empty list as `null`.
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(node) = elements.next_element_seed(self.0)? {
            (self.1)(node);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Located<'a>(&'a Cell<usize>);

impl Located<'_> {
    fn here<E>(self, value: Value) -> Result<Node, E> {
        let line = self.0.get();
        Ok(Node { line, value })
    }
}

impl<'de> DeserializeSeed<'de> for Located<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Located<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.here(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Node, E> {
        self.here(Value::Bool)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Node, E> {
        self.here(Value::Number)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Node, E> {
        self.here(Value::Number)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Node, E> {
        self.here(Value::Number)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        self.here(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut list = Vec::new();
        while let Some(node) = elements.next_element_seed(self)? {
            list.push(node);
        }
        let value = Value::List(list);
        Ok(Node { line, value })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let line = self.0.get();
        let mut object = Vec::new();
        while let Some(key) = entries.next_key()? {
            object.push((key, entries.next_value_seed(self)?));
        }
        let value = Value::Object(object);
        Ok(Node { line, value })
    }
}
