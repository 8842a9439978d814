//! Reads the text files that people write, within a limit of size. No error quotes the file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is larger than the limit of {}", path.display(), size(*limit))]
    TooLarge { path: PathBuf, limit: usize },
    #[error("{}:{}: {}", path.display(), cause.line, cause.problem(path))]
    Encoding { path: PathBuf, cause: DecodeError },
}

impl ReadError {
    /// Whether there is no such file, as opposed to one that cannot be used.
    pub fn is_not_found(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), NotFound | NotADirectory))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.problem(Path::new("FILE")))]
pub struct DecodeError {
    /// The line of the first byte that is not text.
    pub line: usize,
    /// No text has a NUL, but UTF-16 that is read as UTF-8 does.
    pub has_nul: bool,
}

impl DecodeError {
    /// What is wrong with the file at `path`, and how to fix it.
    pub fn problem(&self, path: &Path) -> String {
        const PROBLEM: &str = "the text is neither UTF-8 nor UTF-16";
        if !self.has_nul {
            return format!("{PROBLEM}; save it as UTF-8");
        }
        let file = shell_word(&path.to_string_lossy());
        format!(
            "{PROBLEM} with a byte order mark; if it is UTF-16LE (or BE) without the mark, make a \
             UTF-8 copy with: (umask 077; iconv -f UTF-16LE -t UTF-8 <{file} >{file}.utf8)"
        )
    }
}

/// The text of a file of at most `limit` bytes, as [`decode`] gives it.
pub fn read(path: &Path, limit: usize) -> Result<String, ReadError> {
    decode(&read_bytes(path, limit)?)
        .map_err(|cause| ReadError::Encoding { path: path.to_owned(), cause })
}

/// For PEM, whose comments may be in any encoding: a byte that is not text is replaced.
pub fn read_lossy(path: &Path, limit: usize) -> Result<String, ReadError> {
    Ok(with_plain_line_ends(&encoding_rs::UTF_8.decode(&read_bytes(path, limit)?).0))
}

fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>, ReadError> {
    let path = || path.to_owned();
    let mut bytes = Vec::new();
    // Pipes and devices report no length, so the limit applies to what is read.
    File::open(path())
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| ReadError::Io { path: path(), cause })?;
    if bytes.len() > limit {
        return Err(ReadError::TooLarge { path: path(), limit });
    }
    Ok(bytes)
}

/// UTF-8, or UTF-16 with a byte order mark, as text with no mark and `\n` for every line end.
///
/// Nothing else is guessed at: a wrong guess would silently alter a name or a password.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    // A YAML parser may take NUL for the end of the file and drop the rest.
    let has_nul = text.contains('\0');
    if is_damaged || has_nul {
        let good = text.split(['\0', char::REPLACEMENT_CHARACTER]).next();
        let line = good.unwrap_or_default().split('\n').count();
        return Err(DecodeError { line, has_nul });
    }
    Ok(with_plain_line_ends(&text))
}

/// `text` as one word of a hint's command. A shell can take no NUL.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or("''".into()).into_owned()
}

fn with_plain_line_ends(text: &str) -> String {
    let text = text.trim_start_matches('\u{FEFF}');
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_way_of_saving_gives_the_same_text(
            text in "[a-z][a-zé✓😀: \n]{0,40}",
            mark in prop::sample::select(vec!["", "\u{FEFF}"]),
            line_end in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        ) {
            let saved = format!("{mark}{}", text.replace('\n', line_end));
            let marked = format!("\u{FEFF}{saved}");
            for bytes in [
                saved.into_bytes(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ] {
                prop_assert_eq!(decode(&bytes), Ok(text.clone()));
            }
        }

        #[test]
        fn any_bytes_give_clean_text_or_an_error(bytes: Vec<u8>) {
            prop_assert!(!decode(&bytes).unwrap_or_default().contains(['\0', '\r']));
        }
    }

    #[test]
    fn rejects_other_encodings_with_the_line() {
        let line = |bytes| decode(bytes).unwrap_err().line;
        assert_eq!(line(b"a: 1\nb: caf\xE9\n"), 2);
        assert_eq!(line(b"a: 1\n\n\0b: 2"), 3);
        assert_eq!(line(b"\xFF\xFEa\0b"), 1);
    }

    #[cfg(unix)]
    #[test]
    fn the_command_in_the_error_converts_utf16_that_has_no_mark() {
        use std::os::unix::fs::PermissionsExt;

        const TEXT: &str = "password: caf\u{e9}\n";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("it's my $file");
        let copy = path.with_extension("utf8");
        for (name, bytes_of) in
            [("UTF-16LE", u16::to_le_bytes as fn(u16) -> [u8; 2]), ("UTF-16BE", u16::to_be_bytes)]
        {
            let bytes: Vec<u8> = TEXT.encode_utf16().flat_map(bytes_of).collect();
            std::fs::write(&path, bytes).unwrap();
            let error = read(&path, 1024).unwrap_err().to_string();
            let (_, command) = error.split_once("copy with: ").unwrap();
            let status = std::process::Command::new("sh")
                .args(["-c", &command.replace("UTF-16LE", name)])
                .status();
            assert!(status.unwrap().success(), "{command}");
            assert_eq!(read(&copy, 1024).unwrap(), TEXT);
            assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn the_limit_is_inclusive_and_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        assert!(read(&path, 1024).unwrap_err().is_not_found());
        std::fs::write(&path, "x".repeat(1025)).unwrap();
        assert_eq!(read(&path, 1025).unwrap().len(), 1025);
        let error = read(&path, 1024).unwrap_err().to_string();
        assert!(error.ends_with("file is larger than the limit of 1 KiB"), "{error}");
    }
}
