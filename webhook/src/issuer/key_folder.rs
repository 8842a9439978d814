//! The folder of signing keys. Each file stands for itself, so none can keep another's key in use.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem};

use anyhow::Context;
use arc_swap::ArcSwap;
use chrono::{DateTime, TimeDelta, Utc};
use keystone_shared::text::{self, ReadError, shell_word};
use secrecy::{ExposeSecret, SecretString};

use super::keys::{KeyAlgorithm, KeyError, SigningKey, SigningKeys};
use crate::metrics::metrics;
use crate::reload;

pub(super) const MAX_KEYS: usize = 16;
const MAX_FILE_BYTES: usize = 16 * 1024;
/// How long a key outlasts the last good read of a file that is still there. That is enough for a
/// slow copy or a passing fault of the disk, and a file that was wiped still ends its key.
const MAX_BROKEN_TIME: Duration = Duration::from_secs(60);
/// For a new key to reach every replica before it signs.
const LEAD_TIME: TimeDelta = TimeDelta::minutes(10);

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("cannot read the folder {}: {cause}", folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error(transparent)]
    File(#[from] ReadError),
    #[error("cannot use {}: {cause}", path.display())]
    Key { path: PathBuf, cause: KeyError },
    #[error("{} has no *.pem file\nhint: run: keystone-webhook issuer new-key {}", .0.display(), shell_word(&.0.to_string_lossy()))]
    Empty(PathBuf),
    #[error("{} may hold at most {MAX_KEYS} keys\nhint: remove the oldest", .0.display())]
    TooMany(PathBuf),
}

pub struct KeyFolder {
    path: PathBuf,
    files: BTreeMap<PathBuf, KeyFile>,
}

struct KeyFile {
    text: SecretString,
    key: Arc<SigningKey>,
    read_at: Instant,
}

impl KeyFolder {
    /// Fails unless the folder has a key, and no broken file.
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        let mut folder = Self::unread(path);
        folder.reread(Instant::now()).map(|()| folder)
    }

    fn unread(path: &Path) -> Self {
        Self { path: path.into(), files: BTreeMap::new() }
    }

    pub fn keys(&self) -> SigningKeys {
        SigningKeys::new(self.files.values().map(|it| it.key.clone()).collect())
    }

    /// Follows the folder for as long as the process lives. It must have a key to begin with.
    pub fn follow(path: &Path) -> anyhow::Result<Arc<ArcSwap<SigningKeys>>> {
        let (mut folder, mut is_start) = (Self::unread(path), true);
        let announce = move |keys: &SigningKeys| {
            let ids: Vec<_> = keys.schedule().map(|(id, _)| id).collect();
            metrics().signing_keys.set(ids.len() as i64);
            tracing::info!(ids = ids.join(","), "loaded the signing keys");
        };
        let shared = Arc::new(ArcSwap::from_pointee(folder.keys()));
        let current = Arc::clone(&shared);
        let reload = move || {
            let (outcome, keys) = (folder.reread(Instant::now()), folder.keys());
            if !keys.schedule().eq(current.load().schedule()) {
                current.store(keys.into());
                announce(&current.load());
            }
            let may_start = mem::take(&mut is_start) && !folder.files.is_empty();
            match outcome {
                // The next look warns of it.
                Err(FolderError::File(_) | FolderError::Key { .. }) if may_start => Ok(()),
                outcome => Ok(outcome?),
            }
        };
        reload::start(reload, |problem| {
            metrics().signing_keys_reload_failing.set(problem.is_some().into());
            if let Some(error) = problem {
                tracing::warn!(error, "the folder of signing keys is broken");
            }
        })?;
        Ok(shared)
    }

    /// Takes in every change, whatever fails, and gives the first fault.
    fn reread(&mut self, now: Instant) -> Result<(), FolderError> {
        let mut faults = Vec::new();
        let mut paths = pem_files(&self.path).unwrap_or_else(|cause| {
            let folder = self.path.clone();
            faults.push(FolderError::Folder { folder, cause });
            self.files.keys().cloned().collect()
        });
        // A key too many must not push out one that is in use.
        paths.sort_by_key(|path| (!self.files.contains_key(path), path.clone()));
        let mut before = mem::take(&mut self.files);
        for path in paths {
            let last = before.remove(&path);
            let file = match KeyFile::read(&path, last.as_ref(), now) {
                Ok(_) if self.files.len() == MAX_KEYS => {
                    faults.push(FolderError::TooMany(self.path.clone()));
                    break;
                }
                Ok(file) => Some(file),
                Err(fault) => {
                    let is_gone = matches!(&fault, FolderError::File(why) if why.is_not_found());
                    faults.push(fault);
                    last.filter(|last| !is_gone && now - last.read_at < MAX_BROKEN_TIME)
                }
            };
            self.files.extend(file.map(|file| (path, file)));
        }
        match faults.into_iter().next() {
            None if self.files.is_empty() => Err(FolderError::Empty(self.path.clone())),
            fault => fault.map_or(Ok(()), Err),
        }
    }

    /// Adds a key to the folder, which is made if need be. Gives the key and its file.
    pub fn add_key(
        path: &Path,
        algorithm: Option<KeyAlgorithm>,
        now: DateTime<Utc>,
    ) -> anyhow::Result<(PathBuf, SigningKey)> {
        let cannot_write = || format!("cannot write into {}", path.display());
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).with_context(cannot_write)?;
        let mut folder = Self::unread(path);
        // A broken file must not hold up a key that is to replace a leaked one.
        let signs_from = match folder.reread(Instant::now()) {
            _ if folder.files.len() == MAX_KEYS => Err(FolderError::TooMany(path.into()))?,
            Err(FolderError::Empty(_)) => now,
            _ => now + LEAD_TIME,
        };
        // A rotation must not lock out the clusters that take only the present algorithm.
        let algorithm = algorithm.or(folder.keys().newest_algorithm());
        let text = SigningKey::generate(algorithm.unwrap_or(KeyAlgorithm::Es256), signs_from)?;
        let key = SigningKey::parse(text.expose_secret())?;
        let key_path = path.join(format!("key-{}.pem", key.id));
        // It has mode 0600, and a running issuer never sees half of it.
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(path)?;
            file.write_all(text.expose_secret().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&key_path).map_err(io::Error::from)
        };
        write().with_context(cannot_write)?;
        Ok((key_path, key))
    }
}

