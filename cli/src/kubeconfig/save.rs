//! Writing kubeconfigs: under kubectl's lock files, and each file whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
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
    /// Applies `change`, and writes the files that it changed, under their locks. If another program
    /// was quicker, they are read again, so `change` may run twice.
    pub fn edit<T>(mut self, change: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        // It shows which folders are needed, so that a failure leaves none behind.
        let mut outcome = change(&mut self)?;
        let changed = self.changed_files();
        if changed.is_empty() {
            return Ok(outcome);
        }
        for path in &changed {
            create_folder_of(path).map_err(failed(path))?;
        }

        let paths: Vec<_> = self.files.iter().map(|file| file.path.clone()).collect();
        let _locks = Lock::all(&paths)?;
        if self.files.iter().any(File::is_stale) {
            self.files.clear();
            self = Self::read(&paths)?;
            outcome = change(&mut self)?;
        }
        // Every file is written out before any is replaced, so a full disk changes none.
        let changed = self.files.into_iter().filter(File::is_changed);
        let staged: Vec<_> = changed
            .map(|file| {
                let path = file.path.clone();
                stage(file).map_err(failed(&path))
            })
            .collect::<Result<_>>()?;
        for file in &staged {
            file.replace().map_err(failed(&file.target))?;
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
    /// Takes the locks in kubectl's order. Where none can be made, kubectl cannot write either.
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
    target: PathBuf,
    text: String,
    /// A copy beside the target, if the folder takes one.
    copy: Option<(PathBuf, Undo)>,
}

impl Staged {
    fn replace(&self) -> io::Result<()> {
        match self.copy.as_ref().map(|(copy, _)| fs::rename(copy, &self.target)) {
            // A bind mount cannot be replaced.
            Some(Err(error)) if error.kind() == ErrorKind::ResourceBusy => self.overwrite(),
            Some(outcome) => outcome,
            None => self.overwrite(),
        }
    }

    /// The file first grows by blank lines, so that a full disk leaves it as it was.
    fn overwrite(&self) -> io::Result<()> {
        let mut file = fs::OpenOptions::new().write(true).open(&self.target)?;
        let (old, new) = (file.seek(SeekFrom::End(0))?, self.text.len() as u64);
        let padding = vec![b'\n'; new.saturating_sub(old) as usize];
        if let Err(error) = file.write_all(&padding).and_then(|()| file.sync_all()) {
            return file.set_len(old).and(Err(error));
        }
        file.rewind()?;
        file.write_all(self.text.as_bytes())?;
        file.set_len(new)?;
        file.sync_all()
    }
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
    let made = Undo::after(|| {
        let (new, path) = NamedTempFile::new_in(folder_of(&target))?.keep()?;
        let removal = removal_of(&path);
        Ok(((new, path), removal))
    });
    let is_closed = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
    };
    let ((mut new, path), removal) = match made {
        // A container's folder around a mounted file is often root's.
        Err(error) if old.is_some() && is_closed(&error) => {
            return Ok(Staged { target, text, copy: None });
        }
        made => made?,
    };
    if let Some(old) = old {
        #[cfg(unix)]
        keep_owner(&new, &old)?;
        new.set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.sync_all()?;
    Ok(Staged { target, text, copy: Some((path, removal)) })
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
