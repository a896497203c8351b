// SPDX-License-Identifier: MIT OR GPL-2.0

//! Passes on a sample that perf has taken with PEBS.

use super::stream::{identity_words, Outcome, Stream};
use crate::abi::{self, pebs_record};
use crate::accounts::Filtered;
use crate::decode::{is_kernel_address, Pebs};
use crate::host::Host;

const WORDS: usize = size_of::<pebs_record>() / size_of::<u64>();

/// Takes `record`, which is filled in up to its `tsc`.
pub(super) fn take(
    stream: &mut Stream,
    mut record: pebs_record,
    host: impl Host,
) -> Result<Outcome, Filtered> {
    stream.confine(Pebs::new(&record), host)?;
    if stream.confined && is_kernel_address(record.data_address) {
        record.data_address = 0;
        record.valid &= !u64::from(abi::PEBS_VALID_DATA_ADDRESS);
    }
    stream.filter.first_stage(Pebs::new(&record), &host)?;
    stream.filter.second_stage(Pebs::new(&record))?;

    let [ids, place] = identity_words(host);
    let rest = [
        record.valid,
        record.data_address,
        record.data_source,
        record.latency,
        record.tsx,
        host.tsc(),
        ids,
        place,
    ];
    let values = [record.flags, record.ip].into_iter();
    let values = values.chain(record.registers).chain(rest);
    let mut words = [0; WORDS];
    for (word, value) in words.iter_mut().zip(values) {
        *word = value;
    }
    Ok(stream.store::<WORDS, WORDS>(words, host))
}
