// SPDX-License-Identifier: MIT OR GPL-2.0

//! The few fields of a record that the recorder needs, to find mappings and kernel symbols.
//!
//! Decoding a whole `Sample` would cost several times as much, for every sample recorded.

use ibs_client::{Cpu, Engine, Record, Records};
use ibs_core::abi::{ibs_fetch, ibs_op, pebs_record};
use ibs_core::decode::{Fetch, Op, Pebs};
use ibs_trace::RawRecord;

/// Whose sample it is, and the addresses in it that are valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub tsc: u64,
    pub pid: i32,
    pub tid: i32,
    pub ip: Option<u64>,
    pub data: Option<u64>,
    pub branch_target: Option<u64>,
}

/// Calls `visit` for each of `records`.
pub fn for_each(cpu: &Cpu, records: &Records, visit: impl FnMut(&Addresses)) {
    match records.engine() {
        Engine::Op => visit_all::<ibs_op>(cpu, records.as_bytes(), visit),
        Engine::Fetch => visit_all::<ibs_fetch>(cpu, records.as_bytes(), visit),
        _ => visit_all::<pebs_record>(cpu, records.as_bytes(), visit),
    }
}

/// With the record's type known at compile time, only the fields that are used get loaded.
fn visit_all<R: RawRecord>(cpu: &Cpu, bytes: &[u8], mut visit: impl FnMut(&Addresses)) {
    for bytes in bytes.chunks_exact(size_of::<R>()) {
        let ((tsc, pid, tid), ip, data, branch_target) = match &Record::from_bytes(R::ENGINE, bytes)
        {
            Record::Op(raw) => {
                let op = Op::new(cpu, raw);
                let target = op.branch().and_then(|branch| branch.target);
                (
                    (raw.tsc, raw.pid, raw.tid),
                    op.ip(),
                    op.data_address(),
                    target,
                )
            }
            Record::Fetch(raw) => (
                (raw.tsc, raw.pid, raw.tid),
                Fetch::new(cpu, raw).ip(),
                None,
                None,
            ),
            Record::Pebs(raw) => {
                let pebs = Pebs::new(raw);
                (
                    (raw.tsc, raw.pid, raw.tid),
                    pebs.ip(),
                    pebs.data_address(),
                    None,
                )
            }
            _ => continue,
        };
        visit(&Addresses {
            tsc,
            pid,
            tid,
            ip,
            data,
            branch_target,
        });
    }
}

#[cfg(test)]
mod tests {
    use ibs_client::Sample;

    use super::*;

    fn agrees_with_a_full_decode<R: RawRecord>() {
        let zen4 = Cpu::new(0x19, 0x11, 0xbff);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 1000 * size_of::<R>()];
        rng.fill(&mut bytes);

        let mut found = Vec::new();
        visit_all::<R>(&zen4, &bytes, |addresses| found.push(*addresses));
        assert_eq!(found.len(), 1000);
        for (found, bytes) in found.iter().zip(bytes.chunks(size_of::<R>())) {
            let sample = Sample::new(&zen4, &Record::from_bytes(R::ENGINE, bytes));
            let valid = |id: i32| (id >= 0).then_some(id);
            assert_eq!(
                (Some(found.tsc), valid(found.pid), valid(found.tid)),
                (sample.tsc, sample.pid, sample.tid)
            );
            assert_eq!((found.ip, found.data), (sample.ip, sample.data_address));
            assert_eq!(
                found.branch_target,
                sample.branch.and_then(|branch| branch.target)
            );
        }
    }

    #[test]
    fn every_engine_agrees_with_a_full_decode() {
        agrees_with_a_full_decode::<ibs_op>();
        agrees_with_a_full_decode::<ibs_fetch>();
        agrees_with_a_full_decode::<pebs_record>();
    }
}
