/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/cpu/N/ibs/op, /dev/cpu/N/ibs/fetch and /dev/cpu/N/pebs,
 * each of which samples one CPU, and of /dev/ibs, which follows tasks.
 *
 * It is permanent, and has the same layout for 32-bit and 64-bit programs.
 * docs/abi.md has the rules and the errors, and docs/sampling.md the settings.
 */
#ifndef IBS_H
#define IBS_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define IBS_ABI_VERSION 1

/*
 * Registers, as `.val` or as `.reg.FIELD`, under the AMD IBS Toolkit's names.
 * Define IBS_RAW_REGISTERS to have plain integers instead. docs/hardware.md says
 * when each field is valid, and docs/data-sources.md what a load's source means.
 */
#ifdef IBS_RAW_REGISTERS
#define IBS_REGISTER(name, ...) typedef __u64 name
#else
#define IBS_REGISTER(name, ...) \
	__extension__ typedef union { __u64 val; struct { __u64 __VA_ARGS__; } reg; } name
#endif

IBS_REGISTER(ibs_op_ctl_t,
	ibs_op_max_cnt : 16,		/* period bits 19:4 */
	ibs_op_l3_miss_only : 1,
	ibs_op_en : 1,
	ibs_op_val : 1,
	ibs_op_cnt_ctl : 1,		/* 0 counts cycles, 1 ops */
	ibs_op_max_cnt_upper : 7,	/* period bits 26:20 */
	: 5,
	ibs_op_cur_cnt : 27,
	ibs_op_ld_lat_thrsh : 4,
	ibs_op_ld_lat_en : 1);

IBS_REGISTER(ibs_op_data1_t,
	ibs_comp_to_ret_ctr : 16,
	ibs_tag_to_ret_ctr : 16,
	ibs_op_brn_resync : 1,
	ibs_op_misp_return : 1,
	ibs_op_return : 1,		/* this and the next two: valid with brn_ret */
	ibs_op_brn_taken : 1,
	ibs_op_brn_misp : 1,
	ibs_op_brn_ret : 1,		/* the op is a retired branch */
	ibs_rip_invalid : 1,
	ibs_op_brn_fuse : 1,
	ibs_op_microcode : 1,
	: 23);

IBS_REGISTER(ibs_op_data2_t,
	ibs_nb_req_src : 3,		/* data source, bits 2:0 */
	: 1,
	ibs_nb_req_dst_node : 1,	/* the source is in another NUMA node */
	ibs_nb_req_cache_hit_st : 1,	/* the source's line: 0 modified, 1 owned */
	ibs_nb_req_src_upper : 2,	/* data source, bits 4:3; from Zen 4 */
	ibs_strm_st : 1,		/* a streaming store; from Zen 6 */
	ibs_rmt_socket : 1,		/* the source is in another socket; from Zen 6 */
	: 54);

IBS_REGISTER(ibs_op_data3_t,
	ibs_ld_op : 1,			/* other fields: valid for a load or a store */
	ibs_st_op : 1,
	ibs_dc_l1_tlb_miss : 1,
	ibs_dc_l2_tlb_miss : 1,
	ibs_dc_l1_tlb_hit_2m : 1,
	ibs_dc_l1_tlb_hit_1g : 1,
	ibs_dc_l2_tlb_hit_2m : 1,
	ibs_dc_miss : 1,		/* missed the L1 data cache */
	ibs_dc_miss_acc : 1,		/* a misaligned access, not a miss */
	ibs_dc_ld_bank_con : 1,
	ibs_dc_st_bank_con : 1,
	ibs_dc_st_to_ld_fwd : 1,
	ibs_dc_st_to_ld_can : 1,
	ibs_dc_wc_mem_acc : 1,
	ibs_dc_uc_mem_acc : 1,
	ibs_dc_locked_op : 1,
	ibs_dc_no_mab_alloc : 1,	/* joined an earlier miss to the same line */
	ibs_lin_addr_valid : 1,
	ibs_phy_addr_valid : 1,
	ibs_dc_l2_tlb_hit_1g : 1,
	ibs_l2_miss : 1,
	ibs_sw_pf : 1,			/* a software prefetch */
	ibs_op_mem_width : 4,		/* n means 2^(n-1) bytes */
	ibs_op_dc_miss_open_mem_reqs : 6,
	ibs_dc_miss_lat : 16,		/* cycles, for a load that missed */
	ibs_tlb_refill_lat : 16);

IBS_REGISTER(ibs_op_data4_t, ibs_op_ld_resync : 1, : 63);
IBS_REGISTER(ibs_op_dc_phys_addr_t, ibs_dc_phys_addr : 52, : 12);

