//! Secrets that a command prints.

use keystone_stack::{Cluster, Terminal};
use serde_json::json;

use super::{User, credential};

#[test]
fn the_first_line_is_the_secret_and_a_cache_hit_runs_nothing() {
    let user = User::new().with_password_command();
    let token = user.token(&[]);
    user.assert_owns(&token);
    assert_eq!(user.token(&[]), token);
    assert_eq!((user.command_runs(), user.tap.logins()), (1, 1));
}

#[test]
fn a_setting_comes_before_its_command() {
    let mut user = User::new();
    user.use_command("OS_PASSWORD_COMMAND", "exit 1");
    user.assert_owns(&user.token(&[]));
    assert_eq!(user.command_runs(), 0);
}

#[test]
fn a_bad_command_sends_nothing_and_shows_no_output() {
    let user = User::without_password();
    let unrunnable = user.home.files.write("plain", "");
    for (command, status, said) in [
        ("no-such-program", 1, "\"no-such-program\" is not on PATH"),
        (&unrunnable, 1, "cannot be run: Permission denied"),
        ("sh -c 'echo LEAK$$; echo LEAK$$ >&2; exit 3'", 1, "\"sh\" failed (exit status: 3)"),
        ("sh -c 'echo LEAK$$; sleep 600'", 1, "did not end within 1s"),
        ("true", 1, "printed nothing"),
        ("sh -c 'echo; echo LEAK$$'", 1, "printed nothing on its first line"),
        ("sh -c 'yes LEAK$$'", 1, "printed more than 128 KiB"),
        (r"printf '\377'", 1, "not UTF-8"),
        ("sh -c 'unclosed", 2, "a quote is not closed"),
    ] {
        let limit = if command.contains("sleep") { "1" } else { "60" };
        let flags = ["token", "--os-password-command", command, "--os-login-timeout", limit];
        let run = user.home.plugin(&flags).failure(status, &[said]);
        assert!(!run.stderr.replace("LEAK$$", "").contains("LEAK"), "{run:?}");
        assert_eq!(run.stdout, "");
    }
    assert_eq!(user.tap.logins(), 0);
}

#[test]
fn no_shell_reads_the_line() {
    let user = User::without_password();
    user.home
        .plugin(&["token", "--os-password-command=echo $(touch made) >made"])
        .failure(1, &["refused"]);
    user.home.shell("test ! -e made").success();
}

#[test]
fn kubectls_retries_do_not_run_it_again() {
    for body in ["exit 1", "echo wrong"] {
        let mut user = User::without_password();
        user.use_command("OS_PASSWORD_COMMAND", body);
        user.home.use_cluster(Cluster::shared(), "v1", &[]);
        user.home.kubectl(&["get", "pods"]).failure(1, &["not tried again"]);
        assert_eq!(user.command_runs(), 1);
    }
}

#[test]
fn one_that_needs_the_same_login_fails_at_once() {
    let mut user = User::without_password();
    user.use_command("OS_PASSWORD_COMMAND", "kubectl-keystone token 2>~/inner");
    user.home.plugin(&["token"]).failure(1, &["exit status: 2"]);
    assert!(user.home.files.read("inner").contains("needs that same login"));
}

#[test]
fn it_has_the_terminal_only_where_a_prompt_would() {
    let mut user = User::without_password();
    user.use_command("OS_PASSWORD_COMMAND", "printf 'Unlock: ' >/dev/tty && head -n1 </dev/tty");
    let screen = Terminal::run(&user.home, "kubectl-keystone token </dev/null").finish(1);
    assert!(!screen.contains("Unlock"), "{screen}");
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone token");
    terminal.expect("Unlock: ").type_line(&user.account.password).finish(0);
}

#[test]
fn a_token_commands_line_names_the_entry() {
    let mut user = User::new();
    let supply = |user: &User| {
        let token = user.admin.token(&user.account);
        user.home.files.write("token", &token);
        token
    };
    user.clear_openrc();
    user.use_command("OS_TOKEN_COMMAND", "cat ~/token");
    let first = supply(&user);
    assert_eq!(user.token(&[]), first);
    let second = supply(&user);
    assert_eq!(user.token(&[]), first);
    user.home.expire_tokens();
    assert_eq!((user.token(&[]), user.command_runs()), (second, 2));
}

fn clouds(user: &User, in_auth: bool) -> String {
    let mut cloud = json!({ "auth": {
        "auth_url": user.tap.url,
        "username": user.account.user.name,
        "project_id": user.account.project.id,
    } });
    let place = if in_auth { &mut cloud["auth"] } else { &mut cloud };
    place["password_command"] = json!([user.home.variables()["OS_PASSWORD_COMMAND"], "two words"]);
    json!({ "clouds": { "c": cloud } }).to_string()
}

