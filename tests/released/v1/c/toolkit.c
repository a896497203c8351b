// SPDX-License-Identifier: GPL-2.0
/* The ioctls of the AMD IBS Toolkit and of its ParCoreLab fork, with read and poll. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "check.h"

static int open_toolkit(const char *path)
{
	int fd = open_device(path);

	OK(ioctl(fd, SET_MAX_CNT, PERIOD / 16));
	return fd;
}

CASE(nodes_and_defaults, AMD)
{
	int op = open_device(OP), fetch = open_device(FETCH);
	struct stat node;

	OK(fstat(op, &node));
	CHECK(node.st_mode == (S_IFCHR | 0600) && minor(node.st_rdev) == 2 * CPU);
	OK(fstat(fetch, &node));
	CHECK(node.st_mode == (S_IFCHR | 0600) && minor(node.st_rdev) == 2 * CPU + 1);
	OK(access("/sys/class/ibs/ibs_op_1", F_OK));
	OK(access("/sys/class/ibs/ibs_fetch_1", F_OK));
	FAILS(open(OP, O_RDONLY), EBUSY);

	EQUAL(ioctl(op, GET_MAX_CNT, 0), 0x4000);
	EQUAL(ioctl(op, GET_CNT_CTL, 0), 1);
	EQUAL(ioctl(op, GET_POLL_SIZE, 0), 1);
	EQUAL(ioctl(op, GET_BUFFER_SIZE, 0), 1 << 20);
	EQUAL(ioctl(fetch, GET_MAX_CNT, 0), 0x1000);
	EQUAL(ioctl(fetch, GET_RAND_EN, 0), 1);
}

CASE(toolkit_settings, AMD)
{
	int op = open_toolkit(OP), fetch = open_device(FETCH);

	EQUAL(ioctl(op, GET_MAX_CNT, 0), PERIOD / 16);
	FAILS(ioctl(op, SET_MAX_CNT, 8), EINVAL);
	OK(ioctl(op, SET_CNT, 3));
	EQUAL(ioctl(op, GET_CNT, 0), 3);
	OK(ioctl(op, SET_CUR_CNT, 5));
	EQUAL(ioctl(op, GET_CUR_CNT, 0), 5);
	OK(ioctl(op, SET_CNT_CTL, 0));
	EQUAL(ioctl(op, GET_CNT_CTL, 0), 0);
	OK(ioctl(fetch, SET_RAND_EN, 0));
	EQUAL(ioctl(fetch, GET_RAND_EN, 0), 0);
	FAILS(ioctl(op, SET_RAND_EN, 1), EINVAL);
	FAILS(ioctl(fetch, SET_CNT_CTL, 1), EINVAL);
	OK(ioctl(op, SET_BUFFER_SIZE, 5000));
	EQUAL(ioctl(op, GET_BUFFER_SIZE, 0), 5000);
	OK(ioctl(op, SET_POLL_SIZE, 7));
	EQUAL(ioctl(op, GET_POLL_SIZE, 0), 7);
	OK(ioctl(op, DEBUG_BUFFER, 0));
	OK(ioctl(op, IBS_ENABLE_V1, 0));
	FAILS(ioctl(op, SET_MAX_CNT, 4096), EBUSY);
	FAILS(ioctl(op, RESET_BUFFER, 0), EBUSY);
}

CASE(toolkit_op_records, AMD)
{
	int fd = open_toolkit(OP), found = 0;
	ibs_op_v1_t ops[100];

	sample(fd, IBS_ENABLE_V1, 100);
	FAILS(read(fd, ops, sizeof(*ops) - 1), EINVAL);
	EQUAL(read(fd, ops, sizeof(ops)), 100 * 104);
	for (ibs_op_v1_t *op = ops; op < ops + 100; op++) {
		CHECK(op->op_ctl.reg.ibs_op_en && op->op_ctl.reg.ibs_op_val);
		EQUAL(op->op_ctl.reg.ibs_op_max_cnt, PERIOD / 16);
		EQUAL(op->cpu, CPU);
		CHECK(op == ops || op->tsc > op[-1].tsc);
		if (op->dc_lin_ad != (uintptr_t)&cell || op->kern_mode)
			continue;
		CHECK(op->pid == getpid() && op->tid == getpid() && op->cr3);
		CHECK(op->op_rip - (uintptr_t)work < 4096);
		CHECK(op->op_data3.reg.ibs_ld_op || op->op_data3.reg.ibs_st_op);
		CHECK(op->op_data3.reg.ibs_lin_addr_valid && op->op_data3.reg.ibs_phy_addr_valid);
		EQUAL(op->dc_phys_ad.reg.ibs_dc_phys_addr % 4096, (uintptr_t)&cell % 4096);
		found++;
	}
	CHECK(found);
}

CASE(toolkit_fetch_records, AMD)
{
	int fd = open_device(FETCH), found = 0;
	ibs_fetch_t fetches[20];

	OK(ioctl(fd, SET_MAX_CNT, 4096 / 16));
	sample(fd, IBS_ENABLE_V1, 20);
	EQUAL(read(fd, fetches, sizeof(fetches)), 20 * 64);
	for (ibs_fetch_t *fetch = fetches; fetch < fetches + 20; fetch++) {
		CHECK(fetch->fetch_ctl.reg.ibs_fetch_val && fetch->cpu == CPU && fetch->tsc);
		EQUAL(fetch->fetch_ctl.reg.ibs_fetch_max_cnt, 4096 / 16);
		found += fetch->fetch_lin_ad - (uintptr_t)work < 4096 && fetch->pid == getpid() &&
			 fetch->fetch_phys_ad.val % 4096 == fetch->fetch_lin_ad % 4096;
	}
	CHECK(found);
}

CASE(toolkit_poll_and_loss, AMD)
{
	int fd = open_device(OP);
	ibs_op_v1_t ops[5];

	OK(fcntl(fd, F_SETFL, O_NONBLOCK));
	OK(ioctl(fd, SET_BUFFER_SIZE, sizeof(ops)));
	OK(ioctl(fd, SET_POLL_SIZE, 4));
	OK(ioctl(fd, SET_MAX_CNT, 0x7fffff));
	OK(ioctl(fd, IBS_ENABLE_V1, 0));
	EQUAL(poll_now(fd), 0);
	FAILS(read(fd, ops, sizeof(ops)), EAGAIN);
	OK(ioctl(fd, IBS_DISABLE, 0));

	OK(ioctl(fd, SET_MAX_CNT, PERIOD / 16));
	OK(ioctl(fd, IBS_ENABLE_V1, 0));
	WORK_UNTIL(poll_now(fd) == POLLIN);
	EQUAL(queued(fd), 4);
	WORK_UNTIL(stats_of(fd).lost);
	OK(ioctl(fd, IBS_DISABLE, 0));
	EQUAL(poll_now(fd), POLLIN | POLLHUP);
	EQUAL(ioctl(fd, GET_LOST, 0), stats_of(fd).lost);
	EQUAL(ioctl(fd, GET_LOST, 0), 0);
	EQUAL(read(fd, ops, 104 + 50), 104);
	OK(ioctl(fd, RESET_BUFFER, 0));
	EQUAL(poll_now(fd), POLLHUP);
	EQUAL(read(fd, ops, sizeof(ops)), 0);
}

static volatile sig_atomic_t signalled_fd;

static void note_fd(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	/* The fork's programs read si_fd, which shares its place with si_int only on x86-64. */
	signalled_fd = sizeof(long) == 8 ? info->si_fd : info->si_int;
}

