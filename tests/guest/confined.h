/* SPDX-License-Identifier: GPL-2.0 */
/* What a confined reader's records may hold. */
#include "guest.h"

struct confined_sample {
	uint64_t address;
	pid_t pid;
};

/* Hardware may leave another task's values in them. The model leaves random bits. */
static inline void check_invalid_fields_are_zero(const struct ibs_op *op)
{
	const ibs_op_data3_t data3 = op->op_data3;

	if (!data3.reg.ibs_ld_op && !data3.reg.ibs_st_op)
		CHECK_EQ(data3.val, 0);
	if (!data3.reg.ibs_ld_op || !data3.reg.ibs_dc_miss)
		CHECK_EQ(data3.reg.ibs_dc_miss_lat, 0);
	if (!op->op_data.reg.ibs_op_brn_ret)
		CHECK(!op->op_data.reg.ibs_op_brn_taken && !op->op_data.reg.ibs_op_brn_misp);
}

/* Takes the next record of a confined device, if there is one, and checks all its fields. */
static inline bool next_confined(int fd, enum engine engine, struct confined_sample *seen)
{
	struct ibs_fetch fetch;
	struct ibs_op op;

	if (engine == OP) {
		if (!read_records(fd, &op, sizeof(op), 1))
			return false;
		CHECK(!op.op_data.reg.ibs_rip_invalid);
		CHECK(!IS_KERNEL_ADDRESS(op.dc_lin_ad));
		CHECK(!IS_KERNEL_ADDRESS(op.br_target));
		CHECK_EQ(op.dc_phys_ad.val, 0);
		CHECK_EQ(op.cr3, 0);
		check_invalid_fields_are_zero(&op);
		*seen = (struct confined_sample){ op.op_rip, op.pid };
	} else {
		if (!read_records(fd, &fetch, sizeof(fetch), 1))
			return false;
		CHECK_EQ(fetch.fetch_phys_ad.val, 0);
		CHECK_EQ(fetch.cr3, 0);
		*seen = (struct confined_sample){ fetch.fetch_lin_ad, fetch.pid };
	}
	CHECK_GT(seen->address, 0);
	return true;
}
