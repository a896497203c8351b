// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers from Linux's `include/uapi/linux/perf_event.h`.

/// The size of `struct perf_event_header`.
pub(crate) const HEADER_SIZE: usize = 8;

/// `PERF_SAMPLE_*`: what a sample has.
#[expect(missing_docs, reason = "the kernel's names")]
pub mod sample_type {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// `PERF_RECORD_*`.
pub(crate) mod record {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const UNTHROTTLE: u32 = 6;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const KSYMBOL: u32 = 17;
}

/// `PERF_RECORD_MISC_*`.
pub(crate) mod misc {
    pub const CPUMODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const GUEST_KERNEL: u16 = 4;
    pub const GUEST_USER: u16 = 5;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// perf's own: a BPF filter dropped the samples.
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;

    pub fn is_guest(misc: u16) -> bool {
        matches!(misc & CPUMODE, GUEST_KERNEL | GUEST_USER)
    }
}

/// `PERF_FORMAT_*`.
pub(crate) mod read_format {
    pub const TIMES: u64 = 0b11;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

/// `PERF_SAMPLE_BRANCH_*`.
pub(crate) mod branch {
    pub const HW_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
}

/// `PERF_CONTEXT_*`: the marks in a call chain that say whose frames follow.
pub(crate) mod context {
    pub const KERNEL: u64 = -128_i64 as u64;
    pub const USER: u64 = -512_i64 as u64;
    /// No address is this high.
    pub const MAX: u64 = -4095_i64 as u64;
}

/// `PERF_REG_X86_*`, from `arch/x86/include/uapi/asm/perf_regs.h`.
pub(crate) mod register {
    pub const SP: u32 = 7;
    pub const FLAGS: u32 = 9;
    /// `PERF_SAMPLE_REGS_ABI_*`.
    pub const ABI_32: u64 = 1;
    pub const ABI_64: u64 = 2;
    /// AX, BX, CX, DX, SI, DI, BP and SP, and R8 to R15: the order of `struct pebs_record`.
    pub const GENERAL: [u32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
    /// `PERF_SAMPLE_REGS_ABI_SIMD`: vector registers follow the others.
    pub const ABI_SIMD: u64 = 1 << 2;
}

/// The `prot` and `flags` of `mmap`.
pub(crate) mod mman {
    pub const PROT_READ: u32 = 1;
    pub const PROT_WRITE: u32 = 2;
    pub const PROT_EXEC: u32 = 4;
    pub const MAP_SHARED: u32 = 1;
    pub const MAP_PRIVATE: u32 = 2;
}

/// `perf_event_attr.type`.
pub(crate) mod pmu {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    /// From here on, a PMU gets the next free number when it registers.
    pub const FIRST_DYNAMIC: u32 = 6;
    /// The numbers that `ibs export` gives to `ibs_fetch` and `ibs_op`.
    pub const EXPORTED_FETCH: u32 = 10;
    pub const EXPORTED_OP: u32 = 11;
}
