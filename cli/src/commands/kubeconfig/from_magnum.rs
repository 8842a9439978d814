//! `--cluster` and `--all`: the contexts for a project's Magnum clusters.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write, stderr};

use super::Args;
use super::cluster::{NewCluster, checked_server, magnum_url_of};
use super::entries::Plan;
use super::source::{Pinning, Source};
use crate::commands::clusters;
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::{Authority, Entry, Kubeconfig, Stanza};
use crate::magnum::{Cluster, Magnum};
use crate::session::Session;
use crate::settings::Key;
use crate::terminal::output::{note, printable, shell_line};

const MAX_LISTED_NAMES: usize = 20;
const NO_CA: &str = "ask the cluster's creator for the line that `kubectl keystone share` prints. The \
    cloud's operators can give the CA to the whole project, with this line in Magnum's policy.yaml: \
    \"certificate:get\": \"rule:admin_or_project_reader\"";

/// The plans, and the kubeconfig as it is once the user has logged in.
pub fn plans(args: &Args, invocation: &Invocation) -> Result<(Kubeconfig, Vec<Plan>)> {
    let authority = args.authority(&invocation.environment)?;
    let inherited = inherited_stanza(args, invocation)?;
    let session = Source::for_new_context(inherited.clone(), Pinning::Keep, invocation)?.session?;
    let magnum = clusters::magnum(&session)?;
    let listed = magnum.clusters()?;
    let config = args.context.read(&invocation.environment)?;
    let contexts = config.clusters_by_context();
    let planner =
        Planner { args, invocation, inherited, session: &session, config: &config, contexts };

    let skip = |cluster: &Cluster, why: Error| {
        let name = if cluster.has_namesake { &cluster.unique_name() } else { cluster.name() };
        if !args.all {
            return Err(Error {
                message: format!("cannot add the cluster {name:?}: {why}"),
                ..why
            });
        }
        note(format_args!("Skipped the cluster {name:?}: {why}."));
        Ok(why.hint)
    };
    let chosen = match &args.cluster {
        Some(name) => vec![planner.choose(&listed, name)?],
        None => listed.iter().collect(),
    };
    let (mut usable, mut hints): (Vec<(&Cluster, Plan)>, _) = (Vec::new(), Vec::new());
    for cluster in chosen {
        let is_taken = |name: &str| usable.iter().any(|(_, plan)| plan.context == name);
        match planner.plan(cluster, magnum.url_of(cluster), is_taken) {
            Ok(plan) => usable.push((cluster, plan)),
            Err(why) => hints.extend(skip(cluster, why)?),
        }
    }

    let authorities = match authority {
        Some(given) => vec![Ok(Some(given))],
        None => fetch_authorities(&magnum, &Vec::from_iter(usable.iter().map(|(it, _)| *it)))?,
    };
    let mut plans = Vec::new();
    for ((cluster, mut plan), authority) in usable.into_iter().zip(authorities) {
        let Some(new) = &mut plan.cluster else { continue };
        let known = || planner.known_authority(&plan.context, new);
        let withheld = || Error::failed("Magnum gives its CA only to its creator").with_hint(NO_CA);
        match authority.and_then(|it| it.or_else(known).ok_or_else(withheld)) {
            Ok(authority) => {
                new.authority = Some(authority);
                plans.push(plan);
            }
            Err(why) => hints.extend(skip(cluster, why)?),
        }
    }
    hints.sort();
    hints.dedup();
    hints.iter().for_each(|hint| note(format_args!("hint: {hint}")));
    match (plans.is_empty(), listed.is_empty()) {
        (true, true) => Err(Error::failed("the project has no cluster")),
        (true, false) => Err(Error::failed("none of the project's clusters could be added")),
        (false, _) => Ok((config, plans)),
    }
}

/// The named or the current context's, where `clusters` would use that.
fn inherited_stanza(args: &Args, invocation: &Invocation) -> Result<Option<Stanza>> {
    let config = args.context.read(&invocation.environment)?;
    let is_usable = |name: &String| {
        config.our_stanza(Some(name)).is_ok_and(|it| it.is_some())
            && !invocation.flags.name_login(|key| matches!(key, Key::RegionName | Key::Timeout))
    };
    let context = args.context.context.clone().filter(is_usable);
    if context.is_none() && config.current_context().is_none() {
        return Ok(None);
    }
    let found = clusters::login(invocation, &ContextFlags { context, ..args.context.clone() })?;
    match found.is_of_context {
        true => {
            found.context.read(&found.environment)?.our_stanza(found.context.context.as_deref())
        }
        false => Ok(None),
    }
}

fn fetch_authorities(
    magnum: &Magnum,
    clusters: &[&Cluster],
) -> Result<Vec<Result<Option<Authority>>>> {
    let (total, done) = (clusters.len(), Cell::new(0));
    let shows_progress = total > 1 && stderr().is_terminal();
    let show = |line: String| _ = shows_progress.then(|| stderr().write_all(line.as_bytes()));
    let fetched = magnum.authorities(clusters, || {
        done.set(done.get() + 1);
        show(format!("\rFetching CAs: {} of {total}", done.get()));
    });
    show("\n".to_owned());
    let check = |pem: String| {
        Authority::of_pem(&pem).map_err(|why| {
            Error::failed(format!("cannot use the CA that Magnum gives: {why}"))
                .with_hint("tell the cloud's operators")
        })
    };
    Ok(fetched?.into_iter().map(|pem| pem?.map(check).transpose()).collect())
}

