//! The cache's folder: files that only their owner can read, in a folder that is theirs.

use std::cell::OnceCell;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use crate::environment::Environment;

/// How the name of a file ends until it is whole.
pub const UNFINISHED: &str = ".tmp";
/// Room for the cluster token of a user in thousands of groups.
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_WAIT_FOR_READERS: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(5);

pub struct Folder {
    path: PathBuf,
    writable: OnceCell<Result<(), String>>,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writable: OnceCell::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(2048);
        let file = self.open(name, OpenOptions::new().read(true))?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Opens or creates a file that is changed in place.
    pub fn open_to_update(&self, name: &str) -> io::Result<File> {
        self.prepare()?;
        self.open(name, OpenOptions::new().read(true).write(true).create(true))
    }

    /// A reader sees the old content or the new, never a part.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.prepare()?;
        let mut file =
            tempfile::Builder::new().prefix(name).suffix(UNFINISHED).tempfile_in(&self.path)?;
        file.write_all(bytes)?;
        let mut whole = Some(file.into_temp_path());
        when_not_in_use(|| match whole.take().map(|it| it.persist(self.path.join(name))) {
            Some(Err(failure)) => {
                whole = Some(failure.path);
                Err(failure.error)
            }
            _ => Ok(()),
        })
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        self.prepare()?;
        match when_not_in_use(|| fs::remove_file(self.path.join(name))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            files => {
                Ok(files?.flatten().filter_map(|f| f.file_name().into_string().ok()).collect())
            }
        }
    }

    /// Whether the file has not been written for this long.
    pub fn is_idle(&self, name: &str, time: TimeDelta, now: DateTime<Utc>) -> bool {
        let file = self.path.join(name).symlink_metadata();
        let modified = file.and_then(|file| file.modified());
        modified.is_ok_and(|modified| now - DateTime::<Utc>::from(modified) > time)
    }

    /// Creates the folder if need be, and fails if it is no place for a token.
    fn prepare(&self) -> io::Result<()> {
        let outcome = self.writable.get_or_init(|| self.create().map_err(|e| e.to_string()));
        outcome.clone().map_err(io::Error::other)
    }

    fn create(&self) -> io::Result<()> {
        if let Ok(metadata) = fs::metadata(&self.path) {
            return system::check_folder(&metadata);
        }
        // Under `sudo -E`, root would leave folders in a home that its user cannot remove.
        let nearest = self.path.ancestors().find_map(|path| fs::metadata(path).ok());
        nearest.as_ref().map_or(Ok(()), system::check_parent)?;
        system::private_folder(&mut DirBuilder::new()).recursive(true).create(&self.path)?;
        system::check_folder(&fs::metadata(&self.path)?)
    }

    fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let file = system::private_file(options).open(self.path.join(name))?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        system::check_owner(&metadata).map(|()| file)
    }
}

/// Windows refuses to change a file that a parallel command or a virus scanner has open.
fn when_not_in_use(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let start = Instant::now();
    loop {
        let outcome = change();
        let code = outcome.as_ref().err().and_then(io::Error::raw_os_error);
        let is_in_use = cfg!(windows) && matches!(code, Some(ACCESS_DENIED | SHARING_VIOLATION));
        if !is_in_use || start.elapsed() >= MAX_WAIT_FOR_READERS {
            return outcome;
        }
        thread::sleep(POLL);
    }
}

#[cfg(unix)]
mod system {
    use std::fs::{DirBuilder, Metadata, OpenOptions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};

    use rustix::fs::OFlags;

    pub fn private_folder(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder.mode(0o700)
    }

    /// Neither follows a link nor waits for the other end of a pipe.
    pub fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
        options.mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed())
    }

    pub fn check_owner(metadata: &Metadata) -> io::Result<()> {
        match metadata.uid() == rustix::process::geteuid().as_raw() {
            true => Ok(()),
            false => Err(io::Error::other("it belongs to another user")),
        }
    }

    /// Root's folders, such as /tmp, are where everyone's own begin.
    pub fn check_parent(metadata: &Metadata) -> io::Result<()> {
        if metadata.uid() == 0 { Ok(()) } else { check_owner(metadata) }
    }

    pub fn check_folder(metadata: &Metadata) -> io::Result<()> {
        check_owner(metadata)?;
        match metadata.mode() & 0o002 {
            0 => Ok(()),
            _ => Err(io::Error::other("every user may write there")),
        }
    }
}

/// A file inherits the access list of the user's profile.
#[cfg(not(unix))]
mod system {
    use std::fs::{DirBuilder, Metadata, OpenOptions};
    use std::io;

    pub use self::{check_owner as check_folder, check_owner as check_parent};

    pub fn private_folder(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder
    }

    pub fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }

    pub fn check_owner(_: &Metadata) -> io::Result<()> {
        Ok(())
    }
}

/// Private places for the lock and the failed logins, where the cache's folder cannot be written.
pub fn spare_folders(environment: &Environment) -> Vec<PathBuf> {
    let runtime = environment.folder("XDG_RUNTIME_DIR").map(|base| base.join("kubectl-keystone"));
    #[cfg(unix)]
    let temporary = {
        let base = environment.folder("TMPDIR").unwrap_or(Path::new("/tmp"));
        let user = rustix::process::geteuid().as_raw();
        Some(base.join(format!("kubectl-keystone-{user}")))
    };
    #[cfg(not(unix))]
    let temporary = environment.folder("TEMP").map(|base| base.join("kubectl-keystone"));
    runtime.into_iter().chain(temporary).collect()
}

pub fn default_folder(environment: &Environment) -> Option<PathBuf> {
    let base = match environment.folder("XDG_CACHE_HOME") {
        Some(base) => base.to_owned(),
        None if cfg!(windows) => environment.folder("LOCALAPPDATA")?.to_owned(),
        None if cfg!(target_os = "macos") => environment.home()?.join("Library/Caches"),
        None => environment.home()?.join(".cache"),
    };
    Some(base.join("kubectl-keystone"))
}
