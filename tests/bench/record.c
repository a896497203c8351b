// SPDX-License-Identifier: GPL-2.0
/*
 * What it costs to run `ibs record` or `perf record` on a command: for each sample, and to start
 * and end.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../../emulator/model.h"
#include "bench.h"

#define PERIOD 16384
#define SHORT_SAMPLES 2000
#define LONG_SAMPLES 52000

/*
 * The TSC also runs while a recorder sleeps, so a core counter counts the instructions. perf does
 * not know of it, and it raises no interrupt.
 */
#define MSR_PERF_CTL5 0xc001020a
#define MSR_PERF_CTR5 0xc001020b
#define COUNT_ALL_INSTRUCTIONS (0xc0 | 1 << 16 | 1 << 17 | 1 << 22)

#define TEXT(number) #number
#define WITH_PERIOD(command, period) command " -c " TEXT(period) " -o /dev/shm/trace --"

#define PERF_RECORD "perf record -e ibs_op/cnt_ctl=1/ -R"
#define PERF_COUNT "perf report --stats -i /dev/shm/trace | awk '/SAMPLE events/ { print $3; exit }'"
#define IBS_COUNT "/run/ibs export --no-symbols /dev/shm/trace | tail -n +2 | wc -l"
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups"

/* Without -B, perf ends by reading its whole file again, to find the programs that have samples. */
const struct recorder recorders[] = {
	{ "perf", NULL, WITH_PERIOD(PERF_RECORD " -B", PERIOD), PERF_COUNT },
	{ "perf-buildid", NULL, WITH_PERIOD(PERF_RECORD, PERIOD), PERF_COUNT },
	{ "ibs", "ibs", WITH_PERIOD("/run/ibs record", PERIOD), IBS_COUNT },
	{ "ibs-confined", "ibs", WITH_PERIOD(AS_NOBODY " /run/ibs record", PERIOD), IBS_COUNT },
	{ "perf-g", NULL, WITH_PERIOD(PERF_RECORD " -B -g", PERIOD), PERF_COUNT },
	{ "ibs-g", "ibs", WITH_PERIOD("/run/ibs record -g", PERIOD), IBS_COUNT },
	{ "ibs-confined-g", "ibs", WITH_PERIOD(AS_NOBODY " /run/ibs record -g", PERIOD), IBS_COUNT },
	{},
};

static int64_t instructions_of(const char *prefix, uint64_t samples)
{
	uint64_t before = model_read(0, MSR_PERF_CTR5);
	char command[256];

	snprintf(command, sizeof(command), "%s /run/bench workload %" PRIu64 " >/run/said 2>&1", prefix,
		 samples * PERIOD / WORKLOAD_OPS);
	if (system(command))
		errx(system("cat /run/said >&2") ? 2 : 1, "failed: %s", command);
	return model_read(0, MSR_PERF_CTR5) - before;
}

static int64_t samples_in_trace(const struct recorder *recorder, int64_t expected)
{
	FILE *output = popen(recorder->count, "r");
	int64_t samples = 0;

	if (!output || fscanf(output, "%" SCNd64, &samples) != 1 || pclose(output) ||
	    system("rm /dev/shm/trace"))
		errx(1, "failed: %s", recorder->count);
	/* A recorder that drops its samples must not look cheap. Starting the command adds some. */
	if (samples < expected * 0.97 || samples > expected * 1.1 + 1000)
		errx(1, "%s: %" PRId64 " samples, not about %" PRId64, recorder->name, samples, expected);
	return samples;
}

static void begin(const struct recorder *recorder)
{
	/* Time leaps while the guest waits for a host file, and a recorder's timers would then fire. */
	if (system("cp bench ibs /run"))
		errx(1, "cannot copy the programs");
	if (recorder->module) {
		load_module(recorder->module, "");
		if (chmod("/dev/ibs", 0666))
			err(1, "/dev/ibs");
	}
	model_write(0, MSR_PERF_CTL5, COUNT_ALL_INSTRUCTIONS);
	/* The first run reads the recorder's files from the host. */
	instructions_of(recorder->record, SHORT_SAMPLES);
	samples_in_trace(recorder, SHORT_SAMPLES);
}

static void end(const struct recorder *recorder)
{
	model_write(0, MSR_PERF_CTL5, 0);
	if (recorder->module)
		unload_module(recorder->module);
}

/* The command does nothing, and what it costs without a recorder is taken off. */
void measure_start(const struct recorder *recorder)
{
	int64_t instructions;

	begin(recorder);
	settle();
	instructions = instructions_of(recorder->record, 0) - instructions_of("", 0);
	if (unlink("/dev/shm/trace"))
		err(1, "%s wrote no trace", recorder->name);
	end(recorder);
	printf("start-%s instructions %" PRId64 "\n", recorder->name, instructions);
}

/* The workload runs at two lengths, so that starting and ending cancel out. */
void measure_recorder(const struct recorder *recorder)
{
	int64_t instructions = 0, samples = 0;

	begin(recorder);
	for (int sign = -1; sign <= 1; sign += 2) {
		int64_t length = sign < 0 ? SHORT_SAMPLES : LONG_SAMPLES;

		settle();
		instructions -= sign * instructions_of("", length);
		instructions += sign * instructions_of(recorder->record, length);
		samples += sign * samples_in_trace(recorder, length);
	}
	end(recorder);
	printf("record-%s recorded %" PRId64 " instructions %.1f\n", recorder->name, samples,
	       (double)instructions / samples);
}
