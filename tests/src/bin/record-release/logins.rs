//! Logs in by each method, and keeps what that left on the user's machine.

use std::process::Stdio;

use keystone_stack::samples::{HOME, KEYSTONE_ORIGIN, Login, Step, machine};
use keystone_stack::{Authority, Federation, Home, Issuer, Keyring, Running, browser, passcode};
use serde_json::{Value, json};

use crate::cases::{Case, LOGINS, REFUSALS};

const EXEC_INFO: &str = r#"KUBERNETES_EXEC_INFO='{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false,"cluster":{"server":"https://cluster.test:6443"}}}'"#;

pub fn record() -> Vec<(&'static str, Login)> {
    let issuer = Issuer::start(&Federation::shared().keystone.url(), &["--allow-all"]);
    let cloud = Cloud::set_up(&issuer);
    let logins = LOGINS.iter().map(|case| (case.name, cloud.record_login(case)));
    let refusals = REFUSALS.iter().map(|case| (case.name, cloud.record_refusal(case)));
    logins.chain(refusals).collect()
}

/// The value of each `<NAME>` in the cases.
struct Cloud(Vec<(&'static str, String)>);

impl Cloud {
    fn set_up(issuer: &Issuer) -> Self {
        let federation = Federation::shared();
        let admin = federation.keystone.admin();
        let [user, mfa_user] = ["sam", "mia"]
            .map(|name| admin.account_in(name, &federation.project, &admin.default_domain()));
        admin.require_methods(&mfa_user.user, json!(["password", "totp"]));
        let grant = format!("users/{}/roles/{}", user.user.id, admin.role("reader").id);
        for scope in ["domains/default", "system"] {
            admin.call("PUT", &format!("/{scope}/{grant}"), Value::Null);
        }
        let credential = admin.application_credential(&user, json!({}));
        Self(vec![
            ("<ORIGIN>", KEYSTONE_ORIGIN.to_owned()),
            ("<URL>", format!("{KEYSTONE_ORIGIN}/v3")),
            ("<ISSUER>", issuer.url.clone()),
            ("<CA>", Authority::shared().pem()),
            ("<TRUST>", admin.trust(&admin.account("trustor"), &user, false)),
            ("<TOKEN>", admin.token(&user)),
            ("<UNSCOPED_TOKEN>", admin.token_for(&user, json!("unscoped"))),
            ("<USER>", user.user.name),
            ("<USER_ID>", user.user.id),
            ("<PASSWORD>", user.password),
            ("<PROJECT_ID>", user.project.id),
            ("<MFA_USER>", mfa_user.user.name),
            ("<MFA_PASSWORD>", mfa_user.password),
            ("<CREDENTIAL>", credential.name),
            ("<CREDENTIAL_ID>", credential.id),
            ("<SECRET>", credential.secret),
            ("<CLIENT>", Federation::CLIENT.to_owned()),
            ("<CLIENT_SECRET>", Federation::CLIENT_SECRET.to_owned()),
            ("<PROVIDER_URL>", federation.provider_url.clone()),
            ("<DISCOVERY>", federation.discovery_url()),
            ("<ACCESS_TOKEN>", federation.access_token()),
            ("<PROVIDER_PASSWORD>", Federation::PASSWORD.to_owned()),
            ("<PORT>", federation.websso_port().to_string()),
        ])
    }

    fn fill(&self, text: &str) -> String {
        let text =
            (self.0.iter()).fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
        match text.contains("<PASSCODE>") {
            true => text.replace("<PASSCODE>", &passcode()),
            false => text,
        }
    }

    /// A machine that is ready for the login, and the case's variables.
    fn machine_for(&self, case: &Case) -> (Home, Vec<(String, String)>) {
        let pairs = case.variables.iter().flat_map(|group| group.split(';'));
        let variables: Vec<_> = pairs
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.to_owned(), self.fill(value)))
            .collect();
        let mut home = machine();
        home.set_all(variables.iter().map(|(name, value)| (name.as_str(), value)))
            .set("HTTP_PROXY", Federation::shared().keystone.origin())
            .set("NO_PROXY", "127.0.0.1");
        for (name, content) in case.files {
            home.files.write(name, self.fill(content));
        }
        (home, variables)
    }

    fn record_login(&self, case: &Case) -> Login {
        let (mut home, variables) = self.machine_for(case);
        let keyring = ["keyring", "remembered"].contains(&case.name).then(Keyring::start);
        if let Some(keyring) = &keyring {
            home.set("DBUS_SESSION_BUS_ADDRESS", keyring.address());
        }
        log_in(&home, case.name == "remembered");
        home.plugin(&["kubeconfig", "--server=https://cluster.test:6443", "--context=sample"])
            .success();
        if case.name == "cluster-token" {
            home.plugin(&["token", "--for-cluster"]).success();
        }
        let item = keyring.map(|keyring| keyring.item().expect("the token is in the keyring"));

        let mut lines = vec![
            "kubectl-keystone token --output json".to_owned(),
            "kubectl-keystone whoami --output json --context sample".to_owned(),
            format!("{EXEC_INFO} {}", stanza_line(&home)),
        ];
        lines.extend(case.lines.iter().map(|line| self.fill(line)));
        lines.push("kubectl-keystone logout".to_owned());
        with_steps(Login::of(&home, &variables, item), lines)
    }

    fn record_refusal(&self, case: &Case) -> Login {
        let (home, variables) = self.machine_for(case);
        home.plugin(&["token"]).failure(1, &[]);
        // The first is held back, and the second is not.
        let lines = ["kubectl-keystone token", "kubectl-keystone login"].map(str::to_owned);
        with_steps(Login::of(&home, &variables, None), lines.into())
    }
}

fn with_steps(mut login: Login, lines: Vec<String>) -> Login {
    let outcomes = login.replay(lines.iter().map(String::as_str));
    let steps = lines.into_iter().zip(outcomes);
    login.steps = steps.map(|(line, outcome)| Step { line, outcome }).collect();
    login
}

fn log_in(home: &Home, remembers: bool) {
    let mut command = home.command("kubectl-keystone");
    let login = Running::start(
        command
            .arg("login")
            .args(remembers.then_some("--remember"))
            .env("BROWSER", "true")
            .stdin(Stdio::null()),
    );
    let method = home.variables().get("OS_AUTH_TYPE").map(String::as_str);
    if let Some("v3oidcauthcode" | "v3oidcdeviceauthz" | "v3websso") = method {
        let origin = Federation::shared().keystone.origin();
        let page = browser::printed_url(&login).replacen(KEYSTONE_ORIGIN, &origin, 1);
        let last_page = browser::log_in(&page, &[]);
        if method == Some("v3websso") {
            let submission = browser::submission(last_page).header("origin", KEYSTONE_ORIGIN);
            submission.send().expect("the plugin takes the token");
        }
    }
    login.finish().success();
}

/// The command line that kubectl reads in the context's stanza.
fn stanza_line(home: &Home) -> String {
    let format = "--output=jsonpath={.users[0].user.exec.command}{range .users[0].user.exec.args[*]} '{@}'{end}";
    let line = home.kubectl(&["config", "view", format]).success().stdout;
    line.replace(&home.files.root().display().to_string(), HOME)
}
