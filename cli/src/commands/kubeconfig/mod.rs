//! `kubeconfig`: makes a context log in with this plugin.
//!
//! [`source`] finds the settings to pin. [`entries`] gives the context a user of its own, and
//! [`cluster`] a cluster, and [`report`] says what was done. Nothing here logs in, and nothing that
//! holds a credential is removed.

mod cluster;
mod entries;
mod report;
mod source;

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::{Kubeconfig, Section};
use crate::obtain::ensure_never_had_issuer;
use crate::settings::flags::Role;
use crate::settings::{Flag, Key, Value};
use crate::terminal::output;
use cluster::NewCluster;
use entries::Target;
use source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// Add the cluster at this URL, in a context named after its host unless --context is given
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// The CA certificates of that cluster, which are copied into the kubeconfig
    #[arg(long, value_name = "FILE", requires = "server")]
    certificate_authority: Option<PathBuf>,

    /// Make a new context on this context's cluster, starting from its login
    #[arg(long, value_name = "NAME", conflicts_with = "server")]
    from_context: Option<String>,

    /// The context's namespace
    #[arg(long, short, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Print the entries, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    context: ContextFlags,
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    (is_label.then(|| text.to_owned()))
        .ok_or("a namespace has up to 63 lower-case letters, digits and inner dashes")
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let environment = &invocation.environment;
    let authority = args.certificate_authority.as_ref().map(|path| environment.absolute(path));
    let cluster = args.server.as_ref().map(|url| NewCluster::new(url, authority.as_deref()));
    let cluster = cluster.transpose()?;
    let mut config = args.context.read(environment)?;
    if args.context.context.as_deref() == Some("") {
        return Err(Error::usage("--context is empty"));
    }
    let template = args.from_context.as_deref().map(|name| existing_context(&config, Some(name)));
    let template = template.transpose()?;
    let (context, source) = if let Some(template) = &template {
        let source = Source::copied(&config, template, invocation)?;
        (name_of_copy(args, template, &source)?, source)
    } else {
        let context = match (&args.context.context, &cluster) {
            (Some(name), Some(_)) => name.clone(),
            (None, Some(cluster)) => cluster.host.clone(),
            (name, None) => existing_context(&config, name.as_deref())?,
        };
        let makes_choice = invocation.flags.own.keys().any(|flag| flag.row().role == Role::Choice);
        let may_repin = (args.namespace.is_none() && !makes_choice) || cluster.is_some();
        let mut invocation = invocation.clone();
        let old_server = config.recipient(Some(&context)).ok().and_then(|it| it.server);
        if cluster.as_ref().is_some_and(|new| old_server.as_ref() != Some(&new.server)) {
            // That was trust in the old cluster's operators.
            invocation.flags.own.entry(Flag::Unconfined).or_insert("false".into());
        }
        let source = Source::new(&config, &context, may_repin, &invocation)?;
        (context, source)
    };

    for name in template.iter().chain([&context]) {
        source.ensure_issuer_stays(&config, name)?;
    }

    let target = Target {
        context: &context,
        template: template.as_deref(),
        cluster: cluster.as_ref(),
        namespace: args.namespace.as_deref(),
    };
    let apply = |config: &mut Kubeconfig| {
        let change = entries::apply(config, &target, &source.stanza)?;
        ensure_never_had_issuer(&source.session, &config.recipient(Some(&context))?)
            .map(|()| change)
    };
    if args.dry_run {
        let change = apply(&mut config)?;
        output::print(entries::excerpt(&config, &context, &source.stanza, cluster.is_some()))?;
        report::change(&context, &source.session, &change, true);
    } else {
        let change = config.edit(apply)?;
        report::change(&context, &source.session, &change, false);
        report::next_steps(&args.context, &context, &change);
    }
    Ok(())
}

/// `--context`, or else the template's name and what the flags change.
fn name_of_copy(args: &Args, template: &str, source: &Source) -> Result<String> {
    let settings = &source.session.login.settings;
    let project =
        [Key::ProjectName, Key::ProjectId].into_iter().filter_map(|key| settings.get(key));
    let mut changes =
        project.filter(|_| source.names_project).map(Value::text).chain(args.namespace.as_deref());
    let name =
        args.context.context.clone().or_else(|| Some(format!("{template}-{}", changes.next()?)));
    name.ok_or_else(|| {
        Error::usage("the new context needs a name").with_hint("give one with --context")
    })
}

/// The name of the context, if it has a cluster for which kubectl would run a plugin.
fn existing_context(config: &Kubeconfig, name: Option<&str>) -> Result<String> {
    const ADD_ONE: &str =
        "add a cluster with --server https://HOST:6443 --certificate-authority FILE";
    let context = config
        .context(name.or(config.current_context()))
        .map_err(|error| error.with_hint(ADD_ONE))?;
    let context = context.ok_or_else(|| {
        let has_others = !config.names(Section::Context).is_empty();
        let choose = if has_others { "choose one with --context, or " } else { "" };
        Error::usage("the kubeconfig has no current context")
            .with_hint(format!("{choose}{ADD_ONE}"))
    })?;
    config.server_of(context).map_err(|error| error.with_hint(ADD_ONE))?;
    Ok(context.name.to_owned())
}
