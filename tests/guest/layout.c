// SPDX-License-Identifier: GPL-2.0
/* The header's register fields, whose places the compiler cannot assert. */
#include "guest.h"
#include "layout.h"

#define FIELD(type, field, high, low) ({					\
	type only = { .val = 0 };						\
	only.reg.field--;							\
	context("%s", #field);							\
	CHECK_EQ(only.val, (~0ULL >> (63 - (high))) & (~0ULL << (low)));	\
})
#define FLAG(type, field, bit) FIELD(type, field, bit, bit)

TEST(op_registers)
{
	FIELD(ibs_op_ctl_t, ibs_op_max_cnt, 15, 0);
	FLAG(ibs_op_ctl_t, ibs_op_l3_miss_only, 16);
	FLAG(ibs_op_ctl_t, ibs_op_en, 17);
	FLAG(ibs_op_ctl_t, ibs_op_val, 18);
	FLAG(ibs_op_ctl_t, ibs_op_cnt_ctl, 19);
	FIELD(ibs_op_ctl_t, ibs_op_max_cnt_upper, 26, 20);
	FIELD(ibs_op_ctl_t, ibs_op_cur_cnt, 58, 32);
	FIELD(ibs_op_ctl_t, ibs_op_ld_lat_thrsh, 62, 59);
	FLAG(ibs_op_ctl_t, ibs_op_ld_lat_en, 63);

	FIELD(ibs_op_data1_t, ibs_comp_to_ret_ctr, 15, 0);
	FIELD(ibs_op_data1_t, ibs_tag_to_ret_ctr, 31, 16);
	FLAG(ibs_op_data1_t, ibs_op_return, 34);
	FLAG(ibs_op_data1_t, ibs_op_brn_taken, 35);
	FLAG(ibs_op_data1_t, ibs_op_brn_misp, 36);
	FLAG(ibs_op_data1_t, ibs_op_brn_ret, 37);
	FLAG(ibs_op_data1_t, ibs_rip_invalid, 38);
	FLAG(ibs_op_data1_t, ibs_op_brn_fuse, 39);
	FLAG(ibs_op_data1_t, ibs_op_microcode, 40);

	FIELD(ibs_op_data2_t, ibs_nb_req_src, 2, 0);
	FLAG(ibs_op_data2_t, ibs_nb_req_dst_node, 4);
	FLAG(ibs_op_data2_t, ibs_nb_req_cache_hit_st, 5);
	FIELD(ibs_op_data2_t, ibs_nb_req_src_upper, 7, 6);
	FLAG(ibs_op_data2_t, ibs_strm_st, 8);
	FLAG(ibs_op_data2_t, ibs_rmt_socket, 9);

	FLAG(ibs_op_data3_t, ibs_ld_op, 0);
	FLAG(ibs_op_data3_t, ibs_st_op, 1);
	FLAG(ibs_op_data3_t, ibs_dc_l1_tlb_miss, 2);
	FLAG(ibs_op_data3_t, ibs_dc_l2_tlb_miss, 3);
	FLAG(ibs_op_data3_t, ibs_dc_miss, 7);
	FLAG(ibs_op_data3_t, ibs_dc_miss_acc, 8);
	FLAG(ibs_op_data3_t, ibs_dc_wc_mem_acc, 13);
	FLAG(ibs_op_data3_t, ibs_dc_uc_mem_acc, 14);
	FLAG(ibs_op_data3_t, ibs_dc_locked_op, 15);
	FLAG(ibs_op_data3_t, ibs_dc_no_mab_alloc, 16);
	FLAG(ibs_op_data3_t, ibs_lin_addr_valid, 17);
	FLAG(ibs_op_data3_t, ibs_phy_addr_valid, 18);
	FLAG(ibs_op_data3_t, ibs_l2_miss, 20);
	FLAG(ibs_op_data3_t, ibs_sw_pf, 21);
	FIELD(ibs_op_data3_t, ibs_op_mem_width, 25, 22);
	FIELD(ibs_op_data3_t, ibs_op_dc_miss_open_mem_reqs, 31, 26);
	FIELD(ibs_op_data3_t, ibs_dc_miss_lat, 47, 32);
	FIELD(ibs_op_data3_t, ibs_tlb_refill_lat, 63, 48);

	FLAG(ibs_op_data4_t, ibs_op_ld_resync, 0);
	FIELD(ibs_op_dc_phys_addr_t, ibs_dc_phys_addr, 51, 0);
}

TEST(fetch_registers)
{
	FIELD(ibs_fetch_ctl_t, ibs_fetch_max_cnt, 15, 0);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_cnt, 31, 16);
	FIELD(ibs_fetch_ctl_t, ibs_fetch_lat, 47, 32);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_en, 48);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_val, 49);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_comp, 50);
	FLAG(ibs_fetch_ctl_t, ibs_ic_miss, 51);
	FLAG(ibs_fetch_ctl_t, ibs_phy_addr_valid, 52);
	FIELD(ibs_fetch_ctl_t, ibs_l1_tlb_pg_sz, 54, 53);
	FLAG(ibs_fetch_ctl_t, ibs_l1_tlb_miss, 55);
	FLAG(ibs_fetch_ctl_t, ibs_l2_tlb_miss, 56);
	FLAG(ibs_fetch_ctl_t, ibs_rand_en, 57);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_l2_miss, 58);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_l3_miss_only, 59);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_oc_miss, 60);
	FLAG(ibs_fetch_ctl_t, ibs_fetch_l3_miss, 61);

	FIELD(ibs_fetch_extd_ctl, ibs_itlb_refill_lat, 15, 0);
	FIELD(ibs_fetch_phys_addr, ibs_fetch_phy_addr, 51, 0);
}
