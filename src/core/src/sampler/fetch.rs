// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the fetch engine's registers into a record, reading only those that are valid.

use super::stream::{identity_words, is_user_address, word, Stream};
use crate::abi::ibs_fetch;
use crate::accounts::{Discarded, Filtered};
use crate::cpu::{Cpu, Quirks};
use crate::decode::Fetch;
use crate::host::Host;
use crate::registers::{FetchCtl, Msr};
use crate::ring::Slot;

const WORDS: usize = size_of::<ibs_fetch>() / size_of::<u64>();

#[inline(always)]
fn read_first(ctl: u64, host: impl Host) -> ibs_fetch {
    ibs_fetch {
        fetch_ctl: ctl,
        fetch_lin_ad: host.read(Msr::FetchLinAd),
        ..Default::default()
    }
}

#[inline(always)]
fn write(cpu: &Cpu, first: &ibs_fetch, confined: bool, slot: &Slot<'_, WORDS>, host: impl Host) {
    let has_refill = Fetch::new(cpu, first).tlb_refill_latency().is_some();
    let extended = host.read_if(has_refill, Msr::FetchCtlExtd);
    slot.write(0, [first.fetch_ctl, extended, first.fetch_lin_ad]);
    let has_physical = !confined && FetchCtl::from(first.fetch_ctl).phy_addr_valid();
    let physical = host.read_if(has_physical, Msr::FetchPhysAd);
    slot.write(word!(ibs_fetch, fetch_phys_ad), [physical]);
    slot.write(
        word!(ibs_fetch, cr3),
        [if confined { 0 } else { host.cr3() }],
    );
}

/// Copies the sample whose control word is `ctl` from the registers straight into `slot`.
#[inline(always)]
pub(super) fn copy(cpu: &Cpu, (ctl, tsc): (u64, u64), slot: &Slot<'_, WORDS>, host: impl Host) {
    slot.write(word!(ibs_fetch, tsc), [tsc]);
    slot.write(
        word!(ibs_fetch, tid),
        identity_words(host.global_ids(), host),
    );
    write(cpu, &read_first(ctl, host), false, slot, host);
}

/// Confines, filters and stores that sample, and says whether the engine must now stop.
#[inline(always)]
pub(super) fn take(
    cpu: &Cpu,
    stream: &mut Stream,
    workarounds: Quirks,
    (ctl, tsc): (u64, u64),
    host: impl Host,
) -> Result<bool, Filtered> {
    let first = read_first(ctl, host);
    if first.fetch_lin_ad == 0 && workarounds.erratum_1197() {
        host.accounts().discard(Discarded::Erratum);
        return Ok(false);
    }
    let fetch = Fetch::new(cpu, &first);
    if stream.confined {
        stream.confine(is_user_address(fetch.ip()), host)?;
    }
    stream.filter.first_stage(fetch, &host)?;
    stream.filter.second_stage(fetch)?;
    Ok(stream.store(host, |slot| {
        slot.write(word!(ibs_fetch, tsc), [tsc]);
        slot.write(word!(ibs_fetch, tid), identity_words(host.ids(), host));
        write(cpu, &first, stream.confined, slot, host);
    }))
}
