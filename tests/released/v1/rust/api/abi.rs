// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs_client::abi`, less the `reserved` members, which a later release may put to use.

use ibs_client::abi::*;
use std::ffi::{c_char, c_int, c_uint, c_ulonglong};
use std::fmt::Debug;

const _: fn(__s32) -> c_int = |same| same;
const _: fn(__u32) -> c_uint = |same| same;
const _: fn(__u64) -> c_ulonglong = |same| same;
traits! { ibs_config: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_config:
    size: __u32, flags: __u32, refusal: ibs_refusal, period: __u64, restart_period: __u64,
    random_mask: __u32, random_seed: __u32, require: __u32, kinds: __u32, sources: __u32,
    min_latency: __u32, code_start: __u64, code_end: __u64, data_start: __u64, data_end: __u64,
    target_type: __u32, target: __s32, signal: __u32, cookie: __s32, event_type: __u32,
    event: __u64,
}

traits! { ibs_counter: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_counter: event: __u64, value: __u64, enabled_ns: __u64, running_ns: __u64 }

traits! { ibs_counters: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_counters:
    size: __u32, count: __u32, refusal: ibs_refusal, thread: __s32, counters: [ibs_counter; 6],
}

traits! { ibs_fetch: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_fetch:
    fetch_ctl: ibs_fetch_ctl_t, fetch_ctl_extd: ibs_fetch_extd_ctl, fetch_lin_ad: __u64,
    fetch_phys_ad: ibs_fetch_phys_addr, tsc: __u64, cr3: __u64, tid: __s32, pid: __s32, cpu: __s32,
    kern_mode: __s32,
}

const _: fn(ibs_fetch_ctl_t) -> __u64 = |same| same;
const _: fn(ibs_fetch_extd_ctl) -> __u64 = |same| same;
const _: fn(ibs_fetch_phys_addr) -> __u64 = |same| same;
const _: fn(ibs_fetch_t) -> ibs_fetch = |same| same;
traits! { ibs_info: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_info:
    size: __u32, abi_version: __u32, device: __u32, cpu: __u32, family: __u32, model: __u32,
    stepping: __u32, capabilities: __u32, errata: __u32, workarounds: __u32, state: __u32,
    record_size: __u32, min_period: __u64, max_period: __u64, max_buffer_size: __u64,
    map_size: __u64, max_sample_rate: __u32, tsc_khz: __u32,
}

traits! { ibs_message: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_message: size: __u32, type_: __u32 }

traits! { ibs_op: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_op:
    op_ctl: ibs_op_ctl_t, op_rip: __u64, op_data: ibs_op_data1_t, op_data2: ibs_op_data2_t,
    op_data3: ibs_op_data3_t, op_data4: ibs_op_data4_t, dc_lin_ad: __u64,
    dc_phys_ad: ibs_op_dc_phys_addr_t, br_target: __u64, tsc: __u64, cr3: __u64, tid: __s32,
    pid: __s32, cpu: __s32, kern_mode: __s32, micro_op_sample: __s32, mem_access_sample: __s32,
    valid_mem_access_sample: __s32, padding: __u32,
}

const _: fn(ibs_op_ctl_t) -> __u64 = |same| same;
const _: fn(ibs_op_data1_t) -> __u64 = |same| same;
const _: fn(ibs_op_data2_t) -> __u64 = |same| same;
const _: fn(ibs_op_data3_t) -> __u64 = |same| same;
const _: fn(ibs_op_data4_t) -> __u64 = |same| same;
const _: fn(ibs_op_dc_phys_addr_t) -> __u64 = |same| same;
const _: fn(ibs_op_t) -> ibs_op = |same| same;
traits! { ibs_op_v1: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_op_v1:
    op_ctl: ibs_op_ctl_t, op_rip: __u64, op_data: ibs_op_data1_t, op_data2: ibs_op_data2_t,
    op_data3: ibs_op_data3_t, op_data4: ibs_op_data4_t, dc_lin_ad: __u64,
    dc_phys_ad: ibs_op_dc_phys_addr_t, br_target: __u64, tsc: __u64, cr3: __u64, tid: __s32,
    pid: __s32, cpu: __s32, kern_mode: __s32,
}

