/* SPDX-License-Identifier: GPL-2.0 */
/* The permanent layout of ibs.h. The Makefile compiles this as C and C++, for 64 and 32 bits. */
#include <assert.h>
#include <stddef.h>

#include <ibs.h>

#define SIZE(type, size) static_assert(sizeof(struct type) == size, #type)
#define AT(type, field, offset) static_assert(offsetof(struct type, field) == offset, #field)
#define NUMBER(name, number) static_assert((name) == number, #name)

#define OP_PREFIX(type)								\
	AT(type, op_ctl, 0); AT(type, op_rip, 8); AT(type, op_data, 16);	\
	AT(type, op_data2, 24); AT(type, op_data3, 32); AT(type, op_data4, 40);	\
	AT(type, dc_lin_ad, 48); AT(type, dc_phys_ad, 56); AT(type, br_target, 64); \
	AT(type, tsc, 72); AT(type, cr3, 80); AT(type, tid, 88); AT(type, pid, 92); \
	AT(type, cpu, 96); AT(type, kern_mode, 100)

SIZE(ibs_op_v1, 104);
OP_PREFIX(ibs_op_v1);

SIZE(ibs_op, 120);
OP_PREFIX(ibs_op);
AT(ibs_op, micro_op_sample, 104);
AT(ibs_op, mem_access_sample, 108);
AT(ibs_op, valid_mem_access_sample, 112);

SIZE(ibs_fetch, 64);
AT(ibs_fetch, fetch_ctl, 0);
AT(ibs_fetch, fetch_ctl_extd, 8);
AT(ibs_fetch, fetch_lin_ad, 16);
AT(ibs_fetch, fetch_phys_ad, 24);
AT(ibs_fetch, tsc, 32);
AT(ibs_fetch, cr3, 40);
AT(ibs_fetch, tid, 48);
AT(ibs_fetch, pid, 52);
AT(ibs_fetch, cpu, 56);
AT(ibs_fetch, kern_mode, 60);

SIZE(pebs_record, 208);
AT(pebs_record, valid, 144);
AT(pebs_record, tsc, 184);
AT(pebs_record, kern_mode, 204);

SIZE(ibs_info, 88);
AT(ibs_info, record_size, 44);
AT(ibs_info, min_period, 48);
AT(ibs_info, tsc_khz, 84);

SIZE(ibs_config, 160);
AT(ibs_config, refusal, 8);
AT(ibs_config, period, 56);
AT(ibs_config, code_start, 96);
AT(ibs_config, target_type, 128);
AT(ibs_config, event, 152);

SIZE(ibs_stats, 264);
AT(ibs_stats, filtered, 32);
AT(ibs_stats, discarded, 160);
AT(ibs_stats, throttles, 224);

SIZE(ibs_counters, 256);
AT(ibs_counters, counters, 64);

SIZE(ibs_ring, 384);
AT(ibs_ring, head, 128);
AT(ibs_ring, tail, 256);

SIZE(ibs_recording, 104);
AT(ibs_recording, follow, 56);
AT(ibs_recording, targets, 64);
AT(ibs_recording, cpus, 80);
AT(ibs_recording, watermark, 96);

SIZE(ibs_period, 64);
AT(ibs_period, period, 56);
SIZE(ibs_time, 16);
AT(ibs_time, tsc, 8);

SIZE(ibs_recording_stats, 328);
AT(ibs_recording_stats, missed_threads, 16);
AT(ibs_recording_stats, enabled_ns, 48);
AT(ibs_recording_stats, samples, 64);

SIZE(ibs_stack_config, 64);
AT(ibs_stack_config, max_frames, 56);
SIZE(ibs_stack, 16);
AT(ibs_stack, register_mask, 8);
AT(ibs_stack, kernel_end, 14);

SIZE(ibs_header, 8);
AT(ibs_header, size, 6);

SIZE(ibs_task_record, 48);
AT(ibs_task_record, tid, 16);
AT(ibs_task_record, name, 32);

SIZE(ibs_gap_record, 48);
AT(ibs_gap_record, tid, 16);
AT(ibs_gap_record, cause, 24);
AT(ibs_gap_record, enabled_ns, 32);

SIZE(ibs_mapping_record, 120);
AT(ibs_mapping_record, start, 24);
AT(ibs_mapping_record, device, 64);
AT(ibs_mapping_record, name_offset, 84);
AT(ibs_mapping_record, build_id, 88);

SIZE(ibs_workarounds, 16);
SIZE(ibs_refusal, 48);
SIZE(ibs_message, 8);

NUMBER(IBS_ENABLE_V1, 0x00);
NUMBER(IBS_DISABLE, 0x01);
NUMBER(GET_CUR_CNT, 0x03);
NUMBER(SET_CUR_CNT, 0x04);
NUMBER(SET_CNT, 0x04);
NUMBER(GET_CNT, 0x05);
NUMBER(SET_MAX_CNT, 0x06);
NUMBER(GET_MAX_CNT, 0x07);
NUMBER(SET_CNT_CTL, 0x08);
NUMBER(GET_CNT_CTL, 0x09);
NUMBER(SET_RAND_EN, 0x0a);
NUMBER(GET_RAND_EN, 0x0b);
NUMBER(SET_POLL_SIZE, 0x0c);
NUMBER(GET_POLL_SIZE, 0x0d);
NUMBER(SET_BUFFER_SIZE, 0x0e);
NUMBER(GET_BUFFER_SIZE, 0x0f);
NUMBER(RESET_BUFFER, 0x10);
NUMBER(IBS_CTL_BACKUP, 0x11);
NUMBER(IBS_CTL_RELOAD, 0x12);
NUMBER(ASSIGN_FD, 102);
NUMBER(GET_LOST, 0xee);
NUMBER(DEBUG_BUFFER, 0xef);
NUMBER(REG_CURRENT_PROCESS, 0x40086161);
NUMBER(IBS_ENABLE, 0x4078b900);
NUMBER(IBS_GET_INFO, 0xc058b901);
NUMBER(IBS_GET_CONFIG, 0xc0a0b902);
NUMBER(IBS_SET_CONFIG, 0xc0a0b903);
NUMBER(IBS_GET_STATS, 0xc108b904);
NUMBER(IBS_GET_MESSAGE, 0xc008b905);
NUMBER(IBS_SET_WORKAROUNDS, 0x4010b906);
NUMBER(IBS_PAUSE, 0xb907);
NUMBER(IBS_RESUME, 0xb908);
NUMBER(IBS_RESTART, 0xb909);
NUMBER(IBS_REGISTER_THREAD, 0xb90a);
NUMBER(IBS_UNREGISTER_THREAD, 0xb90b);
NUMBER(IBS_SET_COUNTERS, 0xc100b90c);
NUMBER(IBS_GET_COUNTERS, 0xc100b90d);
NUMBER(IBS_SAMPLE_OP, 0xc0a0b920);
NUMBER(IBS_SAMPLE_FETCH, 0xc0a0b921);
NUMBER(IBS_SAMPLE_PEBS, 0xc0a0b922);
NUMBER(IBS_START, 0xc068b928);
NUMBER(IBS_SET_PERIOD, 0xc040b929);
NUMBER(IBS_GET_TIME, 0xc010b92b);
NUMBER(IBS_GET_RECORDING_STATS, 0xc148b92a);
