// SPDX-License-Identifier: MIT OR GPL-2.0

//! The columns of `csv` and `parquet`. A later release may add some, but changes none.

use foldhash::HashMap;
use ibs_analysis::{SampleNames, TextId};
use ibs_core::abi;
use ibs_trace::{Clock, Engine, Header, Record, Sample, Source, Tlb};

use crate::sink::Context;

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
    /// A name that the traced program chose, for [`name`].
    Name,
}

/// Sets the names of code and data apart from those of threads, in a cell of [`Kind::Name`].
const SYMBOL: u64 = 1 << 63;

fn symbol(id: Option<TextId>) -> Option<u64> {
    id.map(|id| SYMBOL | u64::from(id.0))
}

/// The text of a cell of [`Kind::Name`].
pub fn name<'a>(cell: u64, context: &'a Context) -> &'a str {
    match cell & SYMBOL {
        0 => context.threads.text(cell as usize),
        _ => context.text(TextId(cell as u32)),
    }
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
    comm: Option<usize>,
    node: Option<u32>,
    names: SampleNames,
}

impl Row {
    fn pebs_registers(&self) -> Option<&abi::pebs_record> {
        match &self.record {
            Record::Pebs(raw) if raw.valid & u64::from(abi::PEBS_VALID_REGISTERS) != 0 => Some(raw),
            _ => None,
        }
    }
}

/// The columns for one trace, and what its rows need of its header.
pub struct Table {
    pub columns: Vec<&'static Column>,
    clock: Clock,
    /// The NUMA node of each CPU.
    nodes: HashMap<u32, u32>,
}

impl Table {
    pub fn new(header: &Header) -> Self {
        let registers = header.stream(Engine::Pebs).map_or(&[][..], |_| REGISTERS);
        let nodes = header.host.nodes.iter();
        let nodes = nodes.flat_map(|(&node, cpus)| cpus.iter().map(move |&cpu| (cpu, node)));
        Self {
            columns: COMMON.iter().chain(registers).chain(NAMES).collect(),
            clock: header.clock,
            nodes: nodes.collect(),
        }
    }

    pub fn row(&self, (sample, record): (Sample, Record), context: &mut Context) -> Row {
        let names = context.namer.as_mut().map(|namer| namer.names(&sample));
        Row {
            comm: context.threads.of_sample(&sample),
            node: sample.cpu.and_then(|cpu| self.nodes.get(&cpu).copied()),
            names: names.unwrap_or_default(),
            sample,
            record,
            clock: self.clock,
        }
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
const SOURCES: &[&str] = &[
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
];

fn source_index(source: Source) -> u32 {
    (source as u32).trailing_zeros()
}

pub fn source_label(source: Source) -> &'static str {
    SOURCES[source_index(source) as usize]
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
    comm: Kind::Name => row.comm?;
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
    source: Kind::Label(SOURCES) => source_index(row.sample.source?);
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

/// These come after the registers, which so keep the places that they were released with.
static NAMES: &[Column] = columns! { |row|
    node: Kind::Small => row.node?;
    function: Kind::Name => symbol(row.names.function)?;
    inlined: Kind::Name => symbol(row.names.inlined)?;
    file: Kind::Name => symbol(row.names.file)?;
    line: Kind::Small => row.names.line?;
    object: Kind::Name => symbol(row.names.object)?;
    mapping: Kind::Name => symbol(row.names.mapping)?;
    variable: Kind::Name => symbol(row.names.variable)?;
    allocation: Kind::Name => symbol(row.names.allocation)?;
    type: Kind::Name => symbol(row.names.type_name)?;
    field: Kind::Name => symbol(row.names.field)?;
};
