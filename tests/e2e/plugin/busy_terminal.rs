//! A prompt is always seen, and never takes keys that are meant for another program.

use std::process::Stdio;

use keystone_stack::{Cluster, Federation, Home, Keystone, Running, Terminal, browser, wait_until};

use super::{User, exec_info};

fn interactive(mut user: User) -> User {
    user.home.set("KUBERNETES_EXEC_INFO", exec_info(true));
    user
}

#[test]
fn a_prompt_shows_though_the_caller_swallows_stderr() {
    let user = interactive(User::without_password());
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone >out 2>swallowed");
    terminal.expect("Enter the password of").type_secret(&user.account.password).finish(0);
    assert!(user.home.files.read("out").contains("ExecCredential"));
}

#[test]
fn a_device_code_shows_though_the_caller_swallows_stderr() {
    let mut home = Home::new();
    home.set_all(Federation::shared().openrc("v3oidcdeviceauthz"))
        .set("KUBERNETES_EXEC_INFO", exec_info(true));
    let mut terminal = Terminal::run(&home, "kubectl-keystone >out 2>swallowed");
    let screen = terminal.expect(" at http").expect("\n").screen();
    let url = screen.split_whitespace().find(|word| word.starts_with("http"));
    browser::log_in(url.unwrap(), &[]);
    terminal.finish(0);
}

#[test]
fn keys_for_a_full_screen_program_stay_with_it() {
    let user = interactive(User::without_password());
    let line = "stty raw -echo; echo ready; kubectl-keystone; echo status $?; head -c3 >keys";
    let mut terminal = Terminal::run(&user.home, line);
    terminal.expect("ready").type_keys(":ns");
    terminal.expect("another program is reading the keys").expect("run: kubectl keystone login");
    terminal.expect("status 2").finish(0);
    assert_eq!((user.home.files.read("keys").as_str(), user.tap.calls().len()), (":ns", 0));
}

#[test]
fn a_background_job_fails_and_the_foreground_asks() {
    let user = User::without_password();
    user.home.use_cluster(Cluster::shared(), "v1", &[]);
    let mut terminal =
        Terminal::run(&user.home, "set -m; kubectl get --raw=/api & wait; kubectl auth whoami");
    terminal.expect("a background job has no terminal").expect("Enter the password of");
    terminal.type_secret(&user.account.password).expect(&user.account.user.id).finish(0);
}

#[test]
fn an_unknown_ca_is_reported_with_no_prompt() {
    let mut user = User::at(Keystone::shared_tls());
    user.home.unset("OS_PASSWORD").use_cluster(Cluster::shared(), "v1", &[]);
    let screen = Terminal::run(&user.home, "kubectl get pods").finish(1);
    assert!(screen.contains("unknown CA") && !screen.contains("Enter the"), "{screen}");
}

#[test]
fn any_signal_at_a_prompt_restores_the_terminal() {
    for (signal, number) in [("TERM", 15), ("HUP", 1), ("INT", 2), ("USR1", 10)] {
        let user = User::without_password();
        let mut terminal =
            Terminal::run(&user.home, "sh -c 'echo $$ >pid; exec kubectl-keystone login'; exit $?");
        assert!(!terminal.expect("password of").echoes());
        user.home.shell(&format!("kill -{signal} $(cat pid)")).success();
        terminal.finish(128 + number);
        assert!(terminal.echoes(), "{signal}");
    }
}

#[test]
fn a_caller_with_a_live_token_does_not_wait_for_anothers_prompt() {
    let mut user = User::new();
    let token = user.token(&[]);
    user.home.unset("OS_PASSWORD").set_renewal_in(-60);
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone token");
    terminal.expect("password of");
    assert_eq!(user.token(&[]), token);
    terminal.type_secret(&user.account.password).finish(0);
    assert_ne!(user.token(&[]), token);
}

#[test]
fn exec_does_wait_since_it_needs_a_token_that_lasts() {
    let mut user = User::new();
    let old = user.token(&[]);
    user.home.unset("OS_PASSWORD").set_renewal_in(-60);
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone token");
    terminal.expect("password of");
    let mut command = user.home.command("kubectl-keystone");
    let exec =
        Running::start(command.args(["exec", "--", "printenv", "OS_TOKEN"]).stdin(Stdio::null()));
    wait_until("it waits", || exec.stderr().contains("waiting for another login"));
    terminal.type_secret(&user.account.password).finish(0);
    assert_ne!(exec.finish().success().stdout.trim(), old);
}
