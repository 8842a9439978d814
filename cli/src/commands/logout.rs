//! `logout`: revokes the tokens that the plugin obtained, and forgets them and the secrets that
//! would bring new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::describe::expiry;
use crate::cache::{
    Cache, Entry, EntryKey, Facts, KeptSecret, Metadata, QualifiedName, Record, Spelling, Stage,
    TokenKind,
};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::keystone::Keystone;
use crate::methods;
use crate::secrets::Secrets;
use crate::session::Session;
use crate::settings::{self, Key, Layer};
use crate::terminal::output::{note, report};

const KEYRING_HINT: &str =
    "log out from the desktop session that has the keyring, once it is unlocked";

#[derive(clap::Args)]
pub struct Args {
    /// Every token and remembered secret in the cache, of any user and cloud
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    context: ContextFlags,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let (invocation, caches) = match args.all {
        true => invocation.every_cache(&args.context)?,
        false => {
            let own = invocation.on_context(&args.context)?;
            let cache = own.session()?.cache;
            (own, vec![cache])
        }
    };
    let session = invocation.session().ok();
    let mut logout = Logout {
        session: session.as_ref(),
        environment: &invocation.environment,
        timeout: session
            .as_ref()
            .map_or_else(|| timeout_of(&invocation), |it| Ok(it.login.timeout))?,
        outages: BTreeMap::new(),
    };
    let mut outcomes = Vec::new();
    for cache in &caches {
        let accounts = match session.as_ref().filter(|_| !args.all) {
            Some(session) => accounts_of_user(session)?,
            None => cache.accounts()?,
        };
        for account in accounts {
            match logout.end_account(cache, &account) {
                Ok(of_records) => outcomes.extend(of_records),
                Err(error) => outcomes.push(Err(error)),
            }
        }
    }
    if outcomes.is_empty() {
        note("No token is cached.");
    }
    let mut faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    faults.dedup_by(|one, other| one.message == other.message);
    let last = faults.pop();
    faults.iter().for_each(report);
    last.map_or(Ok(()), Err)
}

fn timeout_of(invocation: &Invocation) -> Result<Duration> {
    let variables = Layer::of_variables(&invocation.environment)?;
    let flag = invocation.flags.values.get(Key::Timeout);
    settings::timeout(flag.or(variables.get(Key::Timeout)))
}

/// Each way to spell a user has its own account. A credential or a supplied token is a login
/// apart, whoever owns it, but a token that the plugin has confined is always its user's.
fn accounts_of_user(Session { login, cache, .. }: &Session) -> Result<BTreeSet<String>> {
    let own = EntryKey::of(login).account;
    if login.auth_type.has_fixed_scope || login.supplied_token().is_some() {
        return Ok([own].into());
    }
    let is_personal = |Record { facts, .. }: &Record<Metadata>| {
        facts.is_ours_to_revoke() && !facts.methods.iter().any(|it| it.ends_with("_credential"))
    };
    let tokens = cache.records()?.into_iter().filter(is_personal);
    let passwords = cache.records::<KeptSecret>()?.into_iter();
    let passwords = passwords.filter(|it| it.facts.kind == Key::Password.name());
    let known: Vec<_> = (tokens.map(|it| (it.key.account, it.facts.auth_url, it.facts.user)))
        .chain(passwords.filter_map(|it| Some((it.key.account, it.facts.auth_url, it.facts.user?))))
        .collect();

    let spelling = Spelling::of(login);
    let is_same_user = |url: &str, user: &QualifiedName| {
        spelling.as_ref().is_some_and(|spelling| spelling.names(url, user))
            || (known.iter()).any(|(account, own_url, own_user)| {
                *account == own && own_url == url && own_user.id == user.id
            })
    };
    let others = known.iter().filter(|(_, url, user)| is_same_user(url, user));
    Ok(others.map(|(account, ..)| account).chain([&own]).cloned().collect())
}

struct Logout<'a> {
    session: Option<&'a Session>,
    environment: &'a Environment,
    timeout: Duration,
    /// By auth URL, so that each Keystone is waited for once.
    outages: BTreeMap<String, Error>,
}

