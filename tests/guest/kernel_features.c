// SPDX-License-Identifier: GPL-2.0
/* Sampling beside what servers use: cpusets, hugetlbfs, time namespaces and BPF. */
#include <linux/bpf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "session.h"

#define CPUSET "/sys/fs/cgroup/first-cpu"

/* The driver reaches a CPU with a cross-CPU call, so the caller never has to run there. */
TEST(a_reader_samples_a_cpu_outside_its_cpuset)
{
	pid_t spinner = start_spinner(1);
	cpu_set_t allowed;
	struct session session;

	write_file("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset");
	CHECK(!mkdir(CPUSET, 0700) || errno == EEXIST);
	write_file(CPUSET "/cpuset.cpus", "0");
	write_file(CPUSET "/cgroup.procs", "0");
	OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	CHECK(!CPU_ISSET(1, &allowed));

	session = start_session(1, OP, (struct ibs_config){ CODE_OF(spin) });
	WAIT_UNTIL(queued_records(session.fd) >= 20);
	stop_session(&session);
	FOR_EACH_OP(op, session.fd)
		CHECK(op.cpu == 1 && op.pid == spinner);
}

TEST(samples_of_a_hugetlb_page_can_be_read_into_it)
{
	struct session session;
	struct ibs_op *ops;
	uint64_t *words;
	size_t count;

	write_file("/proc/sys/vm/nr_hugepages", "1");
	ops = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	CHECK(ops != MAP_FAILED);
	words = (uint64_t *)((char *)ops + HUGE_PAGE) - 4;
	pin(0);
	session = start_session(0, OP, (struct ibs_config){ CODE_OF(mix), DATA_OF(ops, HUGE_PAGE) });
	while (queued_records(session.fd) < 50)
		mix(10000, words);
	count = stop_session(&session).stored;
	CHECK_EQ(read_records(session.fd, ops, sizeof(*ops), count), count);
	for (const struct ibs_op *op = ops; op < ops + count; op++) {
		CHECK(op->op_data3.reg.ibs_dc_l1_tlb_hit_2m);
		CHECK_EQ(op->dc_phys_ad.val % HUGE_PAGE, op->dc_lin_ad % HUGE_PAGE);
	}
}

static void sample_with_shifted_clock(uint64_t outside_ns)
{
	uint64_t start = __rdtsc(), start_ns = now_ns();
	struct session session = start_session(0, OP, (struct ibs_config){ .period = 1024 });
	struct ibs_stats stats;

	CHECK_GT(start_ns - outside_ns, 1000000 * 1000000000ULL);
	spin_until_queued(session.fd, 200);
	stats = stop_session(&session);
	CHECK_GT(stats.throttled_ns, 0);
	CHECK_LT(stats.throttled_ns, now_ns() - start_ns);
	FOR_EACH_OP(op, session.fd)
		CHECK(op.tsc > start && op.tsc < __rdtsc());
}

TEST(a_time_namespace_shifts_neither_records_nor_throttling)
{
	uint64_t outside_ns = now_ns();

	pin(0);
	OK(unshare(CLONE_NEWTIME));
	write_file("/proc/self/timens_offsets", "monotonic 1000000 0");
	join_child(IN_CHILD(sample_with_shifted_clock(outside_ns)));
}

static int bpf(int command, union bpf_attr attributes)
{
	return OK(syscall(SYS_bpf, command, &attributes, sizeof(attributes)));
}

/* Loads a socket filter that only adds, and gives the range of its compiled code. */
static int load_bpf_program(struct ibs_config *range)
{
	struct bpf_insn code[500] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K } };
	struct bpf_prog_info info = {
		.nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&range->code_start,
	};
	union bpf_attr load = {};
	union bpf_attr query = {};

	for (size_t i = 1; i < ARRAY_SIZE(code); i++)
		code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_ADD | BPF_K, .imm = 1 };
	code[ARRAY_SIZE(code) - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	write_file("/proc/sys/net/core/bpf_jit_enable", "1");
	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insns = (uintptr_t)code;
	load.insn_cnt = ARRAY_SIZE(code);
	load.license = (uintptr_t)"GPL";
	query.info.bpf_fd = bpf(BPF_PROG_LOAD, load);
	query.info.info = (uintptr_t)&info;
	query.info.info_len = sizeof(info);
	bpf(BPF_OBJ_GET_INFO_BY_FD, query);
	range->code_end = range->code_start + info.jited_prog_len;
	return query.info.bpf_fd;
}

TEST(compiled_bpf_is_sampled_as_kernel_code)
{
	struct ibs_config config = { .period = 32768, .random_mask = 0x3f0, .random_seed = 1,
				     .require = IBS_REQUIRE_KERNEL };
	const int runs = 10000;
	union bpf_attr run = {};
	char packet[64] = {};
	struct session session;

	run.test.prog_fd = load_bpf_program(&config);
	run.test.data_in = (uintptr_t)packet;
	run.test.data_size_in = sizeof(packet);
	run.test.repeat = runs;
	pin(0);
	session = start_session(0, OP, config);
	bpf(BPF_PROG_TEST_RUN, run);
	CHECK_NEAR(stop_session(&session).stored, runs * 500 / config.period, 15);
	FOR_EACH_OP(op, session.fd)
		CHECK(op.kern_mode && op.tid == gettid());
}
