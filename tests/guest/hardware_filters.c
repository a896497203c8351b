// SPDX-License-Identifier: GPL-2.0
/* The hardware's filters are used wherever a CPU from Zen 4 on has them, and are not trusted. */
#include "filtering.h"

#define CAP_L3_MISS BIT(11)
#define CAP_LOAD_LATENCY BIT(12)
#define CAP_FETCH_LATENCY BIT(14)
#define CAP_BIT_63 BIT(15)
#define CAP_STREAMING BIT(16)

static void *line;
static uint64_t words[4];

static uint32_t capabilities(void)
{
	int fd = open_device(1, OP);
	uint32_t bits = get_info(fd).capabilities;

	close(fd);
	return bits;
}

static void both_modes(void)
{
	spin(2000);
	call_kernel(200);
}

static void hits_and_misses(void)
{
	mix(2000, words);
	line = chase(10000, line);
}

static void both_kinds_of_store(void)
{
	mix(2000, words);
	stream_store(10000, words);
}

/* A sweep through memory leaves the code in no cache. */
static void warm_and_cold_code(void)
{
	line = chase(3 * (4 << 20) / 64, line);
	far_code();
}

enum variant { IN_HARDWARE, IN_SOFTWARE, HARDWARE_LEAKS, VARIANTS };

static void check_variant(enum engine engine, struct ibs_config config, void (*work)(void),
			  bool in_hardware, enum variant variant)
{
	uint32_t rejected = engine == OP ? MODEL_OP_REJECTED : MODEL_FETCH_REJECTED;
	struct session session;
	struct ibs_stats stats;

	context("%s, variant %d", engine_name(engine), variant);
	config.flags = variant == IN_SOFTWARE ? IBS_SOFTWARE_FILTERS : 0;
	model_write(0, MODEL_MISBEHAVE, variant == HARDWARE_LEAKS ? MODEL_MISBEHAVE_NO_FILTERS : 0);
	model_write(0, rejected, 0);
	session = start_session(0, engine, config);
	do {
		work();
		stats = get_stats(session.fd);
	} while (stats.stored < 5 || total_filtered(&stats) + model_read(0, rejected) < 50);
	stats = stop_session(&session);
	check_all_pass(&session, &config);
	close(session.fd);
	if (in_hardware && variant == IN_HARDWARE)
		CHECK_GT(model_read(0, rejected), 2 * total_filtered(&stats));
	else
		CHECK_EQ(model_read(0, rejected), 0);
}

static void check_filter(enum engine engine, uint32_t capability, void (*work)(void),
			 struct ibs_config config)
{
	bool in_hardware = capabilities() & capability;

	pin(0);
	for (enum variant variant = 0; variant < (in_hardware ? VARIANTS : 1); variant++)
		check_variant(engine, config, work, in_hardware, variant);
}

TEST(l3_misses)
{
	line = make_even_chain(DRAM_CHAIN);
	check_filter(OP, CAP_L3_MISS, hits_and_misses, (struct ibs_config){ .require = IBS_REQUIRE_L3_MISS });
	check_filter(FETCH, CAP_L3_MISS, warm_and_cold_code, (struct ibs_config){ .require = IBS_REQUIRE_L3_MISS });
}

TEST(latencies)
{
	line = make_even_chain(DRAM_CHAIN);
	check_filter(OP, CAP_LOAD_LATENCY, hits_and_misses, (struct ibs_config){ .min_latency = 280 });
	check_filter(FETCH, CAP_FETCH_LATENCY, warm_and_cold_code, (struct ibs_config){ .min_latency = 280 });
}

TEST(modes)
{
	FOR_EACH_ENGINE(engine) {
		check_filter(engine, CAP_BIT_63, both_modes, (struct ibs_config){ .require = IBS_REQUIRE_USER });
		check_filter(engine, CAP_BIT_63, both_modes, (struct ibs_config){ .require = IBS_REQUIRE_KERNEL });
	}
}

TEST(streaming_stores)
{
	struct ibs_config config = {
		.size = sizeof(config), .period = QUICK_PERIOD, .kinds = IBS_KIND_STREAMING_STORE,
	};

	if (!(capabilities() & CAP_STREAMING)) {
		CHECK_ERRNO(ioctl(open_device(0, OP), IBS_SET_CONFIG, &config), EINVAL);
		CHECK(!strcmp(config.refusal.field, "kinds"));
		return;
	}
	check_filter(OP, CAP_STREAMING, both_kinds_of_store, config);
	/* The hardware's filter would lose the branches. */
	config.kinds |= IBS_KIND_BRANCH;
	check_filter(OP, 0, both_kinds_of_store, config);
}

/* The hardware passes latencies above its threshold, and the filter promises "at least". */
TEST(a_latency_on_a_threshold_passes)
{
	struct ibs_config config = { .min_latency = 512 };
	struct session session = start_session(0, OP, config);
	bool seen = false;

	pin(0);
	move_memory(MODEL_REMOTE_END);
	line = make_even_chain(DRAM_CHAIN);
	for (int records = 0; !seen;) {
		line = chase(10000, line);
		FOR_EACH_OP(op, session.fd) {
			check_op_passes(&config, &op);
			seen |= op.op_data3.reg.ibs_dc_miss_lat == 512;
			/* One in 49 has it. */
			CHECK_LT(++records, 1000);
		}
	}
	end_session(&session);
}

TEST(a_low_latency_needs_no_l3_miss)
{
	struct session session = start_session(0, OP, (struct ibs_config){
		.min_latency = 40, .sources = IBS_SOURCE_L3 });

	pin(0);
	line = make_even_chain(L3_CHAIN);
	chase(300 * QUICK_PERIOD / CHASE_OPS, line);
	CHECK_GT(stop_session(&session).stored, 50);
}

TEST(no_filter_outlives_its_configuration)
{
	pin(0);
	FOR_EACH_ENGINE(engine) {
		uint32_t rejected = engine == OP ? MODEL_OP_REJECTED : MODEL_FETCH_REJECTED;
		struct session session;

		model_write(0, rejected, 0);
		session = start_session(0, engine, (struct ibs_config){
			.require = IBS_REQUIRE_KERNEL | IBS_REQUIRE_L3_MISS, .min_latency = 2000 });
		spin(10 * QUICK_PERIOD);
		stop_session(&session);
		CHECK_GT(model_read(0, rejected), 0);
		model_write(0, rejected, 0);
		set_config(session.fd, (struct ibs_config){});
		control_session(&session, IBS_ENABLE);
		spin(10 * QUICK_PERIOD);
		CHECK_GE(stop_session(&session).stored, 10);
		CHECK_EQ(model_read(0, rejected), 0);
	}
}
