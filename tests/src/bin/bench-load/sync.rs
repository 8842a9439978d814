//! Sync for many users, and the conversion of their per-user bindings, with a real API server.

use std::path::Path;
use std::time::{Duration, Instant};

use keystone_stack::{Cluster, Scratch, wait_until};
use serde_json::json;

use crate::cloud::{Cloud, PROJECTS, project_id};
use crate::traffic::{Outcomes, PERIOD, Rows, Subject, tokens};

const EVERYTHING: &str = "data-types-to-sync: [projects, role_assignments]";
const USERS: usize = 10_000;
const MAX_CONVERSION_TIME: Duration = Duration::from_secs(600);

fn start(binary: &Path, cluster: &Cluster, config: &str) -> Subject {
    let flags = [
        "--allow-all",
        "--sync-conversion-delay=1s",
        "--sync-config-file",
        config,
        "--kubeconfig",
        &cluster.admin_kubeconfig(),
    ];
    Subject::start(binary, &Cloud::start().url, &flags)
}

fn writes(subject: &Subject, object: &str, action: &str) -> f64 {
    let series = format!(r#"sync_writes_total{{object="{object}",action="{action}"}}"#);
    subject.webhook.metric(&series)
}

pub fn logins(binary: &Path) -> Rows {
    let cluster = Cluster::start(&[""; 0]);
    let config = Scratch::new("sync").write("sync.yaml", EVERYTHING);
    let subject = start(binary, &cluster, &config);
    let outcomes = subject.review(&tokens("a", USERS), PERIOD * 2, 1);
    wait_until("sync ends", || subject.webhook.metric("sync_queue_length") == 0.0);
    let [namespaces, bindings] =
        ["namespace", "rolebinding"].map(|it| writes(&subject, it, "create"));
    vec![(
        format!("{USERS} users of {PROJECTS} synced projects log in, with two roles each"),
        format!(
            "{namespaces} namespaces and {bindings} bindings are written; {}",
            outcomes.summary()
        ),
    )]
}

pub fn conversion(binary: &Path) -> Rows {
    let (cluster, files) = (Cluster::start(&[""; 0]), Scratch::new("sync"));
    for number in 0..USERS {
        let namespace = project_id(number);
        if number < PROJECTS {
            cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        }
        let binding = json!({
            "metadata": {"name": format!("{number:032x}_member")},
            "roleRef": {"kind": "ClusterRole", "name": "member"},
            "subjects": [{"kind": "User", "name": format!("a_{number}")}],
        });
        let path =
            format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
        cluster.create(&format!("{path}?fieldManager=k8s-keystone-auth"), &binding);
    }
    let subject = start(binary, &cluster, &files.write("sync.yaml", "role-mappings: []"));
    let (tokens, second) = (tokens("a", 200), Duration::from_secs(1));
    subject.review(&tokens, second, 1);
    let before = subject.review(&tokens, second, 10);

    files.write("sync.yaml", EVERYTHING);
    let (started, mut during) = (Instant::now(), Outcomes(Vec::new()));
    while writes(&subject, "rolebinding", "delete") < USERS as f64 {
        assert!(started.elapsed() < MAX_CONVERSION_TIME, "it does not end");
        during.0.extend(subject.review(&tokens, second, 1).0);
    }
    let (seconds, memory) =
        (started.elapsed().as_secs(), subject.webhook.process.peak_memory_mib());
    let latency = |it: &Outcomes| {
        format!("p50 {:.1} ms, p99 {:.1} ms", it.milliseconds(50), it.milliseconds(99))
    };
    vec![
        (
            format!("Converting {USERS} bindings in {PROJECTS} namespaces, with a delay of 1 s"),
            format!("{seconds} s, in {memory:.0} MiB"),
        ),
        (
            "200 reviews a second meanwhile".to_owned(),
            format!(
                "{}, against {} before; {}",
                latency(&during),
                latency(&before),
                during.summary()
            ),
        ),
    ]
}
