// SPDX-License-Identifier: GPL-2.0
/* Every ioctl and errno by its bare number, for 64-bit and 32-bit programs. Needs Zen 4. */
#include <sys/mman.h>

#include "bare.h"

/* A call by value, and its result or negated errno. The rows of a table run in order. */
struct row {
	unsigned int request;
	unsigned long argument;
	long op, fetch;
};

/* Shows all that a setter can change. */
static void read_settings(int fd, int settings[7])
{
	static const unsigned int getters[7] = { 0x03, 0x05, 0x07, 0x09, 0x0b, 0x0d, 0x0f };

	for (int i = 0; i < 7; i++)
		settings[i] = ioctl(fd, getters[i], RUBBISH);
}

static void run_rows(const struct row *rows, size_t count)
{
	FOR_EACH_ENGINE(engine) {
		int fd = OK(open(device_path(1, engine), O_RDONLY | O_NONBLOCK));

		for (const struct row *row = rows; row < rows + count; row++) {
			int before[7], after[7];
			long result;

			context("%s, row %td: ioctl %#x(%#lx)", engine_name(engine), row - rows,
				row->request, row->argument);
			read_settings(fd, before);
			result = ioctl(fd, row->request, row->argument);
			result = result < 0 ? -errno : result;
			CHECK_EQ(result, engine == OP ? row->op : row->fetch);
			read_settings(fd, after);
			CHECK(result >= 0 || !memcmp(before, after, sizeof(before)));
		}
		OK(close(fd));
	}
}

#define TABLE(name, ...)						\
	TEST(name)							\
	{								\
		static const struct row rows[] = { __VA_ARGS__ };	\
		run_rows(rows, ARRAY_SIZE(rows));			\
	}

TABLE(defaults,
      { 0x03, RUBBISH, 0, 0 },
      { 0x05, RUBBISH, 0, 0 },
      { 0x07, RUBBISH, 0x4000, 0x1000 },
      { 0x09, RUBBISH, 1, -EINVAL },
      { 0x0b, RUBBISH, -EINVAL, 1 },
      { 0x0d, RUBBISH, 1, 1 },
      { 0x0f, RUBBISH, 1048576, 1048576 },
      { 0xee, RUBBISH, 0, 0 },
      { 0x541b, RUBBISH, 0, 0 },
      { 0x10, RUBBISH, 0, 0 },
      { 0x01, RUBBISH, 0, 0 })

TABLE(period,
      { 0x06, 0, -EINVAL, -EINVAL },
      { 0x06, 1, -EINVAL, 0 },
      { 0x06, 8, -EINVAL, 0 },
      { 0x07, 0, 0x4000, 8 },
      { 0x06, 9, 0, 0 },
      { 0x07, 0, 9, 9 },
      { 0x06, 0xffff, 0, 0 },
      { 0x06, 0x10000, 0, -EINVAL },
      { 0x07, 0, 0x10000, 0xffff },
      { 0x06, 0x7fffff, 0, -EINVAL },
      { 0x06, 0x800000, -EINVAL, -EINVAL },
      { 0x06, 0x10000100, -EINVAL, -EINVAL },
      { 0x06, -1UL, -EINVAL, -EINVAL },
      { 0x07, 0, 0x7fffff, 0xffff })

TABLE(start_count,
      { 0x04, 0x100, 0, 0 },
      { 0x03, 0, 0x100, 0x100 },
      { 0x05, 0, 0x100, 0x100 },
      { 0x04, 0x10000, 0, -EINVAL },
      { 0x04, 0x7fffff, 0, -EINVAL },
      { 0x04, 0x800000, -EINVAL, -EINVAL },
      { 0x04, -1UL, -EINVAL, -EINVAL },
      /* A start above the period, set in either order, is refused by the enable. */
      { 0x04, 0x4001, 0, 0 },
      { 0x00, 0, -EINVAL, -EINVAL },
      { 0x04, 0x200, 0, 0 },
      { 0x06, 0x1ff, 0, 0 },
      { 0x00, 0, -EINVAL, -EINVAL },
      { 0x06, 0x1000, 0, 0 },
      { 0x00, 0, 0, 0 },
      { 0x05, 0, 0x200, 0x200 })

