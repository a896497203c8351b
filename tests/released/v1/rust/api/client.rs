// SPDX-License-Identifier: MIT OR GPL-2.0

//! The root of `ibs_client`.

use std::fmt::{Debug, Display};
use std::io;
use std::ops::{Deref, Range, RangeInclusive};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use ibs_client::{
    abi, Allowed, Config, Count, Cpu, Device, Engine, Error, Flags, Info, Kinds, Message,
    PebsEvent, Record, Records, Refusal, Require, Ring, Sample, Source, Sources, State, Stats,
    Target,
};

traits! { Allowed: Copy, Debug, Display, Eq, Send, Sync }
variants! { Allowed: Range { min: u64, max: u64, step: u64 }, Bits(u64) }

traits! { Config:
    Clone, Debug, Default, Eq, From<ibs_client::counters::FetchRequest>,
    From<ibs_client::counters::OpRequest>, Send, Sync,
}
fields! { Config:
    period: u64, restart_period: u64, random_mask: u32, random_seed: u32, flags: Flags,
    require: Require, kinds: Kinds, sources: Sources, min_latency: u32, code: Option<Range<u64>>,
    data: Option<Range<u64>>, target: Target, signal: u32, cookie: i32, event: PebsEvent,
}
methods! { Config:
    fn new(u64) -> Config;
    fn to_abi(&Config) -> abi::ibs_config;
}

traits! { Count: Copy, Debug, Eq, Send, Sync }
fields! { Count: event: u64, value: u64, enabled_ns: u64, running_ns: u64 }

traits! { Cpu: Copy, Debug, Eq, Send, Sync }
fields! { Cpu: family: u32, model: u32 }
methods! { Cpu:
    fn new(u32, u32, u32) -> Cpu;
}

traits! { Device: AsFd, Debug, Send, Sync }
methods! { Device:
    fn path(Engine, u32) -> PathBuf;
    fn open(Engine, u32) -> Result<Device, Error>;
    fn engine(&Device) -> Engine;
    fn cpu(&Device) -> u32;
    fn info(&Device) -> Result<Info, Error>;
    fn config(&Device) -> Result<Config, Error>;
    fn configure(&Device, &Config) -> Result<(), Error>;
    fn set_buffer_size(&Device, usize) -> Result<(), Error>;
    fn set_poll_size(&Device, usize) -> Result<(), Error>;
    fn enable(&Device) -> Result<(), Error>;
    fn disable(&Device) -> Result<(), Error>;
    fn pause(&Device) -> Result<(), Error>;
    fn resume(&Device) -> Result<(), Error>;
    fn restart(&Device) -> Result<(), Error>;
    fn register_thread(&Device) -> Result<(), Error>;
    fn unregister_thread(&Device) -> Result<(), Error>;
    fn stats(&Device) -> Result<Stats, Error>;
    fn message(&Device) -> Result<Option<Message>, Error>;
    fn set_counters(&Device, &[u64], Option<i32>) -> Result<(), Error>;
    fn counters(&Device) -> Result<Vec<Count>, Error>;
    fn wait(&Device, Option<Duration>) -> Result<bool, Error>;
    fn read(&Device, &mut Records) -> Result<usize, Error>;
    fn map(&Device) -> Result<Ring, Error>;
}

const _: fn(Engine) -> ibs_trace::Engine = |same| same;

traits! { Error: Debug, Display, From<Refusal>, Send, Sync, std::error::Error }
variants! { Error: Refused(Refusal) }
methods! { Error:
    fn raw_os_error(&Error) -> Option<i32>;
}

traits! { Flags: Copy, Debug, Default, Eq, Send, Sync }
flags! { Flags(u32): COUNT_CYCLES, NO_JITTER, SOFTWARE_FILTERS, STOP_WHEN_FULL }

traits! { Info: Copy, Debug, Deref<Target = abi::ibs_info>, Eq, Send, Sync }
methods! { Info:
    fn decoder(&Info) -> Cpu;
    fn periods(&Info) -> RangeInclusive<u64>;
    fn is(&Info, State) -> bool;
}

traits! { Kinds: Copy, Debug, Default, Eq, Send, Sync }
flags! { Kinds(u32): LOAD, STORE, BRANCH, LOCKED, STREAMING_STORE }

traits! { Message: Copy, Debug, Eq, Send, Sync }
variants! { Message: Overflow, TargetExit, Unknown(u32) }

traits! { PebsEvent: Copy, Debug, Default, Eq, Send, Sync }
variants! { PebsEvent: Loads, Stores, Raw(u64) }

const _: fn(Record) -> ibs_trace::Record = |same| same;

traits! { Records: Clone, Debug, Eq, Send, Sync }
methods! { Records:
    fn new(Engine) -> Records;
    fn engine(&Records) -> Engine;
    fn len(&Records) -> usize;
    fn is_empty(&Records) -> bool;
    fn clear(&mut Records);
    fn as_bytes(&Records) -> &[u8];
}

traits! { Refusal:
    Clone, Debug, Display, Eq, Into<Error>, Into<ibs_client::counters::Error>, Send, Sync,
    std::error::Error,
}
fields! { Refusal: field: String, allowed: Allowed }

traits! { Require: Copy, Debug, Default, Eq, Send, Sync }
flags! { Require(u32): USER, KERNEL, NOT_IDLE, MISS, L3_MISS, ADDRESSES, REGISTERED }

traits! { Ring: Debug, Send }
methods! { Ring:
    fn capacity(&Ring) -> usize;
    fn drain(&mut Ring, &mut Records) -> usize;
}

const _: fn(Sample) -> ibs_trace::Sample = |same| same;

const _: fn(Source) -> ibs_trace::Source = |same| same;

