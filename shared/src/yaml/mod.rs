//! YAML, and so JSON, as a tree that knows its lines and can be changed and written back.
//!
//! It never decides a scalar's type: `password: 0123` reads as that text, and what was written bare
//! is written bare again. Aliases and merges are expanded. Errors never quote the input.

mod emit;
mod parse;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};
use std::{fmt, mem};

pub use parse::parse;

/// What is wrong, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub problem: String,
}

/// A file that is to be written back, with its comments.
#[derive(Clone, PartialEq, Hash)]
pub struct Document {
    pub root: Node,
    /// The comments after the last value.
    footer: Vec<String>,
    json: bool,
}

/// A value. Its fields are small or boxed, since a large file has millions.
#[derive(Clone, PartialEq, Hash)]
pub struct Node {
    value: Value,
    style: Style,
    line: Line,
    comments: Option<Box<Comments>>,
}

#[derive(Clone, PartialEq, Hash)]
pub struct Key {
    name: Box<str>,
    style: Style,
    line: Line,
}

#[derive(Clone, PartialEq, Hash)]
enum Value {
    Scalar(Box<str>),
    List(Vec<Node>),
    Map(Box<[(Key, Node)]>),
}

/// How a scalar is written.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Style {
    /// As a string to every reader.
    Text,
    /// Unquoted, and perhaps a number, a boolean, a date or null.
    Bare,
    /// With the one of [`TAGS`] that has this index.
    Tagged(u8),
}

/// YAML's own tags for scalars other than strings.
const TAGS: [&str; 6] = ["null", "bool", "int", "float", "binary", "timestamp"];

#[derive(Clone, Default, PartialEq, Hash)]
struct Comments {
    above: Vec<String>,
    beside: Option<String>,
}

/// No part of a value: one that is set again to the same has not changed.
#[derive(Clone, Copy, Default)]
struct Line(u32);

impl PartialEq for Line {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Line {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Whether a reader of any YAML version might take `text`, unquoted, for more than a string.
fn is_ambiguous(text: &str) -> bool {
    const WORDS: [&str; 13] =
        ["", "~", "null", "y", "n", "yes", "no", "on", "off", "true", "false", "<<", "="];
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
        || unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == '_')
}

impl Key {
    fn new(name: &str) -> Self {
        Self { name: name.into(), style: Style::Text, line: Line::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn line(&self) -> usize {
        self.line.0 as usize
    }
}

/// Reading.
impl Node {
    /// Where it is written, which for an alias is at its anchor.
    pub fn line(&self) -> usize {
        self.line.0 as usize
    }

    /// An error at this node's line.
    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error { line: self.line(), problem: problem.into() }
    }

    /// Whether it is nothing, `~` or `null`, unquoted.
    pub fn is_null(&self) -> bool {
        matches!((&self.value, self.style), (Value::Scalar(text), Style::Bare)
            if matches!(&**text, "~" | "null" | "Null" | "NULL"))
    }

    /// A scalar as it was typed, unless it is null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> &[Node] {
        self.as_list().unwrap_or_default()
    }

    /// The entries in the order written.
    pub fn as_map(&self) -> Option<&[(Key, Node)]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The value of `key` in a map. The last of a repeated key wins.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let (_, value) = self.as_map()?.iter().rfind(|(it, _)| it.name() == key)?;
        Some(value)
    }

    /// The same, unless it is null.
    pub fn given(&self, key: &str) -> Option<&Node> {
        self.get(key).filter(|value| !value.is_null())
    }

    /// The text of `key` in a map, unless it is empty.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.get(key)?.text().filter(|text| !text.is_empty())
    }

    fn children(&self) -> impl Iterator<Item = &Node> {
        let entries = self.as_map().unwrap_or_default();
        (self.items().iter()).chain(entries.iter().map(|(_, value)| value))
    }

    fn above(&self) -> &[String] {
        self.comments.as_ref().map_or(&[], |it| &it.above)
    }

    fn beside(&self) -> Option<&str> {
        self.comments.as_ref()?.beside.as_deref()
    }
}

/// Building and changing.
impl Node {
    fn new(value: Value, style: Style) -> Self {
        Self { value, style, line: Line(1), comments: None }
    }

    fn bare(text: &str) -> Self {
        Self::new(Value::Scalar(text.into()), Style::Bare)
    }

    pub fn list(items: impl IntoIterator<Item = Node>) -> Self {
        Self::new(Value::List(items.into_iter().collect()), Style::Text)
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Node)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (Key::new(key), value));
        Self::new(Value::Map(entries.collect()), Style::Text)
    }

    /// The value of `key`, added as null if it is missing. A node that is no map becomes one.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        let mut entries = match mem::replace(&mut self.value, Value::List(Vec::new())) {
            Value::Map(entries) => entries.into_vec(),
            _ => Vec::new(),
        };
        let index = entries.iter().rposition(|(it, _)| it.name() == key).unwrap_or_else(|| {
            entries.push((Key::new(key), Self::bare("null")));
            entries.len() - 1
        });
        (self.value, self.style) = (Value::Map(entries.into()), Style::Text);
        let Value::Map(entries) = &mut self.value else { unreachable!("it was just made a map") };
        &mut entries[index].1
    }

    /// Gives `key` a new value, in its old place and with its old comments.
    pub fn set(&mut self, key: &str, value: impl Into<Node>) {
        let (old, new) = (self.entry(key), value.into());
        (old.value, old.style) = (new.value, new.style);
    }

    pub fn remove(&mut self, key: &str) {
        if let Value::Map(entries) = &mut self.value {
            let all = mem::take(entries).into_iter();
            *entries = all.filter(|(it, _)| it.name() != key).collect();
        }
    }

    /// The items of a list, to change. A node that is no list becomes an empty one.
    pub fn items_mut(&mut self) -> &mut Vec<Node> {
        if self.as_list().is_none() {
            (self.value, self.style) = (Value::List(Vec::new()), Style::Text);
        }
        let Value::List(items) = &mut self.value else { unreachable!("it was just made a list") };
        items
    }
}

/// It may hold secrets, so this shows only the line.
impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node at line {}", self.line())
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::new(Value::Scalar(text.into()), Style::Text)
    }
}

impl From<bool> for Node {
    fn from(value: bool) -> Self {
        Self::bare(&value.to_string())
    }
}

impl From<Node> for Document {
    fn from(root: Node) -> Self {
        Self { root, footer: Vec::new(), json: false }
    }
}
