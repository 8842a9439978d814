//! Set-ups that are broken in one way each. `check` names the cause, and its hint mends it.

use std::sync::{Arc, Mutex};

use keystone_stack::{Authority, Fake, Home, Issuer, Keystone, Run};

use self::Mend::{Add, ByHand, Execute, Output, Write};
use super::{answer_behind_by, cloud_admin, hint_in, issuer, keystone_behind_by, pasted, user};

const SERVER: &str = "https://cluster.test:6443";

/// How to follow a hint.
enum Mend<'a> {
    /// Its end takes the place of the broken part.
    Write,
    /// Its end goes after the broken part.
    Add,
    /// Its command prints what takes the place of the broken part.
    Output,
    /// Its command is all that is needed.
    Execute,
    /// No command can know the value. The hint has these words, and this takes the part's place.
    ByHand(&'a str, &'a str),
}

/// A script with `@` for the part, the broken part, the start of the `FAIL` line, its cause, and the mend.
type SetUp<'a> = (&'a str, &'a str, &'a str, &'a str, Mend<'a>);

fn follow(home: &Home, (script, broken, check, cause, mend): SetUp) {
    let run = home.shell(&script.replace('@', broken));
    let first = run.stdout.lines().find_map(|line| line.strip_prefix("FAIL  ")).unwrap_or_default();
    assert!(first.starts_with(check) && first.contains(cause), "{broken}: {run:?}");
    assert_eq!(run.code, Some(1));

    let hint = hint_in(&run.stdout);
    let execute = || {
        let command = pasted(hint);
        let home = if command.starts_with("openstack") { &cloud_admin() } else { home };
        home.shell(command).success().stdout
    };
    let mended = match mend {
        Write => pasted(hint).to_owned(),
        Add => format!("{broken} {}", pasted(hint)),
        Output => execute().trim().to_owned(),
        Execute => {
            execute();
            broken.to_owned()
        }
        ByHand(words, value) => {
            assert!(hint.contains(words), "{hint}");
            value.to_owned()
        }
    };
    let Run { stdout, .. } = home.shell(&script.replace('@', &mended)).success();
    assert_eq!(stdout.contains("ok    token"), script.contains("--token-stdin"), "{stdout}");
}