IBS_REGISTER(ibs_fetch_ctl_t,
	ibs_fetch_max_cnt : 16,		/* period bits 19:4 */
	ibs_fetch_cnt : 16,
	ibs_fetch_lat : 16,
	ibs_fetch_en : 1,
	ibs_fetch_val : 1,
	ibs_fetch_comp : 1,
	ibs_ic_miss : 1,
	ibs_phy_addr_valid : 1,
	ibs_l1_tlb_pg_sz : 2,
	ibs_l1_tlb_miss : 1,
	ibs_l2_tlb_miss : 1,
	ibs_rand_en : 1,
	ibs_fetch_l2_miss : 1,
	ibs_fetch_l3_miss_only : 1,
	ibs_fetch_oc_miss : 1,
	ibs_fetch_l3_miss : 1,
	: 2);

IBS_REGISTER(ibs_fetch_extd_ctl, ibs_itlb_refill_lat : 16, : 48);
IBS_REGISTER(ibs_fetch_phys_addr, ibs_fetch_phy_addr : 52, : 12);

#undef IBS_REGISTER

/*
 * Records. A register that is absent, or whose valid bit is clear, is zero.
 * `tsc`, `cr3`, `tid`, `pid` and `kern_mode` describe the interrupt, which comes
 * a little after the sample.
 */

/* `kern_mode` is 0, 1, or this: the addresses are those of the KVM guest that the thread runs. */
#define IBS_MODE_GUEST		2

/* The op record of a program that sends only the toolkit's ioctls: 104 bytes. */
typedef struct ibs_op_v1 {
	ibs_op_ctl_t op_ctl;
	__u64 op_rip;
	ibs_op_data1_t op_data;
	ibs_op_data2_t op_data2;
	ibs_op_data3_t op_data3;
	ibs_op_data4_t op_data4;
	__u64 dc_lin_ad;
	ibs_op_dc_phys_addr_t dc_phys_ad;
	__u64 br_target;
	__u64 tsc;
	__u64 cr3;
	__s32 tid;
	__s32 pid;
	__s32 cpu;
	__s32 kern_mode;
} ibs_op_v1_t;

/*
 * The op record of every other program: 120 bytes. The three counts at its end
 * run from open or ASSIGN_FD, and include this sample.
 */
typedef struct ibs_op {
	ibs_op_ctl_t op_ctl;
	__u64 op_rip;
	ibs_op_data1_t op_data;
	ibs_op_data2_t op_data2;
	ibs_op_data3_t op_data3;
	ibs_op_data4_t op_data4;
	__u64 dc_lin_ad;
	ibs_op_dc_phys_addr_t dc_phys_ad;
	__u64 br_target;
	__u64 tsc;
	__u64 cr3;
	__s32 tid;
	__s32 pid;
	__s32 cpu;
	__s32 kern_mode;
	__s32 micro_op_sample;		/* op samples, filtered ones too */
	__s32 mem_access_sample;	/* user-mode loads and stores among them */
	__s32 valid_mem_access_sample;	/* of those, stored with valid op_rip and dc_lin_ad */
	__u32 padding;
} ibs_op_t;

/* 64 bytes. */
typedef struct ibs_fetch {
	ibs_fetch_ctl_t fetch_ctl;
	ibs_fetch_extd_ctl fetch_ctl_extd;
	__u64 fetch_lin_ad;
	ibs_fetch_phys_addr fetch_phys_ad;
	__u64 tsc;
	__u64 cr3;
	__s32 tid;
	__s32 pid;
	__s32 cpu;
	__s32 kern_mode;
} ibs_fetch_t;

/* pebs_record.valid */
#define PEBS_VALID_IP		(1U << 0)
#define PEBS_VALID_EXACT_IP	(1U << 1)	/* else `ip` is the next instruction */
#define PEBS_VALID_REGISTERS	(1U << 2)	/* `flags` and `registers` */
#define PEBS_VALID_DATA_ADDRESS	(1U << 3)
#define PEBS_VALID_DATA_SOURCE	(1U << 4)
#define PEBS_VALID_LATENCY	(1U << 5)
#define PEBS_VALID_TSX		(1U << 6)

/* 208 bytes. */
struct pebs_record {
	__u64 flags;			/* RFLAGS */
	__u64 ip;
	__u64 registers[16];		/* AX BX CX DX SI DI BP SP R8 to R15 */
	__u64 valid;			/* PEBS_VALID_* */
	__u64 data_address;
	__u64 data_source;		/* union perf_mem_data_src: docs/data-sources.md */
	__u64 latency;			/* cycles */
	__u64 tsx;			/* as PERF_SAMPLE_TRANSACTION */
	__u64 tsc;
	__s32 tid;
	__s32 pid;
	__s32 cpu;
	__s32 kern_mode;
};

/*
 * The AMD IBS Toolkit's ioctls. The argument is a value, not a pointer, and the
 * result is the return value. Setters and RESET_BUFFER give EBUSY while enabled.
 */
