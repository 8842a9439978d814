//! `logout` and the lockout guard go by the user, however the settings spell that user.

use keystone_stack::Cluster;
use serde_json::json;

use super::User;

fn spellings(user: &User) -> [Vec<String>; 4] {
    let name = &user.account.user.name;
    [
        vec![],
        vec!["--os-user-domain-id=default".to_owned()],
        vec!["--os-user-domain-name=Default".to_owned(), format!("--os-username={name}")],
        vec![format!("--os-user-id={}", user.account.user.id)],
    ]
}

fn run(user: &User, password: &str, flags: &[String]) -> keystone_stack::Run {
    let flags = flags.iter().map(String::as_str);
    user.home.plugin(&Vec::from_iter(["token", "--os-password", password].into_iter().chain(flags)))
}

#[test]
fn logout_revokes_each_spellings_token_and_nobody_elses() {
    let (user, other) = (User::new(), User::new());
    let token = |password: &str, flags: &[String]| {
        run(&user, password, flags).success().stdout.trim().to_owned()
    };
    let own = spellings(&user).map(|flags| token(&user.account.password, &flags));
    let made = user.admin.application_credential(&user.account, json!({}));
    let others = [
        token(
            &other.account.password,
            &[
                format!("--os-user-id={}", other.account.user.id),
                format!("--os-project-id={}", other.account.project.id),
            ],
        ),
        user.token(&[
            "--os-application-credential-id",
            &made.id,
            &format!("--os-application-credential-secret={}", made.secret),
        ]),
    ];
    user.home.plugin(&["logout"]).success();
    assert!(own.iter().all(|token| user.admin.inspect(token).is_none()));
    assert!(others.iter().all(|token| user.admin.inspect(token).is_some()));
    assert_eq!(user.home.cache_files(".json").len(), 2);
}

#[test]
fn one_wrong_password_is_sent_once() {
    let user = User::new();
    for flags in spellings(&user) {
        run(&user, "wrong", &flags).failure(1, &["refused"]);
    }
    assert_eq!(user.tap.logins(), 1);
}

#[test]
fn a_wrong_password_is_sent_once_though_the_cache_cannot_be_written() {
    let mut user = User::new();
    let file = user.home.files.write("file", "");
    user.home
        .set("OS_PASSWORD", "wrong")
        .set("KUBECTL_KEYSTONE_CACHE_DIR", &file)
        .set("TMPDIR", &file);
    user.home.use_cluster(Cluster::shared(), "v1", &[]);
    user.home.kubectl(&["get", "pods"]).failure(1, &["not sent again"]);
    assert_eq!(user.tap.logins(), 1);
    user.home
        .set("XDG_RUNTIME_DIR", &file)
        .plugin(&[])
        .failure(1, &["cannot be recorded in any folder"]);
}
