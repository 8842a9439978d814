//! The commands that print a token: the one with no name, for kubectl, and `token`, for scripts.

use std::time::Duration;

use clap::ValueEnum;
use secrecy::ExposeSecret;

use super::describe::View;
use crate::cache::{Cache, Entry, Pause};
use crate::error::{Error, Kind, Result};
use crate::invocation::{ContextFlags, Invocation, compat};
use crate::kubeconfig::exec::ExecRequest;
use crate::obtain::{Request, Reuse, obtain, obtain_for_cluster};
use crate::settings;
use crate::terminal::output;

#[derive(clap::Args)]
pub struct Args {
    /// With json, also the expiry, user and scope; exec-credential needs --for-cluster
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    /// Print what kubectl would send to the context's cluster, in place of the login token
    #[arg(long, required_if_eq("output", "exec-credential"))]
    for_cluster: bool,

    /// Check a cached token at Keystone first
    #[arg(long)]
    verify: bool,

    /// Renew a token with less life left, such as 10m; fail if none lasts that long
    #[arg(long, value_name = "DURATION", value_parser = settings::parse_duration)]
    min_ttl: Option<Duration>,

    #[command(flatten)]
    context: ContextFlags,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    ExecCredential,
}

pub fn run_for_kubectl(mut invocation: Invocation) -> Result<()> {
    let request = client_of(&invocation)?;
    if invocation.compat_program.is_none() {
        return answer_kubectl(invocation, &request);
    }
    // Each of kubectl's runs would ask for the names, before it is known whose login has ended.
    let environment = invocation.environment.clone();
    let notes = Cache::switched_on(&invocation.flags.or_variables(&environment)?, &environment);
    let declined = Pause::of(&notes, ["names", &environment.parent_process.to_string()]);
    compat::ask_for_names(&mut invocation.flags, &environment, request.prompt(), &declined)
        .and_then(|()| answer_kubectl(invocation, &request))
        .inspect_err(|error| {
            if error.kind == Kind::Unanswered {
                declined.start(error, environment.clock.now());
            }
        })
}

fn answer_kubectl(mut invocation: Invocation, request: &ExecRequest) -> Result<()> {
    invocation.is_of_stanza = true;
    let mut session = invocation.session()?;
    session.prompt = request.prompt();
    let entry = obtain_for_cluster(&session, &request.recipient(), Request::of_kubectl())?;
    output::print(request.reply(&entry.token, entry.metadata.life.renew_at))
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let request = Request {
        reuse: if args.verify { Reuse::Recheck } else { Reuse::AsIs },
        min_life: args.min_ttl.unwrap_or_default(),
        ..Request::default()
    };
    let client = (args.output == Format::ExecCredential).then(|| client_of(invocation));
    let client = client.transpose()?;
    let entry = if args.for_cluster {
        for_cluster(&args.context, invocation, client.as_ref(), request)?
    } else {
        let invocation = invocation.for_script(&args.context)?;
        obtain(&invocation.session()?, request)?
    };
    let token = entry.token.expose_secret();
    match client {
        Some(client) => output::print(client.reply(&entry.token, entry.metadata.life.renew_at)),
        None if args.output == Format::Json => {
            let view = View { token: Some(token), ..View::of(&entry.metadata) };
            view.print()
        }
        None => output::print(format!("{token}\n")),
    }
}

fn client_of(invocation: &Invocation) -> Result<ExecRequest> {
    output::serve_client();
    ExecRequest::read(&invocation.environment)
}

/// The context's own stanza counts here, whichever openrc is sourced.
fn for_cluster(
    context: &ContextFlags,
    invocation: &Invocation,
    client: Option<&ExecRequest>,
    mut request: Request,
) -> Result<Entry> {
    let invocation = invocation.on_context(context)?;
    let follows_context = |client: &ExecRequest| invocation.is_of_stanza || !client.names_cluster();
    if context.context.is_none() && client.is_some_and(follows_context) {
        return Err(Error::usage(
            "a client must not get the token of whichever context happens to be current",
        )
        .with_hint("name its cluster's context with --context"));
    }
    let mut cluster = invocation.context.recipient(&invocation.environment);
    if let Some(client) = client {
        // The client's kubeconfig need not be the usual one, where that name may be another cluster's.
        let its_own = client.recipient();
        let is_same = its_own.server.is_some() && its_own.server == cluster.server;
        if let Some(name) =
            context.context.as_ref().filter(|_| context.kubeconfig.is_none() && !is_same)
        {
            return Err(Error::usage(format!(
                "nothing shows that the context {name:?} of the usual kubeconfig is for this client's cluster"
            ))
            .with_hint("add --kubeconfig=FILE, with the file that has that context"));
        }
        if client.names_cluster() {
            cluster = its_own;
        }
    }
    let mut session = invocation.session()?;
    if !invocation.is_of_stanza
        && matches!(session.login.issuer, Ok(None))
        && !session.login.plain_token
    {
        return Err(Error::usage(
            "no context's stanza says what this cluster may get, and the settings name no issuer",
        )
        .with_hint(
            "give --context and no settings flag; or else --os-issuer-url or --plain-token",
        ));
    }
    if let Some(client) = client {
        session.prompt = client.prompt();
        if request.reuse == Reuse::AsIs {
            request = Request { min_life: request.min_life, ..Request::of_kubectl() };
        }
    }
    obtain_for_cluster(&session, &cluster, request)
}