impl Logout<'_> {
    /// The outcome for each of its records.
    fn end_account(&mut self, cache: &Cache, account: &str) -> Result<Vec<Result<()>>> {
        let _lock = cache.lock(account, self.timeout * settings::LOCK_WAIT_IN_TIMEOUTS)?;
        let (mut secrets, mut tokens) =
            (cache.records::<KeptSecret>()?, cache.records::<Metadata>()?);
        secrets.retain(|record| record.key.account == account);
        tokens.retain(|record| record.key.account == account);
        // Revoking a refresh token may take a remembered client secret.
        secrets.sort_by_key(|record| record.facts.grantor.is_none());
        tokens.sort_by_key(|record| record.facts.kind == TokenKind::Login);

        let mut outcomes: Vec<_> = secrets.iter().map(|it| self.end_secret(cache, it)).collect();
        outcomes.extend(tokens.iter().map(|it| self.end_token(cache, it)));
        cache.remove_damaged::<KeptSecret>(account)?;
        cache.remove_damaged::<Metadata>(account)?;
        Ok(outcomes)
    }

    fn end_secret(&self, cache: &Cache, record: &Record<KeptSecret>) -> Result<()> {
        let out_of_reach = |error: Error| error.with_hint(KEYRING_HINT);
        let token = match record.facts.grantor {
            Some(_) => cache.reveal(record).map_err(out_of_reach)?,
            None => None,
        };
        // The settings' client secret goes only to the provider of their own refresh token.
        let client_secret = || match self.session {
            Some(session)
                if EntryKey::of_refresh_token(&session.login).is_of_same_login(&record.key) =>
            {
                Ok(Secrets::new(session).optional(Key::ClientSecret)?.map(|it| it.value))
            }
            _ => Ok(None),
        };
        let is_revoked = token.map_or(Ok(false), |token| {
            methods::revoke_refresh_token(
                &record.facts,
                &token,
                client_secret,
                self.timeout,
                self.environment,
            )
        });
        cache.remove(record).map_err(out_of_reach)?;

        let what = record.facts.describe();
        let is_revoked = is_revoked.map_err(|error| {
            Error::failed(format!("forgot {what}, but it is not revoked: {error}"))
        })?;
        note(format_args!("{} {what}.", if is_revoked { "Revoked" } else { "Forgot" }));
        Ok(())
    }

    /// This machine's clock may be wrong, so Keystone is asked even if the token seems to have ended.
    fn end_token(&mut self, cache: &Cache, record: &Record<Metadata>) -> Result<()> {
        let facts = &record.facts;
        let (what, until) = (facts.describe(), expiry(facts));
        let seems_ended = facts.life.left(self.environment.clock.now()).is_zero();
        let entry = match cache.open(record) {
            Err(_) if seems_ended => return Ok(()),
            entry => entry.map_err(|error| error.with_hint(KEYRING_HINT))?,
        };
        let revoked = entry.filter(|_| facts.is_ours_to_revoke()).map(|entry| self.revoke(&entry));
        cache.remove(record)?;
        let line = match revoked {
            Some(Err(error)) if !seems_ended => {
                return Err(Error::failed(format!(
                    "forgot {what}, but it stays valid until {until}: {error}"
                )));
            }
            Some(Ok(false) | Err(_)) if seems_ended => format!("Forgot {what}. It had expired."),
            Some(_) => format!("Revoked {what}."),
            None if facts.cluster.is_some() => {
                format!("Forgot {what}. Nothing can revoke it, and its end is {until}.")
            }
            None if facts.kind == TokenKind::Login && facts.supplied => {
                format!("Forgot {what}. You supplied it, so it stays valid.")
            }
            None if facts.is_ours_to_revoke() && !seems_ended => {
                format!("Forgot {what}. It could not be read, so it stays valid until {until}.")
            }
            None => return Ok(()),
        };
        note(match record.key.stage {
            Stage::Retired => line.replacen(" the ", " an earlier ", 1),
            _ => line,
        });
        Ok(())
    }

    /// Whether it was still alive.
    fn revoke(&mut self, Entry { token, metadata, .. }: &Entry) -> Result<bool> {
        if let Some(outage) = self.outages.get(&metadata.auth_url) {
            return Err(outage.clone());
        }
        let endpoint = metadata.auth_url.parse();
        let endpoint =
            endpoint.map_err(|problem| Error::failed(format!("its auth URL {problem}")))?;
        let keystone = Keystone::new(&endpoint, &metadata.tls, self.timeout, self.environment)?;
        let outcome = match keystone.run(keystone.client.revoke(token)) {
            // It may have gone with the token that it was made from, or have no right to revoke itself.
            Err(error) if metadata.is_ended_by(&error) => match keystone.validate(token) {
                Ok(_) => Err(Error::failed(
                    "Keystone does not let it revoke itself, as with a credential that has access rules",
                )),
                Err(error) if metadata.is_ended_by(&error) => Ok(false),
                Err(error) => Err(error.into()),
            },
            outcome => outcome.map(|()| true).map_err(Error::from),
        };
        outcome.inspect_err(|error| {
            if error.kind == Kind::Outage {
                self.outages.insert(metadata.auth_url.clone(), error.clone());
            }
        })
    }
}
