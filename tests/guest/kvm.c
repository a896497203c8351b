// SPDX-License-Identifier: GPL-2.0
/*
 * IBS goes on sampling inside a KVM guest. This one has its code where the host has mix(), which the
 * host never runs, and its data where the host has nothing.
 */
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "confined.h"
#include "trace.h"

enum { PAGE = 4096, MEMORY = 16 << 20, DATA = 0x10000, PERIOD = 8192, PERIODS = 50 };

/* 1: mov (%ebx), %eax; dec %ecx; jnz 1b; hlt */
static const unsigned char loop[] = { 0x8b, 0x03, 0x49, 0x75, 0xfb, 0xf4 };

struct guest {
	int vcpu;
	struct kvm_run *run;
};

/* One CPU in flat 32-bit mode. */
static struct guest make_guest(void)
{
	int vm = OK(ioctl(OK(open("/dev/kvm", O_RDWR)), KVM_CREATE_VM, 0));
	char *memory = shared_memory(MEMORY);
	struct kvm_userspace_memory_region region = { .memory_size = MEMORY, .userspace_addr = (uintptr_t)memory };
	struct kvm_segment flat = { .limit = ~0u, .present = 1, .db = 1, .s = 1, .g = 1, .type = 3 };
	struct guest guest = { .vcpu = OK(ioctl(vm, KVM_CREATE_VCPU, 0)) };
	struct kvm_sregs sregs;

	memcpy(memory + (uintptr_t)mix_loop, loop, sizeof(loop));
	OK(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region));
	OK(ioctl(guest.vcpu, KVM_GET_SREGS, &sregs));
	sregs.cs = sregs.ds = sregs.ss = flat;
	sregs.cs.type = 11;
	sregs.cr0 |= 1;
	OK(ioctl(guest.vcpu, KVM_SET_SREGS, &sregs));
	guest.run = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, guest.vcpu, 0);
	CHECK(guest.run != MAP_FAILED);
	pin(1);
	return guest;
}

/* Runs the guest, and then spin(), for about PERIODS of `engine` each. */
static void run_both(struct guest guest, enum engine engine)
{
	struct kvm_regs regs = {
		.rip = (uintptr_t)mix_loop, .rbx = DATA, .rflags = 2,
		.rcx = PERIODS * PERIOD / (engine == OP ? 3 : 1),
	};

	OK(ioctl(guest.vcpu, KVM_SET_REGS, &regs));
	OK(ioctl(guest.vcpu, KVM_RUN, 0));
	CHECK_EQ(guest.run->exit_reason, KVM_EXIT_HLT);
	spin(PERIODS * PERIOD / (engine == OP ? SPIN_OPS : 1));
}

static struct trace *record_both(struct guest guest, enum engine engine, struct ibs_config config)
{
	int fd;

	config.period = PERIOD;
	fd = record_engine(engine, config, MYSELF);
	run_both(guest, engine);
	return stop_recording(fd);
}

TEST(a_recording_labels_them_and_looks_up_no_mapping)
{
	struct guest guest = make_guest();

	FOR_EACH_ENGINE(engine) {
		struct trace *trace = record_both(guest, engine, (struct ibs_config){});

		CHECK_ENOUGH(mix_samples(trace, gettid()), PERIODS);
		CHECK_ENOUGH(spin_samples(trace, gettid()), PERIODS);
		FOR_EACH_SAMPLE(sample, trace)
			if (!IS_KERNEL_ADDRESS(sample->code))
				CHECK_EQ(sample->is_guest, IN_WORKLOAD(sample->code, mix));
		for (size_t i = 0; i < trace->mapping_count; i++)
			CHECK(!IN_RANGE(DATA, trace->mappings[i]->start, trace->mappings[i]->end));
	}
}

