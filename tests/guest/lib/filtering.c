// SPDX-License-Identifier: GPL-2.0
#include "filtering.h"

#define LINE 64

asm(".text\n.globl far_code, far_code_loop, far_code_end\n.p2align 6\n"
    "far_code:\nfar_code_loop:\n"
    ".rept 4095\n jmp 1f\n .p2align 6\n1:\n.endr\n"
    " ret\nfar_code_end:");

void *make_even_chain(size_t size)
{
	char *chain = alloc_huge_pages(size);

	for (size_t at = 0; at < size; at += LINE)
		*(void **)(chain + at) = chain + (at + LINE) % size;
	return chain;
}

void move_memory(uint32_t end_knob)
{
	model_write(0, MODEL_REMOTE_END, 0);
	model_write(0, MODEL_CXL_END, 0);
	if (end_knob)
		model_write(0, end_knob, BIT(40));
}

static uint32_t kinds_of(const struct ibs_op *op)
{
	const ibs_op_data3_t data3 = op->op_data3;
	bool accesses = data3.reg.ibs_ld_op || data3.reg.ibs_st_op;

	return data3.reg.ibs_ld_op * IBS_KIND_LOAD | data3.reg.ibs_st_op * IBS_KIND_STORE |
	       op->op_data.reg.ibs_op_brn_ret * IBS_KIND_BRANCH |
	       (accesses && data3.reg.ibs_dc_locked_op) * IBS_KIND_LOCKED |
	       (data3.reg.ibs_st_op && op->op_data2.reg.ibs_strm_st) * IBS_KIND_STREAMING_STORE;
}

static uint32_t source_of(const struct ibs_op *op)
{
	const ibs_op_data2_t data2 = op->op_data2;

	if (!op->op_data3.reg.ibs_ld_op)
		return 0;
	if (op->op_data3.reg.ibs_dc_uc_mem_acc)
		return IBS_SOURCE_IO;
	if (!op->op_data3.reg.ibs_dc_miss)
		return IBS_SOURCE_L1;
	if (!op->op_data3.reg.ibs_l2_miss)
		return IBS_SOURCE_L2;
	switch (data2.reg.ibs_nb_req_src_upper << 3 | data2.reg.ibs_nb_req_src) {
	case 1: return IBS_SOURCE_L3;
	case 2: return IBS_SOURCE_PEER_CACHE;
	case 3: return data2.reg.ibs_nb_req_dst_node ? IBS_SOURCE_REMOTE_DRAM : IBS_SOURCE_LOCAL_DRAM;
	case 5: return IBS_SOURCE_REMOTE_CACHE;
	case 8: return IBS_SOURCE_CXL;
	default: FAIL("OpData2 is %#llx", data2.val);
	}
}

static void check_instruction(const struct ibs_config *config, uint64_t address, int tid)
{
	if (config->require & (IBS_REQUIRE_USER | IBS_REQUIRE_KERNEL | IBS_REQUIRE_ADDRESSES))
		CHECK(address);
	if (config->require & (IBS_REQUIRE_USER | IBS_REQUIRE_KERNEL))
		CHECK_EQ(IS_KERNEL_ADDRESS(address), !!(config->require & IBS_REQUIRE_KERNEL));
	if (config->require & IBS_REQUIRE_NOT_IDLE)
		CHECK(tid);
	if (config->code_end)
		CHECK(address && address >= config->code_start && address < config->code_end);
}

void check_op_passes(const struct ibs_config *config, const struct ibs_op *op)
{
	const ibs_op_data3_t data3 = op->op_data3;
	bool missed = (data3.reg.ibs_ld_op || data3.reg.ibs_st_op) && data3.reg.ibs_dc_miss;

	check_instruction(config, op->op_data.reg.ibs_rip_invalid ? 0 : op->op_rip, op->tid);
	if (config->kinds)
		CHECK(kinds_of(op) & config->kinds);
	if (config->require & IBS_REQUIRE_MISS)
		CHECK(missed);
	if (config->min_latency) {
		CHECK(missed && data3.reg.ibs_ld_op);
		CHECK_GE(data3.reg.ibs_dc_miss_lat, config->min_latency);
	}
	if (config->data_end || config->require & IBS_REQUIRE_ADDRESSES)
		CHECK(data3.reg.ibs_lin_addr_valid);
	if (config->data_end)
		CHECK(op->dc_lin_ad >= config->data_start && op->dc_lin_ad < config->data_end);
	if (config->require & IBS_REQUIRE_L3_MISS && data3.reg.ibs_ld_op)
		CHECK_GT(source_of(op), IBS_SOURCE_L3);
	else if (config->require & IBS_REQUIRE_L3_MISS)
		CHECK(missed && data3.reg.ibs_l2_miss);
	if (config->sources)
		CHECK(source_of(op) & config->sources);
}

void check_fetch_passes(const struct ibs_config *config, const struct ibs_fetch *fetch)
{
	check_instruction(config, fetch->fetch_lin_ad, fetch->tid);
	if (config->require & IBS_REQUIRE_MISS)
		CHECK(fetch->fetch_ctl.reg.ibs_ic_miss);
	if (config->require & IBS_REQUIRE_L3_MISS)
		CHECK(fetch->fetch_ctl.reg.ibs_fetch_l3_miss);
	CHECK_GE(fetch->fetch_ctl.reg.ibs_fetch_lat, config->min_latency);
}

void check_all_pass(const struct session *session, const struct ibs_config *config)
{
	if (session->engine == OP)
		FOR_EACH_OP(op, session->fd)
			check_op_passes(config, &op);
	else
		FOR_EACH_FETCH(fetch, session->fd)
			check_fetch_passes(config, &fetch);
}