traits! { Sources: Copy, Debug, Default, Eq, Send, Sync }
flags! { Sources(u32):
    L1, L2, L3, PEER_CACHE, REMOTE_CACHE, LOCAL_DRAM, REMOTE_DRAM, PERSISTENT, CXL, IO, OTHER,
}

traits! { State: Copy, Debug, Default, Eq, Send, Sync }
flags! { State(u32): ENABLED, PAUSED, FULL, CONFINED, CLAIMS_PMU, ZEN1_ENABLED }

traits! { Stats: Copy, Debug, Deref<Target = abi::ibs_stats>, Eq, Send, Sync }
methods! { Stats:
    fn all_filtered(&Stats) -> u64;
    fn all_discarded(&Stats) -> u64;
}

traits! { Target: Copy, Debug, Default, Eq, Send, Sync }
variants! { Target: All, Thread(i32), Process(i32), Descendants(i32) }

fn system_error(error: Error) -> Option<(&'static str, PathBuf, io::Error)> {
    match error {
        Error::System {
            action,
            path,
            source,
            ..
        } => Some((action, path, source)),
        _ => None,
    }
}

fn each_record(records: &Records) -> impl ExactSizeIterator<Item = Record> + '_ {
    records.iter()
}

const _: fn(Cpu) -> u32 = |cpu| cpu.quirks.errata();
cpu_bits! { capabilities:
    valid set_valid with_valid set_valid_checked with_valid_checked,
    fetch set_fetch with_fetch set_fetch_checked with_fetch_checked,
    op set_op with_op set_op_checked with_op_checked,
    op_cur_cnt set_op_cur_cnt with_op_cur_cnt set_op_cur_cnt_checked with_op_cur_cnt_checked,
    op_cnt_ctl set_op_cnt_ctl with_op_cnt_ctl set_op_cnt_ctl_checked with_op_cnt_ctl_checked,
    branch_target set_branch_target with_branch_target
        set_branch_target_checked with_branch_target_checked,
    op_cnt_ext set_op_cnt_ext with_op_cnt_ext set_op_cnt_ext_checked with_op_cnt_ext_checked,
    rip_invalid set_rip_invalid with_rip_invalid set_rip_invalid_checked with_rip_invalid_checked,
    branch_fuse set_branch_fuse with_branch_fuse set_branch_fuse_checked with_branch_fuse_checked,
    fetch_ctl_extd set_fetch_ctl_extd with_fetch_ctl_extd
        set_fetch_ctl_extd_checked with_fetch_ctl_extd_checked,
    op_data4 set_op_data4 with_op_data4 set_op_data4_checked with_op_data4_checked,
    zen4 set_zen4 with_zen4 set_zen4_checked with_zen4_checked,
    load_latency set_load_latency with_load_latency
        set_load_latency_checked with_load_latency_checked,
    dis set_dis with_dis set_dis_checked with_dis_checked,
    fetch_latency set_fetch_latency with_fetch_latency
        set_fetch_latency_checked with_fetch_latency_checked,
    bit63_filter set_bit63_filter with_bit63_filter
        set_bit63_filter_checked with_bit63_filter_checked,
    streaming_store set_streaming_store with_streaming_store
        set_streaming_store_checked with_streaming_store_checked,
    dtlb_page_size set_dtlb_page_size with_dtlb_page_size
        set_dtlb_page_size_checked with_dtlb_page_size_checked,
}
cpu_bits! { quirks:
    erratum_420 set_erratum_420 with_erratum_420 set_erratum_420_checked with_erratum_420_checked,
    erratum_718 set_erratum_718 with_erratum_718 set_erratum_718_checked with_erratum_718_checked,
    erratum_1197 set_erratum_1197 with_erratum_1197
        set_erratum_1197_checked with_erratum_1197_checked,
    fetch_reset set_fetch_reset with_fetch_reset set_fetch_reset_checked with_fetch_reset_checked,
    erratum_719 set_erratum_719 with_erratum_719 set_erratum_719_checked with_erratum_719_checked,
    erratum_717 set_erratum_717 with_erratum_717 set_erratum_717_checked with_erratum_717_checked,
    erratum_1238 set_erratum_1238 with_erratum_1238
        set_erratum_1238_checked with_erratum_1238_checked,
    erratum_1293 set_erratum_1293 with_erratum_1293
        set_erratum_1293_checked with_erratum_1293_checked,
    erratum_1347 set_erratum_1347 with_erratum_1347
        set_erratum_1347_checked with_erratum_1347_checked,
    short_op_data3 set_short_op_data3 with_short_op_data3
        set_short_op_data3_checked with_short_op_data3_checked,
    no_fetch_l2_miss set_no_fetch_l2_miss with_no_fetch_l2_miss
        set_no_fetch_l2_miss_checked with_no_fetch_l2_miss_checked,
    no_remote_node set_no_remote_node with_no_remote_node
        set_no_remote_node_checked with_no_remote_node_checked,
    no_cache_state set_no_cache_state with_no_cache_state
        set_no_cache_state_checked with_no_cache_state_checked,
    zen1 set_zen1 with_zen1 set_zen1_checked with_zen1_checked,
    latency_needs_l3_miss set_latency_needs_l3_miss with_latency_needs_l3_miss
        set_latency_needs_l3_miss_checked with_latency_needs_l3_miss_checked,
    fetch_needs_physical set_fetch_needs_physical with_fetch_needs_physical
        set_fetch_needs_physical_checked with_fetch_needs_physical_checked,
    no_write_combining_source set_no_write_combining_source with_no_write_combining_source
        set_no_write_combining_source_checked with_no_write_combining_source_checked,
}
