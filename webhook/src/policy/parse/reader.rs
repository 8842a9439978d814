//! Typed access to one rule's JSON, noting what is wrong and where.

use std::collections::HashSet;
use std::fmt::Display;

use super::json::{self, Lines, Value};
use crate::document::Findings;
use crate::policy::grant::NameSet;

/// Reads the values of one rule.
pub struct Reader<'f, 't> {
    rule: usize,
    lines: &'f mut Lines<'t>,
    findings: &'f mut Findings,
    understood: bool,
}

/// The known fields of an object, in the order asked for, and the rest.
pub struct Fields<'n, const N: usize> {
    pub known: [Option<&'n Value<'n>>; N],
    pub unknown: Vec<(&'n str, &'n Value<'n>)>,
}

impl<'f, 't> Reader<'f, 't> {
    /// `rule` is the rule's number.
    pub fn new(rule: usize, lines: &'f mut Lines<'t>, findings: &'f mut Findings) -> Self {
        Self { rule, lines, findings, understood: true }
    }

    /// Whether the rule may allow anything.
    pub fn understood(&self) -> bool {
        self.understood
    }

    /// Adds a warning on the line of `node`.
    pub fn warn(&mut self, node: &Value, message: impl Display) {
        let rule = self.rule;
        self.findings.warn(Some(self.lines.of(node)), format_args!("rule {rule}: {message}"));
    }

    /// Switches the rule off, and leaves the rest of the policy in force.
    pub fn disable(&mut self, node: &Value, cause: impl Display) {
        self.understood = false;
        self.warn(node, format_args!("{cause}, so the rule allows nothing"));
    }

    /// To ignore a misspelt condition would open the rule to more users, so that disables it.
    pub fn unknown_key(&mut self, key: &str, value: &Value, what: &str, known: &[&str]) {
        let known = known.join(", ");
        self.warn(value, format_args!("unknown key {key:?} in {what} (known: {known})"));
        if is_like_condition(key, value) {
            self.disable(value, format_args!("{key:?} looks like a misspelt condition"));
        }
    }

    fn mistyped(&mut self, node: &Value, what: &str, wanted: &str) {
        self.understood = false;
        let (rule, found) = (self.rule, json::kind(node));
        let message = format_args!("rule {rule}: {what} must be {wanted}, not {found}");
        self.findings.error(Some(self.lines.of(node)), message);
    }

    /// A string. `what` names the value in an error.
    pub fn text<'n>(&mut self, node: &'n Value<'n>, what: &str) -> Option<&'n str> {
        let Value::StringLit(text) = node else {
            self.mistyped(node, what, "a string");
            return None;
        };
        Some(&text.value)
    }

    /// A list. An absent one is empty.
    pub fn list<'n>(&mut self, node: Option<&'n Value<'n>>, what: &str) -> &'n [Value<'n>] {
        match node {
            None | Some(Value::NullKeyword(_)) => &[],
            Some(Value::Array(list)) => &list.elements,
            Some(node) => {
                self.mistyped(node, what, "a list");
                &[]
            }
        }
    }

    /// A list of strings. An absent one is empty.
    pub fn names(&mut self, node: Option<&Value>, what: &str) -> NameSet {
        let each = format!("each entry of {what}");
        let items = self.list(node, what).iter();
        items.filter_map(|item| self.text(item, &each)).collect()
    }

    fn object<'n>(
        &mut self,
        node: &'n Value<'n>,
        what: &str,
    ) -> impl DoubleEndedIterator<Item = (&'n str, &'n Value<'n>)> + use<'n> {
        if node.as_object().is_none() {
            self.mistyped(node, what, "an object");
        }
        let entries = node.as_object().into_iter().flat_map(|object| &object.properties);
        entries.map(|entry| (entry.name.as_str(), &entry.value))
    }

    /// An object whose keys the user chooses. Of a repeated key, the last counts.
    pub fn entries<'n>(
        &mut self,
        node: &'n Value<'n>,
        what: &str,
    ) -> Vec<(&'n str, &'n Value<'n>)> {
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for (key, value) in self.object(node, what).rev() {
            if seen.insert(key) {
                entries.push((key, value));
            } else {
                self.warn(value, format_args!("{key:?} is repeated, and only the last counts"));
            }
        }
        entries.reverse();
        entries
    }

    /// An object with fixed keys, in any letter case. A field that is `null` is absent.
    pub fn fields<'n, const N: usize>(
        &mut self,
        node: &'n Value<'n>,
        what: &str,
        keys: [&str; N],
    ) -> Fields<'n, N> {
        let mut known = [None; N];
        let mut unknown = Vec::new();
        for (key, value) in self.object(node, what) {
            let Some(slot) = keys.iter().position(|own| own.eq_ignore_ascii_case(key)) else {
                self.unknown_key(key, value, what, &keys);
                unknown.push((key, value));
                continue;
            };
            if known[slot].replace(value).is_some() {
                self.disable(value, format_args!("{key:?} is given twice"));
            }
        }
        let known = known.map(|field| field.filter(|node| !matches!(node, Value::NullKeyword(_))));
        Fields { known, unknown }
    }
}

const NOTES: [&str; 6] = ["comment", "comments", "description", "id", "name", "note"];
const CONDITIONS: [&str; 6] = ["users", "match", "projects", "roles", "groups", "values"];

/// JSON has no comments, so these keys serve as comments.
pub fn is_note(key: &str) -> bool {
    key.starts_with(['_', '#', '/', '$']) || NOTES.iter().any(|note| note.eq_ignore_ascii_case(key))
}

/// Whether the entry is named like a condition, or holds one whatever its name.
fn is_like_condition(key: &str, value: &Value) -> bool {
    let has_condition = |node: &Value| {
        let mut entries = node.as_object().into_iter().flat_map(|object| &object.properties);
        entries.any(|entry| {
            entry.value.as_array().is_some() && is_named_like_condition(entry.name.as_str(), 2)
        })
    };
    let mut items = value.as_array().into_iter().flat_map(|list| &list.elements);
    // Text under a key such as `notes` or `rule` is a remark, though `roles` is two edits away.
    let max_edits = if value.as_string_lit().is_some() { 1 } else { 2 };
    !is_note(key)
        && (is_named_like_condition(key, max_edits)
            || has_condition(value)
            || items.any(has_condition))
}

fn is_named_like_condition(key: &str, max_edits: usize) -> bool {
    let key = key.trim().to_lowercase();
    let is_near =
        |known: &str| key.len() < 2 * known.len() && strsim::osa_distance(&key, known) <= max_edits;
    !is_note(&key) && key != "notes" && CONDITIONS.into_iter().any(is_near)
}
