// SPDX-License-Identifier: MIT OR GPL-2.0

//! The raw data of an IBS sample: a word of capabilities, and then the registers in the order in
//! which Linux's `perf_ibs_handle_irq()` reads them.

use super::cursor::{Cursor, Malformed};
use crate::Engine;
use ibs_core::abi::{ibs_fetch, ibs_op};
use ibs_core::registers::{Capabilities, FetchCtl, OpCtl};

/// The registers of an op sample.
pub(crate) fn op(raw: &[u8]) -> Result<ibs_op, Malformed> {
    let mut raw = Cursor(raw);
    let has = Capabilities::from_bits(raw.u32()?);
    Ok(ibs_op {
        op_ctl: raw.u64()?,
        op_rip: raw.u64()?,
        op_data: raw.u64()?,
        op_data2: raw.u64()?,
        op_data3: raw.u64()?,
        dc_lin_ad: raw.u64()?,
        dc_phys_ad: raw.u64()?,
        // An old kernel passes the capabilities on, but does not read these two.
        br_target: raw.u64_if(has.branch_target()).unwrap_or(0),
        op_data4: raw.u64_if(has.op_data4()).unwrap_or(0),
        ..Default::default()
    })
}

/// The registers of a fetch sample.
pub(crate) fn fetch(raw: &[u8]) -> Result<ibs_fetch, Malformed> {
    let mut raw = Cursor(raw);
    let has = Capabilities::from_bits(raw.u32()?);
    Ok(ibs_fetch {
        fetch_ctl: raw.u64()?,
        fetch_lin_ad: raw.u64()?,
        fetch_phys_ad: raw.u64()?,
        fetch_ctl_extd: raw.u64_if(has.fetch_ctl_extd()).unwrap_or(0),
        ..Default::default()
    })
}

/// The engine and the capabilities, if `raw` has a control word with its valid bit set, and enough
/// registers after it.
pub(crate) fn recognise(raw: &[u8]) -> Option<(Engine, u32)> {
    let engine = if op(raw).is_ok_and(|op| OpCtl::from(op.op_ctl).val()) {
        Engine::Op
    } else if fetch(raw).is_ok_and(|fetch| FetchCtl::from(fetch.fetch_ctl).val()) {
        Engine::Fetch
    } else {
        return None;
    };
    Some((engine, Cursor(raw).u32().ok()?))
}
