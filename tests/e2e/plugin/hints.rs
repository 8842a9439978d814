//! Follows each hint that gives a command, with a sourced openrc and with a pinned context.

use keystone_stack::{Authority, Cluster, Run, Terminal, unique};
use serde_json::json;

use super::{User, hinted_command};

/// Runs `case` with the openrc of `user()`, and again with a context that is pinned to it.
fn both_ways(user: fn() -> User, case: fn(&mut User)) {
    let mut sourced = user();
    sourced.home.use_cluster(Cluster::shared(), "v1", &[]);
    case(&mut sourced);

    let mut pinned = user();
    let password = pinned.home.variables().get("OS_PASSWORD").cloned();
    pinned.pin(&[]);
    pinned.home.set_all(password.map(|password| ("OS_PASSWORD", password)));
    case(&mut pinned);
}

fn get(user: &User) -> Run {
    user.home.kubectl(&["get", "--raw=/api"])
}

fn type_password_at(user: &User, line: &str) {
    let mut terminal = Terminal::run(&user.home, line);
    terminal.expect("Enter the password").type_secret(&user.account.password).finish(0);
    get(user).success();
}

#[test]
fn login_where_there_is_no_terminal() {
    both_ways(User::without_password, |user| type_password_at(user, hinted_command(&get(user))));
}

#[test]
fn login_after_an_unanswered_prompt() {
    both_ways(User::without_password, |user| {
        let stderr =
            Terminal::run(&user.home, "kubectl keystone token --os-login-timeout=0.1").finish(1);
        let run = Run { code: Some(1), stdout: String::new(), stderr };
        type_password_at(user, &format!("{} --os-login-timeout=5m", hinted_command(&run)));
    });
}

#[test]
fn login_for_a_command_that_needs_the_terminal() {
    let user = || {
        let mut user = User::without_password();
        user.use_command(
            "OS_PASSWORD_COMMAND",
            "stty -echo && echo Enter the password >&2 && head -n1",
        );
        user
    };
    both_ways(user, |user| type_password_at(user, hinted_command(&get(user))));
}

#[test]
fn doctor_after_a_refusal_and_login_to_send_the_secret_again() {
    both_ways(User::new, |user| {
        let set_enabled = |enabled: bool| {
            let path = format!("/projects/{}", user.account.project.id);
            user.admin.call("PATCH", &path, json!({ "project": { "enabled": enabled } }));
        };
        set_enabled(false);
        let (refused, held_back) =
            (user.home.plugin(&["token"]), get(user).failure(1, &["not sent again"]));
        set_enabled(true);
        user.wait_until_new_tokens_are_good();
        assert!(hinted_command(&refused).starts_with("kubectl keystone doctor"));
        for run in [held_back, refused] {
            user.home.shell(hinted_command(&run)).success();
        }
        get(user).success();
    });
}

#[test]
fn projects_where_none_is_set_and_then_the_choice_that_doctor_offers() {
    let user = || {
        let mut user = User::new();
        user.home.unset("OS_PROJECT_NAME").unset("OS_PROJECT_DOMAIN_NAME");
        user
    };
    both_ways(user, |user| {
        let id = &user.account.project.id;
        assert!(user.home.shell(hinted_command(&get(user))).success().stdout.contains(id));
        let advice = user.home.plugin(&["doctor"]).failure(2, &[id]);
        let command = hinted_command(&advice);
        user.home.shell(&format!("{command} && kubectl get --raw=/api")).success();
    });
}

#[test]
fn projects_where_the_project_is_wrong() {
    let mut user = User::new();
    user.token(&[]);
    user.home.set("OS_PROJECT_NAME", "absent").unset("OS_PASSWORD");
    let sourced = user.home.plugin(&["token"]);
    user.pin(&[]);
    for run in [sourced, get(&user)] {
        assert!(
            user.home
                .shell(hinted_command(&run))
                .success()
                .stdout
                .contains(&user.account.project.id)
        );
    }
}

#[test]
fn kubeconfig_for_a_context_that_is_not_ours_whatever_its_name() {
    let user = User::new();
    let config = Cluster::shared().kubeconfig(json!({ "token": "old" })).to_string();
    let mut config: serde_json::Value = serde_json::from_str(&config).unwrap();
    config["contexts"][0]["name"] = json!("--all");
    config["contexts"][0]["context"]["user"] = json!("--all");
    config["users"][0]["name"] = json!("--all");
    config["current-context"] = json!("--all");
    user.home.files.write("my config", config.to_string());
    let run = user.home.plugin(&["whoami", "--context=--all", "--kubeconfig=my config"]);
    let converted = user.home.shell(hinted_command(&run)).success();

    let follow = |lead: &str| {
        let (_, rest) = converted.stderr.split_once(lead).unwrap();
        user.home.shell(rest.lines().next().unwrap()).success()
    };
    assert!(follow("To try it: ").stdout.contains(&user.account.user.id));
    follow("To go back: ");
    let view = |path: &str| {
        user.home
            .kubectl(&[
                "config",
                "view",
                "--kubeconfig=my config",
                &format!("-ojsonpath={{{path}}}"),
            ])
            .stdout
    };
    assert_eq!(view(".contexts[*].context.user"), "--all");
    follow("Once you have it elsewhere: ");
    let left = view(".users[*].name");
    assert!(left.starts_with("--all-keystone-") && !left.contains(' '), "{left}");
}