TABLE(switches,
      { 0x08, 0, 0, -EINVAL },
      { 0x09, 0, 0, -EINVAL },
      { 0x08, 2, -EINVAL, -EINVAL },
      { 0x08, -1UL, -EINVAL, -EINVAL },
      { 0x08, 1, 0, -EINVAL },
      { 0x09, 0, 1, -EINVAL },
      { 0x0a, 0, -EINVAL, 0 },
      { 0x0b, 0, -EINVAL, 0 },
      { 0x0a, 2, -EINVAL, -EINVAL },
      { 0x0a, -1UL, -EINVAL, -EINVAL },
      { 0x0a, 1, -EINVAL, 0 },
      { 0x0b, 0, -EINVAL, 1 })

TABLE(poll_size,
      { 0x0c, 0, -EINVAL, -EINVAL },
      { 0x0c, 10081, 0, 0 },
      { 0x0c, 10082, -EINVAL, 0 },
      { 0x0c, 16383, -EINVAL, 0 },
      { 0x0c, 16384, -EINVAL, -EINVAL },
      { 0x0c, -1UL, -EINVAL, -EINVAL },
      { 0x0d, 0, 10081, 16383 },
      { 0x0e, 4096, 0, 0 },
      { 0x0d, 0, 38, 63 })

TABLE(buffer_size,
      { 0x0e, 0, -EINVAL, -EINVAL },
      { 0x0e, 63, -EINVAL, -EINVAL },
      { 0x0e, 64, -EINVAL, 0 },
      { 0x0e, 103, -EINVAL, 0 },
      { 0x0f, 0, 1048576, 103 },
      { 0x0e, 104, 0, 0 },
      { 0x0c, 1, 0, 0 },
      { 0x0c, 2, -EINVAL, -EINVAL },
      { 0x0e, 12345, 0, 0 },
      { 0x0e, 0x40000001, -ENOMEM, -ENOMEM },
      { 0x0e, 0x80000000, -ENOMEM, -ENOMEM },
      { 0x0e, -1UL, -ENOMEM, -ENOMEM },
      { 0x0f, 0, 12345, 12345 })

#ifdef __x86_64__
TABLE(high_bits_are_not_cut_off,
      { 0x04, 1UL << 32, -EINVAL, -EINVAL },
      { 0x06, 1UL << 32 | 0x100, -EINVAL, -EINVAL },
      { 0x06, 1UL << 60 | 0x100, -EINVAL, -EINVAL },
      { 0x08, 1UL << 32, -EINVAL, -EINVAL },
      { 0x0a, 1UL << 32, -EINVAL, -EINVAL },
      { 0x0c, 1UL << 32 | 1, -EINVAL, -EINVAL },
      { 0x0e, 1UL << 46 | 4096, -ENOMEM, -ENOMEM })
#endif

TABLE(busy_before_any_other_check,
      { 0x00, RUBBISH, 0, 0 },
      { 0x00, RUBBISH, 0, 0 },
      { 0x04, 1, -EBUSY, -EBUSY },
      { 0x04, -1UL, -EBUSY, -EBUSY },
      { 0x06, 0x100, -EBUSY, -EBUSY },
      { 0x06, 0, -EBUSY, -EBUSY },
      { 0x08, 0, -EBUSY, -EBUSY },
      { 0x0a, 0, -EBUSY, -EBUSY },
      { 0x0c, 2, -EBUSY, -EBUSY },
      { 0x0c, 0, -EBUSY, -EBUSY },
      { 0x0e, 4096, -EBUSY, -EBUSY },
      { 0x0e, 0, -EBUSY, -EBUSY },
      { 0x10, 0, -EBUSY, -EBUSY },
      { 0x07, 0, 0x4000, 0x1000 },
      { 0xee, 0, 0, 0 },
      { 0x01, RUBBISH, 0, 0 },
      { 0x01, RUBBISH, 0, 0 },
      { 0x10, 0, 0, 0 })

