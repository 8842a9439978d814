//! What `kubeconfig` does not mean to change stays as kubectl read it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Stdio;

use keystone_stack::{Home, Running};
use serde_json::{Value, json};

use super::view;

/// The command logs in nowhere and asks no cluster, so these addresses stay unused.
const OPENRC: [(&str, &str); 3] =
    [("OS_AUTH_URL", "https://127.0.0.1:1"), ("OS_USERNAME", "zoë"), ("OS_PROJECT_ID", "0123")];
const ADD: [&str; 3] = ["kubeconfig", "--context=new", "--server=https://127.0.0.1:1"];

const UNUSUAL: &str = r#"# My clusters.
apiVersion: v1
kind: Config
unknown-field: {kept: [1, "2"]}
current-context: "0123"
clusters:
  - name: 'on'
    cluster: &base
      server: https://old.test:6443  # until May
      insecure-skip-tls-verify: yes
  - name: copy
    cluster:
      <<: *base
      server: https://copy.test
contexts:
  - name: "0123"
    context:
      cluster: "on"
      user: old
      extensions:
        - name: tool
          extension:
            numbers: [0123, 0x1F, 0o17, 1_000, 1e3, -.5, +1, 1:30, 123456789012345678901234567890]
            texts: ['0123', "1e3", 'yes', "", "~", 1.2.3, -x, a b, "a: b", "a #b", é😀, "\u2028", "\x85\t"]
            words: [yes, No, on, OFF, y, ~, null, 2026-12-25, =]
            tagged: [!!str 12, !!int "12", !!binary aGk=, !custom 12, ! 12]
            nothing:
            literal: |
              two
               lines
            folded: >-
              one
              line
            wrapped: 1
              2

              3
            twice: 1
            twice: 2
            before: {server: mine, <<: *base}
            12: number
            "<<": quoted
users:
  - name: old
    user: {token: "0123"}
"#;

fn home_with(kubeconfig: impl AsRef<[u8]>) -> Home {
    let mut home = Home::new();
    home.set_all(OPENRC).files.write(".kube/config", kubeconfig);
    home
}

/// kubectl's view, without what [`ADD`] adds.
fn others(home: &Home) -> Value {
    let mut config = view(home, &[]);
    for list in ["clusters", "contexts", "users"] {
        let entries = config[list].as_array_mut().unwrap();
        entries.retain(|entry| !entry["name"].as_str().unwrap().starts_with("new"));
    }
    config["current-context"].take();
    config
}

#[test]
fn keeps_every_value_and_comment_however_the_file_was_saved() {
    let expected = others(&home_with(UNUSUAL));
    let with_bom = format!("\u{feff}{}", UNUSUAL.replace('\n', "\r\n"));
    let utf16: Vec<u8> = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [UNUSUAL.as_bytes(), with_bom.as_bytes(), &utf16] {
        let home = home_with(saved);
        home.plugin(&ADD).success();
        assert_eq!(others(&home), expected);
        assert_eq!(view(&home, &[])["current-context"], "new");
        let text = home.files.read(".kube/config");
        for kept in [
            "# My clusters.\n",
            "6443 # until May\n",
            "unknown-field:\n  kept:\n  - 1\n  - \"2\"\n",
        ] {
            assert!(text.contains(kept), "{text}");
        }
    }
}

#[test]
fn keeps_json_json() {
    let home = home_with(view(&home_with(UNUSUAL), &[]).to_string());
    let expected = others(&home);
    home.plugin(&ADD).success();
    assert_eq!(others(&home), expected);
    let config: Value = serde_json::from_str(&home.files.read(".kube/config")).unwrap();
    assert_eq!(config["current-context"], "new");
}

#[test]
fn changes_a_context_in_the_file_of_the_list_that_defines_it() {
    let mut home = home_with("not even: [read");
    let first = "current-context: '0123'   # untouched\n";
    let hidden = "contexts: [{name: '0123', context: {user: hidden}}]";
    let real = home.files.write("real", UNUSUAL);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", home.files.path("link")).unwrap();
    home.files.write("first", first);
    home.files.write("last", hidden);
    home.set("KUBECONFIG", "absent:first::link:./link:last");

    home.plugin(&["kubeconfig"]).success();
    let user = view(&home, &["--minify"])["contexts"][0]["context"]["user"].to_string();
    assert!(user.starts_with("\"0123-keystone-"), "{user}");
    assert!(home.files.read("real").contains(&format!("- name: {user}")));
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!([home.files.read("first"), home.files.read("last")], [first, hidden]);
    assert!(!Path::new(&home.files.path("absent")).exists());
}

#[test]
fn parallel_runs_lose_no_context() {
    let home = home_with(UNUSUAL);
    let start = |name: &str| {
        let context = format!("--context={name}");
        Running::start(home.command("kubectl-keystone").args(ADD).arg(context).stdin(Stdio::null()))
    };
    for running in ["a", "b", "c", "d"].map(start) {
        running.finish().success();
    }
    let names = home.kubectl(&["config", "get-contexts", "--output=name"]).success().stdout;
    assert_eq!(json!(names.lines().collect::<Vec<_>>()), json!(["0123", "a", "b", "c", "d"]));
}

#[test]
fn honours_the_lock_file_that_kubectl_honours() {
    let home = home_with(UNUSUAL);
    let lock = home.files.write(".kube/config.lock", "");
    home.kubectl(&["config", "set-context", "x"]).failure(1, &[&lock]);
    home.plugin(&ADD).failure(1, &[&lock]);
    assert_eq!(home.files.read(".kube/config"), UNUSUAL);
}

#[test]
fn rejects_a_broken_or_huge_file_and_leaves_it_alone() {
    let open_quote =
        "users:\n- name: a\n  user:\n    exec:\n      args:\n      - \"--a\n      - \"s3cret\"\n";
    for (text, cause) in [
        (open_quote.to_owned(), "config is not a valid kubeconfig: line "),
        ("clouds: {a: {auth: {password: s3cret}}}".to_owned(), "it is a clouds.yaml"),
        ("#".repeat((16 << 20) + 1), "limit of 16 MiB"),
    ] {
        let home = home_with(&text);
        let run = home.plugin(&ADD).failure(2, &[cause]);
        assert!(
            !run.stderr.contains("s3cret") && home.files.read(".kube/config") == text,
            "{run:?}"
        );
    }
}
