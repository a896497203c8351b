// SPDX-License-Identifier: GPL-2.0
/* The ring through mmap(). */
#include "mapped_ring.h"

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