#define IBS_ENABLE_V1		0x00U	/* as IBS_ENABLE, but keeps the record size */
#define IBS_DISABLE		0x01U	/* queued records stay readable */
#define GET_CUR_CNT		0x03U
#define SET_CNT			0x04U	/* the count to start each period at, in units of 16 */
#define SET_CUR_CNT		SET_CNT	/* the toolkit's 2 is FIGETBSZ, which the VFS takes */
#define GET_CNT			0x05U
#define SET_MAX_CNT		0x06U	/* the period, in units of 16 */
#define GET_MAX_CNT		0x07U
#define SET_CNT_CTL		0x08U	/* op: 0 counts cycles, 1 ops */
#define GET_CNT_CTL		0x09U
#define SET_RAND_EN		0x0AU	/* fetch: 1 randomises the low 4 bits */
#define GET_RAND_EN		0x0BU
#define SET_POLL_SIZE		0x0CU	/* records that make poll() ready */
#define GET_POLL_SIZE		0x0DU
#define SET_BUFFER_SIZE		0x0EU	/* bytes; empties the ring and zeroes GET_LOST */
#define GET_BUFFER_SIZE		0x0FU
#define RESET_BUFFER		0x10U	/* empties the ring and zeroes GET_LOST */
#define GET_LOST		0xEEU	/* samples lost since the last GET_LOST */
#define DEBUG_BUFFER		0xEFU	/* writes one line to the kernel log */
/* FIONREAD returns the number of queued records. */

/*
 * The ParCoreLab fork's ioctls, also by value. Unless IBS_SET_CONFIG has been
 * used, each makes an op device behave as that fork's driver does: it keeps only
 * user-mode loads and stores, and sends IBS_FORK_SIGNAL to registered threads.
 */
#define IBS_CTL_BACKUP		0x11U	/* saves the op engine's current count */
#define IBS_CTL_RELOAD		0x12U	/* continues from the saved count */
#define ASSIGN_FD		102U	/* sets the signal's si_int; zeroes ibs_op's counts */
#define REG_CURRENT_PROCESS	0x40086161U	/* registers the calling thread */
#define IBS_FORK_SIGNAL		44

/*
 * This driver's own ioctls. Each struct starts with its own size: set `size` to
 * sizeof the struct, and zero what you do not use. Later releases may add members
 * at the end, and the driver still accepts the sizes of ABI version 1.
 */
#define IBS_IOCTL_TYPE		0xB9
#define IBS_ENABLE		_IOW(IBS_IOCTL_TYPE, 0, struct ibs_op)	/* no argument */
#define IBS_GET_INFO		_IOWR(IBS_IOCTL_TYPE, 1, struct ibs_info)
#define IBS_GET_CONFIG		_IOWR(IBS_IOCTL_TYPE, 2, struct ibs_config)
#define IBS_SET_CONFIG		_IOWR(IBS_IOCTL_TYPE, 3, struct ibs_config)
#define IBS_GET_STATS		_IOWR(IBS_IOCTL_TYPE, 4, struct ibs_stats)
#define IBS_GET_MESSAGE		_IOWR(IBS_IOCTL_TYPE, 5, struct ibs_message)
#define IBS_SET_WORKAROUNDS	_IOW(IBS_IOCTL_TYPE, 6, struct ibs_workarounds)
#define IBS_PAUSE		_IO(IBS_IOCTL_TYPE, 7)	/* stops counting, but stays enabled */
#define IBS_RESUME		_IO(IBS_IOCTL_TYPE, 8)
#define IBS_RESTART		_IO(IBS_IOCTL_TYPE, 9)	/* after IBS_MESSAGE_OVERFLOW */
#define IBS_REGISTER_THREAD	_IO(IBS_IOCTL_TYPE, 10)	/* the caller, for ibs_config.signal */
#define IBS_UNREGISTER_THREAD	_IO(IBS_IOCTL_TYPE, 11)
#define IBS_SET_COUNTERS	_IOWR(IBS_IOCTL_TYPE, 12, struct ibs_counters)
#define IBS_GET_COUNTERS	_IOWR(IBS_IOCTL_TYPE, 13, struct ibs_counters)

#define IBS_DEVICE_OP		0
#define IBS_DEVICE_FETCH	1
#define IBS_DEVICE_PEBS		2

/* Errata and quirks. docs/hardware.md says which CPUs have them. */
#define IBS_ERRATUM_420		(1U << 0)	/* op: stopping can raise endless NMIs */
#define IBS_ERRATUM_718		(1U << 1)	/* op: TLB flags are never cleared */
#define IBS_ERRATUM_1197	(1U << 2)	/* fetch: false samples at address 0 */
#define IBS_ERRATUM_FETCH_RESET	(1U << 3)	/* fetch: must be disabled to re-arm */
#define IBS_ERRATUM_719		(1U << 4)	/* fetch: ignores the start count */
#define IBS_ERRATUM_717		(1U << 5)	/* this and those below affect only decoding */
#define IBS_ERRATUM_1238	(1U << 6)
#define IBS_ERRATUM_1293	(1U << 7)
#define IBS_ERRATUM_1347	(1U << 8)

