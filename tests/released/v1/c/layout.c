// SPDX-License-Identifier: GPL-2.0
/* Every number, member and register field of the header. The compiler checks the first two. */
#include <stddef.h>

#include "check.h"

#define HOLDS(condition) _Static_assert(condition, #condition)
#define MEMBER(name, member, type, offset)            \
	HOLDS(offsetof(struct name, member) == offset); \
	HOLDS(__builtin_types_compatible_p(__typeof__(((struct name *)0)->member), type))

/* The size of a struct that can grow is part of its ioctl's number, and the driver ignores it. */
#define WITHOUT_SIZE(number) ((number) & ~IOCSIZE_MASK)

HOLDS(IBS_ABI_VERSION >= 1);
HOLDS(PEBS_VALID_IP == 1);
HOLDS(PEBS_VALID_EXACT_IP == 2);
HOLDS(PEBS_VALID_REGISTERS == 4);
HOLDS(PEBS_VALID_DATA_ADDRESS == 8);
HOLDS(PEBS_VALID_DATA_SOURCE == 0x10);
HOLDS(PEBS_VALID_LATENCY == 0x20);
HOLDS(PEBS_VALID_TSX == 0x40);
HOLDS(IBS_ENABLE_V1 == 0);
HOLDS(IBS_DISABLE == 1);
HOLDS(GET_CUR_CNT == 3);
HOLDS(SET_CNT == 4);
HOLDS(SET_CUR_CNT == 4);
HOLDS(GET_CNT == 5);
HOLDS(SET_MAX_CNT == 6);
HOLDS(GET_MAX_CNT == 7);
HOLDS(SET_CNT_CTL == 8);
HOLDS(GET_CNT_CTL == 9);
HOLDS(SET_RAND_EN == 10);
HOLDS(GET_RAND_EN == 11);
HOLDS(SET_POLL_SIZE == 12);
HOLDS(GET_POLL_SIZE == 13);
HOLDS(SET_BUFFER_SIZE == 14);
HOLDS(GET_BUFFER_SIZE == 15);
HOLDS(RESET_BUFFER == 0x10);
HOLDS(GET_LOST == 0xee);
HOLDS(DEBUG_BUFFER == 0xef);
HOLDS(IBS_CTL_BACKUP == 0x11);
HOLDS(IBS_CTL_RELOAD == 0x12);
HOLDS(ASSIGN_FD == 102);
HOLDS(REG_CURRENT_PROCESS == 0x40086161);
HOLDS(IBS_FORK_SIGNAL == 44);
HOLDS(IBS_IOCTL_TYPE == 0xb9);
HOLDS(IBS_ENABLE == 0x4078b900);
HOLDS(WITHOUT_SIZE(IBS_GET_INFO) == 0xc000b901);
HOLDS(WITHOUT_SIZE(IBS_GET_CONFIG) == 0xc000b902);
HOLDS(WITHOUT_SIZE(IBS_SET_CONFIG) == 0xc000b903);
HOLDS(WITHOUT_SIZE(IBS_GET_STATS) == 0xc000b904);
HOLDS(WITHOUT_SIZE(IBS_GET_MESSAGE) == 0xc000b905);
HOLDS(WITHOUT_SIZE(IBS_SET_WORKAROUNDS) == 0x4000b906);
HOLDS(IBS_PAUSE == 0xb907);
HOLDS(IBS_RESUME == 0xb908);
HOLDS(IBS_RESTART == 0xb909);
HOLDS(IBS_REGISTER_THREAD == 0xb90a);
HOLDS(IBS_UNREGISTER_THREAD == 0xb90b);
HOLDS(WITHOUT_SIZE(IBS_SET_COUNTERS) == 0xc000b90c);
HOLDS(WITHOUT_SIZE(IBS_GET_COUNTERS) == 0xc000b90d);
HOLDS(IBS_DEVICE_OP == 0);
HOLDS(IBS_DEVICE_FETCH == 1);
HOLDS(IBS_DEVICE_PEBS == 2);
HOLDS(IBS_ERRATUM_420 == 1);
HOLDS(IBS_ERRATUM_718 == 2);
HOLDS(IBS_ERRATUM_1197 == 4);
HOLDS(IBS_ERRATUM_FETCH_RESET == 8);
HOLDS(IBS_ERRATUM_719 == 0x10);
HOLDS(IBS_ERRATUM_717 == 0x20);
HOLDS(IBS_ERRATUM_1238 == 0x40);
HOLDS(IBS_ERRATUM_1293 == 0x80);
HOLDS(IBS_ERRATUM_1347 == 0x100);
HOLDS(IBS_STATE_ENABLED == 1);
HOLDS(IBS_STATE_PAUSED == 2);
HOLDS(IBS_STATE_FULL == 4);
HOLDS(IBS_STATE_CONFINED == 8);
HOLDS(IBS_STATE_CLAIMS_PMU == 0x10);
HOLDS(IBS_STATE_ZEN1_ENABLED == 0x20);
HOLDS(IBS_COUNT_CYCLES == 1);
HOLDS(IBS_NO_JITTER == 2);
HOLDS(IBS_SOFTWARE_FILTERS == 4);
HOLDS(IBS_STOP_WHEN_FULL == 8);
HOLDS(IBS_REQUIRE_USER == 1);
HOLDS(IBS_REQUIRE_KERNEL == 2);
HOLDS(IBS_REQUIRE_NOT_IDLE == 4);
HOLDS(IBS_REQUIRE_MISS == 8);
HOLDS(IBS_REQUIRE_L3_MISS == 0x10);
HOLDS(IBS_REQUIRE_ADDRESSES == 0x20);
HOLDS(IBS_REQUIRE_REGISTERED == 0x40);
HOLDS(IBS_KIND_LOAD == 1);
HOLDS(IBS_KIND_STORE == 2);
HOLDS(IBS_KIND_BRANCH == 4);
HOLDS(IBS_KIND_LOCKED == 8);
HOLDS(IBS_KIND_STREAMING_STORE == 0x10);
HOLDS(IBS_SOURCE_L1 == 1);
HOLDS(IBS_SOURCE_L2 == 2);
HOLDS(IBS_SOURCE_L3 == 4);
HOLDS(IBS_SOURCE_PEER_CACHE == 8);
HOLDS(IBS_SOURCE_REMOTE_CACHE == 0x10);
HOLDS(IBS_SOURCE_LOCAL_DRAM == 0x20);
HOLDS(IBS_SOURCE_REMOTE_DRAM == 0x40);
HOLDS(IBS_SOURCE_PERSISTENT == 0x80);
HOLDS(IBS_SOURCE_CXL == 0x100);
HOLDS(IBS_SOURCE_IO == 0x200);
HOLDS(IBS_SOURCE_OTHER == 0x400);
HOLDS(IBS_TARGET_NONE == 0);
HOLDS(IBS_TARGET_THREAD == 1);
HOLDS(IBS_TARGET_PROCESS == 2);
HOLDS(IBS_TARGET_DESCENDANTS == 3);
HOLDS(IBS_TARGET_MAX_DEPTH == 32);
HOLDS(PEBS_EVENT_LOADS == 0);
HOLDS(PEBS_EVENT_STORES == 1);
HOLDS(PEBS_EVENT_RAW == 2);
HOLDS(IBS_FILTERED_CONFINED == 0);
HOLDS(IBS_FILTERED_TASK == 1);
HOLDS(IBS_FILTERED_MODE == 2);
HOLDS(IBS_FILTERED_CODE == 3);
HOLDS(IBS_FILTERED_KIND == 4);
HOLDS(IBS_FILTERED_MISS == 5);
HOLDS(IBS_FILTERED_LATENCY == 6);
HOLDS(IBS_FILTERED_DATA == 7);
HOLDS(IBS_FILTERED_SOURCE == 8);
HOLDS(IBS_DISCARDED_STOPPED == 0);
HOLDS(IBS_DISCARDED_ERRATUM == 1);
HOLDS(IBS_DISCARDED_COLLISION == 2);
HOLDS(IBS_MESSAGE_OVERFLOW == 1);
HOLDS(IBS_MESSAGE_TARGET_EXIT == 2);
HOLDS(IBS_MAX_COUNTERS == 6);

