//! The one flow, for each kind of token: find, recheck, lock, mint, save.

use std::cell::OnceCell;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use keystone_shared::Token;

use crate::cache::{Entry, EntryKey, Grant, Guard, Life, Lock, Metadata, Pause, Stage, TokenKind};
use crate::error::{Error, Kind, Result};
use crate::secrets::command::ensure_not_reentered;
use crate::session::Session;
use crate::terminal::debug;
use crate::terminal::output::{line, span, warn};

/// For an answer that the caller can most likely do without.
pub const MAX_BRIEF_WAIT: Duration = Duration::from_secs(2);
/// How long a failure is repeated, and a new cluster token is above suspicion.
pub const PAUSE: TimeDelta = TimeDelta::seconds(10);
/// A caller whose old token still works has less to gain by trying.
const PAUSE_WITH_SPARE: TimeDelta = TimeDelta::seconds(30);

/// Whether a cached token will do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reuse {
    #[default]
    AsIs,
    /// As `RecheckBriefly`, if the parent process has had it before: that is how kubectl says 401.
    RecheckIfRepeated,
    /// Unless Keystone says at once that it is dead.
    RecheckBriefly,
    /// Only if Keystone says that it is good.
    Recheck,
    Never,
}

/// What a caller wants of a token.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub reuse: Reuse,
    pub guard: Guard,
    pub min_life: Duration,
    /// Like `min_life`, but only where tokens last that long, and can be renewed.
    pub wanted_life: Duration,
    /// Whether to keep the login's lasting secrets in the keyring.
    pub remembers: bool,
    /// kubectl runs a failing plugin five times.
    pub is_kubectls: bool,
    /// Whether the caller has an old token to fall back on.
    pub has_spare: bool,
}

impl Request {
    pub fn of_kubectl() -> Self {
        Self { reuse: Reuse::RecheckIfRepeated, is_kubectls: true, ..Self::default() }
    }

    /// For a new token, even with a secret that was just refused.
    pub fn of_login() -> Self {
        Self { reuse: Reuse::Never, guard: Guard::Off, ..Self::default() }
    }

    pub fn rechecked(self) -> Self {
        Self { reuse: Reuse::Recheck, ..self }
    }

    /// A token that is dead may have gone with the one that it was made from.
    fn for_earlier_stage(self, is_dead: bool, has_spare: bool) -> Self {
        Self {
            reuse: match self.reuse {
                Reuse::RecheckIfRepeated if is_dead => Reuse::Recheck,
                Reuse::RecheckIfRepeated => Reuse::AsIs,
                reuse => reuse,
            },
            has_spare: self.has_spare || has_spare,
            ..self
        }
    }

    /// Whether a cached token with this life will do, if there is no better.
    fn can_use(&self, life: &Life, now: DateTime<Utc>) -> bool {
        self.reuse != Reuse::Never && now < life.ends_at && life.left(now) >= self.min_life
    }

    /// Whether it needs no renewal.
    pub(super) fn accepts(&self, life: &Life, now: DateTime<Utc>) -> bool {
        self.can_use(life, now) && life.is_fresh(now) && self.has_wanted_life(life, now)
    }

    fn has_wanted_life(&self, life: &Life, now: DateTime<Utc>) -> bool {
        life.left(now) >= self.wanted_life || life.length() <= self.wanted_life
    }
}

/// What a cached token is worth.
#[derive(Clone, Copy, PartialEq)]
enum Worth {
    Fresh,
    /// It is due, and serves if no new one can be had.
    Spare,
    /// It may well work, but not for this request.
    Unfit,
    Dead,
}

/// One run of the flow. Its layers share the account's lock, which the first to mint takes.
pub struct Flow<'a> {
    pub session: &'a Session,
    /// Of the login token.
    pub key: EntryKey,
    lock: OnceCell<Lock>,
}

