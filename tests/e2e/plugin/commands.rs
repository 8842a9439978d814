use std::fs;

use keystone_stack::{Home, Run, free_port};
use serde_json::json;

use super::{User, credential, text};

#[test]
fn token_and_whoami_describe_the_token() {
    let user = User::new();
    let domain = json!({ "id": "default", "name": "Default" });
    let (account, project) = (&user.account.user, &user.account.project);
    let token = user.home.plugin(&["token", "--output", "json"]).success().json();
    let expires_at = text(&user.admin.inspect(&text(&token["token"])).unwrap()["expires_at"])
        .replace(".000000", "");
    let mut expected = json!({
        "token": user.token(&[]),
        "expires_at": expires_at,
        "user": { "id": account.id, "name": account.name, "domain": domain },
        "scope": { "type": "project", "id": project.id, "name": project.name, "domain": domain },
    });
    assert_eq!(token, expected);

    expected.as_object_mut().unwrap().remove("token");
    let file = user.home.cache_files(".json")[0].display().to_string();
    expected["cluster_gets"] = json!("confined");
    expected["roles"] = json!(["member", "reader"]);
    expected["auth_url"] = json!(user.tap.url);
    expected["cache"] = json!({ "store": "file", "path": file });
    assert_eq!(
        user.home.kubectl(&["keystone", "whoami", "--output=json"]).success().json(),
        expected
    );
    let shown = user.home.plugin(&["whoami"]).success().stdout;
    for part in [&account.name, "Default", &project.name, "member, reader", &expires_at, &file] {
        assert!(shown.contains(part), "no {part} in {shown}");
    }
}

#[test]
fn verify_replaces_a_revoked_token() {
    let user = User::new();
    let first = user.token(&[]);
    assert_eq!((user.token(&["--verify"]), user.tap.validations()), (first.clone(), 1));
    user.admin.revoke(&first);
    assert_eq!(user.token(&[]), first);
    user.assert_owns(&user.token(&["--verify"]));
}