/* ibs_info.state */
#define IBS_STATE_ENABLED	(1U << 0)
#define IBS_STATE_PAUSED	(1U << 1)
#define IBS_STATE_FULL		(1U << 2)	/* stopped by a full ring, until IBS_RESTART */
#define IBS_STATE_CONFINED	(1U << 3)	/* unprivileged: see docs/access.md */
#define IBS_STATE_CLAIMS_PMU	(1U << 4)	/* enabling reserves the engine with a perf event */
#define IBS_STATE_ZEN1_ENABLED	(1U << 5)	/* the parameter zen1_enable turned IBS on */

struct ibs_info {
	__u32 size;
	__u32 abi_version;
	__u32 device;		/* IBS_DEVICE_* */
	__u32 cpu;
	__u32 family;
	__u32 model;
	__u32 stepping;
	__u32 capabilities;	/* EAX of CPUID 0x8000001B; 0 on Intel */
	__u32 errata;		/* IBS_ERRATUM_* that this CPU has */
	__u32 workarounds;	/* IBS_ERRATUM_* that this device works around */
	__u32 state;		/* IBS_STATE_* */
	__u32 record_size;	/* what read() delivers now */
	__u64 min_period;
	__u64 max_period;
	__u64 max_buffer_size;
	__u64 map_size;		/* the length to give mmap() */
	__u32 max_sample_rate;	/* per second, before throttling */
	__u32 tsc_khz;
};

/* Overrides the driver's choice of workarounds, until close. Needs CAP_SYS_ADMIN. */
struct ibs_workarounds {
	__u32 size;
	__u32 on;		/* IBS_ERRATUM_* to work around */
	__u32 off;		/* IBS_ERRATUM_* not to work around */
	__u32 reserved;
};

/*
 * After EINVAL: the name of the invalid field, and its valid values, which are
 * the multiples of `step` from `min` to `max`.
 */
struct ibs_refusal {
	char field[24];
	__u64 min;
	__u64 max;		/* if `step` is 0: the bits that may be set */
	__u64 step;
};

/* ibs_config.flags */
#define IBS_COUNT_CYCLES	(1U << 0)	/* op: the period is in cycles, not ops */
#define IBS_NO_JITTER		(1U << 1)	/* do not shorten periods at random */
#define IBS_SOFTWARE_FILTERS	(1U << 2)	/* do not use the hardware's filters */
#define IBS_STOP_WHEN_FULL	(1U << 3)	/* stop at a full ring, instead of losing samples */

/* ibs_config.require: a sample must meet all of these. */
#define IBS_REQUIRE_USER	(1U << 0)	/* the instruction address is in user space */
#define IBS_REQUIRE_KERNEL	(1U << 1)
#define IBS_REQUIRE_NOT_IDLE	(1U << 2)
#define IBS_REQUIRE_MISS	(1U << 3)	/* missed the first-level cache */
#define IBS_REQUIRE_L3_MISS	(1U << 4)
#define IBS_REQUIRE_ADDRESSES	(1U << 5)	/* valid instruction and data addresses */
#define IBS_REQUIRE_REGISTERED	(1U << 6)	/* a registered thread, if there are any */

/* ibs_config.kinds: an op must be one of these. */
#define IBS_KIND_LOAD		(1U << 0)
#define IBS_KIND_STORE		(1U << 1)
#define IBS_KIND_BRANCH		(1U << 2)
#define IBS_KIND_LOCKED		(1U << 3)
#define IBS_KIND_STREAMING_STORE (1U << 4)

/* ibs_config.sources: a load's data must come from one of these. */
#define IBS_SOURCE_L1		(1U << 0)
#define IBS_SOURCE_L2		(1U << 1)
#define IBS_SOURCE_L3		(1U << 2)	/* or a core that shares this L3 */
#define IBS_SOURCE_PEER_CACHE	(1U << 3)	/* another cache in this NUMA node; on Zen 1 to 3, or L3 */
#define IBS_SOURCE_REMOTE_CACHE	(1U << 4)
#define IBS_SOURCE_LOCAL_DRAM	(1U << 5)
#define IBS_SOURCE_REMOTE_DRAM	(1U << 6)
#define IBS_SOURCE_PERSISTENT	(1U << 7)
#define IBS_SOURCE_CXL		(1U << 8)
#define IBS_SOURCE_IO		(1U << 9)
#define IBS_SOURCE_OTHER	(1U << 10)

/* ibs_config.target_type */
#define IBS_TARGET_NONE		0
#define IBS_TARGET_THREAD	1
#define IBS_TARGET_PROCESS	2	/* with its threads and descendants */
#define IBS_TARGET_DESCENDANTS	3	/* a process's descendants, but not itself */
#define IBS_TARGET_MAX_DEPTH	32	/* generations of descendants */