TEST(their_stacks_are_not_read)
{
	struct guest guest = make_guest();
	int fd = record_stacks(OP, (struct ibs_config){ .period = PERIOD }, BY_FRAME_POINTERS(.copy_size = 64), MYSELF);
	struct trace *trace;

	run_both(guest, OP);
	trace = stop_recording(fd);
	CHECK_ENOUGH(COUNT_SAMPLES(trace, sample->is_guest), PERIODS);
	FOR_EACH_SAMPLE(sample, trace) {
		CHECK_EQ(sample->stack->user_end == IBS_STACK_GUEST, sample->is_guest);
		CHECK_EQ(sample->stack->size == sizeof(*sample->stack), sample->is_guest);
	}
}

TEST(a_device_labels_them)
{
	struct guest guest = make_guest();
	int fd = start_sampling(1, OP, PERIOD), count = 0;
	struct ibs_op op;

	run_both(guest, OP);
	OK(ioctl(fd, IBS_DISABLE));
	while (read_records(fd, &op, sizeof(op), 1)) {
		if (!IS_KERNEL_ADDRESS(op.op_rip))
			CHECK_EQ(op.kern_mode == IBS_MODE_GUEST, IN_WORKLOAD(op.op_rip, mix));
		count += IN_WORKLOAD(op.op_rip, mix);
	}
	CHECK_ENOUGH(count, PERIODS);
}

/* Linux flags the thread until it has served the interrupt that ended the guest's run. */
TEST(the_hosts_interrupts_stay_the_hosts)
{
	struct guest guest = make_guest();
	int fd = record_engine(OP, (struct ibs_config){ .period = 4096 }, MYSELF), in_kernel[2] = {};
	struct kvm_regs regs = { .rip = (uintptr_t)mix_loop, .rbx = DATA, .rflags = 2, .rcx = 6000000 };
	struct trace *trace;

	OK(ioctl(guest.vcpu, KVM_SET_REGS, &regs));
	OK(ioctl(guest.vcpu, KVM_RUN, 0));
	trace = stop_recording(fd);
	FOR_EACH_SAMPLE(sample, trace)
		in_kernel[sample->is_guest] += IS_KERNEL_ADDRESS(sample->code);
	/* A timer tick lasts two periods, and KVM's way out and in again less than one. */
	note("%d samples of the host's kernel, and %d called the guest's", in_kernel[false], in_kernel[true]);
	CHECK_GT(in_kernel[false], in_kernel[true]);
}

TEST(filters_on_the_hosts_addresses_drop_them)
{
	const struct ibs_config filters[] = {
		{ .require = IBS_REQUIRE_USER }, { .code_end = 1ULL << 47 }, { .data_end = 1ULL << 47 },
	};
	struct guest guest = make_guest();

	FOR_EACH(filter, filters) {
		struct trace *trace = record_both(guest, OP, *filter);

		CHECK_EQ(mix_samples(trace, gettid()), 0);
		CHECK_ENOUGH(total_filtered(&trace->stats.samples), PERIODS);
	}
}

TEST(a_confined_recording_gets_none)
{
	struct guest guest = make_guest();

	log_in(ALICE);
	FOR_EACH_ENGINE(engine) {
		struct trace *trace = record_both(guest, engine, (struct ibs_config){});

		CHECK_EQ(mix_samples(trace, gettid()), 0);
		CHECK_ENOUGH(spin_samples(trace, gettid()), PERIODS);
		CHECK_ENOUGH(trace->stats.samples.filtered[IBS_FILTERED_CONFINED], PERIODS);
	}
}

TEST(a_confined_device_gets_none)
{
	struct guest guest = make_guest();
	struct confined_sample seen;
	int fd, count = 0;

	OK(chmod(device_path(1, OP), 0666));
	become_user(ALICE);
	fd = start_sampling(1, OP, PERIOD);
	run_both(guest, OP);
	OK(ioctl(fd, IBS_DISABLE));
	while (next_confined(fd, OP, &seen)) {
		CHECK(!IN_WORKLOAD(seen.address, mix));
		count += IN_WORKLOAD(seen.address, spin);
	}
	CHECK_ENOUGH(count, PERIODS);
}