TABLE(unknown_numbers,
      { 0x13, 0, -ENOTTY, -ENOTTY },
      { 101, 0, -ENOTTY, -ENOTTY },
      { 103, 0, -ENOTTY, -ENOTTY },
      { 0xed, 0, -ENOTTY, -ENOTTY },
      { 0x106, 0x100, -ENOTTY, -ENOTTY },
      { 0x5401, 0, -ENOTTY, -ENOTTY },
      { 0xb90e, 0, -ENOTTY, -ENOTTY },
      { 0xc058b801, 0, -ENOTTY, -ENOTTY },
      { 0xffffffff, 0, -ENOTTY, -ENOTTY },
      /* FIGETBSZ, which the kernel answers by writing through the argument. */
      { 0x02, 16, -EFAULT, -EFAULT })

TABLE(fork_numbers,
      { 102, 7, 0, 0 },
      { 0x40086161, RUBBISH, 0, 0 },
      { 0x11, RUBBISH, 0, 0 },
      { 0x12, RUBBISH, 0, 0 },
      { 0x10, 0, 0, 0 })

TABLE(encoded_without_argument,
      { 0xb907, RUBBISH, -EINVAL, -EINVAL },
      { 0xb908, RUBBISH, -EINVAL, -EINVAL },
      { 0xb909, RUBBISH, -EINVAL, -EINVAL },
      { 0xb90a, RUBBISH, 0, 0 },
      { 0xb90b, RUBBISH, 0, 0 },
      { 0x4078b900, RUBBISH, 0, 0 },
      { 0xb907, RUBBISH, 0, 0 },
      { 0x10, 0, -EBUSY, -EBUSY },
      { 0xb908, RUBBISH, 0, 0 },
      { 0xb909, RUBBISH, 0, 0 },
      { 0x01, 0, 0, 0 })

static const struct sized_call {
	unsigned int request, size;
	bool is_setter;
	int error;		/* with a struct that is valid */
} sized_calls[] = {
	{ 0xc058b901, 88, false, 0 },
	{ 0xc0a0b902, 160, false, 0 },
	{ 0xc0a0b903, 160, true, 0 },
	{ 0xc108b904, 264, false, 0 },
	{ 0xc008b905, 8, false, EAGAIN },
	{ 0x4010b906, 16, true, 0 },
	{ 0xc100b90c, 256, true, 0 },
	{ 0xc100b90d, 256, false, 0 },
};

static uint32_t words[2048];

/* Gives the errno, for a struct that is zero but for its size and a configuration's period. */
static int call_with_size(int fd, unsigned int request, uint32_t size, uint32_t word_at_4092)
{
	memset(words, 0, sizeof(words));
	words[0] = size;
	words[1023] = word_at_4092;
	if ((request & 0xff) == 3)
		words[56 / 4] = 65536;
	return ioctl(fd, request, words) ? errno : 0;
}

TEST(structs_carry_their_size)
{
	FOR_EACH_ENGINE(engine) {
		int fd = open_device(1, engine);

		FOR_EACH(call, sized_calls) {
			unsigned int request = call->request;

			context("%s, ioctl %#x", engine_name(engine), request);
			CHECK_EQ(call_with_size(fd, request, call->size, 1), call->error);
			CHECK_EQ(words[1023], 1);
			CHECK_EQ(call_with_size(fd, request, 0, 0), EINVAL);
			CHECK_EQ(call_with_size(fd, request, call->size - 1, 0), EINVAL);
			CHECK_EQ(call_with_size(fd, request, 4097, 0), E2BIG);
			CHECK_EQ(call_with_size(fd, request, -1U, 0), E2BIG);
			/* A later header has a larger size in the number too. */
			CHECK_EQ(call_with_size(fd, request + (8 << 16), call->size + 8, 0),
				 call->error);
			CHECK_EQ(call_with_size(fd, request, 4096, 1),
				 call->is_setter ? E2BIG : call->error);
			if (!call->is_setter && !call->error) {
				CHECK_EQ(words[0], call->size);
				CHECK_EQ(words[1023], 0);
			}
		}
		OK(ioctl(fd, 0x4078b900));
		FOR_EACH(call, sized_calls) {
			context("%s, enabled, ioctl %#x", engine_name(engine), call->request);
			CHECK_EQ(call_with_size(fd, call->request, call->size, 0),
				 call->is_setter ? EBUSY : call->error);
		}
	}
}

