//! The edit itself. An entry that another context uses is never changed.

use std::path::PathBuf;

use super::cluster::NewCluster;
use crate::error::{Error, Result};
use crate::kubeconfig::exec::{V1, V1BETA1};
use crate::kubeconfig::{Document, Entry, Kubeconfig, Node, Program, Section, Stanza};

/// Whoever acted as another user before goes on doing so.
const IMPERSONATION: [&str; 4] = ["as", "as-uid", "as-groups", "as-user-extra"];

pub struct Change {
    pub files: Vec<PathBuf>,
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

/// The context to write, and what is to change in it besides its user.
pub struct Target<'a> {
    pub context: &'a str,
    /// The context that it starts as a copy of.
    pub template: Option<&'a str>,
    pub cluster: Option<&'a NewCluster>,
    pub namespace: Option<&'a str>,
}

pub fn apply(config: &mut Kubeconfig, target: &Target, stanza: &Stanza) -> Result<Change> {
    let &Target { context, template, cluster, namespace } = target;
    let is_new = config.find(Section::Context, context).is_none();
    if let Some(template) = template {
        copy_context(config, template, context)?;
    }
    if let Some(cluster) = cluster {
        set_cluster(config, context, cluster)?;
    }
    let old_user = set_user(config, context, stanza)?.filter(|_| !is_new);
    if let Some(namespace) = namespace {
        (config.entry_mut(Section::Context, context, context)?).set("namespace", namespace);
    }
    if (cluster.is_some() || config.current_context().is_none())
        && config.current_context() != Some(context)
    {
        config.set_current_context(context)?;
    }
    Ok(Change {
        files: config.changed_files(),
        old_user,
        audience: (stanza.provides_cluster_info.then(|| config.recipient(Some(context))?.audience))
            .transpose()?,
    })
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
    let old = config.find(Section::Context, context).and_then(|context| config.cluster_of(context));
    let name = match old {
        Some(old) if cluster.is_met_by(old) => return Ok(()),
        Some(old) if !is_used_elsewhere(config, "cluster", old.name, context) => {
            old.name.to_owned()
        }
        _ => free_name(config, Section::Cluster, "cluster", context),
    };
    cluster.write(config.entry_mut(Section::Cluster, &name, context)?);
    config.entry_mut(Section::Context, context, context)?.set("cluster", name.as_str());
    Ok(())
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
    let name = free_name(config, Section::User, "user", &format!("{context}-keystone"));
    *config.entry_mut(Section::User, &name, context)? = user;
    config.entry_mut(Section::Context, context, context)?.set("user", name.as_str());
    Ok(old_user)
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

/// Keeps the choices that were made by hand, but for settings, which are all in `args` now.
fn update_exec(exec: &mut Node, stanza: &Stanza) {
    // kubectl before 1.22 needs v1beta1, so that may be a choice.
    if exec.field("apiVersion") != Some(V1BETA1) {
        exec.set("apiVersion", V1);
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
        let is_setting =
            |variable: &Node| variable.field("name").is_some_and(|name| name.starts_with("OS_"));
        exec.entry("env").items_mut().retain(|variable| !is_setting(variable));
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

/// The context and what was made for it, as a kubeconfig. Other entries may hold secrets.
pub fn excerpt(config: &Kubeconfig, name: &str, stanza: &Stanza, with_cluster: bool) -> String {
    let listed = |entry: Entry<'_>, key, body| {
        Node::list([Node::map([("name", entry.name.into()), (key, body)])])
    };
    let fields = |entry: Entry<'_>, keys: &[&str]| {
        Node::map(keys.iter().filter_map(|&key| Some((key, entry.field(key)?.into()))))
    };
    let mut root = Node::map([("apiVersion", "v1".into()), ("kind", "Config".into())]);
    if let Some(context) = config.find(Section::Context, name) {
        if let Some(cluster) = config.cluster_of(context).filter(|_| with_cluster) {
            let body = fields(cluster, &["server", "certificate-authority-data"]);
            root.set("clusters", listed(cluster, "cluster", body));
        }
        root.set(
            "contexts",
            listed(context, "context", fields(context, &["cluster", "user", "namespace"])),
        );
        if let Some(user) = config.user_of(context) {
            root.set("users", listed(user, "user", new_user(Some(user), stanza)));
        }
    }
    if config.current_context() == Some(name) {
        root.set("current-context", name);
    }
    Document::from(root).to_string()
}
