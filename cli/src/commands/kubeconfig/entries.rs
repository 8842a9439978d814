//! The edit itself. An entry that another context uses changes only by what Magnum says of it.

use sha2::{Digest, Sha256};

use super::cluster::NewCluster;
use super::source::Source;
use crate::error::{Error, Result};
use crate::kubeconfig::exec::{V1, V1BETA1};
use crate::kubeconfig::{
    Authority, Document, Entry, Kubeconfig, Node, Program, Section, Stanza, authority, spelling_of,
};

/// Whoever acted as another user before goes on doing so.
const IMPERSONATION: [&str; 4] = ["as", "as-uid", "as-groups", "as-user-extra"];

/// A context to write.
pub struct Plan {
    pub context: String,
    /// The context that it starts as a copy of.
    pub template: Option<String>,
    pub cluster: Option<NewCluster>,
    pub namespace: Option<String>,
    pub becomes_current: bool,
    pub source: Source,
}

pub struct Change {
    /// Whether the context, its cluster or its user differs from before.
    pub is_any: bool,
    /// Whether it had a cluster with another address or CA.
    pub has_moved: bool,
    /// The user that the context had, if it has another now.
    pub old_user: Option<OldUser>,
    /// Of the context's cluster, if the login has an issuer.
    pub audience: Option<String>,
}

pub struct OldUser {
    pub name: String,
    pub is_unused: bool,
    pub holds_secret: bool,
}

pub fn apply(config: &mut Kubeconfig, plan: &Plan) -> Result<Change> {
    let Plan { context, source, .. } = plan;
    let before = bodies(config, context);
    let old_place = place(config, context);
    if let Some(template) = &plan.template {
        copy_context(config, template, context)?;
    }
    if let Some(cluster) = &plan.cluster {
        set_cluster(config, context, cluster)?;
    }
    let old_user = set_user(config, context, &source.stanza)?.filter(|_| before.is_some());
    if let Some(namespace) = &plan.namespace {
        (config.entry_mut(Section::Context, context, context)?).set("namespace", &**namespace);
    }
    if plan.becomes_current && config.current_context() != Some(context) {
        config.set_current_context(context)?;
    }
    if source.stanza.provides_cluster_info {
        ensure_passable(config, context)?;
    }
    let has_issuer = source.pinned().is_some_and(|it| matches!(it.login.issuer, Ok(Some(_))));
    Ok(Change {
        is_any: bodies(config, context) != before,
        has_moved: old_place.is_some() && place(config, context) != old_place,
        old_user,
        audience: has_issuer.then(|| config.recipient(Some(context))?.audience).transpose()?,
    })
}

fn bodies(config: &Kubeconfig, name: &str) -> Option<[Option<Node>; 3]> {
    let context = config.find(Section::Context, name)?;
    let entries = [Some(context), config.cluster_of(context), config.user_of(context)];
    Some(entries.map(|entry| entry?.body.cloned()))
}

/// The address and the CAs of a context's cluster.
fn place(config: &Kubeconfig, context: &str) -> Option<[Option<String>; 2]> {
    let cluster = config.cluster_in(context)?;
    let authority = Authority::of_entry(cluster).ok().flatten();
    Some([
        cluster.field("server").and_then(spelling_of),
        authority.map(|it| it.as_str().to_owned()),
    ])
}

/// kubectl gives the plugin the cluster's CAs in a variable.
fn ensure_passable(config: &Kubeconfig, context: &str) -> Result<()> {
    let data = config.cluster_in(context).map(authority::data_of).transpose()?.flatten();
    if data.is_some_and(|data| data.len() > Authority::MAX_PASSED_BYTES) {
        return Err(Error::usage(
            "the cluster's CA bundle is too large for kubectl to pass to a plugin, as cluster tokens need",
        )
        .with_hint("leave the CA out if the server has a public certificate, or give only its own CA"));
    }
    Ok(())
}

/// A context that exists is left as it is, and must be on the same cluster.
fn copy_context(config: &mut Kubeconfig, template: &str, context: &str) -> Result<()> {
    let field = |context, key| Some(config.find(Section::Context, context)?.field(key)?.to_owned());
    if config.find(Section::Context, context).is_some() {
        if field(context, "cluster") == field(template, "cluster") {
            return Ok(());
        }
        return Err(Error::usage(format!(
            "the context {context:?} exists, and is on another cluster than {template:?}"
        ))
        .with_hint("choose another name with --context"));
    }
    let fields = ["cluster", "user", "namespace"].map(|key| Some((key, field(template, key)?)));
    let copy = config.entry_mut(Section::Context, context, template)?;
    for (key, value) in fields.into_iter().flatten() {
        copy.set(key, value.as_str());
    }
    Ok(())
}

fn set_cluster(config: &mut Kubeconfig, context: &str, cluster: &NewCluster) -> Result<()> {
    let old = config.cluster_in(context);
    // Another command may have made the context since the plan was made.
    cluster.ensure_fits(context, old)?;
    let (name, start) = match old {
        Some(old) if cluster.is_met_by(old) => return Ok(()),
        // What Magnum says of a cluster holds for each of its contexts.
        Some(old)
            if cluster.magnum_url.is_some()
                || !is_used_elsewhere(config, "cluster", old.name, context) =>
        {
            (old.name.to_owned(), None)
        }
        _ => {
            let same = old.filter(|&old| cluster.is(old)).and_then(copy_of_cluster);
            (free_name(config, Section::Cluster, "cluster", context), same)
        }
    };
    let body = config.entry_mut(Section::Cluster, &name, context)?;
    start.into_iter().for_each(|copy| *body = copy);
    cluster.write(body);
    config.entry_mut(Section::Context, context, context)?.set("cluster", name.as_str());
    Ok(())
}