/* ibs_config.event_type */
#define PEBS_EVENT_LOADS	0	/* with `min_latency` as the threshold */
#define PEBS_EVENT_STORES	1
#define PEBS_EVENT_RAW		2
#define PEBS_EVENT_LOADS_AND_STORES 3	/* recordings only; `period` is that of the loads */

/* The hardware counts every store but only some loads, so the stores' period is this much longer. */
#define PEBS_STORE_PERIOD_FACTOR 19

/* Only `size` and `period` must be set: a filter that is zero passes everything. */
struct ibs_config {
	__u32 size;
	__u32 flags;
	struct ibs_refusal refusal;	/* written by the driver */
	__u64 period;		/* ops, cycles or fetches, in steps of 16; or PEBS events */
	__u64 restart_period;	/* the first period after IBS_RESTART; 0: `period` */
	__u32 random_mask;	/* each period but the first gets (seed & mask) added */
	__u32 random_seed;	/* the first seed; the next is 16807 * seed mod (2^31 - 1) */
	__u32 require;		/* IBS_REQUIRE_* */
	__u32 kinds;		/* IBS_KIND_* */
	__u32 sources;		/* IBS_SOURCE_* */
	__u32 min_latency;	/* in cycles, for a load that missed or a fetch */
	__u64 code_start;	/* keeps start <= address < end, here and for data */
	__u64 code_end;
	__u64 data_start;
	__u64 data_end;
	__u32 target_type;
	__s32 target;		/* a thread or process id in the opener's pid namespace */
	__u32 signal;		/* sent to a registered thread when its sample is stored */
	__s32 cookie;		/* the signal's si_int; on x86-64 also its si_fd */
	__u32 event_type;	/* PEBS only */
	__u32 reserved;
	__u64 event;		/* for PEBS_EVENT_RAW: as perf's raw config */
};

/* Indices of ibs_stats.filtered: the first filter that rejected a sample. */
#define IBS_FILTERED_CONFINED	0
#define IBS_FILTERED_TASK	1	/* the target, IBS_REQUIRE_NOT_IDLE or _REGISTERED */
#define IBS_FILTERED_MODE	2
#define IBS_FILTERED_CODE	3
#define IBS_FILTERED_KIND	4
#define IBS_FILTERED_MISS	5
#define IBS_FILTERED_LATENCY	6
#define IBS_FILTERED_DATA	7	/* data range, or an address that is not valid */
#define IBS_FILTERED_SOURCE	8

/* Indices of ibs_stats.discarded: why the driver dropped a sample before the filters. */
#define IBS_DISCARDED_STOPPED	0	/* it came while or after the engine was stopped */
#define IBS_DISCARDED_ERRATUM	1	/* it was a false sample: IBS_ERRATUM_1197 */
#define IBS_DISCARDED_COLLISION	2	/* it came during a change to the device, or perf dropped it */

/* Statistics since open. taken = stored + lost + all of filtered + all of discarded. */
struct ibs_stats {
	__u32 size;
	__u32 reserved;
	__u64 taken;		/* every sample that reached the driver */
	__u64 stored;		/* written to the ring */
	__u64 lost;		/* the ring was full */
	__u64 filtered[16];	/* by IBS_FILTERED_* */
	__u64 discarded[8];	/* by IBS_DISCARDED_* */
	__u64 throttles;	/* times that sampling was suspended to limit its load */
	__u64 throttled_ns;	/* for how long in all; PEBS has only the turns that it gave */
	__u64 wakeups;		/* times that the interrupt handler woke a reader */
	__u64 signals;
	__u64 events;		/* PEBS: how often the sampled event has occurred */
};

#define IBS_MESSAGE_OVERFLOW	1	/* the ring is full, and sampling has stopped */
#define IBS_MESSAGE_TARGET_EXIT	2

/* poll() reports POLLPRI while a message waits. With none, IBS_GET_MESSAGE gives EAGAIN. */
struct ibs_message {
	__u32 size;
	__u32 type;
};

#define IBS_MAX_COUNTERS	6

struct ibs_counter {
	__u64 event;		/* an event-select value, with its user and kernel bits */
	__u64 value;
	__u64 enabled_ns;
	__u64 running_ns;	/* less than enabled_ns if perf multiplexed the counter */
};

/* Core counters that run on the device's CPU while the device is enabled. */
struct ibs_counters {
	__u32 size;
	__u32 count;
	struct ibs_refusal refusal;	/* written by the driver */
	__s32 thread;		/* count this thread and its later children; 0: the whole CPU */
	__u32 reserved;
	struct ibs_counter counters[IBS_MAX_COUNTERS];
};

