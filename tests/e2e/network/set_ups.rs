//! Each proxy and TLS set-up, through the plugin, the webhook and the `openstack` command.

use std::collections::HashMap;
use std::process::Command;

use keystone_stack::{Home, Keystone, Run, Scratch, Webhook, free_port, tool, webhook_binary};

use self::Outcome::{Direct, Proxied, Refused};
use super::{Middlebox, certificates};

#[derive(Clone, Copy, Debug)]
enum Outcome {
    Direct,
    Proxied,
    /// With these words, in the error or its hint.
    Refused(&'static [&'static str]),
}

/// The front's flags, the variables, what we do, and whether `openstack` logs in.
///
/// `@` starts a file of `certificates.py`. In a URL, `PROXY` is open, `GUARDED` wants a password,
/// `SECURE` speaks TLS and `DEAD` does not listen. `keystone.test` exists only behind a proxy.
type SetUp = (&'static str, &'static str, Outcome, bool);

const PLAIN: &str = "--certificate=plain";
const UNKNOWN_CA: Outcome = Refused(&["unknown CA"]);

#[rustfmt::skip]
const SET_UPS: &[SetUp] = &[
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=http://PROXY HOST=keystone.test", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem https_proxy=PROXY", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=https://SECURE", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=socks5://PROXY", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem ALL_PROXY=socks5h://PROXY HOST=keystone.test", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=socks5://me:p%40ss@GUARDED", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=http://me:p%40ss@GUARDED", Proxied, true),
    ("", "HTTP_PROXY=http://me:p%40ss@GUARDED HOST=keystone.test", Proxied, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTP_PROXY=http://DEAD", Direct, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=http://DEAD NO_PROXY=a.test,localhost", Direct, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=http://DEAD no_proxy=127.0.0.0/8 HOST=127.0.0.1", Direct, true),
    (PLAIN, "OS_CACERT=@ca.pem HTTPS_PROXY=http://PROXY NO_PROXY=*.cloud.test", Proxied, true),
    (PLAIN, "HTTPS_PROXY=http://me:p%40ss@DEAD", Refused(&["the proxy http://127.0.0.1:", "from HTTPS_PROXY made no", "NO_PROXY"]), false),
    (PLAIN, "HTTPS_PROXY=socks5://DEAD", Refused(&["the proxy socks5://127.0.0.1:"]), false),
    (PLAIN, "HTTPS_PROXY=http://GUARDED", Refused(&["the proxy http://", "authorization required"]), false),
    ("", "http_proxy=http://GUARDED", Refused(&["the proxy http://", "407"]), false),
    (PLAIN, "HTTPS_PROXY=ftp://PROXY", Refused(&["HTTPS_PROXY is not the URL of a proxy"]), false),

    (PLAIN, "", UNKNOWN_CA, false),
    (PLAIN, "REQUESTS_CA_BUNDLE=@ca.pem", Direct, true),
    (PLAIN, "CURL_CA_BUNDLE=@ca.pem", Direct, true),
    (PLAIN, "SSL_CERT_FILE=@ca.pem", Direct, false),
    (PLAIN, "SSL_CERT_DIR=/absent:@", Direct, false),
    (PLAIN, "OS_CACERT=@self-signed.pem REQUESTS_CA_BUNDLE=@ca.pem", UNKNOWN_CA, false),
    (PLAIN, "OS_CACERT=@plain.pem", Direct, false),
    ("--certificate=expired", "OS_CACERT=@expired.pem", Refused(&["expired", "clock"]), false),
    ("--certificate=elsewhere", "OS_CACERT=@elsewhere.pem", Refused(&["not valid for name", "subjectAltName"]), false),
    ("--certificate=self-signed", "OS_CACERT=@self-signed.pem", Direct, true),
    ("--certificate=self-signed", "SSL_CERT_FILE=@self-signed.pem REQUESTS_CA_BUNDLE=@self-signed.pem", Direct, true),
    ("--certificate=self-signed", "OS_CACERT=@ca.pem", Refused(&["CaUsedAsEndEntity", "self-signed"]), false),
    ("--certificate=marked-as-ca", "OS_CACERT=@ca.pem", Refused(&["CA:TRUE", "own certificate into the CA file"]), true),
    ("--certificate=marked-as-ca", "OS_CACERT=@marked-as-ca.pem", Direct, false),
    ("--certificate=version-1", "OS_CACERT=@ca.pem", Refused(&["UnsupportedCertVersion", "subjectAltName"]), false),
    ("--certificate=version-1", "OS_INSECURE=true", Direct, true),
    ("--certificate=version-1 --ciphers=ECDHE+AESGCM", "OS_INSECURE=true", Direct, true),
    ("--certificate=short-key", "OS_CACERT=@ca.pem", Refused(&["invalid peer certificate", "2048 bits"]), false),
    ("--certificate=plain --ciphers=ECDHE-RSA-AES256-SHA384", "OS_CACERT=@ca.pem", Refused(&["handshake"]), true),
    ("--certificate=plain --client-ca=ca.pem", "OS_CACERT=@ca.pem OS_CERT=@version-1.pem OS_KEY=@version-1.key", Direct, true),
    // The server's alert may be lost when it resets the connection, so the cause varies.
    ("--certificate=plain --client-ca=ca.pem", "OS_CACERT=@ca.pem", Refused(&["localhost:"]), false),
];

/// Calls `check` with a shell that has each set-up, and a count of the requests that were proxied.
/// It gives what is wrong.
fn assert_each_set_up(check: impl Fn(&SetUp, &Home, &dyn Fn() -> usize) -> Option<String>) {
    let account = Keystone::shared().admin().account("roaming");
    let proxies = [("PROXY", ""), ("GUARDED", "--login=me:p@ss"), ("SECURE", PLAIN)]
        .map(|(name, flags)| (name, Middlebox::proxy(flags)));
    let ports = proxies.iter().map(|(name, proxy)| (*name, proxy.port));
    let ports: Vec<_> = ports.chain([("DEAD", free_port())]).collect();
    let (mut fronts, mut faults) = (HashMap::new(), Vec::new());
    for set_up @ (front, variables, ..) in SET_UPS {
        let mut home = Home::new();
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            let value = match ports.iter().find(|(word, _)| value.ends_with(word)) {
                Some((word, port)) => value.replace(word, &format!("127.0.0.1:{port}")),
                None => value.replace('@', &certificates().path("")),
            };
            home.set(name, value);
        }
        let port = fronts.entry(front).or_insert_with(|| Middlebox::front(front)).port;
        let scheme = if front.is_empty() { "http" } else { "https" };
        let host = home.variables().get("HOST").map_or("localhost", String::as_str);
        home.set_all(account.openrc(&format!("{scheme}://{host}:{port}/v3")));
        let fault =
            check(set_up, &home, &|| proxies.iter().map(|(_, proxy)| proxy.proxied()).sum());
        faults.extend(fault.map(|fault| format!("{set_up:?}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fault_of(
    command: &mut Command,
    expected: Outcome,
    proxied: &dyn Fn() -> usize,
) -> Option<String> {
    let (before, run) = (proxied(), Run::of(command));
    let said = format!("{}{}", run.stdout, run.stderr);
    let is_met = match expected {
        Direct => run.code == Some(0) && proxied() == before,
        Proxied => run.code == Some(0) && proxied() > before,
        Refused(words) => run.code != Some(0) && words.iter().all(|word| said.contains(word)),
    };
    (!is_met).then_some(said)
}

#[test]
fn the_plugin_doctor_and_the_webhook_connect_or_give_the_true_cause() {
    assert_each_set_up(|&(_, variables, expected, _), home, proxied| {
        let plugin =
            |command| fault_of(home.command("kubectl-keystone").arg(command), expected, proxied);
        let server = Webhook::command(&webhook_binary(), 0, &home.variables()["OS_AUTH_URL"]);
        let ca = home.variables().get("OS_CACERT").map(|path| format!("--keystone-ca-file={path}"));
        let mut check = home.command(webhook_binary());
        check.args(["check", "--allow-all"]).args(server.get_args()).args(ca);
        let is_for_webhook = !variables.contains("OS_INSECURE") && !variables.contains("OS_CERT");
        plugin("token")
            .or_else(|| matches!(expected, Refused(_)).then(|| plugin("doctor"))?)
            .or_else(|| is_for_webhook.then(|| fault_of(&mut check, expected, proxied))?)
    });
}

#[test]
#[ignore = "starts openstack many times; .ci/real-parts runs it"]
fn the_openstack_command_does_as_the_table_says() {
    let index = Scratch::new("plugins");
    assert_each_set_up(|&(_, variables, ours, logs_in), home, proxied| {
        let mut command = home.command(tool("openstack"));
        command.env("PYTHONPATH", tool("pysocks")).env("XDG_CACHE_HOME", index.root());
        command.args(variables.contains("OS_INSECURE").then_some("--insecure"));
        let expected = match (logs_in, ours) {
            (false, _) => Refused(&[]),
            (true, Proxied) => Proxied,
            (true, _) => Direct,
        };
        fault_of(command.args(["token", "issue", "--os-auth-type=v3password"]), expected, proxied)
    });
}