impl<'a> Flow<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, key: EntryKey::of(&session.login), lock: OnceCell::new() }
    }

    /// The cached token of this stage, or else one from `mint`, which is told what to ask of the
    /// stage before.
    pub fn cached_or(
        &self,
        stage: Stage,
        request: Request,
        mint: impl FnOnce(Request) -> Result<Entry>,
    ) -> Result<Entry> {
        let (cache, key, now) = (&self.session.cache, &self.key.at(stage), || self.session.now());

        // Find, and recheck. Most runs end here, with no lock and no network.
        let found = cache.find(key, |token| request.can_use(&token.life, now()));
        let old = match found.inspect_err(|error| warn(error)).unwrap_or_default() {
            Some(entry) => Some(self.appraise(key, entry, request)?),
            None => None,
        };
        let of_worth =
            |wanted| old.clone().filter(|(worth, _)| *worth == wanted).map(|(_, entry)| entry);
        if let Some(entry) = of_worth(Worth::Fresh) {
            debug::step(format_args!("the token is cached in {}", entry.place));
            return Ok(entry);
        }
        let (spare, is_dead) = (of_worth(Worth::Spare), of_worth(Worth::Dead).is_some());

        // Lock. A caller whose old token still works does not wait for another's login.
        debug::step("no fresh token is cached");
        ensure_not_reentered(self.session, key)?;
        if self.lock(Duration::ZERO).is_err()
            && let Some(spare) =
                spare.clone().filter(|it| request.has_wanted_life(&it.metadata.life, now()))
        {
            debug::step("another process is logging in, and the old token still works");
            return Ok(serving_until(spare, now() + PAUSE_WITH_SPARE));
        }
        let is_locked = self.wait_for_lock(key, request)?;

        // Mint and save, unless that other login has brought the very token that is wanted.
        let is_new = |entry: &Entry| old.as_ref().is_none_or(|(_, old)| !old.has_token_of(entry));
        let brought = cache.find(key, |token| request.accepts(&token.life, now()));
        let entry = match brought.unwrap_or_default().filter(is_new) {
            Some(entry) => entry,
            None => {
                if is_dead && is_locked {
                    let is_made_from_it =
                        |other: &EntryKey| key.stage == Stage::Login && other.is_of_same_login(key);
                    cache.retire(&key.account, |other, _| other == key || is_made_from_it(other));
                }
                let minted = mint(request.for_earlier_stage(is_dead, spare.is_some()));
                match (minted, spare.filter(|it| it.metadata.life.is_alive(now()))) {
                    (Ok(entry), _) if is_locked => cache.save(key, entry, now()),
                    (Ok(entry), _) => cache.hold(key, entry),
                    (Err(error), Some(spare)) if error.kind != Kind::Usage => {
                        return Ok(not_renewed(spare, &error, now()));
                    }
                    (Err(error), _) => return Err(error),
                }
            }
        };
        if request.reuse == Reuse::RecheckIfRepeated {
            cache.note_caller(key, &entry, now());
        }
        ensure_life(entry.metadata.life.left(now()), request.min_life).map(|()| entry)
    }

    /// Makes `calls` to the server at `url`, unless it gave no answer a moment ago.
    pub fn unless_down<T>(
        &self,
        url: &str,
        request: Request,
        calls: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Session { login, cache, environment, .. } = self.session;
        // A caller who waits longer, or goes another way, may have more luck.
        let patience = format!("{:?}", login.timeout);
        let proxies = (environment.variables())
            .filter_map(|(name, value)| name.to_str().zip(value.to_str()))
            .filter(|(name, _)| name.to_ascii_uppercase().ends_with("_PROXY"))
            .flat_map(|(name, value)| [name, value]);
        let subject: Vec<_> = [url, &patience].into_iter().chain(proxies).collect();
        let [of_all, of_spared] =
            ["all", "spared"].map(|who| Pause::of(cache, subject.iter().copied().chain([who])));
        let (own, length) = match request.has_spare {
            true => (&of_spared, PAUSE_WITH_SPARE),
            false => (&of_all, PAUSE),
        };
        if !matches!(request.reuse, Reuse::Recheck | Reuse::Never) {
            of_all.ensure_over(length, self.session.now())?;
            own.ensure_over(length, self.session.now())?;
        }
        let outcome = calls();
        match &outcome {
            Err(error) if error.kind == Kind::Outage => own.start(error, self.session.now()),
            Err(_) => {}
            Ok(_) => [of_all, of_spared].iter().for_each(Pause::end),
        }
        outcome
    }

    fn lock(&self, patience: Duration) -> Result<()> {
        if self.lock.get().is_none() {
            let _ = self.lock.set(self.session.cache.lock(&self.key.account, patience)?);
        }
        Ok(())
    }

    /// Tells whether it has the lock. What a cached login token can give does not wait for a prompt.
    fn wait_for_lock(&self, key: &EntryKey, request: Request) -> Result<bool> {
        let Session { cache, login, .. } = self.session;
        if self.lock(MAX_BRIEF_WAIT).is_ok() {
            return Ok(true);
        }
        let login_token =
            cache.find(&self.key, |token| request.can_use(&token.life, self.session.now()));
        if *key != self.key && login_token.is_ok_and(|it| it.is_some()) {
            return Ok(false);
        }
        self.lock(login.max_lock_wait()).map(|()| true)
    }

    fn appraise(
        &self,
        key: &EntryKey,
        mut entry: Entry,
        request: Request,
    ) -> Result<(Worth, Entry)> {
        let (cache, now) = (&self.session.cache, self.session.now());
        let is_for_cluster = entry.metadata.cluster.is_some();
        let needs_answer =
            request.reuse == Reuse::Recheck || entry.metadata.life.is_clock_set_back(now);
        let is_in_doubt = match request.reuse {
            _ if needs_answer => true,
            // Python's client asks before each call, which must not cost an exchange each.
            Reuse::RecheckIfRepeated
                if is_for_cluster && now - entry.metadata.life.received_at < PAUSE =>
            {
                false
            }
            Reuse::RecheckIfRepeated => cache.note_caller(key, &entry, now),
            reuse => reuse == Reuse::RecheckBriefly,
        };
        if is_in_doubt && !is_for_cluster && !self.passes_recheck(key, &mut entry, needs_answer)? {
            return Ok((Worth::Dead, entry));
        }
        // Only a new exchange can settle the doubt about a cluster token.
        let is_unsettled = is_in_doubt && is_for_cluster;
        let worth = if !is_unsettled && request.accepts(&entry.metadata.life, now) {
            Worth::Fresh
        } else if (is_unsettled && needs_answer) || request.has_spare {
            Worth::Unfit
        } else {
            Worth::Spare
        };
        Ok((worth, entry))
    }

    /// Only Keystone's own refusal counts against a token. What it says of a good one is kept.
    fn passes_recheck(
        &self,
        key: &EntryKey,
        entry: &mut Entry,
        needs_answer: bool,
    ) -> Result<bool> {
        let Session { cache, login, .. } = self.session;
        let keystone = match self.session.keystone() {
            Err(_) if !needs_answer => return Ok(true),
            keystone => keystone?,
        };
        let limit = if needs_answer { login.timeout } else { MAX_BRIEF_WAIT };
        match keystone.run_briefly(
            limit,
            login.endpoint.host(),
            keystone.client.validate(&entry.token),
        ) {
            Ok(token) => {
                let (now, before) = (self.session.now(), entry.metadata.clone());
                update(&mut entry.metadata, &token, now);
                // A login or logout may have come in between.
                let is_still_cached =
                    || cache.find(key, |it| *it == before).is_ok_and(|it| it.is_some());
                if entry.metadata != before
                    && self.lock(Duration::ZERO).is_ok()
                    && is_still_cached()
                {
                    cache.save(key, entry.clone(), now);
                }
            }
            Err(error) if entry.metadata.is_ended_by(&error) => return Ok(false),
            Err(error) if needs_answer => return Err(error.into()),
            Err(error) if error.is_outage() => {
                warn(format_args!("Keystone is down, so a good token may be refused: {error}"));
            }
            Err(_) => {}
        }
        Ok(true)
    }
}