/*
 * The first page of the mapping. Slot i is at data_offset + i * record_size.
 * Load `head` with acquire, use the slots from `tail` up to it, and store `tail`
 * with release. Both wrap to 0 at `slots`; the ring is empty when they are equal.
 */
struct ibs_ring {
	__u32 record_size;
	__u32 slots;
	__u32 data_offset;
	__u32 reserved0[29];
	__u32 head;		/* written by the driver */
	__u32 reserved1[31];
	__u32 tail;		/* written by the reader */
	__u32 reserved2[31];
};

/*
 * Recordings. Each open of /dev/ibs is one, and docs/recording-api.md has the rules.
 * This program samples its own threads:
 *
 *	#include <err.h>
 *	#include <fcntl.h>
 *	#include <pthread.h>
 *	#include <stdint.h>
 *	#include <stdio.h>
 *	#include <sys/ioctl.h>
 *	#include <unistd.h>
 *	#include <ibs.h>
 *
 *	static void *work(void *unused)
 *	{
 *		for (volatile int i = 0; i < 1000000; i++)
 *			;
 *		return unused;
 *	}
 *
 *	int main(void)
 *	{
 *		static uint64_t buffer[4096];
 *		__s32 self = getpid();
 *		struct ibs_config config = {
 *			.size = sizeof(config), .period = 65536, .require = IBS_REQUIRE_USER };
 *		struct ibs_recording recording = {
 *			.size = sizeof(recording), .follow = IBS_FOLLOW_PROCESSES,
 *			.target_count = 1, .targets = (uintptr_t)&self };
 *		int fd = open("/dev/ibs", O_RDONLY | O_CLOEXEC);
 *		pthread_t threads[2];
 *		ssize_t length;
 *
 *		if (fd < 0 || ioctl(fd, IBS_SAMPLE_OP, &config) || ioctl(fd, IBS_START, &recording))
 *			err(1, "/dev/ibs %s%s", config.refusal.field, recording.refusal.field);
 *		for (int i = 0; i < 2; i++)
 *			pthread_create(&threads[i], NULL, work, NULL);
 *		for (int i = 0; i < 2; i++)
 *			pthread_join(threads[i], NULL);
 *		ioctl(fd, IBS_DISABLE);
 *
 *		while ((length = read(fd, buffer, sizeof(buffer))) > 0) {
 *			struct ibs_header *record;
 *
 *			for (ssize_t at = 0; at < length; at += record->size) {
 *				record = (struct ibs_header *)((char *)buffer + at);
 *				if (record->type == IBS_RECORD_OP) {
 *					struct ibs_op *op = (struct ibs_op *)(record + 1);
 *
 *					printf("thread %d at %#llx\n", op->tid, op->op_rip);
 *				}
 *			}
 *		}
 *		return length < 0;
 *	}
 *
 * Besides the ioctls below, a recording takes IBS_GET_INFO (set `device` first),
 * IBS_PAUSE, IBS_RESUME, IBS_DISABLE, IBS_SET_COUNTERS, IBS_GET_COUNTERS,
 * IBS_REGISTER_THREAD and IBS_UNREGISTER_THREAD.
 */
#define IBS_SAMPLE_OP		_IOWR(IBS_IOCTL_TYPE, 32, struct ibs_config)
#define IBS_SAMPLE_FETCH	_IOWR(IBS_IOCTL_TYPE, 33, struct ibs_config)
#define IBS_SAMPLE_PEBS		_IOWR(IBS_IOCTL_TYPE, 34, struct ibs_config)
#define IBS_SET_STACKS		_IOWR(IBS_IOCTL_TYPE, 35, struct ibs_stack_config)
#define IBS_START		_IOWR(IBS_IOCTL_TYPE, 40, struct ibs_recording)
#define IBS_SET_PERIOD		_IOWR(IBS_IOCTL_TYPE, 41, struct ibs_period)
#define IBS_GET_RECORDING_STATS	_IOWR(IBS_IOCTL_TYPE, 42, struct ibs_recording_stats)
#define IBS_GET_TIME		_IOWR(IBS_IOCTL_TYPE, 43, struct ibs_time)

/* ibs_recording.follow */
#define IBS_FOLLOW_THREADS	1	/* the threads in `targets`, and nothing that they start */
#define IBS_FOLLOW_PROCESSES	2	/* the processes in `targets`, and all their descendants */
#define IBS_FOLLOW_CHILDREN	3	/* the processes that the calling thread starts later, likewise */
#define IBS_FOLLOW_CGROUP	4	/* `targets` is one descriptor of a cgroup v2 directory */
#define IBS_FOLLOW_CPUS		5	/* every task that the opener may see */

/* ibs_recording.flags */
#define IBS_START_PAUSED	(1U << 0)	/* sample nothing until IBS_RESUME */
#define IBS_LOSSLESS		(1U << 1)	/* a sampled thread waits for a slow reader */

