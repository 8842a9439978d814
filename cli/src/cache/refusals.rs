//! The secrets that were refused for one user, and the guard that keeps them from being sent again.
//!
//! kubectl runs a failing plugin five times, and three wrong passwords can lock an account.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use keystone_shared::{DomainRef, Ref};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::entry::QualifiedName;
use super::key::{EntryKey, hash, hex_hash};
use super::lock::Lock;
use super::pause::rest;
use super::store::{Cache, MAX_PAUSE};
use crate::error::{Error, Kind, Result};
use crate::settings::Login;
use crate::terminal::output::{span, warn};

const VERSION: u32 = 1;
const EXTENSION: &str = ".setbacks";
const FIRST_PAUSE: TimeDelta = TimeDelta::minutes(1);
const MAX_AGE: TimeDelta = TimeDelta::days(1);
const MAX_REFUSALS: usize = 32;

/// When a secret that was refused may be sent again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Guard {
    /// After a pause, which grows with each refusal.
    #[default]
    Usual,
    /// Not if that repeats a refusal of the last day, or might be the third.
    Strict,
    /// At once: the user asked for this very attempt.
    Off,
}

/// The refusals that bear on sending some secrets once.
///
/// The first secret is the one that can lock an account. The others count as part of the login, as
/// its project does, so that new passcodes cannot carry a wrong password past the guard.
pub struct Refusals<'a> {
    cache: &'a Cache,
    secrets: &'a [&'a SecretString],
    variant: String,
    own: (String, Note),
    /// Of the accounts that may be the same user, in another spelling.
    others: Vec<(String, Note)>,
    /// Those accounts have locks of their own, so their logins take turns by this one.
    _turn: Option<Lock>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    version: u32,
    /// One for all, or each further refusal would give away 16 more bits of the secret.
    salt: String,
    refusals: Vec<Refusal>,
    user: Option<Spelling>,
}

#[derive(Serialize, Deserialize)]
struct Refusal {
    #[serde(rename = "member")]
    variant: String,
    /// Enough to notice a corrected secret, and too little to recover one.
    digest: u16,
    count: u32,
    at: DateTime<Utc>,
    message: String,
}

impl<'a> Refusals<'a> {
    pub fn of(cache: &'a Cache, login: &Login, secrets: &'a [&'a SecretString]) -> Result<Self> {
        let (key, user) = (EntryKey::of(login), Spelling::of(login));
        let turn = |_| cache.lock(&hex_hash([login.endpoint.as_str()]), login.max_lock_wait());
        let turn = user.as_ref().map(turn).transpose()?;

        let read = |file: String| {
            let note = cache.note(&file).filter(|it: &Note| it.version == VERSION);
            (file, note.unwrap_or_default())
        };
        let mut own = read(format!("{}{EXTENSION}", key.account));
        let files: BTreeSet<_> = (cache.note_folders())
            .flat_map(|folder| folder.names().unwrap_or_default())
            .filter(|file| file.ends_with(EXTENSION) && *file != own.0)
            .collect();
        let is_same_user = |(_, other): &(String, Note)| {
            (user.as_ref().zip(other.user.as_ref()))
                .is_some_and(|(one, other)| one.may_be(other) && !one.corrects(other))
        };
        let others = files.into_iter().map(read).filter(is_same_user).collect();
        own.1.user = user;
        let variant = match secrets {
            [] | [_] => key.variant,
            [_, more @ ..] => format!("{}+{:04x}", key.variant, own.1.digest(more)),
        };
        Ok(Self { cache, secrets, variant, own, others, _turn: turn })
    }

    /// The error to repeat, if the secrets must not be sent yet.
    pub fn held_back(&self, guard: Guard, now: DateTime<Utc>) -> Option<Error> {
        let (variant, count) = (&self.variant, self.count(now));
        self.notes().find_map(|note| note.held_back(self.digest(note), variant, count, guard, now))
    }

    /// How often the first secret was refused in the last day.
    pub fn count(&self, now: DateTime<Utc>) -> u32 {
        let kept = self.notes().flat_map(|note| note.kept(self.digest(note), now));
        kept.fold(0, |sum, refusal| sum.saturating_add(refusal.count))
    }

    fn notes(&self) -> impl Iterator<Item = &Note> {
        [&self.own].into_iter().chain(&self.others).map(|(_, note)| note)
    }

    pub fn note_refusal(mut self, error: &Error, now: DateTime<Utc>) {
        let digest = self.digest(&self.own.1);
        let (file, note) = &mut self.own;
        note.add(digest, &self.variant, error, now);
        if !self.cache.set_note(file, Some(note)) {
            warn(
                "this refusal cannot be recorded in any folder, so kubectl may send the same \
                 secret again and lock the account",
            );
        }
    }

    /// The server took the secret, so it locks no account.
    pub fn note_acceptance(self) {
        let first = &self.secrets[..self.secrets.len().min(1)];
        for (file, mut note) in self.others.into_iter().chain([self.own]) {
            let (digest, count) = (note.digest(first), note.refusals.len());
            note.refusals.retain(|refusal| refusal.digest != digest);
            if note.refusals.len() < count {
                let note = Some(&note).filter(|note| !note.refusals.is_empty());
                self.cache.set_note(&file, note);
            }
        }
    }

    fn digest(&self, note: &Note) -> u16 {
        note.digest(&self.secrets[..self.secrets.len().min(1)])
    }
}

impl Default for Note {
    fn default() -> Self {
        Self {
            version: VERSION,
            salt: format!("{:016x}", getrandom::u64().unwrap_or_default()),
            refusals: Vec::new(),
            user: None,
        }
    }
}

impl Note {
    fn digest(&self, secrets: &[&SecretString]) -> u16 {
        let secrets = secrets.iter().map(|secret| secret.expose_secret());
        let [first, second, ..] = hash([self.salt.as_str()].into_iter().chain(secrets));
        u16::from_be_bytes([first, second])
    }