CASE(fork_signal_and_records, AMD)
{
	struct sigaction action = { .sa_sigaction = note_fd, .sa_flags = SA_SIGINFO };
	int fd = open_toolkit(OP);
	ibs_op_t ops[10];

	OK(sigaction(IBS_FORK_SIGNAL, &action, NULL));
	OK(ioctl(fd, ASSIGN_FD, 77));
	OK(ioctl(fd, REG_CURRENT_PROCESS, 0));
	sample(fd, IBS_ENABLE_V1, 10);
	EQUAL(signalled_fd, 77);
	EQUAL(read(fd, ops, sizeof(ops)), 10 * 120);
	for (int i = 0; i < 10; i++) {
		CHECK(ops[i].op_data3.reg.ibs_lin_addr_valid && ops[i].tid == getpid());
		EQUAL(ops[i].valid_mem_access_sample, i + 1);
		CHECK(ops[i].mem_access_sample > i && ops[i].micro_op_sample >= ops[i].mem_access_sample);
	}
}

CASE(fork_backup_and_reload, AMD)
{
	int fd = open_device(OP), saved;

	/* The period is too long to end in this case, so the live count only grows. */
	OK(ioctl(fd, SET_MAX_CNT, 0x7fffff));
	OK(ioctl(fd, ASSIGN_FD, fd));
	OK(ioctl(fd, IBS_ENABLE_V1, 0));
	WORK_UNTIL(ioctl(fd, GET_CUR_CNT, 0) > 100000);
	OK(ioctl(fd, IBS_CTL_BACKUP, 0));
	saved = ioctl(fd, GET_CUR_CNT, 0);
	WORK_UNTIL(ioctl(fd, GET_CUR_CNT, 0) > 3 * saved);
	OK(ioctl(fd, IBS_CTL_RELOAD, 0));
	CHECK(ioctl(fd, GET_CUR_CNT, 0) > 100000 && ioctl(fd, GET_CUR_CNT, 0) < 2 * saved);
}
