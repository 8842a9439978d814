//! Gets a token: look it up, lock, look again, log in, save.

mod attempt;
mod methods;
mod rescope;

use std::time::Duration;

use chrono::Utc;

pub use attempt::Attempt;

use crate::cache::{Entry, EntryKey, Facts, Lock, Place, Slot};
use crate::error::{Error, Kind, Result};
use crate::output::{note, span, warn};
use crate::session::{Session, lock_patience};
use crate::settings::{Key, Login};

/// kubectl is waiting, and the token is most likely good.
const RECHECK_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Trust {
    /// A cached token is taken as it is.
    #[default]
    Cached,
    /// It is checked at Keystone if this process has had it before.
    UnlessRepeated { parent: u32 },
    /// It is checked at Keystone.
    Verified,
    /// The same, and no secret is sent whose refusal might lock the account.
    Cautious,
    /// Logs in afresh, even with a secret that was just refused.
    Nothing,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub trust: Trust,
    pub min_life: Duration,
}

impl Request {
    fn accepts(&self, facts: &Facts) -> bool {
        let now = Utc::now();
        self.trust != Trust::Nothing
            && facts.life.is_fresh(now)
            && facts.life.left(now) >= self.min_life
    }

    fn parent(&self) -> Option<u32> {
        match self.trust {
            Trust::UnlessRepeated { parent } => Some(parent),
            _ => None,
        }
    }
}

pub struct Obtained {
    pub entry: Entry,
    pub place: Place,
}

pub fn obtain(session: &Session, request: Request) -> Result<Obtained> {
    let Session { login, cache, .. } = session;
    let key = EntryKey::of(login);
    let usable = |facts: &Facts| request.accepts(facts);
    let cached = |(slot, entry)| Obtained {
        place: cache.place(&slot),
        entry,
    };

    let revoked = match look_up(session, &key, usable).unwrap_or_else(warn_and_miss) {
        Some(found) if is_good(session, &key, &found.1, request)? => return Ok(cached(found)),
        found => found,
    };

    let lock = cache.lock(&key.family, lock_patience(login.timeout))?;
    let obtained = match (look_up(session, &key, usable).unwrap_or_default(), revoked) {
        (Some((slot, entry)), Some((_, revoked))) if entry.has_token_of(&revoked) => {
            cache.forget(&lock, &slot).unwrap_or_else(warn);
            save(session, &lock, &key, renew(session, &lock, &key, request)?)
        }
        // Another process logged in while this one waited.
        (Some(found), _) => cached(found),
        (None, _) => match renew(session, &lock, &key, request) {
            Ok(entry) => save(session, &lock, &key, entry),
            Err(error) => return last_minutes(session, &key, request, error).map(cached),
        },
    };
    if let Some(parent) = request.parent() {
        cache.note_caller(&key, &obtained.entry, parent, Utc::now());
    }
    ensure_life(&obtained.entry, request.min_life)?;
    Ok(obtained)
}

fn look_up(
    session: &Session,
    key: &EntryKey,
    wanted: impl Fn(&Facts) -> bool,
) -> Result<Option<(Slot, Entry)>> {
    for &store in session.cache.stores() {
        let slot = Slot {
            key: key.clone(),
            store,
        };
        if let Some(entry) = session.cache.load(&slot, &wanted)? {
            return Ok(Some((slot, entry)));
        }
    }
    Ok(None)
}

fn warn_and_miss<T>(error: Error) -> Option<T> {
    warn(error);
    None
}

/// Only Keystone's own refusal counts against a cached token.
fn is_good(session: &Session, key: &EntryKey, entry: &Entry, request: Request) -> Result<bool> {
    let validate = |deadline| -> Result<()> {
        let keystone = session.keystone()?;
        let call =
            async { tokio::time::timeout(deadline, keystone.client.validate(&entry.token)).await };
        let late = |_| Error::new(Kind::Outage, "Keystone did not answer in time");
        keystone.run(call).map_err(late)??;
        Ok(())
    };
    let outcome = match request.trust {
        Trust::Verified | Trust::Cautious => validate(Duration::MAX),
        Trust::UnlessRepeated { parent }
            if session.cache.note_caller(key, entry, parent, Utc::now()) =>
        {
            validate(RECHECK_DEADLINE)
        }
        _ => Ok(()),
    };
    match outcome {
        Err(error) if error.kind == Kind::Refused => Ok(false),
        Err(error) if matches!(request.trust, Trust::Verified | Trust::Cautious) => Err(error),
        _ => Ok(true),
    }
}

