//! From text to the tree, as Python or as kubectl reads it.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use granit_parser::{ErrorKind, Event, Parser, Placement, ScalarStyle, ScanError, Tag};

use super::{Document, Error, Key, Line, Node, Style, TAGS, Value, is_ambiguous};

const MAX_DEPTH: usize = 64;
/// For the copies that anchors and aliases make.
const MAX_COPIED_BYTES: usize = 64 << 20;

type Entries = Vec<(Key, Node)>;

/// The one document in `text`, as Python reads it. With none, the result is null.
///
/// A map keeps its repeated keys, and its own keys beat merged ones. An unknown tag is an error.
pub fn parse(text: &str) -> Result<Node, Error> {
    let built = Builder::default().read(text)?;
    Ok(built.root.unwrap_or_else(|| Node::bare("null")))
}

impl Document {
    /// The one document in `text`, as kubectl reads it. With none, the result is an empty map.
    ///
    /// The last of two equal keys replaces the first, also if it is merged. An unknown tag is
    /// ignored.
    pub fn parse(text: &str) -> Result<Self, Error> {
        // A line break in YAML 1.1, though not to this parser.
        let yaml = text.contains('\u{85}').then(|| text.replace('\u{85}', "\n"));
        let builder = Builder { is_kubectl: true, ..Builder::default() };
        let built = builder.read(yaml.as_deref().unwrap_or(text))?;
        Ok(Self {
            root: built.root.filter(|root| !root.is_null()).unwrap_or_else(|| Node::map([])),
            footer: built.comments,
            json: text.trim_start().starts_with('{')
                && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
        })
    }
}

#[derive(Default)]
struct Builder {
    is_kubectl: bool,
    open: Vec<Open>,
    root: Option<Node>,
    anchors: HashMap<usize, Node>,
    /// Comments that wait for the value below them.
    comments: Vec<String>,
    copied_bytes: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    /// For a map, its keys and values in turn.
    children: Vec<Node>,
}

impl Builder {
    fn read(mut self, text: &str) -> Result<Self, Error> {
        for next in Parser::new_from_str(text) {
            let (event, span) = next.map_err(syntax_error)?;
            self.step(event, span.start.line())?;
        }
        Ok(self)
    }

    fn step(&mut self, event: Event<'_>, line: usize) -> Result<(), Error> {
        let fault = |problem: &str| Error { line, problem: problem.to_owned() };
        let here = |node| Node { line: Line(line as u32), ..node };
        match event {
            Event::Comment { value, placement, .. } if self.is_kubectl => {
                self.comment(value.into_owned(), placement)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let node = here(self.scalar(&value, style, tag.as_deref()).map_err(fault)?);
                self.remember(anchor_id, &node, line)?;
                self.add_leaf(node)?;
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).cloned();
                let node =
                    node.ok_or_else(|| fault("an alias refers to a value that contains it"))?;
                self.charge(&node, line)?;
                self.add_leaf(node)?;
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                self.start(here(Node::list([])), anchor_id, tag.as_deref())?
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                self.start(here(Node::map([])), anchor_id, tag.as_deref())?
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(line)?,
            _ => {}
        }
        Ok(())
    }

    fn scalar(
        &self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Node, &'static str> {
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        let is_absent = matches!(style, ScalarStyle::Plain { implicit: true, .. });
        let text = if is_absent { "" } else { text };
        let Some(tag) = tag else {
            return Ok(match text {
                "" if is_plain => Node::bare("null"),
                _ if is_plain && is_ambiguous(text) && !text.contains('\n') => Node::bare(text),
                _ => text.into(),
            });
        };
        let name = own_name(tag);
        let index = TAGS.iter().position(|known| *known == name);
        match (&*name, index) {
            // yq writes this tag.
            ("merge", _) if text == "<<" => Ok(Node::bare(text)),
            (_, Some(index)) if self.is_kubectl => {
                Ok(Node { style: Style::Tagged(index as u8), ..text.into() })
            }
            _ if self.is_kubectl => Ok(text.into()),
            ("null", _) => Ok(Node::bare("null")),
            ("binary", _) => {
                let bytes = STANDARD.decode(text.replace(char::is_whitespace, "")).ok();
                let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                Ok(text.ok_or("a `!!binary` value must be text in base64")?.as_str().into())
            }
            ("str" | "!", _) | (_, Some(_)) => Ok(text.into()),
            _ => Err(UNKNOWN_TAG),
        }
    }

