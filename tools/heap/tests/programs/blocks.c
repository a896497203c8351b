// SPDX-License-Identifier: MIT OR GPL-2.0
/* Allocates in the way that its argument names, or else that number of blocks. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "ibs_heap.h"
#include "probe.h"
#include "protocol.h"

#define PAGE 4096
#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

static char *program;

static void churn(long rounds)
{
	while (rounds--) {
		void *volatile block = malloc(48);

		free(block);
	}
}

static void reap(pid_t child)
{
	int status;

	while (waitpid(child, &status, 0) < 0)
		CHECK(errno == EINTR);
	CHECK(status == 0);
}

static void family(void)
{
	void *aligned = NULL;
	struct block all[] = {
		BLOCK(malloc(256)),
		BLOCK(calloc(4, 64)),
		BLOCK(realloc(NULL, 256)),
		BLOCK(reallocarray(NULL, 4, 64)),
		BLOCK(aligned_alloc(128, 256)),
		BLOCK(memalign(512, 256)),
		BLOCK(valloc(256)),
		BLOCK((posix_memalign(&aligned, 64, 256) ? NULL : aligned)),
	};
	struct block large = BLOCK(malloc(8 << 20));
	struct block text = BLOCK(strdup(program));

	for (size_t index = 0; index < sizeof(all) / sizeof(*all); index++) {
		inside(all[index], 0);
		inside(all[index], 255);
		free(all[index].start);
		outside(all[index], 100);
	}
	inside(text, 1);
	inside(large, (8 << 20) - 1);
	free(large.start);
	outside(large, 5 << 20);
}

static void reuse(void)
{
	volatile size_t too_much = SIZE_MAX / 2;
	struct block block, old;
	int reused = 0;

	for (int round = 0; round < 100; round++) {
		old = BLOCK(malloc(100));
		inside(old, 99);
		outside(old, 100);
		free(old.start);
		block = BLOCK(malloc(100));
		reused += block.start == old.start;
		inside(block, 0);
		free(block.start);
		churn(1000);
	}
	CHECK(reused > 50);
	old = BLOCK(malloc(100));
	CHECK(!realloc(old.start, too_much));
	inside(old, 0);
	block = BLOCK(realloc(old.start, 99));
	inside(block, 0);
	old = block;
	block = BLOCK(realloc(old.start, 1 << 20));
	outside(old, 0);
	inside(block, 1000000);
}

/* The array makes unwinding go by the frame pointer. */
static __attribute__((noipa)) void wrapper(size_t room)
{
	volatile char array[room];
	struct block block = BLOCK(malloc(8));

	array[0] = 0;
	inside(block, array[0]);
}

#define CALLER(name) static __attribute__((noipa)) void name(size_t room) { wrapper(room); CHECK(room); }
CALLER(left)
CALLER(right)

/* Each call of malloc has the address and the stack pointer of the last, but not always its callers. */
static void callers(void)
{
	for (int round = 0; round < 300; round++)
		(round % 3 ? left : right)(round < 150 ? 16 : 16 + round / 10 * 16);
}

