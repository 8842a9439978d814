use std::fs;

use tempfile::TempDir;

use super::*;

const WORK: &str = "
current-context: work
contexts:
- {name: work, context: {cluster: c, user: u}}
users:
- name: u
  user:
    exec:
      command: C:\\bin\\kubectl.exe
      args: [keystone, --os-project-name, 0123]
      env: [{name: OS_CLOUD, value: a}]
";

fn files(folder: &TempDir, texts: &[&str]) -> Vec<PathBuf> {
    let write = |(index, text): (usize, &&str)| {
        let path = folder.path().join(index.to_string());
        fs::write(&path, text).unwrap();
        path
    };
    texts.iter().enumerate().map(write).collect()
}

fn set_namespace(paths: &[PathBuf], context: &str) -> Result<()> {
    Kubeconfig::read(paths)?.edit(|config| {
        config.entry_mut(Section::Context, context, context)?.set("namespace", "new");
        Ok(())
    })
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_home_folder() {
    let list = std::env::join_paths(["a", "", "b", "a"]).unwrap();
    let home = Some(Path::new("home"));
    assert_eq!(locate(Some(Path::new("f")), Some(&list), home), [Path::new("f")]);
    assert_eq!(locate(None, Some(&list), home), [Path::new("a"), Path::new("b")]);
    assert_eq!(locate(None, Some("".as_ref()), home), [Path::new("home/.kube/config")]);
    assert!(locate(None, None, None).is_empty());
}

#[test]
fn on_windows_a_home_with_a_kubeconfig_beats_one_that_exists() {
    let root = TempDir::new().unwrap();
    let [home, profile, roaming] =
        ["home", "profile", "roaming"].map(|name| root.path().join(name));
    let environment = Environment::default().with([
        ("HOME", home.as_path()),
        ("USERPROFILE", &profile),
        ("HOMEDRIVE", &root.path().join("roam")),
        ("HOMEPATH", Path::new("ing")),
    ]);
    let chosen = || home_on_windows(&environment).unwrap();
    assert_eq!(chosen(), home);
    for folder in [&roaming, &profile, &home] {
        fs::create_dir_all(folder.join(".kube")).unwrap();
        assert_eq!(&chosen(), folder);
    }
    for folder in [&profile, &roaming, &home] {
        fs::write(folder.join(".kube/config"), "").unwrap();
        assert_eq!(&chosen(), folder);
    }
}

#[test]
fn a_file_that_would_be_too_large_to_read_is_not_written() {
    let folder = TempDir::new().unwrap();
    let text = format!("{WORK}padding: {}", "x".repeat(file::MAX_BYTES - WORK.len() - 10));
    let paths = files(&folder, &[&text]);
    let error = set_namespace(&paths, "work").unwrap_err().to_string();
    assert!(error.contains("larger than 16 MiB"), "{error}");
    assert!(fs::read_to_string(&paths[0]).unwrap() == text);
}

#[test]
fn the_first_file_that_defines_a_name_wins() {
    let folder = TempDir::new().unwrap();
    let hidden = "current-context: x\nusers: [{name: u, user: {token: t}}]";
    let mut paths = files(&folder, &["current-context: ''", WORK, hidden]);
    paths.insert(0, folder.path().join("absent"));

    let stanza = Kubeconfig::read(&paths).unwrap().our_stanza(None).unwrap().unwrap();
    assert_eq!(stanza.plugin_args().unwrap(), ["--os-project-name", "0123"]);
    assert_eq!(stanza.env, [("OS_CLOUD".to_owned(), "a".to_owned())]);
}

#[test]
fn another_programs_stanza_is_not_ours() {
    let folder = TempDir::new().unwrap();
    let config = Kubeconfig::read(&files(&folder, &[&WORK.replace("keystone", "oidc")])).unwrap();
    assert!(config.our_stanza(None).unwrap().is_none());
    let error = config.our_stanza(Some("play")).err().unwrap();
    assert_eq!(error.to_string(), "the kubeconfig has no context \"play\"; it has work");
}

#[test]
fn rejects_files_that_an_edit_would_damage() {
    let folder = TempDir::new().unwrap();
    for (text, reason) in [
        ("export OS_CLOUD=a", "not a map"),
        ("kind: Pod", "`kind` is not"),
        ("clouds: {a: {}}", "clouds.yaml"),
        ("users: {a: b}", "`users` is not a list"),
        ("contexts: [{name: a, context: b}]", "`contexts` is not a list"),
        ("clusters: [{name: a}, {name: a}]", "two entries named \"a\""),
    ] {
        let paths = files(&folder, &[text]);
        let error = set_namespace(&paths, "work").unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(fs::read_to_string(&paths[0]).unwrap(), text);
    }
}

#[test]
fn an_edit_touches_only_the_file_that_defines_the_entry() {
    let folder = TempDir::new().unwrap();
    let paths = files(&folder, &["{kind:   Config}", WORK]);
    set_namespace(&paths, "work").unwrap();
    assert_eq!(fs::read_to_string(&paths[0]).unwrap(), "{kind:   Config}");
    assert!(fs::read_to_string(&paths[1]).unwrap().contains("user: u\n    namespace: new\n"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn leaves_a_locked_file_and_its_lock_alone() {
    let folder = TempDir::new().unwrap();
    let paths = files(&folder, &[WORK]);
    let lock = folder.path().join("0.lock");
    fs::write(&lock, "").unwrap();
    assert!(matches!(
        set_namespace(&paths, "work"),
        Err(error) if error.message.contains("another program is changing")
    ));
    assert_eq!(fs::read_to_string(&paths[0]).unwrap(), WORK);
    assert!(lock.exists());
}

#[cfg(unix)]
#[test]
fn keeps_links_and_modes_and_makes_new_files_private() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let folder = TempDir::new().unwrap();
    let real = files(&folder, &[WORK]).remove(0);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    let link = folder.path().join("link");
    symlink("0", &link).unwrap();

    set_namespace(std::slice::from_ref(&link), "work").unwrap();
    assert!(link.is_symlink() && fs::read_to_string(&real).unwrap().contains("namespace: new"));
    assert_eq!(mode(&real), 0o640);

    let new = folder.path().join("kube/config");
    set_namespace(std::slice::from_ref(&new), "work").unwrap();
    assert_eq!((mode(new.parent().unwrap()), mode(&new)), (0o700, 0o600));

    fs::set_permissions(&real, fs::Permissions::from_mode(0o400)).unwrap();
    assert!(set_namespace(&[real], "other").unwrap_err().to_string().contains("read-only"));
}
