// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs_trace`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use ibs_client::abi;
use ibs_trace::{
    Account, Batch, Branch, Clock, Counter, End, Engine, Error, Event, Exec, Exit, Fork, Format,
    Header, Host, Item, Kernel, KernelSymbol, KernelSymbols, Mapping, Name, Options, PebsCpu,
    PebsDump, PebsEvent, Processor, RawRecord, Reader, Record, Sample, Source, Stream, Tlb, Unmap,
    Warning, Writer,
};
use serde::{de::DeserializeOwned, Serialize};

traits! { Account: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Account:
    engine: Engine, cpu: u32, taken: u64, stored: u64, lost: u64, filtered: Vec<u64>,
    discarded: Vec<u64>, throttles: u64, throttled_ns: u64, events: u64,
}
methods! { Account:
    fn new(Engine, u32, &abi::ibs_stats) -> Account;
}

traits! { Batch<'static>: Copy, Debug, Send, Sync }
methods! { Batch<'static>:
    fn engine(&Batch<'static>) -> Engine;
}

traits! { Branch: Copy, Debug, Eq, Send, Sync }
all_fields! { Branch: taken: bool, mispredicted: bool, is_return: bool, target: Option<u64> }

traits! { Clock: Copy, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { Clock: tsc_khz: u32, tsc: u64, unix_ns: i64 }
methods! { Clock:
    fn elapsed_ns(&Clock, u64) -> Option<i64>;
    fn to_unix_ns(&Clock, u64) -> Option<i64>;
}

traits! { Counter: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Counter:
    name: String, event: u64, cpu: u32, value: u64, enabled_ns: u64, running_ns: u64,
}

traits! { End: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { End: tsc: u64, exit_status: Option<i32> }

traits! { Engine: Copy, Debug, Default, DeserializeOwned, Eq, Hash, Ord, Send, Serialize, Sync }
variants! { Engine: Op, Fetch, Pebs }
methods! { Engine:
    fn name(Engine) -> &'static str;
    fn record_size(Engine) -> usize;
}

traits! { Error: Debug, Display, From<io::Error>, Send, Sync, std::error::Error }
variants! { Error:
    Io(io::Error), Empty, Foreign(&'static str), Unknown, Newer(u32), Header(String),
    RecordSize(String), Options(String),
}

traits! { Event:
    Clone, Debug, Eq, From<Account>, From<Counter>, From<End>, From<Exec>, From<Exit>, From<Fork>,
    From<Kernel>, From<KernelSymbols>, From<Mapping>, From<Name>, From<Unmap>, Send, Sync,
}
variants! { Event:
    Name(Name), Fork(Fork), Exec(Exec), Exit(Exit), Mapping(Mapping), Kernel(Kernel),
    KernelSymbols(KernelSymbols), Account(Account), Counter(Counter), End(End), Unmap(Unmap),
}

traits! { Exec: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Exec: tsc: u64, pid: i32 }

traits! { Exit: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Exit: tsc: u64, pid: i32, tid: i32 }

traits! { Fork: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Fork: tsc: u64, pid: i32, tid: i32, parent: i32 }

traits! { Format: Copy, Debug, Eq, Send, Sync }
variants! { Format: Trace, Toolkit, PebsDump }

traits! { Header: Clone, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { Header:
    writer: String, processor: Processor, host: Host, command: Vec<String>, target: Option<i32>,
    cpus: Vec<u32>, clock: Clock, confined: bool, streams: Vec<Stream>,
}
methods! { Header:
    fn stream(&Header, Engine) -> Option<&Stream>;
}

traits! { Host: Clone, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { Host: name: String, kernel_release: String }

traits! { Item<'static>: Debug, Send, Sync }
variants! { Item<'static>: Batch(Batch<'static>), Event(Event) }

traits! { Kernel: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Kernel: build_id: Vec<u8>, boot_id: String, text_start: u64 }

traits! { KernelSymbol: Clone, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { KernelSymbol: start: u64, end: u64, name: String, module: String }

traits! { KernelSymbols:
    Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync,
}
fields! { KernelSymbols: symbols: Vec<KernelSymbol> }

traits! { Mapping: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Mapping:
    tsc: u64, observed: bool, pid: i32, start: u64, end: u64, offset: u64, executable: bool,
    writable: bool, shared: bool, path: PathBuf, build_id: Vec<u8>, file_size: u64,
    modified_ns: i64,
}

traits! { Name: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Name: tsc: u64, pid: i32, tid: i32, name: String }

traits! { Options: Clone, Debug, Default, Send, Sync }
fields! { Options: record_size: Option<usize>, pebs: Option<PebsDump> }

traits! { PebsCpu: Copy, Debug, Eq, Send, Sync }
variants! { PebsCpu: Nehalem, SandyBridge, Haswell, Skylake, SkylakeServer }
const _: &[PebsCpu] = PebsCpu::ALL;
methods! { PebsCpu:
    fn name(PebsCpu) -> &'static str;
}

traits! { PebsDump: Copy, Debug, Eq, Send, Sync }
fields! { PebsDump: cpu: Option<PebsCpu>, event: Option<PebsEvent>, code_32_bit: bool }
methods! { PebsDump:
    fn new(u8) -> Result<PebsDump, Error>;
    fn record_size(&PebsDump) -> usize;
}

traits! { PebsEvent: Copy, Debug, Eq, Send, Sync }
variants! { PebsEvent: Loads, Stores, Other }

traits! { Processor: Clone, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { Processor:
    vendor: String, name: String, family: u32, model: u32, stepping: u32, capabilities: u32,
}
methods! { Processor:
    fn cpu(&Processor) -> ibs_client::Cpu;
}

traits! { Reader: Send }
methods! { Reader:
    fn format(&Reader) -> Format;
    fn header(&Reader) -> &Header;
    fn position(&Reader) -> u64;
    fn warnings(&Reader) -> &[Warning];
    fn next_item(&mut Reader) -> Result<Option<Item<'_>>, Error>;
    fn next_event(&mut Reader) -> Result<Option<Event>, Error>;
}

traits! { Record: Copy, Debug, Eq, Send, Sync }
variants! { Record: Op(abi::ibs_op), Fetch(abi::ibs_fetch), Pebs(abi::pebs_record) }
methods! { Record:
    fn from_bytes(Engine, &[u8]) -> Record;
}

traits! { Sample: Copy, Debug, Default, Eq, Send, Sync }
fields! { Sample:
    engine: Engine, tsc: Option<u64>, cpu: Option<u32>, pid: Option<i32>, tid: Option<i32>,
    kernel: bool, period: Option<u32>, ip: Option<u64>, exact_ip: Option<bool>, load: Option<bool>,
    store: Option<bool>, locked: Option<bool>, prefetch: Option<bool>,
    streaming_store: Option<bool>, misaligned: Option<bool>, width: Option<u32>,
    data_address: Option<u64>, physical_address: Option<u64>, source: Option<Source>,
    hit_modified: Option<bool>, remote_socket: Option<bool>, latency: Option<u64>,
    cache_miss: Option<bool>, l2_miss: Option<bool>, l3_miss: Option<bool>,
    op_cache_miss: Option<bool>, joined_miss: Option<bool>, open_requests: Option<u8>,
    tlb: Option<Tlb>, tlb_refill_latency: Option<u16>, page_size: Option<u64>,
    branch: Option<Branch>, tag_to_retire: Option<u16>, completion_to_retire: Option<u16>,
    completed: Option<bool>, tsx: Option<u64>,
}
methods! { Sample:
    fn new(&ibs_client::Cpu, &Record) -> Sample;
}

traits! { Source: Copy, Debug, Eq, Hash, Ord, Send, Sync }
all_variants! { Source:
    L1, L2, L3, PeerCache, RemoteCache, LocalDram, RemoteDram, Persistent, Cxl, Io, Other,
}
const _: u32 = Source::ALL_BITS;
methods! { Source:
    fn is_beyond_l3(Source) -> bool;
}

traits! { Stream: Clone, Debug, Default, DeserializeOwned, Eq, Send, Serialize, Sync }
fields! { Stream:
    engine: Engine, period: u64, random_mask: u32, flags: u32, require: u32, kinds: u32,
    sources: u32, min_latency: u32, code_start: u64, code_end: u64, data_start: u64, data_end: u64,
    event_type: u32, event: u64, hardware_filters: bool,
}
methods! { Stream:
    fn new(Engine, &abi::ibs_config, bool) -> Stream;
}

traits! { Tlb: Copy, Debug, Eq, Hash, Send, Sync }
all_variants! { Tlb: L1Hit, L2Hit, Miss }

traits! { Unmap: Clone, Debug, Default, DeserializeOwned, Eq, Into<Event>, Send, Serialize, Sync }
fields! { Unmap: tsc: u64, pid: i32, start: u64, end: u64 }

traits! { Warning: Clone, Debug, Display, Eq, Send, Sync, std::error::Error }
variants! { Warning:
    Truncated(u64), Unfinished, Damaged { offset: u64, bytes: u64 }, UnknownChunks(u64),
    ForkRecords, Implausible(usize), BlankRecords(u64), UnknownPebsEvent, AssumedPebsCpu(PebsCpu),
}

traits! { Writer<Vec<u8>>: Send, Sync }
methods! { Writer<Vec<u8>>:
    fn write_batch(&mut Writer<Vec<u8>>, Engine, &[u8]) -> io::Result<()>;
    fn flush(&mut Writer<Vec<u8>>) -> io::Result<()>;
}

const _: (&str, usize, &str) = (
    Engine::Op.name(),
    Engine::Op.record_size(),
    PebsCpu::Haswell.name(),
);

const _: () = {
    assert!(matches!(<abi::ibs_op as RawRecord>::ENGINE, Engine::Op));
    assert!(matches!(
        <abi::ibs_fetch as RawRecord>::ENGINE,
        Engine::Fetch
    ));
    assert!(matches!(
        <abi::pebs_record as RawRecord>::ENGINE,
        Engine::Pebs
    ));
    assert!(
        Source::L1 as u32 == abi::IBS_SOURCE_L1 && Source::Other as u32 == abi::IBS_SOURCE_OTHER
    );
};

fn records_of<'a>(batch: &Batch<'a>) -> impl ExactSizeIterator<Item = Record> + 'a {
    batch.records()
}

fn samples_of<'a>(batch: &Batch<'a>) -> impl ExactSizeIterator<Item = Sample> + 'a {
    batch.samples()
}

fn dumped(dump: PebsDump, buffer: &[u8]) -> impl ExactSizeIterator<Item = abi::pebs_record> + '_ {
    dump.records(buffer)
}

fn open(path: impl AsRef<Path>, options: &Options) -> Result<Reader, Error> {
    Reader::open(path, options)
}

fn read(source: impl Read + Seek + Send + 'static, options: &Options) -> Result<Reader, Error> {
    Reader::new(source, options)
}

fn write<W: Write, R: RawRecord>(out: W, records: &[R], event: impl Into<Event>) -> io::Result<W> {
    let mut writer: Writer<W> = Writer::new(out, &Header::default())?;
    writer.write_records::<R>(records)?;
    writer.write_event(event)?;
    Ok(writer.into_inner())
}