HOLDS(sizeof(struct ibs_op_v1) == 104);
HOLDS(__builtin_types_compatible_p(ibs_op_v1_t, struct ibs_op_v1));
MEMBER(ibs_op_v1, op_ctl, ibs_op_ctl_t, 0);
MEMBER(ibs_op_v1, op_rip, __u64, 8);
MEMBER(ibs_op_v1, op_data, ibs_op_data1_t, 16);
MEMBER(ibs_op_v1, op_data2, ibs_op_data2_t, 24);
MEMBER(ibs_op_v1, op_data3, ibs_op_data3_t, 32);
MEMBER(ibs_op_v1, op_data4, ibs_op_data4_t, 40);
MEMBER(ibs_op_v1, dc_lin_ad, __u64, 48);
MEMBER(ibs_op_v1, dc_phys_ad, ibs_op_dc_phys_addr_t, 56);
MEMBER(ibs_op_v1, br_target, __u64, 64);
MEMBER(ibs_op_v1, tsc, __u64, 72);
MEMBER(ibs_op_v1, cr3, __u64, 80);
MEMBER(ibs_op_v1, tid, __s32, 88);
MEMBER(ibs_op_v1, pid, __s32, 92);
MEMBER(ibs_op_v1, cpu, __s32, 96);
MEMBER(ibs_op_v1, kern_mode, __s32, 100);