/// It may go into another file, where a relative path would lead elsewhere.
fn copy_of_cluster(old: Entry<'_>) -> Option<Node> {
    let mut copy = old.body?.clone();
    if let Some(path) = old.field("certificate-authority") {
        copy.set("certificate-authority", std::path::absolute(old.resolve(path)).ok()?.to_str()?);
    }
    Some(copy)
}

fn set_user(config: &mut Kubeconfig, context: &str, stanza: &Stanza) -> Result<Option<OldUser>> {
    let old = config.find(Section::Context, context).and_then(|context| config.user_of(context));
    let old_user = old.map(|old| OldUser {
        name: old.name.to_owned(),
        is_unused: !is_used_elsewhere(config, "user", old.name, context),
        holds_secret: holds_secret(old),
    });
    let is_ours = old.and_then(Stanza::of).is_some_and(|old| old.program() == Program::Ours);
    if let Some(OldUser { name, is_unused: true, holds_secret: false }) = &old_user
        && is_ours
    {
        update_exec(config.entry_mut(Section::User, name, context)?.entry("exec"), stanza);
        return Ok(None);
    }

    let user = new_user(old, stanza);
    let name = free_name(config, Section::User, "user", &user_name(config, context, stanza));
    *config.entry_mut(Section::User, &name, context)? = user;
    config.entry_mut(Section::Context, context, context)?.set("user", name.as_str());
    Ok(old_user)
}

/// Files that are joined in `KUBECONFIG` share their names, and Magnum gives all contexts the same.
fn user_name(config: &Kubeconfig, context: &str, stanza: &Stanza) -> String {
    let server = config.cluster_in(context).and_then(|it| it.field("server")).unwrap_or_default();
    let digest = Sha256::digest(format!("{server} {}", stanza.args.join(" ")));
    format!("{context}-keystone-{}", hex::encode(&digest[..4]))
}

fn new_user(old: Option<Entry<'_>>, stanza: &Stanza) -> Node {
    let mut exec = Node::map([]);
    update_exec(&mut exec, stanza);
    if !stanza.env.is_empty() {
        let variable = |(name, value): &(String, String)| {
            Node::map([("name", name.as_str().into()), ("value", value.as_str().into())])
        };
        exec.set("env", Node::list(stanza.env.iter().map(variable)));
    }
    let kept = IMPERSONATION.into_iter().filter_map(|key| Some((key, old?.get(key)?.clone())));
    Node::map([("exec", exec)].into_iter().chain(kept))
}

/// Keeps the choices that were made by hand, but for the settings that are in `args` now.
fn update_exec(exec: &mut Node, stanza: &Stanza) {
    // A client that names no version, as Java's do, gets a v1beta1 reply and drops it under v1.
    if exec.field("apiVersion") != Some(V1) {
        exec.set("apiVersion", V1BETA1);
    }
    exec.set("command", stanza.command.as_str());
    exec.set("args", Node::list(stanza.args.iter().map(|arg| arg.as_str().into())));
    if exec.field("interactiveMode").is_none() {
        exec.set("interactiveMode", "IfAvailable");
    }
    if stanza.provides_cluster_info {
        exec.set("provideClusterInfo", true);
    }
    if exec.given("env").is_some() {
        let is_dropped =
            |name: &str| name.starts_with("OS_") && stanza.env.iter().all(|(kept, _)| kept != name);
        exec.entry("env").items_mut().retain(|it| !it.field("name").is_some_and(is_dropped));
    }
}

fn holds_secret(user: Entry<'_>) -> bool {
    user.other_credential().is_some()
        || Stanza::of(user).is_some_and(|stanza| stanza.holds_secret())
}

fn is_used_elsewhere(config: &Kubeconfig, field: &str, name: &str, context: &str) -> bool {
    config
        .all(Section::Context)
        .any(|other| other.name != context && other.field(field) == Some(name))
}

/// `wanted`, with a number if an entry has that name or a context refers to it.
fn free_name(config: &Kubeconfig, section: Section, field: &str, wanted: &str) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while config.find(section, &name).is_some() || is_used_elsewhere(config, field, &name, "") {
        number += 1;
        name = format!("{wanted}-{number}");
    }
    name
}

/// The contexts and what was made for them, as a kubeconfig. Other entries may hold secrets.
pub fn excerpt(config: &Kubeconfig, plans: &[Plan]) -> String {
    let fields = |entry: Entry<'_>, keys: &[&str]| {
        Node::map(keys.iter().filter_map(|&key| Some((key, entry.field(key)?.into()))))
    };
    let mut root = Node::map([("apiVersion", "v1".into()), ("kind", "Config".into())]);
    for plan in plans {
        let Some(context) = config.find(Section::Context, &plan.context) else { continue };
        let mut add = |list, key, entry: Entry<'_>, body| {
            root.entry(list)
                .items_mut()
                .push(Node::map([("name", entry.name.into()), (key, body)]));
        };
        if let Some(cluster) = config.cluster_of(context).filter(|_| plan.cluster.is_some()) {
            let body =
                fields(cluster, &["server", "tls-server-name", "certificate-authority-data"]);
            add("clusters", "cluster", cluster, body);
        }
        add("contexts", "context", context, fields(context, &["cluster", "user", "namespace"]));
        if let Some(user) = config.user_of(context) {
            add("users", "user", user, new_user(Some(user), &plan.source.stanza));
        }
    }
    if let Some(plan) = plans.iter().find(|it| config.current_context() == Some(&it.context)) {
        root.set("current-context", plan.context.as_str());
    }
    Document::from(root).to_string()
}
