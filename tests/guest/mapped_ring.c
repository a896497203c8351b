// SPDX-License-Identifier: GPL-2.0
/* The ring through mmap(). */
#include <sys/mman.h>

#include "session.h"

#define PAGE 4096
#define READ_WRITE (PROT_READ | PROT_WRITE)

static uint32_t head_of(struct ibs_ring *ring)
{
	return __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
}

static void set_tail(struct ibs_ring *ring, uint32_t tail)
{
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
}

static struct session open_spin(int cpu, enum engine engine, int capacity)
{
	struct session session = open_session(cpu, engine, (struct ibs_config){ CODE_OF(spin) });

	set_capacity(&session, capacity);
	return session;
}

TEST(a_new_ring_is_described_and_blank)
{
	FOR_EACH_ENGINE(engine) {
		int fd = open_device(0, engine);
		size_t size = get_info(fd).map_size;
		struct ibs_ring *ring = map_ring(fd);

		context("%s", engine_name(engine));
		CHECK_EQ(get_info(fd).map_size, size);
		CHECK_EQ(ring->record_size, record_size(engine));
		CHECK_EQ(get_info(fd).record_size, record_size(engine));
		CHECK_EQ(ring->slots, (1 << 20) / record_size(engine));
		CHECK_GE(ring->data_offset, sizeof(*ring));
		CHECK_LE(ring->data_offset + ring->slots * ring->record_size, size);
		for (size_t i = 3; i < size / sizeof(uint32_t); i++)
			CHECK_EQ(((uint32_t *)ring)[i], 0);
	}
}

TEST(other_mappings_are_refused)
{
	int fd = open_device(0, OP), read_only = OK(open(device_path(1, OP), O_RDONLY));
	size_t size = get_info(fd).map_size;
	void *ring;

	CHECK_ERRNO(mmap(NULL, size - PAGE, READ_WRITE, MAP_SHARED, fd, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, size + PAGE, READ_WRITE, MAP_SHARED, fd, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, PAGE), EINVAL);
	CHECK_ERRNO(mmap(NULL, size, READ_WRITE, MAP_PRIVATE, fd, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0), EINVAL);
	CHECK_ERRNO(mmap(NULL, size, READ_WRITE, MAP_SHARED, read_only, 0), EACCES);
	CHECK_EQ(get_info(fd).record_size, sizeof(struct ibs_op_v1));
	OK(ioctl(fd, SET_BUFFER_SIZE, 1 << 20));

	ring = map_ring(fd);
	CHECK_ERRNO(mprotect(ring, size, PROT_READ | PROT_EXEC), EACCES);
	CHECK_ERRNO(mremap(ring, size, 2 * size, MREMAP_MAYMOVE), EFAULT);
}

struct tally {
	uint64_t records, skipped, last_tsc;
	int last_number;
};

/* With no filter, a record's first running count is the number of its sample. */
static void consume_numbered(struct ibs_ring *ring, struct tally *tally)
{
	for (uint32_t tail = ring->tail; tail != head_of(ring); set_tail(ring, tail)) {
		struct ibs_op *op = ring_slot(ring, tail);

		CHECK_GT(op->micro_op_sample, tally->last_number);
		CHECK_GT(op->tsc, tally->last_tsc);
		CHECK(op->op_ctl.reg.ibs_op_val && op->op_rip && op->cr3 && op->cpu == 1);
		tally->skipped += op->micro_op_sample - tally->last_number - 1;
		tally->last_number = op->micro_op_sample;
		tally->last_tsc = op->tsc;
		tally->records++;
		/* A record that is published early, or twice, then shows. */
		memset(op, 0, sizeof(*op));
		tail = (tail + 1) % ring->slots;
	}
}

static void read_from_another_cpu(int capacity, bool sleeps)
{
	struct session session = open_session(1, OP, (struct ibs_config){});
	struct pollfd request = { .fd = session.fd, .events = POLLIN };
	pid_t spinner = start_spinner(1);
	struct tally tally = {};
	struct ibs_stats stats;
	struct ibs_ring *ring;

	pin(0);
	set_capacity(&session, capacity);
	OK(ioctl(session.fd, SET_POLL_SIZE, capacity / 2));
	ring = map_ring(session.fd);
	control_session(&session, IBS_ENABLE);
	while (tally.records < 3000) {
		if (sleeps) {
			OK(poll(&request, 1, -1));
			CHECK_GE(queued_records(session.fd), capacity / 2);
		}
		consume_numbered(ring, &tally);
	}
	stats = stop_session(&session);
	kill_child(spinner);
	consume_numbered(ring, &tally);
	CHECK_EQ(tally.records, stats.stored);
	CHECK_LE(tally.skipped, stats.taken - stats.stored);
	note("%llu records, %llu lost", stats.stored, stats.lost);
}

