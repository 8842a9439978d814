//! Makes a confined token: one of a trust from the user to the same user, for the login token's
//! project and roles. Keystone trades it for no other token, and gives it no credential.

use chrono::{DateTime, DurationRound, TimeDelta, Timelike, Utc};
use keystone_shared::{Error as ApiError, Scope, StoredTrust, Token};
use serde::{Deserialize, Serialize};

use super::flow::{Flow, Request};
use crate::cache::{Entry, Grant, Metadata, Place, TokenKind, file_name, hash};
use crate::error::{Error, Kind, Result};
use crate::keystone::Keystone;
use crate::session::Session;

/// Beyond the login token's end, so that a month of logins needs two trusts at most.
const TRUST_LIFE: TimeDelta = TimeDelta::days(32);
/// Of trusts that look right, and of new ones that Keystone calls duplicates.
const MAX_TRIES: usize = 4;
const MAX_SHIFT_HOURS: u32 = 240;

/// What the last login for this user, project and roles found, which spares the next its search.
#[derive(Serialize, Deserialize)]
enum Way {
    Trust(StoredTrust),
    OnlyMappedRoles,
}

pub fn confine(flow: &Flow, login: &Entry, request: Request) -> Result<Entry> {
    let (session, facts) = (flow.session, &login.metadata);
    let (Some(grant), Some(project)) = (&facts.grant, facts.project()) else {
        return Err(Error::failed("Keystone has not named the token's project and roles"));
    };
    if grant.is_delegated {
        return Ok(as_it_is(login, TokenKind::Delegated));
    }
    let search =
        Search { session, keystone: session.keystone()?, login, grant, project: &project.id };
    let subject = [&facts.auth_url, &facts.user.id, &project.id].into_iter().chain(&grant.role_ids);
    let file = file_name(subject.map(String::as_str), "trust");
    let known = session.cache.note(&file);
    let (way, token) = flow.unless_down(&facts.auth_url, request, || {
        search.run(known).map_err(|error| search.explain(error))
    })?;
    session.cache.set_note(&file, Some(&way));
    Ok(match token {
        Some(token) => search.entry(token),
        None => as_it_is(login, TokenKind::Federated),
    })
}

/// A copy of the login token, for a cluster. `kind` says why it is not confined.
pub fn as_it_is(login: &Entry, kind: TokenKind) -> Entry {
    let mut entry = login.clone();
    entry.metadata.kind = kind;
    entry
}

struct Search<'a> {
    session: &'a Session,
    keystone: &'a Keystone,
    login: &'a Entry,
    grant: &'a Grant,
    project: &'a str,
}

