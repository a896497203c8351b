// SPDX-License-Identifier: GPL-2.0
/* Amid the stress, one thread keeps a device to itself and accounts for every sample. */
#include "stress.h"

struct books {
	int fd, cpu;
	enum engine engine;
	uint64_t received, last_tsc;
};

static void drain(struct books *books)
{
	union {
		struct ibs_op op;
		struct ibs_fetch fetch;
	} record;

	for (int left = queued_records(books->fd); left > 0; left--) {
		size_t size = record_size(books->engine);
		uint64_t tsc;

		CHECK_EQ(TEMP_FAILURE_RETRY(read(books->fd, &record, size)), size);
		CHECK_EQ(books->engine == OP ? record.op.cpu : record.fetch.cpu, books->cpu);
		tsc = books->engine == OP ? record.op.tsc : record.fetch.tsc;
		CHECK_GT(tsc, books->last_tsc);
		books->last_tsc = tsc;
		books->received++;
	}
}

/* This fails on a CPU that is offline, and in a confined worker. */
static bool ask_model(const struct books *books, uint64_t *samples)
{
	return !model_try_access(books->cpu,
				 books->engine == OP ? MODEL_OP_SAMPLES : MODEL_FETCH_SAMPLES, samples, 0);
}

static bool sample(struct books *books)
{
	struct ibs_config config = random_config(books->engine);

	if (!SUCCEEDS(ioctl(books->fd, SET_BUFFER_SIZE, 512 + BELOW(8192)), EINTR) ||
	    !SUCCEEDS(ioctl(books->fd, IBS_SET_CONFIG, &config), ESRCH, EINTR) ||
	    !SUCCEEDS(ioctl(books->fd, IBS_REGISTER_THREAD), EINTR) ||
	    !SUCCEEDS(ioctl(books->fd, IBS_ENABLE), EBUSY, ENXIO, EINTR))
		return false;
	for (int round = 0; round < 4; round++) {
		try_pin(ONE_IN(4) ? (int)BELOW(CPUS) : books->cpu);
		do_some_work();
		drain(books);
	}
	OK(ioctl(books->fd, IBS_DISABLE));
	drain(books);
	return true;
}

static void check_books(const struct books *books)
{
	struct ibs_stats stats = balanced_stats(books->fd);

	CHECK_EQ(stats.stored, books->received);
	CHECK_EQ(ioctl(books->fd, GET_LOST), stats.lost);
	COUNT(records, books->received);
}

bool audit(int fd)
{
	struct books books = { .cpu = (fd - FIRST_FD) / 2, .engine = fd % 2 };
	uint64_t unplugged = PEEK(unplugged[books.cpu]), perf = PEEK(perf_active[books.cpu]);
	uint64_t before, after;
	bool comparable, sampled;

	/* The workers leave few devices free, so give one up. */
	close(fd);
	books.fd = try_open(books.cpu, books.engine);
	if (books.fd < 0)
		return false;
	comparable = !((unplugged | perf) & 1) && ask_model(&books, &before);
	sampled = sample(&books);
	if (sampled)
		check_books(&books);
	if (sampled && comparable && ask_model(&books, &after) &&
	    unplugged == PEEK(unplugged[books.cpu]) && perf == PEEK(perf_active[books.cpu])) {
		/* One may be in flight at the stop, and one at the start, which perf makes. */
		CHECK_LE(get_stats(books.fd).taken, after - before);
		CHECK_GE(get_stats(books.fd).taken + 2, after - before);
		COUNT(exact_audits, after > before + 2);
	}
	OK(close(books.fd));
	return sampled;
}
