//! Catalogs and replies that a well-run Magnum does not give. The kubeconfig stays as it was.

use keystone_stack::{
    Answer, Authority, Cluster, Fake, Home, Keystone, Magnum, Request, Run, wait_until,
};
use serde_json::{Value, json};

use super::magnum::teammate;
use super::{sourced, view};

const KUBECONFIG: &str = "# Mine.\napiVersion: v1\nkind: Config\n";

/// The real Keystone, behind a front whose catalog has Magnum at these URLs, by region.
fn with_catalog(home: &mut Home, endpoints: &[(&str, &str)]) {
    let endpoint = |(region, url): &(&str, &str)| json!({ "interface": "public", "region_id": region, "url": url });
    let endpoints = Value::from_iter(endpoints.iter().map(endpoint));
    let catalog = json!({ "catalog": [{ "type": "container-infra", "endpoints": endpoints }] });
    let front = Fake::start(move |request| match request.target.ends_with("/auth/catalog") {
        true => Answer::json(200, &catalog),
        false => request.relay(&Keystone::shared().origin()),
    });
    home.set("OS_AUTH_URL", front.url());
}

#[test]
fn each_region_has_its_own_clusters() {
    let (account, mut home) = sourced("regions");
    Magnum::shared().add(&account, "web", "https://one.test");
    let cluster = json!({ "uuid": "2", "name": "web", "api_address": "https://two.test", "project_id": account.project.id });
    let reply = json!({ "clusters": [cluster], "pem": Authority::shared().pem() });
    let second = Fake::start(move |_| Answer::json(200, &reply));
    with_catalog(&mut home, &[("one", Magnum::shared().origin()), ("two", &second.origin())]);

    home.plugin(&["clusters"]).failure(2, &["several: one, two", "--os-region-name"]);
    home.set("OS_REGION_NAME", "one").plugin(&["kubeconfig", "--cluster=web"]).success();
    let add = ["kubeconfig", "--cluster=web", "--os-region-name=two"];
    let run = home.plugin(&add).failure(2, &["for another server, https://one.test"]);
    home.shell(run.stderr.split_once("run: ").unwrap().1).success();
    for (context, server) in [("web", "https://one.test"), ("web-2", "https://two.test")] {
        let listed = home.plugin(&["clusters", "-ojson", "--context", context]).success().json();
        assert_eq!(listed[0]["server"], server);
    }
    // With no openrc, the flag changes the region of a context's login.
    home.unset("OS_AUTH_URL");
    let listed = home.plugin(&["clusters", "-ojson", "--os-region-name=one"]).success().json();
    assert_eq!(listed[0]["server"], "https://one.test");
    home.plugin(&["kubeconfig", "--cluster=web", "--context=web"]).failure(0, &["already"]);
}

