// SPDX-License-Identifier: MIT OR GPL-2.0

//! Passes on a sample that perf has taken with PEBS.

use super::stream::{identity_words, is_user_address, word, Stream};
use crate::abi::pebs_record;
use crate::accounts::Filtered;
use crate::decode::{is_kernel_address, Pebs};
use crate::host::Host;

const WORDS: usize = size_of::<pebs_record>() / size_of::<u64>();

/// Takes `record`, which is filled in up to its `tsc`, and says whether sampling must now stop.
pub(super) fn take(
    stream: &mut Stream,
    record: &pebs_record,
    host: impl Host,
) -> Result<bool, Filtered> {
    let sample = Pebs::new(record);
    if stream.confined {
        // The registers are those after the instruction, which may have entered the kernel.
        let [_, _, _, _, _, _, _, stack, ..] = record.registers;
        let names_kernel = is_kernel_address(stack) || is_kernel_address(record.data_address);
        stream.confine(is_user_address(sample.ip()) && !names_kernel, host)?;
    }
    stream.filter.first_stage(sample, &host)?;
    stream.filter.second_stage(sample)?;
    Ok(stream.store::<WORDS>(host, |slot| {
        slot.write(0, [record.flags, record.ip]);
        slot.write(word!(pebs_record, registers), record.registers);
        slot.write(
            word!(pebs_record, valid),
            [record.valid, record.data_address],
        );
        let rest = [record.data_source, record.latency, record.tsx, host.tsc()];
        slot.write(word!(pebs_record, data_source), rest);
        slot.write(word!(pebs_record, tid), identity_words(host.ids(), host));
    }))
}
