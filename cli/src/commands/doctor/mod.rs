//! `doctor`: checks each link from the settings to the cluster, up to the first broken one.

mod cluster;
mod kubectl;
mod login;
mod refusal;
mod report;
mod token;
mod typos;

use crate::error::Result;
use crate::invocation::{ContextFlags, Invocation};
use report::{Check, OrBroken};
use typos::Typos;

pub fn run(flags: &ContextFlags, invocation: &Invocation) -> Result<()> {
    let own = invocation;
    let invocation = own.on_context(flags).or_broken(Check::Kubeconfig)?;
    let session = invocation.session();
    let typos = Typos::of(&invocation, session.as_ref().ok());
    let mut session = typos.blame(Check::Settings, session.or_broken(Check::Settings))?;
    session.is_diagnosis = true;
    login::show_settings(&invocation, &session)?;
    typos.warn()?;
    typos.blame(Check::Tls, login::check_keystone(&session))?;
    let first = typos.blame(Check::Login, login::check_secret(&invocation))?;
    let scoped = typos.blame(Check::Project, login::check_project(&session, first))?;
    login::check_cache(&session, &scoped.place)?;
    let Some(context) =
        cluster::check_context(own, &invocation.context, &session).or_broken(Check::Kubeconfig)?
    else {
        return Check::Cluster.warn("not checked");
    };
    let sent = cluster::check_token(&context, &session)?;
    cluster::check_answer(&context, &session, &sent)
}
