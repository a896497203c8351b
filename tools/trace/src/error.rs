// SPDX-License-Identifier: MIT OR GPL-2.0

//! What can be wrong with a file.

use crate::PebsCpu;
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
    /// It is a file of another kind, which the text names.
    #[error("not an ibs trace or an ibs_monitor file: {0}")]
    Foreign(&'static str),
    /// It has no signature, and the options do not say that it is a raw PEBS dump.
    #[error("not an ibs trace or an ibs_monitor file")]
    Unknown,
    /// A later release wrote it, in the version given.
    #[error("the file has format version {0}, which is newer than this program: upgrade ibs")]
    Newer(u32),
    /// Its header is cut short or makes no sense.
    #[error("bad header: {0}")]
    Header(String),
    /// The size of its op records cannot be told, or is not the one asked for.
    #[error("{0}")]
    RecordSize(String),
    /// It is a `perf.data` that cannot be used, for the reason given.
    #[error("unusable perf.data: {0}")]
    PerfData(String),
    /// Another file has been appended to it at this offset, and the text says why the two cannot be
    /// read as one.
    #[error("another file starts at byte {0}, and {1}: read them one at a time")]
    Joined(u64, &'static str),
    /// It has more of something than this limit.
    #[error("it has more than {1} {0}")]
    PastLimit(&'static str, usize),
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
    /// A text or a list was cut at this limit.
    #[error("it has more than {1} {0}, and the rest are left out")]
    PastLimit(&'static str, usize),
    /// It has the toolkit's header and the fork's records.
    #[error("the content shows the ParCoreLab fork's 120-byte records; reading it so")]
    ForkRecords,
    /// Its records do not look right at the size that the options gave.
    #[error("the content does not look like records of {0} bytes")]
    Implausible(usize),
    /// So many records of an `ibs_monitor` file or a raw PEBS dump are all zeros.
    #[error("skipped {0} records that are all zeros")]
    BlankRecords(u64),
    /// A raw PEBS dump has data-source words whose meaning depends on the event.
    #[error("some data sources are left out, since the event is not known")]
    UnknownPebsEvent,
    /// It has some whose meaning depends on the CPU, and this one was assumed.
    #[error("data sources are read as on {}, but the CPU is not known", .0.name())]
    AssumedPebsCpu(PebsCpu),
    /// A `perf.data` has lost the sections that perf writes last.
    #[error("perf's notes at the end are missing, so the CPU's model, the events' names and the build ids may be unknown")]
    NoPerfFeatures,
    /// A `perf.data` has samples of unlike events, which the text lists.
    #[error("the samples of several events are taken together: {0}")]
    SeveralEvents(String),
    /// A `perf.data` has a hardware trace, as of Intel PT or Arm SPE.
    #[error("its AUX area trace is not decoded; perf inject --itrace turns that into samples")]
    AuxTrace,
}
