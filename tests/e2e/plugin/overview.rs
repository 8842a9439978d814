//! `status`, `projects` and `--debug`.

use serde_json::json;

use super::User;

#[test]
fn status_lists_every_login_from_the_files_alone() {
    let (mut user, other) = (User::new(), User::new());
    assert_eq!(user.home.plugin(&["status", "-o", "json"]).success().json(), json!([]));
    user.home.plugin(&["status"]).failure(0, &["No token is cached."]);
    let keyring = user.start_keyring();
    user.remember_password();
    user.home.set_all(other.account.openrc(&other.tap.url));
    user.token(&["--cache=file"]);
    keyring.freeze();

    let calls = user.tap.calls().len() + other.tap.calls().len();
    let (list, table) = (
        user.home.plugin(&["status", "-o", "json"]).json(),
        user.home.plugin(&["status"]).success(),
    );
    for (owner, store, remembered) in
        [(&user, "keyring", json!(["password"])), (&other, "file", json!([]))]
    {
        let is_owners = |row: &&serde_json::Value| row["user"]["id"] == owner.account.user.id;
        let row = list.as_array().unwrap().iter().find(is_owners).unwrap();
        assert_eq!(row["scope"]["name"], owner.account.project.name);
        assert_eq!(row["auth_url"], owner.tap.url);
        assert_eq!((&row["cache"]["store"], &row["remembered"]), (&json!(store), &remembered));
        assert!((3000..=3600).contains(&row["seconds_left"].as_u64().unwrap()));
        let line =
            table.stdout.lines().find(|line| line.contains(&owner.tap.url) && line.contains(store));
        assert!(line.unwrap().starts_with(&owner.account.user.name), "{table:?}");
    }
    assert_eq!((table.stdout.lines().count(), table.stderr.as_str()), (3, ""));
    assert!(!list.to_string().contains("gAAAA"));
    assert_eq!(user.tap.calls().len() + other.tap.calls().len(), calls);
}

#[test]
fn status_has_one_row_for_a_login_however_it_is_spelled() {
    let user = User::new();
    user.exec(&[]).success();
    user.token(&["--os-project-id", &user.account.project.id]);
    user.token(&["--os-user-id", &user.account.user.id, "--os-password", &user.account.password]);
    let rows = || user.home.plugin(&["status", "-o=json"]).json().as_array().unwrap().clone();
    assert_eq!((rows().len(), &rows()[0]["cluster_gets"]), (1, &json!("confined")));
    user.token(&["--os-project-id", &user.another_project().id]);
    assert_eq!(rows().len(), 2);
}

#[test]
fn status_shows_a_remembered_password_that_has_outlasted_its_tokens() {
    let mut user = User::new();
    let _keyring = user.start_keyring();
    user.remember_password();
    user.home.expire_tokens();
    assert!(user.home.plugin(&["status"]).stdout.contains("expired"));
    std::fs::remove_file(&user.home.cache_files(".keyring")[0]).unwrap();
    let row = &user.home.plugin(&["status", "-o", "json"]).json()[0];
    assert_eq!(
        (&row["user"]["id"], &row["remembered"]),
        (&json!(user.account.user.id), &json!(["password"]))
    );
    assert_eq!((&row["scope"], &row["seconds_left"]), (&json!(null), &json!(0)));
}

#[test]
fn projects_lists_what_the_login_can_use() {
    let mut user = User::new();
    let mut projects = [user.account.project.clone(), user.another_project()];
    projects.sort_by_key(|project| project.name.clone());
    let listed = projects.map(|it| json!({ "id": it.id, "name": it.name, "domain_id": "default" }));
    let wrong_project = ["projects", "--os-project-name=absent", "-o", "json"];
    assert_eq!(user.home.plugin(&wrong_project).success().json(), json!(listed));

    user.token(&[]);
    user.home.unset("OS_PASSWORD");
    let table = user.home.plugin(&["projects"]).success().stdout;
    assert!(table.starts_with("NAME ") && table.contains(&user.account.project.id), "{table}");
    assert_eq!((table.lines().count(), user.tap.logins()), (3, 2));

    let (made, url) =
        (user.admin.application_credential(&user.account, json!({})), user.tap.url.clone());
    let of_credential =
        user.clear_openrc().set_all(made.openrc(&url)).plugin(&["projects", "-o", "json"]).json();
    assert_eq!(of_credential.as_array().unwrap().len(), 1);
    assert_eq!(of_credential[0]["id"], user.account.project.id);
}

#[test]
fn json_holds_no_raw_control_character() {
    let mut user = User::new();
    let project = user.admin.project(&keystone_stack::unique("a\u{9b}2J"), &user.account.domain);
    user.admin.grant(&user.account.user, &project, "member");
    user.home.set("OS_PROJECT_NAME", &project.name);
    for command in ["whoami", "token", "status", "projects"] {
        let printed = user.home.plugin(&[command, "-o", "json"]).success().stdout;
        assert!(printed.contains(r"a\u009b2J") && !printed.contains('\u{9b}'), "{printed}");
    }
}

#[test]
fn debug_times_each_step_and_request_and_shows_no_secret() {
    let mut user = User::new().with_password_command();
    let login = user
        .exec(&["--debug"])
        .failure(0, &["running the password_command", "POST http://127.0.0.1", "201"]);
    user.home.set("KUBECTL_KEYSTONE_DEBUG", "1");
    let hit = user.home.plugin(&["token"]).failure(0, &["the token is cached in"]);
    let timed = regex::Regex::new(r"^debug: \d+\.\d{3}s ").unwrap();
    for line in login.stderr.lines().chain(hit.stderr.lines()) {
        assert!(timed.is_match(line), "{line}");
        assert!(
            !line.contains(&user.account.password) && !line.contains(hit.stdout.trim()),
            "{line}"
        );
    }
    assert_eq!(user.home.set("KUBECTL_KEYSTONE_DEBUG", "0").plugin(&["token"]).stderr, "");
}