HOLDS(sizeof(struct ibs_op) == 120);
HOLDS(__builtin_types_compatible_p(ibs_op_t, struct ibs_op));
MEMBER(ibs_op, op_ctl, ibs_op_ctl_t, 0);
MEMBER(ibs_op, op_rip, __u64, 8);
MEMBER(ibs_op, op_data, ibs_op_data1_t, 16);
MEMBER(ibs_op, op_data2, ibs_op_data2_t, 24);
MEMBER(ibs_op, op_data3, ibs_op_data3_t, 32);
MEMBER(ibs_op, op_data4, ibs_op_data4_t, 40);
MEMBER(ibs_op, dc_lin_ad, __u64, 48);
MEMBER(ibs_op, dc_phys_ad, ibs_op_dc_phys_addr_t, 56);
MEMBER(ibs_op, br_target, __u64, 64);
MEMBER(ibs_op, tsc, __u64, 72);
MEMBER(ibs_op, cr3, __u64, 80);
MEMBER(ibs_op, tid, __s32, 88);
MEMBER(ibs_op, pid, __s32, 92);
MEMBER(ibs_op, cpu, __s32, 96);
MEMBER(ibs_op, kern_mode, __s32, 100);
MEMBER(ibs_op, micro_op_sample, __s32, 104);
MEMBER(ibs_op, mem_access_sample, __s32, 108);
MEMBER(ibs_op, valid_mem_access_sample, __s32, 112);
MEMBER(ibs_op, padding, __u32, 116);

HOLDS(sizeof(struct ibs_fetch) == 64);
HOLDS(__builtin_types_compatible_p(ibs_fetch_t, struct ibs_fetch));
MEMBER(ibs_fetch, fetch_ctl, ibs_fetch_ctl_t, 0);
MEMBER(ibs_fetch, fetch_ctl_extd, ibs_fetch_extd_ctl, 8);
MEMBER(ibs_fetch, fetch_lin_ad, __u64, 16);
MEMBER(ibs_fetch, fetch_phys_ad, ibs_fetch_phys_addr, 24);
MEMBER(ibs_fetch, tsc, __u64, 32);
MEMBER(ibs_fetch, cr3, __u64, 40);
MEMBER(ibs_fetch, tid, __s32, 48);
MEMBER(ibs_fetch, pid, __s32, 52);
MEMBER(ibs_fetch, cpu, __s32, 56);
MEMBER(ibs_fetch, kern_mode, __s32, 60);

