//! `logout`: revokes cached tokens and forgets them.

use std::time::Duration;

use chrono::Utc;

use crate::args::Options;
use crate::cache::{Cache, Entry, EntryKey, Facts, Slot};
use crate::context::{ContextFlags, Invocation};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::keystone::Keystone;
use crate::output::note;
use crate::session::lock_patience;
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
    let invocation = match args
        .context
        .invocation(options.clone(), environment.clone())
    {
        // The stanza may name the cache's folder, but a broken kubeconfig must not keep tokens alive.
        Err(_) if args.all && args.context.context.is_none() => {
            Invocation::direct(options, environment)
        }
        invocation => invocation?,
    };
    let (cache, timeout, family) = if args.all {
        let Invocation {
            options,
            environment,
            ..
        } = &invocation;
        let variables = Layer::of_variables(environment)?;
        let timeout = options
            .settings
            .values
            .get(Key::Timeout)
            .or(variables.get(Key::Timeout));
        (
            Cache::new(&options.cache, environment)?,
            settings::timeout(timeout)?,
            None,
        )
    } else {
        let session = invocation.session()?;
        (
            session.cache,
            session.login.timeout,
            Some(EntryKey::of(&session.login).family),
        )
    };

    let mut slots = cache.slots()?;
    slots.retain(|slot| {
        family
            .as_ref()
            .is_none_or(|family| *family == slot.key.family)
    });
    if slots.is_empty() {
        note("No token is cached.");
    }
    let mut faults: Vec<_> = slots
        .iter()
        .filter_map(|slot| end(&cache, slot, timeout).err())
        .collect();
    faults.dedup_by(|one, other| one.message == other.message);
    let last = faults.pop();
    faults.iter().for_each(Error::report);
    last.map_or(Ok(()), Err)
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
