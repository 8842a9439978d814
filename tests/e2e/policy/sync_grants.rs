//! In a synced namespace, RBAC allows a token what its roles allow, and no more.
//!
//! The shared cluster's own webhook names the users. One with sync writes the bindings.

use std::collections::BTreeSet;

use keystone_stack::{
    Account, Admin, Cluster, Federation, Keystone, Named, Scratch, Webhook, http_client, unique,
    wait_until,
};
use serde_json::{Value, json};

use super::support::{create_secret, define_roles, log_in_and_sync};
use super::sync::{EVERYTHING, syncer_as_admin};

/// A member who can create a secret in her project's namespace.
struct Scene {
    admin: Admin,
    syncer: Webhook,
    alice: Account,
}

impl Scene {
    fn new() -> Self {
        define_roles(Cluster::shared());
        let admin = Keystone::shared().admin();
        let (syncer, alice) = (syncer_as_admin(""), admin.account("alice"));
        let scene = Self { admin, syncer, alice };
        scene.wait_for_access(&scene.admin.token(&scene.alice));
        scene
    }

    /// The status of creating that secret, once sync has seen the token.
    fn attempt(&self, token: &str) -> u16 {
        assert_eq!(self.syncer.review(token)["authenticated"], true);
        wait_until("sync ends", || self.syncer.metric("sync_queue_length") == 0.0);
        create_secret(Cluster::shared(), token, &self.alice.project.id)
    }

    fn wait_for_access(&self, token: &str) {
        wait_until("RBAC allows it", || self.attempt(token) == 201);
    }

    fn account_elsewhere(&self, name: &str) -> Account {
        let domain = &self.alice.domain;
        let project = self.admin.project(&unique("other"), domain);
        self.admin.account_in(name, &project, domain)
    }
}

fn credential_token(admin: &Admin, account: &Account, fields: Value) -> String {
    admin.application_credential_token(&admin.application_credential(account, fields))
}

fn reader_only() -> Value {
    json!({"roles": [{"name": "reader"}]})
}

fn delete_user(admin: &Admin, user: &Named) {
    admin.call("DELETE", &format!("/users/{}", user.id), Value::Null);
}

#[test]
fn a_members_credential_that_has_only_reader_may_not_write() {
    let scene = Scene::new();
    let token = credential_token(&scene.admin, &scene.alice, reader_only());
    assert_eq!(scene.attempt(&token), 403);
}

#[test]
fn a_user_who_lost_every_role_may_not_write_with_a_token_of_another_project() {
    let scene = Scene::new();
    let (admin, alice) = (&scene.admin, &scene.alice);
    let other = admin.project(&unique("other"), &alice.domain);
    admin.grant(&alice.user, &other, "member");
    admin.withdraw(&alice.user, &alice.project, "member");
    let token = admin.token_for(alice, json!({"project": {"id": other.id}}));
    assert_eq!(scene.attempt(&token), 403);
}

#[test]
fn a_trustee_whose_trust_was_deleted_may_not_write() {
    let scene = Scene::new();
    let (admin, trustee) = (&scene.admin, scene.account_elsewhere(&unique("trustee")));
    let trust = admin.trust(&scene.alice, &trustee, false);
    scene.wait_for_access(&admin.token_for(&trustee, json!({"OS-TRUST:trust": {"id": trust}})));
    admin.call("DELETE", &format!("/OS-TRUST/trusts/{trust}"), Value::Null);
    assert_eq!(scene.attempt(&admin.token(&trustee)), 403);
}

#[test]
fn a_new_user_with_a_deleted_members_name_may_not_write() {
    let scene = Scene::new();
    delete_user(&scene.admin, &scene.alice.user);
    let namesake = scene.account_elsewhere(&scene.alice.user.name);
    let token = credential_token(&scene.admin, &namesake, json!({}));
    assert_eq!(scene.attempt(&token), 403);
}

/// The shared cluster does not ask this Keystone, so its admin acts as each reviewed user.
#[test]
fn a_federated_user_with_a_members_name_may_not_write() {
    let (federation, cluster) = (Federation::shared(), Cluster::shared());
    define_roles(cluster);
    let (admin, domain) =
        (federation.keystone.admin(), federation.keystone.admin().default_domain());
    let project = admin.project(&unique("project"), &domain);
    let member = admin.token(&admin.account_in(Federation::USER, &project, &domain));
    let flags = [
        "--allow-all",
        "--home-domain=*",
        "--sync-config-file",
        &Scratch::new("sync").write("sync.yaml", EVERYTHING),
        "--kubeconfig",
        &cluster.admin_kubeconfig(),
    ];
    let webhook = Webhook::start(&federation.keystone.url(), &flags);
    let attempt = |token: &str| {
        let user = webhook.review(token)["user"].take();
        assert_eq!(user["username"], Federation::USER);
        let mut line =
            format!("create secret generic s -n {} --as={}", project.id, Federation::USER);
        for group in user["groups"].as_array().unwrap() {
            line += &format!(" --as-group={}", group.as_str().unwrap());
        }
        cluster.kubectl_line(&line)
    };
    wait_until("the member may", || attempt(&member).code == Some(0));
    attempt(&federation.token()).failure(1, &["secrets is forbidden"]);
}