    fn kept(&self, digest: u16, now: DateTime<Utc>) -> impl Iterator<Item = &Refusal> {
        let is_recent = move |it: &&Refusal| rest(it.at, MAX_AGE, now).is_some();
        self.refusals.iter().filter(move |it| it.digest == digest).filter(is_recent)
    }

    /// For a secret with this `count` of refusals in all notes. One may be the project's fault, so it
    /// holds back only its own variant of the login. Two hold back all, as a third may lock the account.
    pub(super) fn held_back(
        &self,
        digest: u16,
        variant: &str,
        count: u32,
        guard: Guard,
        now: DateTime<Utc>,
    ) -> Option<Error> {
        if guard == Guard::Off {
            return None;
        }
        let pause = match guard {
            Guard::Usual => (FIRST_PAUSE * (1 << (count.clamp(1, 7) - 1))).min(MAX_PAUSE),
            _ => MAX_AGE,
        };
        let (rest, refusal) = (self.kept(digest, now))
            .filter(|it| count > 1 || it.variant == variant)
            .filter_map(|it| Some((rest(it.at, pause, now)?, it)))
            .max_by_key(|(rest, _)| *rest)?;
        let rounded_up = (rest + TimeDelta::milliseconds(999)).to_std();
        let period = match guard {
            Guard::Usual => format!(" for {}", span(rounded_up.unwrap_or_default())),
            _ => String::new(),
        };
        let message = format!(
            "{}; the same secret is not sent again{period}, so as not to lock the account",
            refusal.message
        );
        Some(Error::new(Kind::Refused, message))
    }

    pub(super) fn add(&mut self, digest: u16, variant: &str, error: &Error, now: DateTime<Utc>) {
        self.refusals.retain(|it| rest(it.at, MAX_AGE, now).is_some());
        let is_same = |it: &Refusal| it.digest == digest && it.variant == variant;
        let earlier = self.refusals.iter().position(is_same);
        let count = earlier.map_or(0, |index| self.refusals.remove(index).count);
        let refusal = Refusal {
            variant: variant.to_owned(),
            digest,
            count: count.saturating_add(1),
            at: now,
            message: error.message.clone(),
        };
        self.refusals.insert(0, refusal);
        self.refusals.truncate(MAX_REFUSALS);
    }
}

/// Settings can name one of Keystone's own users in several ways, each with an account in the cache.
/// Keystone ignores the case of names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spelling {
    auth_url: String,
    id: Option<String>,
    name: Option<String>,
    domain_id: Option<String>,
    domain_name: Option<String>,
}

impl Spelling {
    pub fn of(login: &Login) -> Option<Self> {
        let user = login.user().ok().filter(|_| login.auth_type.is_local_user)?;
        let mut spelling = Self {
            auth_url: login.endpoint.to_string(),
            id: None,
            name: None,
            domain_id: None,
            domain_name: None,
        };
        match user {
            Ref::Id(id) => spelling.id = Some(id),
            Ref::Name { name, domain } => {
                spelling.name = Some(name.to_lowercase());
                match domain {
                    DomainRef::Id(id) => spelling.domain_id = Some(id),
                    DomainRef::Name(name) => spelling.domain_name = Some(name.to_lowercase()),
                }
            }
        }
        Some(spelling)
    }

    /// Whether this is the user that a token of that Keystone names.
    pub fn names(&self, auth_url: &str, user: &QualifiedName) -> bool {
        self.may_be(&Self {
            auth_url: auth_url.to_owned(),
            id: Some(user.id.clone()),
            name: Some(user.name.to_lowercase()),
            domain_id: Some(user.domain.id.clone()),
            domain_name: Some(user.domain.name.to_lowercase()),
        })
    }

    /// Whether `other` took this one's domain name for an id, and so reached no account.
    fn corrects(&self, other: &Self) -> bool {
        let id = other.domain_id.as_deref().filter(|id| *id != "default");
        id.is_some_and(|id| Some(id.to_lowercase()) == self.domain_name)
    }

    /// Whether nothing that both say tells them apart. Before a login, nobody knows more.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree = |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
        self.auth_url == other.auth_url
            && agree(&self.id, &other.id)
            && agree(&self.name, &other.name)
            && agree(&self.domain_id, &other.domain_id)
            && agree(&self.domain_name, &other.domain_name)
    }
}
