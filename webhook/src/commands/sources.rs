//! Builds the authenticator from the flags, with the servers whose word it takes.

use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use keystone_shared::Client;

use super::options::{ClusterTokenOptions, IdentityOptions, KeystoneOptions};
use crate::authn::cluster_token::{Discovery, IssuerKeys, Verifier};
use crate::authn::keystone::{Config, Http, Keystone};
use crate::authn::{Authenticator, JwsKeys};
use crate::identity::Admission;
use crate::probe;
use crate::readiness::Readiness;
use crate::usage::UsageError;

/// The servers that an authenticator depends on.
pub struct Sources {
    /// For requests that are not validations.
    pub keystone: Option<Client>,
    pub issuer: Option<(Discovery, Arc<IssuerKeys>)>,
}

impl Sources {
    /// Keystone is left out only if there is an issuer, and no URL for it. It sends no request.
    pub fn authenticator(
        options: &KeystoneOptions,
        config: &Config,
        cluster_tokens: Option<&ClusterTokenOptions>,
        identity: &IdentityOptions,
    ) -> anyhow::Result<(Authenticator, Self)> {
        let discovery = cluster_tokens
            .map(ClusterTokenOptions::discovery)
            .transpose()?;
        let issuer = discovery.flatten().zip(cluster_tokens);
        let mut http = None;
        if issuer.is_none() || options.url().is_some() {
            http = Some(
                Http::new(options.client_config()?).context("cannot set up the Keystone client")?,
            );
        }
        let admission = identity.admission.admission()?;
        let mut sources = Self {
            keystone: http.as_ref().map(|http| http.unpooled.clone()),
            issuer: None,
        };
        let verifier = issuer
            .map(|(discovery, options)| {
                sources.add_issuer(
                    discovery,
                    &options.audience,
                    &admission,
                    config.lists_groups,
                )
            })
            .transpose()?;
        let keystone = http.map(|http| Keystone::new(config, http, admission));
        let jws_keys = options
            .jws_public_keys
            .clone()
            .map(JwsKeys::load)
            .transpose()
            .context("--jws-public-keys")?;
        Ok((
            Authenticator::new(keystone, jws_keys, verifier, identity.naming()),
            sources,
        ))
    }

    fn add_issuer(
        &mut self,
        discovery: Discovery,
        audiences: &[String],
        admission: &Admission,
        lists_groups: bool,
    ) -> Result<Verifier, UsageError> {
        if audiences.is_empty() {
            let hint =
                "`keystone-webhook issuer cluster-config --output audiences` prints this cluster's";
            return Err(UsageError {
                problem: "--issuer-url needs --audience".into(),
                hint: hint.into(),
            });
        }
        let source = discovery.clone();
        let keys = IssuerKeys::new(move || source.clone().keys().boxed());
        let verifier = Verifier::new(
            discovery.issuer.clone(),
            audiences,
            Arc::clone(&keys),
            admission.clone(),
            lists_groups,
        );
        self.issuer = Some((discovery, keys));
        Ok(verifier)
    }

    /// Asks each in the background. Logins are not ready until all have answered.
    pub fn follow(self, readiness: &Readiness) {
        if let Some(client) = self.keystone {
            probe::start(client, readiness);
        }
        if let Some((_, keys)) = self.issuer {
            keys.follow(readiness);
        }
    }
}
