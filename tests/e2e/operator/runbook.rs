//! Offboarding a user, and moving a cluster to an issuer, step by step as the manual has them.

use keystone_stack::{
    Authority, Cluster, Home, Issuer, Keystone, Scratch, Webhook, repository, unique, wait_until,
};
use serde_json::{Value, json};

use super::{Hooked, cloud_admin, cluster_admin, colleague, issuer, user};
use crate::policy::support::documented;

/// The code in one numbered step of a section, which starts with `start`.
#[track_caller]
fn step(page: &str, heading: &str, number: usize, start: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let (_, section) =
        text.split_once(&format!("# {heading}\n")).expect("the page has the section");
    let (_, rest) = section.split_once(&format!("\n{number}. ")).expect("the section has the step");
    let own =
        rest.split("\n\n").next().unwrap().split(&format!("\n{}. ", number + 1)).next().unwrap();
    let mut spans = own.split('`').skip(1).step_by(2);
    spans.find(|span| span.starts_with(start)).expect("the step has that code").to_owned()
}

fn moving(number: usize, start: &str) -> String {
    step("deploying.md", "Move a cluster to an issuer", number, start).replace("URL", &issuer().url)
}

fn granting(kind: &str, name: &str, resource: &str) -> Value {
    json!({
        "match": [{ "type": kind, "values": [name] }],
        "resource": { "verbs": ["create"], "resources": [resource], "version": "", "namespace": "*" },
    })
}

/// The HTTP status of an attempt to create one in the namespace `default`.
fn create(cluster: &Cluster, token: &str, resource: &str) -> u16 {
    let path = format!("/api/v1/namespaces/default/{resource}?dryRun=All");
    cluster.post(token, &path, &json!({ "metadata": { "name": "probe" } })).0
}

