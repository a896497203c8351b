// SPDX-License-Identifier: MIT OR GPL-2.0

//! The columns of `csv` and `parquet`. A later release may add some, but changes none.

use ibs_core::abi;
use ibs_trace::{Batch, Clock, Engine, Header, Record, Sample, Source, Tlb};

use crate::names::Names;

/// How the 64 bits of a cell are meant.
#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    /// An unsigned number of up to 32 bits.
    Small,
    /// An unsigned number.
    Large,
    /// An address or a register.
    Word,
    /// Signed nanoseconds.
    Duration,
    /// Signed nanoseconds since 1970 UTC.
    Time,
    /// An index into these words.
    Label(&'static [&'static str]),
    /// An index into [`Names`].
    Name,
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    /// `None` is an empty cell.
    pub get: fn(&Row) -> Option<u64>,
}

/// What one row is made from.
pub struct Row {
    sample: Sample,
    record: Record,
    clock: Clock,
    name: Option<usize>,
}

impl Row {
    fn pebs_registers(&self) -> Option<&abi::pebs_record> {
        match &self.record {
            Record::Pebs(raw) if raw.valid & u64::from(abi::PEBS_VALID_REGISTERS) != 0 => Some(raw),
            _ => None,
        }
    }
}

/// The columns for one trace, and the clock that its rows need.
pub struct Table {
    pub columns: Vec<&'static Column>,
    clock: Clock,
}

impl Table {
    pub fn new(header: &Header) -> Self {
        let registers = header.stream(Engine::Pebs).map_or(&[][..], |_| REGISTERS);
        Self {
            columns: COMMON.iter().chain(registers).collect(),
            clock: header.clock,
        }
    }

    pub fn rows<'a>(&self, batch: &Batch<'a>, names: &'a Names) -> impl Iterator<Item = Row> + 'a {
        let clock = self.clock;
        batch
            .samples()
            .zip(batch.records())
            .map(move |(sample, record)| Row {
                name: sample
                    .tid
                    .and_then(|tid| names.find(tid, sample.tsc.unwrap_or(0))),
                sample,
                record,
                clock,
            })
    }
}

const ENGINES: Kind = Kind::Label(&[
    Engine::Op.name(),
    Engine::Fetch.name(),
    Engine::Pebs.name(),
    Engine::Perf.name(),
]);
const TLBS: Kind = Kind::Label(&["l1_hit", "l2_hit", "miss"]);
/// In the order of the `IBS_SOURCE_*` bits.
const SOURCES: Kind = Kind::Label(&[
    "l1",
    "l2",
    "l3",
    "peer_cache",
    "remote_cache",
    "local_dram",
    "remote_dram",
    "persistent",
    "cxl",
    "io",
    "other",
]);

fn source_index(source: Source) -> u32 {
    (source as u32).trailing_zeros()
}

fn tlb_index(tlb: Tlb) -> u8 {
    match tlb {
        Tlb::L1Hit => 0,
        Tlb::L2Hit => 1,
        Tlb::Miss => 2,
    }
}

/// Each line is a name, a kind, and the value, in which `?` gives an empty cell.
macro_rules! columns {
    (|$row:ident| $($name:ident: $kind:expr => $value:expr;)*) => {
        &[$(Column { name: stringify!($name), kind: $kind, get: |$row| Some($value as u64) }),*]
    };
}