const _: fn(ibs_op_v1_t) -> ibs_op_v1 = |same| same;
traits! { ibs_refusal: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_refusal: field: [c_char; 24], min: __u64, max: __u64, step: __u64 }

traits! { ibs_ring: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_ring: record_size: __u32, slots: __u32, data_offset: __u32, head: __u32, tail: __u32 }

traits! { ibs_stats: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_stats:
    size: __u32, taken: __u64, stored: __u64, lost: __u64, filtered: [__u64; 16],
    discarded: [__u64; 8], throttles: __u64, throttled_ns: __u64, wakeups: __u64, signals: __u64,
    events: __u64,
}

traits! { ibs_workarounds: Copy, Debug, Default, Eq, Send, Sync }
fields! { ibs_workarounds: size: __u32, on: __u32, off: __u32 }

traits! { pebs_record: Copy, Debug, Default, Eq, Send, Sync }
fields! { pebs_record:
    flags: __u64, ip: __u64, registers: [__u64; 16], valid: __u64, data_address: __u64,
    data_source: __u64, latency: __u64, tsx: __u64, tsc: __u64, tid: __s32, pid: __s32, cpu: __s32,
    kern_mode: __s32,
}

constants! {
    ASSIGN_FD: u32 = 102,
    DEBUG_BUFFER: u32 = 239,
    GET_BUFFER_SIZE: u32 = 15,
    GET_CNT: u32 = 5,
    GET_CNT_CTL: u32 = 9,
    GET_CUR_CNT: u32 = 3,
    GET_LOST: u32 = 238,
    GET_MAX_CNT: u32 = 7,
    GET_POLL_SIZE: u32 = 13,
    GET_RAND_EN: u32 = 11,
    IBS_COUNT_CYCLES: u32 = 1,
    IBS_CTL_BACKUP: u32 = 17,
    IBS_CTL_RELOAD: u32 = 18,
    IBS_DEVICE_FETCH: u32 = 1,
    IBS_DEVICE_OP: u32 = 0,
    IBS_DEVICE_PEBS: u32 = 2,
    IBS_DISABLE: u32 = 1,
    IBS_DISCARDED_COLLISION: u32 = 2,
    IBS_DISCARDED_ERRATUM: u32 = 1,
    IBS_DISCARDED_STOPPED: u32 = 0,
    IBS_ENABLE: u32 = 0x4078b900,
    IBS_ENABLE_V1: u32 = 0,
    IBS_ERRATUM_1197: u32 = 4,
    IBS_ERRATUM_1238: u32 = 64,
    IBS_ERRATUM_1293: u32 = 128,
    IBS_ERRATUM_1347: u32 = 0x100,
    IBS_ERRATUM_420: u32 = 1,
    IBS_ERRATUM_717: u32 = 32,
    IBS_ERRATUM_718: u32 = 2,
    IBS_ERRATUM_719: u32 = 16,
    IBS_ERRATUM_FETCH_RESET: u32 = 8,
    IBS_FILTERED_CODE: u32 = 3,
    IBS_FILTERED_CONFINED: u32 = 0,
    IBS_FILTERED_DATA: u32 = 7,
    IBS_FILTERED_KIND: u32 = 4,
    IBS_FILTERED_LATENCY: u32 = 6,
    IBS_FILTERED_MISS: u32 = 5,
    IBS_FILTERED_MODE: u32 = 2,
    IBS_FILTERED_SOURCE: u32 = 8,
    IBS_FILTERED_TASK: u32 = 1,
    IBS_FORK_SIGNAL: u32 = 44,
    IBS_GET_CONFIG: u32 = 0xc0a0b902,
    IBS_GET_COUNTERS: u32 = 0xc100b90d,
    IBS_GET_INFO: u32 = 0xc058b901,
    IBS_GET_MESSAGE: u32 = 0xc008b905,
    IBS_GET_STATS: u32 = 0xc108b904,
    IBS_IOCTL_TYPE: u32 = 185,
    IBS_KIND_BRANCH: u32 = 4,
    IBS_KIND_LOAD: u32 = 1,
    IBS_KIND_LOCKED: u32 = 8,
    IBS_KIND_STORE: u32 = 2,
    IBS_KIND_STREAMING_STORE: u32 = 16,
    IBS_MAX_COUNTERS: u32 = 6,
    IBS_MESSAGE_OVERFLOW: u32 = 1,
    IBS_MESSAGE_TARGET_EXIT: u32 = 2,
    IBS_NO_JITTER: u32 = 2,
    IBS_PAUSE: u32 = 0xb907,
    IBS_REGISTER_THREAD: u32 = 0xb90a,
    IBS_REQUIRE_ADDRESSES: u32 = 32,
    IBS_REQUIRE_KERNEL: u32 = 2,
    IBS_REQUIRE_L3_MISS: u32 = 16,
    IBS_REQUIRE_MISS: u32 = 8,
    IBS_REQUIRE_NOT_IDLE: u32 = 4,
    IBS_REQUIRE_REGISTERED: u32 = 64,
    IBS_REQUIRE_USER: u32 = 1,
    IBS_RESTART: u32 = 0xb909,
    IBS_RESUME: u32 = 0xb908,
    IBS_SET_CONFIG: u32 = 0xc0a0b903,
    IBS_SET_COUNTERS: u32 = 0xc100b90c,
    IBS_SET_WORKAROUNDS: u32 = 0x4010b906,
    IBS_SOFTWARE_FILTERS: u32 = 4,
    IBS_SOURCE_CXL: u32 = 0x100,
    IBS_SOURCE_IO: u32 = 0x200,
    IBS_SOURCE_L1: u32 = 1,
    IBS_SOURCE_L2: u32 = 2,
    IBS_SOURCE_L3: u32 = 4,
    IBS_SOURCE_LOCAL_DRAM: u32 = 32,
    IBS_SOURCE_OTHER: u32 = 0x400,
    IBS_SOURCE_PEER_CACHE: u32 = 8,
    IBS_SOURCE_PERSISTENT: u32 = 128,
    IBS_SOURCE_REMOTE_CACHE: u32 = 16,
    IBS_SOURCE_REMOTE_DRAM: u32 = 64,
    IBS_STATE_CLAIMS_PMU: u32 = 16,
    IBS_STATE_CONFINED: u32 = 8,
    IBS_STATE_ENABLED: u32 = 1,
    IBS_STATE_FULL: u32 = 4,
    IBS_STATE_PAUSED: u32 = 2,
    IBS_STATE_ZEN1_ENABLED: u32 = 32,
    IBS_STOP_WHEN_FULL: u32 = 8,
    IBS_TARGET_DESCENDANTS: u32 = 3,
    IBS_TARGET_MAX_DEPTH: u32 = 32,
    IBS_TARGET_NONE: u32 = 0,
    IBS_TARGET_PROCESS: u32 = 2,
    IBS_TARGET_THREAD: u32 = 1,
    IBS_UNREGISTER_THREAD: u32 = 0xb90b,
    PEBS_EVENT_LOADS: u32 = 0,
    PEBS_EVENT_RAW: u32 = 2,
    PEBS_EVENT_STORES: u32 = 1,
    PEBS_VALID_DATA_ADDRESS: u32 = 8,
    PEBS_VALID_DATA_SOURCE: u32 = 16,
    PEBS_VALID_EXACT_IP: u32 = 2,
    PEBS_VALID_IP: u32 = 1,
    PEBS_VALID_LATENCY: u32 = 32,
    PEBS_VALID_REGISTERS: u32 = 4,
    PEBS_VALID_TSX: u32 = 64,
    REG_CURRENT_PROCESS: u32 = 0x40086161,
    RESET_BUFFER: u32 = 16,
    SET_BUFFER_SIZE: u32 = 14,
    SET_CNT: u32 = 4,
    SET_CNT_CTL: u32 = 8,
    SET_CUR_CNT: u32 = 4,
    SET_MAX_CNT: u32 = 6,
    SET_POLL_SIZE: u32 = 12,
    SET_RAND_EN: u32 = 10,
}

const _: u32 = IBS_ABI_VERSION;
