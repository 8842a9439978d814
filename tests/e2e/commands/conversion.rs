//! `kubeconfig` on the stanzas that other tools write.

use keystone_stack::{Home, Keystone};
use serde_json::{Value, json};

use super::{current_user, exec, sourced, use_user, view};

fn user_named(home: &Home, name: &str) -> Value {
    let config = view(home, &[]);
    config["users"].as_array().unwrap().iter().find(|user| user["name"] == name).unwrap().clone()
}

#[test]
fn converts_a_shell_snippet_that_echoes_a_token_as_magnum_writes() {
    let (account, home) = sourced("magnum");
    use_user(&home, exec("/bin/bash", &["-c".into(), "echo \"${OS_TOKEN}\"\n".into()]));
    let before = user_named(&home, "stack");
    let run = home.plugin(&["kubeconfig"]).success();
    assert_eq!(home.whoami()["username"], account.user.name);
    assert_eq!(user_named(&home, "stack"), before);

    let (_, undo) = run.stderr.split_once("To go back: kubectl ").unwrap();
    home.kubectl(&undo.lines().next().unwrap().split(' ').collect::<Vec<_>>()).success();
    assert_eq!(current_user(&home), before);
}

#[test]
fn converts_horizons_stanza_and_keeps_the_only_copy_of_its_secret() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("horizon");
    let credential = keystone.admin().application_credential(&account, json!({}));
    // Someone else's openrc is sourced, and must not matter.
    let (_, mut home) = sourced("bystander");
    let args = [
        format!("--keystone-url={}", keystone.url()),
        "--domain-name=none".to_owned(),
        format!("--user-name={}", account.user.name),
        format!("--application-credential-id={}", credential.id),
        format!("--application-credential-secret={}", credential.secret),
    ];
    use_user(&home, exec("bin/kubectl-keystone-auth", &args));

    let run = home.plugin(&["kubeconfig"]).success();
    for said in ["OS_APPLICATION_CREDENTIAL_SECRET", "kubectl config delete-user stack"] {
        assert!(run.stderr.contains(said) && !run.stderr.contains(&credential.secret), "{run:?}");
    }
    assert_eq!(
        current_user(&home)["user"]["exec"]["args"],
        json!([
            "--pinned",
            "--os-auth-type=v3applicationcredential",
            format!("--os-auth-url={}", keystone.url()),
            format!("--os-application-credential-id={}", credential.id),
        ])
    );
    assert_eq!(user_named(&home, "stack")["user"]["exec"]["args"], json!(args));
    home.set("OS_APPLICATION_CREDENTIAL_SECRET", &credential.secret);
    assert_eq!(home.whoami()["username"], account.user.name);
}

#[test]
fn converts_the_flags_and_variables_of_client_keystone_auth() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("incumbent");
    let mut home = Home::new();
    let args =
        ["--domain-name", "Default", "--keystone-url", &keystone.url(), "--cacert=", "-v", "4"];
    let mut user = exec("client-keystone-auth", &args.map(str::to_owned));
    user["exec"]["env"] = json!([
        { "name": "OS_USERNAME", "value": account.user.name },
        { "name": "OS_PASSWORD", "value": account.password },
        { "name": "OS_PROJECT_NAME", "value": account.project.name },
        { "name": "NO_PROXY", "value": "127.0.0.1" },
        { "name": "API_KEY", "value": "s3cret" },
    ]);
    use_user(&home, user);

    home.plugin(&["kubeconfig"]).success();
    let user = current_user(&home);
    assert!(!user.to_string().contains("s3cret"), "{user}");
    assert_eq!(user["user"]["exec"]["env"], json!([{ "name": "NO_PROXY", "value": "127.0.0.1" }]));
    home.set("OS_PASSWORD", &account.password);
    assert_eq!(home.whoami()["username"], account.user.name);
}

#[test]
fn never_changes_a_user_that_is_shared_or_holds_a_credential() {
    let (_, home) = sourced("shared");
    let ours = exec("kubectl-keystone", &[]);
    let mut with_token = ours.clone();
    with_token["token"] = json!("static");
    with_token["as"] = json!("viewer");
    let with_password = exec("kubectl-keystone", &["--os-password=s3cret".into()]);
    for (user, is_shared) in [(ours, true), (with_token, false), (with_password, false)] {
        use_user(&home, user.clone());
        let planned = home.plugin(&["kubeconfig", "--dry-run"]).success().stdout;
        let taken = planned.split_whitespace().find(|it| it.starts_with("stack-keystone-"));
        let taken = if is_shared { "unused" } else { taken.unwrap() };
        home.kubectl(&["config", "set-credentials", taken, "--token=taken"]).success();
        if is_shared {
            home.kubectl(&["config", "set-context", "second", "--user=stack"]).success();
        }
        let before = [user_named(&home, "stack"), user_named(&home, taken)];

        home.plugin(&["kubeconfig"]).success();
        assert_eq!([user_named(&home, "stack"), user_named(&home, taken)], before);
        let new = current_user(&home);
        assert!(new["name"] != "stack" && new["name"] != taken, "{new}");
        assert_eq!((&new["user"]["token"], &new["user"]["as"]), (&Value::Null, &user["as"]));
    }
}