#[test]
fn a_token_command_for_a_context_that_would_not_use_a_token() {
    both_ways(User::without_password, |user| {
        let token = user.admin.token(&user.account);
        let context = user.home.kubectl(&["config", "current-context"]).stdout;
        let run = user.home.plugin(&["login", "--context", context.trim(), "--os-token", &token]);
        let run = run.failure(2, &["logs in by v3password", "token_command"]);
        user.home.files.write("token", token);
        user.home.shell(&hinted_command(&run).replace("COMMAND", "'cat token'")).success();
        get(user).success();
    });
}

#[test]
fn doctors_commands_for_a_missing_cluster_a_missing_ca_and_another_context() {
    let user = User::new();
    let (server, ca) = (Cluster::shared().url(), Authority::shared().file());
    let filled =
        |line: &str| line.replace("https://HOST:6443", &server).replace("=FILE", &format!("={ca}"));
    user.home.shell(&filled(hinted_command(&user.home.plugin(&["doctor"])))).success();
    get(&user).success();

    user.home.plugin(&["kubeconfig", "--context=no-ca", "--server", &server]).success();
    let advice = user.home.plugin(&["doctor"]).failure(1, &["x509"]);
    user.home.shell(&filled(hinted_command(&advice))).success();
    get(&user).success();

    let report =
        user.home.plugin(&["doctor", "--os-project-id", &user.another_project().id]).stdout;
    let (_, rest) = report.split_once("to check it, run: ").unwrap();
    user.home.shell(rest.lines().next().unwrap()).success();
}

#[test]
fn login_names_the_context_that_has_the_stanza() {
    let mut user = User::without_password();
    let (openrc, other) = (user.home.clone(), user.another_project());
    user.pin(&[]);
    let copy = ["kubeconfig", "--from-context=c", "--context=it's", "--os-project-id", &other.id];
    user.home.plugin(&copy).success();
    for (context, hinted) in [("c", "--context=c"), ("it's", r#"'--context=it'"'"'s'"#)] {
        let run = user.home.kubectl(&["get", "--raw=/api", "--context", context]);
        assert_eq!(hinted_command(&run), format!("kubectl keystone login {hinted}"));
    }
    assert_eq!(hinted_command(&openrc.plugin(&["token"])), "kubectl keystone login --context=c");
    let of_no_context = openrc.plugin(&["token", "--os-project-name=third"]);
    assert!(hinted_command(&of_no_context).contains("login --pinned"), "{of_no_context:?}");
}

#[test]
fn a_domains_name_in_place_of_its_id_is_mended_with_no_wait() {
    let mut user = User::new();
    let domain = user.admin.domain(&unique("partner"));
    let account = user.admin.account_in("bob", &user.admin.project("web", &domain), &domain);
    user.home.set_all(account.openrc(&user.tap.url));
    user.home.unset("OS_USER_DOMAIN_NAME").set("OS_USER_DOMAIN_ID", &domain.name);
    user.home.plugin(&["token"]).failure(1, &["is a domain's name"]);
    let run = user.home.plugin(&["doctor"]).failure(1, &["is a domain's name"]);
    user.home.shell(&format!("{}; kubectl keystone token", hinted_command(&run))).success();
}

#[test]
fn a_teammates_context_says_how_to_make_it_ones_own() {
    let (mut alice, mut carol) = (User::new(), User::new());
    alice.pin(&[]);
    carol.home.files.write(".kube/config", alice.home.files.read(".kube/config"));
    carol.home.set("OS_AUTH_URL", &alice.tap.url);
    let (run, way) = (get(&carol), "kubectl keystone kubeconfig --context=c --pinned");
    assert_eq!(hinted_command(&run), way);
    Terminal::run(&carol.home, "kubectl get --raw=/api").expect(way).expect("Enter the password");
    assert_eq!(alice.tap.logins(), 0);
    carol.home.shell(way).success();
    assert_eq!(carol.home.whoami()["uid"], carol.account.user.id);
}

#[test]
fn a_pinned_credential_warns_of_another_in_the_variables() {
    let mut user = User::new();
    let [old, new] = [(); 2].map(|()| user.admin.application_credential(&user.account, json!({})));
    let url = user.tap.url.clone();
    user.clear_openrc().set_all(old.openrc(&url));
    user.pin(&[]);
    user.home.set_all(old.openrc(&url));
    assert_eq!(get(&user).success().stderr, "");
    user.home.set_all(new.openrc("https://another.test"));
    assert_eq!(get(&user).success().stderr, "");

    user.home.unset("OS_AUTH_URL");
    let run = get(&user).failure(0, &["OS_APPLICATION_CREDENTIAL_ID is ignored", &old.id]);
    user.home.set("OS_AUTH_URL", url).shell(run.stderr.split_once("run: ").unwrap().1).success();
    assert!(user.home.whoami().to_string().contains(&new.id));
}

#[test]
fn a_context_that_names_ones_own_id_is_no_teammates() {
    let mut user = User::without_password();
    let (openrc, id) = (user.home.clone(), user.account.user.id.clone());
    user.pin(&["--os-user-id", &id]);
    let run = openrc.kubectl(&["get", "--raw=/api"]);
    assert_eq!(hinted_command(&run), "kubectl keystone login --context=c");
}

/// Opening a pipe that nobody writes to would never end.
#[test]
fn a_run_that_needs_no_hint_reads_no_kubeconfig() {
    let mut user = User::new();
    user.home.shell("mkfifo pipe").success();
    user.home.set("KUBECONFIG", "pipe");
    assert_eq!(user.exec(&[]).success().stdout, user.exec(&[]).success().stdout);
}