#define IBS_MAX_TARGETS		4096
#define IBS_MAX_RECORDINGS	64		/* that one user may have open */
#define IBS_MAX_RING_SIZE	(1U << 30)
#define IBS_MAX_CONFINED_MEMORY	(1U << 30)	/* all rings of one confined user together */

/* Only `size`, `follow` and its targets must be set. */
struct ibs_recording {
	__u32 size;
	__u32 flags;
	struct ibs_refusal refusal;	/* written by the driver */
	__u32 follow;		/* IBS_FOLLOW_* */
	__u32 target_count;
	__u64 targets;		/* the address of an array of __s32 */
	__u32 reserved;
	__u32 cpu_count;	/* 0: every CPU that is present */
	__u64 cpus;		/* the address of an array of __u32: the CPUs to sample on */
	__u32 ring_size;	/* bytes for each CPU, a multiple of 4096; 0: IBS_DEFAULT_RING_SIZE */
	__u32 task_ring_size;	/* likewise, at least 16384, for the task and mapping records */
	__u32 watermark;	/* bytes in one ring that wake the reader, up to half; 0: a quarter */
	__u32 reserved2;
};

#define IBS_DEFAULT_RING_SIZE	(1U << 18)

/* Changes the period of one engine of a recording that has started. */
struct ibs_period {
	__u32 size;
	__u32 device;		/* IBS_DEVICE_* */
	struct ibs_refusal refusal;	/* written by the driver */
	__u64 period;
};

/*
 * The time now, as in a recording's records. That is the time-stamp counter, unless
 * Linux has found it unstable: then it is a clock of that rate which all CPUs share.
 */
struct ibs_time {
	__u32 size;
	__u32 reserved;
	__u64 tsc;
};

#define IBS_ALL_CPUS		(-1)

/* Totals since IBS_START. The caller sets `size`, `device` and `cpu`. */
struct ibs_recording_stats {
	__u32 size;
	__u32 device;		/* IBS_DEVICE_* */
	__s32 cpu;		/* or IBS_ALL_CPUS */
	__u32 threads;		/* followed now. This and the next four are of the whole recording */
	__u64 missed_threads;	/* could not be followed, or gained privileges and were let go */
	__u64 lost_task_records;	/* found the task ring full, or could not be made */
	__u64 waits;		/* IBS_LOSSLESS: times that a thread waited for the reader */
	__u64 waited_ns;
	/*
	 * How long the threads or CPUs ran while they were to be sampled, and for how
	 * much of that they had the engine. For threads, only IBS_ALL_CPUS gives these
	 * two, `samples.events`, PEBS stalls and the PEBS records that perf has dropped.
	 */
	__u64 enabled_ns;
	__u64 running_ns;
	struct ibs_stats samples;
};

/*
 * mmap() offsets of a recording's rings. The length is 4096 more than the ring's
 * size. The first page is a struct ibs_ring whose slots have 8 bytes. A record
 * takes several slots, and never wraps round the end.
 */
#define IBS_MAP_TASK_RING	0
#define IBS_MAP_CPU_RING(cpu)	(4096 * (1 + (cpu)))

/* Starts every record, as struct perf_event_header does. Skip a type that you do not know. */
struct ibs_header {
	__u32 type;		/* IBS_RECORD_* */
	__u16 misc;
	__u16 size;		/* with this header; a multiple of 8. Records may grow at the end */
};

#define IBS_MAX_RECORD_SIZE	8192	/* read() needs at least this much room */

#define IBS_RECORD_PAD		1	/* fills the end of a mapped ring */
#define IBS_RECORD_OP		2	/* the header, then struct ibs_op */
#define IBS_RECORD_FETCH	3	/* the header, then struct ibs_fetch */
#define IBS_RECORD_PEBS		4	/* the header, then struct pebs_record */
#define IBS_RECORD_NAME		16	/* these four are a struct ibs_task_record */
#define IBS_RECORD_FORK		17
#define IBS_RECORD_EXEC		18
#define IBS_RECORD_EXIT		19
#define IBS_RECORD_MAPPING	20	/* these two are a struct ibs_mapping_record */
#define IBS_RECORD_UNMAP	21
#define IBS_RECORD_GAP		22	/* a struct ibs_gap_record */

#define IBS_MAX_FRAMES		1024
#define IBS_MAX_STACK_COPY	65528
#define IBS_MAX_STACK_RECORD_SIZE 65528	/* with stacks, read() may need this much room */

/* ibs_stack_config.flags */
#define IBS_FRAME_POINTERS	(1U << 0)	/* walk user frames; keep only BP and SP, and copy up to BP */

/*
 * Gives each sample of a recording its call stack. The `misc` of a sample's header
 * is then the offset of its struct ibs_stack in the record; without stacks it is 0.
 */