/// Takes over what Keystone says now.
fn update(metadata: &mut Metadata, token: &Token, now: DateTime<Utc>) {
    metadata.roles = token.info.sorted_roles();
    if metadata.kind == TokenKind::Login {
        metadata.grant = Some(Grant::of(&token.info));
    }
    if metadata.life.is_clock_set_back(now) {
        metadata.life = Life::new(token.info.expires_at, token.server_time, now);
    }
}

/// Says so, and has kubectl keep `spare` for as long as it lasts.
fn not_renewed(spare: Entry, error: &Error, now: DateTime<Utc>) -> Entry {
    let left = span(spare.metadata.life.left(now));
    warn(format_args!("the token ends in {left}, and was not renewed: {error}"));
    if let Some(hint) = &error.hint {
        line(format_args!("hint: {hint}"));
    }
    serving_until(spare, DateTime::<Utc>::MAX_UTC)
}

/// Sets when kubectl is to come back.
fn serving_until(mut spare: Entry, time: DateTime<Utc>) -> Entry {
    spare.metadata.life.renew_at = spare.metadata.life.ends_at.min(time);
    spare
}

fn ensure_life(left: Duration, min_life: Duration) -> Result<()> {
    if left >= min_life {
        return Ok(());
    }
    let (left, min_life) = (span(left), span(min_life));
    Err(Error::failed(format!("even a new token lasts only {left}, less than {min_life}"))
        .with_hint("the cloud sets a token's life: ask for less with --min-ttl"))
}
