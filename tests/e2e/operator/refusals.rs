//! From the line that `doctor` prints to the refusal and its remedy, by the manual's one command.

use std::sync::{Arc, Mutex};

use keystone_stack::{
    Answer, Authority, Cluster, Fake, Home, Issuer, Keystone, Webhook, repository, unique,
};
use regex::Regex;
use serde_json::json;

use super::{Hooked, Stock, cloud_admin, cluster_admin, colleague, hint_in, issuer, pasted, user};
use crate::policy::support::documented;

/// The pods of an API server and a webhook, on a node whose kubelet only serves their logs.
struct Node<'a> {
    cluster: &'a Cluster,
    /// Of the API server, and of the webhook.
    logs: Arc<Mutex<[String; 2]>>,
}

impl<'a> Node<'a> {
    fn join(cluster: &'a Cluster, has_webhook: bool) -> Self {
        let logs = Arc::new(Mutex::new(<[String; 2]>::default()));
        let (served, pair) = (logs.clone(), Authority::shared().issue("kubelet"));
        let kubelet = Fake::start_tls("127.0.0.1:0", &pair, move |request| {
            let which = usize::from(request.target.contains("keystone-webhook"));
            Answer::text(200, served.lock().unwrap()[which].clone())
        });
        let port: u16 = kubelet.origin().rsplit(':').next().unwrap().parse().unwrap();
        let status = json!({
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": port } },
        });
        cluster
            .create("/api/v1/nodes", &json!({ "metadata": { "name": "node" }, "status": status }));
        let api_server = json!({
            "metadata": { "name": "kube-apiserver-node", "labels": { "component": "kube-apiserver" } },
            "spec": { "nodeName": "node", "containers": [{ "name": "kube-apiserver", "image": "a" }] },
        });
        cluster.create("/api/v1/namespaces/kube-system/pods", &api_server);
        if has_webhook {
            let pod = std::fs::read_to_string(repository().join("deploy/static-pod.yaml")).unwrap();
            cluster.apply(&pod.replace("\nspec:\n", "\nspec:\n  nodeName: node\n"));
        }
        Self { cluster, logs }
    }