    fn comment(&mut self, text: String, placement: Placement) {
        let ends_in_value =
            |open: &&mut Open| open.is_list() || open.children.len().is_multiple_of(2);
        let open = self.open.last_mut().filter(ends_in_value);
        match open.and_then(|open| open.children.last_mut()) {
            Some(node) if placement == Placement::Right && node.beside().is_none() => {
                node.comments.get_or_insert_default().beside = Some(text);
            }
            _ => self.comments.push(text),
        }
    }

    fn start(&mut self, mut node: Node, anchor: usize, tag: Option<&Tag>) -> Result<(), Error> {
        if self.open.len() >= MAX_DEPTH {
            return Err(node.error(too_deep()));
        }
        if !self.is_kubectl
            && tag.is_some_and(|tag| !matches!(&*own_name(tag), "seq" | "map" | "!"))
        {
            return Err(node.error(UNKNOWN_TAG));
        }
        if self.open.last().is_some_and(Open::is_list) {
            node.put_above(take(&mut self.comments));
        }
        self.open.push(Open { node, anchor, children: Vec::new() });
        Ok(())
    }

    fn end(&mut self, line: usize) -> Result<(), Error> {
        let Some(Open { mut node, anchor, mut children }) = self.open.pop() else {
            return Ok(());
        };
        node.value = if node.as_list().is_some() {
            children.shrink_to_fit();
            Value::List(children)
        } else {
            let entries = self.paired(children)?;
            let entries = match self.is_kubectl {
                true => merged_as_in_kubectl(entries, &mut self.comments)?,
                false => merged_as_in_python(entries)?,
            };
            Value::Map(entries.into())
        };
        self.remember(anchor, &node, line)?;
        self.add(node)
    }

    fn paired(&self, children: Vec<Node>) -> Result<Entries, Error> {
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut children = children.into_iter();
        while let Some((key, mut value)) = children.next().zip(children.next()) {
            let may_be_key = self.is_kubectl || !key.is_null();
            match key.value {
                Value::Scalar(name) if may_be_key => {
                    value.put_above(key.comments.map(|it| it.above).unwrap_or_default());
                    entries.push((Key { name, style: key.style, line: key.line }, value));
                }
                _ => {
                    return Err(key.error("a key must be text; quote a value that starts with `{`"));
                }
            }
        }
        Ok(entries)
    }

    fn remember(&mut self, anchor: usize, node: &Node, line: usize) -> Result<(), Error> {
        if anchor != 0 {
            self.charge(node, line)?;
            let mut copy = node.clone();
            copy.drop_comments();
            self.anchors.insert(anchor, copy);
        }
        Ok(())
    }

    /// Accounts for one more copy of `node`, at the current depth.
    fn charge(&mut self, node: &Node, line: usize) -> Result<(), Error> {
        self.copied_bytes += node.weight();
        let problem = if self.copied_bytes > MAX_COPIED_BYTES {
            format!("aliases expand to more than the limit of {} MiB", MAX_COPIED_BYTES >> 20)
        } else if self.open.len() + node.depth() > MAX_DEPTH {
            too_deep()
        } else {
            return Ok(());
        };
        Err(Error { line, problem })
    }

    fn add_leaf(&mut self, mut node: Node) -> Result<(), Error> {
        if !self.open.is_empty() {
            node.put_above(take(&mut self.comments));
        }
        self.add(node)
    }

    fn add(&mut self, node: Node) -> Result<(), Error> {
        // kubectl reads only the first document, even if that is empty.
        let counts = |root: &Node| self.is_kubectl || !root.is_null();
        if let Some(parent) = self.open.last_mut() {
            parent.children.push(node);
        } else if !self.root.as_ref().is_some_and(counts) {
            self.root = Some(node);
        } else if !node.is_null() {
            return Err(node.error("a second YAML document starts; keep only one"));
        }
        Ok(())
    }
}

impl Open {
    fn is_list(&self) -> bool {
        self.node.as_list().is_some()
    }
}

fn is_merge(key: &Key) -> bool {
    key.style == Style::Bare && key.name() == "<<"
}