struct Planner<'a> {
    args: &'a Args,
    invocation: &'a Invocation,
    inherited: Option<Stanza>,
    /// The login that found the clusters.
    session: &'a Session,
    config: &'a Kubeconfig,
    contexts: BTreeMap<&'a str, Entry<'a>>,
}

impl Planner<'_> {
    fn choose<'c>(&self, listed: &'c [Cluster], wanted: &str) -> Result<&'c Cluster> {
        let named: Vec<_> = listed.iter().filter(|it| it.name() == wanted).collect();
        match (listed.iter().find(|it| it.id == wanted), &named[..]) {
            (Some(cluster), _) | (None, &[cluster]) => Ok(cluster),
            (None, []) => {
                let names = listed.iter().take(MAX_LISTED_NAMES).map(Cluster::name);
                let mut names = Vec::from_iter(names).join(", ");
                names += if listed.len() > MAX_LISTED_NAMES { " and more" } else { "" };
                let known = if names.is_empty() { "none" } else { &names };
                Err(Error::usage(format!("the project has no cluster {wanted:?}; it has {known}"))
                    .with_hint(self.session.projects_hint()))
            }
            (None, _) => {
                let one = |it: &&Cluster| {
                    let address = it.api_address.as_deref().unwrap_or("no address");
                    format!("--cluster={} ({address})", it.id)
                };
                Err(Error::usage(format!("the project has {} clusters {wanted:?}", named.len()))
                    .with_hint(format!(
                        "choose one by its id: {}",
                        Vec::from_iter(named.iter().take(MAX_LISTED_NAMES).map(one)).join(" or ")
                    )))
            }
        }
    }

    /// All but the CA.
    fn plan(
        &self,
        cluster: &Cluster,
        url: String,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<Plan> {
        let Self { args, invocation, config, session, .. } = self;
        let server = cluster.server().map_err(Error::failed)?;
        let new = NewCluster {
            server: checked_server(server).map_err(Error::failed)?,
            authority: None,
            tls_server_name: args.tls_server_name.clone(),
            magnum_url: Some(url),
            may_displace: false,
        };
        let context = match &args.context.context {
            Some(name) => name.clone(),
            None => self.name_for(cluster, &new),
        };
        if is_taken(&context) {
            return Err(Error::failed(format!("another cluster gets the context {context:?}")));
        }
        let keep_both = |error: Error| error.with_hint(self.hint_to_keep_both(cluster));
        new.ensure_fits(&context, self.contexts.get(&*context).copied()).map_err(keep_both)?;

        let pinning = args.pinning(&invocation.flags);
        let source = match config.our_stanza(Some(&context)).ok().flatten() {
            Some(_) => Source::for_context(config, &context, Some(&new), pinning, invocation)?,
            None => {
                let pinning = if args.unpinned { pinning } else { Pinning::Pin };
                let source = Source::for_new_context(self.inherited.clone(), pinning, invocation)?;
                source.ensure_may_serve(&new.server)?;
                source
            }
        };
        if let Some(theirs) = source.pinned().map(|it| &it.login.endpoint)
            && *theirs != session.login.endpoint
        {
            let message = format!("the context {context:?} logs in at {theirs}");
            return Err(keep_both(Error::usage(message)));
        }
        Ok(Plan {
            context,
            template: None,
            cluster: Some(new),
            namespace: args.namespace.clone(),
            becomes_current: !args.all,
            source,
        })
    }

    fn hint_to_keep_both(&self, cluster: &Cluster) -> String {
        let Args { certificate_authority: file, certificate_authority_data: data, .. } = self.args;
        let flags = [
            ("cluster", Some(cluster.id.clone())),
            ("context", Some(cluster.unique_name())),
            ("namespace", self.args.namespace.clone()),
            ("tls-server-name", self.args.tls_server_name.clone()),
            ("certificate-authority", file.as_ref().map(|path| path.display().to_string())),
            ("certificate-authority-data", data.clone()),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        let flags =
            flags.chain(self.args.context.args(None)).chain(self.session.login.stanza_args());
        format!("to keep both, run: kubectl keystone kubeconfig {}", shell_line(flags))
    }

    /// The cluster's name, with its id beside a namesake. A context that it got before comes first.
    fn name_for(&self, cluster: &Cluster, new: &NewCluster) -> String {
        let [plain, unique] = match printable(cluster.name()) == cluster.name() {
            true => [cluster.name().to_owned(), cluster.unique_name()],
            // kubectl prints a context's name as it is.
            false => [cluster.id.clone(), cluster.id.clone()],
        };
        let is_its = |name: &&str| {
            self.contexts.get(name).is_some_and(|&old| magnum_url_of(old).is_some() && new.is(old))
        };
        let wanted = if cluster.has_namesake { &unique } else { &plain };
        let is_taken = self.contexts.get(&**wanted).is_some_and(|&old| !new.is(old));
        let others = self.contexts.keys().copied().filter(|_| is_taken);
        [&*plain, &*unique].into_iter().chain(others).find(is_its).unwrap_or(wanted).to_owned()
    }

    /// The one that the user already trusts for this cluster: in its context, or in all others.
    fn known_authority(&self, context: &str, new: &NewCluster) -> Option<Authority> {
        let of = |&old: &Entry<'_>| new.is(old).then(|| Authority::of_entry(old).ok()?)?;
        self.contexts.get(context).and_then(of).or_else(|| {
            let mut all = self.contexts.values().filter_map(of);
            let first = all.next()?;
            all.all(|other| other.as_str() == first.as_str()).then_some(first)
        })
    }
}