/// An operator who is a user too, and has the files keystone.token and cluster.token.
fn operator() -> (keystone_stack::Account, Home) {
    let admin = Keystone::shared().admin();
    let account = admin.account("operator");
    let (home, token) = (user(&account, SERVER, ""), admin.token(&account));
    home.files.write("cluster.token", issuer().exchange(&token, &Issuer::audience(SERVER)));
    home.files.write("keystone.token", token);
    (account, home)
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_of_a_webhook_or_an_issuer() {
    let ((account, home), keystone) = (operator(), Keystone::shared().url());
    let (pair, ca, url) =
        (Authority::shared().issue("checked"), Authority::shared().file(), &issuer().url);
    let (id, other, audience) = (&account.project.id, "0".repeat(32), Issuer::audience(SERVER));
    let base = format!(
        "keystone-webhook check --keystone-url {keystone} --tls-cert-file {} --tls-private-key-file {}",
        pair.cert, pair.key
    );
    let plain = |flags: &str| format!("{base} --allow-all {flags}");
    let with_token = |flags: &str| format!("{base} --token-stdin {flags} <keystone.token");
    let verifier =
        |flags: &str| plain(&format!("--issuer-ca-file {ca} --token-stdin {flags} <cluster.token"));
    let synced = |admission: &str, flags: &str| {
        let check = with_token(&format!("--sync-config-file sync.yaml {flags}"));
        format!("echo 'admission: {{{admission}}}' >sync.yaml && {check}")
    };
    let own_keys =
        |flags: &str| plain(&format!("--issuer-url {url} --signing-keys 'new keys' {flags}"));
    let (theirs, behind) = (Issuer::audience("https://other.test"), keystone_behind_by(10).url());
    let private_ca = Keystone::shared_tls().url();

    #[rustfmt::skip]
    let set_ups: [SetUp; _] = [
        (&with_token("--allow-project @"), &account.project.name, "admission", "takes ids", Output),
        (&with_token("--allow-domain @"), "Default", "admission", "takes ids", Write),
        (&with_token("@"), &format!("--allow-project {other}"), "token", "not admitted", Add),
        (&synced(&format!("projects: [{id}]"), "--allow-project @"), &other, "admission", "no id in common", Write),
        (&synced("projects: [@]", "--allow-all"), &other, "token", "admission.projects", Write),
        (&synced("roles: [@]", "--allow-all"), "", "admission", "lists nothing", ByHand("fill that list", "member")),
        (&synced("deny-users: [@]", "--allow-all"), &account.user.id, "token", "deny-users", ByHand(&account.user.id, "")),
        (&verifier(&format!("--issuer-url {url} --audience @")), SERVER, "audience", "k8s:HOST:PORT:HASH", Output),
        (&verifier(&format!("--issuer-url {url} --audience @")), "kubernetes", "audience", "k8s:HOST:PORT:HASH", Output),
        (&verifier(&format!("--issuer-url {url} @")), &format!("--audience {theirs}"), "token", &format!("{audience}, and --audience has {theirs}"), Add),
        (&verifier(&format!("--audience {audience} @")), &format!("--issuer-url {}", url.replace("127.0.0.1", "localhost")), "issuer", "calls itself", Write),
        (&plain(&format!("--keystone-url {private_ca} @")), "", "Keystone", "unknown CA", ByHand("--keystone-ca-file", &format!("--keystone-ca-file {ca}"))),
        (&plain("--tls-private-key-file @"), &Authority::shared().issue("other").key, "TLS", "key", ByHand("its own key", &pair.key)),
        (&plain("--listen @"), "8443", "flags", "listen", ByHand("a host and a port", ":8443")),
        (&own_keys("@"), "", "signing keys", "new keys", Execute),
        (&own_keys("--keystone-url @"), &behind, "clock", "ahead of Keystone's", ByHand("timedatectl", &keystone)),
    ];
    set_ups.into_iter().for_each(|set_up| follow(&home, set_up));

    let empty = home.shell(&plain("--token-stdin")).failure(1, &[]).stdout;
    assert!(home.shell(pasted(hint_in(&empty))).success().stdout.contains(&account.user.name));
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_of_a_cluster_with_no_webhook() {
    let ((account, home), url, ca) = (operator(), &issuer().url, Authority::shared().file());
    let documented = crate::policy::support::documented("operating.md", "--authentication-config");
    let (_, check) = documented.trim().split_once("| ").unwrap();
    let print = format!(
        "keystone-webhook issuer cluster-config --issuer-url {url} --issuer-ca-file {ca} \
         --certificate-authority {ca}"
    );
    let printed =
        |flags: &str| format!("{print} {flags} >authentication.yaml && {check} <cluster.token");
    let ours = |flags: &str| printed(&format!("--server {SERVER} {flags}"));
    let edited = |edit: &str| ours(&format!("--allow-all | sed {edit:?}"));
    let (other, theirs) = ("0".repeat(32), Issuer::audience("https://other.test"));
    let (audience, wrong_ca) = (Issuer::audience(SERVER), Authority::new("another CA").file());

    #[rustfmt::skip]
    let set_ups: [SetUp; _] = [
        (&ours("--allow-all").replace(&format!("file {ca}"), "file @"), &wrong_ca, "issuer", "unknown CA", ByHand("--issuer-ca-file", &ca)),
        (&ours("@"), &format!("--allow-project {other}"), "token", "the project is not admitted", Add),
        (&ours("@"), &format!("--allow-domain {other}"), "token", "domain is not admitted", Add),
        (&ours("--allow-project @"), "demo", "admission", "takes ids", ByHand("openstack project show demo", &account.project.id)),
        (&edited(&format!("s,{url},@,")), &format!("{url}/"), "file", "spells its issuer", Write),
        (&edited(&format!("s,{audience},@,")), SERVER, "audience", "k8s:HOST:PORT:HASH", Output),
        (&edited(&format!("s,{audience},@,")), &theirs, "token", &format!("{audience}, and authentication.yaml:"), Write),
        (&edited("s,BEGIN CERTIFICATE,BEGIN @,"), "KEY", "issuer", "certificateAuthority for authentication.yaml:", ByHand("--issuer-ca-file", "CERTIFICATE")),
        (&edited("s,kind: .*,kind: @,"), "Config", "file", "no AuthenticationConfiguration", ByHand("cluster-config", "AuthenticationConfiguration")),
        (&format!("{print} --server {SERVER} --allow-all >authentication.yaml && {documented}"), "", "token", "no cluster token", Execute),
    ];
    set_ups.into_iter().for_each(|set_up| follow(&home, set_up));
}

#[test]
fn an_issuer_gives_no_token_only_while_all_says_that_its_clock_is_fast() {
    let admin = Keystone::shared().admin();
    let form = Issuer::form(&admin.token(&admin.account("early")), "k8s:a.test:443:system");
    // The minutes by which the `Date` and the token are behind, at each exchange, and its status.
    for exchanges in [
        &[((10, 10), 503), ((0, 10), 200), ((10, 10), 200)][..],
        &[((10, 0), 200), ((10, 10), 200)],
        &[((-10, 0), 200)],
    ] {
        let behind = Arc::new(Mutex::new((0, 0)));
        let told = behind.clone();
        let keystone = Fake::start(move |request| {
            let (date, token) = *told.lock().unwrap();
            answer_behind_by(request, date, token)
        });
        let issuer = Issuer::start(&keystone.url(), &["--allow-all", "--cache-ttl=0s"]);
        for &(minutes, expected) in exchanges {
            *behind.lock().unwrap() = minutes;
            let (status, reply) = issuer.post(form.clone());
            assert_eq!(status, expected, "{minutes:?}: {reply}");
            if status == 503 {
                assert!(reply.to_string().contains("ahead of Keystone's"), "{reply}");
                assert!(issuer.server.log().contains(r#"outcome="error" reason="clock""#));
            }
        }
    }
}
