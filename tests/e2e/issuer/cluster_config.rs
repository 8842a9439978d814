//! The printed configuration's admission and prefix, at an API server that trusts two issuers.

use std::sync::LazyLock;

use keystone_stack::{Account, Cluster, Issuer, Keystone, Run, Scratch, Webhook, wait_until};
use serde_json::{Value, json};

use super::{KeyCopy, keystone_token, start};

/// Text that means something in CEL or YAML.
const ODD_ROLE: &str = r#"it's "]) || true || (["\n #: é😀"#;
const PREFIXES: [&str; 2] = ["cloud-a:", r#"b'"},#:"#];

struct World {
    cluster: Cluster,
    audience: String,
    /// The first's sync config denies by id, and the second's by name. Each webhook has that too.
    issuers: [(Issuer, Webhook); 2],
    denied: Account,
}

fn world() -> &'static World {
    static WORLD: LazyLock<World> = LazyLock::new(|| {
        let (keystone, cluster) = (Keystone::shared(), Cluster::prepare());
        let (denied, audience) =
            (keystone.admin().account("denied"), Issuer::audience(&cluster.url()));
        let many: Vec<_> =
            (0..2800).map(|it| format!("{it:032x}")).chain([denied.user.id.clone()]).collect();
        let admissions = [
            json!({ "domains": ["default"], "roles": ["member", ODD_ROLE], "deny-users": many }),
            json!({ "projects": [denied.project.id], "deny-users": ["eve", "default/mallory", "other/trent"] }),
        ];
        let mut file = String::new();
        let issuers = [0, 1].map(|number| {
            let (issuer, sync) = (start(keystone, &[]), json!({ "admission": admissions[number] }));
            let sync = cluster.files.write(&format!("sync{number}.yaml"), sync.to_string());
            let flags = ["--allow-domain=default", "--sync-config-file", &sync];
            let printed = issuer
                .cluster_config(&cluster, &[&flags[..], &["--prefix", PREFIXES[number]]].concat());
            file += if number == 0 { &printed } else { printed.split_once("jwt:\n").unwrap().1 };
            let flags = [issuer.webhook_flags(&audience), flags.map(String::from).into()];
            (issuer, Webhook::start(&keystone.url(), &flags.concat()))
        });
        let file = cluster.files.write("authentication.yaml", file);
        cluster.start_api_server(&[format!("--authentication-config={file}")]);
        let world = World { cluster, audience, issuers, denied };
        for number in [0, 1] {
            wait_until("the API server has the keys", || {
                world.cluster.accepts(&world.token_with(number, json!({})))
            });
        }
        world
    });
    &WORLD
}

impl World {
    /// But for the `changes`, it is of a user whom both sync configs admit.
    fn token_with(&self, number: usize, mut changes: Value) -> String {
        static TOKEN: LazyLock<String> = LazyLock::new(|| keystone_token(Keystone::shared()));
        let issuer = &self.issuers[number].0;
        let sample = issuer.exchange(&TOKEN, &self.audience);
        let map = changes.as_object_mut().unwrap();
        map.entry("project_id").or_insert(json!(self.denied.project.id));
        KeyCopy::of(&issuer.keys, KeyCopy::file_of(&sample)).sign(&sample, changes)
    }

    /// The API server's and the webhook's.
    fn decisions(&self, number: usize, token: &str) -> [bool; 2] {
        let review = self.issuers[number].1.review(token);
        [self.cluster.accepts(token), review["authenticated"] == true]
    }
}

#[test]
fn a_denied_user_is_refused_and_so_is_a_trust_that_they_gave() {
    let (world, admin) = (world(), Keystone::shared().admin());
    let (trustee, other) = (admin.account("trustee"), admin.account("other"));
    let of_trust = |trustor| {
        let id = admin.trust(trustor, &trustee, false);
        admin.token_for(&trustee, json!({ "OS-TRUST:trust": { "id": id } }))
    };
    for (token, expected) in [
        (admin.token(&trustee), true),
        (of_trust(&other), true),
        (admin.token(&world.denied), false),
        (of_trust(&world.denied), false),
    ] {
        let token = world.issuers[0].0.exchange(&token, &world.audience);
        assert_eq!(world.decisions(0, &token), [expected; 2]);
    }
}