#[test]
fn a_magnum_that_is_absent_or_misbehaves_is_named_and_changes_nothing() {
    let (account, mut home) = sourced("faults");
    home.files.write(".kube/config", KUBECONFIG);
    let elsewhere = Fake::start(|_| Answer::json(200, &json!({ "clusters": [] })));
    let cluster = json!({ "uuid": "1", "name": "web", "api_address": "https://a.test", "project_id": account.project.id });
    let away = format!("{}/v1/clusters/detail?marker=1", elsewhere.origin());
    let magnum = Fake::start(move |request: &Request| {
        let page = |next: Value| Answer::json(200, &json!({ "clusters": [cluster], "next": next }));
        let fault = request.target.split('/').nth(1).unwrap();
        match (fault, request.target.contains("/certificates/")) {
            ("hangs", _) | ("ca-hangs", true) => Answer::Silence,
            ("html", _) | ("ca-html", true) => Answer::text(200, "<html>Log in</html>"),
            ("ca-text", true) => Answer::json(200, &json!({ "pem": "None" })),
            ("forbids", _) => {
                Answer::json(403, &json!({ "errors": [{ "detail": "Policy says no" }] }))
            }
            ("echoes", _) => Answer::keystone_error(401, &request.headers["x-auth-token"]),
            ("huge", _) => Answer::text(200, vec![b' '; (4 << 20) + 1]),
            ("moves", _) => Answer::text(302, "").with_header("Location", &away),
            ("loops", _) => page(json!("detail?marker=1")),
            ("endless", _) => page(json!(format!("detail?marker={}", keystone_stack::unique("m")))),
            ("leaves", _) => page(json!(away)),
            _ => page(Value::Null),
        }
    });

    with_catalog(&mut home, &[]);
    home.plugin(&["kubeconfig", "--cluster=web"]).failure(1, &["has no Magnum", "--server"]);
    let faults = [
        ("hangs", "did not answer within 1s"),
        ("ca-hangs", "did not answer within 1s"),
        ("html", "without the expected JSON"),
        ("ca-html", "without the expected JSON"),
        ("ca-text", "no PEM certificate"),
        ("forbids", "Policy says no"),
        ("echoes", "HTTP 401"),
        ("huge", "limit of 4 MiB"),
        ("moves", "HTTP 302"),
        ("loops", "in a loop"),
        ("endless", "more than 1000 pages"),
        ("leaves", "on another host"),
    ];
    let urls = faults.map(|(fault, _)| format!("{}/{fault}/v1", magnum.origin()));
    let regions: Vec<_> =
        faults.iter().zip(&urls).map(|((fault, _), url)| (*fault, &**url)).collect();
    with_catalog(&mut home, &regions);
    let token = home.plugin(&["token"]).success().stdout;
    for (fault, said) in faults {
        let timeout = if fault.ends_with("hangs") { "--timeout=1" } else { "--timeout=100" };
        let add =
            || home.clone().set("OS_REGION_NAME", fault).plugin(&["kubeconfig", "--all", timeout]);
        // On a busy machine, Keystone may take that second too.
        let run = (0..100).map(|_| add()).find(|run| run.stderr.contains("Magnum")).unwrap();
        assert!(!run.failure(1, &[said]).stderr.contains(token.trim()));
    }
    assert_eq!(home.files.read(".kube/config"), KUBECONFIG);
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_clusters_name_stays_text_everywhere() {
    let (account, mut home) = sourced("names");
    let name = "-a: 'b' \"$(touch ran)\" `touch ran` \\ #’; touch ran";
    let cluster = |id, name| json!({ "uuid": id, "name": name, "api_address": Cluster::shared().url(), "project_id": account.project.id });
    let clusters = [cluster("1", name), cluster("2", "web"), cluster("3", "z\n\u{1b}[2J\u{202e}")];
    let reply = json!({ "clusters": clusters, "pem": Authority::shared().pem() });
    with_catalog(&mut home, &[("one", &Fake::start(move |_| Answer::json(200, &reply)).origin())]);
    let table = home.plugin(&["clusters"]).success().stdout;
    assert!(table.lines().count() == 4 && !table.contains(['\u{1b}', '\u{202e}']), "{table}");
    home.plugin(&["kubeconfig", "--cluster=3"]).failure(0, &["--context=3"]);
    home.plugin(&["kubeconfig", &format!("--cluster={name}")]).success();
    assert_eq!(view(&home, &[])["current-context"], name);
    assert_eq!(home.whoami()["uid"], account.user.id);

    let (mate, mates) = teammate(&account);
    let line = home.plugin(&["share"]).success().stdout;
    assert_eq!(line.lines().count(), 1);
    mates.shell(&line).success();
    assert_eq!(view(&mates, &[])["current-context"], name);
    assert_eq!(mates.whoami()["uid"], mate.user.id);
    mates.shell("test ! -e ran").success();

    let complete = |home: &Home| {
        let link = home.files.path("kubectl_complete-keystone");
        let _ = std::os::unix::fs::symlink(keystone_stack::plugin_binary(), &link);
        Run::of(home.command(link).args(["kubeconfig", "--cluster", ""])).success().stdout
    };
    wait_until("Keystone answers within its brief time", || complete(&home) == "1\nweb\n3\n:4\n");
    // It does not log in.
    home.plugin(&["logout"]).success();
    assert!(!complete(&home).contains("web"));
}
