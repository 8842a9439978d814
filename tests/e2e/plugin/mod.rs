//! The plugin against real Keystone: settings, login methods, prompts, cache and commands.

mod bad_input;
mod busy_terminal;
mod cache;
mod commands;
mod compat;
mod confined;
mod exec;
mod hints;
mod keyring;
mod kubectl;
mod leftovers;
mod lockout;
mod methods;
mod mfa;
mod other_methods;
mod outages;
mod overview;
mod parity;
mod prompts;
mod remember;
mod secret_commands;
mod spellings;
mod working_day;

use keystone_stack::{
    Account, Admin, Authority, Cluster, Home, Keyring, Keystone, Named, Run, Tap, unique,
    wait_until,
};
use serde_json::{Value, json};

/// Someone with a new account, who has sourced its openrc.
struct User {
    admin: Admin,
    account: Account,
    /// The auth URL, which counts this user's requests.
    tap: Tap,
    home: Home,
}

impl User {
    fn new() -> Self {
        Self::at(Keystone::shared())
    }

    fn at(keystone: &Keystone) -> Self {
        let (admin, tap, mut home) = (keystone.admin(), keystone.tap(), Home::new());
        let account = admin.account("alice");
        home.set_all(account.openrc(&tap.url));
        Self { admin, account, tap, home }
    }

    fn without_password() -> Self {
        let mut user = Self::new();
        user.home.unset("OS_PASSWORD");
        user
    }

    /// Leaves only the auth URL of the openrc.
    fn clear_openrc(&mut self) -> &mut Home {
        for (name, _) in self.account.openrc("") {
            self.home.unset(name);
        }
        self.home.set("OS_AUTH_URL", &self.tap.url)
    }

    fn another_project(&self) -> Named {
        let project = self.admin.project(&unique("project"), &self.account.domain);
        self.admin.grant(&self.account.user, &project, "member");
        project
    }

    #[track_caller]
    fn token(&self, flags: &[&str]) -> String {
        self.home.plugin(&[&["token"], flags].concat()).success().stdout.trim_end().to_owned()
    }

    /// Runs the plugin as kubectl does with no terminal. This process is its parent.
    fn exec(&self, flags: &[&str]) -> Run {
        Run::of(
            self.home
                .command("kubectl-keystone")
                .args(flags)
                .env("KUBERNETES_EXEC_INFO", exec_info(false)),
        )
    }

    /// The ids of the user and the project that Keystone knows a token by.
    #[track_caller]
    fn identity(&self, token: &str) -> (String, String) {
        let body = self.admin.inspect(token).expect("the token is valid");
        (text(&body["user"]["id"]), text(&body["project"]["id"]))
    }

    #[track_caller]
    fn assert_owns(&self, token: &str) {
        assert_eq!(
            self.identity(token),
            (self.account.user.id.clone(), self.account.project.id.clone())
        );
    }

    /// Keystone also revokes what is issued in the second of a change.
    fn wait_until_new_tokens_are_good(&self) {
        wait_until("a new token is good", || {
            self.admin.inspect(&self.admin.token(&self.account)).is_some()
        });
    }

    /// Has the password printed by a command that counts its runs.
    fn with_password_command(mut self) -> Self {
        self.home.files.write("vault", format!("{}\nurl: example\n", self.account.password));
        self.use_command("OS_PASSWORD_COMMAND", "cat ~/vault");
        self.home.unset("OS_PASSWORD");
        self
    }

    fn use_command(&mut self, variable: &str, body: &str) {
        self.home.files.write("runs", "");
        let script = self.home.script(variable, &format!("echo >>~/runs\n{body}"));
        self.home.set(variable, script);
    }

    fn command_runs(&self) -> usize {
        self.home.files.read("runs").lines().count()
    }

    fn start_keyring(&mut self) -> Keyring {
        let keyring = Keyring::start();
        self.home.set("DBUS_SESSION_BUS_ADDRESS", keyring.address());
        keyring
    }

    #[track_caller]
    fn remember_password(&mut self) {
        self.home
            .set("OS_PASSWORD", &self.account.password)
            .plugin(&["login", "--remember"])
            .success();
        self.home.unset("OS_PASSWORD");
    }

    /// Writes a pinned context for the shared cluster, and forgets the openrc.
    fn pin(&mut self, flags: &[&str]) {
        let (server, ca) = (Cluster::shared().url(), Authority::shared().file());
        let command =
            ["kubeconfig", "--context=c", "--server", &server, "--certificate-authority", &ca];
        self.home.plugin(&[&command, flags].concat()).success();
        let names: Vec<_> = self.home.variables().keys().cloned().collect();
        for name in names.iter().filter(|name| name.starts_with("OS_")) {
            self.home.unset(name);
        }
    }
}

fn exec_info(interactive: bool) -> String {
    let version = "client.authentication.k8s.io/v1";
    json!({ "kind": "ExecCredential", "apiVersion": version, "spec": { "interactive": interactive } }).to_string()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[track_caller]
fn credential(run: Run) -> String {
    text(&run.success().json()["status"]["token"])
}

/// The command line that a failed run's hint ends with.
#[track_caller]
fn hinted_command(run: &Run) -> &str {
    let hint = run.stderr.lines().find(|line| line.starts_with("hint: "));
    hint.and_then(|hint| hint.split_once("run: ")).expect("a hint gives a command").1
}
