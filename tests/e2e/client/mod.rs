//! The Keystone client against real Keystone, and against faults that only a fake can show.

mod calls;
mod faults;
mod tls;

use std::time::Duration;

use keystone_shared::{
    Client, Credential, Error, Ref, Scope, TlsOptions, Token, Transport, TransportOptions,
};
use keystone_stack::{Account, DEADLINE};

fn client_with(url: &str, tls: TlsOptions, timeout: Duration) -> Result<Client, Error> {
    let transport = Transport::new(&TransportOptions {
        tls,
        variables: Default::default(),
        timeout,
        user_agent: "test".to_owned(),
    })?;
    Ok(Client::new(url.parse().expect("the URL is valid"), transport))
}

fn client(url: &str) -> Client {
    client_with(url, TlsOptions::default(), DEADLINE).expect("the client can be built")
}

/// The stack blocks, so each call gets a runtime instead of each test running inside one.
fn wait<T>(call: impl Future<Output = T>) -> T {
    runtime().block_on(call)
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts")
}

fn log_in(url: &str, account: &Account, scope: Option<&Scope>) -> Result<Token, Error> {
    let password = Credential::Password {
        user: Ref::Id(account.user.id.clone()),
        password: account.password.clone().into(),
    };
    wait(client(url).login(&[password], scope, None))
}
