// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes a trace of made-up Zen 4 op samples to standard output, for the benchmarks.
//!
//! Usage: `synthetic RECORDS`. However many there are, they share 16,384 data addresses.

use fastrand::Rng;
use ibs_core::abi::ibs_op;
use ibs_core::registers::{OpCtl, OpData, OpData2, OpData3};
use ibs_trace::{End, Engine, Header, Mapping, Name, Stream, Writer};
use std::error::Error;

const PERIOD: u32 = 65536;
const PID: i32 = 4000;
const THREADS: u64 = 16;
const ADDRESSES: u64 = 16384;
const CODE: u64 = 0x55d0_0000_0000;
const DATA: u64 = 0x7f00_0000_0000;

/// 40% of ops access memory, a quarter of those miss, and 10% are branches.
fn op(rng: &mut Rng, index: u64) -> ibs_op {
    let (place, kind) = (rng.u64(..ADDRESSES), rng.u8(..10));
    let (accesses, misses, branches) = (kind < 4, kind == 0, kind == 9);
    let data = OpData::new()
        .with_comp_to_ret_ctr(rng.u16(..100))
        .with_tag_to_ret_ctr(rng.u16(100..1000))
        .with_brn_ret(branches)
        .with_brn_taken(branches && rng.bool())
        .with_brn_misp(branches && rng.bool());
    let data3 = OpData3::new()
        .with_ld_op(kind < 3)
        .with_st_op(kind == 3)
        .with_mem_width(4)
        .with_lin_addr_valid(true)
        .with_phy_addr_valid(true)
        .with_dc_miss(misses)
        .with_l2_miss(misses)
        .with_dc_miss_lat(rng.u16(50..900));
    ibs_op {
        op_ctl: OpCtl::new()
            .with_period(PERIOD)
            .with_en(true)
            .with_val(true)
            .into(),
        op_rip: CODE + place % 4096 * 4,
        op_data: data.into(),
        op_data2: OpData2::new().with_data_src_lo(rng.u8(1..4)).into(),
        op_data3: if accesses { data3.into() } else { 0 },
        dc_lin_ad: DATA + place * 64,
        dc_phys_ad: (1 << 32) + place * 64,
        br_target: CODE,
        tsc: (1 << 40) + index * 20_000 + rng.u64(..20_000),
        tid: PID + (place % THREADS) as i32,
        pid: PID,
        cpu: (place % THREADS) as i32,
        ..Default::default()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let records: u64 = std::env::args()
        .nth(1)
        .ok_or("usage: synthetic RECORDS")?
        .parse()?;

    let (mut header, mut stream) = (Header::default(), Stream::default());
    let (cpu, clock) = (&mut header.processor, &mut header.clock);
    (cpu.family, cpu.model, cpu.capabilities) = (0x19, 0x11, 0xbff);
    (clock.tsc_khz, clock.tsc, clock.unix_ns) = (3_000_000, 1 << 40, 1 << 60);
    (stream.engine, stream.period) = (Engine::Op, PERIOD.into());
    header.streams.push(stream);
    let mut writer = Writer::new(std::io::stdout().lock(), &header)?;

    for start in [CODE, DATA] {
        let mut mapping = Mapping::default();
        (mapping.pid, mapping.start, mapping.end) = (PID, start, start + ADDRESSES * 64);
        writer.write_event(mapping)?;
    }
    for tid in (PID..).take(THREADS as usize) {
        let mut name = Name::default();
        (name.pid, name.tid, name.name) = (PID, tid, format!("worker-{tid}"));
        writer.write_event(name)?;
    }
    let mut rng = Rng::with_seed(1);
    for first in (0..records).step_by(4096) {
        let batch: Vec<_> = (first..records.min(first + 4096))
            .map(|n| op(&mut rng, n))
            .collect();
        writer.write_records(&batch)?;
    }
    writer.write_event(End::default())?;
    Ok(writer.flush()?)
}
