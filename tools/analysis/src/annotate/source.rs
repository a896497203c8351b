// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads source files, and checks that they are the ones that were compiled.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// SQLite's amalgamation, one of the largest sources in use, has 9 MB.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// A binary can name one large file by any number of paths.
pub(super) const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// The rest of a longer line is left out.
const MAX_LINE_BYTES: usize = 400;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Where to look for source files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SourceSearch {
    /// The folder to put before each path, as with perf's `--prefix`.
    pub prefix: Option<PathBuf>,
    /// How many leading folders of a path give way to `prefix`.
    pub prefix_strip: usize,
    /// Whether to use a file that is newer than the binary, if no checksum shows that it differs.
    pub trust_newer: bool,
}

/// The lines of one source file that an annotation refers to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// Its path in the debug information.
    pub path: String,
    /// Whether it is the file that was compiled.
    pub status: SourceStatus,
    /// What is wrong with it, in words.
    pub problem: Option<String>,
    /// The text of each line, by its number. It is empty if the file was not used.
    pub lines: BTreeMap<u32, String>,
}

/// How far a source file is known to be the one that was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SourceStatus {
    /// It has the checksum that the compiler stored.
    Same,
    /// There is no checksum, and it has not been changed since the build.
    Older,
    /// There is no checksum, and it was written after the build, or the build's time is unknown.
    Newer,
    /// It has another checksum, or too few lines.
    Different,
    /// It is not there.
    Missing,
    /// It cannot be read, is no regular file, or is too large.
    Unreadable,
}

/// What one function needs of a file, and knows of it.
pub(super) struct Wanted {
    pub lines: BTreeSet<u32>,
    pub md5: Option<[u8; 16]>,
    /// The build is no younger than this, in nanoseconds since 1970 UTC.
    pub built_ns: Option<i64>,
}

/// A file, as it is now.
struct Found {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Where each line starts.
    starts: Vec<u32>,
    md5: OnceCell<[u8; 16]>,
    modified_ns: i128,
}

/// The files that a path in the debug information may mean, the likeliest first.
pub(super) struct Candidates<'a> {
    path: &'a str,
    found: Vec<io::Result<Found>>,
    trust_newer: bool,
}

impl<'a> Candidates<'a> {
    /// `allowance` is how many more bytes may be read.
    pub fn read(
        path: &'a str,
        search: &SourceSearch,
        symfs: Option<&Path>,
        allowance: &mut u64,
    ) -> Self {
        let parts = || Path::new(path).iter().filter(|&part| part != "/");
        let under = |root: &Path, strip| root.join(PathBuf::from_iter(parts().skip(strip)));
        let mut paths = Vec::<PathBuf>::new();
        paths.extend((search.prefix.iter()).map(|prefix| under(prefix, search.prefix_strip)));
        paths.extend(symfs.map(|root| under(root, 0)));
        paths.push(path.into());
        // A path that is too short for `prefix_strip` leaves just the folder.
        paths.retain(|path| Some(path) != search.prefix.as_ref());
        let is_absent = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        let found = paths.into_iter().map(|path| Found::read(path, allowance));
        Self {
            path,
            found: Vec::from_iter(found.filter(|file| !file.as_ref().is_err_and(is_absent))),
            trust_newer: search.trust_newer,
        }
    }

    /// The lines of the first file that is the right one, or else what is wrong with the first.
    pub fn source(&self, wanted: &Wanted) -> Source {
        let source = |status, problem, lines| Source {
            path: self.path.into(),
            status,
            problem,
            lines,
        };
        let sources = self.found.iter().map(|found| match found {
            Err(error) => {
                let problem = format!("it cannot be read: {error}");
                source(SourceStatus::Unreadable, Some(problem), BTreeMap::new())
            }
            Ok(found) => {
                let (status, problem) = found.check(wanted);
                let is_used =
                    problem.is_none() || status == SourceStatus::Newer && self.trust_newer;
                let numbers = wanted.lines.iter().filter(|_| is_used);
                let lines = numbers.filter_map(|&number| Some((number, found.line(number)?)));
                let problem = problem.map(|problem| match found.path == Path::new(self.path) {
                    true => format!("it {problem}"),
                    false => format!("{} {problem}", found.path.display()),
                });
                source(status, problem, lines.collect())
            }
        });
        let best = sources.min_by_key(|source| (source.problem.is_some(), source.lines.is_empty()));
        best.unwrap_or_else(|| {
            let problem = Some("it is missing".into());
            source(SourceStatus::Missing, problem, BTreeMap::new())
        })
    }
}

impl Found {
    fn read(path: PathBuf, allowance: &mut u64) -> io::Result<Self> {
        // The binary chose the path, and even opening a FIFO or a device can block or do harm.
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        } else if metadata.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(io::Error::other(format!("larger than {limit} MiB")));
        }
        let left = allowance.checked_sub(metadata.len());
        *allowance =
            left.ok_or_else(|| io::Error::other("the source files have over 1 GiB in all"))?;
        // The files in /proc have the size 0, and reading one of those can block too.
        let mut bytes = Vec::new();
        let mut file = File::open(&path)?.take(metadata.len());
        file.read_to_end(&mut bytes)?;

        let first = bytes.len() - bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).len();
        let after_newlines = (1..bytes.len()).filter(|&at| bytes[at - 1] == b'\n');
        let starts = (first..bytes.len()).take(1).chain(after_newlines);
        Ok(Self {
            path,
            starts: starts.map(|at| at as u32).collect(),
            md5: OnceCell::new(),
            modified_ns: i128::from(metadata.mtime()) * 1_000_000_000
                + i128::from(metadata.mtime_nsec()),
            bytes,
        })
    }

    fn check(&self, wanted: &Wanted) -> (SourceStatus, Option<&'static str>) {
        use SourceStatus::{Different, Newer, Older, Same};
        let is_short = (wanted.lines.last()).is_some_and(|&last| last as usize > self.starts.len());
        let own = || self.md5.get_or_init(|| md5::compute(&self.bytes).0);
        match (wanted.md5, wanted.built_ns) {
            // The GNU assembler stores the sum backwards.
            (Some(md5), _) if md5 == *own() || md5.iter().rev().eq(own()) => (Same, None),
            (Some(_), _) => (Different, Some("differs from the file that was compiled")),
            _ if is_short => (
                Different,
                Some("is shorter than the file that was compiled"),
            ),
            (_, Some(built)) if self.modified_ns <= built.into() => (Older, None),
            (_, Some(_)) => (Newer, Some("is newer than the binary")),
            (_, None) => (Newer, Some("may be newer than the binary")),
        }
    }

    fn line(&self, number: u32) -> Option<String> {
        let start = *self.starts.get(number.checked_sub(1)? as usize)? as usize;
        let end = (self.starts.get(number as usize)).map_or(self.bytes.len(), |&end| end as usize);
        let line = self.bytes[start..end].trim_ascii_end();
        let kept = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]);
        Some(match line.len() > MAX_LINE_BYTES {
            true => format!("{}..", kept.trim_end_matches(char::REPLACEMENT_CHARACTER)),
            false => kept.into(),
        })
    }
}
