// SPDX-License-Identifier: MIT OR GPL-2.0

//! Tells a file's format from its first bytes.

use super::toolkit::{FETCH_TITLE, OP_TITLE};
use crate::{chunk, perf, Engine, Error};

/// How many bytes [`identify`] wants.
pub(super) const START_BYTES: usize = 32;

/// Files that are easily taken for a trace.
const LOOKALIKES: &[(&[u8], &str)] = &[
    (b"\x7fELF", "it is a program or library"),
    (b"\x1f\x8b\x08", "it is compressed with gzip"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd"),
    (b"\xfd7zXZ", "it is compressed with xz"),
    (b"PK\x03\x04", "it is a zip archive"),
    (b"PAR1", "it is a Parquet file"),
    (b"TSC,CPU_Number", "it is the CSV made from one"),
    (b"engine,tsc", "it is the CSV made from one"),
    (b"\xef\xbb\xbf", SAVED_AS_TEXT),
    (b"\xff\xfeI\0", SAVED_AS_TEXT),
    (b"\xfe\xff\0I", SAVED_AS_TEXT),
];
const SAVED_AS_TEXT: &str = "it starts with a byte-order mark, so it was saved as text";

/// A format that names itself.
#[derive(Clone, Copy)]
pub(super) enum Signature {
    Trace,
    Toolkit(Engine),
    Perf,
}

/// `None` if the file has no signature, which leaves a raw PEBS dump.
pub(super) fn identify(start: &[u8]) -> Result<Option<Signature>, Error> {
    // A file that ends inside its signature is a truncated one, not a foreign one.
    let has = |signature: &[u8]| start.starts_with(signature) || signature.starts_with(start);
    if start.is_empty() {
        Err(Error::Empty)
    } else if has(&chunk::MAGIC) {
        Ok(Some(Signature::Trace))
    } else if has(OP_TITLE) {
        Ok(Some(Signature::Toolkit(Engine::Op)))
    } else if has(FETCH_TITLE) {
        Ok(Some(Signature::Toolkit(Engine::Fetch)))
    } else if has(&perf::file::MAGIC) {
        Ok(Some(Signature::Perf))
    } else if start.starts_with(b"2ELIFREP") {
        let why = "it is from a big-endian machine, and only little-endian files can be read";
        Err(Error::PerfData(why.into()))
    } else if start.starts_with(b"PERFFILE") {
        Err(Error::PerfData(
            "it has the format of Linux 3.3 and earlier".into(),
        ))
    } else {
        match LOOKALIKES
            .iter()
            .find(|(magic, _)| start.starts_with(magic))
        {
            Some((_, what)) => Err(Error::Foreign(what)),
            None => Ok(None),
        }
    }
}