HOLDS(sizeof(struct pebs_record) == 208);
MEMBER(pebs_record, flags, __u64, 0);
MEMBER(pebs_record, ip, __u64, 8);
MEMBER(pebs_record, registers, __u64[16], 16);
MEMBER(pebs_record, valid, __u64, 144);
MEMBER(pebs_record, data_address, __u64, 152);
MEMBER(pebs_record, data_source, __u64, 160);
MEMBER(pebs_record, latency, __u64, 168);
MEMBER(pebs_record, tsx, __u64, 176);
MEMBER(pebs_record, tsc, __u64, 184);
MEMBER(pebs_record, tid, __s32, 192);
MEMBER(pebs_record, pid, __s32, 196);
MEMBER(pebs_record, cpu, __s32, 200);
MEMBER(pebs_record, kern_mode, __s32, 204);

HOLDS(sizeof(struct ibs_info) >= 88);
MEMBER(ibs_info, size, __u32, 0);
MEMBER(ibs_info, abi_version, __u32, 4);
MEMBER(ibs_info, device, __u32, 8);
MEMBER(ibs_info, cpu, __u32, 12);
MEMBER(ibs_info, family, __u32, 16);
MEMBER(ibs_info, model, __u32, 20);
MEMBER(ibs_info, stepping, __u32, 24);
MEMBER(ibs_info, capabilities, __u32, 28);
MEMBER(ibs_info, errata, __u32, 32);
MEMBER(ibs_info, workarounds, __u32, 36);
MEMBER(ibs_info, state, __u32, 40);
MEMBER(ibs_info, record_size, __u32, 44);
MEMBER(ibs_info, min_period, __u64, 48);
MEMBER(ibs_info, max_period, __u64, 56);
MEMBER(ibs_info, max_buffer_size, __u64, 64);
MEMBER(ibs_info, map_size, __u64, 72);
MEMBER(ibs_info, max_sample_rate, __u32, 80);
MEMBER(ibs_info, tsc_khz, __u32, 84);

HOLDS(sizeof(struct ibs_workarounds) >= 16);
MEMBER(ibs_workarounds, size, __u32, 0);
MEMBER(ibs_workarounds, on, __u32, 4);
MEMBER(ibs_workarounds, off, __u32, 8);

HOLDS(sizeof(struct ibs_refusal) == 48);
MEMBER(ibs_refusal, field, char[24], 0);
MEMBER(ibs_refusal, min, __u64, 24);
MEMBER(ibs_refusal, max, __u64, 32);
MEMBER(ibs_refusal, step, __u64, 40);

HOLDS(sizeof(struct ibs_config) >= 160);
MEMBER(ibs_config, size, __u32, 0);
MEMBER(ibs_config, flags, __u32, 4);
MEMBER(ibs_config, refusal, struct ibs_refusal, 8);
MEMBER(ibs_config, period, __u64, 56);
MEMBER(ibs_config, restart_period, __u64, 64);
MEMBER(ibs_config, random_mask, __u32, 72);
MEMBER(ibs_config, random_seed, __u32, 76);
MEMBER(ibs_config, require, __u32, 80);
MEMBER(ibs_config, kinds, __u32, 84);
MEMBER(ibs_config, sources, __u32, 88);
MEMBER(ibs_config, min_latency, __u32, 92);
MEMBER(ibs_config, code_start, __u64, 96);
MEMBER(ibs_config, code_end, __u64, 104);
MEMBER(ibs_config, data_start, __u64, 112);
MEMBER(ibs_config, data_end, __u64, 120);
MEMBER(ibs_config, target_type, __u32, 128);
MEMBER(ibs_config, target, __s32, 132);
MEMBER(ibs_config, signal, __u32, 136);
MEMBER(ibs_config, cookie, __s32, 140);
MEMBER(ibs_config, event_type, __u32, 144);
MEMBER(ibs_config, event, __u64, 152);