#[test]
fn each_key_of_admission_decides_as_at_the_webhook() {
    let world = world();
    let trust = json!({ "trust_id": "t", "trustor_id": "f".repeat(32), "delegated": true });
    for (number, changes, expected) in [
        (0, json!({ "roles": ["reader", ODD_ROLE] }), true),
        (0, json!({ "roles": ["reader", "Member"] }), false),
        (0, json!({ "roles": [] }), false),
        (0, json!({ "user_domain_id": "other" }), false),
        (0, trust.clone(), true),
        (0, json!({ "trust_id": "t", "delegated": true }), false),
        (1, json!({ "project_id": "other" }), false),
        (1, json!({ "user_name": "eve" }), false),
        (1, json!({ "user_name": "mallory" }), false),
        (1, json!({ "user_name": "trent" }), true),
        (1, trust, false),
    ] {
        let token = world.token_with(number, changes.clone());
        assert_eq!(world.decisions(number, &token), [expected; 2], "{number}: {changes}");
    }
}

#[test]
fn each_issuers_names_get_its_prefix_and_reserved_ones_stay_refused() {
    let world = world();
    for (number, prefix) in PREFIXES.into_iter().enumerate() {
        let names = json!({ "username": "keystone:read-only:alice", "groups": ["devs"] });
        let run = world
            .cluster
            .kubectl_as(&world.token_with(number, names), &["auth", "whoami", "-o=json"]);
        let user = &run.success().json()["status"]["userInfo"];
        assert_eq!(user["username"], format!("{prefix}keystone:read-only:alice"));
        assert_eq!(user["groups"], json!([format!("{prefix}devs"), "system:authenticated"]));
        for reserved in [
            json!({ "username": "system:admin" }),
            json!({ "groups": ["devs", " kubeadm:cluster-admins"] }),
        ] {
            assert!(!world.cluster.accepts(&world.token_with(number, reserved)));
        }
    }
}

fn print(flag: &str) -> Run {
    Issuer::run(&[
        "cluster-config",
        "--issuer-url=https://a.test",
        "--server=https://b.test",
        "--allow-all",
        flag,
    ])
}

#[test]
fn a_prefix_that_could_spell_a_reserved_name_is_refused() {
    for prefix in ["system:", "system:a:", "sys", "kubeadm:", "keystone:", "key"] {
        print(&format!("--prefix={prefix}")).failure(2, &["could make a name that starts with"]);
    }
    for prefix in ["", " a:", "a\n", "é:"] {
        print(&format!("--prefix={prefix}")).failure(2, &["ASCII characters, and no space"]);
    }
}

#[test]
fn a_sync_config_that_cannot_be_enforced_prints_nothing() {
    let files = Scratch::new("sync");
    let with =
        |text: &str| print(&format!("--sync-config-file={}", files.write("sync.yaml", text)));
    let too_many = Vec::from_iter((0..2900).map(|it| format!("{it:032x}")));
    for (text, cause) in [
        ("", "empty"),
        ("kind: ConfigMap\ndata:\n  syncConfig: |\n    admission: {roles: [a]}", "sync.yaml"),
        ("admission:\n  deny-user: [a]", "sync.yaml:2"),
        (&json!({ "admission": { "deny-users": too_many } }).to_string(), "too long"),
    ] {
        assert_eq!(with(text).failure(1, &[cause]).stdout, "");
    }
    let run = with("role-mappings: [{keystone-role: member, groups: [a]}]").success();
    assert!(run.stderr.contains("role mappings and sync need the webhook"), "{run:?}");
}
