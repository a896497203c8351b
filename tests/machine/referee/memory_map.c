// SPDX-License-Identifier: GPL-2.0
/* One CPU changes the memory map, as Linux does when it sizes a BAR, while another reads a device. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "referee.h"

#define ROUNDS 2000
#define READS 200
/* The host bridge's register that chooses RAM or ROM for each half of 0xc8000 to 0xcffff. */
#define PAM 0x92
#define HALVES_DIFFER 0x13
/* The virtio console's number of queues, in 16-bit words. */
#define QUEUES 9

struct reads {
	long right, wrong;
};

static void keep_reading_on_cpu_1(volatile struct reads *reads)
{
	int bar = open("/sys/bus/pci/devices/0000:01:00.0/resource4", O_RDWR);
	volatile uint16_t *device = mmap(NULL, 4096, PROT_READ, MAP_SHARED, bar, 0);
	uint16_t queues;
	pid_t child;

	CHECK(device != MAP_FAILED);
	queues = device[QUEUES];
	CHECK_RANGE(queues, 2, 64);
	child = fork();
	CHECK(child >= 0);
	if (child == 0) {
		CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
		move_to_cpu(1);
		for (unsigned int round = 0;; round++) {
			/* Without a pause, it would spend each change waiting for QEMU's lock. */
			for (volatile unsigned int pause = round * 997 % 100000; pause; pause--)
				;
			++*(device[QUEUES] == queues ? &reads->right : &reads->wrong);
		}
	}
	while (!reads->right) {
		CHECK(waitpid(child, NULL, WNOHANG) == 0);
		usleep(1000);
	}
}

CASE(changing_memory_map)
{
	volatile struct reads *reads = mmap(NULL, sizeof(*reads), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int bridge = open("/sys/bus/pci/devices/0000:00:00.0/config", O_RDWR);
	uint8_t original, changed = HALVES_DIFFER;
	long before;

	CHECK(reads != MAP_FAILED);
	CHECK(pread(bridge, &original, 1, PAM) == 1);
	keep_reading_on_cpu_1(reads);
	before = reads->right;
	/* The case shows nothing unless the reads go on while the map changes. */
	for (int round = 0; round < ROUNDS || reads->right < before + READS; round++) {
		CHECK(pwrite(bridge, &changed, 1, PAM) == 1);
		CHECK(pwrite(bridge, &original, 1, PAM) == 1);
	}
	CHECK_RANGE(reads->wrong, 0, 0);
}
