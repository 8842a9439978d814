//! Set-ups that are each broken in one way. `doctor` names that cause first, and its hint mends it.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use keystone_stack::{
    Account, Answer, Authority, Cluster, Fake, Home, Issuer, Keystone, Request, unique,
};
use serde_json::{Value, json};

use super::{add_cluster, sourced};
use crate::issuer::shared as issuer_and_cluster;

const CLOUDS: &str = ".config/openstack/clouds.yaml";

/// It starts with a sourced openrc, and a context that follows it.
struct SetUp {
    break_it: fn(&Account, &mut Home),
    check: &'static str,
    cause: &'static str,
    mend: Mend,
}

enum Mend {
    /// By the command that ends the error.
    Paste,
    /// The hint has these words, and this does what they say.
    Do(&'static str, fn(&Account, &mut Home)),
    /// Only someone else can, whom the hint names.
    Ask(&'static str),
}

const SETTINGS: &[SetUp] = &[
    SetUp {
        break_it: |_, home| _ = home.set("OS_PASSWORD", "wrong"),
        check: "login",
        cause: "the password from OS_PASSWORD is wrong",
        mend: Mend::Do("check the settings", |account, home| {
            home.set("OS_PASSWORD", &account.password);
        }),
    },
    SetUp {
        break_it: |_, home| {
            _ = home.unset("OS_USER_DOMAIN_NAME").set("OS_USER_DOMAIN_ID", "Default")
        },
        check: "login",
        cause: "\"Default\" from OS_USER_DOMAIN_ID is a domain's name",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| _ = add_cluster(home, &["--os-user-domain-id=Default"]).success(),
        check: "login",
        cause: "\"Default\" from --os-user-domain-id is a domain's name",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |account, home| {
            _ = home.unset("OS_PASSWORD").set("OS_PASWORD", &account.password)
        },
        check: "login",
        cause: "OS_PASWORD is no setting",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |account, home| use_cloud(account, home, "pasword_command"),
        check: "login",
        cause: "`pasword_command` in",
        mend: Mend::Do("rename it to `password_command`", |account, home| {
            use_cloud(account, home, "password_command");
        }),
    },
    SetUp {
        break_it: |account, home| {
            _ = home.unset("OS_USERNAME").set("OS_USRENAME", &account.user.name)
        },
        check: "settings",
        cause: "OS_USRENAME is no setting",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| _ = home.set("OS_AUTH_TYPE", "v3pasword"),
        check: "login",
        cause: "\"v3pasword\" from OS_AUTH_TYPE may be meant for v3password",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let pem = Authority::shared().pem();
            let body: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
            let path = home.files.write("the cloud's.cer", STANDARD.decode(body).unwrap());
            home.set("OS_CACERT", path);
        },
        check: "TLS",
        cause: "it is DER, not PEM",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| _ = home.set("OS_PROJECT_NAME", "absent"),
        check: "project",
        cause: "project absent (domain Default) is unknown",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |account, home| {
            let admin = Keystone::shared().admin();
            let project = admin.project("web", &admin.domain(&unique("partner")));
            admin.grant(&account.user, &project, "member");
            add_cluster(home, &["--os-project-name=web"]).success();
        },
        check: "project",
        cause: "project web (domain Default) is unknown",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| _ = home.unset("OS_PROJECT_NAME"),
        check: "project",
        cause: "the token has no scope",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |account, home| {
            let teammate = Keystone::shared().admin().account("alice");
            add_cluster(home.set("OS_USERNAME", teammate.user.name), &[]).success();
            use_cloud(account, home, "password_command");
        },
        check: "login",
        cause: "no terminal to ask for the password of user alice",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |account, home| {
            use_cloud(account, home, "password_command");
            home.use_cluster(Cluster::shared(), "v1", &["--os-cloud=a teammate's"]);
        },
        check: "settings",
        cause: "has no cloud \"a teammate's\"",
        mend: Mend::Paste,
    },
];

const TOKENS: &[SetUp] = &[
    SetUp {
        break_it: |account, home| {
            let rule = json!({ "service": "compute", "method": "GET", "path": "/v2.1/servers" });
            use_credential(account, home, json!({ "access_rules": [rule] }));
        },
        check: "token",
        cause: "the application credential has access rules",
        mend: Mend::Do("one that has none", |account, home| {
            use_credential(account, home, json!({}))
        }),
    },
    SetUp {
        break_it: |account, home| use_trust(account, home, true),
        check: "project",
        cause: "the trust has impersonation",
        mend: Mend::Do("a trust without it", |account, home| use_trust(account, home, false)),
    },
    SetUp {
        break_it: |account, _| {
            let role = Keystone::ROLE_WITHOUT_TRUSTS;
            Keystone::shared().admin().grant(&account.user, &account.project, role);
        },
        check: "token",
        cause: "gives no trust to confine it with",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| _ = home.kubectl(&["config", "unset", "current-context"]).success(),
        check: "kubeconfig",
        cause: "has no current context",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| fail_with_the_cluster(home, 503, 1),
        check: "cluster",
        cause: "Keystone cannot check a token now",
        mend: Mend::Ask("the cloud's operators"),
    },
    SetUp {
        break_it: |_, home| fail_with_the_cluster(home, 401, 2),
        check: "cluster",
        cause: "Keystone accepts the token only some of the time",
        mend: Mend::Ask("its nodes may have different keys"),
    },
    SetUp {
        break_it: |_, home| {
            let first = OnceLock::new();
            let server = over_tls(move |request| {
                let token = request.headers["authorization"].trim_start_matches("Bearer ");
                let revoked = first.get_or_init(|| {
                    Keystone::shared().admin().revoke(token);
                    token.to_owned()
                });
                if token == revoked { unauthorized() } else { Answer::json(200, &json!({})) }
            });
            pin(home, &server, &[]);
        },
        check: "cluster",
        cause: "Keystone has just ended the token",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let keystone = Fake::start(|request| {
                let bound = json!({ "x5t#S256": "thumbprint" });
                request
                    .relay(&Keystone::shared().origin())
                    .with_token_field("oauth2_credential", bound)
            });
            home.set("OS_AUTH_URL", keystone.url());
        },
        check: "project",
        cause: "the token is bound to a client certificate",
        mend: Mend::Do("an application credential", |account, home| {
            use_credential(account, home, json!({}))
        }),
    },
];

