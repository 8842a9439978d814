//! Names that are nearly a setting's. Other tools share the files and variables, so an unknown
//! name is no error, and only `doctor` asks.

use super::flags::Flags;
use super::key::Key;
use super::layer::{Layer, Origin};
use super::resolve::find_cloud;
use super::search::Search;
use crate::environment::Environment;

/// Too many words are one letter away from `key` or `code`.
const MIN_LETTERS: usize = 5;
const LETTERS_FOR_TWO_SLIPS: usize = 10;

pub struct Typo {
    /// As a key of clouds.yaml.
    pub name: String,
    pub origin: Origin,
    pub meant: Key,
}

/// Those in the variables and the cloud that would count, had they been spelt right.
pub fn typos(flags: &Flags, environment: &Environment, search: Search) -> Vec<Typo> {
    let variables = Layer::of_variables(environment).unwrap_or_default();
    let ambient = if flags.is_pinned() { Layer::default() } else { variables.clone() };
    let cloud = find_cloud(flags, &ambient, environment, search).unwrap_or_default();
    let layers = [&variables].into_iter().chain(cloud.as_ref().map(|it| &it.settings));
    let mut typos = Vec::new();
    for layer in layers {
        for (name, value) in &layer.extras {
            let is_ignored = flags.is_pinned() && matches!(value.origin, Origin::Variable(_));
            let meant = nearest(name, Key::ALL.iter().map(|&key| (key.name(), key)));
            let meant = meant.filter(|&key| !layer.has(key) && (key.is_bound() || !is_ignored));
            let typo = |meant| Typo { name: name.clone(), origin: value.origin.clone(), meant };
            typos.extend(meant.map(typo));
        }
    }
    typos
}

/// The value of the name that `word` misses by a slip or two.
pub fn nearest<T>(word: &str, known: impl Iterator<Item = (String, T)>) -> Option<T> {
    let slips = |(name, value): (String, T)| {
        let most = 1 + usize::from(name.len() >= LETTERS_FOR_TWO_SLIPS);
        let is_comparable = name.len() >= MIN_LETTERS && name.len().abs_diff(word.len()) <= most;
        let slips = is_comparable.then(|| strsim::osa_distance(&name, word))?;
        (slips <= most).then_some((slips, value))
    };
    known.filter_map(slips).min_by_key(|(slips, _)| *slips).map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn meant(word: &str) -> Option<Key> {
        nearest(word, Key::ALL.iter().map(|&key| (key.name(), key)))
    }

    #[test]
    fn the_keys_of_other_tools_are_no_typos() {
        assert_eq!(meant("pasword_command"), Some(Key::PasswordCommand));
        assert_eq!(meant("ca_cert"), Some(Key::Cacert));
        for word in ["mode", "name", "networks", "image_format", "user_domain", "status", "type"] {
            assert_eq!(meant(word), None, "{word}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_that_lacks_a_letter_is_found(key in prop::sample::select(Key::ALL), place in 0..40usize) {
            let mut word = key.name();
            prop_assume!(word.len() >= MIN_LETTERS);
            word.remove(place % word.len());
            prop_assert_eq!(meant(&word), Some(key));
        }
    }
}
