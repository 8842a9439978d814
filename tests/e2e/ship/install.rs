//! install.sh, from each source.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use keystone_stack::{
    Answer, Fake, Home, Keystone, Run, Running, Scratch, outside_cargo, repository,
};

use super::archive::{archive, checksum};
use super::{assert_logs_in, cluster, source};

/// A user with no Rust, whose `PATH` has the `bin` of an empty prefix.
struct User {
    home: Home,
    prefix: String,
}

impl User {
    fn new() -> Self {
        let prefix = Scratch::new("prefix").path("it's [mine]");
        Self { home: Home::with_bin_dir(&format!("{prefix}/bin")), prefix }
    }

    fn install(&self, options: &[&str]) -> Run {
        Run::of(
            self.home.command(source("install.sh")).args(["--prefix", &self.prefix]).args(options),
        )
    }

    /// Each file and link under the prefix, with its checksum.
    fn files(&self) -> String {
        let script =
            r#"[ ! -d "$1" ] || { cd "$1" && find . ! -type d -exec cksum {} + | sort -k 3; }"#;
        Run::of(Command::new("sh").args(["-c", script, "sh", &self.prefix])).success().stdout
    }

    fn has(&self, file: &str) -> bool {
        Path::new(&self.prefix).join(file).exists()
    }

    fn assert_logs_in(&mut self) {
        assert_logs_in(&mut self.home, cluster(), &Keystone::shared().admin().account("installer"));
    }
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_installs_from_an_archive_logs_in_and_uninstalls() {
    let mut user = User::new();
    assert_eq!(user.install(&["--archive", archive()]).success().stderr, "");
    for program in ["kubectl-keystone", "keystone-webhook"] {
        for place in [
            "bin/NAME",
            "share/man/man1/NAME.1",
            "share/bash-completion/completions/NAME",
            "share/zsh/site-functions/_NAME",
            "share/fish/vendor_completions.d/NAME.fish",
        ] {
            assert!(user.has(&place.replace("NAME", program)), "no {place} for {program}");
        }
    }
    assert!(!user.has("bin/client-keystone-auth"));
    user.assert_logs_in();

    user.install(&["--archive", archive(), "--plugin-only"]).success();
    user.install(&["--uninstall"]).success();
    assert_eq!(user.files(), "");
    user.install(&["--uninstall"]).failure(1, &["installed nothing"]);
}

#[test]
#[ignore = "compiles everything again; .ci/source-install runs it"]
fn installs_from_a_git_url_and_from_a_checkout() {
    let build_and_install = |user: &User, options: &[&str]| {
        let mut command = outside_cargo(source("install.sh"));
        command
            .args(["--prefix", &user.prefix])
            .args(options)
            .current_dir(user.home.files.root())
            .stdin(Stdio::null())
            // An optimised build would take minutes more, and prove nothing more.
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_RELEASE_LTO", "off")
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16")
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("install"));
        Running::start(&mut command).finish_within(Duration::from_secs(3600)).success();
    };
    let mut user = User::new();
    build_and_install(&user, &["--git", &format!("file://{}", repository().display())]);
    assert!(user.has("bin/keystone-webhook"));
    user.assert_logs_in();

    let mut user = User::new();
    build_and_install(&user, &[]);
    assert!(user.has("bin/keystone-webhook"));
    user.assert_logs_in();
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_installs_only_the_plugin_from_an_unpacked_archive_and_mentions_path() {
    let home = User::new().home;
    Run::of(home.command("tar").args(["-xzf", archive(), "--strip-components=1"])).success();
    let install = || Run::of(home.command("sh").args(["install.sh", "--plugin-only"]));
    let run = install().success();
    assert!(
        run.stderr.contains(&format!("{} is not on PATH", home.files.path(".local/bin"))),
        "{}",
        run.stderr
    );
    let mut installed: Vec<_> = fs::read_dir(home.files.path(".local/bin"))
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    installed.sort();
    assert_eq!(installed, ["kubectl-keystone", "kubectl_complete-keystone"]);

    home.files.write("bin/kubectl-keystone", "#!/bin/sh\n");
    install().failure(1, &["does not match its SHA-256 checksum"]);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_downloads_an_archive_over_plain_http_only_with_a_checksum() {
    let server = Fake::start(|_| Answer::text(200, fs::read(archive()).unwrap()));
    let (user, url) = (User::new(), format!("{}/release.tar.gz", server.origin()));
    user.install(&["--archive", &url]).failure(2, &["--sha256"]);
    user.install(&["--archive", &url, &format!("--sha256={}", checksum().to_uppercase())])
        .success();
    assert!(user.has("bin/kubectl-keystone"));
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_incumbents_names_are_linked_and_its_binary_comes_back() {
    let user = User::new();
    let old = format!("{}/bin/client-keystone-auth", user.prefix);
    fs::create_dir_all(format!("{}/bin", user.prefix)).unwrap();
    fs::write(&old, "the incumbent").unwrap();
    for _ in 0..2 {
        user.install(&["--archive", archive(), "--incumbent-names"]).success();
    }
    for (name, program) in
        [("client-keystone-auth", "kubectl-keystone"), ("k8s-keystone-auth", "keystone-webhook")]
    {
        assert!(
            Run::of(user.home.command(name).arg("--version")).success().stdout.starts_with(program)
        );
    }
    user.install(&["--uninstall"]).success();
    assert_eq!(fs::read_to_string(old).unwrap(), "the incumbent");
    assert_eq!(user.files().lines().count(), 1);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_uninstalling_spares_an_incumbent_that_was_put_back_by_hand() {
    let user = User::new();
    user.install(&["--archive", archive(), "--incumbent-names"]).success();
    let restored = format!("{}/bin/k8s-keystone-auth", user.prefix);
    fs::remove_file(&restored).unwrap();
    fs::write(&restored, "the incumbent").unwrap();
    user.install(&["--uninstall"]).success();
    assert_eq!(fs::read_to_string(restored).unwrap(), "the incumbent");
    assert_eq!(user.files().lines().count(), 1);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_failed_install_leaves_the_old_one_whole() {
    let user = User::new();
    user.install(&["--archive", archive(), "--plugin-only"]).success();
    fs::write(format!("{}/bin/kubectl-keystone", user.prefix), "an older version").unwrap();
    fs::create_dir(format!("{}/share/zsh/site-functions/_keystone-webhook", user.prefix)).unwrap();
    let before = user.files();

    let cut_short = user.home.files.write("cut.tar.gz", &fs::read(archive()).unwrap()[..100_000]);
    user.install(&["--archive", &cut_short]).failure(1, &["cut.tar.gz.sha256", "hint:"]);
    user.install(&["--archive", &cut_short, "--sha256", &checksum()])
        .failure(1, &["does not match"]);
    user.install(&["--archive", archive()]).failure(1, &["_keystone-webhook is a folder"]);
    user.install(&["--prefix"]).failure(2, &["--prefix needs a value"]);
    user.install(&["--plugin"]).failure(2, &["unknown option --plugin"]);
    assert_eq!(user.files(), before);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_kubectl_completes_the_plugins_commands_flags_and_contexts() {
    let user = User::new();
    user.install(&["--archive", archive()]).success();
    user.home.use_cluster(cluster(), "v1", &[]);
    for (words, first) in [
        (&["doc"][..], "doctor\t"),
        (&["login", "--rem"], "--remember\t"),
        (&["login", "--context", ""], "stack\n:4"),
    ] {
        let offered =
            user.home.kubectl(&[&["__complete", "keystone"], words].concat()).success().stdout;
        assert!(offered.starts_with(first), "{offered}");
    }
}