TEST(a_spinning_reader_on_another_cpu_sees_every_record_once)
{
	read_from_another_cpu(63, false);
}

TEST(a_polling_reader_on_another_cpu_sees_every_record_once)
{
	read_from_another_cpu(255, true);
}

TEST(read_and_the_mapping_share_the_tail)
{
	pin(0);
	FOR_EACH_ENGINE(engine) {
		struct session session = open_spin(0, engine, 10);
		size_t size = record_size(engine);
		struct ibs_ring *ring;
		struct ibs_op record;

		context("%s", engine_name(engine));
		control_session(&session, IBS_ENABLE);
		spin_until_queued(session.fd, 10);
		ring = map_ring(session.fd);
		CHECK_EQ(head_of(ring), 10);
		CHECK_EQ(read(session.fd, &record, size), size);
		CHECK(!memcmp(&record, ring_slot(ring, 0), size));
		CHECK_EQ(ring->tail, 1);
		set_tail(ring, 7);
		CHECK_EQ(queued_records(session.fd), 3);
		CHECK_EQ(read(session.fd, &record, size), size);
		CHECK(!memcmp(&record, ring_slot(ring, 7), size));
		set_tail(ring, 10);
		CHECK_EQ(poll_now(session.fd), 0);

		spin_until_queued(session.fd, 10);
		CHECK_EQ(head_of(ring), 9);
		CHECK_EQ(stop_session(&session).stored, 20);
		OK(ioctl(session.fd, RESET_BUFFER));
		CHECK_EQ(head_of(ring), ring->tail);
		CHECK_EQ(queued_records(session.fd), 0);
	}
}

TEST(only_the_tail_is_trusted)
{
	static const uint32_t bad_tails[] = { 11, 12, 0x7fffffff, 0x80000000, 0xffffffff };
	struct session session = open_spin(0, OP, 10);
	struct ibs_ring *ring = map_ring(session.fd);
	int records = 0;

	pin(0);
	memset(ring, 0xff, get_info(session.fd).map_size);
	set_tail(ring, 0);
	CHECK_EQ(queued_records(session.fd), 0);
	control_session(&session, IBS_ENABLE);
	spin_until_queued(session.fd, 10);
	stop_session(&session);
	ring->head = 3;
	FOR_EACH(tail, bad_tails) {
		set_tail(ring, *tail);
		CHECK_EQ(queued_records(session.fd), 10);
	}
	FOR_EACH_OP(op, session.fd) {
		CHECK(IN_WORKLOAD(op.op_rip, spin));
		CHECK(!op.dc_lin_ad && !op.op_data4.val && !op.padding);
		records++;
	}
	CHECK_EQ(records, 10);
}

TEST(garbage_spoils_only_its_own_stream)
{
	struct session spoiled = open_spin(1, OP, 30), neighbour = open_spin(1, FETCH, 4000);
	volatile uint32_t *words = (void *)map_ring(spoiled.fd);
	size_t count = get_info(spoiled.fd).map_size / sizeof(*words);
	volatile uint32_t *tail = &((struct ibs_ring *)words)->tail;
	pid_t spinner = start_spinner(1);
	struct ibs_op ops[31];
	uint64_t intact = 0;

	pin(0);
	control_session(&spoiled, IBS_ENABLE);
	control_session(&neighbour, IBS_ENABLE);
	while (get_stats(spoiled.fd).stored < 1000) {
		for (int i = 0; i < 100; i++) {
			words[random() % count] = mrand48();
			*tail = i % 2 ? random() % 40 : mrand48();
		}
		CHECK_LE(queued_records(spoiled.fd), 30);
		CHECK_LE(read_records(spoiled.fd, ops, sizeof(*ops), ARRAY_SIZE(ops)), 30);
		poll_now(spoiled.fd);
	}
	kill_child(spinner);
	stop_session(&spoiled);
	FOR_EACH_FETCH(fetch, neighbour.fd)
		intact += IN_WORKLOAD(fetch.fetch_lin_ad, spin) && fetch.pid == spinner;
	CHECK_GT(intact, 10);
	CHECK_EQ(stop_session(&neighbour).stored, intact);

	context("after a reset");
	pin(1);
	OK(ioctl(spoiled.fd, RESET_BUFFER));
	control_session(&spoiled, IBS_ENABLE);
	spin_until_queued(spoiled.fd, 30);
	FOR_EACH_OP(op, spoiled.fd)
		CHECK(IN_WORKLOAD(op.op_rip, spin) && op.pid == getpid());
}