#[test]
fn a_file_that_was_only_found_in_the_working_folder_runs_nothing() {
    let mut user = User::new().with_password_command();
    user.home.files.write("clouds.yaml", clouds(&user, false));
    user.home.unset("OS_PASSWORD_COMMAND");
    for command in [&["token"][..], &["kubeconfig", "--server=https://c.test"]] {
        let flags = [command, &["--os-cloud=c"]].concat();
        user.home.plugin(&flags).failure(2, &["working folder", "--clouds-file"]);
    }
    assert_eq!(user.command_runs(), 0);
    user.assert_owns(&user.token(&["--os-cloud=c", "--clouds-file=clouds.yaml"]));
}

#[test]
fn a_command_is_not_run_for_another_cloud() {
    let (user, other) = (User::new().with_password_command(), User::new());
    let run = user.home.plugin(&["token", "--os-auth-url", &other.tap.url]);
    run.failure(2, &["password_command from OS_PASSWORD_COMMAND is not used"]);
    assert_eq!((user.command_runs(), other.tap.calls().len()), (0, 0));
}

#[test]
fn doctor_warns_of_a_command_under_auth() {
    for in_auth in [true, false] {
        let mut user = User::new().with_password_command();
        user.home.files.write(".config/openstack/clouds.yaml", clouds(&user, in_auth));
        user.home.unset("OS_PASSWORD_COMMAND");
        let report = user.home.plugin(&["doctor", "--os-cloud=c"]).stdout;
        assert!(report.contains("ok    login") && report.contains("'two words' (from"), "{report}");
        assert_eq!(report.contains("breaks the openstack command"), in_auth);
    }
}

#[test]
fn kubeconfig_records_and_prints_it() {
    let mut user = User::new().with_password_command();
    let command = user.home.variables()["OS_PASSWORD_COMMAND"].clone();
    let said = format!("the plugin runs: {command}");
    user.home.plugin(&["kubeconfig", "--server=https://c.test", "--dry-run"]).failure(0, &[&said]);
    assert_eq!(user.command_runs(), 0);
    user.pin(&[]);
    assert_eq!(user.home.whoami()["uid"], user.account.user.id);
}

#[test]
fn an_application_credentials_secret_can_come_from_one() {
    let mut user = User::new();
    let made = user.admin.application_credential(&user.account, json!({}));
    user.clear_openrc().set("OS_APPLICATION_CREDENTIAL_ID", made.id);
    user.use_command(
        "OS_APPLICATION_CREDENTIAL_SECRET_COMMAND",
        &format!(r"printf '%s\r\n' '{}'", made.secret),
    );
    user.assert_owns(&credential(user.exec(&[])));
}

#[test]
fn following_a_hint_does_not_make_a_found_file_trusted() {
    let mut user = User::new();
    let auth = json!({ "auth_url": user.tap.url, "username": user.account.user.name });
    let secure = json!({ "clouds": { "c": { "auth": { "password": user.account.password } } } });
    user.clear_openrc().unset("OS_AUTH_URL");
    for (cloud, has_secure) in [
        (json!({ "auth": auth, "password_command": "touch ran" }), false),
        (json!({ "auth": auth }), true),
    ] {
        user.home.files.write("clouds.yaml", json!({ "clouds": { "c": cloud } }).to_string());
        if has_secure {
            user.home.files.write(".config/openstack/secure.yaml", secure.to_string());
        }
        let run = user.home.plugin(&["token"]).failure(2, &["no terminal"]);
        user.home.shell(super::hinted_command(&run)).failure(2, &["no terminal"]);
        user.home
            .plugin(&["kubeconfig", "--server=https://c.test"])
            .failure(2, &["working folder"]);
    }
    let cloud = json!({ "auth": auth, "token_command": "touch ran" });
    user.home.files.write("clouds.yaml", json!({ "clouds": { "c": cloud } }).to_string());
    user.home.plugin(&["token"]).failure(2, &["working folder", "if you trust that file"]);
    user.home.shell("test ! -e ran").success();
    assert_eq!(user.tap.logins(), 0);
}

#[test]
fn another_user_does_not_inherit_a_contexts_command() {
    let mut user = User::new().with_password_command();
    user.pin(&[]);
    let copy = |flag| {
        user.home
            .plugin(&["kubeconfig", "--from-context=c", "--context=d", "--dry-run", flag])
            .success()
            .stdout
    };
    assert!(copy("--os-project-name=other").contains("--os-password-command"));
    assert!(!copy("--os-username=bob").contains("--os-password-command"));
}
