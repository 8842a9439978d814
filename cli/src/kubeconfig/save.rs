//! Writing kubeconfigs: under kubectl's lock files, and each file whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::Kubeconfig;
use super::file::File;
use crate::error::{Error, Result};
use crate::interrupt::Undo;

/// kubectl holds its lock only while it writes.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);
const MAX_LINKS: usize = 40;

impl Kubeconfig {
    /// Applies `change`, and writes the files that it changed, after reading them again under
    /// their locks. `change` must be quick, and may run twice.
    pub fn edit<T>(mut self, change: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        // A first pass shows which folders are needed, so that a failure leaves none behind.
        let outcome = change(&mut self)?;
        let changed = self.changed_files();
        let paths: Vec<_> = self.files.into_iter().map(|file| file.path).collect();
        if changed.is_empty() {
            return Ok(outcome);
        }
        for path in &changed {
            create_folder_of(path).map_err(failed(path))?;
        }

        let _locks = Lock::all(&paths)?;
        let mut config = Self::read(&paths)?;
        let outcome = change(&mut config)?;
        // Every file is written out before any is replaced, so a full disk changes none.
        let changed = config.files.into_iter().filter(File::is_changed);
        let staged: Vec<_> = changed
            .map(|file| {
                let path = file.path.clone();
                stage(file).map_err(failed(&path))
            })
            .collect::<Result<_>>()?;
        for Staged { temporary, target, .. } in &staged {
            fs::rename(temporary, target).map_err(failed(target))?;
        }
        Ok(outcome)
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::failed(format!("cannot write {}: {cause}", path.display()))
}

/// kubectl's lock: an empty file beside the kubeconfig, which exists while it is held.
struct Lock {
    path: PathBuf,
    _removal: Undo,
}

impl Lock {
    /// Takes the locks in kubectl's order. Where none can be made, no kubeconfig can be either.
    fn all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut paths: Vec<_> = paths.iter().collect();
        paths.sort_by_key(|path| path.as_os_str());
        let deadline = Instant::now() + MAX_LOCK_WAIT;
        let mut held: Vec<Self> = Vec::new();
        for path in paths {
            let mut lock = path.clone().into_os_string();
            lock.push(".lock");
            let lock = PathBuf::from(lock);
            // The list may spell one file in two ways.
            if let Ok(real) = lock.canonicalize()
                && held.iter().any(|ours| ours.path.canonicalize().is_ok_and(|ours| ours == real))
            {
                continue;
            }
            held.extend(Self::take(lock, deadline)?);
        }
        Ok(held)
    }

    fn take(lock: PathBuf, deadline: Instant) -> Result<Option<Self>> {
        loop {
            let create = || fs::File::create_new(&lock).map(|_| ((), removal_of(&lock)));
            match Undo::after(create) {
                Ok(((), _removal)) => {
                    return Ok(Some(Self { path: lock, _removal }));
                }
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Ok(None),
                Err(_) if Instant::now() >= deadline => {
                    return Err(Error::failed(format!(
                        "another program is changing the kubeconfig; if none is, remove {}",
                        lock.display()
                    )));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(25)),
            }
        }
    }
}

fn removal_of(path: &Path) -> impl FnOnce() + Send + use<> {
    let path = path.to_owned();
    move || _ = fs::remove_file(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn create_folder_of(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder_of(path))
}

/// The file that a chain of links ends at, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = folder_of(&path).join(fs::read_link(&path)?);
    }
    Err(io::Error::other("too many symbolic links"))
}

struct Staged {
    temporary: PathBuf,
    target: PathBuf,
    _removal: Undo,
}

/// Writes the new text beside the file that it will replace, with that file's mode and owner.
fn stage(file: File) -> io::Result<Staged> {
    let target = follow_links(&file.path)?;
    let text = file.into_text().map_err(io::Error::other)?;
    let old = match fs::metadata(&target) {
        Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(old) if old.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let ((mut new, temporary), _removal) = Undo::after(|| {
        let (new, path) = NamedTempFile::new_in(folder_of(&target))?.keep()?;
        let removal = removal_of(&path);
        Ok(((new, path), removal))
    })?;
    if let Some(old) = old {
        #[cfg(unix)]
        keep_owner(&new, &old)?;
        new.set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.sync_all()?;
    Ok(Staged { temporary, target, _removal })
}

/// Under `sudo`, the file would otherwise become root's, and unreadable to its user.
#[cfg(unix)]
fn keep_owner(new: &fs::File, old: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let made = new.metadata()?;
    if (made.uid(), made.gid()) == (old.uid(), old.gid()) {
        return Ok(());
    }
    match fchown(new, Some(old.uid()), Some(old.gid())) {
        // A group with no access to the file is not worth failing for.
        Err(_) if made.uid() == old.uid() && old.mode() & 0o070 == 0 => Ok(()),
        result => result.map_err(|e| io::Error::other(format!("its owner cannot be kept: {e}"))),
    }
}
