// SPDX-License-Identifier: MIT OR GPL-2.0

//! What can be wrong with a file.

use std::io;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It is in none of the known formats. The text says what it seems to be.
    #[error("not an ibs trace or an ibs_monitor file: {0}")]
    Foreign(&'static str),
    /// A later release wrote it, in the version given.
    #[error("the trace has format version {0}, which is newer than this program: upgrade ibs")]
    Newer(u32),
    /// Its header is cut short or makes no sense.
    #[error("bad header: {0}")]
    Header(String),
    /// The size of its op records cannot be told, or is not the one asked for.
    #[error("{0}")]
    RecordSize(String),
    /// The options do not suit it.
    #[error("{0}")]
    Options(String),
}

/// Something that a user should know about a file that could be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// It ends inside a chunk or record.
    #[error("the file is truncated at byte {0}; its whole records were read")]
    Truncated(u64),
    /// It ends between chunks, but without [`crate::End`].
    #[error("the trace is truncated or still being written: it has no end mark")]
    Unfinished,
    /// Parts of it were passed over.
    #[error("skipped {bytes} damaged bytes, the first at byte {offset}")]
    Damaged {
        /// Where the first damaged part starts.
        offset: u64,
        /// The size of all of them.
        bytes: u64,
    },
    /// So many chunks are of types that a later release added.
    #[error("skipped {0} chunks that a newer ibs wrote")]
    UnknownChunks(u64),
    /// It has the toolkit's header and the fork's records.
    #[error("the content shows the ParCoreLab fork's 120-byte records; reading it so")]
    ForkRecords,
    /// Its records do not look right at the size that the options gave.
    #[error("the content does not look like records of {0} bytes")]
    Implausible(usize),
    /// A raw PEBS dump has data sources, but the options do not say how to read them.
    #[error("data sources and latencies are left out: they need the event and the CPU's name")]
    UnknownDataSources,
}
