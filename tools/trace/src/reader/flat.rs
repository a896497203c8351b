// SPDX-License-Identifier: MIT OR GPL-2.0

//! Records with no framing, as in an `ibs_monitor` file or a PEBS dump.

use super::input::Input;
use super::outcome::{Next, Warnings};
use crate::{pebs, Engine, Error, PebsDump, Warning};

/// How much of a file is examined to tell whether a record size fits it.
pub(super) const PROBE_BYTES: usize = 64 << 10;
const BATCH_RECORDS: usize = 1024;

/// Whether `bytes` look like records of `size`, allowing for a few damaged ones.
///
/// With a wrong size, at most every other record starts in the right place.
pub(super) fn fits(bytes: &[u8], size: usize, is_plausible: impl Fn(&[u8]) -> bool) -> bool {
    let records = bytes.chunks_exact(size);
    let all = records.len();
    records.filter(|record| is_plausible(record)).count() * 4 >= all * 3
}

/// The rest of the file: records of one engine and size.
pub(super) struct Flat {
    pub(super) engine: Engine,
    pub(super) size: usize,
    pub(super) dump: Option<PebsDump>,
    /// Whether a record is to be read. The others are blank or damaged.
    pub(super) is_sample: fn(Engine, &[u8]) -> bool,
    /// Where in some bytes a file starts that has been appended to this one.
    pub(super) next_file: fn(&[u8]) -> Option<usize>,
}

impl Flat {
    pub(super) fn pebs(
        input: &mut Input,
        dump: PebsDump,
        warnings: &mut Warnings,
    ) -> Result<Self, Error> {
        let size = dump.record_size();
        let is_plausible = |record: &[u8]| pebs::raw::is_plausible(record) || is_blank(record);
        if !fits(input.peek(PROBE_BYTES)?, size, is_plausible) {
            warnings.add(Warning::Implausible(size));
        }
        Ok(Self {
            engine: Engine::Pebs,
            size,
            dump: Some(dump),
            // A dump of a whole buffer has slots that the CPU never filled.
            is_sample: |_, record| !is_blank(record),
            next_file: |_| None,
        })
    }

    pub(super) fn next(
        &self,
        input: &mut Input,
        warnings: &mut Warnings,
    ) -> Result<Option<Next>, Error> {
        let (engine, size, dump) = (self.engine, self.size, self.dump);
        let is_unused = |record: &[u8]| record.len() == size && !(self.is_sample)(engine, record);
        while is_unused(input.peek(size)?) {
            // The first file may end inside a record.
            let next_file = (self.next_file)(input.peek(2 * size)?);
            if let Some(rest) = next_file.filter(|&rest| rest < size) {
                input.take(rest);
                if rest > 0 {
                    warnings.add(Warning::Truncated(input.offset()));
                }
                return Ok(Some(Next::Joined));
            }
            let offset = input.offset();
            match is_blank(input.take(size)) {
                true => warnings.add(Warning::BlankRecords(1)),
                false => warnings.damaged(offset, size),
            }
        }

        let bytes = input.peek(BATCH_RECORDS * size)?;
        let mut length = 0;
        for record in bytes
            .chunks_exact(size)
            .take_while(|record| !is_unused(record))
        {
            length += size;
            if let Some(warning) = dump.and_then(|dump| dump.ambiguity(record)) {
                warnings.add(warning);
            }
        }
        if length > 0 {
            return Ok(Some(Next::Records {
                engine,
                size,
                length,
            }));
        }
        let rest = bytes.len();
        if rest > 0 {
            input.take(rest);
            warnings.add(Warning::Truncated(input.offset()));
        }
        Ok(None)
    }
}

fn is_blank(record: &[u8]) -> bool {
    record.iter().all(|&byte| byte == 0)
}