static COMMON: &[Column] = columns! { |row|
    engine: ENGINES => row.sample.engine;
    tsc: Kind::Large => row.sample.tsc?;
    elapsed_ns: Kind::Duration => row.clock.elapsed_ns(row.sample.tsc?)?;
    time: Kind::Time => row.clock.to_unix_ns(row.sample.tsc?)?;
    cpu: Kind::Small => row.sample.cpu?;
    pid: Kind::Small => row.sample.pid?;
    tid: Kind::Small => row.sample.tid?;
    comm: Kind::Name => row.name?;
    kernel: Kind::Flag => row.sample.kernel;
    period: Kind::Small => row.sample.period?;
    ip: Kind::Word => row.sample.ip?;
    exact_ip: Kind::Flag => row.sample.exact_ip?;
    load: Kind::Flag => row.sample.load?;
    store: Kind::Flag => row.sample.store?;
    locked: Kind::Flag => row.sample.locked?;
    prefetch: Kind::Flag => row.sample.prefetch?;
    streaming_store: Kind::Flag => row.sample.streaming_store?;
    misaligned: Kind::Flag => row.sample.misaligned?;
    width: Kind::Small => row.sample.width?;
    data_address: Kind::Word => row.sample.data_address?;
    physical_address: Kind::Word => row.sample.physical_address?;
    source: SOURCES => source_index(row.sample.source?);
    hit_modified: Kind::Flag => row.sample.hit_modified?;
    remote_socket: Kind::Flag => row.sample.remote_socket?;
    latency: Kind::Large => row.sample.latency?;
    cache_miss: Kind::Flag => row.sample.cache_miss?;
    l2_miss: Kind::Flag => row.sample.l2_miss?;
    l3_miss: Kind::Flag => row.sample.l3_miss?;
    op_cache_miss: Kind::Flag => row.sample.op_cache_miss?;
    joined_miss: Kind::Flag => row.sample.joined_miss?;
    open_requests: Kind::Small => row.sample.open_requests?;
    tlb: TLBS => tlb_index(row.sample.tlb?);
    tlb_refill_latency: Kind::Small => row.sample.tlb_refill_latency?;
    page_size: Kind::Small => row.sample.page_size?;
    branch: Kind::Flag => matches!(row.record, Record::Op(_)).then_some(row.sample.branch.is_some())?;
    branch_taken: Kind::Flag => row.sample.branch?.taken;
    branch_mispredicted: Kind::Flag => row.sample.branch?.mispredicted;
    branch_return: Kind::Flag => row.sample.branch?.is_return;
    branch_target: Kind::Word => row.sample.branch?.target?;
    tag_to_retire: Kind::Small => row.sample.tag_to_retire?;
    completion_to_retire: Kind::Small => row.sample.completion_to_retire?;
    fetch_completed: Kind::Flag => row.sample.completed?;
    may_be_l3: Kind::Flag => row.sample.may_be_l3?;
    guest: Kind::Flag => row.sample.guest;
    branch_fused: Kind::Flag => row.sample.fused?;
    microcode: Kind::Flag => row.sample.microcode?;
};

/// Only for PEBS.
static REGISTERS: &[Column] = columns! { |row|
    tsx: Kind::Word => row.sample.tsx?;
    rflags: Kind::Word => row.pebs_registers()?.flags;
    rax: Kind::Word => row.pebs_registers()?.registers[0];
    rbx: Kind::Word => row.pebs_registers()?.registers[1];
    rcx: Kind::Word => row.pebs_registers()?.registers[2];
    rdx: Kind::Word => row.pebs_registers()?.registers[3];
    rsi: Kind::Word => row.pebs_registers()?.registers[4];
    rdi: Kind::Word => row.pebs_registers()?.registers[5];
    rbp: Kind::Word => row.pebs_registers()?.registers[6];
    rsp: Kind::Word => row.pebs_registers()?.registers[7];
    r8: Kind::Word => row.pebs_registers()?.registers[8];
    r9: Kind::Word => row.pebs_registers()?.registers[9];
    r10: Kind::Word => row.pebs_registers()?.registers[10];
    r11: Kind::Word => row.pebs_registers()?.registers[11];
    r12: Kind::Word => row.pebs_registers()?.registers[12];
    r13: Kind::Word => row.pebs_registers()?.registers[13];
    r14: Kind::Word => row.pebs_registers()?.registers[14];
    r15: Kind::Word => row.pebs_registers()?.registers[15];
};