struct ibs_stack_config {
	__u32 size;
	__u32 flags;
	struct ibs_refusal refusal;	/* written by the driver */
	__u32 max_frames;	/* of each kind, from 1 */
	__u32 copy_size;	/* the most bytes of user stack to copy, a multiple of 8 */
};

/* ibs_stack.kernel_end and user_end: why there are no more frames of that kind. */
#define IBS_STACK_COMPLETE	0	/* the outermost was reached, or there are none to give */
#define IBS_STACK_TOO_DEEP	1	/* there were more than `max_frames` */
#define IBS_STACK_UNREADABLE	2	/* the next is not in ordinary memory that is present */
#define IBS_STACK_BROKEN	3	/* the next makes no sense, as without frame pointers */
#define IBS_STACK_NOT_WALKED	4	/* only the first is given: unwind the copy */
#define IBS_STACK_NO_REGISTERS	5	/* the thread was entering or leaving the kernel */
#define IBS_STACK_GUEST		6	/* the sample is a KVM guest's */

/* ibs_stack.flags */
#define IBS_STACK_32_BIT	(1U << 0)	/* the user code is 32-bit */

/* Bits of ibs_stack.register_mask are x86-64's DWARF numbers: AX DX CX BX SI DI BP SP R8 to R15. */
#define IBS_REGISTER_BP		6
#define IBS_REGISTER_SP		7

/*
 * The call stack that a sample's interrupt found. After this struct come the
 * kernel frames, the user frames and the user registers, each a __u64, and then
 * the copy of the user stack from SP upwards.
 *
 * Frames come innermost first. The first of each kind is the address of the
 * instruction that was about to run, and the others are return addresses.
 */
struct ibs_stack {
	__u32 size;		/* with all that follows; a multiple of 8 */
	__u16 kernel_frames;
	__u16 user_frames;
	__u16 register_mask;	/* the registers that follow, lowest bit first */
	__u16 copy_size;	/* in bytes */
	__u16 flags;
	__u8 kernel_end;
	__u8 user_end;
};

/* ibs_header.misc of IBS_RECORD_EXIT: the thread lives on, but is no longer followed. */
#define IBS_MISC_DETACHED	(1U << 0)

struct ibs_task_record {
	struct ibs_header header;
	__u64 tsc;		/* from when it holds, on the samples' clock */
	__s32 tid;
	__s32 pid;
	__s32 parent_tid;	/* IBS_RECORD_FORK: who started it. A new thread has pid == parent_pid */
	__s32 parent_pid;
	char name[16];		/* the thread's, padded with zeros */
};

/* ibs_gap_record.cause */
#define IBS_GAP_UNFOLLOWED	1	/* from `tsc` on, the thread is not sampled */
#define IBS_GAP_SHARED		2	/* up to `tsc`, it had `device` for only a part of its time */
#define IBS_GAP_LATE		3	/* it was found only at `tsc`, and may have run unsampled */

/*
 * Says which thread lacks samples. struct ibs_recording_stats has the totals of
 * the first two causes, so their records are left out if the task ring is half
 * full. IBS_GAP_UNFOLLOWED is also left out if a search of a cgroup or of CPUs
 * found the thread, since the next search tries again. A later task record of
 * the thread ends that gap.
 */
struct ibs_gap_record {
	struct ibs_header header;
	__u64 tsc;
	__s32 tid;
	__s32 pid;
	__u32 cause;		/* IBS_GAP_* */
	__u32 device;		/* IBS_DEVICE_*. This and the rest are for IBS_GAP_SHARED */
	__u64 enabled_ns;	/* as in struct ibs_recording_stats, for this thread alone */
	__u64 running_ns;
};

/* ibs_mapping_record.flags */
#define IBS_MAPPING_READ	(1U << 0)
#define IBS_MAPPING_WRITE	(1U << 1)
#define IBS_MAPPING_EXEC	(1U << 2)
#define IBS_MAPPING_SHARED	(1U << 3)

/*
 * What a process has in a range, which replaces whatever that overlaps. There is
 * one for every user address in a sample, with a `tsc` that is not later than the
 * sample's. IBS_RECORD_UNMAP says that nothing, or nothing known, is there.
 *
 * The name is at `name_offset` in the record, and ends with a zero: the file's
 * path, a name such as "[heap]", or "" for anonymous memory.
 */
struct ibs_mapping_record {
	struct ibs_header header;
	__u64 tsc;
	__s32 tid;
	__s32 pid;
	__u64 start;
	__u64 end;
	__u64 offset;		/* of `start` in the file */
	__u64 file_size;
	__s64 modified_ns;	/* the file's mtime, since 1970 */
	__u64 device;		/* these two are as in stat(), or 0 for private anonymous memory */
	__u64 inode;
	__u32 flags;		/* IBS_MAPPING_* */
	__u16 name_offset;
	__u16 build_id_size;	/* 0 if the file has none */
	__u8 build_id[32];
};

#endif /* IBS_H */