TEST(structs_at_bad_addresses)
{
	char *pages = shared_memory(8192);
	uint32_t *last_word = (uint32_t *)(pages + 4092);
	int fd = open_device(1, OP);

	OK(mprotect(pages + 4096, 4096, PROT_NONE));
	FOR_EACH(call, sized_calls) {
		context("ioctl %#x", call->request);
		CHECK_ERRNO(ioctl(fd, call->request, NULL), EFAULT);
		*last_word = call->size;
		if (!call->error)
			CHECK_ERRNO(ioctl(fd, call->request, last_word), EFAULT);
	}
}

TEST(information)
{
	FOR_EACH_ENGINE(engine) {
		const uint32_t expected[] = {
			88, 1, engine, 1, 0x19, 0x11, [7] = 0xbff, 0, 0, 1 << 4,
			engine == OP ? 104 : 64,
		};

		CHECK_EQ(call_with_size(open_device(1, engine), 0xc058b901, 88, 0), 0);
		for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
			context("%s, word %zu", engine_name(engine), i);
			if (i != 6)
				CHECK_EQ(words[i], expected[i]);
		}
		CHECK_EQ(u64_at(words, 48), engine == OP ? 144 : 16);
		CHECK_EQ(u64_at(words, 56), engine == OP ? 0x7fffff0 : 0xffff0);
		CHECK_EQ(u64_at(words, 64), 1 << 30);
		CHECK_EQ(u32_at(words, 80), 100000);
		CHECK_EQ(u32_at(words, 84), 1000000);
	}
}

TEST(refusal_names_the_field_and_range)
{
	uint32_t config[40] = { 160, [56 / 4] = 128 };
	int fd = open_device(1, OP);

	CHECK_ERRNO(ioctl(fd, 0xc0a0b903, config), EINVAL);
	CHECK(!strcmp((char *)config + 8, "period"));
	CHECK_EQ(u64_at(config, 32), 144);
	CHECK_EQ(u64_at(config, 40), 0x7fffff0);
	CHECK_EQ(u64_at(config, 48), 16);

	config[56 / 4] = 4096;
	config[128 / 4] = 1;
	config[132 / 4] = 0x3ffffff0;
	CHECK_ERRNO(ioctl(fd, 0xc0a0b903, config), ESRCH);
	CHECK_EQ(ioctl(fd, 0x07), 0x4000);
}

TEST(workaround_masks)
{
	static const struct {
		uint32_t on, off, reserved;
		int op, fetch;
	} rows[] = {
		{ 1, 2, 0, 0, EINVAL },
		{ 4, 8, 0, EINVAL, 0 },
		{ 1, 1, 0, EINVAL, EINVAL },
		{ 8, 8, 0, EINVAL, EINVAL },
		{ 16, 0, 0, EINVAL, EINVAL },
		{ 0, 1U << 31, 0, EINVAL, EINVAL },
		{ 0, 0, 1, EINVAL, EINVAL },
	};

	FOR_EACH_ENGINE(engine) {
		int fd = open_device(1, engine);

		FOR_EACH(row, rows) {
			uint32_t masks[] = { 16, row->on, row->off, row->reserved };

			context("%s, row %td", engine_name(engine), row - rows);
			CHECK_EQ(ioctl(fd, 0x4010b906, masks) ? errno : 0,
				 engine == OP ? row->op : row->fetch);
		}
		CHECK_EQ(call_with_size(fd, 0xc058b901, 88, 0), 0);
		CHECK_EQ(u32_at(words, 36), engine == OP ? 1 : 4);
	}
}

TEST(debug_line_is_rate_limited)
{
	int fd, log;

	/* Another program may have used up the allowance. */
	reload_module("");
	fd = open_device(1, OP);
	log = open_log();
	CHECK_EQ(ioctl(fd, 0xef, RUBBISH), 0);
	CHECK_EQ(count_log_lines(log, "^ibs: "), 1);
	for (int i = 0; i < 1000; i++)
		CHECK_EQ(ioctl(fd, 0xef, RUBBISH), 0);
	CHECK_LE(count_log_lines(log, "ibs"), 100);
}
