//! From a [`Document`] to text: YAML laid out as kubectl does, or JSON if the file was JSON.

use std::fmt::{self, Display, Formatter, Write};

use super::{Document, Node, Style, TAGS, Value, is_ambiguous};

impl Display for Document {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.json {
            json(out, &self.root, 0)?;
            return out.write_char('\n');
        }
        if is_inline(&self.root) {
            inline(out, &self.root)?;
        } else {
            block(out, &self.root, 0, false)?;
        }
        comments(out, &self.footer, 0)
    }
}

fn is_inline(node: &Node) -> bool {
    node.children().next().is_none()
}

fn inline(out: &mut Formatter<'_>, node: &Node) -> fmt::Result {
    match &node.value {
        Value::Scalar(text) => scalar(out, text, node.style)?,
        Value::List(_) => out.write_str("[]")?,
        Value::Map(_) => out.write_str("{}")?,
    }
    end_line(out, node)
}

fn end_line(out: &mut Formatter<'_>, node: &Node) -> fmt::Result {
    match node.beside() {
        Some(comment) => writeln!(out, " #{comment}"),
        None => writeln!(out),
    }
}

/// Writes a list or map with entries. `after_dash`: the first entry's line is already begun.
fn block(out: &mut Formatter<'_>, node: &Node, indent: usize, after_dash: bool) -> fmt::Result {
    let lead = |out: &mut Formatter<'_>, index: usize, child: &Node| {
        if after_dash && index == 0 {
            return Ok(());
        }
        comments(out, child.above(), indent)?;
        write!(out, "{:indent$}", "")
    };
    for (index, item) in node.items().iter().enumerate() {
        lead(out, index, item)?;
        if is_inline(item) {
            out.write_str("- ")?;
            inline(out, item)?;
        } else if item.beside().is_none()
            && item.children().next().is_some_and(|c| c.above().is_empty())
        {
            out.write_str("- ")?;
            block(out, item, indent + 2, true)?;
        } else {
            out.write_char('-')?;
            end_line(out, item)?;
            block(out, item, indent + 2, false)?;
        }
    }
    let Value::Map(entries) = &node.value else {
        return Ok(());
    };
    for (index, (key, value)) in entries.iter().enumerate() {
        lead(out, index, value)?;
        scalar(out, &key.name, key.style)?;
        if is_inline(value) {
            out.write_str(": ")?;
            inline(out, value)?;
        } else {
            out.write_char(':')?;
            end_line(out, value)?;
            block(out, value, if value.as_list().is_some() { indent } else { indent + 2 }, false)?;
        }
    }
    Ok(())
}

fn comments(out: &mut Formatter<'_>, lines: &[String], indent: usize) -> fmt::Result {
    lines.iter().try_for_each(|line| writeln!(out, "{:indent$}#{line}", ""))
}

fn scalar(out: &mut Formatter<'_>, text: &str, style: Style) -> fmt::Result {
    match style {
        Style::Bare => out.write_str(text),
        Style::Text if needs_no_quotes(text) => out.write_str(text),
        Style::Text => quoted(out, text),
        Style::Tagged(index) => {
            write!(out, "!!{} ", TAGS[usize::from(index)])?;
            quoted(out, text)
        }
    }
}

fn needs_no_quotes(text: &str) -> bool {
    let body = text.strip_prefix("--").unwrap_or(text);
    body.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && body.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=+@".contains(c))
        && !text.ends_with(':')
        && !is_ambiguous(text)
}

/// A string that is valid both in JSON and in YAML 1.1, which has line breaks of its own.
fn quoted(out: &mut Formatter<'_>, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for c in text.chars() {
        match c {
            '"' | '\\' => write!(out, "\\{c}")?,
            '\n' => out.write_str("\\n")?,
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => write!(out, "\\u{:04x}", u32::from(c))?,
            _ => out.write_char(c)?,
        }
    }
    out.write_char('"')
}

fn json(out: &mut Formatter<'_>, node: &Node, indent: usize) -> fmt::Result {
    let (open, close, children): (_, _, Vec<_>) = match &node.value {
        Value::Scalar(text) if node.style == Style::Bare => return out.write_str(text),
        Value::Scalar(text) => return quoted(out, text),
        Value::List(items) => ('[', ']', items.iter().map(|item| (None, item)).collect()),
        Value::Map(entries) => ('{', '}', entries.iter().map(|(k, v)| (Some(k), v)).collect()),
    };
    out.write_char(open)?;
    for (index, (key, child)) in children.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(out, "{comma}\n{:1$}", "", indent + 2)?;
        if let Some(key) = key {
            quoted(out, key.name())?;
            out.write_str(": ")?;
        }
        json(out, child, indent + 2)?;
    }
    if !children.is_empty() {
        write!(out, "\n{:indent$}", "")?;
    }
    out.write_char(close)
}