#[test]
fn min_ttl_renews_or_fails() {
    let user = User::new();
    let first = user.token(&[]);
    user.home.set_renewal_in(600);
    assert_eq!(user.token(&["--min-ttl=10m"]), first);
    assert_ne!(user.token(&["--min-ttl=30m"]), first);
    for too_long in ["2h", "500000000years"] {
        let run = user.home.plugin(&["token", "--min-ttl", too_long]).failure(1, &["lasts only"]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn logout_revokes_one_users_tokens_and_all_revokes_the_rest() {
    let user = User::new();
    let bob = user.admin.account("bob");
    let mine = [user.token(&[]), user.token(&["--os-project-id", &user.another_project().id])];
    let bobs = user.token(&[
        "--os-user-id",
        &bob.user.id,
        "--os-password",
        &bob.password,
        "--os-project-id",
        &bob.project.id,
    ]);
    user.home.plugin(&["logout"]).failure(0, &["Revoked", &user.account.project.name]);
    assert!(mine.iter().all(|token| user.admin.inspect(token).is_none()));
    assert!(user.admin.inspect(&bobs).is_some());
    user.home.files.write(".kube/config", "[broken");
    user.home.plugin(&["logout", "--all"]).success();
    assert_eq!((user.admin.inspect(&bobs), user.home.cache_files(".json").len()), (None, 0));
    user.home.plugin(&["logout", "--all"]).failure(0, &["No token is cached"]);
}

#[test]
fn logout_all_empties_the_usual_cache_beside_that_of_the_context() {
    let mut user = User::new();
    let tokens = [user.token(&[]), user.token(&["--cache-dir=~/own"])];
    let exec = json!({ "command": "kubectl-keystone", "args": ["--cache-dir=~/own"] });
    let kubeconfig = json!({
        "current-context": "ours",
        "contexts": [{ "name": "ours", "context": { "user": "ours" } }],
        "users": [{ "name": "ours", "user": { "exec": exec } }],
    });
    user.home.files.write(".kube/config", kubeconfig.to_string());
    user.home.set("KUBECTL_KEYSTONE_CACHE", "none");
    user.home.plugin(&["logout", "--all"]).success();
    assert_eq!(tokens.map(|token| user.admin.inspect(&token)), [None, None]);
}

#[test]
fn logout_says_when_a_token_stays_valid() {
    let user = User::new();
    user.token(&[]);
    let entry = &user.home.cache_files(".json")[0];
    let gone = format!("http://127.0.0.1:{}/v3", free_port());
    fs::write(entry, fs::read_to_string(entry).unwrap().replace(&user.tap.url, &gone)).unwrap();
    user.home.plugin(&["logout"]).failure(1, &["stays valid until", "cannot reach"]);
    assert!(!entry.exists());
}

#[test]
fn logout_does_not_claim_to_revoke_a_token_with_access_rules() {
    let mut user = User::new();
    let rules = json!([{ "service": "compute", "method": "GET", "path": "/v2.1/servers" }]);
    let made = user.admin.application_credential(&user.account, json!({ "access_rules": rules }));
    user.clear_openrc().set_all([
        ("OS_APPLICATION_CREDENTIAL_ID", &made.id),
        ("OS_APPLICATION_CREDENTIAL_SECRET", &made.secret),
    ]);
    user.token(&[]);
    user.home.plugin(&["logout"]).failure(1, &["stays valid until", "access rules"]);
    assert_eq!(user.home.cache_files(".json").len(), 0);
}

#[test]
fn commands_act_on_the_token_of_the_context() {
    let mut user = User::new();
    let project = user.another_project();
    let flag = format!("--os-project-id={}", project.id);
    let env = [
        json!({ "name": "KUBECTL_KEYSTONE_CACHE_DIR", "value": user.home.files.path("elsewhere") }),
    ];
    let kubeconfig = json!({
        "current-context": "ours",
        "contexts": [{ "name": "ours", "context": { "user": "ours" } }, { "name": "other", "context": { "user": "other" } }],
        "users": [
            { "name": "ours", "user": { "exec": { "command": "kubectl-keystone", "args": [flag], "env": env } } },
            { "name": "other", "user": { "token": "static" } },
        ],
    });
    user.home.files.write(".kube/config", kubeconfig.to_string());
    let scope = |flags: &[&str]| {
        text(
            &user.home.plugin(&[&["whoami", "-o=json"], flags].concat()).success().json()["scope"]
                ["id"],
        )
    };

    user.home.plugin(&["login"]).failure(0, &[&project.name]);
    let kubectls = credential(user.exec(&[&flag, "--cache-dir=elsewhere"]));
    assert_eq!(
        (scope(&[]), user.token(&["--context=ours", "--for-cluster"])),
        (project.id.clone(), kubectls.clone())
    );
    assert_eq!(user.tap.logins(), 1);

    user.assert_owns(&user.token(&[]));
    assert_eq!(scope(&["--os-project-name", &user.account.project.name]), user.account.project.id);
    user.home.plugin(&["login", "--context=other"]).failure(2, &["kubeconfig --context=other"]);
    user.home.plugin(&["login", "--context=none"]).failure(2, &["other, ours"]);
    user.home.plugin(&["login", "--context=ours", "--os-username=bob"]).failure(2, &["only one"]);
    user.home.plugin(&["login", "--kubeconfig=gone"]).failure(2, &["no kubeconfig gone"]);

    let mut pinned = kubeconfig;
    pinned["users"][0]["user"]["exec"]["args"] = json!([flag, "--os-auth-url", user.tap.url]);
    user.home.unset("OS_AUTH_URL").files.write(".kube/config", pinned.to_string());
    assert_eq!(user.token(&[]), user.token(&["--context=ours"]), "the environment names no cloud");
    user.home.plugin(&["logout"]).success();
    assert_eq!(user.admin.inspect(&kubectls), None);
}

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let home = Home::new();
    home.plugin(&["man", "pages"]).success();
    assert!(home.files.read("pages/kubectl-keystone.1").contains("os\\-cloud"));
    let script = home.plugin(&["completions", "bash"]).success().stdout;
    home.files.write("completions", script);
    let press_tab = r#"source ./completions
        read -r function < <(complete -p kubectl-keystone | sed 's/.*-F \([^ ]*\) .*/\1/')
        COMP_WORDS=(kubectl-keystone "") COMP_CWORD=1
        "$function" kubectl-keystone "" kubectl-keystone
        printf '%s\n' "${COMPREPLY[@]}""#;
    let offered = Run::of(home.command("bash").args(["-c", press_tab])).success();
    for command in ["token", "login", "logout", "whoami", "kubeconfig", "doctor", "completions"] {
        let help = home.kubectl(&["keystone", command, "--help"]).success().stdout;
        assert!(
            help.contains("Example") && help.contains(&format!("kubectl keystone {command}")),
            "{help}"
        );
        assert!(
            home.files.read(&format!("pages/kubectl-keystone-{command}.1")).contains(".SH NAME")
        );
        assert!(offered.stdout.lines().any(|word| word == command), "{offered:?}");
    }
}
