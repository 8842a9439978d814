//! `logout`: revokes cached tokens and forgets them.

use std::time::Duration;

use chrono::Utc;

use crate::args::Options;
use crate::cache::{Cache, CacheFlags, Entry, EntryKey, Facts, Mode, Slot};
use crate::context::{ContextFlags, Invocation};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::keystone::Keystone;
use crate::output::note;
use crate::session::{Session, lock_patience};
use crate::settings::{self, Key, Layer};

#[derive(clap::Args)]
pub struct Args {
    /// Every token in the cache, of any user and cloud
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    context: ContextFlags,
}

pub fn run(args: &Args, options: Options, environment: Environment) -> Result<()> {
    let of_context = args
        .context
        .invocation(options.clone(), environment.clone());
    let (caches, timeout, family) = if args.all {
        let mut invocations = match of_context {
            // A broken kubeconfig must not keep tokens alive.
            Err(_) if args.context.context.is_none() => vec![],
            invocation => vec![invocation?],
        };
        invocations.push(Invocation::direct(options, environment));
        (caches_of(&invocations)?, timeout_of(&invocations[0])?, None)
    } else {
        let Session { login, cache, .. } = of_context?.session()?;
        (
            vec![cache],
            login.timeout,
            Some(EntryKey::of(&login).family),
        )
    };

    let mut outcomes = Vec::new();
    for cache in &caches {
        let mut slots = cache.slots()?;
        slots.retain(|slot| {
            family
                .as_ref()
                .is_none_or(|family| *family == slot.key.family)
        });
        outcomes.extend(slots.iter().map(|slot| end(cache, slot, timeout)));
    }
    if outcomes.is_empty() {
        note("No token is cached.");
    }
    let mut faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    faults.dedup_by(|one, other| one.message == other.message);
    let last = faults.pop();
    faults.iter().for_each(Error::report);
    last.map_or(Ok(()), Err)
}

/// Their folders, each once, even where one is told to keep no more tokens.
fn caches_of(invocations: &[Invocation]) -> Result<Vec<Cache>> {
    let open = |invocation: &Invocation| {
        let flags = CacheFlags {
            mode: Some(Mode::Auto),
            folder: invocation.options.cache.folder.clone(),
        };
        Cache::new(&flags, &invocation.environment)
    };
    let mut caches = invocations.iter().map(open).collect::<Result<Vec<_>>>()?;
    caches.dedup_by(|one, other| one.folder() == other.folder());
    Ok(caches)
}

fn timeout_of(invocation: &Invocation) -> Result<Duration> {
    let variables = Layer::of_variables(&invocation.environment)?;
    let flag = invocation.options.settings.values.get(Key::Timeout);
    settings::timeout(flag.or(variables.get(Key::Timeout)))
}

fn end(cache: &Cache, slot: &Slot, timeout: Duration) -> Result<()> {
    let lock = cache.lock(&slot.key.family, lock_patience(timeout))?;
    let has_ended = || matches!(cache.load(slot, is_unexpired), Ok(None));
    let entry = match cache.load(slot, |_| true) {
        Err(_) if has_ended() => return Ok(()),
        entry => entry.map_err(|error| {
            error.with_hint(
                "log out from the desktop session that has the keyring, once it is unlocked",
            )
        })?,
    };
    let outcome = entry.map_or(Ok(()), |entry| revoke(&entry, timeout));
    cache.forget(&lock, slot).and(outcome)
}

fn is_unexpired(facts: &Facts) -> bool {
    !facts.life.left(Utc::now()).is_zero()
}

fn revoke(Entry { token, facts }: &Entry, timeout: Duration) -> Result<()> {
    let what = format!("the token of {}, {}", facts.user, facts.scope);
    if facts.supplied || !is_unexpired(facts) {
        let why = if facts.supplied {
            "You supplied it, so it stays valid."
        } else {
            "It had expired."
        };
        note(format_args!("Forgot {what}. {why}"));
        return Ok(());
    }
    let at_keystone = || -> Result<()> {
        let endpoint = facts
            .auth_url
            .parse()
            .map_err(|e| Error::failed(format!("its auth URL {e}")))?;
        let keystone = Keystone::new(&endpoint, &facts.tls, timeout)?;
        match keystone.run(keystone.client.revoke(token)) {
            Err(error) if error.is_rejection() => {}
            outcome => return Ok(outcome?),
        }
        // It may have gone with the token that it was made from, or have no right to revoke itself.
        match keystone.run(keystone.client.validate(token)) {
            Ok(_) => Err(Error::failed(
                "Keystone does not let it revoke itself, as with a credential that has access rules",
            )),
            Err(error) if error.is_rejection() => Ok(()),
            Err(error) => Err(error.into()),
        }
    };
    at_keystone().map_err(|error| {
        let until = super::expiry(facts);
        Error::failed(format!(
            "forgot {what}, but it stays valid until {until}: {error}"
        ))
    })?;
    note(format_args!("Revoked {what}."));
    Ok(())
}
