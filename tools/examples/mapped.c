// SPDX-License-Identifier: MIT OR GPL-2.0
/* Samples itself, and reads the records in the mapped ring, with no copy and no system call. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ibs.h>

static long samples, loads, stores, branches;

static void consume(struct ibs_ring *ring)
{
	const struct ibs_op *slots = (void *)((char *)ring + ring->data_offset);
	/* The acquire ensures that the records before `head` are seen complete. */
	__u32 head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);

	for (__u32 tail = ring->tail; tail != head; tail = (tail + 1) % ring->slots) {
		samples++;
		loads += slots[tail].op_data3.reg.ibs_ld_op;
		stores += slots[tail].op_data3.reg.ibs_st_op;
		branches += slots[tail].op_data.reg.ibs_op_brn_ret;
	}
	/* The release ensures that they have been read before the driver reuses their slots. */
	__atomic_store_n(&ring->tail, head, __ATOMIC_RELEASE);
}

/* Each round of this loop has two loads, one store and one branch. */
static void work(void)
{
	static volatile long a, b;

	for (int i = 0; i < 50000; i++)
		a += b;
}

int main(void)
{
	struct ibs_config config = {
		.size = sizeof(config), .period = 16384, .require = IBS_REQUIRE_USER,
		.target_type = IBS_TARGET_THREAD, .target = gettid(),
	};
	struct ibs_info info = { .size = sizeof(info) };
	int cpu = sched_getcpu(), fd;
	struct ibs_ring *ring;
	char path[32];
	cpu_set_t here;

	/* A device samples one CPU, so stay on this one. */
	CPU_ZERO(&here);
	CPU_SET(cpu, &here);
	if (sched_setaffinity(0, sizeof(here), &here))
		err(1, "sched_setaffinity");

	snprintf(path, sizeof(path), "/dev/cpu/%d/ibs/op", cpu);
	fd = open(path, O_RDWR);
	if (fd < 0 || ioctl(fd, IBS_SET_CONFIG, &config) || ioctl(fd, SET_BUFFER_SIZE, 16384) ||
	    ioctl(fd, IBS_GET_INFO, &info))
		err(1, "%s", path);
	ring = mmap(NULL, info.map_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED || ioctl(fd, IBS_ENABLE))
		err(1, "%s", path);

	/* A reader with nothing else to do would wait in poll(). */
	for (int round = 0; round < 400; round++) {
		work();
		consume(ring);
	}
	ioctl(fd, IBS_DISABLE);
	consume(ring);

	printf("%ld samples through %u slots, %d lost: %ld loads, %ld stores, %ld branches\n",
	       samples, ring->slots, ioctl(fd, GET_LOST), loads, stores, branches);
	return 0;
}