/// What [`define_roles`] lets the roles do that Keystone gives this token in this project.
fn allowed_by_keystone(admin: &Admin, token: &str, project: &Named) -> BTreeSet<&'static str> {
    let request = http_client().get(format!("{}/auth/tokens?nocatalog", Keystone::shared().url()));
    let request = request.header("x-auth-token", admin.admin_token());
    let reply = request.header("x-subject-token", token).send().unwrap();
    assert!(matches!(reply.status().as_u16(), 200 | 403 | 404), "{reply:?}");
    let token = reply.json::<Value>().unwrap()["token"].take();
    let roles = token["roles"].as_array().into_iter().flatten();
    let roles = roles.filter(|_| token["project"]["id"] == project.id);
    roles.map(|role| if role["name"] == "member" { "secrets" } else { "pods" }).collect()
}

/// It asks as the API server does, but past the 10 seconds for which that remembers any token.
fn allowed_by_rbac(webhook: &Webhook, token: &str, project: &Named) -> BTreeSet<&'static str> {
    let user = webhook.review(token)["user"].take();
    let is_allowed = |(verb, resource): &(&str, &str)| {
        let request = json!({"namespace": project.id, "verb": verb, "resource": resource});
        let spec = json!({"user": user["username"], "groups": user["groups"], "resourceAttributes": request});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        Cluster::shared().create(path, &json!({"spec": spec}))["status"]["allowed"] == true
    };
    let requests = [("create", "secrets"), ("list", "pods")].into_iter();
    let allowed = requests.filter(|request| !user.is_null() && is_allowed(request));
    allowed.map(|(_, resource)| resource).collect()
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Grant,
    Revoke,
    Rename,
    Recreate,
    Delegate,
    Narrow,
}

#[test]
fn after_each_kind_of_step_rbac_allows_a_token_exactly_what_its_roles_allow() {
    assert_rbac_follows_keystone(1, 1);
}

#[test]
#[ignore = "makes hundreds of calls; .ci/slow runs it"]
fn slow_after_any_steps_rbac_allows_a_token_exactly_what_its_roles_allow() {
    assert_rbac_follows_keystone(3, 3);
}

/// Every step is followed by a new token, and the `newest` tokens are checked after each.
fn assert_rbac_follows_keystone(rounds: usize, newest: usize) {
    use Step::*;
    let mut state = 17_u64;
    let mut below = |limit: usize| {
        state = (state.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };

    let Scene { admin, syncer, alice } = Scene::new();
    let bob = admin.account("bob");
    log_in_and_sync(&syncer, &admin.token(&bob), "changed");
    let projects = [alice.project.clone(), bob.project.clone()];
    let mut users = [alice, bob];
    let mut tokens = Vec::from(users.each_ref().map(|user| admin.token(user)));
    for (token, project) in tokens.iter().zip(&projects) {
        wait_until("RBAC has both bindings", || {
            allowed_by_rbac(&syncer, token, project).len() == 2
        });
    }

    let (mut history, mut seen) = (Vec::new(), BTreeSet::new());
    for _ in 0..rounds {
        let mut steps = vec![Grant, Revoke, Rename, Recreate, Delegate, Narrow];
        while !steps.is_empty() {
            let step = steps.swap_remove(below(steps.len()));
            users.swap(0, below(2));
            // `user` is always a member of `user.project`.
            let [user, other] = &mut users;
            let away = projects.iter().find(|it| it.id != user.project.id).unwrap();
            let in_away = json!({"project": {"id": away.id}});
            let token = match step {
                Grant => {
                    admin.grant(&user.user, away, ["member", "reader"][below(2)]);
                    admin.token_for(user, in_away)
                }
                Revoke => {
                    admin.grant(&user.user, away, "member");
                    admin.withdraw(&user.user, &user.project, "member");
                    user.project = away.clone();
                    admin.token(user)
                }
                Rename => {
                    // The other user takes the name over.
                    let name = std::mem::replace(&mut user.user.name, unique("renamed"));
                    other.user.name = name;
                    for Named { id, name } in [&user.user, &other.user] {
                        admin.call(
                            "PATCH",
                            &format!("/users/{id}"),
                            json!({"user": {"name": name}}),
                        );
                    }
                    admin.token(other)
                }
                Recreate => {
                    delete_user(&admin, &user.user);
                    *user = admin.account_in(&user.user.name, away, &user.domain);
                    admin.token(user)
                }
                Delegate => {
                    let trust = admin.trust(user, other, false);
                    admin.token_for(other, json!({"OS-TRUST:trust": {"id": trust}}))
                }
                Narrow => credential_token(&admin, user, reader_only()),
            };
            assert_eq!(syncer.review(&token)["authenticated"], true);
            wait_until("sync ends", || syncer.metric("sync_queue_length") == 0.0);
            history.push(step);
            tokens.push(token);
            for (age, token) in tokens.iter().rev().take(newest).enumerate() {
                for project in &projects {
                    let expected = allowed_by_keystone(&admin, token, project);
                    assert_eq!(
                        allowed_by_rbac(&syncer, token, project),
                        expected,
                        "{age} before {history:?}"
                    );
                    seen.insert(expected.len());
                }
            }
        }
    }
    assert_eq!(seen, [0, 1, 2].into());
}
