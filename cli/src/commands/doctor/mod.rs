//! `doctor`: checks each link from the settings to the cluster, up to the first broken one.

mod cluster;
mod login;
mod report;

use crate::error::Result;
use crate::invocation::{ContextFlags, Invocation};
use report::{Check, OrBroken};

pub fn run(flags: &ContextFlags, invocation: &Invocation) -> Result<()> {
    let own = invocation;
    let invocation = own.on_context(flags).or_broken(Check::Kubeconfig)?;
    let mut session = invocation.session().or_broken(Check::Settings)?;
    session.is_diagnosis = true;
    login::show_settings(&invocation, &session)?;
    login::check_keystone(&session)?;
    login::check_cache(&session, &login::check(&invocation, &session)?.place)?;
    let Some(context) =
        cluster::check_context(own, &invocation.context, &session).or_broken(Check::Kubeconfig)?
    else {
        return Check::Cluster.warn("not checked");
    };
    let sent = cluster::check_token(&context, &session)?;
    cluster::check_answer(&context, &session, &sent)
}
