use keystone_stack::{Running, Terminal, wait_until};

use super::{User, credential, exec_info};

#[test]
fn asks_once_for_a_hidden_password_however_many_plugins_start() {
    let mut user = User::without_password();
    user.home.set("KUBERNETES_EXEC_INFO", exec_info(true));
    let mut terminal =
        Terminal::run(&user.home, "for i in 1 2 3 4; do kubectl-keystone > out$i & done; wait");
    terminal.expect(&format!(
        "password of user {} (domain Default) at 127.0.0.1:",
        user.account.user.name
    ));
    let screen = terminal.type_secret(&user.account.password).finish(0);
    assert_eq!(screen.matches("password").count(), 1, "{screen}");
    assert!(!screen.contains(&user.account.password) && terminal.echoes());
    for file in ["out1", "out4"] {
        user.assert_owns(&credential(user.home.shell(&format!("cat {file}"))));
    }

    let other = user.another_project();
    assert_eq!(user.identity(&credential(user.exec(&["--os-project-id", &other.id]))).1, other.id);
    assert_eq!(user.tap.logins(), 2, "one login, and one trade for the other project");
}

#[test]
fn never_asks_when_kubectl_says_not_to() {
    let mut user = User::without_password();
    user.home.set("KUBERNETES_EXEC_INFO", exec_info(false));
    assert!(Terminal::run(&user.home, "kubectl-keystone").finish(2).contains("no terminal"));
    assert!(
        Terminal::run(&user.home, "echo pw | kubectl-keystone login")
            .finish(2)
            .contains("no terminal")
    );
}

#[test]
fn an_empty_or_interrupted_answer_is_not_sent() {
    let user = User::without_password();
    Terminal::run(&user.home, "kubectl-keystone login")
        .expect("password of")
        .type_secret("")
        .finish(1);
    let mut terminal = Terminal::run(&user.home, "trap : INT; kubectl-keystone login");
    terminal.expect("password of").type_secret("half\x03").finish(130);
    assert!(terminal.echoes());
    assert_eq!(user.tap.logins(), 0);
}

#[test]
fn a_typo_can_be_corrected() {
    let user = User::without_password();
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone login");
    terminal.expect("password of").type_keys("üx\x7f\x7f");
    terminal.type_secret(&user.account.password).finish(0);
}

#[test]
fn others_give_up_on_a_prompt_and_go_on_when_its_process_ends() {
    let user = User::new();
    let mut terminal = Terminal::run(&user.home, "OS_PASSWORD= kubectl-keystone login");
    terminal.expect("password of");
    user.exec(&["--timeout=0.1"])
        .failure(1, &["waiting for another login of the same user (process", "prompt"]);

    let mut command = user.home.command("kubectl-keystone");
    let waiter = Running::start(command.arg("token").stdin(std::process::Stdio::null()));
    wait_until("it says what it waits for", || {
        waiter.stderr().contains("waiting for another login")
    });
    let holder = waiter.stderr().replace(|c: char| !c.is_ascii_digit(), "");
    keystone_stack::Run::of(user.home.command("sh").args(["-c", &format!("kill -9 {holder}")]))
        .success();
    user.assert_owns(waiter.finish().success().stdout.trim());
}
