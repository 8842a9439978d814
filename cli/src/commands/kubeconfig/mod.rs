//! `kubeconfig`: makes a context log in with this plugin.
//!
//! The flags give one [`Plan`], and [`from_magnum`] one for each cluster. [`source`] finds a plan's
//! login, [`entries`] carries it out, and [`report`] says what was done. Nothing that holds a
//! credential is removed.

mod cluster;
mod entries;
mod from_magnum;
mod project;
mod report;
mod source;
mod unpinned;

use std::path::PathBuf;

use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;

use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::{Authority, Kubeconfig, Section};
use crate::settings::flags::Role;
use crate::settings::{Flags, Key};
use crate::terminal::output;
use cluster::NewCluster;
pub use cluster::checked_server;
use entries::Plan;
use source::{Pinning, Source};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("one_cluster").args(["cluster", "server"])))]
pub struct Args {
    /// Add this Magnum cluster, in a context of its name, and make that current
    #[arg(long, value_name = "NAME|ID")]
    cluster: Option<String>,

    /// Add each of the project's Magnum clusters
    #[arg(long, conflicts_with_all = ["one_cluster", "context", "from_context"])]
    all: bool,

    /// Add the cluster at this URL, in a context named after its host unless --context is given
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// The CA certificates of that cluster, which are copied into the kubeconfig
    #[arg(long, value_name = "FILE", requires = "one_cluster")]
    certificate_authority: Option<PathBuf>,

    /// The same, as PEM in base64
    #[arg(long, value_name = "BASE64", requires = "one_cluster")]
    #[arg(conflicts_with = "certificate_authority")]
    certificate_authority_data: Option<String>,

    /// The name that the cluster's certificate must have, in place of its host's
    #[arg(long, value_name = "NAME", requires = "one_cluster")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    tls_server_name: Option<String>,

    /// Make a new context on this context's cluster, starting from its login
    #[arg(long, value_name = "NAME", conflicts_with = "one_cluster")]
    from_context: Option<String>,

    /// The context's namespace
    #[arg(long, short, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Log in as whoever the OS_* variables name each time, as CI needs
    #[arg(long)]
    unpinned: bool,

    /// Print the entries, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    context: ContextFlags,
}

pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    (is_label.then(|| text.to_owned()))
        .ok_or("a namespace has up to 63 lower-case letters, digits and inner dashes")
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let invocation = &Invocation { context: args.context.clone(), ..invocation.clone() };
    if args.context.context.as_deref() == Some("") {
        return Err(Error::usage("--context is empty"));
    }
    let (mut config, plans) = if args.all || args.cluster.is_some() {
        from_magnum::plans(args, invocation)?
    } else {
        let config = args.context.read(&invocation.environment)?;
        let plan = plan(args, &config, invocation)?;
        (config, vec![plan])
    };

    let apply = |config: &mut Kubeconfig| {
        let changes = plans.iter().map(|plan| entries::apply(config, plan));
        Ok((changes.collect::<Result<Vec<_>>>()?, config.changed_files()))
    };
    if args.dry_run {
        let (changes, files) = apply(&mut config)?;
        output::print(entries::excerpt(&config, &plans))?;
        report::changes(&plans, &changes, &files, true);
    } else {
        let (changes, files) = config.edit(apply)?;
        report::changes(&plans, &changes, &files, false);
        report::next_steps(&args.context, &plans, &changes);
    }
    Ok(())
}

/// For a context that the flags alone describe.
fn plan(args: &Args, config: &Kubeconfig, invocation: &Invocation) -> Result<Plan> {
    let new_cluster = |server: &String| {
        let server = checked_server(server).map_err(|why| {
            Error::usage(format!("cannot use the cluster of --server: {why}"))
                .with_hint("kubectl runs no plugin for an http:// server")
        })?;
        Ok::<_, Error>(NewCluster {
            server,
            authority: args.authority(&invocation.environment)?,
            tls_server_name: args.tls_server_name.clone(),
            magnum_url: None,
            // With a project too, it is a teammate's line, whose name may be that of another context.
            may_displace: !invocation.flags.values.has(Key::ProjectId),
        })
    };
    let cluster = args.server.as_ref().map(new_cluster).transpose()?;
    let pinning = args.pinning(&invocation.flags);

    let template = args.from_context.as_deref().map(|name| existing_context(config, Some(name)));
    let template = template.transpose()?;
    let context = match (&template, &args.context.context, &cluster) {
        (Some(template), None, _) => name_of_copy(args, template, &invocation.flags)?,
        (Some(_), Some(name), _) | (_, Some(name), Some(_)) => name.clone(),
        (None, None, Some(cluster)) => cluster.host(),
        (None, name, None) => existing_context(config, name.as_deref())?,
    };
    let basis = template.as_ref().unwrap_or(&context);
    let source = Source::for_context(config, basis, cluster.as_ref(), pinning, invocation)?;
    if template.is_some() {
        source.ensure_issuer_stays(config, &context)?;
    }
    Ok(Plan {
        becomes_current: cluster.is_some() || config.current_context().is_none(),
        namespace: args.namespace.clone(),
        context,
        template,
        cluster,
        source,
    })
}

impl Args {
    fn authority(&self, environment: &Environment) -> Result<Option<Authority>> {
        let of_data = |data: &String| {
            Authority::of_base64(data).map_err(|why| {
                Error::usage(format!("cannot use --certificate-authority-data: {why}"))
                    .with_hint("if it is a teammate's line, copy all of it again")
            })
        };
        let file = self.certificate_authority.as_ref();
        (file.map(|path| Authority::of_file(&environment.absolute(path))))
            .or(self.certificate_authority_data.as_ref().map(of_data))
            .transpose()
    }

    fn pinning(&self, flags: &Flags) -> Pinning {
        let texts = [&self.cluster, &self.server, &self.from_context, &self.namespace];
        let changes_something = self.all
            || texts.iter().any(|it| it.is_some())
            || flags.own.keys().any(|flag| flag.row().role != Role::Run)
            || flags.name_login(|_| false)
            || !flags.emptied.is_empty();
        match (self.unpinned, changes_something) {
            (true, _) => Pinning::Unpin,
            (false, true) => Pinning::Keep,
            (false, false) => Pinning::Pin,
        }
    }
}

/// The template's name, and what the flags change.
fn name_of_copy(args: &Args, template: &str, flags: &Flags) -> Result<String> {
    let project = flags.values.text(Key::ProjectName).or(flags.values.text(Key::ProjectId));
    let name = project.or(args.namespace.as_deref()).map(|change| format!("{template}-{change}"));
    name.ok_or_else(|| {
        Error::usage("the new context needs a name").with_hint("give one with --context")
    })
}

/// The name of the context, if it has a cluster for which kubectl would run a plugin.
fn existing_context(config: &Kubeconfig, name: Option<&str>) -> Result<String> {
    const ADD_ONE: &str = "add a cluster that `kubectl keystone clusters` lists with --cluster, or any other with --server";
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
