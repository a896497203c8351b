// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the fetch engine's registers into a record, reading only those that are valid.

use super::stream::{identity_words, Outcome, Stream};
use crate::abi::ibs_fetch;
use crate::accounts::{Discarded, Filtered};
use crate::cpu::{Cpu, Quirks};
use crate::decode::Fetch;
use crate::host::Host;
use crate::registers::{FetchCtl, Msr};

/// Takes the sample whose control word is `ctl`. `SELECTIVE` is [`Stream::selective`].
#[inline(always)]
pub(super) fn take<const SELECTIVE: bool>(
    cpu: &Cpu,
    stream: &mut Stream,
    workarounds: Quirks,
    (ctl, tsc): (u64, u64),
    host: impl Host,
) -> Result<Outcome, Filtered> {
    let confined = SELECTIVE && stream.confined;
    let mut record = ibs_fetch {
        fetch_ctl: ctl,
        fetch_lin_ad: host.read(Msr::FetchLinAd),
        ..Default::default()
    };
    if record.fetch_lin_ad == 0 && workarounds.erratum_1197() {
        host.accounts().discard(Discarded::Erratum);
        return Ok(Outcome::DROPPED);
    }
    if SELECTIVE {
        let fetch = Fetch::new(cpu, &record);
        stream.confine(fetch, host)?;
        stream.filter.first_stage(fetch, &host)?;
        stream.filter.second_stage(fetch)?;
    }

    if !confined && FetchCtl::from(ctl).phy_addr_valid() {
        record.fetch_phys_ad = host.read(Msr::FetchPhysAd);
    }
    if Fetch::new(cpu, &record).tlb_refill_latency().is_some() {
        record.fetch_ctl_extd = host.read(Msr::FetchCtlExtd);
    }
    let [ids, place] = identity_words(host);
    Ok(stream.store::<8, 8>(
        [
            record.fetch_ctl,
            record.fetch_ctl_extd,
            record.fetch_lin_ad,
            record.fetch_phys_ad,
            tsc,
            if confined { 0 } else { host.cr3() },
            ids,
            place,
        ],
        host,
    ))
}
