//! Reads what is piped in, within a deadline.

use std::io::{self, IsTerminal, StdinLock};
use std::time::Duration;

use anyhow::{Context, ensure};

const MAX_WAIT: Duration = Duration::from_secs(300);

pub async fn read<T: Send + 'static>(
    reader: impl FnOnce(StdinLock<'static>) -> io::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    ensure!(!io::stdin().is_terminal(), "stdin is a terminal");
    let reading = tokio::task::spawn_blocking(|| reader(io::stdin().lock()));
    let read = tokio::time::timeout(MAX_WAIT, reading).await.context("stdin did not end")??;
    read.context("cannot read stdin")
}