HOLDS(sizeof(struct ibs_stats) >= 264);
MEMBER(ibs_stats, size, __u32, 0);
MEMBER(ibs_stats, taken, __u64, 8);
MEMBER(ibs_stats, stored, __u64, 16);
MEMBER(ibs_stats, lost, __u64, 24);
MEMBER(ibs_stats, filtered, __u64[16], 32);
MEMBER(ibs_stats, discarded, __u64[8], 160);
MEMBER(ibs_stats, throttles, __u64, 224);
MEMBER(ibs_stats, throttled_ns, __u64, 232);
MEMBER(ibs_stats, wakeups, __u64, 240);
MEMBER(ibs_stats, signals, __u64, 248);
MEMBER(ibs_stats, events, __u64, 256);

HOLDS(sizeof(struct ibs_message) >= 8);
MEMBER(ibs_message, size, __u32, 0);
MEMBER(ibs_message, type, __u32, 4);

HOLDS(sizeof(struct ibs_counter) == 32);
MEMBER(ibs_counter, event, __u64, 0);
MEMBER(ibs_counter, value, __u64, 8);
MEMBER(ibs_counter, enabled_ns, __u64, 16);
MEMBER(ibs_counter, running_ns, __u64, 24);

HOLDS(sizeof(struct ibs_counters) >= 256);
MEMBER(ibs_counters, size, __u32, 0);
MEMBER(ibs_counters, count, __u32, 4);
MEMBER(ibs_counters, refusal, struct ibs_refusal, 8);
MEMBER(ibs_counters, thread, __s32, 56);
MEMBER(ibs_counters, counters, struct ibs_counter[6], 64);

HOLDS(sizeof(struct ibs_ring) >= 384);
MEMBER(ibs_ring, record_size, __u32, 0);
MEMBER(ibs_ring, slots, __u32, 4);
MEMBER(ibs_ring, data_offset, __u32, 8);
MEMBER(ibs_ring, head, __u32, 128);
MEMBER(ibs_ring, tail, __u32, 256);

#define FIELD(type, field, shift, width)                        \
	do {                                                    \
		type word = { .val = 0 };                       \
		word.reg.field--;                               \
		EQUAL(word.val, ((1ULL << width) - 1) << shift); \
	} while (0)