impl KeyFile {
    /// The text is parsed only if it differs from the `last`.
    fn read(path: &Path, last: Option<&Self>, read_at: Instant) -> Result<Self, FolderError> {
        // Reading a pipe would never end.
        let text = SecretString::from(match fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            true => String::new(),
            false => text::read(path, MAX_FILE_BYTES)?,
        });
        let key = match last.filter(|last| last.text.expose_secret() == text.expose_secret()) {
            Some(last) => last.key.clone(),
            None => SigningKey::parse(text.expose_secret())
                .map_err(|cause| FolderError::Key { path: path.into(), cause })?
                .into(),
        };
        Ok(Self { text, key, read_at })
    }
}

fn pem_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let bytes = name.as_encoded_bytes();
        if bytes.ends_with(b".pem") && !bytes.starts_with(b".") {
            paths.push(folder.join(name));
        }
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tempfile::TempDir;

    use super::*;

    const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

    fn add(folder: &Path) -> PathBuf {
        KeyFolder::add_key(folder, None, Utc::now()).unwrap().0
    }

    fn with_one_key() -> (TempDir, PathBuf, KeyFolder) {
        let scratch = TempDir::new().unwrap();
        let file = add(&scratch.path().join("keys"));
        let folder = KeyFolder::open(file.parent().unwrap()).unwrap();
        (scratch, file, folder)
    }

    fn in_use(folder: &KeyFolder) -> Vec<PathBuf> {
        let keys = folder.keys();
        let file = |(id, _)| folder.path.join(format!("key-{id}.pem"));
        let mut files: Vec<_> = keys.schedule().map(file).collect();
        files.sort();
        files
    }

    #[test]
    fn the_first_key_signs_at_once_and_a_later_one_after_ten_minutes() {
        let (scratch, now) = (TempDir::new().unwrap(), DateTime::UNIX_EPOCH);
        let due = || KeyFolder::add_key(scratch.path(), None, now).unwrap().1.signs_from;
        assert_eq!([due(), due()], [now, now + TimeDelta::minutes(10)]);
    }

    #[test]
    fn a_new_key_has_the_newest_keys_algorithm_unless_one_is_named() {
        use KeyAlgorithm::{Es256, Rs256};
        let (scratch, mut now) = (TempDir::new().unwrap(), DateTime::UNIX_EPOCH);
        let made = [None, Some(Rs256), None, Some(Es256), None].map(|named| {
            now += TimeDelta::minutes(1);
            KeyFolder::add_key(scratch.path(), named, now).unwrap().1.algorithm
        });
        assert_eq!(made, [Es256, Rs256, Rs256, Es256, Es256]);
    }

    /// The file is what that release's `new-key` wrote, and the JWK what it published for it.
    #[test]
    fn a_key_of_release_3e31d17_keeps_its_time_and_its_id() {
        const FILE: &str = "\
Signs-From: 2026-12-30T11:23:30Z
-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgDgsuyNQSL5TBqK3l
lhfZe5UbZ2tctY6qm2FXddjLA6mhRANCAARQKore5buCtLFO86Aksal0N11V44MR
yNYK8gLLEbbCQKSbQf7DYBzNn38cwfZIFbToe5wj86A278gbdOT7+o76
-----END PRIVATE KEY-----
";
        let published = serde_json::json!({
            "alg": "ES256",
            "crv": "P-256",
            "kid": "VyDBXCji9gBcZtDImYWmmgy7xCAZOiMfg33jKwvLPpY",
            "kty": "EC",
            "use": "sig",
            "x": "UCqK3uW7grSxTvOgJLGpdDddVeODEcjWCvICyxG2wkA",
            "y": "pJtB_sNgHM2ffxzB9kgVtOh7nCPzoDbvyBt05Pv6jvo",
        });
        let scratch = TempDir::new().unwrap();
        fs::write(scratch.path().join("key.pem"), FILE).unwrap();
        let keys = KeyFolder::open(scratch.path()).unwrap().keys();
        let (id, signs_from) = keys.schedule().next().unwrap();
        assert_eq!(Ok(signs_from), "2026-12-30T11:23:30Z".parse());
        let set = keys.published(Utc::now(), Duration::from_secs(300));
        assert_eq!(serde_json::json!(set.find(id)), published);
    }

    #[test]
    fn only_pem_files_count_and_a_broken_one_stops_the_start_only_with_no_key() {
        let scratch = TempDir::new().unwrap();
        let fault = || KeyFolder::open(scratch.path()).err().unwrap().to_string();
        for name in ["README", ".#key.pem", "key.pem~"] {
            fs::write(scratch.path().join(name), "not a key").unwrap();
        }
        assert!(fault().contains("has no *.pem file"));
        fs::write(scratch.path().join("ca.pem"), CERTIFICATE).unwrap();
        assert!(KeyFolder::follow(scratch.path()).is_err());
        add(scratch.path());
        assert!(fault().contains("ca.pem"));
        let keys = KeyFolder::follow(scratch.path()).unwrap();
        assert_eq!(keys.load().schedule().count(), 1);
    }

    #[test]
    fn a_key_goes_with_its_file_its_folder_or_the_target_of_its_link() {
        let removals: [fn(&Path, &Path); _] = [
            |file, _| fs::remove_file(file).unwrap(),
            |file, _| fs::rename(file, file.with_extension("pem.old")).unwrap(),
            |_, folder| fs::remove_dir_all(folder).unwrap(),
            |_, folder| {
                fs::remove_dir_all(folder).unwrap();
                fs::write(folder, "").unwrap();
            },
            #[cfg(unix)]
            |file, _| {
                fs::remove_file(file).unwrap();
                std::os::unix::fs::symlink("..data/gone.pem", file).unwrap();
            },
        ];
        for remove in removals {
            let (_scratch, file, mut folder) = with_one_key();
            remove(&file, &folder.path);
            assert!(folder.reread(Instant::now()).is_err());
            assert!(in_use(&folder).is_empty());
        }
    }

    #[test]
    fn a_key_outlasts_the_damage_of_its_file_by_a_minute() {
        for damage in ["", CERTIFICATE, "\0\0\0"] {
            let (_scratch, file, mut folder) = with_one_key();
            let (text, start) = (fs::read(&file).unwrap(), folder.files[&file].read_at);
            let mut state_after = |seconds| {
                let outcome = folder.reread(start + Duration::from_secs(seconds));
                (outcome.is_ok(), in_use(&folder).len())
            };
            fs::write(&file, damage).unwrap();
            assert_eq!([1, 59, 60].map(&mut state_after), [(false, 1), (false, 1), (false, 0)]);
            fs::write(&file, text).unwrap();
            assert_eq!(state_after(61), (true, 1));
        }
    }

    #[test]
    fn a_file_is_parsed_again_only_when_it_has_changed() {
        let (scratch, file, mut folder) = with_one_key();
        let first = folder.files[&file].key.clone();
        folder.reread(Instant::now()).unwrap();
        assert!(Arc::ptr_eq(&first, &folder.files[&file].key));
        fs::copy(add(scratch.path()), &file).unwrap();
        folder.reread(Instant::now()).unwrap();
        assert_ne!(folder.files[&file].key.id, first.id);
    }

    #[test]
    fn a_key_too_many_neither_pushes_one_out_nor_keeps_one_in() {
        let (scratch, first, mut folder) = with_one_key();
        (1..MAX_KEYS).for_each(|_| drop(add(&folder.path)));
        let error = KeyFolder::add_key(&folder.path, None, Utc::now()).err().unwrap();
        assert!(error.to_string().contains("at most 16 keys"));
        folder.reread(Instant::now()).unwrap();
        let full = in_use(&folder);
        for name in ["a.pem", "b.pem"] {
            fs::rename(add(scratch.path()), folder.path.join(name)).unwrap();
        }
        assert!(folder.reread(Instant::now()).is_err());
        assert_eq!(in_use(&folder), full);
        fs::remove_file(&first).unwrap();
        assert!(folder.reread(Instant::now()).is_err());
        assert!(!in_use(&folder).contains(&first));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn the_keys_in_use_are_those_with_a_file_whatever_else_is_there(steps in vec(0..6u8, 1..10)) {
            let (_scratch, file, mut folder) = with_one_key();
            let mut expected = vec![file];
            for step in steps {
                match step {
                    0 => expected.push(add(&folder.path)),
                    1 | 2 => expected.pop().into_iter().try_for_each(fs::remove_file).unwrap(),
                    3 => fs::write(folder.path.join("ca.pem"), CERTIFICATE).unwrap(),
                    4 => fs::write(folder.path.join("large.pem"), [b'a'; MAX_FILE_BYTES + 1]).unwrap(),
                    _ => fs::create_dir_all(folder.path.join("folder.pem")).unwrap(),
                }
                _ = folder.reread(Instant::now());
                expected.sort();
                prop_assert_eq!(&in_use(&folder), &expected);
            }
        }
    }
}
