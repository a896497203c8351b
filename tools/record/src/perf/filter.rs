// SPDX-License-Identifier: MIT OR GPL-2.0

//! Sends perf's samples through the driver's own code for filters and records.
//!
//! That code reads registers and writes to a ring. Here the registers are those that perf has read,
//! and the ring has room for one record. So the two back ends cannot differ in what they keep.

use std::cell::Cell;

use ibs_client::{abi, Cpu, Record};
use ibs_core::amd::msrs::Msrs;
use ibs_core::amd::sample::{FetchSample, OpSample};
use ibs_core::registers::Msr;
use ibs_core::ring::{pair, Atomics, Reserved};
use ibs_core::stats::SubscriberStats;
use ibs_core::subscriber::Flow;
use ibs_core::writer::{write_fetch, write_op, write_pebs};
use ibs_core::writer::{Counts, Filter, Interrupted, Registered, Steps, TaskSnapshot};
use ibs_core::writer::{TaskTests, Touched};
use ibs_trace::PerfRecord;

/// A word of a record, as a trace stores it.
type Word = [u8; 8];
/// Room for the longest record.
pub type Room = [Word; size_of::<abi::pebs_record>() / 8];

/// The filters of one engine on one CPU.
pub struct SampleFilter {
    cpu: Cpu,
    filter: Filter,
    is_confined: bool,
    counts: Counts,
    pub stats: SubscriberStats,
}

impl SampleFilter {
    pub fn new(cpu: Cpu, config: &abi::ibs_config, is_confined: bool, has_target: bool) -> Self {
        Self {
            cpu,
            filter: Filter::new(config, has_target),
            is_confined,
            counts: Counts::default(),
            stats: SubscriberStats::default(),
        }
    }

    /// Counts a sample. If it passes, this gives the record that the driver would have stored.
    #[inline]
    pub fn apply<'a>(
        &self,
        record: &Record,
        task: &PerfRecord,
        is_target: bool,
        room: &'a mut Room,
    ) -> Option<&'a [u8]> {
        let size = record.engine().record_size();
        let steps = Replay {
            owner: self,
            words: Cell::from_mut(&mut room[..]).as_slice_of_cells(),
            task: Task(task),
            is_target,
        };
        let (cpu, registers) = (&self.cpu, Registers(record));
        let _: Flow = match record {
            Record::Op(op) => write_op(steps, OpSample::new(cpu, registers, op.tsc))?,
            Record::Fetch(fetch) => {
                write_fetch(steps, FetchSample::new(cpu, registers, fetch.tsc))?
            }
            Record::Pebs(pebs) => write_pebs(steps, pebs)?,
            _ => {
                // To a filter, this is a PEBS record that has nothing but its instruction.
                let bare = abi::pebs_record {
                    ip: task.ip,
                    valid: abi::PEBS_VALID_IP.into(),
                    ..Default::default()
                };
                let flow = write_pebs(steps, &bare)?;
                let mut bytes = Vec::with_capacity(size);
                record.append_to(&mut bytes);
                room.as_flattened_mut()[..size].copy_from_slice(&bytes);
                flow
            }
        };
        Some(&room.as_flattened()[..size])
    }
}

/// The registers of an IBS sample, valid or not.
#[derive(Clone, Copy)]
struct Registers<'a>(&'a Record);

impl Msrs for Registers<'_> {
    #[inline]
    fn read(self, msr: Msr) -> u64 {
        match (self.0, msr) {
            (Record::Op(op), Msr::OpCtl) => op.op_ctl,
            (Record::Op(op), Msr::OpRip) => op.op_rip,
            (Record::Op(op), Msr::OpData) => op.op_data,
            (Record::Op(op), Msr::OpData2) => op.op_data2,
            (Record::Op(op), Msr::OpData3) => op.op_data3,
            (Record::Op(op), Msr::OpData4) => op.op_data4,
            (Record::Op(op), Msr::DcLinAd) => op.dc_lin_ad,
            (Record::Op(op), Msr::DcPhysAd) => op.dc_phys_ad,
            (Record::Op(op), Msr::BrTarget) => op.br_target,
            (Record::Fetch(fetch), Msr::FetchCtl) => fetch.fetch_ctl,
            (Record::Fetch(fetch), Msr::FetchLinAd) => fetch.fetch_lin_ad,
            (Record::Fetch(fetch), Msr::FetchPhysAd) => fetch.fetch_phys_ad,
            (Record::Fetch(fetch), Msr::FetchCtlExtd) => fetch.fetch_ctl_extd,
            _ => 0,
        }
    }

    /// Making a record writes no register.
    fn write(self, _: Msr, _: u64) {}
}