/// The maps that the value of `<<` names, of which an earlier one beats a later one.
fn merged_maps(node: Node) -> Result<Vec<Entries>, Error> {
    match node.value {
        Value::Map(entries) => Ok(vec![entries.into()]),
        Value::List(items) => {
            let maps: Result<Vec<_>, _> = items.into_iter().map(merged_maps).collect();
            Ok(maps?.into_iter().flatten().collect())
        }
        _ if node.is_null() => Ok(Vec::new()),
        _ => Err(node.error("`<<` takes a map or a list of maps")),
    }
}

fn merged_as_in_python(mut entries: Entries) -> Result<Entries, Error> {
    let merges: Entries = entries.extract_if(.., |(key, _)| is_merge(key)).collect();
    if merges.is_empty() {
        return Ok(entries);
    }
    let mut taken: HashSet<_> = entries.iter().map(|(key, _)| key.name.clone()).collect();
    for (_, value) in merges.into_iter().rev() {
        for mut map in merged_maps(value)? {
            map.retain(|(key, _)| !taken.contains(&key.name));
            taken.extend(map.iter().map(|(key, _)| key.name.clone()));
            entries.extend(map);
        }
    }
    Ok(entries)
}

/// The comments of a `<<` go above the next entry, or else to `spare`.
fn merged_as_in_kubectl(written: Entries, spare: &mut Vec<String>) -> Result<Entries, Error> {
    let mut names = HashSet::with_capacity(written.len());
    if (written.iter()).all(|(key, _)| !is_merge(key) && names.insert(key.name())) {
        return Ok(written);
    }
    let (mut entries, mut places, mut comments) = (Entries::new(), HashMap::new(), Vec::new());
    for (key, mut value) in written {
        let maps = if is_merge(&key) {
            comments.extend(value.take_comments());
            merged_maps(value)?
        } else {
            vec![vec![(key, value)]]
        };
        for (key, mut value) in maps.into_iter().rev().flatten() {
            value.put_above(take(&mut comments));
            let place = *places.entry(key.name.clone()).or_insert(entries.len());
            match entries.get_mut(place) {
                Some(old) => {
                    value.put_above(old.1.take_comments());
                    *old = (key, value);
                }
                None => entries.push((key, value)),
            }
        }
    }
    spare.splice(..0, comments);
    Ok(entries)
}

impl Node {
    /// Roughly the bytes that a copy takes.
    fn weight(&self) -> usize {
        let text = match &self.value {
            Value::Scalar(text) => text.len(),
            Value::List(_) => 0,
            Value::Map(entries) => entries.iter().map(|(key, _)| key.name.len()).sum(),
        };
        size_of::<(Key, Node)>() + text + self.children().map(Node::weight).sum::<usize>()
    }

    fn depth(&self) -> usize {
        self.children().map(|child| child.depth() + 1).max().unwrap_or(0)
    }

    /// Puts comments on top of those that are above it.
    fn put_above(&mut self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.comments.get_or_insert_default().above.splice(..0, lines);
        }
    }

    fn take_comments(&mut self) -> Vec<String> {
        let comments = *self.comments.take().unwrap_or_default();
        comments.above.into_iter().chain(comments.beside).collect()
    }

    fn drop_comments(&mut self) {
        self.comments = None;
        match &mut self.value {
            Value::Scalar(_) => {}
            Value::List(items) => items.iter_mut().for_each(Node::drop_comments),
            Value::Map(entries) => entries.iter_mut().for_each(|(_, value)| value.drop_comments()),
        }
    }
}

/// To ignore it would read `password: !abc` as empty.
const UNKNOWN_TAG: &str = "YAML tags are not supported; quote a value that starts with `!`";

/// `int` for `!!int`, and `!` for itself. A tag that is not YAML's own has no name.
fn own_name(tag: &Tag) -> String {
    if tag.to_string() == "!" {
        return "!".to_owned();
    }
    tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default().into_owned()
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}

fn syntax_error(error: ScanError) -> Error {
    let problem = match error.kind() {
        // The parser's message shows the character, which may start a password.
        ErrorKind::UnexpectedCharacter { .. } => {
            "invalid YAML: a character that is not allowed here; quote the value".to_owned()
        }
        ErrorKind::RecursionLimitExceeded => too_deep(),
        _ => format!("invalid YAML: {}", error.info()),
    };
    Error { line: error.marker().line(), problem }
}
