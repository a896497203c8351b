// SPDX-License-Identifier: GPL-2.0
#include "stacks.h"

int try_set_stacks(int fd, struct ibs_stack_config *config)
{
	config->size = sizeof(*config);
	return ioctl(fd, IBS_SET_STACKS, config);
}

int record_stacks(unsigned int device, struct ibs_config config, struct ibs_stack_config stacks,
		  struct ibs_recording recording)
{
	int fd = open_recording();

	choose_engine(fd, device, config);
	OK(try_set_stacks(fd, &stacks));
	start_recording(fd, recording);
	return fd;
}

int record_own_stacks(struct ibs_stack_config stacks)
{
	struct ibs_recording recording = MYSELF;

	recording.ring_size = stacks.copy_size > 512 ? 2 << 20 : 1 << 20;
	return record_stacks(OP, (struct ibs_config){}, stacks, recording);
}

const uint64_t *kernel_frames(const struct ibs_stack *stack)
{
	return (const uint64_t *)(stack + 1);
}

const uint64_t *user_frames(const struct ibs_stack *stack)
{
	return kernel_frames(stack) + stack->kernel_frames;
}

const uint64_t *user_registers(const struct ibs_stack *stack)
{
	return user_frames(stack) + stack->user_frames;
}

const void *stack_copy(const struct ibs_stack *stack)
{
	return user_registers(stack) + __builtin_popcount(stack->register_mask);
}

const struct ibs_stack *check_stack(const struct ibs_header *record, size_t sample_size, bool confined)
{
	const struct ibs_stack *stack = (const void *)((const char *)record + record->misc);

	if (!record->misc)
		return NULL;
	CHECK_GE(record->misc, sizeof(*record) + sample_size);
	CHECK_LE(record->misc + sizeof(*stack), record->size);
	CHECK_EQ(record->misc + stack->size, record->size);
	CHECK_EQ((const char *)stack_copy(stack) + stack->copy_size - (const char *)stack, stack->size);
	CHECK(stack->kernel_end <= IBS_STACK_GUEST && stack->user_end <= IBS_STACK_GUEST);
	if (confined)
		CHECK_EQ(stack->kernel_frames, 0);
	for (int i = 0; i < stack->kernel_frames; i++)
		CHECK(IS_KERNEL_ADDRESS(kernel_frames(stack)[i]));
	for (int i = 0; i < stack->user_frames; i++)
		CHECK_GT(user_frames(stack)[i], 0);
	return stack;
}

void spin_periods_on(unsigned long periods, const void *frame, const void *stack)
{
	spin_on(periods * usual_period() / 16, frame, stack);
}