fn renew(session: &Session, lock: &Lock, key: &EntryKey, request: Request) -> Result<Entry> {
    let before = session.cache.setbacks(lock, &key.family);
    if let Some(error) = request
        .parent()
        .and_then(|p| before.recent_outage(p, Utc::now()))
    {
        return Err(error);
    }
    let mut setbacks = before.clone();
    let outcome = rescope::from_family(session, lock, key, request)
        .transpose()
        .unwrap_or_else(|| {
            let mut attempt = Attempt::new(session, key, &mut setbacks, request.trust);
            Ok(Entry::new(
                methods::log_in(&mut attempt)?,
                &session.login,
                Utc::now(),
            ))
        });
    if let (
        Err(
            error @ Error {
                kind: Kind::Outage, ..
            },
        ),
        Some(parent),
    ) = (&outcome, request.parent())
    {
        setbacks.note_outage(parent, error, Utc::now());
    }
    if setbacks != before {
        session.cache.save_setbacks(lock, &key.family, &setbacks);
    }
    outcome
}

fn save(session: &Session, lock: &Lock, key: &EntryKey, entry: Entry) -> Obtained {
    warn_of_overruled_names(&session.login, &entry.facts);
    let place = session
        .cache
        .save(lock, key, &entry)
        .unwrap_or_else(|error| {
            warn(format_args!("the token is not cached: {error}"));
            Place::Nowhere
        });
    Obtained { entry, place }
}

/// A token that is due for renewal still works, which beats failing for want of a new one.
fn last_minutes(
    session: &Session,
    key: &EntryKey,
    request: Request,
    error: Error,
) -> Result<(Slot, Entry)> {
    let may_do = matches!(error.kind, Kind::Outage | Kind::NeedsPerson)
        && matches!(request.trust, Trust::Cached | Trust::UnlessRepeated { .. });
    let now = Utc::now();
    let will_do = |facts: &Facts| {
        may_do && facts.life.is_alive(now) && facts.life.left(now) >= request.min_life
    };
    let Ok(Some((slot, mut entry))) = look_up(session, key, will_do) else {
        return Err(error);
    };
    if !is_good(session, key, &entry, request)? {
        return Err(error);
    }
    let life = &mut entry.facts.life;
    warn(format_args!(
        "the token ends in {}, and was not renewed: {error}",
        span(life.left(now))
    ));
    if let Some(hint) = &error.hint {
        note(format_args!("hint: {hint}"));
    }
    life.renew_at = life.ends_at;
    Ok((slot, entry))
}

fn ensure_life(entry: &Entry, min_life: Duration) -> Result<()> {
    let left = entry.facts.life.left(Utc::now());
    if left >= min_life {
        return Ok(());
    }
    let message = format!(
        "even a new token lasts only {}, less than {}",
        span(left),
        span(min_life)
    );
    Err(Error::failed(message)
        .with_hint("Keystone sets a token's life: ask for less with --min-ttl"))
}

/// An id beats the name beside it, which surprises whoever changed only the name.
fn warn_of_overruled_names(login: &Login, facts: &Facts) {
    use crate::cache::TokenScope::{Domain, Project};
    let mut actual = vec![
        (Key::UserId, Key::Username, &facts.user.name),
        (
            Key::UserDomainId,
            Key::UserDomainName,
            &facts.user.domain.name,
        ),
    ];
    match &facts.scope {
        Project(project) => actual.extend([
            (Key::ProjectId, Key::ProjectName, &project.name),
            (
                Key::ProjectDomainId,
                Key::ProjectDomainName,
                &project.domain.name,
            ),
        ]),
        Domain(domain) => actual.push((Key::DomainId, Key::DomainName, &domain.name)),
        _ => {}
    }
    for (id, name, actual) in actual {
        if let (Some(by_id), Some(by_name)) = (login.settings.get(id), login.settings.get(name))
            && !by_name.text().eq_ignore_ascii_case(actual)
        {
            warn(format_args!(
                "{} {:?} from {} is ignored: the {} from {} wins, and is that of {actual:?}",
                name.name(),
                by_name.text(),
                by_name.origin,
                id.name(),
                by_id.origin,
            ));
        }
    }
}
