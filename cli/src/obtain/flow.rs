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
use crate::terminal::output::{note, span, warn};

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
        Self {
            reuse: Reuse::RecheckIfRepeated,
            is_kubectls: true,
            ..Self::default()
        }
    }

    /// For a new token, even with a secret that was just refused.
    pub fn of_login() -> Self {
        Self {
            reuse: Reuse::Never,
            guard: Guard::Off,
            ..Self::default()
        }
    }

    pub fn rechecked(self) -> Self {
        Self {
            reuse: Reuse::Recheck,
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

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Good,
    /// A cluster token that may have been refused. Nobody can tell, so it is renewed.
    Suspect,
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
        Self {
            session,
            key: EntryKey::of(&session.login),
            lock: OnceCell::new(),
        }
    }

    /// The cached token of this stage, or else one from `mint`, which is told what to ask of the
    /// stage before.
    pub fn cached_or(
        &self,
        stage: Stage,
        request: Request,
        mint: impl FnOnce(Request) -> Result<Entry>,
    ) -> Result<Entry> {
        let (cache, key, now) = (&self.session.cache, &self.key.at(stage), || {
            self.session.now()
        });

        // Find, and recheck. Most runs end here, with no lock and no network.
        let found = cache.find(key, |token| request.can_use(&token.life, now()));
        let mut old = found.inspect_err(|error| warn(error)).unwrap_or_default();
        let standing = old
            .as_mut()
            .map(|old| self.recheck(key, old, request))
            .transpose()?;
        let is_good = standing == Some(Standing::Good);
        if let Some(entry) =
            old.take_if(|old| is_good && request.accepts(&old.metadata.life, now()))
        {
            debug::step(format_args!("the token is cached in {}", entry.place));
            return Ok(entry);
        }
        let is_dead = standing == Some(Standing::Dead);
        let is_spare = |entry: &Entry| {
            let life = &entry.metadata.life;
            !is_dead && !request.has_spare && life.is_alive(now()) && request.can_use(life, now())
        };

        // Lock. A caller whose old token still works does not wait for another's login.
        debug::step("no fresh token is cached");
        ensure_not_reentered(self.session, key)?;
        if self.lock(Duration::ZERO).is_err()
            && let Some(mut spare) = old
                .take_if(|old| is_spare(old) && request.has_wanted_life(&old.metadata.life, now()))
        {
            debug::step("another process is logging in, and the old token still works");
            let life = &mut spare.metadata.life;
            life.renew_at = life.ends_at.min(now() + PAUSE_WITH_SPARE);
            return Ok(spare);
        }
        self.lock(self.session.login.timeout)?;
        // That login may have brought the very token that is wanted.
        let mut fresh = cache
            .find(key, |token| request.accepts(&token.life, now()))
            .unwrap_or_default();
        fresh.take_if(|fresh| old.as_ref().is_some_and(|old| old.has_token_of(fresh)));
        if is_dead && fresh.is_none() {
            let goes_with_it =
                |other: &EntryKey| key.stage == Stage::Login && other.is_of_same_login(key);
            cache.retire(&key.account, |other, _| other == key || goes_with_it(other));
        }

        // Mint, and save.
        let of_earlier = Request {
            reuse: match request.reuse {
                Reuse::RecheckIfRepeated if is_dead => Reuse::Recheck,
                Reuse::RecheckIfRepeated => Reuse::AsIs,
                reuse => reuse,
            },
            has_spare: request.has_spare || old.as_ref().is_some_and(is_spare),
            ..request
        };
        let minted = fresh.map_or_else(
            || mint(of_earlier).map(|entry| cache.save(key, entry, now())),
            Ok,
        );
        let entry = match (minted, old.filter(is_spare)) {
            (Err(error), Some(spare))
                if error.kind != Kind::Usage && (is_good || request.reuse != Reuse::Recheck) =>
            {
                return Ok(until_its_end(spare, &error, now()));
            }
            (minted, _) => minted?,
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
        let Session {
            login,
            cache,
            environment,
            ..
        } = self.session;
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

    fn lock(&self, timeout: Duration) -> Result<()> {
        if self.lock.get().is_none() {
            let _ = self
                .lock
                .set(self.session.cache.lock(&self.key.account, timeout)?);
        }
        Ok(())
    }

    /// Only Keystone's own refusal counts against a token. What it says of a good one is kept.
    fn recheck(&self, key: &EntryKey, entry: &mut Entry, request: Request) -> Result<Standing> {
        let (cache, now) = (&self.session.cache, self.session.now());
        let (life, is_for_cluster) = (entry.metadata.life, entry.metadata.cluster.is_some());
        let is_asked_for = match request.reuse {
            _ if life.is_clock_set_back(now) => true,
            // Python's client asks before each call, which must not cost an exchange each.
            Reuse::RecheckIfRepeated if is_for_cluster && now - life.received_at < PAUSE => false,
            Reuse::RecheckIfRepeated => cache.note_caller(key, entry, now),
            Reuse::RecheckBriefly | Reuse::Recheck => true,
            Reuse::AsIs | Reuse::Never => false,
        };
        match (is_asked_for, is_for_cluster) {
            (false, _) => return Ok(Standing::Good),
            (true, true) => return Ok(Standing::Suspect),
            (true, false) => {}
        }

        let needs_answer = request.reuse == Reuse::Recheck || life.is_clock_set_back(now);
        let keystone = match self.session.keystone() {
            Err(_) if !needs_answer => return Ok(Standing::Good),
            keystone => keystone?,
        };
        let limit = if needs_answer {
            self.session.login.timeout
        } else {
            MAX_BRIEF_WAIT
        };
        let host = self.session.login.endpoint.host();
        match keystone.run_briefly(limit, host, keystone.client.validate(&entry.token)) {
            Ok(token) => {
                if update(&mut entry.metadata, &token, now) && self.lock(Duration::ZERO).is_ok() {
                    *entry = cache.save(key, entry.clone(), now);
                }
            }
            Err(error) if entry.metadata.is_ended_by(&error) => return Ok(Standing::Dead),
            Err(error) if needs_answer => return Err(error.into()),
            Err(error) if error.is_outage() => {
                warn(format_args!(
                    "Keystone is down, so a good token may be refused: {error}"
                ));
            }
            Err(_) => {}
        }
        Ok(Standing::Good)
    }
}

/// Takes over what Keystone says now, and tells whether that is news.
fn update(metadata: &mut Metadata, token: &Token, now: DateTime<Utc>) -> bool {
    let before = metadata.clone();
    metadata.roles = token.info.sorted_roles();
    if metadata.kind == TokenKind::Login {
        metadata.grant = Some(Grant::of(&token.info));
    }
    if metadata.life.is_clock_set_back(now) {
        metadata.life = Life::new(token.info.expires_at, token.server_time, now);
    }
    *metadata != before
}

/// Says that `spare` was not renewed, and has kubectl keep it for as long as it lasts.
fn until_its_end(mut spare: Entry, error: &Error, now: DateTime<Utc>) -> Entry {
    let life = &mut spare.metadata.life;
    let left = span(life.left(now));
    warn(format_args!(
        "the token ends in {left}, and was not renewed: {error}"
    ));
    if let Some(hint) = &error.hint {
        note(format_args!("hint: {hint}"));
    }
    life.renew_at = life.ends_at;
    spare
}

fn ensure_life(left: Duration, min_life: Duration) -> Result<()> {
    if left >= min_life {
        return Ok(());
    }
    let (left, min_life) = (span(left), span(min_life));
    Err(Error::failed(format!(
        "even a new token lasts only {left}, less than {min_life}"
    ))
    .with_hint("the cloud sets a token's life: ask for less with --min-ttl"))
}