CASE(register_fields, HOST)
{
	FIELD(ibs_op_ctl_t, ibs_op_max_cnt, 0, 16);
	FIELD(ibs_op_ctl_t, ibs_op_l3_miss_only, 16, 1);
	FIELD(ibs_op_ctl_t, ibs_op_en, 17, 1);
	FIELD(ibs_op_ctl_t, ibs_op_val, 18, 1);
	FIELD(ibs_op_ctl_t, ibs_op_cnt_ctl, 19, 1);
	FIELD(ibs_op_ctl_t, ibs_op_max_cnt_upper, 20, 7);
	FIELD(ibs_op_ctl_t, ibs_op_cur_cnt, 32, 27);
	FIELD(ibs_op_ctl_t, ibs_op_ld_lat_thrsh, 59, 4);
	FIELD(ibs_op_ctl_t, ibs_op_ld_lat_en, 63, 1);
	FIELD(ibs_op_data1_t, ibs_comp_to_ret_ctr, 0, 16);
	FIELD(ibs_op_data1_t, ibs_tag_to_ret_ctr, 16, 16);
	FIELD(ibs_op_data1_t, ibs_op_brn_resync, 32, 1);
	FIELD(ibs_op_data1_t, ibs_op_misp_return, 33, 1);
	FIELD(ibs_op_data1_t, ibs_op_return, 34, 1);
	FIELD(ibs_op_data1_t, ibs_op_brn_taken, 35, 1);
	FIELD(ibs_op_data1_t, ibs_op_brn_misp, 36, 1);
	FIELD(ibs_op_data1_t, ibs_op_brn_ret, 37, 1);
	FIELD(ibs_op_data1_t, ibs_rip_invalid, 38, 1);
	FIELD(ibs_op_data1_t, ibs_op_brn_fuse, 39, 1);
	FIELD(ibs_op_data1_t, ibs_op_microcode, 40, 1);
	FIELD(ibs_op_data2_t, ibs_nb_req_src, 0, 3);
	FIELD(ibs_op_data2_t, ibs_nb_req_dst_node, 4, 1);
	FIELD(ibs_op_data2_t, ibs_nb_req_cache_hit_st, 5, 1);
	FIELD(ibs_op_data2_t, ibs_nb_req_src_upper, 6, 2);
	FIELD(ibs_op_data2_t, ibs_strm_st, 8, 1);
	FIELD(ibs_op_data2_t, ibs_rmt_socket, 9, 1);
	FIELD(ibs_op_data3_t, ibs_ld_op, 0, 1);
	FIELD(ibs_op_data3_t, ibs_st_op, 1, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l1_tlb_miss, 2, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l2_tlb_miss, 3, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l1_tlb_hit_2m, 4, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l1_tlb_hit_1g, 5, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l2_tlb_hit_2m, 6, 1);
	FIELD(ibs_op_data3_t, ibs_dc_miss, 7, 1);
	FIELD(ibs_op_data3_t, ibs_dc_miss_acc, 8, 1);
	FIELD(ibs_op_data3_t, ibs_dc_ld_bank_con, 9, 1);
	FIELD(ibs_op_data3_t, ibs_dc_st_bank_con, 10, 1);
	FIELD(ibs_op_data3_t, ibs_dc_st_to_ld_fwd, 11, 1);
	FIELD(ibs_op_data3_t, ibs_dc_st_to_ld_can, 12, 1);
	FIELD(ibs_op_data3_t, ibs_dc_wc_mem_acc, 13, 1);
	FIELD(ibs_op_data3_t, ibs_dc_uc_mem_acc, 14, 1);
	FIELD(ibs_op_data3_t, ibs_dc_locked_op, 15, 1);
	FIELD(ibs_op_data3_t, ibs_dc_no_mab_alloc, 16, 1);
	FIELD(ibs_op_data3_t, ibs_lin_addr_valid, 17, 1);
	FIELD(ibs_op_data3_t, ibs_phy_addr_valid, 18, 1);
	FIELD(ibs_op_data3_t, ibs_dc_l2_tlb_hit_1g, 19, 1);
	FIELD(ibs_op_data3_t, ibs_l2_miss, 20, 1);
	FIELD(ibs_op_data3_t, ibs_sw_pf, 21, 1);
	FIELD(ibs_op_data3_t, ibs_op_mem_width, 22, 4);
	FIELD(ibs_op_data3_t, ibs_op_dc_miss_open_mem_reqs, 26, 6);
	FIELD(ibs_op_data3_t, ibs_dc_miss_lat, 32, 16);
	FIELD(ibs_op_data3_t, ibs_tlb_refill_lat, 48, 16);
	FIELD(ibs_op_data4_t, ibs_op_ld_resync, 0, 1);
	FIELD(ibs_op_dc_phys_addr_t, ibs_dc_phys_addr, 0, 52);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_max_cnt, 0, 16);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_cnt, 16, 16);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_lat, 32, 16);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_en, 48, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_val, 49, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_comp, 50, 1);
	FIELD(ibs_fetch_ctl_t, ibs_ic_miss, 51, 1);
	FIELD(ibs_fetch_ctl_t, ibs_phy_addr_valid, 52, 1);
	FIELD(ibs_fetch_ctl_t, ibs_l1_tlb_pg_sz, 53, 2);
	FIELD(ibs_fetch_ctl_t, ibs_l1_tlb_miss, 55, 1);
	FIELD(ibs_fetch_ctl_t, ibs_l2_tlb_miss, 56, 1);
	FIELD(ibs_fetch_ctl_t, ibs_rand_en, 57, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_l2_miss, 58, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_l3_miss_only, 59, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_oc_miss, 60, 1);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_l3_miss, 61, 1);
	FIELD(ibs_fetch_extd_ctl, ibs_itlb_refill_lat, 0, 16);
	FIELD(ibs_fetch_phys_addr, ibs_fetch_phy_addr, 0, 52);
}