    /// What the manual's command says of the refusal that this user's `doctor` meets.
    #[track_caller]
    fn find(&self, user: &Home, webhook: Option<&Webhook>) -> String {
        // The cases are seconds apart, and an API server's lines would be told apart only by time.
        let before = self.cluster.log().len();
        // It may remember the last token as good.
        user.plugin(&["login"]).success();
        let doctor = user.plugin(&["doctor"]).failure(1, &[]);
        let line = Regex::new(r"refused: user_id=[^'\n]*").unwrap();
        let said = doctor.stdout + &doctor.stderr;
        let told = line.find(&said).unwrap_or_else(|| panic!("no line in:\n{said}")).as_str();
        *self.logs.lock().unwrap() =
            [self.cluster.log().split_off(before), webhook.map(Webhook::log).unwrap_or_default()];

        let transcript = documented("operating.md", "find-refusal");
        let (command, _) = transcript.strip_prefix("$ ").unwrap().split_once("'\n").unwrap();
        let command = format!("{}'", line.replace(command, told));
        let found = cluster_admin(self.cluster).shell(&command).success().stdout;
        assert_eq!(found.matches("hint: ").count(), 1, "{found}");
        found
    }
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_with_a_webhook() {
    let (hooked, keystone) = (Hooked::take(), Keystone::shared());
    let (node, server) = (Node::join(&hooked.cluster, true), hooked.cluster.url());
    let (account, other) = (keystone.admin().account("refused"), "0".repeat(32));
    let plain = user(&account, &server, "");
    let exchanging = user(&account, &server, &format!("--os-issuer-url {}", issuer().url));
    let base = format!("--keystone-url {}", keystone.url());

    let flags = format!("{base} --allow-project {other}");
    let found = node.find(&plain, Some(&hooked.webhook(&flags)));
    let varying = Regex::new(r"\S+Z |[0-9a-f]{32}|77ab…").unwrap();
    let shown = documented("operating.md", "find-refusal");
    assert_eq!(
        varying.replace_all(&found, ""),
        varying.replace_all(shown.split_once("'\n").unwrap().1, "")
    );

    let trusting = issuer().webhook_flags(&Issuer::audience("https://other.test")).join(" ");
    for (home, flags, cause) in [
        (&plain, format!("{flags} --log-format json"), "not admitted"),
        (&exchanging, format!("--allow-all {trusting}"), "is for the audience k8s:127.0.0.1:"),
    ] {
        let found = node.find(home, Some(&hooked.webhook(&flags)));
        assert!(found.contains(cause) && !found.contains("name no token"), "{found}");
        let _mended = hooked.webhook(&format!("{flags} {}", pasted(hint_in(&found))));
        assert_eq!(home.whoami()["uid"], account.user.id);
    }

    let sync = json!({ "admission": { "deny-users": [account.user.id] } }).to_string();
    let sync = plain.files.write("sync.yaml", sync);
    for (home, flags, hint) in [
        (
            &plain,
            format!("{base} --allow-all --sync-config-file {sync}"),
            "out of admission.deny-users",
        ),
        (&plain, format!("--allow-all {trusting}"), &format!("--os-issuer-url {}", issuer().url)),
        (&exchanging, format!("{base} --allow-all"), "--issuer-url, and --audience"),
    ] {
        let found = node.find(home, Some(&hooked.webhook(&flags)));
        assert!(hint_in(&found).contains(hint), "{found}");
    }
    let found = node.find(&plain, None);
    assert!(found.contains("connection refused") && found.contains("start the webhook"), "{found}");
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_with_no_webhook() {
    let (stock, admin) = (Stock::take(), Keystone::shared().admin());
    let (node, server) = (Node::join(&stock.cluster, false), stock.cluster.url());
    let exchanging = format!("--os-issuer-url {}", issuer().url);
    let find = |account, server: &str, flags: &str| node.find(&user(account, server, flags), None);

    let (stranger, tunnel) = (admin.account("stranger"), server.replace("127.0.0.1", "localhost"));
    for (found, cause, hint) in [
        (
            find(&stranger, &server, &exchanging),
            "the project is not admitted",
            format!("add: --allow-project {}", stranger.project.id),
        ),
        (
            find(&stock.denied, &server, &exchanging),
            "the user is denied",
            format!("take {} and", stock.denied.user.id),
        ),
        (
            find(&stock.admitted, &tunnel, &exchanging),
            "expected audience",
            Issuer::audience(&tunnel),
        ),
        (find(&stock.admitted, &server, ""), "invalid bearer token", "--os-issuer-url".into()),
    ] {
        assert!(found.contains(cause) && hint_in(&found).contains(&hint), "{found}");
    }
}

#[test]
#[ignore = "starts openstack twice; .ci/slow runs it"]
fn slow_the_hints_for_a_domain_and_a_role_can_be_pasted() {
    let (stock, admin) = (Stock::start(), Keystone::shared().admin());
    let (node, server) = (Node::join(&stock.cluster, false), stock.cluster.url());
    let exchanging = format!("--os-issuer-url {}", issuer().url);

    let guest =
        admin.account_in("guest", &stock.admitted.project, &admin.domain(&unique("partner")));
    let found = node.find(&user(&guest, &server, &exchanging), None);
    let flags = cloud_admin().shell(&format!("echo {}", pasted(hint_in(&found)))).success().stdout;
    assert_eq!(flags, format!("--allow-domain {}\n", guest.domain.id));

    let reader = colleague(&stock.admitted, "reader");
    admin.grant(&reader.user, &reader.project, "reader");
    admin.withdraw(&reader.user, &reader.project, "member");
    let home = user(&reader, &server, &exchanging);
    cloud_admin().shell(pasted(hint_in(&node.find(&home, None)))).success();
    home.plugin(&["login"]).success();
    assert_eq!(home.whoami()["uid"], reader.user.id);
}

#[test]
fn it_says_so_if_the_line_or_the_logs_are_no_use() {
    let home = Home::new();
    let line = "refused: user_id=u project_id=p audit_id=-a time=2026-12-31T12:00:00Z";
    let none = home.shell(&format!("echo junk | keystone-webhook find-refusal {line}"));
    assert!(none.failure(1, &[]).stdout.contains("No refusal of this token"));
    home.shell("keystone-webhook find-refusal 'refused: user_id=u'").failure(2, &["audit_id="]);
}