/// The task that perf's interrupt found.
#[derive(Clone, Copy)]
struct Task<'a>(&'a PerfRecord);

impl Interrupted for Task<'_> {
    fn global_ids(self) -> u64 {
        pair(self.0.tid as u32, self.0.pid as u32)
    }

    fn cpu(self) -> u32 {
        self.0.cpu as u32
    }

    /// perf does not say.
    fn cr3(self) -> u64 {
        0
    }

    fn in_kernel(self) -> bool {
        self.0.kern_mode == 1
    }

    fn in_vcpu(self) -> bool {
        self.0.kern_mode == abi::IBS_MODE_GUEST as i32
    }

    fn in_interrupt(self) -> bool {
        false
    }

    fn is_idle(self) -> bool {
        self.0.pid == 0
    }

    fn snapshot(self) -> Option<TaskSnapshot> {
        None
    }
}

struct Replay<'a> {
    owner: &'a SampleFilter,
    words: &'a [Cell<Word>],
    task: Task<'a>,
    is_target: bool,
}

impl TaskTests for Replay<'_> {
    fn is_target(&self) -> bool {
        self.is_target
    }

    fn is_idle(&self) -> bool {
        self.task.is_idle()
    }

    fn registered(&self) -> Registered {
        Registered::Nobody
    }
}

impl<'r> Steps for Replay<'r> {
    type Context = Task<'r>;
    type Slot<'a, const N: usize>
        = Slot<'a>
    where
        Self: 'a;

    const ALL_STEPS: bool = true;

    fn context(&self) -> Task<'r> {
        self.task
    }

    fn filter(&self) -> &Filter {
        &self.owner.filter
    }

    fn stats(&self) -> &SubscriberStats {
        &self.owner.stats
    }

    fn counts(&self) -> &Counts {
        &self.owner.counts
    }

    fn is_confined(&self) -> bool {
        self.owner.is_confined
    }

    /// perf has already decided that.
    fn may_see(&mut self) -> bool {
        true
    }

    fn ids(&self) -> u64 {
        self.task.global_ids()
    }

    fn reserve<const N: usize>(&self, _: u32) -> Option<Slot<'_>> {
        Some(Slot(&self.words[..N]))
    }

    fn publish<'s, const N: usize>(&'s self, _: Slot<'s>, _: Touched) -> Flow {
        self.owner.stats.stored.add(1);
        Flow::Continue
    }

    fn lose(&self) -> Flow {
        self.owner.stats.lost.add(1);
        Flow::Continue
    }
}

struct Slot<'a>(&'a [Cell<Word>]);

impl Reserved for Slot<'_> {
    type Atomics = OneThread;

    #[inline]
    fn words(&self) -> &[Cell<Word>] {
        self.0
    }

    fn is_full_size(&self) -> bool {
        true
    }
}

/// Access to memory that no other thread sees.
struct OneThread;

impl Atomics for OneThread {
    type Index = Cell<u32>;
    type Word = Cell<Word>;

    fn read_once(index: &Cell<u32>) -> u32 {
        index.get()
    }

    fn load_acquire(index: &Cell<u32>) -> u32 {
        index.get()
    }

    fn store_release(index: &Cell<u32>, value: u32) {
        index.set(value);
    }

    fn read_word(word: &Cell<Word>) -> u64 {
        u64::from_le_bytes(word.get())
    }

    #[inline]
    fn write_once(word: &Cell<Word>, value: u64) {
        word.set(value.to_le_bytes());
    }

    fn smp_mb() {}
}