static void mappings(void)
{
	struct block block = BLOCK(MAP(8 * PAGE)), part;

	munmap(block.start + PAGE, 1);
	inside(block, PAGE - 1);
	outside(block, 2 * PAGE - 1);
	inside(block, 2 * PAGE);
	part = BLOCK(mmap64(block.start + 3 * PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	inside(part, 0);
	inside(block, 4 * PAGE);
	CHECK(munmap(block.start + 1, PAGE) == -1 && errno == EINVAL);
	inside(block, 1);
	part = BLOCK(mremap(part.start, PAGE, 64 * PAGE, MREMAP_MAYMOVE));
	inside(part, 63 * PAGE);
	outside(block, 3 * PAGE);
}

#define NAMED(start, name) (ibs_heap_alloc(start, 64, name), BLOCK(start))

static void pool(void)
{
	struct block arena = BLOCK(malloc(PAGE));
	struct block first = NAMED(arena.start, "struct node");
	struct block second = NAMED(arena.start + 64, NULL);
	struct block third = NAMED(arena.start + 128, "edge");

	inside(first, 63);
	inside(second, 0);
	inside(arena, 192);
	ibs_heap_free(first.start);
	inside(arena, 0);
	inside(second, 0);
	ibs_heap_free_range(arena.start, 128);
	inside(arena, 64);
	inside(third, 0);
	free(arena.start);
	outside(third, 0);
}

/* Each thread frees what another has allocated, so addresses move between them. */
static void *swap_blocks(void *is_odd)
{
	static void *handed;

	for (int round = 0; round < 200; round++) {
		struct block block;

		if (is_odd)
			block = BLOCK(malloc(2000));
		else
			block = BLOCK(calloc(1, 2000));
		inside(block, 1999);
		free(__atomic_exchange_n(&handed, block.start, __ATOMIC_ACQ_REL));
		churn(20);
	}
	return NULL;
}

static void threads(void)
{
	pthread_t all[40];

	for (long index = 0; index < 40; index++)
		CHECK(!pthread_create(&all[index], NULL, swap_blocks, (void *)(index % 2)));
	for (int index = 0; index < 40; index++)
		pthread_join(all[index], NULL);
}

static void forks(void)
{
	struct block inherited = BLOCK(malloc(100)), own;
	pid_t child = fork();

	inside(inherited, 0);
	if (child) {
		reap(child);
		inside(inherited, 0);
		return;
	}
	free(inherited.start);
	own = BLOCK(malloc(100));
	inside(own, 0);
	/* The new program must not need a descriptor. */
	closefrom(3);
	CHECK(!execl(program, program, "family", NULL));
}

static volatile sig_atomic_t handled;

static void in_handler(int signal)
{
	int saved_errno = errno;
	struct block block = BLOCK(MAP(PAGE));

	inside(block, signal);
	munmap(block.start, PAGE);
	handled++;
	errno = saved_errno;
}

static void *churn_for_ever(void *unused)
{
	for (;;)
		churn(1000);
	return unused;
}

/* Signals and forks arrive while this thread or another is inside the tracker. */
static void interrupted(void)
{
	struct itimerval timer = { { 0, 500 }, { 0, 500 } };
	pthread_t thread;

	signal(SIGALRM, in_handler);
	setitimer(ITIMER_REAL, &timer, NULL);
	while (handled < 100)
		churn(100);
	signal(SIGALRM, SIG_IGN);
	pthread_create(&thread, NULL, churn_for_ever, NULL);
	for (int round = 0; round < 10; round++) {
		pid_t child = fork();

		if (!child) {
			inside(BLOCK(malloc(10)), 0);
			_exit(0);
		}
		reap(child);
	}
}

/* Its rule says that its caller's frame is 512 MiB away, above the stack, where nothing is mapped. */
void *with_wrong_rule(size_t size);
__asm__(".pushsection .text; with_wrong_rule: .cfi_startproc; push %rax; .cfi_def_cfa_offset 0x20000000;"
	"call malloc@PLT; pop %rdx; ret; .cfi_endproc; .popsection");

static void unchanged(void)
{
	void *library;

	CHECK(!dlerror());
	/* The recorder's file, which is known by its seals, has been closed again. */
	for (int fd = 3; fd < 100; fd++)
		CHECK(fcntl(fd, F_GET_SEALS) != (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
	errno = EDOM;
	free(with_wrong_rule(10));
	churn(100000);
	CHECK(errno == EDOM);
	/* This program has no operator new, so the library must get its own. */
	CHECK((library = dlopen("./library.so", RTLD_NOW)));
	CHECK(((int (*)(void))dlsym(library, "calls_of_own_new"))() == 1);
	dlclose(library);
	inside(BLOCK(malloc(10)), 0);
}

/* It goes on until the recorder has been given up, and frees a block only then. */
static void overflow(void)
{
	struct block block = BLOCK(malloc(100));

	inside(block, 0);
	churn(400000);
	free(block.start);
	outside(block, 0);
	CHECK(!close(open("overflowed", O_CREAT | O_WRONLY, 0600)));
	CHECK(getchar() == EOF);
	outside(block, 0);
	inside(BLOCK(malloc(200)), 0);
}

/* Of so many blocks, 1,000 have a sample. */
static void sparse(long blocks)
{
	for (int round = 0; round < 1000; round++) {
		struct block block = BLOCK(malloc(48));

		inside(block, 0);
		free(block.start);
		churn(blocks / 1000 - 1);
	}
}

static uint64_t noise(void)
{
	uint64_t word = (uint64_t)mrand48() << 32 ^ mrand48();

	return (uint64_t[]){ word, word % 4, word % 40, -(word % 5000), word % 5000 }[lrand48() % 5];
}

/* Fills the rings with records of every kind that make no sense, and then overwrites all. */
static void scribble(void)
{
	int fd = open(getenv("IBS_HEAP"), O_RDWR);
	size_t size = lseek(fd, 0, SEEK_END);
	struct header *header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct ring *rings = (struct ring *)(header + 1);
	uint64_t *data = (uint64_t *)(rings + header->rings), pid = getpid();

	CHECK(header != MAP_FAILED && ftruncate(fd, 0) == -1);
	for (uint64_t index = 0; index < header->rings; index++, data += header->ring_words) {
		uint64_t head = rings[index].head;

		while (head < 20000) {
			uint64_t words = 2 + lrand48() % 8;

			data[head] = (lrand48() % 50 ? pid : noise()) << 32 | words << 8 | (3 + lrand48() % 10);
			data[head + 1] = 1;
			for (uint64_t word = 2; word < words; word++)
				data[head + word] = noise();
			head += words;
		}
		__atomic_store_n(&rings[index].head, head, __ATOMIC_RELEASE);
	}
	for (uint64_t index = header->rings; index--;)
		while (__atomic_load_n(&rings[index].tail, __ATOMIC_RELAXED) < 20000)
			usleep(1000);
	for (size_t index = 0; index < 100000; index++)
		((uint64_t *)header)[index] = noise();
	_exit(0);
}

int main(int argc, char **argv)
{
#define MODE(name) if (!strcmp(argv[1], #name)) { name(); return 0; }
	CHECK(argc == 2);
	program = argv[0];
	MODE(family) MODE(reuse) MODE(mappings) MODE(pool) MODE(threads) MODE(forks) MODE(interrupted)
	MODE(unchanged) MODE(overflow) MODE(scribble) MODE(callers)
	sparse(atol(argv[1]));
	return 0;
}
