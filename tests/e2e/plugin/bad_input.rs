use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use keystone_stack::{Answer, Authority, Fake, Keystone, Process, Run, free_port};

use super::{User, credential};

/// Nothing on stdout, one line with the cause, one with a hint, and no password.
#[track_caller]
fn assert_fails(user: &User, flags: &[&str], code: i32, parts: &[&str]) {
    let run = user.exec(flags).failure(code, parts);
    let starts: Vec<_> = run.stderr.lines().map(|line| line.split(' ').next()).collect();
    assert_eq!(starts, [Some("error:"), Some("hint:")], "{}", run.stderr);
    assert_eq!(run.stdout, "");
    assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
}

#[test]
fn rejects_a_wrong_password_and_an_unknown_project() {
    let mut user = User::new();
    assert_fails(&user, &["--os-project-name=nowhere"], 1, &["project nowhere", "doctor"]);
    user.home.set("OS_PASSWORD", "s3cret-wrong");
    assert_fails(&user, &[], 1, &["password from OS_PASSWORD is wrong", &user.account.user.name]);
}

#[test]
fn names_a_missing_setting_by_its_variable() {
    let mut user = User::new();
    user.home.unset("OS_PASSWORD");
    assert_fails(&user, &[], 2, &["OS_PASSWORD is not set"]);
    user.home.unset("OS_USERNAME");
    assert_fails(&user, &[], 2, &["OS_USERNAME is not set"]);
    assert_fails(&user, &["--os-auth-type=v3fedkerb"], 2, &["v3fedkerb", "v3password", "OS_TOKEN"]);
    assert_eq!(user.tap.calls().len(), 0);
}

#[test]
fn tells_an_unreachable_keystone_from_a_stranger() {
    let mut user = User::new();
    let stranger = Fake::start(|_| Answer::text(200, "<html>Welcome</html>"));
    let failing = Fake::start(|_| Answer::text(503, "down"));
    for (url, cause) in [
        (format!("http://127.0.0.1:{}/v3", free_port()), "cannot reach 127.0.0.1"),
        (stranger.url(), "does not answer like Keystone"),
        (failing.url(), "HTTP 503"),
    ] {
        user.home.set("OS_AUTH_URL", url);
        assert_fails(&user, &[], 1, &[cause]);
    }
}

#[test]
fn goes_through_a_proxy_unless_the_host_is_exempt() {
    let mut user = User::new();
    let proxy = Fake::start(|_| Answer::text(502, "no route"));
    user.home.set("HTTP_PROXY", proxy.origin());
    user.home.plugin(&["token"]).failure(1, &["HTTP 502"]);
    user.home.set("NO_PROXY", "127.0.0.1");
    user.assert_owns(&user.token(&[]));
    assert_eq!((proxy.requests(), user.tap.logins()), (1, 1));
}

#[test]
fn waits_for_a_silent_keystone_once_per_parent() {
    let mut user = User::new();
    let silent = Fake::start(|_| Answer::Silence);
    user.home.set("OS_AUTH_URL", silent.url()).set("OS_TIMEOUT", "1");
    assert_fails(&user, &[], 1, &["did not answer within 1s", "--timeout"]);
    assert_fails(&user, &[], 1, &["did not answer within 1s", "not tried again"]);
    assert_eq!(silent.connections(), 1);
}

#[test]
fn checks_keystones_certificate_and_shows_its_own() {
    let ca = Authority::shared().file();
    let keystone = Keystone::shared_tls();
    let mut user = User::at(keystone);
    user.home.set("KUBECTL_KEYSTONE_CACHE", "none");
    let other = Authority::new("another CA");
    assert_fails(&user, &["--os-cacert", &other.file()], 1, &["unknown CA", &other.file()]);
    user.exec(&["--os-cacert=gone.pem"]).failure(2, &["gone.pem"]);
    user.assert_owns(&credential(user.exec(&["--insecure"])));

    user.home.set("OS_CACERT", &ca);
    let (good, bad) = (Authority::shared().issue("me"), other.issue("me"));
    user.exec(&["--os-cert", &bad.cert, "--os-key", &bad.key]).failure(1, &[]);
    user.assert_owns(&credential(user.exec(&["--os-cert", &good.cert, "--os-key", &good.key])));

    user.home.unset("KUBECTL_KEYSTONE_CACHE");
    let token = user.token(&[]);
    user.home.unset("OS_CACERT");
    user.home.plugin(&["logout", "--all"]).success();
    assert_eq!(user.admin.inspect(&token), None, "the entry keeps the CA file for its revocation");
}

#[test]
fn says_that_a_token_has_no_project() {
    let mut user = User::new();
    user.home.unset("OS_PROJECT_NAME");
    assert_fails(&user, &[], 2, &["has no project", "OS_PROJECT_NAME"]);
    assert_eq!(user.identity(&user.token(&[])), (user.account.user.id.clone(), String::new()));
    assert_eq!(user.tap.logins(), 1);
}

#[test]
fn names_file_and_line_of_a_yaml_error_and_lists_known_clouds() {
    let user = User::new();
    let write = |text| user.home.files.write(".config/openstack/clouds.yaml", text);
    let path = write("clouds:\n  one:\n    auth:\n      password: s3cret: x\n");
    assert_fails(&user, &["--os-cloud=one"], 2, &[&format!("{path}:4")]);
    write("clouds: {one: {}, two: {}}");
    assert_fails(&user, &["--os-cloud=three"], 2, &["\"three\"", "one, two"]);
}

#[test]
fn rejects_a_malformed_request_or_variable_without_a_panic() {
    let user = User::new();
    let with = |name, value: &[u8]| {
        Run::of(user.home.command("kubectl-keystone").env(name, OsStr::from_bytes(value)))
    };
    with("KUBERNETES_EXEC_INFO", b"{").failure(2, &["KUBERNETES_EXEC_INFO"]);
    with("KUBERNETES_EXEC_INFO", br#"{"apiVersion":"x/v9"}"#).failure(2, &["x/v9", "apiVersion"]);
    with("OS_PASSWORD", b"\xff").failure(2, &["OS_PASSWORD is not valid UTF-8"]);
    with("KUBECTL_KEYSTONE_CACHE", b"disk").failure(2, &["KUBECTL_KEYSTONE_CACHE", "keyring"]);
    with("UNRELATED", b"\xff").success();
    user.home.plugin(&["--os-pasword=s3cret"]).failure(2, &["--os-password"]);
    let run = user.home.plugin(&["--os-password", "half", "s3cret"]).failure(2, &[]);
    assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
}

#[test]
fn fails_without_a_panic_when_stdout_is_closed() {
    let user = User::new();
    for arguments in [&[][..], &["token"], &["whoami"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = user.home.command("kubectl-keystone");
        command.args(arguments).stdin(Stdio::null()).stdout(writer).stderr(Stdio::null());
        assert_eq!(Process::spawn(&mut command).wait_for_exit().code(), Some(1), "{arguments:?}");
    }
}