impl Search<'_> {
    fn run(&self, known: Option<Way>) -> Result<(Way, Option<Token>), ApiError> {
        match known {
            Some(Way::OnlyMappedRoles) if self.has_only_mapped_roles()? => {
                return Ok((Way::OnlyMappedRoles, None));
            }
            Some(Way::Trust(trust)) if self.fits(&trust) => match self.token_of(&trust) {
                Ok(Some(token)) => return Ok((Way::Trust(trust), Some(token))),
                Err(error) if error.is_outage() => return Err(error),
                _ => {}
            },
            _ => {}
        }
        match self.find_or_create() {
            Ok((trust, token)) => Ok((Way::Trust(trust), Some(token))),
            Err(error) if !error.is_outage() && self.has_only_mapped_roles()? => {
                Ok((Way::OnlyMappedRoles, None))
            }
            Err(error) => Err(error),
        }
    }

    fn find_or_create(&self) -> Result<(StoredTrust, Token), ApiError> {
        let (client, token) = (&self.keystone.client, &self.login.token);
        let user = &self.login.metadata.user.id;
        for turn in 0..MAX_TRIES {
            let mut trusts = self.keystone.run(client.trusts_of_trustee(token, user))?;
            trusts.retain(|trust| self.fits(trust));
            for trust in trusts.iter().take(MAX_TRIES) {
                if let Some(token) = self.token_of(trust)? {
                    return Ok((trust.clone(), token));
                }
            }
            if trusts.len() >= MAX_TRIES {
                break;
            }
            let (roles, end) = (&self.grant.role_ids, self.end_of_new_trust(turn));
            match self.keystone.run(client.create_own_trust(token, user, self.project, roles, end))
            {
                // A parallel login has just made it, or it was made and deleted.
                Err(ApiError::Refused { status: 409, .. }) => {}
                Err(error) => return Err(error),
                Ok(trust) => match self.token_of(&trust)? {
                    Some(token) => return Ok((trust, token)),
                    None => break,
                },
            }
        }
        Err(ApiError::NotKeystone {
            url: self.login.metadata.auth_url.clone(),
            what: "no trust gives exactly the login's roles".to_owned(),
        })
    }

    fn fits(&self, trust: &StoredTrust) -> bool {
        let Metadata { user, expires_at, .. } = &self.login.metadata;
        let outlives_login = |end: DateTime<Utc>| {
            end >= *expires_at && end.minute() * 60 + end.second() == self.mark()
        };
        [&trust.trustor_user_id, &trust.trustee_user_id] == [&user.id; 2]
            && trust.project_id.as_deref() == Some(self.project)
            && !trust.impersonation
            && trust.remaining_uses.is_none()
            && trust.redelegation_count.unwrap_or(0) == 0
            && trust.expires_at.is_some_and(outlives_login)
    }

    /// Keystone lists trusts without their roles, and lets them carry no label. So the second of the
    /// hour at which one of ours ends stands for its roles.
    fn mark(&self) -> u32 {
        let [first, second, ..] = hash(self.grant.role_ids.iter().map(String::as_str));
        u32::from(u16::from_be_bytes([first, second])) % 3600
    }

    /// Parallel logins pick the same time, so only one of them makes the trust. A deleted trust
    /// keeps its time taken, so later turns go elsewhere.
    fn end_of_new_trust(&self, turn: usize) -> DateTime<Utc> {
        let end = self.login.metadata.expires_at;
        let hours = match turn {
            0 | 1 => turn as u32,
            _ => getrandom::u32().unwrap_or_default() % MAX_SHIFT_HOURS,
        };
        let day = end.duration_trunc(TimeDelta::days(1)).unwrap_or(end);
        let rest = TRUST_LIFE + TimeDelta::seconds((hours * 3600 + self.mark()).into());
        day.checked_add_signed(rest).unwrap_or(end)
    }

    /// Nothing if the trust is gone, or its token is not exactly the login's, confined.
    fn token_of(&self, trust: &StoredTrust) -> Result<Option<Token>, ApiError> {
        let scope = Scope::Trust(trust.id.clone());
        let token = match self.keystone.rescope(&self.login.token, Some(&scope)) {
            Err(ApiError::Refused { status: 404, .. }) => return Ok(None),
            outcome => outcome?,
        };
        let info = &token.info;
        let is_right = info.is_confined()
            && info.user.id == self.login.metadata.user.id
            && info.project.as_ref().is_some_and(|it| it.id == self.project)
            && Grant::of(info).role_ids == self.grant.role_ids;
        let outcome = match is_right {
            true if info.user.federation.is_some() => self.empty_keystones_cache(&scope),
            _ => Ok(()),
        };
        if is_right && outcome.is_ok() {
            return Ok(Some(token));
        }
        self.session.keep_for_logout(token);
        outcome.map(|()| None)
    }

    /// A federated user's trust token can be rescoped for as long as Keystone's cache of tokens has
    /// it, which alone knows it as federated. Any revocation empties that cache.
    fn empty_keystones_cache(&self, scope: &Scope) -> Result<(), ApiError> {
        let unused = self.keystone.rescope(&self.login.token, Some(scope))?;
        let revoked = self.keystone.run(self.keystone.client.revoke(&unused.id));
        revoked.inspect_err(|_| self.session.keep_for_logout(unused))
    }

    /// Such a user can make nothing that lasts, in any project. One role that Keystone keeps, in
    /// whichever project, would be enough for an application credential.
    fn has_only_mapped_roles(&self) -> Result<bool, ApiError> {
        let Entry { token, metadata, .. } = self.login;
        let assigned = self.keystone.client.assigned_projects(token, &metadata.user.id);
        match self.grant.is_federated.then(|| self.keystone.run(assigned)) {
            Some(Ok(projects)) => Ok(projects.is_empty()),
            Some(Err(error)) if error.is_outage() => Err(error),
            _ => Ok(false),
        }
    }

    /// It ends with the login token, and is renewed with it.
    fn entry(&self, token: Token) -> Entry {
        let metadata =
            Metadata { kind: TokenKind::Confined, supplied: false, ..self.login.metadata.clone() };
        Entry { token: token.id, metadata, place: Place::Nowhere }
    }

    fn explain(&self, cause: ApiError) -> Error {
        if !matches!(cause, ApiError::Refused { .. } | ApiError::NotKeystone { .. }) {
            return self.session.with_fitting_hint(cause.into());
        }
        let host = self.session.login.endpoint.host();
        let message =
            format!("no token is sent, since {host} gives no trust to confine it with: {cause}");
        Error::new(Kind::Refused, message).with_hint(format!(
            "with an unconfined token, the cluster's operators could enter all your projects and keep access after a new \
             password; if you trust them with that, set KUBECTL_KEYSTONE_UNCONFINED=1, or run: {}",
            self.session.kubeconfig_line(&["--unconfined"])
        ))
    }
}