/// A new one, since an API server remembers a good token for ten seconds, whatever its flags.
#[track_caller]
fn token_of(home: &Home) -> String {
    home.plugin(&["login"]).success();
    home.plugin(&["token", "--for-cluster"]).success().stdout.trim().to_owned()
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_after_offboarding_neither_the_user_nor_a_namesake_has_access() {
    offboard(&["disable"]);
}

#[test]
#[ignore = "makes hundreds of calls; .ci/slow runs it"]
fn slow_the_other_ways_of_offboarding_leave_no_access_either() {
    offboard(&["remove the roles", "deny"]);
}

/// A new user for each way of the first step. The denied one is outside the home domain.
fn offboard(ways: &[&str]) {
    let (hooked, keystone, files) =
        (Hooked::take(), Keystone::shared(), Scratch::new("offboarding"));
    let (cluster, admin, operator) =
        (&hooked.cluster, keystone.admin(), cluster_admin(&hooked.cluster));
    let rights = |token: &str| {
        ["secrets", "configmaps", "serviceaccounts"].map(|it| create(cluster, token, it))
    };
    let [secrets, configmaps] = ["secrets", "configmaps"].map(|resource| {
        let role = unique(resource);
        let line = format!("create clusterrole {role} --verb=create --resource={resource}");
        cluster.kubectl_line(&line).success();
        role
    });
    let (policy, sync) =
        (files.write("policy.json", "[]"), files.write("sync.yaml", "role-mappings: []"));
    let flags = format!(
        "--keystone-url {} --allow-all --keystone-policy-file {policy} --sync-config-file {sync}",
        keystone.url()
    );
    let webhook = hooked.webhook(&flags);

    let partner = admin.domain(&unique("partner"));
    for &way in ways {
        let bob = admin.account("bob");
        let domain = if way == "deny" { &partner } else { &bob.domain };
        let carol = admin.account_in(&unique("carol"), &bob.project, domain);
        let name = match way {
            "deny" => format!("{}/{}", domain.id, carol.user.name),
            _ => carol.user.name.clone(),
        };
        let [shared, own, read_only, other] = ["a", "b", "c", "d"].map(unique);
        for binding in [
            format!(
                "rolebinding {shared} -n=default --clusterrole={secrets} --user={} --user={name}",
                bob.user.name
            ),
            format!("clusterrolebinding {own} --clusterrole={configmaps} --user={name}"),
            format!(
                "clusterrolebinding {read_only} --clusterrole={secrets} --user=keystone:read-only:{name}"
            ),
            format!(
                "rolebinding {other} -n=default --clusterrole={secrets} --user={name}ine --group={name}"
            ),
        ] {
            cluster.kubectl_line(&format!("create {binding}")).success();
        }
        files.write("policy.json", json!([granting("user", &name, "serviceaccounts")]).to_string());
        let reading = json!({ "roles": [{ "name": "reader" }] });
        let credentials =
            [json!({}), reading.clone()].map(|it| admin.application_credential(&carol, it));
        let given = json!({ "OS-TRUST:trust": { "id": admin.trust(&carol, &bob, false) } });
        let home = user(&carol, &cluster.url(), "");
        let [tokens, unused] = [(); 2].map(|()| {
            let [full, reader] =
                credentials.each_ref().map(|it| admin.application_credential_token(it));
            [token_of(&home), full, reader, admin.token_for(&bob, given.clone())]
        });
        let (all, first) = ([201; 3], [201, 403, 403]);
        wait_until("all have access", || {
            tokens.each_ref().map(|it| rights(it)) == [all, all, first, first]
        });

        match way {
            "disable" => {
                let command = step("operating.md", "Offboarding a user", 1, "openstack");
                cloud_admin().shell(&command.replace("carol", &name)).success();
            }
            "remove the roles" => admin.withdraw(&carol.user, &carol.project, "member"),
            _ => {
                _ = files
                    .write("sync.yaml", format!("admission: {{deny-users: [{}]}}", carol.user.id))
            }
        }
        wait_until(way, || webhook.review(&tokens[0])["authenticated"] == false);
        assert_eq!(unused.map(|it| rights(&it)), [[401; 3]; 4], "{way}");

        let list =
            documented("operating.md", "rolebindings,clusterrolebindings").replace("carol", &name);
        let listed = operator.shell(&list).success().stdout;
        assert_eq!(
            listed,
            format!(
                "RoleBinding default {shared}\nClusterRoleBinding - {own}\nClusterRoleBinding - {read_only}\n"
            )
        );
        // Each has her as its last subject.
        for (line, index) in listed.lines().zip([1, 0, 0]) {
            let [kind, namespace, binding] = Vec::from_iter(line.split(' '))[..] else {
                panic!("{line}")
            };
            let patch = json!([{ "op": "remove", "path": format!("/subjects/{index}") }]);
            cluster
                .kubectl_line(&format!(
                    "patch {kind} {binding} -n={namespace} --type=json -p={patch}"
                ))
                .success();
        }
        assert_eq!(operator.shell(&list).success().stdout, "");
        files.write("policy.json", "[]");

        // On SQLite, deleting her would leave rows that break the next test's credential.
        let renamed = json!({ "user": { "name": unique("gone") } });
        admin.call("PATCH", &format!("/users/{}", carol.user.id), renamed);
        let namesake = admin.account_in(&carol.user.name, &carol.project, domain);
        let credential = admin.application_credential(&namesake, reading);
        let tokens = [admin.token(&namesake), admin.application_credential_token(&credential)];
        wait_until("step 2 works", || tokens.iter().all(|it| rights(it) == [403; 3]));
        assert_eq!(rights(&admin.token(&bob)), first);
    }
}

/// The user's name and groups, by the manual's command.
fn identity(home: &Home) -> [Value; 2] {
    let seen = home.shell(&format!("{} -o json", moving(2, "kubectl auth"))).success().json();
    ["username", "groups"].map(|key| seen["status"]["userInfo"][key].clone())
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_no_step_of_the_move_to_an_issuer_opens_or_loses_access() {
    let (hooked, keystone, files) = (Hooked::take(), Keystone::shared(), Scratch::new("move"));
    let (cluster, admin, ca) = (&hooked.cluster, keystone.admin(), Authority::shared().file());
    let alice = admin.account("alice");
    let (late, bob) = (colleague(&alice, "late"), colleague(&alice, "bob"));
    let [first, second] = [&alice, &late].map(|account| user(account, &cluster.url(), ""));
    let bobs = admin.token(&bob);
    let bobs = [issuer().exchange(&bobs, &Issuer::audience(&cluster.url())), bobs];
    let holds = |step: &str| {
        for home in [&first, &second] {
            let token = token_of(home);
            let answers = ["serviceaccounts", "secrets"].map(|it| create(cluster, &token, it));
            assert_eq!(answers, [201, 403], "{step}");
        }
        assert!(!bobs.iter().any(|token| cluster.accepts(token)), "{step}");
    };
    let policy = json!([granting("project", &alice.project.id, "serviceaccounts")]);
    let mut flags = format!(
        "--keystone-url {} --allow-project {} --keystone-policy-file {} --sync-config-file {}",
        keystone.url(),
        alice.project.id,
        files.write("policy.json", policy.to_string()),
        files.write("sync.yaml", format!("admission: {{deny-users: [{}]}}", bob.user.id)),
    );
    let webhook = hooked.webhook(&flags);
    holds("before");
    let (before, old_token) = (identity(&first), admin.token(&alice));
    drop(webhook);

    let print =
        moving(1, "keystone-webhook").replace("SERVER", &cluster.url()).replace("ca.crt", &ca);
    let audience = Home::new().shell(&print).success().stdout;
    // The manual's issuer has a public CA.
    flags += &format!(
        " {} --issuer-ca-file {ca}",
        moving(1, "--issuer-url").replace("AUDIENCE", &audience)
    );
    let webhook = hooked.webhook(&flags);
    holds("step 1");

    first.shell(&moving(2, "kubectl keystone")).success();
    let from = webhook.log().len();
    assert_eq!(identity(&first), before);
    holds("step 2");

    let stragglers = |from| {
        let log = files.write("log", webhook.log().split_off(from));
        Home::new().shell(&format!("cat {log} | {}", moving(3, "grep"))).stdout
    };
    let named = stragglers(from);
    assert!(named.contains(&late.user.id) && !named.contains(&alice.user.id), "{named}");
    second.shell(&moving(2, "kubectl keystone")).success();
    let from = webhook.log().len();
    holds("step 3");
    assert_eq!(stragglers(from), "");
    drop(webhook);

    let _webhook =
        hooked.webhook(&flags.replace(&format!("{} {}", moving(4, "--"), keystone.url()), ""));
    holds("step 4");
    assert!(identity(&first) == before && !cluster.accepts(&old_token));
}

#[test]
#[ignore = "starts an API server three times; .ci/slow runs it"]
fn slow_no_step_of_the_move_to_a_printed_configuration_opens_or_loses_access() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let (alice, stranger) = (admin.account("alice"), admin.token(&admin.account("stranger")));
    let admission = format!("{}={}", moving(1, "--allow-project"), alice.project.id);
    let webhook = Webhook::start(&keystone.url(), &[&admission]);
    let cluster = Cluster::start(&webhook.authentication_flags("v1"));
    cluster.kubectl_line("create clusterrole secrets --verb=create --resource=secrets").success();
    let group = format!("--group=keystone:{}:member", alice.project.id);
    cluster
        .kubectl_line(&format!("create clusterrolebinding members --clusterrole=secrets {group}"))
        .success();
    let (home, audience) = (user(&alice, &cluster.url(), ""), Issuer::audience(&cluster.url()));
    let strangers = [issuer().exchange(&stranger, &audience), stranger];
    let holds = |step: &str| {
        wait_until(step, || create(&cluster, &token_of(&home), "secrets") == 201);
        assert!(!strangers.iter().any(|token| cluster.accepts(token)), "{step}");
    };
    holds("before");
    let (before, old_token) = (identity(&home), token_of(&home));

    let file = cluster
        .files
        .write("authentication.yaml", issuer().cluster_config(&cluster, &[&admission]));
    let printed = vec![format!("--authentication-config={file}")];
    cluster.start_api_server(&[webhook.authentication_flags("v1"), printed.clone()].concat());
    holds("step 1");
    home.shell(&moving(2, "kubectl keystone")).success();
    holds("steps 2 and 3");
    assert_eq!(identity(&home), before);

    drop(webhook);
    cluster.start_api_server(&printed);
    holds("step 4");
    assert!(identity(&home) == before && !cluster.accepts(&old_token));
}