TEST(no_resize_while_any_part_is_mapped)
{
	struct session session = open_spin(0, OP, 100);
	size_t size = get_info(session.fd).map_size;
	char *first = (void *)map_ring(session.fd), *second = (void *)map_ring(session.fd);
	int fd = session.fd;
	pid_t child;

	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, 1 << 16), EBUSY);
	OK(munmap(second, size));
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, 1 << 16), EBUSY);
	OK(munmap(first + PAGE, PAGE));
	OK(munmap(first, PAGE));
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, 1 << 16), EBUSY);
	child = IN_CHILD(pause());
	OK(munmap(first, size));
	CHECK_ERRNO(ioctl(fd, SET_BUFFER_SIZE, 1 << 16), EBUSY);
	CHECK_EQ(get_info(fd).map_size, size);
	kill_child(child);
	OK(ioctl(fd, SET_BUFFER_SIZE, 1 << 16));
	CHECK_EQ(map_ring(fd)->slots, (1 << 16) / sizeof(struct ibs_op));
}

static void *resize_for_ever(void *fd)
{
	pin(1);
	for (int pages = 1;; pages = pages % 4 + 1)
		CHECK(!ioctl((intptr_t)fd, SET_BUFFER_SIZE, pages * PAGE) || errno == EBUSY);
	return NULL;
}

TEST(mapping_races_with_resizing)
{
	intptr_t fd = open_session(0, OP, (struct ibs_config){}).fd;

	pin(0);
	start_thread(resize_for_ever, (void *)fd);
	for (int mapped = 0; mapped < 200;) {
		size_t size = get_info(fd).map_size;
		struct ibs_ring *ring = mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, 0);

		if (ring == MAP_FAILED) {
			CHECK_EQ(errno, EINVAL);
			continue;
		}
		CHECK_EQ(get_info(fd).map_size, size);
		CHECK_EQ(ring->slots, ioctl(fd, GET_BUFFER_SIZE) / sizeof(struct ibs_op));
		memset(ring_slot(ring, ring->slots - 1), 1, ring->record_size);
		OK(munmap(ring, size));
		mapped++;
	}
}

TEST(a_mapping_holds_the_device_and_the_module)
{
	struct session session = open_spin(0, OP, 100);
	size_t size = get_info(session.fd).map_size;
	struct ibs_ring *ring = map_ring(session.fd);

	pin(0);
	control_session(&session, IBS_ENABLE);
	OK(close(session.fd));
	CHECK_ERRNO(open(device_path(0, OP), O_RDWR), EBUSY);
	CHECK_ERRNO(try_unload_module(), EWOULDBLOCK);
	while (head_of(ring) < 50)
		spin(2000);
	CHECK(IN_WORKLOAD(((struct ibs_op *)ring_slot(ring, 49))->op_rip, spin));

	OK(munmap(ring, size));
	CHECK(!engine_runs(0, OP));
	OK(close(open_device(0, OP)));
	reload_module("");
}

TEST(a_mapping_outlives_its_cpu)
{
	struct session session = open_spin(1, OP, 100);
	struct ibs_ring *ring = map_ring(session.fd);

	for (uint32_t round = 0; round < 2; round++) {
		uint32_t start = head_of(ring);

		pin(1);
		control_session(&session, IBS_ENABLE);
		spin_until_queued(session.fd, 10);
		pin(0);
		set_cpu_online(1, false);
		CHECK_EQ(poll_now(session.fd), POLLIN | POLLHUP);
		CHECK(IN_WORKLOAD(((struct ibs_op *)ring_slot(ring, start + 9))->op_rip, spin));
		set_tail(ring, head_of(ring));
		set_cpu_online(1, true);
		session.starts_and_stops++;
	}
	end_session(&session);
}
