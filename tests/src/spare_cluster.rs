//! One API server for the tests that bring a webhook of their own, and take turns.

use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::json;

use crate::{Authority, Cluster, Fake, Webhook, kubeconfig};

/// Where the reviews go.
static WEBHOOK: Mutex<String> = Mutex::new(String::new());

/// It sends `v1beta1` reviews, where [`Cluster::shared`] sends `v1`.
pub struct SpareCluster(MutexGuard<'static, (Cluster, Fake)>);

impl SpareCluster {
    /// Waits until no other test has it.
    pub fn take() -> Self {
        static SPARE: LazyLock<Mutex<(Cluster, Fake)>> = LazyLock::new(|| {
            let pair = Authority::shared().issue("relay");
            let relay = Fake::start_tls("127.0.0.1:0", &pair, |request| {
                let origin = WEBHOOK.lock().expect("no holder panics").clone();
                request.relay(&origin)
            });
            let cluster = Cluster::prepare();
            let config = kubeconfig(&format!("{}/webhook", relay.origin()), json!({}));
            let config = cluster.files.write("relay.kubeconfig", config.to_string());
            cluster.start_api_server(&[
                &format!("--authentication-token-webhook-config-file={config}"),
                "--authentication-token-webhook-version=v1beta1",
                "--authentication-token-webhook-cache-ttl=0s",
            ]);
            Mutex::new((cluster, relay))
        });
        Self(SPARE.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Makes it ask this webhook about every token.
    pub fn asking(self, webhook: &Webhook) -> Self {
        *WEBHOOK.lock().expect("no holder panics") = webhook.url("");
        self
    }
}

impl Deref for SpareCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0.0
    }
}