const ISSUERS: &[SetUp] = &[
    SetUp {
        break_it: |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            pin(home.set("OS_ISSUER_URL", &issuer.url), &cluster.url(), &["--plain-token"]);
        },
        check: "cluster",
        cause: "it may take only cluster tokens, since OS_ISSUER_URL names",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            issuer.set_up(home, "https://another.test");
            home.plugin(&["token", "--for-cluster"]).success();
            pin(home, &cluster.url(), &[]);
        },
        check: "cluster",
        cause: "it may take only cluster tokens, since your other clusters use",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            pin(home, &cluster.url(), &[]);
            home.set("OS_ISSUER_URL", &issuer.url);
        },
        check: "issuer",
        cause: "takes no issuer from a variable",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            home.set("OS_CACERT", Authority::shared().file()).use_cluster(cluster, "v1", &[]);
            let mut before = home.clone();
            before.set("OS_ISSUER_URL", &issuer.url).plugin(&["token", "--for-cluster"]).success();
        },
        check: "issuer",
        cause: "the settings now name no issuer",
        mend: Mend::Paste,
    },
    SetUp {
        break_it: |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            issuer.set_up(home.set("OS_AUTH_URL", Keystone::shared().tap().url), &cluster.url());
        },
        check: "issuer",
        cause: "serves the Keystone",
        mend: Mend::Ask("ask its operators to add --public-keystone-url=http"),
    },
    SetUp {
        break_it: |_, home| _ = issuer_and_cluster().0.set_up(home, &tunnel("127.0.0.1:0")),
        check: "cluster",
        cause: "if that is a tunnel, the audience has the local name and port",
        mend: Mend::Do("forward the cluster's own port", |_, home| {
            let (issuer, cluster) = issuer_and_cluster();
            let server = tunnel(&cluster.url().replace("https://127.0.0.1", "127.0.0.3"));
            issuer.set_up(home, &server);
            let name = ["config", "view", "--minify", "-ojsonpath={.clusters[0].name}"];
            let name = home.kubectl(&name).success().stdout;
            home.kubectl(&["config", "set-cluster", &name, "--tls-server-name=127.0.0.1"])
                .success();
        }),
    },
    SetUp {
        break_it: |_, home| {
            let (issuer, server) = (over_tls(issue_ten_minutes_late), Cluster::shared().url());
            pin(home, &server, &["--os-issuer-url", &issuer]);
        },
        check: "cluster",
        cause: "the issuer's clock is",
        mend: Mend::Ask("the issuer's operators"),
    },
    SetUp {
        break_it: |_, home| {
            let date = || (Utc::now() + TimeDelta::hours(2)).to_rfc2822();
            let server = over_tls(move |_| unauthorized().with_header("Date", &date()));
            issuer_and_cluster().0.set_up(home, &server);
        },
        check: "cluster",
        cause: "the cluster's clock is",
        mend: Mend::Ask("the cluster's operators"),
    },
];

#[test]
fn doctor_names_each_fault_of_the_settings() {
    SETTINGS.iter().for_each(diagnose_and_mend);
}

#[test]
fn doctor_names_each_fault_between_the_login_and_the_cluster() {
    TOKENS.iter().for_each(diagnose_and_mend);
}

#[test]
fn doctor_names_each_fault_with_an_issuer() {
    ISSUERS.iter().for_each(diagnose_and_mend);
}

