// SPDX-License-Identifier: MIT OR GPL-2.0

//! The toolkit's line for a fetch sample.

use ibs_core::abi::ibs_fetch;
use ibs_core::decode::Fetch;
use ibs_core::registers::{FetchCtl, FetchCtlExtd};

use super::cells::Meaning::{Known, Reserved};
use super::cells::{Address, Cells};
use super::layout::Layout;

#[inline(always)]
pub(super) fn line(layout: &Layout, record: &ibs_fetch, cells: &mut impl Cells) {
    let (cpu, quirks) = (&layout.cpu, layout.cpu.quirks);
    let (control, decoded) = (FetchCtl::from(record.fetch_ctl), Fetch::new(cpu, record));
    let translated = control.phy_addr_valid();
    let physical = layout.physical_address(translated, record.fetch_phys_ad);
    let page_size = match decoded.page_size().map(|bytes| bytes >> 10) {
        Some(4) => Known("4 KB"),
        Some(16) => Known("16 KB"),
        Some(2048) => Known("2 MB"),
        Some(_) => Known("1 GB"),
        None if cpu.family == 0x17 => Known("16 KB"),
        None => Reserved(control.l1_tlb_pg_sz()),
    };
    let refill = FetchCtlExtd::from(record.fetch_ctl_extd).itlb_refill_lat();

    cells.origin(
        record.tsc,
        [record.cpu, record.tid, record.pid, record.kern_mode],
    );
    cells.cell("IbsPhyAddrValid", translated);
    cells.cell("IbsFetchLinAd", decoded.ip().map(Address));
    cells.cell("IbsFetchPhysAd", physical.map(Address));
    cells.cell("IbsFetchMaxCnt[19:0]", control.period());
    cells.cell("IbsFetchLat", control.lat());
    cells.cell("IbsFetchComp", control.comp());
    cells.cell(
        "IbsIcMiss",
        (!quirks.erratum_1238()).then_some(control.ic_miss()),
    );
    cells.cell("IbsL1TlbPgSz", translated.then_some(page_size));
    cells.cell("IbsL1TlbMiss", control.l1_tlb_miss());
    cells.cell("IbsL2TlbMiss", control.l2_tlb_miss());
    cells.cell_if(
        !quirks.no_fetch_l2_miss(),
        "IbsFetchL2Miss",
        control.l2_miss(),
    );
    if cpu.capabilities.fetch_ctl_extd() {
        cells.cell("IbsItlbRefillLat", control.comp().then_some(refill));
    }
}
