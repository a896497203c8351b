// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers from Linux's `tools/perf/Documentation/perf.data-file-format.txt`.

pub(crate) const MAGIC: [u8; 8] = *b"PERFILE2";
/// The size of `struct perf_file_header`.
pub(crate) const HEADER_SIZE: u64 = 104;
/// The size of `struct perf_pipe_file_header`.
pub(crate) const PIPE_HEADER_SIZE: u64 = 16;
/// The size of `struct perf_file_section`.
pub(crate) const SECTION_SIZE: u64 = 16;
/// What perf calls the kernel, in its mapping and beside its build id.
pub(crate) const KERNEL_NAME: &str = "[kernel.kallsyms]";
/// `PERF_RECORD_MISC_BUILD_ID_SIZE`: the byte after the 20 of a build id has its length.
pub(crate) const BUILD_ID_SIZE: u16 = 1 << 15;

/// `PERF_RECORD_*`: the records that perf adds to the kernel's.
pub(crate) mod record {
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const STAT_CONFIG: u32 = 75;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    /// Far above any type so far.
    pub const LIMIT: u32 = 256;
}

/// `HEADER_*`: the sections that describe the recording.
pub(crate) mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OSRELEASE: u64 = 4;
    pub const VERSION: u64 = 5;
    pub const ARCH: u64 = 6;
    pub const NRCPUS: u64 = 7;
    pub const CPUDESC: u64 = 8;
    pub const CPUID: u64 = 9;
    pub const CMDLINE: u64 = 11;
    pub const EVENT_DESC: u64 = 12;
    pub const NUMA_TOPOLOGY: u64 = 14;
    pub const PMU_MAPPINGS: u64 = 16;
    pub const STAT: u64 = 19;
    pub const SAMPLE_TIME: u64 = 21;
    pub const MEM_TOPOLOGY: u64 = 22;
    pub const DIR_FORMAT: u64 = 24;
    pub const CLOCK_DATA: u64 = 29;
    pub const PMU_CAPS: u64 = 31;
}