fn diagnose_and_mend(SetUp { break_it, check, cause, mend }: &SetUp) {
    let (account, mut home) = sourced("broken");
    home.use_cluster(Cluster::shared(), "v1", &[]);
    break_it(&account, &mut home);

    let run = home.plugin(&["doctor"]);
    let failed = run.stdout.lines().filter_map(|line| line.strip_prefix("FAIL  "));
    assert_eq!(Vec::from_iter(failed), [*check], "{cause}: {run:?}");
    let causes = [SETTINGS, TOKENS, ISSUERS].into_iter().flatten().map(|it| it.cause);
    let first = causes.filter_map(|it| Some((run.stderr.find(it)?, it))).min();
    assert_eq!(first.map(|(_, it)| it), Some(*cause), "{run:?}");
    assert!(run.code != Some(0) && !format!("{run:?}").contains("s3cret"), "{run:?}");

    let (words, command) = match mend {
        Mend::Paste => run.stderr.rsplit_once("run: ").unwrap_or_else(|| panic!("{run:?}")),
        Mend::Do(words, _) | Mend::Ask(words) => (*words, ""),
    };
    assert!(run.stderr.contains(words), "{run:?}");
    match mend {
        Mend::Paste => {}
        Mend::Do(_, act) => act(&account, &mut home),
        Mend::Ask(_) => return,
    }
    let mended = home.shell(&format!("set -e\n{command}\nkubectl get --raw=/api"));
    assert_eq!(mended.code, Some(0), "{run:?}\n{mended:?}");
}

/// Replaces the openrc by a cloud, in which `key` names the password's command.
fn use_cloud(account: &Account, home: &mut Home, key: &str) {
    let url = Keystone::shared().url();
    let auth =
        json!({ "auth_url": url, "username": account.user.name, "project_id": account.project.id });
    let command = format!("cat {}", home.files.write("password", &account.password));
    let clouds = json!({ "clouds": { "mine": { "auth": auth, key: command } } });
    home.files.write(CLOUDS, clouds.to_string());
    for (name, _) in account.openrc(&url) {
        home.unset(name);
    }
}

fn use_credential(account: &Account, home: &mut Home, fields: Value) {
    let keystone = Keystone::shared();
    home.set_all(keystone.admin().application_credential(account, fields).openrc(&keystone.url()));
    home.unset("OS_PROJECT_NAME");
}

fn use_trust(trustee: &Account, home: &mut Home, impersonation: bool) {
    let admin = Keystone::shared().admin();
    let trust = admin.trust(&admin.account("trustor"), trustee, impersonation);
    home.unset("OS_PROJECT_NAME").set("OS_TRUST_ID", trust);
}

/// A cluster that refuses. From then on, one of Keystone's `nodes` answers validations with `status`.
fn fail_with_the_cluster(home: &mut Home, status: u16, nodes: usize) {
    let (has_refused, turn) = (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let is_failing = has_refused.clone();
    let keystone = Fake::start(move |request| {
        let is_its_turn = request.method == "GET"
            && is_failing.load(Ordering::SeqCst)
            && turn.fetch_add(1, Ordering::SeqCst) % nodes == 0;
        match is_its_turn {
            true => Answer::keystone_error(status, "No."),
            false => request.relay(&Keystone::shared().origin()),
        }
    });
    let server = over_tls(move |_| {
        has_refused.store(true, Ordering::SeqCst);
        unauthorized()
    });
    pin(home.set("OS_AUTH_URL", keystone.url()), &server, &[]);
}

fn pin(home: &Home, server: &str, flags: &[&str]) {
    let ca = Authority::shared().file();
    let own =
        ["kubeconfig", "--server", server, "--certificate-authority", &ca, "--os-cacert", &ca];
    home.plugin(&[&own, flags].concat()).success();
}

fn over_tls(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> String {
    Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("fake"), script).origin()
}

fn unauthorized() -> Answer {
    let status = json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Unauthorized", "code": 401 });
    Answer::json(401, &status)
}

fn issue_ten_minutes_late(request: &Request) -> Answer {
    if request.method == "GET" {
        let urls = [Keystone::shared().url()];
        return Answer::json(200, &json!({ "issuer": "late", "keystone_auth_urls": urls }));
    }
    let (audience, now) =
        (Issuer::audience(&Cluster::shared().url()), Utc::now().timestamp() - 600);
    let claims = json!({ "aud": audience, "iat": now, "exp": now + 300 }).to_string();
    let token = format!("e30.{}.AA", URL_SAFE_NO_PAD.encode(claims));
    Answer::json(200, &json!({ "access_token": token, "expires_in": 300 }))
}

/// Forwards `address` to the issuer's cluster, as `ssh -L` does, and gives its URL.
fn tunnel(address: &str) -> String {
    let listener = TcpListener::bind(address).unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let target = issuer_and_cluster().1.url().replace("https://", "");
    let pipe = |mut from: TcpStream, mut to: TcpStream| {
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            pipe(near.try_clone().unwrap(), far.try_clone().unwrap());
            pipe(far, near);
        }
    });
    url
}
